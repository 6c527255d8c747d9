"""How much an exact fit's answer owes to its prior, its threshold and its choice of events."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data.floors import with_floor
from bayesev.data.observations import Observations
from bayesev.extremes import risk
from bayesev.extremes.model import Model
from bayesev.extremes.posterior import posterior
from bayesev.extremes.priors import NAMED
from bayesev.extremes.result import GEVFit
from bayesev.extremes.thresholds import candidates
from bayesev.utils.arrays import Array, quantiles, tails
from bayesev.utils.errors import InputError

_DRAWS = 40_000  # the ends of an interval then hold to about 1% of it
ENDS = ("lower", "median", "upper")


def compare_priors(fit: GEVFit, period: float, ci_prob: float) -> pd.DataFrame:
    """Return the quantiles of a return level and of xi under each named prior."""
    used = fit.about.prior
    data = fit.observations
    probabilities = tails(ci_prob)
    if not fit.about.exact or used is None or fit.about.region:
        raise InputError(
            "priors can be compared for a stationary fit of one record, with no bounds, rounding "
            "or priors on levels: for any other, fit again with each prior"
        )
    if fit.averaged:
        raise InputError("priors can be compared at one threshold: give fit_peaks one")
    draws = {f"{used.name} (used here)": [risk.return_level(fit, period), fit.law().xi]}
    for name, prior in NAMED.items():
        try:
            other = posterior(data, Model(prior))
            if name == used.name and np.allclose([prior.lower, other.xi_upper], used[1:]):
                continue
            law = other.fixed_law(_DRAWS)
            draws[name] = [law.return_level(period), law.xi]
        except InputError:
            draws[name] = [np.nan, np.nan]
    rows = [
        np.ravel([quantiles(np.ravel(values), probabilities) for values in pair])
        for pair in draws.values()
    ]
    columns = pd.MultiIndex.from_product([["return_level", "xi"], ENDS])
    return pd.DataFrame(rows, pd.Index(list(draws), name="prior"), columns)


def stationary(fit: GEVFit, data: Observations, period: float) -> Array:
    """Return draws of a level and of xi, from other observations under the fit's prior."""
    law = posterior(data, Model(fit.prior)).fixed_law(_DRAWS // 4)
    return np.array([law.return_level(period), law.xi])


def by_threshold(fit: GEVFit, period: float, probabilities: Array) -> xr.Dataset:
    """Return the quantiles of a level and of xi at each candidate threshold.

    A fit at one threshold is shown beside some that are more extreme.
    """
    if (data := fit.observations if fit.about.peaks else fit.unused_peaks) is None:
        raise InputError("this needs the result of fit_peaks, with enough separate peaks")
    data = data.steady
    levels = (
        data.shown(fit.tree["thresholds"]["threshold"].values) if fit.averaged else candidates(data)
    )
    subsets = [data.over(level) for level in levels]
    ends = np.array(
        [quantiles(stationary(fit, peaks, period), probabilities, 1).T for peaks in subsets]
    )
    table = {key: (("threshold", "quantile"), ends[:, i]) for i, key in enumerate(("level", "xi"))}
    counts = [peaks.is_peak.sum() for peaks in subsets]
    levels = data.shown(np.array([peaks.threshold for peaks in subsets]))
    return xr.Dataset({**table, "peaks": ("threshold", counts)}, {"threshold": levels})


def uncensored(fit: GEVFit, level: float, period: float) -> Array | None:
    """Return draws of a level, had the values under `level` been taken as exact."""
    data = fit.observations
    low = data.under & (data.upper == level)
    lower, upper = np.where(low, data.values, [data.lower, data.upper])
    data = with_floor(replace(data, lower=lower, upper=upper), data.floor)
    if data.covariates:
        return None
    return stationary(fit, data, period)[0]
