"""A normal distribution that stands in for each site's likelihood.

It starts from the moments of the site's own posterior. Expectation propagation then refits it where
the other sites say that the parameters lie. Arrays have the sites along their first axis.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from bayesev.core.arrays import Array
from bayesev.core.lattices import even_points
from bayesev.gev.priors import normal_prior
from bayesev.gev.regression import RoughFit
from bayesev.gev.sampled import lattice
from bayesev.gev.sampled import sampler as sampling
from bayesev.gev.sampled.target import Target
from bayesev.inference.gaussian import Gaussian
from bayesev.region.parameters import XI, Parameters, SitePrior

_WEAK = normal_prior(0.05, 0.4)  # keeps the first moments of a short record finite
_WIDER = 1.3  # the even points, than the normal distribution that they are weighted to
_LEAST_PRECISION = 0.3  # of a refitted stand-in in any direction, over that of the first
_LEAST_CAVITY = 0.01  # the precision of what the other sites say, over the stand-in's
_FURTHEST = 4.0  # standard deviations between what the other sites say and the stand-in
_STRAY = 7.0  # standard deviations
# The effective share of the points, and the refits to reach it.
_SETTLED = 0.25
_TRIES = 6


class Normals(NamedTuple):
    mean: Array
    cov: Array

    def of(self, fields: Array) -> Self:
        """Return the marginal distributions of some fields."""
        return type(self)(self.mean[:, fields], self.cov[:, fields][:, :, fields])

    def natural(self) -> tuple[Array, Array]:
        """Return the precisions, and the precisions times the means."""
        precision = np.linalg.inv(self.cov)
        return precision, _times(precision, self.mean)

    @classmethod
    def from_natural(cls, precision: Array, shift: Array) -> Self:
        cov = np.linalg.inv(precision)
        return cls(_times(cov, shift), (cov + cov.mT) / 2)

    def times(self, others: "Normals", fields: Array) -> Self:
        """Return the product with distributions of only some fields."""
        precision, shift = self.natural()
        their_precision, their_shift = others.natural()
        precision[:, fields[:, None], fields] += their_precision
        shift[:, fields] += their_shift
        return self.from_natural(precision, shift)


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]


def _axes(precision: Array, like: Array, least: float) -> tuple[Array, Array]:
    """Return axes along which the covariances `like` are standard and `precision` is diagonal.

    Also return that diagonal, raised to `least`.
    """
    root = np.linalg.cholesky(like)
    sizes, rotation = np.linalg.eigh(root.mT @ precision @ root)
    return root @ rotation, np.maximum(sizes, least)


def cavities(smoothed: Normals, own: Normals) -> Normals:
    """Return what the other sites say of each: its smoothed distribution over its own."""
    axes, sizes = _axes(smoothed.natural()[0] - own.natural()[0], own.cov, _LEAST_CAVITY)
    gaps = _times(np.linalg.inv(axes), smoothed.mean - own.mean)
    # Where shared storms leave the others little to say, the quotient is a slope with no peak,
    # which could carry a site far out into its likelihood's tail. So it gets enough precision to
    # peak within reach, and still moves the site as far.
    needed = np.minimum((gaps / _FURTHEST) ** 2, 0.5)
    sizes = np.maximum(sizes, needed / (1 - needed))
    limits = _FURTHEST * np.sqrt(1 + 1 / sizes)
    mean = own.mean + _times(axes, np.clip(gaps * (1 + 1 / sizes), -limits, limits))
    return Normals(mean, axes / sizes[:, None] @ axes.mT)


def own_posterior(target: Target, rough: RoughFit) -> tuple[Array, Array]:
    """Return rough draws of one site's parameters by itself, and their weights."""
    weak = replace(target, prior=_WEAK)
    trial = lattice.pilot(weak, rough)[2]
    kept = trial.weights > 0
    return weak.shown(trial.theta[:, kept]), trial.weights[kept]


@dataclass(frozen=True)
class Site:
    """One site's exact likelihood, as a function of the fields."""

    target: Target
    rough: RoughFit
    parameters: Parameters

    @cached_property
    def offsets(self) -> Array:
        return self.parameters.offsets({p: d.mean for p, d in self.target.designs.items()})

    def fields_of(self, rows: Array) -> Array:
        return self.parameters.to_fields(self.parameters.moved(rows, self.offsets))

    def rows_of(self, fields: Array) -> Array:
        return self.parameters.moved(self.parameters.from_fields(fields), -self.offsets)

    @np.errstate(all="ignore")
    def log_likelihood(self, fields: Array) -> Array:
        rows = self.rows_of(fields)
        logs = self.target.informed(self.target.standard(rows))
        return np.where((rows[XI] < self.target.xi_upper) & np.isfinite(logs), logs, -np.inf)


