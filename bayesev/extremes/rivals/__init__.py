"""Other distributions of annual extremes, fitted by the GEV's own sampler."""
