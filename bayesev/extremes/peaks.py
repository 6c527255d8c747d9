"""`fit_peaks`: the annual maximum's GEV, from the peaks over a threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import chdtrc

from bayesev.data import history as histories
from bayesev.data.blocks import blocking_for
from bayesev.data.covariates import read_covariates
from bayesev.data.coverage import MIN_COVERAGE
from bayesev.data.extraction import FEWEST_PEAKS, MIN_DISTINCT
from bayesev.data.floors import with_floor
from bayesev.data.history import History
from bayesev.data.observations import Observations, Watched, exactly
from bayesev.data.peaks import Found, Watch, read_watch, separate
from bayesev.data.time.calendars import YEAR
from bayesev.extremes import solution, thresholds
from bayesev.extremes.design import Terms
from bayesev.extremes.given import periods_of
from bayesev.extremes.level_priors import read_level_priors
from bayesev.extremes.model import Study
from bayesev.extremes.priors import Bounds, PriorLike, shape_prior
from bayesev.extremes.screening.suspects import Suspects
from bayesev.extremes.screening.trend import find_trend
from bayesev.extremes.writing import as_tree
from bayesev.results import tree as trees
from bayesev.results.description import Peaks
from bayesev.results.direction import Direction
from bayesev.results.notes import Note, warn, warning
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import counted, plain
from bayesev.utils.spelling import option

_FEWEST_TO_AVERAGE = 20
_OUTLINE = 1500  # stretches of the series whose range is kept, for its picture
_BUNCHED, _LEVEL = 1.5, 0.001  # variance of the yearly counts over their mean, and its test


def fit_peaks(
    series: Any,
    threshold: float | None = None,
    window: Any = None,
    *,
    years: float | None = None,
    months: Sequence[int] | None = None,
    start_month: int | None = None,
    minima: bool = False,
    prior: PriorLike = "reference",
    xi_bounds: Bounds | None = None,
    draws: int = 1000,
    chains: int = 4,
    random_seed: Any = None,
    historical: Any = None,
    below: Mapping[float, Any] | None = None,
    location: Any = None,
    scale: Any = None,
    proportional: Any = None,
    floor: float | None = None,
    level_prior: Mapping[float, Any] | None = None,
    suspects: Suspects = "refuse",
) -> xr.DataTree:
    """The posterior of the annual maximum's mu, tau and xi, from the peaks over a threshold.

    The prior is g(xi) / (tau sigma), where sigma is the Pareto scale at the threshold. Return
    levels keep their meaning, a chance of 1 / period in a year; none exists under the threshold.

    Parameters
    ----------
    series : pandas.Series, xarray.DataArray, Record or array-like
        A dated series, the result of `find_peaks`, or a list of events with `years`.
    threshold : float, optional
        By default seven candidates are averaged, by how well each fits and predicts, so
        the intervals include the doubt about the threshold.
    window, months, minima
        As in `find_peaks`.
    years : float, optional
        For a list of events, the time that was observed.
    start_month : int
        Of the years by which covariates and history are joined.
    historical : Series or DataFrame, optional
        Each the largest flood of a year before the series, exact or with `lower` and `upper`.
    below : dict, optional
        ``{level: years}``: further years that did not pass a level, counted or listed.
    location, scale, proportional : dict or DataFrame, optional
        Covariates, each a Series by year. ``location="year"`` is a trend.
    prior, xi_bounds, draws, chains, random_seed, floor, level_prior, suspects
        As in `fit_gev`.

    Returns
    -------
    xarray.DataTree
        As from `fit_gev`. The group `thresholds` has each candidate's `weight` and number of
        `peaks`, and `sample_stats` has each draw's `threshold`.

    See Also
    --------
    find_peaks, return_level, fit_largest

    References
    ----------
    Northrop, Attalides and Jonathan (2017), Cross-validatory extreme value threshold selection
    and uncertainty with application to ocean storm severity, Applied Statistics 66.

    Examples
    --------
    >>> idata = bev.fit_peaks(daily, random_seed=1)
    >>> round(float(bev.return_level(idata, 10).median()))
    8
    """
    shape, direction = trees.sample_shape(chains, draws), Direction.of(minima)
    blocking = blocking_for(series, direction, start_month=start_month, months=months)
    watch = read_watch(series, blocking, years)
    found = separate(watch, threshold, window, thresholds.most_peaks(watch.years))
    _require_enough(watch, found, FEWEST_PEAKS if threshold is not None else _FEWEST_TO_AVERAGE)
    history = getattr(series, "history", History())
    if historical is not None or below:
        history = histories.as_history(historical, below)
    frames = {"location": location, "scale": scale, "proportional": proportional}
    data, terms = _observations(watch, found, history, frames)
    source = (*([series.source()] if hasattr(series, "reading") else []), found.sentence)
    data = replace(data, station=getattr(series, "station", None), source=source)
    study = Study(_with_floor(data, watch, floor), terms, read_level_priors(level_prior, direction))
    chosen, rng = shape_prior(prior, xi_bounds), np.random.default_rng(random_seed)
    levels = thresholds.candidates(data) if threshold is None else np.array([found.threshold])
    if len(levels) > 1:
        fit, weights, evidence, drawn = thresholds.average(
            study, levels, chosen, suspects, chains * draws, rng
        )
    else:
        fit, weights = solution.solve(study, chosen, suspects, chains * draws, rng), np.ones(1)
        evidence, drawn = np.array([fit.facts["evidence"].log]), np.full(chains * draws, levels[0])
    main, annual = levels[weights.argmax()], _annual(watch, found)
    notes = [*fit.notes, *([] if terms else _over_the_years(watch, found, annual, main))]
    about = Peaks(data.shown(main), data.shown(found.threshold), watch.years, found.window)
    fit = fit._replace(notes=notes, facts=fit.facts | {"peaks": about})
    peaks = fit.data.values[fit.data.level_weights == 0]
    counts = (peaks > levels[:, None]).sum(axis=1)
    columns = {"weight": weights, "peaks": counts, "log_evidence": evidence}
    table = {name: ("threshold", column) for name, column in columns.items()}
    groups = {"thresholds": xr.Dataset(table, {"threshold": data.shown(levels)})}
    groups |= {} if watch.blocks is None else {"series": _outline(watch, found, annual)}
    warn(notes)
    return as_tree(fit, shape, False, {"threshold": data.shown(drawn)}, groups)


def _require_enough(watch: Watch, found: Found, fewest: int) -> None:
    values = watch.storms.values[found.rows]
    if len(values) < fewest or len(np.unique(values)) < MIN_DISTINCT:
        raise InputError(
            f"too few peaks: {plain(watch.direction.mirror(found.threshold))} is passed by "
            f"{counted(len(values), 'storm')}, with {len(np.unique(values))} distinct values, and "
            f"this fit needs {fewest} with {MIN_DISTINCT}. Give a milder {option('threshold')}, a "
            f"shorter {option('window')} or a longer record"
        )


def _with_floor(data: Observations, watch: Watch, floor: float | None) -> Observations:
    floored = with_floor(data, floor)
    if (floored.exact != data.exact)[data.level_weights == 0].any():
        raise InputError(
            f"some peaks reach the floor of {floored.floor:g}: fit the annual "
            f"{watch.direction} instead"
        )
    return replace(data, floor=floored.floor)


def _observations(
    watch: Watch, found: Found, history: History, frames: dict[str, Any]
) -> tuple[Observations, Terms]:
    """A peak is a point. A year is a level, weighted by the share of it that was observed."""
    mirror, peaks = watch.direction.mirror, watch.storms.values[found.rows]
    regression = any(frame is not None for frame in frames.values())
    if (regression or history.periods) and watch.coverage is None:
        raise InputError(
            "covariates and periods of history need the time observed in each year: give a dated "
            f"series, or a list with full dates, which span its {option('years')}"
        )
    when = np.full(len(peaks), np.nan) if watch.blocks is None else watch.blocks[found.rows]
    parts: list[tuple[Any, ...]] = [(when, peaks, peaks, peaks, 0.0)]
    watched = {mirror(level): float(count) for level, count in history.counts.items() if count}
    floods, quiet, notes = histories.before_the_gauge(history, watch.coverage, watch.direction)
    if len(floods):
        ends = np.sort(mirror(floods[["lower", "upper"]].to_numpy(float)), axis=1).T
        years = floods.index if floods.index.name == "year" else np.full(len(floods), np.nan)
        parts.append((years, mirror(floods["value"].to_numpy()), ends[0], ends[1], 1.0))
    if regression:
        assert watch.coverage is not None
        for level, seen in ((found.threshold, watch.coverage), (mirror(quiet), quiet * 0 + 1)):
            parts.append((seen.index, level, -np.inf, level, seen))
    else:
        for level, count in (*mirror(quiet).value_counts().items(), (found.threshold, watch.years)):
            watched[level] = watched.get(level, 0.0) + count
    years, values, lower, upper, weights = np.hstack([np.broadcast_arrays(*p) for p in parts])
    dated, series = not np.isnan(years).any(), watch.series
    by_year = pd.Series(values, pd.Index(years.astype(int) if dated else years, name="year"))
    own = {part: _by_year(frame) for part, frame in frames.items()}
    covariates, terms = read_covariates(by_year, **own) if regression else ({}, {})
    data = Observations(
        values,
        lower,
        upper,
        watch.direction,
        Watched(np.array(list(watched)), np.array(list(watched.values()))),
        labels=by_year.index.to_numpy() if dated else None,
        years=by_year.index.to_numpy() if dated else None,
        covariates=covariates,
        quantity=None if series.name is None else str(series.name),
        units=series.units,
        notes=(*series.notes, *notes),
        periods=periods_of(quiet),
        kind="peaks",
        weights=weights,
    )
    return replace(data.over(found.threshold), positions=None), terms


def _by_year(frame: Any) -> Any:
    """Peaks are not known beforehand, so covariates cannot go with them by position."""
    if not isinstance(frame, dict):
        return frame
    own = {name: c if isinstance(c, pd.Series) else None for name, c in frame.items()}
    if bare := [name for name, c in own.items() if c is None and str(name).lower() != "year"]:
        raise InputError(f"for peaks, the covariate {bare[0]!r} must be a Series by year")
    return own


def _annual(watch: Watch, found: Found) -> pd.Series:
    """The extreme of each year that is nearly whole. In a list, a quiet year has the threshold."""
    if watch.coverage is None:
        return pd.Series(dtype=float)
    assert watch.blocks is not None
    starts = np.flatnonzero(np.diff(watch.blocks, prepend=-np.inf))
    annual = pd.Series(np.maximum.reduceat(watch.storms.values, starts), watch.blocks[starts])
    annual = annual.reindex(watch.coverage.index[watch.coverage >= MIN_COVERAGE - 1e-9])
    return np.fmax(annual, found.threshold) if watch.listed else annual.fillna(found.threshold)


def _over_the_years(watch: Watch, found: Found, annual: pd.Series, level: float) -> list[Note]:
    """A trend, or peaks that come in bunches: either would make the intervals too narrow."""
    if len(annual) < 10 or watch.blocks is None:
        return []
    years = annual.index.to_numpy()
    if trend := find_trend(exactly(annual.to_numpy(), direction=watch.direction, years=years)):
        return trend
    own = watch.blocks[found.rows][watch.storms.values[found.rows] > level]
    counts = (own[:, None] == years).sum(axis=0)
    ratio = counts.var(ddof=1) / max(counts.mean(), 1e-9)
    if ratio < _BUNCHED or chdtrc(len(years) - 1, ratio * (len(years) - 1)) > _LEVEL:
        return []
    text = (
        f"The number of peaks varies from year to year {ratio:.1f} times as much as that of "
        f"independent storms would, so the intervals are too narrow: try a longer "
        f"{option('window')}, or a covariate."
    )
    return [warning("bunched_peaks", text, dispersion=ratio)]


def _outline(watch: Watch, found: Found, annual: pd.Series) -> xr.Dataset:
    """What the page shows of the series. Times are in years."""
    series, mirror = watch.series, watch.direction.mirror
    times = series.times
    year = times.months[0] / 12 + (times.seconds - times.seconds[0]) / YEAR
    stretch = ((year - year[0]) / (np.ptp(year) or 1) * _OUTLINE).astype(int)
    starts = np.flatnonzero(np.diff(stretch, prepend=-1))
    arrays: dict[str, tuple[str, Array]] = {
        "time": ("stretch", year[starts]),
        "lowest": ("stretch", np.minimum.reduceat(series.values, starts)),
        "highest": ("stretch", np.maximum.reduceat(series.values, starts)),
        "peak_time": ("storm", year[found.rows]),
        "peak": ("storm", series.values[found.rows]),
        "annual_year": ("whole_year", annual.index.to_numpy(int)),
        "annual": ("whole_year", mirror(annual.to_numpy())),
    }
    return xr.Dataset(arrays, attrs={"listed": int(watch.listed)})
