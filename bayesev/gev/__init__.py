"""The GEV: its law, priors and options, and the one route from a record to a result."""
