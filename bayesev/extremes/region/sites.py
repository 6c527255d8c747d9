"""Screen each site of a table as a record of its own, and the sites against each other."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesev.data.extraction import read_observations
from bayesev.data.observations import Observations
from bayesev.extremes.region.hierarchy import SHAPES
from bayesev.extremes.region.pooling import FLAT
from bayesev.extremes.screening import policy
from bayesev.extremes.screening.suspects import Suspects
from bayesev.results.notes import Note, warning
from bayesev.utils.arrays import Array, as_floats
from bayesev.utils.errors import InputError, SuspectValuesError
from bayesev.utils.formatting import listing

FEWEST = 3
_RUN = 8  # equal values in a row, which bring two sites under suspicion of being one
_SUMMARY = re.compile(r"(regional )?(mean|average|avg|median|total|sum|max|min)(imum)?", re.I)
_PRESSED = "does_not_fit", "at_prior_bound"


def about_site(name: Any, note: Note) -> Note:
    if note.code == "trend":
        note = replace(note, text=note.text.partition(": ")[0] + ": fit it alone, with a trend.")
    return replace(note, fields={**note.fields, "site": name})


def left_out(name: Any, cause: Any) -> Note:
    return about_site(name, warning("site_left_out", f"Left out: {cause}."))


@dataclass
class Sites:
    names: list[Any] = field(default_factory=list)
    records: list[Observations] = field(default_factory=list)
    logs: list[Array] = field(default_factory=list)  # of each one's likelihood, over SHAPES
    notes: list[Note] = field(default_factory=list)


def screen_sites(
    table: pd.DataFrame,
    options: Mapping[str, Any],
    suspects: Suspects,
    skip: bool,
    advance: Callable[[], Any],
    may_repeat: bool = False,
) -> Sites:
    """A site with too little data is left out. Mistakes stop the fit, unless `skip`."""
    for key, given in options.items():
        if isinstance(given, Mapping | pd.Series) and (odd := set(given.keys()) - set(table)):
            raise InputError(
                f"{key} names {listing(map(repr, odd))}, which is no site of the table"
            )
    found, runs = Sites(), dict[bytes, int]()
    for j, name in enumerate(table.columns.tolist()):
        column = table.iloc[:, j].rename(None)
        own: dict[str, Any] = {
            k: v.get(name) if isinstance(v, Mapping | pd.Series) else v for k, v in options.items()
        }
        try:
            values = as_floats(column, "its column")
            if _SUMMARY.fullmatch(str(name)):
                raise InputError("by its name it sums up the other sites: remove or rename it")
            if not may_repeat and (twin := _twin(values, j, table, runs)) is not None:
                raise SuspectValuesError(
                    f"it repeats the values of {twin}, so one site would count twice"
                )
            if len(np.unique(values[values == values])) < 4:
                found.notes.append(left_out(name, "it has under four distinct values"))
                continue
            data, notes = policy.screen_record(read_observations(column, **own), FLAT, suspects)
            if not data.fits_the_table:
                raise InputError("its values reach the floor, which only a fit of its own can take")
            screened = policy.screen_posterior(data, notes, FLAT)
            if pressed := [note for note in screened.notes if note.code in _PRESSED]:
                found.notes.append(left_out(name, pressed[0].text.rstrip(".")))
                continue
        except InputError as error:
            if not skip:
                raise type(error)(f"at {name}: {error}") from None
            found.notes.append(left_out(name, error))
            continue
        finally:
            advance()
        found.names.append(name)
        found.records.append(screened.observations)
        found.logs.append(screened.posterior.log_marginal(SHAPES))
        found.notes += [about_site(name, note) for note in screened.notes if note.code != "missing"]
    if len(found.names) < FEWEST:
        causes = listing(
            (f"{n.fields['site']} ({n})" for n in found.notes if n.code == "site_left_out"), 3
        )
        raise InputError(
            f"pooling needs at least {FEWEST} usable sites, and there are {len(found.names)}"
            + f": {causes}" * bool(causes)
        )
    return found


def _twin(values: Array, j: int, table: pd.DataFrame, runs: dict[bytes, int]) -> Any:
    """An earlier site with the same values in all the years that they share."""
    rows = np.flatnonzero(values == values)
    own = np.column_stack([rows, values[rows]])
    keys = [own[i : i + _RUN].tobytes() for i in range(max(len(own) - _RUN + 1, 1))]
    for other in {runs[key] for key in keys if key in runs}:
        theirs = as_floats(table.iloc[:, other], "its column")
        shared = (values == values) & (theirs == theirs)
        if (
            np.mean(values[shared] == theirs[shared] if shared.any() else 0) > 0.9
            and len(np.unique(values[shared])) > 3
        ):
            return table.columns[other]
    runs.update(dict.fromkeys(keys, j))
    return None


def by_year(sites: Sites, years: int) -> tuple[Array, Array]:
    """The values as they were fitted, and the levels at which they were censored: (year, site)."""
    values, censored = np.full((2, years, len(sites.names)), np.nan)
    for i, data in enumerate(sites.records):
        rows = slice(None) if data.positions is None else data.positions
        values[rows, i], censored[rows, i] = data.values, np.where(data.exact, -np.inf, data.upper)
    return values, censored


def lonely(sites: Sites, values: Array) -> list[Note]:
    present = values == values
    alone = ~present[present.sum(axis=1) > 1].any(axis=0)
    if alone.all():
        raise InputError(
            "the sites have no years in common, so nothing shows how far they share their storms: "
            "check that their years are labelled alike"
        )
    note = warning(
        "no_shared_years", "It has no year in common with another site: check its years."
    )
    return [about_site(name, note) for name, own in zip(sites.names, alone) if own]
