"""A simulated record, with a censoring level and perception thresholds for it."""

from support import gev_sample

Y, KNOWN = gev_sample(50, 0.1, 1), {"censor_below": 9.5, "below": {15.0: 20, 40.0: 50}}
