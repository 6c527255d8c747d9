"""Check the covariates of a regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesev.arrays import Array, as_floats
from bayesev.digits import listing
from bayesev.errors import InputError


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


def make_design(frame: Any, y: Any, role: str) -> Design | None:
    """The rows whose y is not missing."""
    if frame is None:
        return None
    if not isinstance(frame, pd.DataFrame | pd.Series | dict):
        raise InputError(f"{role} must be a DataFrame of named columns, not {type(frame).__name__}")
    columns = frame.to_frame() if isinstance(frame, pd.Series) else frame
    present, names, values = ~np.isnan(as_floats(y, "y")), [], []
    for key, column in columns.items():
        label = f"the {role} covariate {str(key)!r}"
        numbers = as_floats(column, label)
        if numbers.shape != present.shape:
            raise InputError(f"{label} has {numbers.size} values, but y has {present.size}")
        if _indexed(y) and _indexed(column) and not y.index.equals(column.index):
            raise InputError(f"{label} has another index than y: align them, as with .loc[y.index]")
        if (bad := np.flatnonzero(present & ~np.isfinite(numbers))).size:
            raise InputError(f"{label} is missing or infinite at position {listing(bad)}")
        if np.ptp(numbers[present]) <= 1e-13 * np.abs(numbers[present]).max():
            raise InputError(f"{label} is constant: leave it out, as the model has an intercept")
        if str(key) in names:
            raise InputError(f"{label} is given twice")
        names.append(str(key))
        values.append(numbers[present])
        _require_independent(names, np.array(values).T, label)
    return Design(names, np.array(values).T) if names else None


def _indexed(values: Any) -> bool:
    return isinstance(values, pd.Series) and not values.index.equals(pd.RangeIndex(len(values)))


def _require_independent(names: list[str], values: Array, label: str) -> None:
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    weights = np.linalg.lstsq(standard[:, :-1], standard[:, -1])[0]
    if np.std(standard[:, -1] - standard[:, :-1] @ weights) < 1e-6:
        others = listing(repr(name) for name, w in zip(names, weights) if abs(w) > 1e-6)
        raise InputError(f"{label} is collinear with {others}: leave one out")
