"""Files, errors and limits."""
