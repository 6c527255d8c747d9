"""Read the covariates that a grid's cells share, and the climates to compare."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesev.data.covariates import (
    YEARS_LACKING,
    Parts,
    Terms,
    climate_by_name,
    far_from_record,
    named_columns,
    read_covariates,
    require_plain_meaning,
    split_changes,
    with_changes,
)
from bayesev.data.observations import Observations
from bayesev.data.record import Record
from bayesev.extremes.design import require_enough
from bayesev.extremes.grid.task import Climates
from bayesev.extremes.options import Suspects
from bayesev.extremes.screening.suspects import screen_covariates
from bayesev.results.notes import warn
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing
from bayesev.utils.spelling import option


def read_climates(
    axis: Record,
    parts: Parts,
    terms: Terms,
    at: Any,
    versus: Any,
    event_year: int | None,
    suspects: Suspects,
) -> tuple[Climates, Array]:
    """`axis` has a row for each block. With a mask of those whose covariates can be used."""
    for part, columns in parts.items():
        for name, column in named_columns(part, columns):
            if np.ndim(column) > 1:
                raise InputError(f"the covariate {name!r} must vary over the years alone")
    blocks = Observations.of(axis, axis.direction)
    covariates = read_covariates(parts, axis, blocks.years, is_series=False)
    every_block, blocks = blocks, covariates.joined_to(blocks)
    require_enough(blocks, terms)
    kept, notes = screen_covariates(blocks, suspects)
    row = -1 if blocks.years is None else int(np.argmax(blocks.years))
    if event_year is not None:
        if versus is None:
            raise InputError(f"{option('event_year')} needs another climate, {option('versus')}")
        if blocks.years is None or np.sum(blocks.years == event_year) != 1:
            raise InputError(
                f"the grid and its covariates do not have the event's year, {event_year}, just once"
            )
        row = int(np.argmax(blocks.years == event_year))
    require_plain_meaning(versus, blocks.covariates)
    now = _over(
        {name: float(column[row]) for name, column in blocks.covariates.items()}, at, blocks
    )
    then = None if versus is None else _over(now, versus, blocks)
    lacking = [note for note in blocks.metadata.notes if note.code == YEARS_LACKING]
    warn([*lacking, *notes, *far_from_record(blocks.covariates, now, then)])
    source = [*dict.fromkeys(covariates.source), *(note.text for note in lacking)]
    by_block = {
        name: pd.Series(column, blocks.rows).reindex(every_block.rows).to_numpy()
        for name, column in blocks.covariates.items()
    }
    return Climates(source, by_block, now, then, event_year), np.isin(every_block.rows, kept.rows)


def _over(base: dict[str, float], at: Any, blocks: Observations) -> dict[str, float]:
    rest, changes = split_changes(at, list(base))
    return with_changes(base | _stated(rest or None if changes else rest, blocks), changes)


def _stated(at: Any, blocks: Observations) -> dict[str, float]:
    if at is None:
        return {}

    def by_year(name: str, from_record: bool) -> pd.Series:
        return blocks.climates.get(
            name, blocks.covariate_by_year(name) if from_record else pd.Series()
        )

    names = list(blocks.covariates)
    climate = climate_by_name(at, names, by_year)
    if not isinstance(climate, Mapping) or not climate or set(climate) - set(names):
        raise InputError(
            f"{option('at')} and {option('versus')} give covariates by name, of which the fit has "
            f"{listing(names) or 'none'}"
        )
    if not all(np.ndim(value) == 0 and np.isfinite(value) for value in climate.values()):
        raise InputError(
            f"on a grid, {option('at')} and {option('versus')} give each covariate one number"
        )
    return {name: float(value) for name, value in climate.items()}
