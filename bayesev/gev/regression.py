"""The covariates of a regression, and a rough fit by which to screen the values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.compilation import kernel
from bayesev.core.errors import InputError, SuspectValuesError, TooFewValuesError, option
from bayesev.core.formatting import listing
from bayesev.core.notes import Note, noted
from bayesev.data.covariates import Terms
from bayesev.data.observations import Observations
from bayesev.data.peaks import Drift
from bayesev.gev.law import PARAMETERS, Law

# Covariates shift the value, stretch its scale, or multiply the whole of it.
PARTS = ("location", "scale", "proportional")
OFFSET = "offset"  # covariates that are added to the value as they are
MAX_SLOPES = 20
_CONTRADICTED = 4.0  # standard errors


@dataclass(frozen=True)
class Design:
    """The covariates of one part of a regression."""

    names: list[str]
    values: Array  # (block, covariate), in the user's units
    weights: Array | None = None  # so that a year counts once, however many events it has
    centre: Array | None = None  # in place of the mean

    @cached_property
    def mean(self) -> Array:
        return self._average(self.values) if self.centre is None else self.centre

    @cached_property
    def centred(self) -> Array:
        return self.values - self.mean

    @cached_property
    def sd(self) -> Array:
        return np.sqrt(self._average(self.centred**2))

    def _average(self, columns: Array) -> Array:
        if self.weights is None:
            return columns.sum(axis=0) / len(columns)
        return self.weights @ columns / self.weights.sum()

    @cached_property
    def whitener(self) -> Array:
        """Return W for which the centred values times W have unit variance and no correlation."""
        if len(self.names) == 1:
            return np.diag(1 / self.sd)
        root = np.linalg.qr(self.centred / self.sd / np.sqrt(len(self.values)), mode="r")
        return np.linalg.inv(root) / self.sd[:, None]

    def to_slopes(self, part: str) -> Array:
        """Return the matrix that turns standard coefficients into slopes.

        Under the location's flat prior any basis will do; the other coefficients are standard
        normal.
        """
        return self.whitener if part == "location" else np.diag(1 / self.sd)

    def from_slopes(self, part: str, slopes: Array) -> Array:
        """Turn slopes into standard coefficients."""
        white = part == "location" and len(slopes) > 1
        return np.linalg.solve(self.whitener, slopes) if white else slopes * self.sd

    def standard(self, part: str) -> Array:
        """Return the covariates that the standard coefficients multiply."""
        return self.centred @ self.to_slopes(part)

    def robust_slopes(self, y: Array, rows: Array) -> Array:
        """Return the slopes of an outlier-resistant regression of y, over the masked rows."""
        subset = (
            self if rows.all() and self.weights is None else Design(self.names, self.values[rows])
        )
        return subset.whitener @ robust_slopes(subset.centred @ subset.whitener, y[rows])


def designs(observations: Observations, terms: Terms) -> dict[str, Design]:
    """Return the design of each part that has covariates."""
    return {
        part: Design(
            terms[part],
            np.column_stack([observations.covariates[name] for name in terms[part]]),
            observations.weights,
            observations.offset_centres if part == OFFSET else None,
        )
        for part in (*PARTS, OFFSET)
        if part in terms
    }


def with_slopes[T](parts: Mapping[str, T]) -> dict[str, T]:
    """Return the parts of a regression whose slopes are fitted, which are all but the offset."""
    return {part: each for part, each in parts.items() if part != OFFSET}


def offsets(data: Observations, parts: Mapping[str, Design]) -> Any:
    """Return what the offsets add to each row beyond their means, in the direction of maxima."""
    return data.direction.mirror(parts[OFFSET].centred.sum(axis=1)) if OFFSET in parts else 0.0


def split_slopes(draws: Array, parts: Mapping[str, Design]) -> dict[str, Array]:
    parts = with_slopes(parts)
    ends = list(accumulate([len(PARAMETERS), *(len(design.names) for design in parts.values())]))
    return {part: draws[start:end] for part, start, end in zip(parts, ends, ends[1:])}


def law_at(
    draws: Array, data: Observations, parts: Mapping[str, Design], centred: dict[str, Array]
) -> Law:
    """Return the GEV over (draw, row), for each part's centred covariates over (row, covariate)."""
    shifts = {
        part: (centred[part] @ slopes).T for part, slopes in split_slopes(draws, parts).items()
    }
    if OFFSET in parts:
        shifts[OFFSET] = centred[OFFSET].sum(axis=1)
    return Law.of(draws[:3, :, None], data).shifted(shifts)


