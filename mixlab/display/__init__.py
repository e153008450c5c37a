"""Numbers, tables and plots made fit to read. Nothing here knows a family of benchmarks."""
