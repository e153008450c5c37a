"""A released import path, kept for the programs that use it. New code says ``mixlab.probe_encoder``."""

from mixlab.sonic.perception import probe_encoder, psychometric

__all__ = ["probe_encoder", "psychometric"]
