"""Observe and screen each site as a record of its own, and then the sites against each other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesev.data.covariates import NO_COVARIATES, Parts, Terms, terms_of
from bayesev.data.extraction import pick_side
from bayesev.data.observations import MIN_DISTINCT, Observations
from bayesev.data.peaks import require_one_kind
from bayesev.data.record import Record
from bayesev.extremes.inputs import Events, observe, record_for
from bayesev.extremes.priors import shape_prior
from bayesev.extremes.region.not_sites import find_not_sites
from bayesev.extremes.screening import policy
from bayesev.extremes.screening.suspects import Suspects, require_policy
from bayesev.results.direction import Direction
from bayesev.results.notes import Note, about_site, site_left_out, warning
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing
from bayesev.utils.spelling import option

FEWEST = 3
FLAT = shape_prior("flat", (-1.0, 2.0))
_PRESSED = "does_not_fit", "at_prior_bound"


class SiteOptions(NamedTuple):
    """Up to `window`, each is the same for all sites, or a dict by site."""

    minima: Any = False
    censor_below: Any = None
    censor_above: Any = None
    floor: Any = None
    per_year: Any = None
    largest: Any = None
    window: Any = None
    parts: Parts = NO_COVARIATES
    leave_out: Sequence[int] = ()
    suspects: Suspects = "refuse"
    skip: bool = False  # a site with a mistake in it, where it would stop the fit

    @property
    def by_site(self) -> dict[str, Any]:
        options = self._asdict().items()
        return {k: v for k, v in options if k != "parts" and isinstance(v, Mapping | pd.Series)}

    def at(self, name: Any) -> "SiteOptions":
        return self._replace(**{key: each.get(name) for key, each in self.by_site.items()})


@dataclass
class Sites:
    """The usable sites, as they are to be fitted."""

    skip: bool
    observations: dict[Any, Observations] = field(default_factory=dict)
    xi_upper: dict[Any, float] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)

    def refuse(self, name: Any, error: InputError) -> None:
        """Leave a site out for a mistake in it if `skip`, and else stop."""
        if not self.skip:
            raise type(error)(f"at {name}: {error}") from None
        self.leave_out(name, error.cause)

    def leave_out(self, name: Any, cause: str) -> None:
        self.observations.pop(name, None)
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
    options: SiteOptions,
    advance: Callable[[], Any],
    may_repeat: bool = False,
) -> Sites:
    """A site with too little data is left out. Mistakes stop the fit, unless they are skipped."""
    require_policy(options.suspects)
    for key, value in options.by_site.items():
        if odd := set(value.keys()) - set(sources):
            raise InputError(
                f"{key} names {listing(map(repr, odd))}, which is no site of the table"
            )
    sites, records, terms = Sites(options.skip), dict[Any, Record](), terms_of(options.parts)
    for name, source in sources.items():
        try:
            records[name] = record_for(source, options.minima, options.parts)
            if shortage := _shortage(records[name], terms):
                sites.leave_out(name, shortage)
            else:
                sites.observations[name] = _without_years(records[name], options.at(name))
        except InputError as error:
            sites.refuse(name, error)
    _require_alike_years({name: records[name] for name in sites.observations}, sites)
    if not may_repeat and sites.observations:
        for name, mistake in find_not_sites(annual_table(sites), list(sources)).items():
            sites.refuse(name, mistake)
    for name, observations in list(sites.observations.items()):
        try:
            _screen(sites, name, observations, options.suspects, terms)
        except InputError as error:
            sites.refuse(name, error)
        advance()
    sites.require_enough()
    left_out = {year for data in sites.observations.values() for year in data.years_left_out}
    if absent := sorted(set(options.leave_out) - left_out):
        raise InputError(f"no site has the year {listing(absent)}, so it cannot be left out")
    return sites


def _shortage(record: Record, terms: Terms) -> str | None:
    values = record.values[~np.isnan(record.values)]
    if len(np.unique(values)) < MIN_DISTINCT:
        return "it has under four distinct values"
    if terms and len(values) <= MIN_DISTINCT + sum(map(len, terms.values())):
        return "it has too few values for the covariates"
    return None


def _without_years(record: Record, options: SiteOptions) -> Observations:
    """Observe a site, less those of the years to leave out that it has."""
    whole = _observed(record, options._replace(leave_out=()))
    own = [year for year in options.leave_out if whole.years is not None and year in whole.years]
    return _observed(record, options._replace(leave_out=own)) if own else whole


def _observed(record: Record, options: SiteOptions) -> Observations:
    censor = pick_side(Direction.of(options.minima), options.censor_below, options.censor_above)
    require_one_kind(options.per_year, options.largest, options.window)
    events = Events(options.per_year, options.largest, options.window)
    return observe(record, options.parts, censor, options.floor, None, options.leave_out, events)


def _screen(
    sites: Sites, name: Any, observations: Observations, suspects: Suspects, terms: Terms
) -> None:
    screened = policy.screen(observations, FLAT, suspects, terms)
    if pressed := [note for note in screened.notes if note.code in _PRESSED]:
        return sites.leave_out(name, pressed[0].text.rstrip("."))
    sites.observations[name] = screened.observations
    sites.xi_upper[name] = screened.posterior.xi_upper
    sites.notes += [_for_a_site(name, note) for note in screened.notes if note.code != "missing"]


def _for_a_site(name: Any, note: Note) -> Note:
    if note.code == "trend":  # the usual advice is for one site
        verb = "rise" if note.fields["correlation"] > 0 else "fall"
        text = f"The values {verb} over time, and this fit assumes no such change."
        advice = f"Give the region a trend, as with {option('location', 'year')}."
        note = warning(note.code, text, advice, **note.fields)
    return about_site(name, note)


def _require_alike_years(records: Mapping[Any, Record], sites: Sites) -> None:
    """Shared storms are found by year, so the sites need years that start in the same month."""
    undated = [name for name in records if sites.observations[name].years is None]
    if len(undated) < len(records) or any(records[name].metadata.file for name in undated):
        for name in undated:
            text = f"it has no years, by which to join it to the rest: see {option('date')}"
            sites.refuse(name, InputError(text))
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


def annual_table(sites: Sites, covariate: str | None = None) -> pd.DataFrame:
    """Each site's gauged extreme of each year, or the level at which that was censored.

    Or else a covariate, in the same cells.
    """
    pairs = [_annual(data, covariate) for data in sites.observations.values()]
    years = np.unique(np.concatenate([years for years, _ in pairs]))
    table = np.full((len(years), len(pairs)), np.nan)
    for column, (own_years, values) in zip(table.T, pairs):
        np.fmax.at(column, np.searchsorted(years, own_years), values)
    return pd.DataFrame(table, years, pd.Index(list(sites.observations), tupleize_cols=False))


def _annual(data: Observations, covariate: str | None) -> tuple[Array, Array]:
    years = data.rows if data.years is None else data.years
    if covariate is not None:
        values = data.covariates[covariate]
    else:
        values = np.where(data.under, data.upper, data.stand_ins)
    if data.kind != "peaks":
        gauged = ~data.is_historic & ~data.is_partial
        return years[gauged], values[gauged]
    years, values = years[~data.is_historic], values[~data.is_historic]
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
    note = warning(
        "no_shared_years", "It has no year in common with another site: check its years."
    )
    return [about_site(name, note) for name in table.columns[alone]]
