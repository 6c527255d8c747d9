"""The covariates that a grid's cells share, and the climates to compare."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data.covariates import far_from_record, read_covariates
from bayesev.data.observations import exactly
from bayesev.extremes.design import require_enough
from bayesev.extremes.grid.cellwise import Regression
from bayesev.extremes.screening.suspects import Suspects, screen_covariates
from bayesev.results.notes import warn
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing
from bayesev.utils.spelling import option


def read_regression(
    array: xr.DataArray,
    dim: str,
    years: Array | None,
    frames: Mapping[str, Any],
    at: Mapping[str, float] | None,
    versus: Mapping[str, float] | None,
    event_year: int | None,
    suspects: Suspects,
) -> tuple[Regression, Array]:
    """With a mask of the blocks to use."""
    size = array.sizes[dim]
    for frame in frames.values():
        for name, column in frame.items() if isinstance(frame, dict) else ():
            if np.ndim(column) > 1:
                raise InputError(f"the covariate {name!r} must vary along {dim} alone")
    index = array.indexes.get(dim) if years is None else pd.Index(years, name="year")
    covariates, terms = read_covariates(pd.Series(np.zeros(size), index), **frames)
    blocks = exactly(np.zeros(size), years=years, covariates=covariates, positions=np.arange(size))
    require_enough(blocks, terms)
    kept, notes = screen_covariates(blocks, suspects)
    last = -1 if years is None else int(np.argmax(years))
    if event_year is not None:
        if versus is None:
            raise InputError(f"{option('event_year')} needs another climate, {option('versus')}")
        if years is None or (years == event_year).sum() != 1:
            raise InputError(f"{dim} does not have the event's year, {event_year}, just once")
        last = int(np.argmax(years == event_year))
    now = {name: float(column[last]) for name, column in covariates.items()} | _climate(
        at, covariates
    )
    then = None if versus is None else now | _climate(versus, covariates)
    warn([*notes, *far_from_record(covariates, now, then)])
    event = None if event_year is None else last
    return Regression(terms, covariates, now, then, event), np.isin(
        np.arange(size), np.asarray(kept.positions)
    )


def _climate(given: Any, covariates: Mapping[str, Array]) -> dict[str, float]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not given or set(given) - set(covariates):
        raise InputError(
            "at= and versus= give covariates by name, of which the fit has "
            f"{listing(covariates) or 'none'}"
        )
    if not all(np.ndim(value) == 0 and np.isfinite(value) for value in given.values()):
        raise InputError("on a grid, at= and versus= give each covariate one finite number")
    return {name: float(value) for name, value in given.items()}
