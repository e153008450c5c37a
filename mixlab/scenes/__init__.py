"""What a benchmark's scenes are made of and labelled with."""
