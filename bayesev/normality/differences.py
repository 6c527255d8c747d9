"""Curvature by differences: of a density's gradient or, in few dimensions, of its values."""

from collections.abc import Callable
from functools import cache

import numpy as np

from bayesev.utils.arrays import Array

_RESIZINGS = 4
_SLOPE_STEP, _BEND_STEP = 1e-4, 1e-2  # in standard deviations


@np.errstate(all="ignore")
def information_from_gradient(
    objective: Callable[[Array], tuple[float, Array]], point: Array
) -> Array:
    """Return minus the Hessian, by central differences of the gradient.

    Each step is resized until it suits that coordinate's own curvature.
    """
    rows = np.full((len(point), len(point)), np.nan)
    for i, size in enumerate(1 + np.abs(point)):
        step = np.zeros(len(point))
        step[i] = 1e-5 * size
        for _ in range(_RESIZINGS):
            (up, ahead), (down, behind) = objective(point + step), objective(point - step)
            if up + down == -np.inf:
                step /= 100
                continue
            rows[i] = (behind - ahead) / (2 * step[i])
            step_over_ideal = np.sqrt(abs(rows[i, i])) * step[i] / _SLOPE_STEP
            if 0.01 < step_over_ideal < 30 or (step_over_ideal < 1 and step[i] > 0.01 * size):
                break
            step /= max(step_over_ideal, 0.01)
    return (rows + rows.T) / 2


@cache
def _stencil(k: int) -> tuple[Array, tuple[Array, Array]]:
    """The centre, a step along each axis and each pair of axes, and the same steps backwards."""
    pairs = np.triu_indices(k, 1)
    steps = np.vstack([np.eye(k), np.eye(k)[pairs[0]] + np.eye(k)[pairs[1]]])
    return np.vstack([np.zeros(k), steps, -steps]), pairs


@np.errstate(invalid="ignore")
def derivatives(
    log_density: Callable[[Array], Array], points: Array, root: Array, step: float = _BEND_STEP
) -> tuple[Array, Array, Array]:
    """Return the log density, its gradient and minus its Hessian, by central differences.

    They are taken at each point, along the columns of `root`.
    """
    (stencil, (rows, columns)), k = _stencil(len(root)), len(root)
    values = log_density((points[:, None] + step * stencil @ root.T).reshape(-1, k)).reshape(
        len(points), -1
    )
    ahead, behind = values[:, 1 : 1 + len(stencil) // 2], values[:, 1 + len(stencil) // 2 :]
    bends, matrices = (2 * values[:, :1] - ahead - behind) / step**2, np.empty((len(points), k, k))
    matrices[:, rows, columns] = matrices[:, columns, rows] = (
        bends[:, k:] - bends[:, rows] - bends[:, columns]
    ) / 2
    matrices[:, range(k), range(k)] = bends[:, :k]
    return values[:, 0], (ahead - behind)[:, :k] / (2 * step), matrices
