"""`fit_peaks`: the annual maximum's GEV, from the peaks over a threshold."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data.coverage import MIN_COVERAGE
from bayesev.data.extraction import observe_peaks, require_enough_peaks
from bayesev.data.observations import exactly
from bayesev.data.peaks import Peaks, decluster
from bayesev.data.time.calendars import YEAR
from bayesev.extremes import thresholds
from bayesev.extremes.inputs import record_for, years_in
from bayesev.extremes.model import specify
from bayesev.extremes.priors import Bounds, PriorLike
from bayesev.extremes.screening.bunching import bunching
from bayesev.extremes.screening.suspects import Suspects
from bayesev.extremes.screening.trend import find_trend
from bayesev.extremes.solution import solve
from bayesev.extremes.writing import as_tree
from bayesev.results import description
from bayesev.results import tree as trees
from bayesev.results.notes import Note, warn, warning
from bayesev.utils.arrays import Array
from bayesev.utils.spelling import option

_FEWEST_TO_AVERAGE = 20
_OUTLINE = 1500  # stretches of the series whose range is kept, for its picture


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
    leave_out: Any = None,
    suspects: Suspects = "refuse",
) -> xr.DataTree:
    """The posterior of the annual maximum's mu, tau and xi, from the peaks over a threshold.

    This is the point process model. The prior is g(xi) / (tau sigma), where sigma is the Pareto
    scale at the threshold. Return levels keep their meaning, a chance of 1 / period in a year; none
    exists under the threshold.

    Parameters
    ----------
    series : Series, DataArray, Record, table, path or array-like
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
    location, scale, proportional : str, list of str, dict or DataFrame, optional
        Covariates by year: each is a Series by year, or a column of the record, whose yearly means
        are taken. ``location="year"`` is a trend.
    prior, xi_bounds, draws, chains, random_seed, floor, level_prior, leave_out, suspects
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
    shape, rng = trees.sample_shape(chains, draws), np.random.default_rng(random_seed)
    parts = {"location": location, "scale": scale, "proportional": proportional}
    record = record_for(
        series, minima, parts, historical, below, start_month=start_month, months=months
    )
    peaks = decluster(record, threshold, window, years, thresholds.most_peaks)
    if threshold is None:
        require_enough_peaks(peaks, _FEWEST_TO_AVERAGE)
    data = observe_peaks(peaks, parts, floor, years_in(leave_out))
    model, count = specify(prior, xi_bounds, parts, level_prior, minima), chains * draws
    levels = thresholds.candidates(data) if threshold is None else np.array([peaks.threshold])
    if len(levels) > 1:
        fit, weights, evidence, drawn = thresholds.average(
            data, model, levels, suspects, count, rng
        )
    else:
        fit, weights = solve(data, model, suspects, count, rng), np.ones(1)
        evidence, drawn = np.array([fit.facts["evidence"].log]), np.full(count, levels[0])

    main, annual = levels[weights.argmax()], _annual_extremes(peaks)
    notes = [*fit.notes, *([] if model.terms else _over_the_years(peaks, annual, main))]
    about = description.Peaks(
        data.shown(main), data.shown(peaks.threshold), peaks.years, peaks.run_length
    )
    fit = fit._replace(notes=notes, facts=fit.facts | {"peaks": about})
    counts = (fit.data.values[fit.data.level_weights == 0] > levels[:, None]).sum(axis=1)
    columns = {"weight": weights, "peaks": counts, "log_evidence": evidence}
    table = {name: ("threshold", column) for name, column in columns.items()}
    groups = {"thresholds": xr.Dataset(table, {"threshold": data.shown(levels)})}
    if peaks.peak_years is not None and record.members is None:
        groups["series"] = _outline(peaks, annual)
    warn(notes)
    return as_tree(fit, shape, False, {"threshold": data.shown(drawn)}, groups)


def _annual_extremes(peaks: Peaks) -> pd.Series:
    """Of each year that is nearly whole. In a list, a year without a peak has the threshold."""
    observed, coverage = peaks.observed, peaks.coverage
    if coverage is None or observed.blocks is None:
        return pd.Series(dtype=float)
    annual = pd.Series(observed.storms.values).groupby(observed.blocks).max()
    annual = annual.reindex(coverage.index[coverage >= MIN_COVERAGE - 1e-9])
    return np.fmax(annual, peaks.threshold) if observed.listed else annual.fillna(peaks.threshold)


def _over_the_years(peaks: Peaks, annual: pd.Series, level: float) -> list[Note]:
    """A trend, or peaks that come in bunches: either would make the intervals too narrow."""
    if len(annual) < 10 or peaks.peak_years is None:
        return []
    years, direction = annual.index.to_numpy(), peaks.record.direction
    if trend := find_trend(exactly(annual.to_numpy(), direction=direction, years=years)):
        return trend
    counts = (peaks.peak_years[peaks.values > level][:, None] == years).sum(axis=0)
    ratio, is_bunched = bunching(counts.astype(float))
    if not is_bunched:
        return []
    text = (
        f"The number of peaks varies from year to year {ratio:.1f} times as much as that of "
        f"independent storms would, so the intervals are too narrow: try a longer "
        f"{option('window')}, or a covariate."
    )
    return [warning("bunched_peaks", text, dispersion=ratio)]


def _outline(peaks: Peaks, annual: pd.Series) -> xr.Dataset:
    """What the page shows of the series. Times are in years."""
    series = peaks.observed.series
    times = series.dates
    year = times.months[0] / 12 + (times.seconds - times.seconds[0]) / YEAR
    stretch = ((year - year[0]) / (np.ptp(year) or 1) * _OUTLINE).astype(int)
    starts = np.flatnonzero(np.diff(stretch, prepend=-1))
    arrays: dict[str, tuple[str, Array]] = {
        "time": ("stretch", year[starts]),
        "lowest": ("stretch", np.minimum.reduceat(series.values, starts)),
        "highest": ("stretch", np.maximum.reduceat(series.values, starts)),
        "peak_time": ("storm", year[peaks.rows]),
        "peak": ("storm", series.values[peaks.rows]),
        "annual_year": ("whole_year", annual.index.to_numpy(int)),
        "annual": ("whole_year", series.direction.mirror(annual.to_numpy())),
    }
    return xr.Dataset(arrays, attrs={"listed": int(peaks.observed.listed)})
