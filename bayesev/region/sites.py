"""Observe and screen each site as a record of its own, and then the sites against each other."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, SuspectValuesError, option
from bayesev.core.formatting import listing
from bayesev.core.notes import Note, about_site, noted, site_left_out
from bayesev.data.covariates import Terms
from bayesev.data.observations import MIN_DISTINCT, Observations
from bayesev.data.record import Record, in_common_units
from bayesev.gev.allowances import HALF, QUARTER, low_value_notes, with_lowest_censored
from bayesev.gev.options import BY_SITE, FitOptions, picked
from bayesev.gev.posterior import Model, Posterior, posterior, specify
from bayesev.gev.prepare import prepare, record_for, require_left_out
from bayesev.gev.priors import shape_prior
from bayesev.gev.regression import designs, offsets, residuals
from bayesev.gev.screening.policy import require_policy
from bayesev.gev.screening.ties import settle_ties

FEWEST = 3
FLAT = shape_prior("flat", (-1.0, 2.0))
# The mean change in the sites' shapes when their lowest quarters are censored. In short records of
# a true GEV it reaches the second, and on arid rivers it is about 0.3.
_STEERED = 0.15
_BIAS = 0.08
_LEVELS = "threshold", "censor_below", "censor_above", "cap", "resolution"
_PRESSED = "does_not_fit", "at_prior_bound"


@dataclass
class Sites:
    """The usable sites, as they are to be fitted."""

    skip: bool
    model: Model
    posteriors: dict[Any, Posterior] = field(default_factory=dict)  # of each site alone
    notes: list[Note] = field(default_factory=list)

    @property
    def observations(self) -> dict[Any, Observations]:
        return {name: each.observations for name, each in self.posteriors.items()}

    def refuse(self, name: Any, error: InputError) -> None:
        """Leave a site out for a mistake in it if `skip`, and else stop."""
        if not self.skip:
            raise type(error)(f"at {name}: {error}") from None
        self.leave_out(name, error.cause)

    @contextmanager
    def refusing(self, name: Any) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.refuse(name, error)

    def leave_out(self, name: Any, cause: str) -> None:
        self.posteriors.pop(name, None)
        self.notes = [note for note in self.notes if note.fields["site"] != name]
        self.notes.append(site_left_out(name, cause))

    def require_enough(self) -> None:
        if len(self.observations) >= FEWEST:
            return
        left_out = [note for note in self.notes if note.code == "site_left_out"]
        if not self.observations and len(shared := {n.fields["cause"] for n in left_out}) == 1:
            raise InputError(f"at every site: {shared.pop()}")
        causes = [f"{note.fields['site']} ({note.fields['cause']})" for note in left_out]
        raise InputError(
            f"pooling needs at least {FEWEST} usable sites, and there are "
            f"{len(self.observations)}{': ' if causes else ''}{listing(causes, 3)}"
        )


def screen_sites(
    sources: Mapping[Any, Any],
    options: FitOptions,
    skip: bool,
    advance: Callable[[], Any],
    may_repeat: bool = False,
) -> Sites:
    """Prepare each site. One with too little data is left out, and `skip` does so for a mistake."""
    require_policy(options["suspects"])
    by_site = {name: each for name, each in picked(options, BY_SITE).items() if _is_by_site(each)}
    for name, values in by_site.items():
        if odd := set(values.keys()) - set(sources):
            raise InputError(
                f"{name} names {listing(map(repr, odd))}, which is no site of the table"
            )
    sites = Sites(skip, specify(options)._replace(prior=FLAT))
    own: Any = {
        name: options | {key: each.get(name) for key, each in by_site.items()} for name in sources
    }
    records = {}
    for name, source in sources.items():
        with sites.refusing(name):
            records[name] = record_for(source, own[name])
    if len(blocks := {each.metadata.block or "year" for each in records.values()} - {"block"}) > 1:
        raise InputError(f"the sites have different blocks: {listing(sorted(blocks))}")
    records, converted = in_common_units(records)
    if converted and picked(options, _LEVELS):
        raise InputError(
            f"the sites' units differ, so those of {option(min(picked(options, _LEVELS)))} are "
            f"unclear: read the sites with {option('to_units')}"
        )
    for name, record in records.items():
        with sites.refusing(name):
            _add_site(sites, name, record, own[name])
        advance()
    _require_alike_years({name: records[name] for name in sites.observations}, sites)
    if not may_repeat and sites.observations:
        for name, mistake in find_not_sites(annual_table(sites)).items():
            sites.refuse(name, mistake)
    _censor_low_values(sites)
    for name, alone in list(sites.posteriors.items()):
        sites.notes += [about_site(name, note) for note in alone.notes()]
        if cause := _pressure_on_a_bound(alone):
            sites.leave_out(name, cause)
    sites.require_enough()
    left_out = (year for data in sites.observations.values() for year in data.years_left_out)
    require_left_out(options, left_out, "no site has a value")
    return sites


def _censor_low_values(sites: Sites) -> None:
    """Censor the lower half of every record, if the sites' shapes hang on their lowest values.

    A region has the evidence of all its sites, so it chooses once for them all. A site that would
    otherwise have to be left out is censored in any case.
    """
    terms = sites.model.terms
    free = {
        name: data
        for name, data in sites.observations.items()
        if data.allowances.low_values and data.kind == "blocks"
    }
    shifts = []
    for data in free.values():
        steady = residuals(data, terms)
        pair = steady, with_lowest_censored(steady, {}, QUARTER)
        whole, cut = (settle_ties(each, FLAT)[1].even_draws[2].mean() for each in pair)
        shifts.append(whole - cut)
    is_steered = len(shifts) >= FEWEST and abs(np.mean(shifts)) >= max(
        _STEERED, _BIAS + 2 * np.std(shifts) / np.sqrt(len(shifts) - 1)
    )
    for name, data in free.items():
        if is_steered or _pressure_on_a_bound(sites.posteriors[name]):
            censored = with_lowest_censored(data, terms, HALF)
            sites.posteriors[name] = posterior(censored, sites.model)
            sites.notes += [about_site(name, note) for note in low_value_notes(data, censored)]


def _pressure_on_a_bound(alone: Posterior) -> str | None:
    """Return why a site's shape cannot be pooled, if it presses against a bound on xi."""
    return next((note.text.rstrip(".") for note in alone.notes() if note.code in _PRESSED), None)


