"""What `evaluate` returns, how it is shown, and its folder."""
