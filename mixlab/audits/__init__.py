"""Checks of a benchmark itself: the perceptual index, repair, contamination and health."""
