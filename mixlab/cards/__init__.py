"""MixCardBench: schema, reading, detection, field scores and diagnosis."""
