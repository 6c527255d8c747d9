"""The GEV and the spin distributions as PyMC distributions."""
