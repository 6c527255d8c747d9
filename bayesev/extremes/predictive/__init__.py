"""Levels of the posterior predictive distribution, which averages over the parameters."""
