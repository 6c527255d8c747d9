"""The GEV's parameters in the form in which sites are compared, and a region's prior on them.

They are mu, log tau, xi and the slopes. Values that differ in size from site to site, as floods do,
take the ratio form of the index-flood method: log mu, log(tau / mu), xi, and location slopes over
mu. Fields are in the direction of maxima, and hold at the region's centres of the covariates.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, gammainc

from bayesev.core.arrays import Array
from bayesev.core.description import Direction
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.core.notes import Note, noted
from bayesev.data.observations import Observations
from bayesev.data.units import conversion
from bayesev.gev.law import Law
from bayesev.gev.priors import ShapePrior, normal_prior
from bayesev.gev.regression import PARTS, Design, law_at
from bayesev.inference.gaussian import Gaussian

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
        """Return the GEV at the covariates' centres."""
        return Law(*self.from_fields(fields)[:SLOPES], self.direction)  # type: ignore[call-arg, misc]

    def offsets(self, means: Mapping[str, Array]) -> Array:
        """Return how far each slope's centre lies from a site's own mean. `means` are by part."""
        own = [mean for part in PARTS if part in self.centres for mean in means[part]]
        return np.array([self.centres[part][name] for part, name in self.slopes]) - own

    @np.errstate(all="ignore")
    def moved(self, rows: Array, offsets: Array) -> Array:
        """Return the same regression, with its covariates centred further on by `offsets`."""
        if not self.slopes:
            return rows
        shifts = self._shifts(rows, offsets)
        moved = rows.copy()
        moved[:SLOPES] = Law(*rows[:SLOPES]).shifted(shifts)[:SLOPES]
        moved[self.rows_of("location")] *= np.exp(shifts.get("proportional", 0.0))
        return moved

    def _shifts(self, rows: Array, offsets: Array) -> dict[str, Array]:
        by_part = {part: np.array(self.rows_of(part)) for part in PARTS if part in self.centres}
        return {part: offsets[each - SLOPES] @ rows[each] for part, each in by_part.items()}

    @np.errstate(all="ignore")
    def log_jacobian(self, rows: Array, offsets: Array) -> Array:
        """Return the log Jacobian of the fields by a site's own parameters."""
        growth = self._shifts(rows, offsets).get("proportional", 0.0)
        mu = self.moved(rows, offsets)[MU]
        per_unit = growth - np.log(mu) if self.is_ratio else growth
        return len(self._in_units) * per_unit - np.log(rows[TAU])


_CONFLICT = 0.002  # the chance of a record so far from the prior, under which it is warned of


@dataclass(frozen=True, eq=False)
class SitePrior:
    """A normal distribution of the pooled fields. It is flat in the others."""

    keeps_g = False

    parameters: Parameters
    pooled: Array
    normal: Gaussian
    units: str | None = None  # the region's

    def as_prior(self) -> ShapePrior:
        """Return this as a prior, with the distribution of xi by which a record is screened."""
        xi = list(self.pooled).index(XI)
        shape = normal_prior(self.normal.mean[xi], self.normal.sd[xi])
        return replace(shape, name="regional", joint=self)

    def _offsets(self, designs: Mapping[str, Design]) -> Array:
        return self.parameters.offsets({part: design.mean for part, design in designs.items()})

    def _converted(self, rows: Array, data: Observations) -> tuple[Array, float]:
        """Return a site's parameters in the region's units, and the log Jacobian of that."""
        convert = conversion(data.metadata.units, self.units, "the record")
        scaled = [MU, TAU, *self.parameters.rows_of("location")]
        rows = rows.copy()
        rows[scaled] *= convert.factor
        rows[MU] += convert.shift
        return rows, len(scaled) * np.log(convert.factor)

    def notes(self, data: Observations, designs: Mapping[str, Design], draws: Array) -> list[Note]:
        rows = self._converted(draws, data)[0]
        fields = self.parameters.to_fields(self.parameters.moved(rows, self._offsets(designs)))
        white = self.normal.whiten(fields[self.pooled].T)
        # The posterior's mean may stray from the prior's as far as the record has narrowed it.
        narrowed, axes = np.linalg.eigh(np.eye(len(self.pooled)) - np.cov(white.T, ddof=0))
        surprise = np.sum((white.mean(axis=0) @ axes) ** 2 / narrowed.clip(0.1))
        if (
            min(chdtrc(len(self.pooled), surprise), chance_of_record(data, designs, draws))
            > _CONFLICT
        ):
            return []
        text = (
            "The record contradicts what the region predicts for it: check its units, coordinates "
            "and descriptors, or fit it alone."
        )
        return [noted("prior_conflict", text)]

    def for_site(
        self, data: Observations, designs: Mapping[str, Design]
    ) -> Callable[[Array], Array]:
        """Return the log density of rows of mu, tau, xi and the slopes, in the user's units."""
        parameters = self.parameters
        if data.direction is not parameters.direction:
            raise InputError(f"this prior is of a region's {parameters.direction}: fit those too")
        slopes = [(part, name) for part, design in designs.items() for name in design.names]
        if slopes != parameters.slopes:
            theirs = listing(f"{part}={name!r}" for part, name in parameters.slopes)
            raise InputError(
                f"this prior is of a region with {theirs or 'no covariates'}: give the fit the same"
            )
        offsets = self._offsets(designs)

        def log_density(rows: Array) -> Array:
            rows, log_factor = self._converted(rows, data)
            fields = parameters.to_fields(parameters.moved(rows, offsets))
            with np.errstate(invalid="ignore"):  # NaN outside the range of xi, and so no density
                jacobian = parameters.log_jacobian(rows, offsets) + log_factor
                return self.normal.logpdf(fields[self.pooled].T) + jacobian

        return log_density


# Whether a posterior that leans on a prior still agrees with its own record.
#
# A value far in the upper tail pulls only gently on the GEV's location. So a firm prior can hold
# the posterior under the whole of a short record, and the two distributions look compatible.

DRAWS = 64  # which are enough to tell a tiny chance


def chance_of_record(data: Observations, designs: Mapping[str, Design], draws: Array) -> float:
    """Return the posterior predictive chance of a record that lies so high, or so low.

    `draws` has rows of mu, tau, xi and the slopes. The expected number of events beyond all the
    levels that were watched has a Gamma distribution, whose shape is the number of exact values.
    """
    data = data.simplified()
    draws = draws[:, :DRAWS]
    law = law_at(draws, data, designs, {part: each.centred for part, each in designs.items()})
    law = law._replace(floor=-np.inf)
    rates = -law.log_within(data.shown(data.upper))
    expected = np.minimum(rates, 1e6) @ data.level_weights
    if len(data.thresholds.levels):  # which no fit with covariates has
        expected -= law.log_within(data.shown(data.thresholds.levels)) @ data.thresholds.blocks
    under = gammainc(data.exact.sum(), expected).mean()
    return float(2 * min(under, 1 - under))
