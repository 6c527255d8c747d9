"""Draw every site's GEV under a pooled shape. docs/methods.md has the model."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtr

from bayesev.data.observations import Observations
from bayesev.extremes.exact.posterior import Posterior
from bayesev.extremes.priors import shape_prior
from bayesev.extremes.region import dependence
from bayesev.extremes.region.hierarchy import HIGHEST, LOWEST, SHAPES, STEP, Hierarchy
from bayesev.extremes.screening.ties import settle_ties
from bayesev.utils.arrays import Array

FLAT = shape_prior("flat", (LOWEST, HIGHEST))


class Pooled(NamedTuple):
    parameters: Array  # (3, draw, site), in the direction of maxima
    mean: Array
    spread: Array
    dependence: float
    chances: Array  # of a shape as far from the others' as each site's is


def table_of(site: Observations) -> Posterior:
    """Return a site's exact posterior under a flat prior on xi."""
    return settle_ties(site, FLAT)[1]


def _common_errors(logs: Array, rho: float, count: int, rng: np.random.Generator) -> Array:
    """Draw the error in xi that all sites share.

    It follows a site's likelihood to the power 1 / rho, about its maximum, and so has rho of its
    variance and its skew.

    A normal error would leave copies of one record with a lighter tail than that record has.
    """
    if not rho:
        return np.zeros(count)
    size = len(SHAPES)
    masses = np.zeros(2 * len(SHAPES))
    log_g = shape_prior().log_g(SHAPES)  # as that record alone would have
    for site_loglik in logs:
        tempered = np.exp(site_loglik / rho + log_g)
        first = size - site_loglik.argmax()
        masses[first : first + size] += tempered / tempered.sum()
    steps = rng.choice(2 * size, count, p=masses / masses.sum()) - size
    return STEP * (steps + rng.random(count) - 0.5)


def pool(
    sites: list[Observations],
    logs: Array,
    values: Array,
    rho: float | None,
    count: int,
    rng: np.random.Generator,
    advance: Callable[[], Any],
    together: bool = False,
    copies: Sequence[int] = (),
) -> Pooled:
    """Draw all sites' parameters under the hierarchy.

    `logs` is each site's log-likelihood over SHAPES, and `values` is (year, site).

    `together` gives all sites the same noise, which suits the durations of one gauge. `copies`
    are the sites that all but repeat another.
    """
    logs = logs - logs.max(axis=1, keepdims=True)
    if rho is None:
        rho = dependence.with_twins(
            values, float(np.median(SHAPES[logs.argmax(axis=1)])), list(copies)
        )
    hierarchy = Hierarchy.of(np.exp(np.maximum(logs / (1 - rho), -300)))
    draws = hierarchy.draw(count, rng)
    common = _common_errors(logs, rho, count, rng)
    parameters = np.empty((3, count, len(sites)))
    noise = rng.standard_normal((3, count))
    for i, (site, likelihood) in enumerate(zip(sites, hierarchy.likelihoods)):
        table = table_of(site)  # again, since to keep them all would take 0.6 MB a site
        if together:
            uniform = ndtr(noise[0])
            normal = noise[1]
            gamma = gammaincinv(table.n, ndtr(noise[2]))
        else:
            uniform = rng.random(count)
            normal = rng.standard_normal(count)
            gamma = rng.standard_gamma(table.n, count)
        parameters[..., i] = table.given(draws.shapes(likelihood, uniform) + common, normal, gamma)
        advance()
    over = hierarchy.chances_over(np.exp(logs))
    return Pooled(
        parameters, draws.mean + common, draws.spread, rho, 2 * np.minimum(over, 1 - over)
    )
