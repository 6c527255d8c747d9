"""The covariates of a regression: reading them, and a rough fit by which to screen the values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesev.arrays import Array, as_floats
from bayesev.digits import listing
from bayesev.errors import InputError
from bayesev.extremes.observations import Observations
from bayesev.timeline.labels import index_of

# For "location" and "scale", the names of their covariates.
type Terms = Mapping[str, list[str]]

_REWEIGHTINGS = 60
_SMOOTHING = 0.7  # of the median miss: within it the loss is a square, and beyond it a line


@dataclass(frozen=True)
class Design:
    names: list[str]
    values: Array  # (block, covariate), in the user's units

    @property
    def mean(self) -> Array:
        return self.values.mean(axis=0)

    @property
    def whitener(self) -> Array:
        """W for which the centred values times W have unit variance and no correlation."""
        sd = self.values.std(axis=0)
        root = np.linalg.qr((self.values - self.mean) / sd / np.sqrt(len(self.values)), mode="r")
        return np.linalg.inv(root) / sd[:, None]


def designs(observations: Observations, terms: Terms) -> dict[str, Design]:
    return {
        part: Design(names, np.column_stack([observations.covariates[name] for name in names]))
        for part, names in terms.items()
    }


def read_covariates(y: Any, **frames: Any) -> tuple[dict[str, Array], Terms]:
    """Each covariate once, with a row for each value of y; and which part takes which."""
    columns: dict[str, Array] = {}
    terms: dict[str, list[str]] = {}
    for part, frame in frames.items():
        if frame is None:
            continue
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
    numbers, present = as_floats(column, label), ~np.isnan(as_floats(y, "y"))
    if numbers.shape != present.shape:
        raise InputError(f"{label} has {numbers.size} values, but y has {present.size}")
    if (
        (own := _index(y)) is not None
        and (other := _index(column)) is not None
        and not own.equals(other)
    ):
        raise InputError(f"{label} has another index than y: align them, as with .loc or .sel")
    if (bad := np.flatnonzero(present & ~np.isfinite(numbers))).size:
        raise InputError(f"{label} is missing or infinite at position {listing(bad)}")
    return numbers


def _index(values: Any) -> pd.Index | None:
    index = index_of(values)
    return None if index is None or index.equals(pd.RangeIndex(len(index))) else index


def require_enough(observations: Observations, terms: Terms) -> None:
    """Refuse data that cannot fix the slopes."""
    if not terms:
        return
    if len(observations.watched.levels):
        raise InputError(
            "blocks known only by a threshold have no covariates: give one or the other"
        )
    needed, count = 4 + sum(map(len, terms.values())), observations.exact.sum()
    if count <= needed:
        raise InputError(f"these covariates need over {needed} values, and y has {count}")
    for part, design in designs(observations, terms).items():
        for i, name in enumerate(design.names):
            label, column = f"the {part} covariate {name!r}", design.values[:, i]
            if np.ptp(column) <= 1e-13 * np.abs(column).max():
                raise InputError(
                    f"{label} is constant: leave it out, as the model has an intercept"
                )
            _require_independent(design.names, design.values[:, : i + 1], label)


def _require_independent(names: list[str], values: Array, label: str) -> None:
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    weights = np.linalg.lstsq(standard[:, :-1], standard[:, -1])[0]
    if np.std(standard[:, -1] - standard[:, :-1] @ weights) < 1e-6:
        others = listing(repr(name) for name, w in zip(names, weights) if abs(w) > 1e-6)
        raise InputError(f"{label} is collinear with {others}: leave one out")


def robust_slopes(design: Design, y: Array) -> Array:
    """Outliers hardly move them; least squares would fail, as a GEV may have no variance."""
    whitener = design.whitener
    x = np.column_stack([np.ones(len(y)), (design.values - design.mean) @ whitener])
    centred, fitted = y - np.median(y), np.zeros(x.shape[1])
    for _ in range(_REWEIGHTINGS):
        misses = centred - x @ fitted
        floor = _SMOOTHING * np.median(np.abs(misses)) + 1e-9 * np.median(np.abs(centred)) + 1e-300
        weighted = x.T * (floor / np.hypot(misses, floor))
        fitted = np.linalg.lstsq(weighted @ x, weighted @ centred)[0]
    return whitener @ fitted[1:]


def residuals(observations: Observations, terms: Terms | None) -> Observations:
    """Roughly what each value would have been at the covariates' means."""
    if not terms:
        return observations
    parts, shift, stretch = designs(observations, terms), 0.0, 1.0
    y = observations.upper
    if location := parts.get("location"):
        shift = (location.values - location.mean) @ robust_slopes(location, y)
    middle = np.median(y - shift)
    sizes = np.abs(y - shift - middle)
    if np.max(sizes) < 1e-6 * np.ptp(y):
        raise InputError("the location covariates give y exactly, and leave no spread to fit")
    if scale := parts.get("scale"):
        logs = np.log(sizes + 0.1 * np.median(sizes[sizes > 0]))
        stretch = np.exp((scale.values - scale.mean) @ robust_slopes(scale, logs))
    moved = {
        key: middle + (getattr(observations, key) - shift - middle) / stretch
        for key in ("values", "lower", "upper")
    }
    return replace(observations, **moved)
