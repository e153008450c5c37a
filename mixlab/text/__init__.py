"""Comparing sentences, which scenes and open answers both do."""
