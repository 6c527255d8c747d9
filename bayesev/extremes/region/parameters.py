"""The GEV's parameters in the form in which sites are compared. Each is then called a field.

They are mu, log tau, xi and the slopes. Values that differ in size from site to site, as floods do,
take the ratio form of the index-flood method: log mu, log(tau / mu), xi, and location slopes over
mu. Fields are in the direction of maxima, and hold at the region's centres of the covariates.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesev.extremes.design import PARTS
from bayesev.extremes.law import Law
from bayesev.results.direction import Direction
from bayesev.utils.arrays import Array

MU, TAU, XI, SLOPES = range(4)


@dataclass(frozen=True)
class Parameters:
    """Converts between fields and rows of mu, tau, xi and the slopes, along the first axis."""

    is_ratio: bool
    direction: Direction
    centres: Mapping[str, Mapping[str, float]]  # as in `Description`

    @cached_property
    def slopes(self) -> list[tuple[str, str]]:
        """The part and the covariate of each slope."""
        return [(part, name) for part in PARTS for name in self.centres.get(part, ())]

    def __len__(self) -> int:
        return SLOPES + len(self.slopes)

    def rows_of(self, part: str) -> list[int]:
        return [SLOPES + j for j, (each, _) in enumerate(self.slopes) if each == part]

    @cached_property
    def _in_units(self) -> list[int]:
        """The rows that have the values' own units and direction."""
        return [MU, *self.rows_of("location")]

    @property
    def names(self) -> list[str]:
        over_mu = "_over_mu" if self.is_ratio else ""
        slopes = [
            f"{part}_slope{over_mu if part == 'location' else ''}[{name}]"
            for part, name in self.slopes
        ]
        return ["log_mu" if self.is_ratio else "mu", f"log_tau{over_mu}", "xi", *slopes]

    @cached_property
    def signs(self) -> Array:
        """What turns each field into the user's direction, and back."""
        signs = np.ones(len(self))
        signs[self._in_units] = self.direction.mirror(1.0)
        return signs

    @np.errstate(all="ignore")
    def to_fields(self, rows: Array) -> Array:
        fields = np.array(rows, float)
        if self.is_ratio:
            fields[[TAU, *self.rows_of("location")]] /= rows[MU]
            fields[MU] = np.log(rows[MU])
        fields[TAU] = np.log(fields[TAU])
        fields[self._in_units] = self.direction.mirror(fields[self._in_units])
        return fields

    @np.errstate(all="ignore")
    def from_fields(self, fields: Array) -> Array:
        rows = np.array(fields, float)
        rows[self._in_units] = self.direction.mirror(rows[self._in_units])
        rows[TAU] = np.exp(rows[TAU])
        if self.is_ratio:
            rows[MU] = np.exp(rows[MU])
            rows[[TAU, *self.rows_of("location")]] *= rows[MU]
        return rows

    def law(self, fields: Array) -> Law:
        """The GEV at the covariates' centres."""
        return Law(*self.from_fields(fields)[:SLOPES], self.direction)  # type: ignore[call-arg, misc]

    def offsets(self, means: Mapping[str, Array]) -> Array:
        """How far each slope's centre lies from a site's own mean. `means` are by part."""
        own = [mean for part in PARTS if part in self.centres for mean in means[part]]
        return np.array([self.centres[part][name] for part, name in self.slopes]) - own

    @np.errstate(all="ignore")
    def moved(self, rows: Array, offsets: Array) -> Array:
        """Return the same regression, with its covariates centred further on by `offsets`."""
        if not self.slopes:
            return rows
        shifts, moved = self._shifts(rows, offsets), rows.copy()
        moved[:SLOPES] = Law(*rows[:SLOPES]).shifted(shifts)[:SLOPES]
        moved[self.rows_of("location")] *= np.exp(shifts.get("proportional", 0.0))
        return moved

    def _shifts(self, rows: Array, offsets: Array) -> dict[str, Array]:
        by_part = {part: np.array(self.rows_of(part)) for part in PARTS if part in self.centres}
        return {part: offsets[each - SLOPES] @ rows[each] for part, each in by_part.items()}

    @np.errstate(all="ignore")
    def log_jacobian(self, rows: Array, offsets: Array) -> Array:
        """Of the fields, by a site's parameters at its own means of the covariates."""
        growth = self._shifts(rows, offsets).get("proportional", 0.0)
        mu = self.moved(rows, offsets)[MU]
        per_unit = growth - np.log(mu) if self.is_ratio else growth
        return len(self._in_units) * per_unit - np.log(rows[TAU])
