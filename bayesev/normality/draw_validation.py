"""Test that draws follow a density that is known only up to a constant."""

from collections.abc import Callable

import numpy as np

from bayesev.normality.importance import sampler
from bayesev.normality.importance.mixture import Mixture
from bayesev.normality.importance.target import Joint
from bayesev.normality.mode import frame_of
from bayesev.utils.arrays import Array

_LIMIT, _WEIGHTED_LIMIT = 6.0, 4.5  # standard errors


def out_of_balance(
    draws: Array,
    log_densities: Array,
    log_density: Callable[[Array], Array],
    rng: np.random.Generator,
) -> bool:
    """Return whether the draws fail a test of detailed balance under the density.

    One Metropolis step from draws of the density moves as much one way as the other.

    That holds whatever the density's edges, so it needs no gradient. `draws` is (chain, draw,
    parameter), and `log_densities` is the log density at each.
    """
    from arviz_stats.base import array_stats

    points = draws.reshape(-1, draws.shape[-1])
    steps = rng.standard_normal(points.shape)
    moved = points + steps @ frame_of(points).root.T * min(1, 2 / np.sqrt(points.shape[1]))
    rise = log_density(moved) - log_densities.ravel()
    # Each column is odd under reversing the move, so detailed balance gives it a mean of 0.
    flows = np.exp(np.minimum(rise, 0))[:, None] * np.column_stack([np.tanh(rise), steps])
    flows = flows.reshape(*draws.shape[:2], -1)
    # The effective size is the slow part, and matters only for what is already suspect.
    score = np.abs(flows.mean(axis=(0, 1))) / (flows.std(axis=(0, 1)) + 1e-300)
    suspect = score * np.sqrt(len(points)) > _LIMIT
    if not suspect.any():
        return False
    sizes = array_stats.ess(flows[..., suspect], chain_axis=0, draw_axis=1, method="mean")
    return bool(np.any(score[suspect] * np.sqrt(sizes) > _LIMIT))


def unlike_weighted(
    draws: Array,
    log_densities: Array,
    log_density: Callable[[Array], Array],
    rng: np.random.Generator,
) -> bool:
    """Whether importance sampling contradicts the draws. This sees far less bias in few of them.

    Draws of a normal approximation sit where their own normal outweighs the density.
    """
    from arviz_stats.base import array_stats

    frame = frame_of(draws.reshape(-1, draws.shape[-1]))
    proposal = Mixture.of([1], [frame.mean], [frame.cov])
    sample = sampler.sample(Joint(log_density), proposal, lambda s: 1500 / s.effective, 10_000, rng)
    if not sample.trusted:
        return False
    weights = sample.weights.ravel() / sample.weights.sum()

    def features(points: Array, log_p: Array) -> Array:
        ratio = np.tanh(log_p - sample.log_evidence[0] - frame.logpdf(points))
        return np.concatenate([np.tanh(frame.whiten(points) / 2), ratio[..., None]], axis=-1)

    of_draws, of_sample = (
        features(draws, log_densities),
        features(sample.points, sample.log_densities),
    )
    of_sample = of_sample.reshape(len(weights), -1)
    mean = weights @ of_sample
    sizes = np.nan_to_num(
        array_stats.ess(of_draws, chain_axis=0, draw_axis=1, method="mean"), nan=1
    )
    errors = np.sqrt(weights @ (of_sample - mean) ** 2 * (1 / sizes + 1 / sample.effective))
    # The frame was fitted to the draws, which flatters it by about its number of parameters.
    k = len(frame.mean)
    errors[-1] += k * (k + 3) / sizes.min() / _WEIGHTED_LIMIT + 1e-6
    return bool(np.any(np.abs(of_draws.mean(axis=(0, 1)) - mean) > _WEIGHTED_LIMIT * errors))
