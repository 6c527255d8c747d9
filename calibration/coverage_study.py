"""How often each prior's interval, and the delta method's, holds the true 100-year level."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

import bayesev as bev
from bayesev.gev import law

SIZES, SHAPES = (20, 50, 100), (-0.7, -0.3, 0.0, 0.25, 0.5)
PRIORS = "typical", "reference", "reference-mu-xi-tau", "flat", "beta"


def delta_covers(y, truth):
    """A sample without an MLE has no interval, which counts as a miss."""
    try:
        with warnings.catch_warnings(action="ignore", category=bev.BayesevWarning):
            found = bev.gev_mle(y, suspects="keep")
    except bev.NoMLEError:
        return False
    steps = np.vstack([np.zeros(3), 1e-6 * np.eye(3)])
    levels = law.level(law.period_variate(100), *np.add([found.mu, found.tau, found.xi], steps).T)
    slopes = (levels[1:] - levels[0]) / 1e-6
    return abs(levels[0] - truth) < 1.96 * np.sqrt(slopes @ found.cov @ slopes)


def run(samples, rng):
    rows = {}
    for n, xi in product(SIZES, SHAPES):
        y, truth = (
            stats.genextreme.rvs(-xi, size=(samples, n), random_state=rng),
            stats.genextreme.isf(0.01, -xi),
        )
        rows[n, xi] = row = {}
        for prior in PRIORS:
            fits = bev.fit_gev_grid(xr.DataArray(y, dims=["sample", "year"]), prior=prior)
            lower, _, upper = fits["return_level"].to_numpy()[0]
            row[prior] = np.mean((lower < truth) & (truth < upper))
        row["delta method"] = np.mean([delta_covers(sample, truth) for sample in y])
    return pd.DataFrame.from_dict(rows, "index")