def first_stand_ins(sites: Sequence[Site], posteriors: Sequence[tuple[Array, Array]]) -> Normals:
    """Return the moments of the sites' own posteriors."""
    means = []
    covs = []
    for site, (rows, weights) in zip(sites, posteriors):
        fields = site.fields_of(rows)
        kept = np.isfinite(fields).all(axis=0)
        means.append(np.average(fields[:, kept], axis=1, weights=weights[kept]))
        covs.append(np.cov(fields[:, kept], aweights=weights[kept]))
    return Normals(np.array(means), np.array(covs))


@cache
def _normal_points(dimension: int) -> tuple[Array, Array]:
    """Return points and weights that have exactly the moments of a standard normal distribution.

    A likelihood that is normal is then refitted with no error, however little it adds to the rest.
    """
    half = ndtri(even_points(min(dimension + 5, 11), dimension))
    points = _WIDER * np.hstack([half, -half])
    weights = np.exp(-(1 - _WIDER**-2) * (points**2).sum(axis=0) / 2)
    weights /= weights.sum()
    return np.linalg.solve(np.linalg.cholesky(weights * points @ points.T), points), weights


class Refitted(NamedTuple):
    stand_ins: Normals
    posteriors: Normals  # the moments of each cavity times its exact likelihood
    distances: Array  # in total variation, of that product from the one with the stand-in


def refit(
    sites: Sequence[Site], current: Normals, first: Normals, others: Normals, pooled: Array
) -> Refitted:
    """Refit each stand-in, so that with the cavity `others` it gives the exact moments."""
    size = current.mean.shape[1]
    cavity = np.zeros((len(sites), size, size)), np.zeros((len(sites), size))
    cavity[0][:, pooled[:, None], pooled], cavity[1][:, pooled] = others.natural()
    near = current.times(others, pooled)
    distances = np.empty(len(sites))
    for i, site in enumerate(sites):
        near.mean[i], near.cov[i], distances[i] = _moments(
            site, near.mean[i], near.cov[i], cavity[0][i], cavity[1][i]
        )
    axes, sizes = _axes(near.natural()[0] - cavity[0], first.cov, _LEAST_PRECISION)
    cov = axes / sizes[:, None] @ axes.mT
    # The mean that gives the product its exact mean, whether or not the precision was raised.
    mean = near.mean + _times(cov, _times(cavity[0], near.mean) - cavity[1])
    return Refitted(Normals(mean, cov), near, distances)


def _moments(
    site: Site, mean: Array, cov: Array, precision: Array, shift: Array
) -> tuple[Array, Array, float]:
    """Return the moments of a likelihood times a cavity, and its distance from the normal given."""
    points, base = _normal_points(len(mean))
    log_proposal = -(points**2).sum(axis=0) / 2
    distance = 1.0
    for _ in range(_TRIES):
        steps = np.linalg.cholesky(cov) @ points
        log_cavity = (shift - precision @ mean) @ steps - (steps * (precision @ steps)).sum(0) / 2
        log_ratios = site.log_likelihood(mean[:, None] + steps) + log_cavity - log_proposal
        if log_ratios.max() == -np.inf:
            cov = 4 * cov
            continue
        weights = base * np.exp(log_ratios - log_ratios.max())
        weights /= weights.sum()
        distance = np.abs(weights - base).sum() / 2
        centre = steps @ weights
        steps -= centre[:, None]
        mean = mean + centre
        spread = weights * steps @ steps.T
        if weights @ weights < base @ base / _SETTLED:
            return mean, spread, distance
        cov = (cov + spread) / 2  # too few points count for their spread to stand alone
    return mean, cov, distance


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
    posterior = _Posterior(site, prior)
    count = normal.shape[1]
    white = Gaussian(normal.mean(axis=1), np.cov(normal)).whiten(normal.T)
    draws = near.mean[:, None] + near.root @ white.T
    exact, log_density = _draw(posterior, near, count, rng)
    # The prior stands for the other sites only near `near`. Far off, it must not make a new mode.
    gains = prior.normal.logpdf(exact[prior.pooled].T) > prior.normal.logpdf(
        near.mean[prior.pooled]
    )
    kept = np.resize(np.flatnonzero(~gains | (near.squared_distance(exact.T) < _STRAY**2)), count)
    exact = exact[:, kept]
    log_density = log_density[kept]
    surplus = posterior.weigh(draws)[0] - near.logpdf(draws.T) + rng.exponential(size=count)
    shortage = log_density - near.logpdf(exact.T) - rng.exponential(size=count)
    # As many must leave as come, which fixes the density's unknown constant.
    leaving = np.argsort(surplus)
    coming = np.argsort(-shortage)
    swaps = np.count_nonzero(surplus[leaving] < shortage[coming])
    leaving = leaving[:swaps]
    coming = exact[:, coming[:swaps]]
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
    bins = np.ceil(count ** (1 / len(keys)))
    cells = np.zeros(count)
    for depth, key in enumerate(keys[::-1], 1):
        order = np.argsort(cells + np.arctan(key) / 4)
        cells[order] = np.arange(count) * bins**depth // count
    return order
