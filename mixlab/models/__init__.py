"""Everything that runs a model. Only this package imports torch, transformers or an API client."""