def _is_by_site(value: object) -> bool:
    return isinstance(value, Mapping | pd.Series)


def _add_site(sites: Sites, name: Any, record: Record, options: FitOptions) -> None:
    if shortage := _shortage(record, sites.model.terms):
        return sites.leave_out(name, shortage)
    prepared = prepare(record, options, specify(options), is_one_of_many=True, censors=False)
    alone = posterior(prepared.observations, sites.model)
    alone.notes()  # here, so that a record with no posterior is refused by its name
    sites.posteriors[name] = alone
    sites.notes += [_for_a_site(name, note) for note in prepared.notes if note.code != "missing"]


def _shortage(record: Record, terms: Terms) -> str | None:
    values = record.values[~np.isnan(record.values)]
    if len(np.unique(values)) < MIN_DISTINCT:
        return "it has under four distinct values"
    if terms and len(values) <= MIN_DISTINCT + sum(map(len, terms.values())):
        return "it has too few values for the covariates"
    return None


def _for_a_site(name: Any, note: Note) -> Note:
    if note.code == "trend":  # the usual advice is for one site
        verb = "rise" if note.fields["correlation"] > 0 else "fall"
        text = f"The values {verb} over time, and this fit assumes no such change."
        note = noted(note.code, text, note.advice, **note.fields)
    return about_site(name, note)


def _require_alike_years(records: Mapping[Any, Record], sites: Sites) -> None:
    """Shared storms are found by year, so the sites need years that start in the same month."""
    undated = [name for name in records if sites.posteriors[name].given.years is None]
    if len(undated) < len(records) or any(records[name].metadata.file for name in undated):
        for name in undated:
            text = f"it has no years, by which to join it to the rest: see {option('date')}"
            sites.refuse(name, InputError(text))
    first_months = {
        record.metadata.first_month if record.is_by_year else int(record.blocking.season[0]): name
        for name, record in records.items()
        if name in sites.posteriors and (record.metadata.file or record.listing)
    }
    if len(first_months) > 1:
        raise InputError(
            f"the years of {listing(first_months.values(), 3)} may not start in the same month, "
            "and shared storms are found by year: give the annual files' own first month as "
            f"{option('start_month')}"
        )


