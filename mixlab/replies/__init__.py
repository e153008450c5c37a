"""Saved replies: one reader, and one join to the items that they answer."""
