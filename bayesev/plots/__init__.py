"""Matplotlib figures, from a result tree or a model."""