def law_in(
    climate: Mapping[str, Any], draws: Array, data: Observations, parts: Mapping[str, Design]
) -> Law:
    """Return the GEV of each draw, at one value of each covariate."""
    centred = {
        part: np.array([[climate[name] for name in design.names]]) - design.mean
        for part, design in parts.items()
    }
    return law_at(draws, data, parts, centred).map(lambda array: array[:, 0])


def require_enough(observations: Observations, terms: Terms) -> None:
    """Refuse data that cannot fix the slopes."""
    if not terms:
        return
    if len(observations.thresholds.levels):
        raise InputError(
            "blocks known only by a count under a threshold have no covariates: give their years, "
            "or a row with its bounds for each"
        )
    if twice := set(terms.get(OFFSET, ())) & set(terms.get("location", ())):
        raise InputError(f"{listing(twice)} cannot be both an offset and a location covariate")
    terms = {part: names for part, names in terms.items() if part != OFFSET}
    slopes = sum(map(len, terms.values()))
    rows = np.isfinite(observations.upper - observations.lower)
    if slopes > MAX_SLOPES:
        raise InputError(
            f"there are {slopes} slopes, and the limit is {MAX_SLOPES}: write a PyMC model"
        )
    if rows.sum() <= 4 + slopes:
        raise TooFewValuesError(
            f"these covariates need over {4 + slopes} values, and y has {rows.sum()}"
        )
    among = "" if rows.all() else " among the values that are not censored"
    for part, design in designs(observations, terms).items():
        values = design.values[rows]
        for i, name in enumerate(design.names):
            label = f"the {part} covariate {name!r}"
            if np.ptp(values[:, i]) <= 1e-13 * np.abs(values[:, i]).max():
                raise InputError(
                    f"{label} is constant{among}: leave it out, as the model has an intercept"
                )
            if i:
                require_independent(design.names, values[:, : i + 1], label + among)
    if "proportional" in terms and observations.shown(observations.values).min() < 0:
        raise SuspectValuesError(
            "a proportional change needs values that are never negative: use the location"
        )


def require_independent(names: list[str], values: Array, label: str) -> None:
    """Refuse a last column that is a linear function of the others."""
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    weights = np.linalg.lstsq(standard[:, :-1], standard[:, -1])[0]
    if np.std(standard[:, -1] - standard[:, :-1] @ weights) < 1e-6:
        others = listing(repr(name) for name, weight in zip(names, weights) if abs(weight) > 1e-6)
        raise InputError(f"{label} is collinear with {others}: leave one out")


class RoughFit(NamedTuple):
    designs: dict[str, Design]
    slopes: dict[str, Array]  # in the direction of maxima
    residuals: Observations  # roughly what each value would have been at the covariates' means
    moved: Callable[[float], Array] | None = None  # from a level at those means to each row's


def rough_fit(observations: Observations, terms: Terms | None) -> RoughFit:
    """Fit the slopes robustly, and remove their effect from the observations."""
    if not terms:
        return RoughFit({}, {}, observations)
    return _rough_fit(observations, tuple((part, tuple(names)) for part, names in terms.items()))


@lru_cache(maxsize=4)  # the screening and the sampler ask for the same one
def _rough_fit(observations: Observations, frozen: tuple[Any, ...]) -> RoughFit:
    """Fit the slopes robustly, to give starting values and residuals."""
    terms = {part: list(names) for part, names in frozen}
    parts = designs(observations, terms)
    slopes = {}
    y = observations.stand_ins - offsets(observations, parts)
    rows = observations.informative
    growth: Array | float = 1.0
    shift: Array | float = 0.0
    stretch: Array | float = 1.0
    if design := parts.get("proportional"):
        logs = np.log(np.abs(y) + 0.05 * np.abs(y[rows]).mean())
        slopes["proportional"] = design.robust_slopes(logs, rows)
        if "location" in parts:  # which then takes the whole trend
            slopes["proportional"] *= 0
        growth = np.exp(design.centred @ slopes["proportional"])
    if design := parts.get("location"):
        slopes["location"] = design.robust_slopes(y, rows)
        shift = design.centred @ slopes["location"]
    centre = middle((y / growth - shift)[rows])
    sizes = np.abs(y / growth - shift - centre)
    if sizes[rows].max() < 1e-6 * np.ptp(y[rows]):
        raise InputError("the covariates give y exactly, and leave no spread to fit")
    if design := parts.get("scale"):
        slopes["scale"] = design.robust_slopes(
            np.log(sizes + 0.1 * middle(sizes[rows & (sizes > 0)])), rows
        )
        stretch = np.exp(design.centred @ slopes["scale"])
    values, lower, upper = (
        centre + ((each - offsets(observations, parts)) / growth - shift - centre) / stretch
        for each in (observations.values, observations.lower, observations.upper)
    )

    def moved(level: float) -> Array:
        in_own_year = growth * (centre + shift + stretch * (level - centre))
        return in_own_year + offsets(observations, parts)

    left = replace(observations, values=values, lower=lower, upper=upper)
    return RoughFit(parts, slopes, left, moved)


