"""Adaptive importance sampling that judges its own weights."""
