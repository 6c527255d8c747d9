"""Curie-Weiss and Potts models: partition functions, draws, posteriors, phases and limits."""
