"""Did the model listen? The swap, and the three answers."""
