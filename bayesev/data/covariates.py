"""Read covariates, and join them to a record by year."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesev.data.time.labels import index_of, years_of
from bayesev.extremes.design import Terms
from bayesev.results.notes import Note, warning
from bayesev.utils.arrays import Array, as_floats
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing, plain

_FAR = 0.5  # of a covariate's range, beyond its end


def read_covariates(y: Any, **frames: Any) -> tuple[dict[str, Array], Terms]:
    """Each covariate once, with a row for each value of y; and which part takes which."""
    columns: dict[str, Array] = {}
    terms: dict[str, list[str]] = {}
    for part, frame in frames.items():
        if frame is None:
            continue
        frame = {frame: None} if isinstance(frame, str) else frame
        if not isinstance(frame, pd.DataFrame | pd.Series | dict):
            kind = type(frame).__name__
            raise InputError(f"{part} must be a DataFrame of named columns, not {kind}")
        for key, column in (frame.to_frame() if isinstance(frame, pd.Series) else frame).items():
            name, label = str(key), f"the {part} covariate {str(key)!r}"
            numbers = _read_column(column, y, label)
            if name in terms.setdefault(part, []):
                raise InputError(f"{label} is given twice")
            if not np.array_equal(columns.setdefault(name, numbers), numbers, equal_nan=True):
                raise InputError(f"{label} differs from the other of that name: rename one")
            terms[part].append(name)
    return columns, terms


def _read_column(column: Any, y: Any, label: str) -> Array:
    # The year needs only its name.
    if column is None and (not label.lower().endswith("'year'") or (column := years_of(y)) is None):
        raise InputError(f"{label} needs its values: only year goes by its name, if y has years")
    numbers, present = as_floats(column, label), ~np.isnan(as_floats(y, "y"))
    own, other = _index(y), _index(column)
    if own is not None and other is not None and numbers.ndim == 1 and not own.equals(other):
        numbers = joined(numbers, other, own, label)
    if numbers.shape != present.shape:
        raise InputError(f"{label} has {numbers.size} values, but y has {present.size}")
    if (bad := np.flatnonzero(present & ~np.isfinite(numbers))).size:
        years = None if own is None else years_of(own)
        places = f"at position {listing(bad)}" if years is None else f"in {spans(years[bad])}"
        raise InputError(f"{label} is missing or infinite {places}")
    return numbers


def joined(numbers: Array, theirs: pd.Index, ours: pd.Index, label: str) -> Array:
    """At our labels, or else our years, along the first axis. NaN where it has none."""
    years = years_of(theirs), years_of(ours)
    if years[0] is not None and years[1] is not None:
        theirs, ours = pd.Index(years[0]), pd.Index(years[1])
    if not theirs.is_unique or not len(theirs.intersection(ours)):
        raise InputError(
            f"{label} has another index than y: give it one value for each of y's years"
        )
    rows = theirs.get_indexer(ours)
    return np.where((rows < 0).reshape(-1, *[1] * (numbers.ndim - 1)), np.nan, numbers[rows])


def far_from_record(
    covariates: Mapping[str, Array], *climates: Mapping[str, Any] | None
) -> list[Note]:
    """Of the values at which an answer rests on the trend's form alone."""
    notes = []
    for name, column in covariates.items():
        asked = np.array(
            [x for at in climates if at is not None and name in at for x in np.ravel(at[name])],
            float,
        )
        beyond = np.maximum(asked - column.max(), column.min() - asked)
        if (beyond > _FAR * np.ptp(column)).any():
            value = asked[beyond.argmax()]
            text = (
                f"{name} = {value:.5g} lies far outside the record's {column.min():.5g} to "
                f"{column.max():.5g}: the answer assumes that the trend holds there."
            )
            notes.append(warning("extrapolation", text, covariate=name, value=value))
    return notes


def spans(years: Array) -> str:
    """As in "1850 to 1879, 1901"."""
    runs = np.split(ordered := np.unique(years), np.flatnonzero(np.diff(ordered) > 1) + 1)
    return listing(plain(run[0]) + f" to {plain(run[-1])}" * (len(run) > 1) for run in runs)


def _index(values: Any) -> pd.Index | None:
    index = index_of(values)
    return None if index is None or index.equals(pd.RangeIndex(len(index))) else index
