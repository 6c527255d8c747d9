"""Observe and screen each site as a record of its own, and then the sites against each other."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesev.data.extraction import observe_blocks, pick_side
from bayesev.data.largest import ranked_events
from bayesev.data.observations import MIN_DISTINCT, Observations
from bayesev.data.peaks import decluster, require_one_kind
from bayesev.data.record import Record
from bayesev.extremes.agreement import supported_ranks
from bayesev.extremes.choice_of_peaks import supported_in_region
from bayesev.extremes.inputs import record_for
from bayesev.extremes.model import specify
from bayesev.extremes.region.hierarchy import SHAPES
from bayesev.extremes.region.pooling import FLAT
from bayesev.extremes.screening import policy
from bayesev.extremes.screening.suspects import Suspects
from bayesev.results.direction import Direction
from bayesev.results.notes import Note, about_site, site_left_out, warning
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError, SuspectValuesError
from bayesev.utils.formatting import listing
from bayesev.utils.spelling import option

FEWEST = 3
_RUN = 8  # equal values in a row, which bring two sites under suspicion of being one
_SUMMARY_WORD = re.compile(
    r"mean|average|avg|median|total|sum|(max|min)(imum)?|n|count|number|sd|std|index|unnamed"
)
_ALONE = specify("reference")
_PRESSED = "does_not_fit", "at_prior_bound"


class SiteOptions(NamedTuple):
    """Each is the same for all sites, or a dict by site."""

    minima: Any = False
    censor_below: Any = None
    censor_above: Any = None
    floor: Any = None
    per_year: Any = None
    largest: Any = None
    window: Any = None

    def at(self, name: Any) -> "SiteOptions":
        return SiteOptions(
            *(v.get(name) if isinstance(v, Mapping | pd.Series) else v for v in self)
        )


@dataclass
class Sites:
    """The usable sites, as they are to be fitted."""

    observations: dict[Any, Observations] = field(default_factory=dict)
    logs: dict[Any, Array] = field(default_factory=dict)  # of each one's likelihood, over SHAPES
    notes: list[Note] = field(default_factory=list)

    def refuse(self, name: Any, error: InputError, skip: bool) -> None:
        """Leave a site out for a mistake in it if `skip`, and else stop."""
        if not skip:
            raise type(error)(f"at {name}: {error}") from None
        self.leave_out(name, error.cause)

    def leave_out(self, name: Any, cause: str) -> None:
        self.observations.pop(name, None)
        self.notes = [note for note in self.notes if note.fields["site"] != name]
        self.notes.append(site_left_out(name, cause))


def screen_sites(
    sources: Mapping[Any, Any],
    options: SiteOptions,
    suspects: Suspects,
    skip: bool,
    advance: Callable[[], Any],
    may_repeat: bool = False,
) -> Sites:
    """A site with too little data is left out. Mistakes stop the fit, unless `skip`."""
    for key, value in options._asdict().items():
        if isinstance(value, Mapping | pd.Series) and (odd := set(value.keys()) - set(sources)):
            raise InputError(
                f"{key} names {listing(map(repr, odd))}, which is no site of the table"
            )
    sites, records = Sites(), dict[Any, Record]()
    for name, source in sources.items():
        try:
            records[name] = record_for(source, options.minima)
            if (observations := _observed(records[name], options.at(name))) is None:
                sites.leave_out(name, "it has under four distinct values")
            else:
                sites.observations[name] = observations
        except InputError as error:
            sites.refuse(name, error, skip)
    _require_alike_years({name: records[name] for name in sites.observations}, sites, skip)
    if not may_repeat and sites.observations:
        for name, mistake in _not_sites(annual_table(sites), list(sources)).items():
            sites.refuse(name, mistake, skip)
    for name, observations in list(sites.observations.items()):
        try:
            _screen(sites, name, observations, suspects)
        except InputError as error:
            sites.refuse(name, error, skip)
        advance()
    if len(sites.observations) < FEWEST:
        left_out = [note for note in sites.notes if note.code == "site_left_out"]
        if not sites.observations and len(shared := {n.fields["cause"] for n in left_out}) == 1:
            raise InputError(f"at every site: {shared.pop()}")
        causes = [f"{note.fields['site']} ({note.fields['cause']})" for note in left_out]
        raise InputError(
            f"pooling needs at least {FEWEST} usable sites, and there are "
            f"{len(sites.observations)}{': ' if causes else ''}{listing(causes, 3)}"
        )
    return sites


def _observed(record: Record, options: SiteOptions) -> Observations | None:
    """None for a site with too little data. Its events are used only as far as it supports them."""
    if len(np.unique(record.values[~np.isnan(record.values)])) < MIN_DISTINCT:
        return None
    censor = pick_side(Direction.of(options.minima), options.censor_below, options.censor_above)
    require_one_kind(options.per_year, options.largest, options.window)
    is_peaks = options.per_year is not None or (
        record.listing is not None and record.listing.spells is None
    )
    if not (is_peaks or options.largest or record.lesser is not None):
        return observe_blocks(record, censor=censor, floor=options.floor)
    if censor not in (None, "auto"):
        raise InputError("peaks and the r largest take no censoring: take fewer of them a year")
    if not is_peaks:
        ranked = ranked_events(record, options.largest, options.window)
        events, notes = supported_ranks(
            observe_blocks(ranked, floor=options.floor), ranked.separation, _ALONE
        )
        return events.adding(notes)
    peaks = decluster(
        record,
        None,
        options.window,
        None,
        lambda years: round(options.per_year * years) if options.per_year else np.inf,
    )
    return supported_in_region(peaks, options.floor, _ALONE)


def _screen(sites: Sites, name: Any, observations: Observations, suspects: Suspects) -> None:
    data, notes = policy.screen_record(observations, FLAT, suspects)
    if not data.fits_the_table:
        raise InputError(
            "some of its values are known only within bounds or reach the floor, which only a fit "
            "of its own can take: fit it alone, with the region's prior"
        )
    screened = policy.screen_posterior(data, notes, FLAT)
    if pressed := [note for note in screened.notes if note.code in _PRESSED]:
        return sites.leave_out(name, pressed[0].text.rstrip("."))
    sites.observations[name] = screened.observations
    sites.logs[name] = screened.posterior.log_marginal(SHAPES)
    sites.notes += [_for_a_site(name, note) for note in screened.notes if note.code != "missing"]


def _for_a_site(name: Any, note: Note) -> Note:
    if note.code == "trend":  # a pooled fit cannot take the usual advice
        verb = "rise" if note.fields["correlation"] > 0 else "fall"
        text = (
            f"The values {verb} over time, and this fit assumes no such change: fit it alone, with "
            "a trend."
        )
        note = replace(note, text=text)
    return about_site(name, note)


def _require_alike_years(records: Mapping[Any, Record], sites: Sites, skip: bool) -> None:
    """Shared storms are found by year, so the sites need years that start in the same month."""
    undated = [name for name in records if sites.observations[name].years is None]
    if len(undated) < len(records) or any(records[name].metadata.file for name in undated):
        for name in undated:
            text = f"it has no years, by which to join it to the rest: see {option('date')}"
            sites.refuse(name, InputError(text), skip)
    first_months = {
        record.metadata.first_month if record.is_by_year else int(record.blocking.season[0]): name
        for name, record in records.items()
        if name in sites.observations and (record.metadata.file or record.listing)
    }
    if len(first_months) > 1:
        raise InputError(
            f"the years of {listing(first_months.values(), 3)} may not start in the same month, "
            "and shared storms are found by year: give the annual files' own first month as "
            f"{option('start_month')}"
        )


def annual_table(sites: Sites) -> pd.DataFrame:
    """Each site's gauged extreme of each year, or the level at which that was censored."""
    pairs = list(map(_annual, sites.observations.values()))
    years = np.unique(np.concatenate([years for years, _ in pairs]))
    table = np.full((len(years), len(pairs)), np.nan)
    for column, (own_years, values) in zip(table.T, pairs):
        np.fmax.at(column, np.searchsorted(years, own_years), values)
    return pd.DataFrame(table, years, pd.Index(list(sites.observations), tupleize_cols=False))


