"""Adaptive importance sampling of any log density, on arrays."""
