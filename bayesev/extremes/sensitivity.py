"""How much an exact fit's answer owes to its prior, its threshold and its choice of events."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data.extraction import has_spread
from bayesev.data.floors import with_floor
from bayesev.data.observations import Observations, exactly
from bayesev.extremes import law, risk
from bayesev.extremes.priors import NAMED
from bayesev.extremes.result import GEVFit
from bayesev.extremes.screening.ties import settle_ties
from bayesev.extremes.thresholds import candidates
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array, quantiles, tails
from bayesev.utils.errors import InputError

_DRAWS = 40_000  # the ends of an interval then hold to about 1% of it
ENDS = ("lower", "median", "upper")


def compare_priors(fit: GEVFit, period: float, ci_prob: float) -> pd.DataFrame:
    used, data, probabilities = fit.about.prior, fit.observations, tails(ci_prob)
    if not fit.about.exact or used is None or fit.about.region:
        raise InputError("priors can be compared only for the result of fit_gev")
    if fit.averaged:
        raise InputError("priors can be compared at one threshold: give fit_peaks one")
    draws = {f"{used.name} (used here)": [risk.return_level(fit, period), fit.law().xi]}
    for name, prior in NAMED.items():
        try:
            posterior = settle_ties(data, prior)[1]
            if name == used.name and np.allclose([prior.lower, posterior.xi_upper], used[1:]):
                continue
            mu, tau, xi, _ = posterior.draw(_DRAWS, np.random.default_rng(0))
            draws[name] = [data.shown(law.level(law.period_variate(period), mu, tau, xi)), xi]
        except InputError:
            draws[name] = [np.nan, np.nan]
    rows = [
        np.ravel([quantiles(np.ravel(d), probabilities) for d in pair]) for pair in draws.values()
    ]
    columns = pd.MultiIndex.from_product([["return_level", "xi"], ENDS])
    return pd.DataFrame(rows, pd.Index(list(draws), name="prior"), columns)


def _steady(fit: GEVFit, data: Observations, period: float) -> Array:
    """Draws of a level and of xi, from other observations under the fit's own prior."""
    mu, tau, xi, _ = settle_ties(data, fit.prior)[1].draw(_DRAWS // 4, np.random.default_rng(0))
    levels = data.shown(law.level(law.period_variate(period), mu, tau, xi))
    return np.array([np.maximum(levels, -np.inf if data.floor is None else data.floor), xi])


def by_threshold(fit: GEVFit, period: float, probabilities: Array) -> xr.Dataset:
    """Over the candidates; for one threshold, over it and some that are more extreme."""
    if fit.about.peaks is None:
        raise InputError("this needs the result of fit_peaks")
    data = fit.observations
    stored = data.shown(trees.group(fit.tree, "thresholds")["threshold"].to_numpy())
    each = [data.over(level) for level in (stored if fit.averaged else candidates(data))]
    ends = np.array([quantiles(_steady(fit, own, period), probabilities, 1).T for own in each])
    table = {key: (("threshold", "quantile"), ends[:, i]) for i, key in enumerate(("level", "xi"))}
    counts = [(own.level_weights == 0).sum() for own in each]
    levels = data.shown(np.array([own.threshold for own in each]))
    return xr.Dataset({**table, "peaks": ("threshold", counts)}, {"threshold": levels})


def from_annual(fit: GEVFit, period: float) -> Array | None:
    """Draws of a level from the annual extremes alone, if there are enough of them."""
    data = fit.observations
    if data.kind == "largest":
        first = data.values[np.r_[True, data.level_weights[:-1] > 0]]
        annual = exactly(first, direction=data.direction, floor=data.floor)
    elif "series" in fit.tree.children:
        series = trees.group(fit.tree, "series")
        values = data.shown(series["annual"].to_numpy())
        annual = exactly(values, direction=data.direction, floor=data.floor)
        if series.attrs["listed"]:
            annual = replace(annual, lower=np.where(values > data.threshold, values, -np.inf))
    else:
        return None
    return _steady(fit, annual, period)[0] if len(annual) > 9 and has_spread(annual) else None


def uncensored(fit: GEVFit, level: float, period: float) -> Array | None:
    """Draws of a level, had the values under `level` been taken as exact."""
    data = fit.observations
    low = data.under & (data.upper == level)
    lower, upper = np.where(low, data.values, [data.lower, data.upper])
    data = with_floor(replace(data, lower=lower, upper=upper), data.floor)
    return _steady(fit, data, period)[0] if data.fits_the_table and not data.covariates else None
