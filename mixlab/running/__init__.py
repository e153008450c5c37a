"""Putting a benchmark to a model: what is asked, under which control, through which back end."""
