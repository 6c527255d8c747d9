"""Draws of a target, unweighted or weighted, with its evidence and Laplace approximation."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.errors import ImproperPosteriorError, NoMLEError, option
from bayesev.core.lattices import around, smoothed
from bayesev.core.progress import progress
from bayesev.gev.regression import RoughFit
from bayesev.gev.sampled import lattice
from bayesev.gev.sampled.target import Target
from bayesev.inference.gaussian import Gaussian
from bayesev.inference.importance import sampler
from bayesev.inference.importance.mixture import Mixture, log_t
from bayesev.inference.importance.sampler import is_confirmed
from bayesev.inference.importance.weighted import Joint, Weighted
from bayesev.inference.modes import frame_of
from bayesev.inference.optimization import newton

# Of the draws; and the least number of them to be ready for.
_DISTINCT = 0.91
_FEWEST = 2000
_OVERSAMPLING = 1.6
_FREEDOM = 8.0
_LARGEST = 2.5  # a share of the weight, times size^(3/4): 22 times the mean for 4,000 draws
# A fifth of an interval's tail. However many draws are asked for, a fit is not refused for one
# weight, or for missed mass, under this share.
_TOLERATED = 0.005
# Pairs of evaluations.
_BUDGET = 400_000
_PER_DRAW = 8
_TRIES = 4  # samples that may each miss some of the mass
_MOST_TERMS = 2e9  # rows times evaluations, some ten seconds' work


class Weighable(Protocol):
    """As much of a `Target` as one pass needs."""

    @property
    def log_volume(self) -> float: ...

    def weigh(self, rows: Array) -> tuple[Array, Array, Array]: ...


class Draws(NamedTuple):
    theta: Array  # in the target's standard units
    lp: Array
    effective: float
    log_evidence: tuple[float, float]


def draw(target: Target, rough: RoughFit, count: int, rng: np.random.Generator) -> Draws:
    """Draw from the target, by ever more costly proposals until one can be trusted."""
    mean, cov, _ = lattice.pilot(target, rough)
    wanted = max(count, _FEWEST)
    if quick := in_one_pass(target, Gaussian(mean, cov), count, rng):
        return quick

    def shortfall(sample: Weighted) -> float:
        """Return how many times larger the sample must be to give enough distinct draws.

        One heavy weight would move an interval's end, however many of the others are distinct.
        """
        return max(too_few(sample), sample.shares.max() / _largest_share(count))

    def too_few(sample: Weighted) -> float:
        if sample.distinct(wanted) >= _DISTINCT:
            return 1.0
        # At the size that is wanted, each share would be this many times smaller.
        growth = 1.05 * 1.25 ** np.arange(40)
        enough = (
            factor
            for factor in growth
            if factor * len(sample) > wanted and sample.distinct(wanted / factor) > _DISTINCT
        )
        return next(enough, np.inf)

    budget = int(max(min(_BUDGET, _MOST_TERMS / len(target.data)), _PER_DRAW * wanted))

    @progress("Sampling a difficult posterior")
    def sampled(density: Joint, proposal: Mixture) -> tuple[Weighted, bool]:
        """Return a sample, and whether it is even enough and Markov moves find no mass it lacks."""
        for _ in range(_TRIES):
            sample = sampler.sample(density, proposal, shortfall, budget, rng)
            if not _is_even(sample, count):
                break
            if is_confirmed(density, sample, rng, _TOLERATED):
                return sample, True
            assert sample.proposal is not None
            proposal = sampler.refitted(sample.proposal, [sample], density.outer, split=True)
        return sample, False

    sample, is_good = sampled(Joint(target.log_density), Mixture.of([1], [mean], [cov]))
    if sample.effective:
        points, log_density, effective = sample.resample(count, rng)
    else:
        points = mean[None]
        log_density = np.zeros(1)
        effective = 0.0
    _, theta, jacobian = target.weigh(points.T)
    if is_good:
        return Draws(
            theta, log_density - jacobian - target.log_volume, effective, sample.log_evidence
        )
    # Scales that differ vastly pin mu to a thin ridge of those coordinates, but not of its own.
    frame = frame_of(np.vstack([theta.T, theta.T]))
    least = sample.least_log_evidence
    sample, is_good = sampled(
        Joint(lambda x: target.log_posterior(x.T) + target.log_volume),
        Mixture.of([1], [frame.mean], [frame.cov]),
    )
    if not is_good or sample.log_evidence[0] + 3 * sample.log_evidence[1] < least:
        raise ImproperPosteriorError(
            "the posterior is too irregular to be sampled with confidence, as when few values "
            "carry several slopes or a very heavy tail: use fewer covariates, bound xi with "
            f"{option('xi_bounds')}, or sample gev_model with NUTS"
        )
    points, log_density, effective = sample.resample(count, rng)
    return Draws(points.T, log_density - target.log_volume, effective, sample.log_evidence)


def _largest_share(count: int) -> float:
    """Return the share of the weight that one point may have, for so many draws."""
    return _LARGEST * (_OVERSAMPLING * max(count, _FEWEST)) ** -0.75


def _is_even(sample: Weighted, count: int) -> bool:
    is_light = sample.shares.max() <= max(_largest_share(count), _TOLERATED)
    return bool(sample.trusted and is_light and sample.distinct(count) >= 0.9)


def in_one_pass(
    target: Weighable, near: Gaussian, count: int, rng: np.random.Generator
) -> Draws | None:
    """Return draws from one t proposal, or None if its weights are too uneven.

    That serves most records, at a third of the general sampler's cost.
    """
    size = int(_OVERSAMPLING * max(count, _FEWEST))
    k = len(near.mean)
    z = rng.standard_normal((k, size)) * np.sqrt(_FREEDOM / rng.chisquare(_FREEDOM, size))
    log_proposal = (
        log_t(np.einsum("ij,ij->j", z, z), _FREEDOM, k) - np.log(near.root.diagonal()).sum()
    )
    log_density, theta, jacobian = target.weigh(near.root @ z + near.mean[:, None])
    sample = Weighted(z.T[None], log_density[None], log_proposal[None], np.ones((1, size)))
    if sample.shares.max() > _largest_share(count) or sample.distinct(count) < _DISTINCT:
        return None
    (_, rows), effective = sample.pick(count, rng)
    lp = (log_density - jacobian)[rows] - target.log_volume
    return Draws(theta[:, rows], lp, effective, sample.log_evidence)


def laplace(target: Target, theta: Array, lp: Array) -> Gaussian:
    """Return the Laplace approximation, in standard units, from draws and their log density.

    It is centred on the maximum of the likelihood times any prior on a level.
    """
    theta = theta[target.free]
    bulk = theta[:, np.argsort(-lp[:500])[:400]]  # the tails would swamp its spread
    near = Gaussian(theta[:, lp.argmax()], np.cov(bulk))
    if (approximation := newton(lambda x: target.informed(target.completed(x)), near)) is None:
        raise NoMLEError("the likelihood has no interior maximum near the posterior")
    return approximation


_FALLBACK = 16_000  # draws


def draws(
    target: Target, rough: RoughFit, aim: Callable[[Array], Array], fine: bool
) -> tuple[Array, Array]:
    """Return parameters and their weights, which serve best the upper end of `aim`."""
    if trial := lattice.weighted_draws(target, rough, aim, fine):
        return trial.theta, trial.weights
    count = 4 * _FALLBACK if fine else _FALLBACK
    theta = draw(target, rough, count, np.random.default_rng(0)).theta
    return theta, np.full(count, 1 / count)


def quantiles(rows: Array, weights: Array, probabilities: Array) -> Array:
    """Return weighted quantiles. NaN sorts last, so it stands only in those that it reaches."""
    count = rows.shape[1]
    # Sorting is three times as quick as argsort, so each place rides in its value's last bits.
    places = (1 << count.bit_length()) - 1
    keys = np.fmax(np.fmin(rows, 1e308), -1e308)
    keys.view(np.int64)[:] &= ~places
    keys.view(np.int64)[:] |= np.arange(count)
    keys.sort(axis=1)
    order = keys.view(np.int64) & places
    totals = weights.take(order).cumsum(axis=1)
    shares = around(probabilities).ravel()
    picked = [
        row[ranks[total.searchsorted(shares)]] for row, ranks, total in zip(rows, order, totals)
    ]
    return smoothed(np.reshape(picked, (len(rows), len(probabilities), -1)))
