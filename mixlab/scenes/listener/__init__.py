"""A small reference system for scenes that trains in seconds on a laptop and needs no download."""
