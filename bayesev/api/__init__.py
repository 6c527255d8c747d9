"""The public functions that join the families of models with each other and with PyMC."""
