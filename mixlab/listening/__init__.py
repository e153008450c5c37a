"""Listening studies: export, ratings and their analysis."""
