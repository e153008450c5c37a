"""The tolerant reading: rewrite an ordinary answer into the requested form, for the one official reader.

It changes form and never content. No label is inferred from a number, and what is ambiguous stays as it is.
"""
