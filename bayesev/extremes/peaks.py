"""`fit_peaks`: the annual maximum's GEV, from the peaks over a threshold."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data.extraction import (
    FEWEST_PEAKS,
    observe_peaks,
    require_enough_peaks,
)
from bayesev.data.observations import Observations
from bayesev.data.peaks import Peaks, decluster
from bayesev.data.time.calendars import YEAR
from bayesev.extremes import agreement, thresholds
from bayesev.extremes.agreement import Objection
from bayesev.extremes.choice_of_peaks import Evidence, annual_observations
from bayesev.extremes.inputs import record_for, years_in
from bayesev.extremes.law import Law
from bayesev.extremes.model import Model, specify
from bayesev.extremes.priors import Bounds, PriorLike
from bayesev.extremes.screening.suspects import Suspects
from bayesev.extremes.seasons import with_seasons_tested
from bayesev.extremes.solution import Solution, solve
from bayesev.extremes.trend_beside import told_with_trend
from bayesev.extremes.writing import as_tree
from bayesev.results import description
from bayesev.results import tree as trees
from bayesev.results.direction import Direction
from bayesev.results.notes import warn
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import number

_FEWEST_TO_AVERAGE = 20
_COMPARED_DRAWS = 4000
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
    offset: Any = None,
    floor: float | None = None,
    cap: float | None = None,
    level_prior: Mapping[float, Any] | None = None,
    leave_out: Any = None,
    suspects: Suspects = "refuse",
    check_events: bool = True,
) -> xr.DataTree:
    """The posterior of the annual maximum's mu, tau and xi, from the peaks over a threshold.

    This is the point process model. The prior is g(xi) / (tau sigma), where sigma is the Pareto
    scale at the threshold. Return levels keep their meaning, a chance of 1 / period in a year; none
    exists under the threshold.

    The fit is tested against the record's annual extremes. It uses no more peaks than they support,
    down to the annual extremes alone, and its notes say what it used.

    Parameters
    ----------
    series : Series, DataArray, Record, table, path or array-like
        A dated series, the result of `find_peaks`, or a list of events with `years`.
    threshold : float, optional
        By default seven candidates are averaged, by how well each fits and predicts, so
        the intervals include the doubt about the threshold. On rounded values, a given one acts
        halfway between two steps.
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
    location, scale, proportional, offset : str, list of str, dict or DataFrame, optional
        Covariates by year: each is a Series by year, or a column of the record, whose yearly means
        are taken. ``location="year"`` is a trend.
    prior, xi_bounds, draws, chains, random_seed, floor, cap, level_prior, leave_out, suspects
        As in `fit_gev`.
    check_events : bool
        False uses the peaks whatever the annual extremes say.

    Returns
    -------
    xarray.DataTree
        As from `fit_gev`. The group `thresholds` has each candidate's `weight` and number of
        `peaks`, and `sample_stats` has each draw's `threshold`. If the annual extremes alone were
        used, every weight is 0 and every threshold NaN.

    Raises
    ------
    InputError
        If the annual extremes clearly contradict a given threshold or run length.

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
    parts = {"location": location, "scale": scale, "proportional": proportional, "offset": offset}
    record = record_for(
        series, minima, parts, historical, below, cap=cap, start_month=start_month, months=months
    )
    peaks = decluster(record, threshold, window, years, thresholds.most_peaks)
    model, left_out = specify(prior, xi_bounds, parts, level_prior, minima), years_in(leave_out)
    annual = annual_observations(peaks, parts, floor, left_out)
    sampling = Sampling(model, suspects, chains * draws, rng)
    may_fall_back = threshold is None and check_events and agreement.can_judge(annual)
    try:
        require_enough_peaks(peaks, _FEWEST_TO_AVERAGE if threshold is None else FEWEST_PEAKS)
        data = observe_peaks(peaks, parts, floor, left_out)
    except InputError:
        if not (may_fall_back and annual and _has_no_usable_peaks(peaks, annual)):
            raise
        fit = _of_annual(annual, np.array([peaks.threshold]), agreement.CROWDED, sampling)
    else:
        evidence = Evidence(peaks, data, annual if check_events else None, model)
        if threshold is None:
            fit = _at_supported_thresholds(evidence, sampling, check_events, window is not None)
        else:
            fit = _at_one_threshold(evidence, sampling, window is not None)
        fit = _with_trend_note(fit, Evidence(peaks, data, annual, model))
    warn(fit.solution.notes)
    return with_seasons_tested(_as_tree(fit, peaks, shape))


class Sampling(NamedTuple):
    """The arguments of `solve` that follow the observations."""

    model: Model
    suspects: Suspects
    size: int
    rng: np.random.Generator


class Fitted(NamedTuple):
    solution: Solution
    levels: Array  # the candidate thresholds
    weights: Array  # all 0 if the annual extremes alone were used
    log_evidence: Array
    drawn: Array  # the threshold of each draw


def _has_no_usable_peaks(peaks: Peaks, annual: Observations) -> bool:
    """Whether they are too few, or are droughts that reach the floor."""
    is_dry = annual.floor is not None and peaks.values.max() >= annual.direction.mirror(
        annual.floor
    )
    return len(peaks.values) < _FEWEST_TO_AVERAGE or (
        is_dry and annual.direction is Direction.MINIMA
    )


