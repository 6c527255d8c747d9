"""Test that draws follow a density that is known only up to a constant."""

from collections.abc import Callable

import numpy as np

from bayesev.arrays import Array
from bayesev.normality.mode import frame_of

_LIMIT = 6.0  # standard errors


def out_of_balance(
    draws: Array, heights: Array, log_density: Callable[[Array], Array], rng: np.random.Generator
) -> bool:
    """One Metropolis step from draws of the density moves as much one way as the other.

    That holds whatever the density's edges, so it needs no gradient. `draws` is (chain, draw,
    parameter), and `heights` is the log density at each.
    """
    from arviz_stats.base import array_stats

    points = draws.reshape(-1, draws.shape[-1])
    steps = rng.standard_normal(points.shape)
    moved = points + steps @ frame_of(points).root.T * min(1, 2 / np.sqrt(points.shape[1]))
    rise = log_density(moved) - heights.ravel()
    flows = np.exp(np.minimum(rise, 0))[:, None] * np.column_stack([np.tanh(rise), steps])
    flows = flows.reshape(*draws.shape[:2], -1)
    # The effective size is the slow part, and matters only for what is already suspect.
    score = np.abs(flows.mean(axis=(0, 1))) / (flows.std(axis=(0, 1)) + 1e-300)
    suspect = score * np.sqrt(len(points)) > _LIMIT
    if not suspect.any():
        return False
    sizes = array_stats.ess(flows[..., suspect], chain_axis=0, draw_axis=1, method="mean")
    return bool(np.any(score[suspect] * np.sqrt(sizes) > _LIMIT))
