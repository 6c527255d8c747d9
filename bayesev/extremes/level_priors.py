"""What is known of return levels from outside the record."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesev.extremes.law import Law
from bayesev.results.direction import Direction
from bayesev.results.notes import Note, info, warning
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import estimate

_CONFLICT = 0.002  # of a prior's mass beyond the posterior's median


@dataclass(frozen=True)
class LevelPriors:
    """The posterior is multiplied by each law's density at its period's level."""

    laws: Mapping[float, Any]
    direction: Direction

    def level(self, period: float, mu: Array, tau: Array, xi: Array) -> Array:
        return Law(mu, tau, xi, self.direction).return_level(period)

    def __call__(self, mu: Array, tau: Array, xi: Array) -> Array:
        return np.sum(
            [own.logpdf(self.level(T, mu, tau, xi)) for T, own in self.laws.items()], axis=0
        )

    def notes(self, covariates: bool, draws: Array | None = None) -> list[Note]:
        found, where = [], " at the covariates' means" * covariates
        for period, own in self.laws.items():
            ends = [quantile(own, p) for p in (0.025, 0.5, 0.975)]
            text = f"The {period:g}-year level{where} has a prior of {estimate(*ends)}."
            found.append(info("level_prior", text, period=period, quantiles=np.array(ends)))
            if (
                draws is not None
                and not _CONFLICT < own.cdf(np.median(self.level(period, *draws))) < 1 - _CONFLICT
            ):
                text = f"The record contradicts the prior on the {period:g}-year level: check both."
                found.append(warning("prior_conflict", text, period=period))
        return found


def quantile(own: Any, probability: Any) -> Any:
    """SciPy's older and newer laws name it differently."""
    return (own.ppf if hasattr(own, "ppf") else own.icdf)(probability)


def read_level_priors(given: Any, direction: Direction) -> LevelPriors | None:
    if given is None or (isinstance(given, Mapping) and not given):
        return None
    usable = isinstance(given, Mapping) and all(
        np.isscalar(period)
        and not isinstance(period, str)
        and hasattr(own, "logpdf")
        and hasattr(own, "cdf")
        for period, own in given.items()
    )
    if not usable or not all(1 < period < np.inf for period in given):
        raise InputError(
            "level_prior maps return periods above 1 to SciPy laws, as in "
            "{500: scipy.stats.norm(5.0, 0.2)}"
        )
    if not all(
        np.size(median := quantile(own, 0.5)) == 1 and np.isfinite(median) for own in given.values()
    ):
        raise InputError("each law in level_prior must be of one number, with valid parameters")
    return LevelPriors(dict(given), direction)
