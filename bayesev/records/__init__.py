"""Files and time series in, block extremes out."""
