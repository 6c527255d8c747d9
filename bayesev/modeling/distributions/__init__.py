"""The GEV and the spin laws as PyMC distributions."""
