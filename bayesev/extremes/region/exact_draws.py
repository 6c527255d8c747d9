"""Give a site's normal draws the skew and the support of its exact likelihood."""

from dataclasses import dataclass, replace

import numpy as np

from bayesev.extremes.region.prior import SitePrior
from bayesev.extremes.region.stand_ins import Site
from bayesev.extremes.sampled import posterior as sampling
from bayesev.normality.gaussian import Gaussian
from bayesev.utils.arrays import Array


@dataclass(frozen=True)
class _Posterior:
    """A site's posterior over the fields, in the form that the sampler takes."""

    site: Site
    prior: SitePrior
    log_volume = 0.0

    def weigh(self, rows: Array) -> tuple[Array, Array, Array]:
        log_prior = self.prior.normal.logpdf(rows[self.prior.pooled].T)
        return self.site.log_likelihood(rows) + log_prior, rows, np.zeros(rows.shape[1])


def corrected(
    normal: Array, site: Site, prior: SitePrior, near: Gaussian, rng: np.random.Generator
) -> Array:
    """Turn a site's normal draws into draws of its likelihood times the prior.

    This is a maximal coupling: a normal draw stays unless the normal distribution has too many like
    it, and then gives way to an exact draw of which it has too few. So the draws stay joint with
    the other sites'. `near` has about the exact moments.
    """
    posterior, count = _Posterior(site, prior), normal.shape[1]
    white = Gaussian(normal.mean(axis=1), np.cov(normal)).whiten(normal.T)
    draws = near.mean[:, None] + near.root @ white.T
    exact, log_density = _draw(posterior, near, count, rng)
    surplus = posterior.weigh(draws)[0] - near.logpdf(draws.T) + rng.exponential(size=count)
    shortage = log_density - near.logpdf(exact.T) - rng.exponential(size=count)
    # As many must leave as come, which fixes the density's unknown constant.
    leaving, coming = np.argsort(surplus), np.argsort(-shortage)
    swaps = np.count_nonzero(surplus[leaving] < shortage[coming])
    leaving, coming = leaving[:swaps], exact[:, coming[:swaps]]
    places = leaving[_by_cells(white[leaving].T)]
    draws[:, places] = coming[:, _by_cells(near.whiten(coming.T).T)]
    return draws


def _draw(
    posterior: _Posterior, near: Gaussian, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return exact draws of the fields, and their log density."""
    if quick := sampling.in_one_pass(posterior, near, count, rng):
        return quick.theta, quick.lp
    site = posterior.site
    target = replace(site.target, prior=replace(site.target.prior, joint=posterior.prior))
    fields = site.fields_of(target.shown(sampling.draw(target, site.rough, count, rng).theta))
    return fields, posterior.weigh(fields)[0]


def _by_cells(keys: Array) -> Array:
    """Order draws by the first key's bin, within that by the second's, and so on.

    Draws at one place in two such orders are alike in every key.
    """
    count = keys.shape[1]
    bins, cells = np.ceil(count ** (1 / len(keys))), np.zeros(count)
    for depth, key in enumerate(keys[::-1], 1):
        order = np.argsort(cells + np.arctan(key) / 4)
        cells[order] = np.arange(count) * bins**depth // count
    return order