def _at_one_threshold(evidence: Evidence, sampling: Sampling, has_run_length: bool) -> Fitted:
    level, solution = evidence.peaks.threshold, solve(evidence.data, *sampling)
    if objection := evidence.failure(_as_maxima(solution), level):
        raise evidence.refusal(
            objection, ["threshold", "window"] if has_run_length else ["threshold"]
        )
    solution = solution._replace(notes=[*solution.notes, *evidence.cautions(level)])
    return _single(solution, level, sampling)


def _single(solution: Solution, level: float, sampling: Sampling) -> Fitted:
    log_evidence = np.array([solution.facts["evidence"].log])
    return Fitted(
        solution, np.array([level]), np.ones(1), log_evidence, np.full(sampling.size, level)
    )


def _at_supported_thresholds(
    evidence: Evidence, sampling: Sampling, check: bool, has_run_length: bool
) -> Fitted:
    data, candidates = evidence.data, thresholds.candidates(evidence.data)
    levels, objection = (
        evidence.supported(candidates, has_run_length) if check else (candidates, None)
    )
    if len(levels):
        fit = _averaged(data.over(levels[0]), levels, sampling)
        if (failure := evidence.failure(_as_maxima(fit.solution), levels[-1])) is None:
            used = f"only the thresholds from {number(data.shown(levels[0]), np.ptp(candidates))}"
            notes = [objection.note("fewer_events", used)] if objection else []
            return fit._replace(solution=fit.solution._replace(notes=[*fit.solution.notes, *notes]))
        objection = failure
    if has_run_length and (
        failure := evidence.failure(agreement.rough_law(data, sampling.model), candidates[0])
    ):
        raise evidence.refusal(failure, ["window"])
    assert evidence.annual is not None and objection is not None
    return _of_annual(evidence.annual, candidates, objection, sampling)


def _averaged(data: Observations, levels: Array, sampling: Sampling) -> Fitted:
    model, suspects, size, rng = sampling
    if len(levels) == 1:
        return _single(solve(data, *sampling), levels[0], sampling)
    solution, *others = thresholds.average(data, model, levels, suspects, size, rng)
    return Fitted(solution, levels, *others)  # type: ignore[arg-type]


def _of_annual(
    annual: Observations, candidates: Array, objection: Objection, sampling: Sampling
) -> Fitted:
    solution = solve(annual, *sampling)
    notes = told_with_trend(solution.notes, solution.data, sampling.model.prior)
    note = objection.note("annual_alone", f"the annual {annual.direction} alone")
    unused = np.zeros(len(candidates))
    return Fitted(
        solution._replace(notes=[note, *notes]),
        candidates,
        unused,
        unused + np.nan,
        np.full(sampling.size, np.nan),
    )


def _as_maxima(solution: Solution) -> Law:
    return Law(*Law.of(solution.draws[:, :_COMPARED_DRAWS], solution.data).as_maxima)


def _with_trend_note(fit: Fitted, evidence: Evidence) -> Fitted:
    if not fit.weights.any() or evidence.annual is None:  # a fit of annual extremes has its own
        return fit
    notes = told_with_trend(evidence.trend, evidence.annual, evidence.model.prior)
    return fit._replace(solution=fit.solution._replace(notes=[*fit.solution.notes, *notes]))


def _as_tree(fit: Fitted, peaks: Peaks, shape: tuple[int, int]) -> xr.DataTree:
    solution, shown, values = fit.solution, fit.solution.data.shown, peaks.values
    if fit.weights.any():
        main = shown(fit.levels[fit.weights.argmax()])
        about = description.Peaks(main, shown(fit.levels[0]), peaks.years, peaks.run_length)
        solution = solution._replace(facts=solution.facts | {"peaks": about})
        values = solution.data.values[solution.data.level_weights == 0]
    counts = (values > fit.levels[:, None]).sum(axis=1)
    columns = {"weight": fit.weights, "peaks": counts, "log_evidence": fit.log_evidence}
    table = {name: ("threshold", column) for name, column in columns.items()}
    attrs = {"years": peaks.years, "run_length": peaks.run_length}
    groups = {"thresholds": xr.Dataset(table, {"threshold": shown(fit.levels)}, attrs)}
    if peaks.peak_years is not None:
        groups["series"] = _outline(peaks)
    return as_tree(solution, shape, False, {"threshold": shown(fit.drawn)}, groups)


def _outline(peaks: Peaks) -> xr.Dataset:
    """What the page shows of the series. Times are in years."""
    series = peaks.observed.series
    times = series.dates
    annual = pd.Series(dtype=float)
    if peaks.annual is not None and peaks.annual.shares is not None:
        annual = peaks.annual.series[peaks.annual.shares == 1]
    year = times.months[0] / 12 + (times.seconds - times.seconds[0]) / YEAR
    stretch = ((year - year.min()) / (np.ptp(year) or 1) * _OUTLINE).astype(int)
    starts = np.flatnonzero(np.diff(stretch, prepend=-1))
    arrays: dict[str, tuple[str, Array]] = {
        "time": ("stretch", year[starts]),
        "lowest": ("stretch", np.minimum.reduceat(series.values, starts)),
        "highest": ("stretch", np.maximum.reduceat(series.values, starts)),
        "peak_time": ("storm", year[peaks.rows]),
        "peak": ("storm", series.values[peaks.rows]),
        "annual_year": ("whole_year", annual.index.to_numpy(int)),
        "annual": ("whole_year", annual.to_numpy()),
    }
    return xr.Dataset(arrays, attrs={"listed": int(peaks.observed.is_excerpt)})
