"""A released import path, kept for the programs that use it. New code says ``mixlab.make_stimuli``."""

from mixlab.sonic.making import make_stimuli

__all__ = ["make_stimuli"]
