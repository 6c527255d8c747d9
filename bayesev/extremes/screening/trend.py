"""Spearman's test of a record against time."""

import numpy as np
from scipy.special import stdtr

from bayesev.data.observations import Observations
from bayesev.extremes.screening.scans import correlate_ranks
from bayesev.results.notes import Note, warning
from bayesev.utils.arrays import Array
from bayesev.utils.spelling import either

LEVEL = 0.01
_FEWEST = 10  # values; with fewer, the t distribution is no guide
_MOST = 2000  # a longer record is thinned: a trend that this many cannot show is under 0.06
_LONG_BREAK = 5  # years, which part historical floods from a gauge's record


def trend_tests(series: Array) -> tuple[Array, Array]:
    """The correlation and p-value of each row. Both are NaN for a short one."""
    times, rho = (~np.isnan(series)).cumsum(axis=1), np.empty(len(series))
    counts, order = times[:, -1], np.fmin(series, np.inf).argsort(axis=1)  # NaN slows the sort
    correlate_ranks(*map(np.ascontiguousarray, (series, order, times)), rho)
    rho[counts < _FEWEST] = np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.abs(rho) * np.sqrt((counts - 2) / np.maximum(1 - rho * rho, 0))
    return rho, 2 * stdtr(counts - 2, -t)


def in_time_order(values: Array, years: Array | None) -> Array:
    """Along the last axis. Undated values stay as given, unless that order is plainly by size.

    Their lowest is left out: people list the dry years, or the censored ones, together.
    """
    stride = values.shape[-1] // (_MOST + 1) + 1
    if years is not None:
        return values[..., np.argsort(years, kind="stable")[::stride]]
    values = values[..., ::stride]
    with np.errstate(invalid="ignore"):
        rises, falls = values[..., 1:] > values[..., :-1], values[..., 1:] < values[..., :-1]
    mixed = rises.any(axis=-1, keepdims=True) & falls.any(axis=-1, keepdims=True)
    return np.where(mixed & (values > np.fmin.reduce(values, -1, keepdims=True)), values, np.nan)


def find_trend(observations: Observations) -> list[Note]:
    """With covariates, the observations are residuals."""
    years, values = (
        observations.years,
        np.where(observations.informative, observations.stand_ins, np.nan),
    )
    if len(observations.thresholds.levels) or not observations.informative.all():
        if years is None:
            return []
        # Historical floods are large by selection, so only the longest unbroken run is tested.
        order = np.argsort(years)
        order = order[observations.informative[order]]
        run = max(np.split(order, np.flatnonzero(np.diff(years[order]) > _LONG_BREAK) + 1), key=len)
        years, values = years[run], values[run]
    (rho,), (p,) = trend_tests(in_time_order(values, years)[None])
    if not p < LEVEL:
        return []
    rho = observations.shown(rho)
    what = "What the covariates leave of the values" if observations.covariates else "The values"
    verb = ("rise" if rho > 0 else "fall") + ("s" if observations.covariates else "")
    how = either("with location={'year': years}", "with --location year")
    text = (
        f"{what} {verb} {'in the order given' if years is None else 'over time'} (rank correlation "
        f"{rho:.2f}, p < {LEVEL}), and this fit assumes no such change: fit a trend, {how}."
    )
    return [warning("trend", text, correlation=rho, p_value=p)]
