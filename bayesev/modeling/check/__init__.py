"""A PyMC model as a density on arrays, the draws of its posterior, and the tree of its check."""
