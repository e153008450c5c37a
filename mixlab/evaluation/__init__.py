"""The one path from a benchmark to a result, and the only place that picks a family."""
