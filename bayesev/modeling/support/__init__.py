"""Rewrite a model so that NUTS stays inside the support of its GEVs."""
