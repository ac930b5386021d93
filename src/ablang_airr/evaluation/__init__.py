"""Measure a model on whole chains that are damaged on purpose. Nothing else in the package imports this."""
