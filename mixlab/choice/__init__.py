"""Multiple choice: loading questions, reading replies, and their deaf systems."""
