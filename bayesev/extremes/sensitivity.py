"""How much an exact fit's answer owes to its prior, its threshold and its choice of events."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data.floors import with_floor
from bayesev.data.observations import Observations, Thresholds, exactly, has_spread
from bayesev.extremes import risk
from bayesev.extremes.law import Law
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
            posterior = settle_ties(data, prior)[1]
            if name == used.name and np.allclose([prior.lower, posterior.xi_upper], used[1:]):
                continue
            law = Law.of_maxima(posterior.draw(_DRAWS, np.random.default_rng(0)), data)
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
    posterior = settle_ties(data, fit.prior)[1]
    law = Law.of_maxima(posterior.draw(_DRAWS // 4, np.random.default_rng(0)), data)
    return np.array([law.return_level(period), law.xi])


def by_threshold(fit: GEVFit, period: float, probabilities: Array) -> xr.Dataset:
    """Return the quantiles of a level and of xi at each candidate threshold.

    A fit at one threshold is shown beside some that are more extreme.
    """
    data = fit.observations if fit.about.peaks else _unused_peaks(fit)
    levels = (
        data.shown(fit.tree["thresholds"]["threshold"].values) if fit.averaged else candidates(data)
    )
    subsets = [data.over(level) for level in levels]
    ends = np.array(
        [quantiles(stationary(fit, peaks, period), probabilities, 1).T for peaks in subsets]
    )
    table = {key: (("threshold", "quantile"), ends[:, i]) for i, key in enumerate(("level", "xi"))}
    counts = [(peaks.level_weights == 0).sum() for peaks in subsets]
    levels = data.shown(np.array([peaks.threshold for peaks in subsets]))
    return xr.Dataset({**table, "peaks": ("threshold", counts)}, {"threshold": levels})


def _unused_peaks(fit: GEVFit) -> Observations:
    """Return the peaks of a fit that used the annual extremes in their place."""
    if not {"thresholds", "series"} <= set(fit.tree.children):
        raise InputError("this needs the result of fit_peaks")
    mirror, table = fit.about.direction.mirror, trees.group(fit.tree, "thresholds")
    values, lowest = (
        mirror(fit.tree["series"]["peak"].values),
        mirror(table["threshold"].values[:1]),
    )
    observed = Thresholds(lowest, np.array([table.attrs["years"]]))
    peaks = exactly(
        values,
        direction=fit.about.direction,
        thresholds=observed,
        kind="peaks",
        weights=0 * values,
        threshold=lowest[0],
    )
    if not has_spread(peaks):
        raise InputError("the series has too few separate peaks to compare thresholds")
    return peaks


def annual_extremes_of(fit: GEVFit) -> Observations | None:
    """Return the record's own annual extremes, without covariates, if it has enough."""
    data = fit.observations
    if data.kind == "blocks":
        annual = data
    elif data.kind == "largest":
        annual = data.block_extremes()
    elif "series" in fit.tree.children:
        series = trees.group(fit.tree, "series")
        values, years = data.shown(series["annual"].to_numpy()), series["annual_year"].to_numpy()
        annual = exactly(values, direction=data.direction, floor=data.floor, years=years)
        if series.attrs["listed"]:
            lowest = data.shown(series["peak"].to_numpy()).min()
            annual = replace(annual, lower=np.where(values >= lowest, values, -np.inf))
    else:
        return None
    return replace(annual, covariates={}) if len(annual) > 9 and has_spread(annual) else None


def from_annual(fit: GEVFit, period: float) -> Array | None:
    """Return draws of a level from the annual extremes alone, if there are enough of them."""
    annual = annual_extremes_of(fit)
    return None if annual is None else stationary(fit, annual, period)[0]


def uncensored(fit: GEVFit, level: float, period: float) -> Array | None:
    """Return draws of a level, had the values under `level` been taken as exact."""
    data = fit.observations
    low = data.under & (data.upper == level)
    lower, upper = np.where(low, data.values, [data.lower, data.upper])
    data = with_floor(replace(data, lower=lower, upper=upper), data.floor)
    if not data.fits_the_table or data.covariates:
        return None
    return stationary(fit, data, period)[0]
