"""Tables, plots, notebook views and the papermill driver."""
