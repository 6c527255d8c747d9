"""From the data arguments that the fits share to their observations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesev.data.covariates import NO_COVARIATES, Parts, column_names
from bayesev.data.extraction import observe_blocks, observe_peaks, pick_side
from bayesev.data.history import read_history
from bayesev.data.largest import ranked_events
from bayesev.data.observations import Observations
from bayesev.data.peaks import decluster
from bayesev.data.record import Record
from bayesev.extremes.agreement import supported_ranks
from bayesev.extremes.choice_of_peaks import peaks_or_annual
from bayesev.extremes.model import specify
from bayesev.io.read import as_record, read_floods, with_block_and_cap
from bayesev.results.direction import Direction
from bayesev.utils.errors import InputError
from bayesev.utils.spelling import option


def record_for(
    source: Any,
    minima: bool,
    parts: Parts = NO_COVARIATES,
    historical: Any = None,
    below: Any = None,
    ranked: bool = False,
    block: str | None = None,
    cap: float | None = None,
    **blocking: Any,
) -> Record:
    """The record of a fit, with the history and the options that the fit adds to its own."""
    record = as_record(source, column_names(parts), ranked).blocked(minima, **blocking)
    record = with_block_and_cap(record, block, cap)
    if historical is None and below is None:
        return record
    floods = None if historical is None else read_floods(historical, record)
    # Without `historical`, any floods that passed the thresholds belong among the values.
    history = read_history(
        floods, below, floods_among_values=floods is None and not record.metadata.file
    )
    return replace(record, history=record.history.joined(history))


class Events(NamedTuple):
    """Which events to take from a series, and whether to test them against its annual extremes."""

    per_year: float | None = None
    largest: int | None = None
    window: Any = None
    check: bool = True


def observe(
    record: Record,
    parts: Parts,
    censor: float | str | None,
    floor: float | None,
    resolution: float | None,
    leave_out: Sequence[int],
    events: Events,
) -> Observations:
    """Return peaks or the r largest, as far as the record supports them, or else block extremes.

    They are those that `events` asks for, or those that the record says that it holds.
    """
    is_peaks = events.per_year is not None or record.is_of_peaks
    if not (is_peaks or events.largest or record.lesser is not None):
        return observe_blocks(record, parts, censor, floor, resolution, leave_out)
    if censor not in (None, "auto") or resolution is not None:
        raise InputError(
            f"peaks and the r largest take no censoring or {option('resolution')}: take fewer of "
            "them a year"
        )
    model = specify("reference", parts=parts)
    if is_peaks:
        peaks = decluster(
            record,
            None,
            events.window,
            None,
            lambda years: round(events.per_year * years) if events.per_year else np.inf,
        )
        if events.check:
            return peaks_or_annual(peaks, parts, floor, leave_out, model)
        return observe_peaks(peaks, parts, floor, leave_out)
    ranked = ranked_events(record, events.largest, events.window)
    observations = observe_blocks(ranked, parts, floor=floor, leave_out=leave_out)
    if not events.check:
        return observations
    supported, notes = supported_ranks(observations, ranked.separation, model)
    return supported.adding(notes)


def read_observations(
    y: Any,
    minima: bool = False,
    *,
    parts: Parts = NO_COVARIATES,
    censor_below: float | str | None = None,
    censor_above: float | None = None,
    below: Any = None,
    above: Any = None,
    historical: Any = None,
    floor: float | None = None,
    cap: float | None = None,
    block: str | None = None,
    resolution: float | None = None,
    leave_out: Sequence[int] = (),
    may_be_peaks: bool = False,
    check_events: bool = True,
) -> Observations:
    """The arguments are those of `fit_gev`."""
    direction = Direction.of(minima)
    censor = pick_side(direction, censor_below, censor_above)
    record = record_for(
        y, minima, parts, historical, pick_side(direction, below, above), block=block, cap=cap
    )
    if record.is_of_peaks and not may_be_peaks:
        raise InputError("these are peaks over a threshold, not one a year: use fit_peaks")
    events = Events(check=check_events)
    return observe(record, parts, censor, floor, resolution, years_in(leave_out), events)


def years_in(leave_out: Any) -> list[int]:
    """One year, or several."""
    years = np.ravel(() if leave_out is None else leave_out)
    if len(years) and (years.dtype.kind not in "iuf" or np.any(years % 1)):
        raise InputError(f"{option('leave_out')} lists years, and {leave_out!r} is none")
    return sorted({int(year) for year in years})
