"""A proper prior on each of the GEV's parameters, in place of the flat one and of 1 / tau."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesev.data.observations import Observations
from bayesev.extremes.design import PARTS, Design, split_slopes
from bayesev.extremes.law import PARAMETERS
from bayesev.results.notes import Note, info, warning
from bayesev.utils.arrays import Array
from bayesev.utils.distributions import Distribution, is_distribution, read_distribution
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import estimate, listing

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
            notes.append(info("parameter_prior", text, parameter=name))
            if np.abs(prior.cdf(np.median(rows, axis=1)) - 0.5).max() > 0.5 - _CONFLICT:
                text = f"The record contradicts the prior on {name}: check both, and their units."
                notes.append(warning("prior_conflict", text, parameter=name))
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
