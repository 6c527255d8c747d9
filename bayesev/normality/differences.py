"""Curvature by differences: of a density's gradient or, in few dimensions, of its values."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from bayesev.arrays import Array
from bayesev.normality.gaussian import Gaussian

MAX_DIMENSION, _RESIZINGS = 60, 4
_SLOPE_STEP, _BEND_STEP = 1e-4, 1e-2  # in standard deviations


@np.errstate(all="ignore")
def information_from_gradient(
    objective: Callable[[Array], tuple[float, Array]], point: Array
) -> Array:
    """Minus the Hessian. Each step is resized until it suits that coordinate's own curvature."""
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
            reach = np.sqrt(abs(rows[i, i])) * step[i] / _SLOPE_STEP
            if 0.01 < reach < 30 or (reach < 1 and step[i] > 0.01 * size):
                break
            step /= max(reach, 0.01)
    return (rows + rows.T) / 2


def information(log_density: Callable[[Array], Array], point: Array, root: Array) -> Array:
    """Minus the Hessian, along the columns of `root`."""
    rows, columns = np.triu_indices(len(point))
    steps = _BEND_STEP * (root.T[rows] + root.T[columns] * (rows != columns)[:, None])
    values = log_density(np.vstack([point, point + steps, point - steps]))
    bends = np.zeros((len(point), len(point)))
    with np.errstate(invalid="ignore"):
        bends[rows, columns] = (
            2 * values[0] - values[1:].reshape(2, -1).sum(axis=0)
        ) / _BEND_STEP**2
        own = bends.diagonal()
        between = np.triu(bends - own - own[:, None], 1) / 2
    return between + between.T + np.diag(own)


def laplace(log_density: Callable[[Array], Array], near: Gaussian) -> Gaussian | None:
    """At the peak above `near`'s centre, if there is a smooth one."""
    k = len(near.mean)
    if k > MAX_DIMENSION:
        return None
    steps = _SLOPE_STEP * np.vstack([np.zeros(k), np.eye(k), -np.eye(k)])

    def loss(z: Array) -> tuple[float, Array]:
        values = log_density(near.mean + (z + steps) @ near.root.T)
        if not np.isfinite(values).all():
            return 1e100, np.zeros(k)
        return -values[0], (values[k + 1 :] - values[1 : k + 1]) / (2 * _SLOPE_STEP)

    with np.errstate(all="ignore"):
        found = minimize(loss, np.zeros(k), jac=True, options={"gtol": 1e-4, "maxiter": 200})
    peak = near.mean + near.root @ found.x
    matrix = information(log_density, peak, near.root)
    if not np.isfinite(matrix).all() or np.linalg.eigvalsh(matrix)[0] < 1e-4:
        return None
    cov = np.linalg.inv(matrix)
    return (
        Gaussian(peak, near.root @ cov @ near.root.T)
        if found.jac @ cov @ found.jac < 1e-4
        else None
    )
