"""The one way from any record to screened observations.

A site, a region's site, a grid's cell and a PyMC model all come through `prepare`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.description import Allowances, Kind
from bayesev.core.errors import InputError, ReachesFloorError, TooFewValuesError, option
from bayesev.core.formatting import listing, number
from bayesev.core.notes import Note
from bayesev.data.covariates import column_names
from bayesev.data.extraction import (
    FEWEST_PEAKS,
    observe_blocks,
    observe_peaks,
    pick_side,
    require_enough_peaks,
)
from bayesev.data.history import read_history
from bayesev.data.largest import ranked_events
from bayesev.data.observations import Observations
from bayesev.data.peaks import Peaks, decluster, require_one_kind
from bayesev.data.record import Record
from bayesev.gev.allowances import allowed_for, persistence_of
from bayesev.gev.events import (
    CROWDED,
    Candidates,
    Objection,
    PeakTests,
    can_judge,
    most_peaks,
    supported_ranks,
    threshold_candidates,
)
from bayesev.gev.options import (
    BLOCKING,
    BLOCKS,
    LARGEST,
    PEAKS,
    FitOptions,
    RecordLike,
    picked,
    refuse_given,
)
from bayesev.gev.posterior import Model, covariates_in, posterior
from bayesev.gev.regression import drift_of
from bayesev.gev.screening.policy import remarks, require_policy, screen_record
from bayesev.gev.screening.trend import find_trend
from bayesev.io.read import as_record, read_floods, with_block_and_cap

_FEWEST_TO_AVERAGE = 20  # peaks


class Prepared(NamedTuple):
    """The observations to fit, and those of the same record that may be shown beside them."""

    observations: Observations
    notes: list[Note]
    annual: Observations | None  # the record's annual extremes, if it shows them
    peaks: Peaks | None = None  # as they were declustered, whether they are used or not
    candidates: Candidates | None = None  # the thresholds, if the peaks are used
    unused_peaks: Observations | None = None  # if the annual extremes are fitted in their place


def prepare(
    source: RecordLike,
    options: FitOptions,
    model: Model,
    kind: Kind | None = None,
    is_one_of_many: bool = False,
    censors: bool = True,
) -> Prepared:
    """Read a record, take its extremes or events, screen them, and keep those that it supports.

    `kind` is what the caller fits. By default the options and the record decide, and peaks are then
    taken at one threshold. A record that `is_one_of_many` need not have every year to be left out.
    Without `censors`, the caller decides whether low values steer the tail.
    """
    require_policy(options["suspects"])
    record = record_for(source, options, ranked=kind == "largest")
    if kind == "blocks" and record.is_of_peaks:
        raise InputError("these are peaks over a threshold, not one a year: use fit_peaks")
    if kind == "peaks" or (kind is None and _asks_for_peaks(record, options)):
        prepared = _of_peaks(record, options, model, may_average=kind == "peaks")
    elif kind == "largest" or options["largest"] is not None or record.lesser is not None:
        prepared = _of_largest(record, options, model)
    else:
        prepared = _of_blocks(record, options, model)
    if not is_one_of_many:
        require_left_out(options, prepared.observations.years_left_out, "the record has no value")
    return _with_allowances(prepared, model, censors)


def _with_allowances(prepared: Prepared, model: Model, censors: bool) -> Prepared:
    """Allow for persistence and for low values. Events take the persistence of their years."""
    data, notes, annual = prepared[:3]
    notes = [*notes, *remarks(data)]
    if data.kind == "blocks" and censors:
        data, allowed = allowed_for(data, model)
        return prepared._replace(observations=data, notes=notes + allowed, annual=data)
    power, allowed = (1.0, []) if annual is None else persistence_of(annual, model.terms)
    if (candidates := prepared.candidates) is not None and allowed:
        tempered = [
            posterior(each.given.with_power(power), model) for each in candidates.posteriors
        ]
        candidates = replace(candidates, posteriors=tempered)
    return prepared._replace(
        observations=data.with_power(power), notes=notes + allowed, candidates=candidates
    )


def record_for(source: RecordLike, options: FitOptions, ranked: bool = False) -> Record:
    """Return the record of a fit, with the history and the options that the fit adds to its own."""
    record = as_record(source, column_names(covariates_in(options)), ranked)
    record = record.blocked(options["minima"], **picked(options, BLOCKING))
    record = with_block_and_cap(record, options["block"], _of_one_site(options, "cap"))
    below = pick_side(record.direction, options["below"], options["above"])
    if options["historical"] is None and below is None:
        return record
    floods = None if options["historical"] is None else read_floods(options["historical"], record)
    # Without `historical`, any floods that passed the thresholds belong among the values.
    history = read_history(floods, below, floods is None and not record.metadata.file)
    return replace(record, history=record.history.joined(history))


def _of_one_site(options: Mapping[str, Any], name: str) -> Any:
    """Return an option that only a region may be given by site."""
    if isinstance(options[name], Mapping | pd.Series):
        raise InputError(f"only a region takes {option(name)} by site: give one value")
    return options[name]


def years_in(leave_out: Any) -> list[int]:
    """Return one year, or several, as a list."""
    years = np.ravel(() if leave_out is None else leave_out)
    if len(years) and (years.dtype.kind not in "iuf" or np.any(years % 1)):
        raise InputError(f"{option('leave_out')} lists years, and {leave_out!r} is none")
    return sorted({int(year) for year in years})


def require_left_out(options: FitOptions, found: Iterable[int], complaint: str) -> None:
    """Refuse a year to be left out that is not among those `found`, as it may be mistyped."""
    if absent := sorted(set(years_in(options["leave_out"])) - set(found)):
        raise InputError(f"{complaint} for {listing(absent)}, so it cannot be left out")


def _asks_for_peaks(record: Record, options: FitOptions) -> bool:
    return record.is_of_peaks or bool(picked(options, ("threshold", "per_year", "years")))


def _observed_blocks(record: Record, options: FitOptions, censor: Any = None) -> Observations:
    floor = _of_one_site(options, "floor")
    leave_out = years_in(options["leave_out"])
    parts = covariates_in(options)
    blocks = observe_blocks(record, parts, censor, floor, options["resolution"], leave_out)
    return replace(blocks, allowances=Allowances(options["persistence"], censor is None))


def _of_blocks(record: Record, options: FitOptions, model: Model) -> Prepared:
    refuse_given(options, BLOCKS)
    if picked(options, BLOCKING):  # so plain values are meant as a series
        record = record.described(bare=False)
    censor = pick_side(record.direction, options["censor_below"], options["censor_above"])
    return _screened(_observed_blocks(record, options, censor), options, model)


def _screened(observations: Observations, options: FitOptions, model: Model) -> Prepared:
    kept, notes = screen_record(observations, model.prior, options["suspects"], model.terms)
    return Prepared(kept, notes, kept)


def _annual_beside(record: Record, options: FitOptions) -> Observations | None:
    """Return the annual extremes of a record of events, or None if it has too few."""
    history = record.history.with_largest_floods(record.direction)
    series = replace(record.described(bare=False), history=history)
    try:
        return _observed_blocks(series, options)
    except InputError:
        return None


def _of_largest(record: Record, options: FitOptions, model: Model) -> Prepared:
    refuse_given(options, LARGEST)
    annual = _annual_beside(record, options) if model.terms and record.lesser is None else None
    drift = None if annual is None else drift_of(annual, model.terms)
    ranked = ranked_events(record, _of_one_site(options, "largest"), options["window"], drift)
    events, notes = _screened(_observed_blocks(ranked, options), options, model)[:2]
    annual = events.block_extremes()
    if not options["check_events"]:
        return Prepared(events, notes, annual)
    supported, fewer = supported_ranks(events, ranked.separation, model)
    return Prepared(supported, [*fewer, *notes], annual)


def _declustered(
    record: Record, options: FitOptions, model: Model, may_average: bool
) -> tuple[Peaks, Observations | None]:
    """Return the peaks, after the covariates are allowed for, and the annual extremes."""
    threshold, per_year, years, window = (
        _of_one_site(options, name) for name in ("threshold", "per_year", "years", "window")
    )
    if threshold is not None and per_year is not None:
        raise InputError(f"give {option('threshold')} or {option('per_year')}, and not both")
    require_one_kind(per_year, None, None)

    def wanted(observed_years: float) -> float:
        if per_year is not None:
            return round(per_year * observed_years)
        return most_peaks(observed_years) if may_average else np.inf

    # Covariates that are a series' own columns must be read from the series.
    if model.terms and record.listing is None and years is None:
        annual = _annual_beside(record, options)
        drift = None if annual is None else drift_of(annual, model.terms)
        return decluster(record, threshold, window, years, wanted, drift), annual
    peaks = decluster(record, threshold, window, years, wanted)
    return peaks, None if peaks.annual is None else _annual_beside(peaks.annual, options)


def _of_peaks(record: Record, options: FitOptions, model: Model, may_average: bool) -> Prepared:
    """Return the peaks that the record supports or, failing any, its annual extremes.

    A threshold or a run length that the user gave is never overruled: the fit stops or warns.
    """
    refuse_given(options, PEAKS)
    peaks, annual = _declustered(record, options, model, may_average)
    is_fixed = options["threshold"] is not None
    is_averaged = may_average and not is_fixed and options["per_year"] is None
    is_checked = options["check_events"]

    def annual_alone(objection: Objection, unused: Observations | None) -> Prepared:
        assert annual is not None
        kept, notes = _screened(annual, options, model)[:2]
        unused = None if unused is None else _without_dropped(unused, annual, kept)
        return Prepared(
            kept, [objection.annual_alone(kept.direction), *notes], kept, peaks, None, unused
        )

    try:
        require_enough_peaks(peaks, _FEWEST_TO_AVERAGE if is_averaged else FEWEST_PEAKS)
        leave_out = years_in(options["leave_out"])
        data = observe_peaks(
            peaks, covariates_in(options), _of_one_site(options, "floor"), leave_out
        )
    except (TooFewValuesError, ReachesFloorError):
        if is_fixed or not is_checked or not can_judge(annual):
            raise
        return annual_alone(CROWDED, None)

    data = replace(data, allowances=Allowances(options["persistence"], True))
    tests = PeakTests(peaks, data, annual if is_checked else None, model)
    has_run_length = options["window"] is not None
    levels = threshold_candidates(data) if is_averaged else np.array([peaks.threshold])
    objection = None
    if is_averaged and is_checked:
        levels, objection = tests.supported(levels, has_run_length)
    elif not is_fixed and (objection := tests.doubt(peaks.threshold)):
        levels = levels[:0]
    if len(levels):
        prepared = _screened_peaks(data, annual, levels, options, model)._replace(peaks=peaks)
        assert prepared.candidates is not None
        tests = replace(tests, annual=prepared.annual if is_checked else None)
        if (failure := tests.failure(prepared.candidates.main, levels[-1])) is None:
            remarks = [] if is_averaged else tests.cautions(peaks.threshold)
            if objection:
                lowest = number(data.shown(levels[0]), np.ptp(threshold_candidates(data)))
                remarks.append(objection.note("fewer_events", f"only the thresholds from {lowest}"))
            return prepared._replace(notes=[*prepared.notes, *remarks])
        objection = failure
    is_users_choice = is_fixed or (is_averaged and has_run_length)
    if is_users_choice and (failure := tests.failure(posterior(data, model), peaks.threshold)):
        raise tests.refusal(failure, list(picked(options, ("threshold", "window"))))
    assert objection is not None
    return annual_alone(objection, data)


def _screened_peaks(
    data: Observations,
    annual: Observations | None,
    levels: Array,
    options: FitOptions,
    model: Model,
) -> Prepared:
    """Screen at the highest threshold, so that no peak is doubted for a low one's poor fit."""
    highest = data.over(levels[-1])
    kept, notes = _screened(highest, options, model)[:2]
    if kept is not highest:
        data = data.take(~np.isin(data.rows, np.setdiff1d(highest.rows, kept.rows)))
        annual = None if annual is None else _without_dropped(annual, highest, kept)
    if annual is not None and not model.terms:
        notes += find_trend(annual)
    candidates = Candidates.at(levels, data, model)
    return Prepared(candidates.posteriors[0].given, notes, annual, candidates=candidates)


def _without_dropped(
    other: Observations, before: Observations, after: Observations
) -> Observations:
    """Take out of `other` the values that screening took out of observations of the same record."""
    dropped = np.setdiff1d(before.values, after.values)
    return other.take(~np.isin(other.values, dropped)) if len(dropped) else other