def residuals(observations: Observations, terms: Terms | None) -> Observations:
    """Return roughly what each value would have been at the covariates' means."""
    return rough_fit(observations, terms).residuals


def drift_of(annual: Observations, terms: Terms) -> Drift | None:
    """Return roughly how far the covariates move a level in each year, if that can be told."""
    try:
        require_enough(annual, terms)
        moved = rough_fit(annual, terms).moved
    except InputError:  # the fit itself will say what is wrong
        return None
    if moved is None or annual.years is None:
        return None
    return lambda level: pd.Series(moved(level) - level).groupby(annual.years).mean()


def offset_notes(data: Observations, parts: Mapping[str, Design]) -> list[Note]:
    """Warn if the record contradicts an offset's slope of 1, as when their units differ."""
    rows = np.isfinite(data.upper - data.lower) & (data.level_weights > 0)
    if OFFSET not in parts or data.kind != "blocks" or not np.ptp(offsets(data, parts)[rows]):
        return []
    others = [design.centred for part, design in with_slopes(parts).items() if part != "scale"]
    columns = np.column_stack([offsets(data, parts), np.ones(len(data)), *others])[rows]
    solver = np.linalg.pinv(columns)
    fitted = solver @ data.values[rows]
    spread = np.std(data.values[rows] - columns @ fitted, ddof=len(fitted))
    if abs(fitted[0] - 1) < _CONTRADICTED * spread * np.linalg.norm(solver[0]):
        return []
    text = (
        f"The values change by about {fitted[0]:.2g} for each unit of "
        f"{listing(parts[OFFSET].names)}, and the fit takes that to be 1. Check that their units "
        "are the same."
    )
    advice = f"To fit the slope, give it as {option('location')}."
    return [noted("offset_slope", text, advice, slope=fitted[0])]


_STEPS = 150
_BEYOND = 0.55  # the mean of m^2 / (m^2 + spread^2) puts the spread near 0.7 of the median miss m


@kernel
def _fit(x: Array, y: Array, spread: float, fitted: Array, misses: Array) -> None:
    """Add the regression's coefficients to `fitted`, by gradient steps.

    The rows of x are orthogonal, with mean square 1. `y` is scratch, and `misses` the data.

    The loss is a square within the misses' typical size, and a line beyond.
    """
    n = len(y)
    for _ in range(_STEPS):
        beyond = 0.0
        for i in range(n):
            ratio = 1 / (misses[i] * misses[i] + spread * spread)
            beyond += misses[i] * misses[i] * ratio
            y[i] = misses[i] * spread * np.sqrt(ratio)
        for j in range(len(x)):
            step = 0.0
            for i in range(n):
                step += x[j, i] * y[i] / n
            fitted[j] += step
            for i in range(n):
                misses[i] -= step * x[j, i]
        spread *= 1 + 0.8 * (beyond / n - _BEYOND)


def robust_slopes(white: Array, y: Array) -> Array:
    """Return the slopes of y on columns that have mean 0, variance 1 and no correlation."""
    misses = y - middle(y)
    fitted = np.zeros(1 + white.shape[1])
    spread = middle(np.abs(misses)) or np.abs(misses).mean() or 1.0
    columns = np.vstack([np.ones(len(y)), white.T]).copy()
    _fit(columns, np.empty(len(y)), 1.0, fitted, misses / spread)
    return spread * fitted[1:]


def middle(values: Array) -> float:
    """Return the upper median, ten times as quickly as NumPy's median for a short record."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])
