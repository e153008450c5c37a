"""Views of results in a notebook, and the papermill driver."""
