"""Proper priors on the GEV's parameters, and on its return levels."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.description import Direction
from bayesev.core.distributions import Distribution, is_distribution, read_distribution
from bayesev.core.errors import InputError
from bayesev.core.formatting import estimate, listing
from bayesev.core.notes import Note, noted
from bayesev.data.observations import Observations
from bayesev.gev.law import PARAMETERS, Law
from bayesev.gev.regression import PARTS, Design, split_slopes

NAMES = (*PARAMETERS, *(f"{part}_slope" for part in PARTS))
_CONFLICT = 0.002  # of a prior's mass beyond the posterior's median


@dataclass(frozen=True, eq=False)
class ParameterPriors:
    """Independent priors. That on xi is the g of the `ShapePrior` that holds this."""

    keeps_g = True

    by_name: Mapping[str, Distribution]

    def _rows(self, draws: Array, designs: Mapping[str, Design]) -> Iterator[tuple[str, Array]]:
        yield from zip(PARAMETERS, draws[:3, None])
        yield from ((f"{part}_slope", rows) for part, rows in split_slopes(draws, designs).items())

    def for_site(
        self, data: Observations, designs: Mapping[str, Design]
    ) -> Callable[[Array], Array]:
        if unused := set(self.by_name) - {*PARAMETERS, *(f"{part}_slope" for part in designs)}:
            raise InputError(
                f"there is a prior on {listing(sorted(unused))}, but no such covariate"
            )

        @np.errstate(all="ignore")
        def log_density(draws: Array) -> Array:
            total = np.zeros(draws.shape[1])
            for name, rows in self._rows(draws, designs):
                if name in self.by_name and name != "xi":
                    total += self.by_name[name].logpdf(rows).sum(axis=0)
                elif name in ("scale_slope", "proportional_slope"):
                    sds = designs[name.removesuffix("_slope")].sd[:, None]
                    total += np.sum(
                        np.log(sds / np.sqrt(2 * np.pi)) - (rows * sds) ** 2 / 2, axis=0
                    )
            if "tau" in self.by_name:
                return total
            mu, tau, xi = draws[:3]
            sigma = tau + xi * (data.threshold - data.shown(mu)) if data.kind == "peaks" else 1.0
            return total - np.log(tau) - np.log(sigma)

        return log_density

    def notes(self, data: Observations, designs: Mapping[str, Design], draws: Array) -> list[Note]:
        notes = []
        for name, rows in self._rows(draws, designs):
            if (prior := self.by_name.get(name)) is None:
                continue
            text = f"{name} has a prior of {estimate(*prior.ppf(np.array([0.025, 0.5, 0.975])))}."
            notes.append(noted("parameter_prior", text, parameter=name))
            if np.abs(prior.cdf(np.median(rows, axis=1)) - 0.5).max() > 0.5 - _CONFLICT:
                text = f"The record contradicts the prior on {name}: check both, and their units."
                notes.append(noted("prior_conflict", text, parameter=name))
        return notes


def read_parameter_priors(given: Mapping[str, Any]) -> ParameterPriors | None:
    """Return None if only xi has a prior, which the table of the exact fit can take."""
    if unknown := set(given) - set(NAMES):
        raise InputError(f"priors go on {listing(NAMES)}, and not on {listing(map(repr, unknown))}")
    if not set(given) - {"xi"}:
        return None
    named = {k: each for k, each in given.items() if k != "xi" or is_distribution(each)}
    priors = {name: read_distribution(each, f"the prior on {name}") for name, each in named.items()}
    return ParameterPriors(priors)


@dataclass(frozen=True)
class LevelPriors:
    """Priors on return levels. Each multiplies the posterior by its density at its level."""

    by_period: Mapping[float, Distribution]
    direction: Direction

    def level(self, period: float, mu: Array, tau: Array, xi: Array) -> Array:
        return Law(mu, tau, xi, self.direction).return_level(period)

    def __call__(self, mu: Array, tau: Array, xi: Array) -> Array:
        """Return the sum of the priors' log densities."""
        return np.sum(
            [
                prior.logpdf(self.level(period, mu, tau, xi))
                for period, prior in self.by_period.items()
            ],
            axis=0,
        )

    def notes(self, covariates: bool, draws: Array | None = None) -> list[Note]:
        """Describe each prior, and warn where the posterior's draws contradict it."""
        notes = []
        where = " at the covariates' means" if covariates else ""
        for period, prior in self.by_period.items():
            ends = prior.ppf(np.array([0.025, 0.5, 0.975]))
            text = f"The {period:g}-year level{where} has a prior of {estimate(*ends)}."
            notes.append(noted("level_prior", text, period=period, quantiles=np.array(ends)))
            if draws is None:
                continue
            mass_below = prior.cdf(np.median(self.level(period, *draws)))
            if not _CONFLICT < mass_below < 1 - _CONFLICT:
                text = f"The record contradicts the prior on the {period:g}-year level: check both."
                notes.append(noted("prior_conflict", text, period=period))
        return notes


def read_level_priors(priors: Any, direction: Direction) -> LevelPriors | None:
    """Validate a user's mapping from return periods to distributions."""
    if priors is None or (isinstance(priors, Mapping) and not priors):
        return None
    is_usable = isinstance(priors, Mapping) and all(
        isinstance(period, Real) and 1 < float(period) < np.inf and is_distribution(prior)
        for period, prior in priors.items()
    )
    if not is_usable:
        raise InputError(
            "level_prior maps return periods above 1 to PreliZ, PyMC or SciPy distributions, as in "
            "{500: scipy.stats.norm(5.0, 0.2)}"
        )
    by_period = {t: read_distribution(each, "each level_prior") for t, each in priors.items()}
    return LevelPriors(by_period, direction)
