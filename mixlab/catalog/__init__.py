"""The record that describes a benchmark, and downloading its files."""