def _annual(data: Observations) -> tuple[Array, Array]:
    gauged = ~data.is_historic & ~data.is_partial
    years, values = (data.rows if data.years is None else data.years)[gauged], data.upper[gauged]
    if data.kind != "peaks":
        return years, values
    span = np.arange(years.min(), years.max() + 1)  # a year without a peak stayed under
    return np.r_[years, span], np.r_[values, np.full(len(span), data.threshold)]


def _not_sites(table: pd.DataFrame, all_names: list[Any]) -> dict[Any, InputError]:
    """The columns that sum up the others, and those that repeat an earlier one."""
    advice = "remove it, or rename it if it is a site"
    mistakes = {
        name: InputError(f"by its name it sums up the other sites, or counts them: {advice}")
        for name in _named_as_summaries(all_names)
        if name in table
    }
    table = table.drop(columns=list(mistakes))
    values, runs = table.to_numpy(), dict[bytes, int]()
    for column, name in enumerate(table.columns):
        if (twin := _twin(values, column, runs)) is not None:
            text = f"it repeats the values of {table.columns[twin]}, so one site would count twice"
            mistakes[name] = SuspectValuesError(text)
    for name, what in _summaries(table.drop(columns=list(mistakes), errors="ignore")).items():
        mistakes[name] = InputError(f"its values are {what}, so it is no site: remove it")
    return mistakes