def annual_table(sites: Sites, covariate: str | None = None) -> pd.DataFrame:
    """Return each site's gauged extreme of each year, or its censoring level, less any offset.

    Or else a covariate, in the same cells.
    """
    pairs = [_annual(data, sites.model.terms, covariate) for data in sites.observations.values()]
    years = np.unique(np.concatenate([years for years, _ in pairs]))
    table = np.full((len(years), len(pairs)), np.nan)
    for column, (own_years, values) in zip(table.T, pairs):
        np.fmax.at(column, np.searchsorted(years, own_years), values)
    return pd.DataFrame(table, years, pd.Index(list(sites.observations), tupleize_cols=False))


def _annual(data: Observations, terms: Terms, covariate: str | None) -> tuple[Array, Array]:
    years = data.rows if data.years is None else data.years
    if covariate is not None:
        values = data.covariates[covariate]
    else:
        values = np.where(data.under, data.upper, data.stand_ins) - offsets(
            data, designs(data, terms)
        )
    if data.kind != "peaks":
        gauged = ~data.is_historic & ~data.is_partial
        return years[gauged], values[gauged]
    years = years[~data.is_historic]
    values = values[~data.is_historic]
    if data.covariates:  # each year then has a row at the threshold
        return years, values
    span = np.arange(years.min(), years.max() + 1)  # a year without a peak stayed under
    return np.r_[years, span], np.r_[values, np.full(len(span), data.threshold)]


def without_shared_years(table: pd.DataFrame) -> list[Note]:
    present = table.notna().to_numpy()
    alone = ~present[present.sum(axis=1) > 1].any(axis=0)
    if alone.all():
        raise InputError(
            "the sites have no years in common, so nothing shows how far they share their storms: "
            "check that their years are labelled alike"
        )
    note = noted("no_shared_years", "It has no year in common with another site: check its years.")
    return [about_site(name, note) for name in table.columns[alone]]


# A summary follows the other columns far more closely than a typical site does.
_EXPLAINED = 0.01
_RUN = 8  # equal values in a row, which bring two sites under suspicion of being one


def find_not_sites(table: pd.DataFrame) -> dict[Any, InputError]:
    """Return the columns that sum up the others, and those that repeat an earlier one."""
    mistakes: dict[Any, InputError] = {}
    values = table.to_numpy()
    runs = dict[bytes, int]()
    for column, name in enumerate(table.columns):
        if (twin := _twin(values, column, runs)) is not None:
            text = f"it repeats the values of {table.columns[twin]}, so one site would count twice"
            mistakes[name] = SuspectValuesError(text)
    for name, what in _summaries(table.drop(columns=list(mistakes), errors="ignore")).items():
        mistakes[name] = InputError(f"its values follow {what}, so it is no site: remove it")
    return mistakes


@np.errstate(all="ignore")
def _summaries(table: pd.DataFrame) -> dict[Any, str]:
    """Return the columns whose values follow from the others', whatever they are called."""
    if table.shape[1] <= 3:  # too few to tell
        return {}
    sums = table.fillna(0).rsub(table.sum(axis=1), axis=0)
    counts = table.notna().rsub(table.count(axis=1), axis=0).astype(float)
    candidates = {"the others' mean": sums / counts, "the others' sum": sums, "their count": counts}
    summaries = dict[Any, str]()
    for what, expected in reversed(candidates.items()):
        unexplained = (1 - table.corrwith(expected) ** 2).clip(1e-6)
        is_summary = (unexplained < _EXPLAINED * unexplained.median()) & (table.count() > _RUN)
        summaries |= dict.fromkeys(table.columns[is_summary], what)
    return summaries


def _twin(values: Array, column: int, runs: dict[bytes, int]) -> int | None:
    """Return an earlier column with the same values in nearly all the years that they share."""
    mine = values[:, column]
    rows = np.flatnonzero(~np.isnan(values[:, column]))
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
