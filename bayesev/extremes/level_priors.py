"""What is known of return levels from outside the record."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from bayesev.extremes.law import Law
from bayesev.extremes.parameter_priors import _CONFLICT
from bayesev.results.direction import Direction
from bayesev.results.notes import Note, info, warning
from bayesev.utils.arrays import Array
from bayesev.utils.distributions import Distribution, is_distribution, read_distribution
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import estimate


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
            notes.append(info("level_prior", text, period=period, quantiles=np.array(ends)))
            if draws is None:
                continue
            mass_below = prior.cdf(np.median(self.level(period, *draws)))
            if not _CONFLICT < mass_below < 1 - _CONFLICT:
                text = f"The record contradicts the prior on the {period:g}-year level: check both."
                notes.append(warning("prior_conflict", text, period=period))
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
