"""Replace a site's normal draws by draws from its exact likelihood, and keep them joint."""

from dataclasses import dataclass, replace

import numpy as np

from bayesev.extremes.region.parameters import SLOPES, XI, Parameters
from bayesev.extremes.region.prior import SitePrior
from bayesev.extremes.region.stand_ins import Site
from bayesev.extremes.sampled import posterior as sampling
from bayesev.normality.gaussian import Gaussian
from bayesev.utils.arrays import Array

_VARIATES = np.array([[4.6], [0.37]])  # of the 100-year and the 2-year level


@dataclass(frozen=True)
class _Posterior:
    """A site's posterior over the fields, in the form that the sampler takes."""

    site: Site
    prior: SitePrior
    log_volume = 0.0

    def weigh(self, rows: Array) -> tuple[Array, Array, Array]:
        log_prior = self.prior.normal.logpdf(rows[self.prior.pooled].T)
        return self.site.log_likelihood(rows) + log_prior, rows, np.zeros(rows.shape[1])


def draw_fields(
    site: Site, prior: SitePrior, near: Gaussian, count: int, rng: np.random.Generator
) -> Array:
    """Draw from the likelihood times the prior. `near` has about the moments of that."""
    if quick := sampling.in_one_pass(_Posterior(site, prior), near, count, rng):
        return quick.theta
    target = replace(site.target, prior=replace(site.target.prior, joint=prior))
    return site.fields_of(target.shown(sampling.draw(target, site.rough, count, rng).theta))


def in_order_of(exact: Array, normal: Array, parameters: Parameters) -> Array:
    """Permute the exact draws so that each takes the place of a normal draw that is like it.

    Both sets are cut into equal cells by what users average over sites: a rare level, the slopes
    and a common level. A permutation leaves the site's own distribution exact.
    """
    orders = [_by_cells(_keys(fields, parameters)) for fields in (exact, normal)]
    matched = np.empty_like(exact)
    matched[:, orders[1]] = exact[:, orders[0]]
    return matched


def _keys(fields: Array, parameters: Parameters) -> Array:
    """Return the keys, each less its regression on those before it."""
    rare, common = parameters.direction.mirror(parameters.law(fields).level(_VARIATES))
    keys = np.vstack([np.log(rare - common), fields[SLOPES:], common, fields[XI]])
    keys -= keys.mean(axis=1, keepdims=True)
    return np.linalg.inv(np.linalg.cholesky(keys @ keys.T)) @ keys


def _by_cells(keys: Array) -> Array:
    """Return the order of the draws by the first key's bin, within that by the second's, and on."""
    count = keys.shape[1]
    bins, cells = round(count ** (1 / (len(keys) - 0.5))), np.zeros(count)
    for depth, key in enumerate(keys, 1):
        order = np.argsort(cells + np.arctan(key) / 4)
        cells[order] = np.arange(count) * float(bins) ** depth // count
    return order
