"""Test a record for a trend in its location."""

from typing import Any

import numpy as np
from scipy.special import stdtr

from bayesev.core.arrays import Array
from bayesev.core.errors import either
from bayesev.core.notes import Note, warning
from bayesev.data.observations import Observations

LEVEL = 0.01
_FEWEST = 10  # values; with fewer, the t distribution is no guide
_MOST = 2000  # a longer record is thinned: a trend that this many cannot show is under 0.06
_LONG_BREAK = 5  # years, which part historical floods from a gauge's record
_SHAPES = -0.35, 0.15  # beyond these a few values carry all the scores, and power is lost


@np.errstate(all="ignore")
def trend_tests(series: Array, times: Array) -> tuple[Array, Array]:
    """Return two correlations of each row with time, and their p-values; NaN for a short record.

    The first is Rao's score test for a slope in the GEV's location. Each value's score is taken at
    its rank, so the test keeps its level whatever the distribution, and no one value can decide it.
    The second is Spearman's, which grids report.
    """
    order = np.fmin(series, np.inf).argsort(axis=1)  # NaN slows the sort
    ordered = np.take_along_axis(series, order, axis=1)
    is_known = ~np.isnan(ordered)
    counts = is_known.sum(axis=1, keepdims=True)
    shares = (_mid_ranks(ordered) + 0.5) / counts
    xi = np.fmin(np.fmax(moment_shape(ordered, counts), _SHAPES[0]), _SHAPES[1])
    rates = -np.log(shares)
    places = np.take_along_axis((~np.isnan(series)).cumsum(axis=1), order, axis=1)
    columns = np.where(is_known, [(1 + xi - rates) * rates**xi, shares, times[order], places], 0)
    columns = (columns - columns.sum(axis=2, keepdims=True) / counts) * is_known
    squares = (columns**2).sum(axis=2)
    correlations = (columns[:2] * columns[2:]).sum(axis=2) / np.sqrt(squares[:2] * squares[2:])
    freedom = np.where(counts[:, 0] < _FEWEST, np.nan, counts[:, 0] - 2)
    t = np.abs(correlations) * np.sqrt(freedom / np.maximum(1 - correlations**2, 0))
    return correlations + 0 * freedom, 2 * stdtr(freedom, -t)


def _mid_ranks(ordered: Array) -> Array:
    """From 0, with tied values at the middle of their ranks."""
    places = np.arange(ordered.shape[1])
    differs = ordered[:, 1:] != ordered[:, :-1]
    if differs.all():
        return places
    first, last = np.zeros((2, *ordered.shape))
    first[:, 1:] = np.maximum.accumulate(differs * places[1:], axis=1)
    last[:, :-1] = np.maximum.accumulate(differs[:, ::-1] * places[1:], axis=1)[:, ::-1]
    return (first + places[-1] - last) / 2


def moment_shape(ordered: Array, counts: Any) -> Array:
    """Estimate each row's xi by probability-weighted moments (Hosking, Wallis and Wood, 1985)."""
    places = np.arange(ordered.shape[1])
    above = np.fmax(ordered - ordered[:, :1], 0)  # and 0 for NaN
    once = above * places / (counts - 1)
    twice = once * (places - 1) / (counts - 2)
    b0, b1, b2 = (each.sum(axis=1, keepdims=True) for each in (above, once, twice))
    c = (2 * b1 - b0) / (3 * b2 - b0) - np.log(2) / np.log(3)
    return -7.859 * c - 2.9554 * c * c


def in_time_order(values: Array, years: Array | None) -> tuple[Array, Array]:
    """Return the values along the last axis, and their times.

    Undated values stay as given, unless that order is plainly by size. Their lowest is left out:
    people list the dry years, or the censored ones, together.
    """
    stride = values.shape[-1] // (_MOST + 1) + 1
    if years is not None:
        order = np.argsort(years, kind="stable")[::stride]
        return values[..., order], years[order]
    values = values[..., ::stride]
    with np.errstate(invalid="ignore"):
        rises = values[..., 1:] > values[..., :-1]
        falls = values[..., 1:] < values[..., :-1]
    mixed = rises.any(axis=-1, keepdims=True) & falls.any(axis=-1, keepdims=True)
    is_tested = mixed & (values > np.fmin.reduce(values, -1, keepdims=True))
    return np.where(is_tested, values, np.nan), np.arange(values.shape[-1])


def gauged_run(observations: Observations) -> Observations | None:
    """Return the years on which a trend can be judged, or None if they cannot be told.

    Historical floods are large by selection, so only the longest unbroken run of years is kept.
    """
    has_history = len(observations.thresholds.whole.levels) > 0
    gauged = observations.whole_gauged_years()
    if not has_history and gauged.informative.all():
        return gauged
    if gauged.years is None:
        return None
    order = np.argsort(gauged.years)
    order = order[gauged.informative[order]]
    return gauged.take(
        max(
            np.split(order, np.flatnonzero(np.diff(gauged.years[order]) > _LONG_BREAK) + 1), key=len
        )
    )


def find_trend(observations: Observations) -> list[Note]:
    """With covariates, the observations are residuals."""
    if (gauged := gauged_run(observations)) is None or len(gauged) < _FEWEST:
        return []
    values, times = in_time_order(gauged.stand_ins, gauged.years)
    correlation, p = (each[0, 0] for each in trend_tests(values[None], times))
    if not p < LEVEL:
        return []
    correlation = observations.shown(correlation)
    what = "The values"
    verb = "rise" if correlation > 0 else "fall"
    if observations.covariates:
        what = "What the covariates leave of the values"
        verb = f"{verb}s"
    how = either("with location='year'", "with --location year")
    if gauged.years is None:
        how = either(
            "with their times as location={'year': years}", "with --date and --location year"
        )
    if observations.is_historic.any() or len(observations.thresholds.whole.levels):
        how += ", to the gauged years without the history"
    text = (
        f"{what} {verb} {'in the order given' if gauged.years is None else 'over time'} "
        f"(p < {LEVEL}), and this fit assumes no such change."
    )
    return [warning("trend", text, f"Fit a trend, {how}.", correlation=correlation, p_value=p)]
