"""A simulated record with a trend, and the fits of it that need importance sampling."""

import numpy as np
import pandas as pd
from scipy import stats
from support import gev_sample, no_warnings

import bayesev as bev
from bayesev.core import tree as trees

YEARS = pd.Index(np.arange(1961, 2001), name="year")
X, W = np.linspace(-1, 1, 40), np.random.default_rng(1).normal(size=40)
Y = pd.Series(gev_sample(40, 0.1, 3) + 1.5 * X, YEARS)
BOUNDS = pd.DataFrame({"lower": Y, "upper": Y})
BOUNDS.iloc[:3], BOUNDS.iloc[-2:], BOUNDS.iloc[5] = [7.0, 12.0], [12.0, np.inf], [-np.inf, 11.0]
DRY = np.maximum(12 - Y, 0)
CASES = {
    "location": (Y, {"location": {"x": X, "w": W + X}}),
    "scale": (Y, {"location": {"x": X}, "scale": {"w": W}}),
    "scale, mostly censored": (Y, {"scale": {"w": W}, "censor_below": 11.0}),
    "proportional": (Y, {"proportional": {"x": X}}),
    "minima": (30 - Y, {"minima": True, "proportional": {"x": X}, "location": {"w": W}}),
    "bounds": (BOUNDS, {"below": {20.0: 50}}),
    "bounds and a trend": (BOUNDS, {"location": {"x": X}, "censor_below": -np.inf}),
    "rounded": (Y.round(), {"resolution": 1.0, "location": {"x": X}}),
    "floor": (DRY, {"minima": True}),
    "level prior": (Y, {"level_prior": {100: stats.lognorm(0.1, scale=22)}}),
}


def fitted(name, **more):
    with no_warnings():
        tree = bev.fit_gev(CASES[name][0], random_seed=1, **CASES[name][1], **more)
    return tree, trees.columns(tree.posterior.to_dataset())[1].reshape(4000, -1)