def _named_as_summaries(names: list[Any]) -> list[Any]:
    """Those with a word such as mean or n. A word that most names have only says what they hold."""
    words = [
        set(filter(_SUMMARY_WORD.fullmatch, re.split(r"[\W_]+", str(n).lower()))) for n in names
    ]
    common = {
        w for w in set().union(*words) if sum(w in each for each in words) > len(names) / 3 + 1
    }
    # Capitals and spaces are those of a place's name, such as "N Fork" or "Sum Creek".
    is_place = [
        bool(re.search(r"[A-Z].* [A-Z]", str(name)))
        and not re.match("(?i)(regional|all) ", str(name))
        for name in names
    ]
    return [
        name for name, each, place in zip(names, words, is_place) if each - common and not place
    ]


def _summaries(table: pd.DataFrame) -> dict[Any, str]:
    """The columns whose values follow from the others', whatever they are called."""
    values, present = table.to_numpy(), table.notna().to_numpy()
    if values.shape[1] <= FEWEST:
        return {}
    filled = np.nan_to_num(values)
    sums, counts = (
        filled.sum(axis=1, keepdims=True) - filled,
        present.sum(axis=1, keepdims=True) - 1,
    )
    with np.errstate(all="ignore"):
        candidates = {
            "the others' mean": sums / counts,
            "the others' sum": sums,
            "the number of the others": counts,
        }
        tolerance, summaries = 0.1 * np.nanstd(values, axis=0), dict[Any, str]()
        for what, expected in candidates.items():
            matches = (np.abs(np.abs(values) - np.abs(expected)) <= tolerance) | ~present
            summaries |= dict.fromkeys(
                table.columns[matches.all(axis=0) & (present.sum(axis=0) > _RUN)], what
            )
    # Sites that all but repeat each other are each the others' mean, and none is a summary.
    return summaries if len(summaries) < values.shape[1] / 3 else {}


def _twin(values: Array, column: int, runs: dict[bytes, int]) -> int | None:
    """An earlier column with the same values in nearly all the years that they share."""
    mine, rows = values[:, column], np.flatnonzero(~np.isnan(values[:, column]))
    pairs = np.column_stack([rows, mine[rows]])
    keys = [pairs[i : i + _RUN].tobytes() for i in range(max(len(pairs) - _RUN + 1, 1))]
    for other in {runs[key] for key in keys if key in runs}:
        shared = ~np.isnan(mine) & ~np.isnan(values[:, other])
        if (
            np.mean(mine[shared] == values[shared, other]) > 0.9
            and len(np.unique(mine[shared])) > 3
        ):
            return other
    runs.update(dict.fromkeys(keys, column))
    return None


def without_shared_years(table: pd.DataFrame) -> list[Note]:
    present = table.notna().to_numpy()
    alone = ~present[present.sum(axis=1) > 1].any(axis=0)
    if alone.all():
        raise InputError(
            "the sites have no years in common, so nothing shows how far they share their storms: "
            "check that their years are labelled alike"
        )
    note = warning(
        "no_shared_years", "It has no year in common with another site: check its years."
    )
    return [about_site(name, note) for name in table.columns[alone]]
