"""What the order of a record's years shows: a trend in its location, and persistence."""

from typing import Any

import numpy as np
from scipy.special import ndtri, softmax, stdtr

from bayesev.core.arrays import Array
from bayesev.core.errors import either, option
from bayesev.core.notes import Note, noted
from bayesev.data.observations import Observations

LEVEL = 0.01
_FEWEST = 10  # values; with fewer, the t distribution is no guide
_MOST = 2000  # a longer record is thinned: a trend that this many cannot show is under 0.06
_LONG_BREAK = 5  # years, which part historical floods from a gauge's record
_NOTABLE = 1.6  # a t statistic; a smaller one shows no trend, whatever the persistence
_SHAPES = -0.35, 0.15  # beyond these a few values carry all the scores, and power is lost


@np.errstate(all="ignore")
def trend_tests(series: Array, times: Array, may_persist: bool = False) -> tuple[Array, Array]:
    """Return two correlations of each row with time, and their p-values; NaN for a short record.

    The first is Rao's score test for a slope in the GEV's location. Each value's score is taken at
    its rank, so the test keeps its level whatever the distribution, and no one value can decide it.
    The second is Spearman's, which grids report. If the years `may_persist`, a trend counts only by
    the independent years that are left once it is taken out.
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
    ratios = np.abs(correlations) / np.sqrt(np.maximum(1 - correlations**2, 0))
    if may_persist and (is_doubted := ratios.max(axis=0) * np.sqrt(freedom) > _NOTABLE).any():
        freedom[is_doubted] *= independent_shares(series[is_doubted], times, times[:, None])[0]
    return correlations + 0 * freedom, 2 * stdtr(freedom, -ratios * np.sqrt(freedom))


def _mid_ranks(ordered: Array) -> Array:
    """Return ranks from 0, with tied values at the middle of their ranks."""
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


def in_time_order(values: Array, years: Array | None, thinned: bool = True) -> tuple[Array, Array]:
    """Return the values along the last axis, and their times.

    Undated values stay as given, unless that order is plainly by size. Their lowest is left out:
    people list the dry years, or the censored ones, together.
    """
    stride = thinned * values.shape[-1] // (_MOST + 1) + 1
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


def find_trend(observations: Observations, has_offset: bool = False) -> list[Note]:
    """Return a note if the values trend. With covariates, give their residuals."""
    if (gauged := gauged_run(observations)) is None or len(gauged) < _FEWEST:
        return []
    values, times = in_time_order(gauged.stand_ins, gauged.years)
    may_persist = gauged.allowances.persistence and gauged.years is not None
    correlation, p = (each[0, 0] for each in trend_tests(values[None], times, may_persist))
    if not p < LEVEL:
        return []
    correlation = observations.shown(correlation)
    what = "The values"
    verb = "rise" if correlation > 0 else "fall"
    if observations.covariates:
        what = "What the covariates leave of the values"
        verb = f"{verb}s"
    role = role_of_trend(observations.is_amount and not has_offset)
    how = f"with {option(role, 'year')}"
    if gauged.years is None:
        how = either(
            f"with their times as {role}={{'year': years}}", f"with --date and --{role} year"
        )
    if observations.is_historic.any() or len(observations.thresholds.whole.levels):
        how += ", to the gauged years without the history"
    text = (
        f"{what} {verb} {'in the order given' if gauged.years is None else 'over time'} "
        f"(p < {LEVEL}), and this fit assumes no such change."
    )
    return [noted("trend", text, f"Fit a trend, {how}.", correlation=correlation, p_value=p)]


def role_of_trend(has_a_zero: bool) -> str:
    """Return how a trend acts: it multiplies a quantity with a true zero, and shifts any other."""
    return "proportional" if has_a_zero else "location"


# The lag-one correlations that are tried. Independence has half of the prior.
_CORRELATIONS = np.r_[0, np.arange(0.05, 0.9, 0.1)][:, None, None]
_PRIOR = np.r_[0.5, np.full(9, 0.5 / 9)]
_PERSISTENT = 0.55  # the posterior chance of any persistence, from which it is allowed for
_STEPS = 8  # of the share, each time that it halves: a grid's cells then share their tables' noise


@np.errstate(all="ignore")
def independent_shares(series: Array, years: Array, covariates: Array) -> tuple[Array, Array]:
    """Return the share of each row's years that count as independent, and their correlation.

    The normal scores of the values follow a first-order autoregression about the `covariates`, and
    its correlation has a posterior by the restricted likelihood. The share is the reciprocal of the
    mean factor by which that correlation inflates the variance of the record's average.
    """
    is_known = ~np.isnan(series)
    counts = is_known.sum(axis=1)
    order = np.fmin(series, np.inf).argsort(axis=1)
    scores = np.empty(series.shape)
    ranks = _mid_ranks(np.take_along_axis(series, order, axis=1))
    np.put_along_axis(scores, order, ndtri((ranks + 0.5) / counts[:, None]), axis=1)
    design = np.linalg.qr(np.column_stack([np.ones(len(years)), covariates]))[0]
    columns = np.dstack([np.broadcast_to(design, (len(series), *design.shape)), scores])
    columns = np.where(is_known[..., None], columns, 0)
    is_pair = is_known[:, 1:] & is_known[:, :-1] & (np.diff(years) == 1)
    earlier = columns[:, :-1] * is_pair[..., None]
    later = columns[:, 1:] * is_pair[..., None]
    # The products of the columns through the inverse of the autoregression's correlation matrix.
    squares = (earlier.mT @ earlier + later.mT @ later)[:, None]
    crossed = (earlier.mT @ later + later.mT @ earlier)[:, None]
    rho = _CORRELATIONS
    products = (columns.mT @ columns)[:, None] + (rho**2 * squares - rho * crossed) / (1 - rho**2)
    log_design = np.linalg.slogdet(products[..., :-1, :-1])[1]
    log_misfit = np.linalg.slogdet(products)[1] - log_design
    log_volume = np.outer(is_pair.sum(axis=1), np.log1p(-(rho**2)))
    logs = -(log_volume + log_design + (counts[:, None] - design.shape[1]) * log_misfit) / 2
    weights = softmax(logs + np.log(_PRIOR), axis=1)
    inflation = (weights * products[:, :1, 0, 0] / products[..., 0, 0]).sum(axis=1)
    is_persistent = (1 - weights[:, 0] > _PERSISTENT) & (counts >= _FEWEST) & (inflation > 1.1)
    shares = 2 ** -(np.round(_STEPS * np.log2(inflation)) / _STEPS)
    return np.where(is_persistent, shares, 1.0), weights @ rho.ravel()
