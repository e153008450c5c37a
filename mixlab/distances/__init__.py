"""Distances between two sets of audio embeddings: FAD and KAD. Smaller is closer."""
