"""Multiple-choice benchmarks: loading, grading, auditing without audio, and repair."""
