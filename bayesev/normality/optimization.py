"""Maximise a log density: by SciPy given its gradient, and by Newton's method without one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from bayesev.normality.differences import derivatives
from bayesev.normality.gaussian import Gaussian
from bayesev.utils.arrays import Array

# From a point to the log density and its gradient there.
type Objective = Callable[[Array], tuple[float, Array]]

_NEWTON_STEPS = 40
# In Newton steps. The later ones are tried only if the earlier gain nothing.
_STEP_LENGTHS = np.array([2, 1, 0.5]), 0.5 ** np.arange(2, 7), 0.5 ** np.arange(7, 16)
_DIFFERENCE = 1e-4  # the step of a Hessian-vector product, in the units of the search


def maximize(objective: Objective, start: Array, root: Array, rough: bool = False) -> Array:
    """Return the point at which a climb from `start` ends, which need not be a mode.

    The columns of `root` are the axes and units of the search. A `rough` climb uses L-BFGS, which
    takes few gradients from far away. Otherwise it uses Newton steps in a trust region, which
    converge tightly and go right up to a boundary of the support.
    """
    from scipy.optimize import minimize  # slow to import

    at_start = 0.0 if rough else objective(start)[0]

    def loss(z: Array) -> tuple[float, Array]:
        value, gradient = objective(start + root @ z)
        return at_start - value, -gradient @ root

    def curvature(z: Array, direction: Array) -> Array:
        size = _DIFFERENCE / max(np.linalg.norm(direction), 1e-300)
        return (loss(z + size * direction)[1] - loss(z - size * direction)[1]) / (2 * size)

    settings: dict[str, Any]
    if rough:
        settings = {"method": "L-BFGS-B", "options": {"gtol": 1e-9, "ftol": 1e-8, "maxiter": 300}}
    else:
        options = {"gtol": 1e-7, "maxiter": 300}
        settings = {"method": "trust-ncg", "hessp": curvature, "options": options}
    path = [np.zeros(len(start))]
    # SciPy gives up where the curvature overflows, as far down a funnel: the climb ends there.
    with np.errstate(all="ignore"), suppress(ValueError):
        minimize(loss, path[0], jac=True, callback=lambda z: path.append(z), **settings)
    return start + root @ path[-1]


def newton(
    log_density: Callable[[Array], Array],
    near: Gaussian,
    difference: float = 1e-3,
    converged: float = 1e-6,
    known: Sequence[Gaussian] = (),
) -> Gaussian | None:
    """Return the Laplace approximation at the mode above `near`'s centre, from values alone.

    `difference` is the step of the derivatives, and `converged` the squared distance from the mode
    at which it ends, both in standard deviations. The result is None if there is no smooth mode,
    or if the climb comes to one that is `known`.

    It evaluates its points in batches. With SciPy's trust-exact method on the same derivatives,
    refining a small hierarchy took over a third longer.
    """
    point, root = near.mean, near.root
    for _ in range(_NEWTON_STEPS):
        if any(mode.squared_distance(point) < 2 * len(point) for mode in known):
            return None
        (value,), (gradient,), (matrix,) = derivatives(log_density, point[None], root, difference)
        if not np.isfinite(matrix).all():
            return None
        curvatures, axes = np.linalg.eigh(matrix)
        half = axes / np.sqrt(np.maximum(np.abs(curvatures), 1e-2))
        root, slope = root @ half, gradient @ half
        if slope @ slope < converged:
            return Gaussian(point + root @ slope, root @ root.T) if curvatures[0] > 1e-2 else None
        for lengths in _STEP_LENGTHS:
            trials = point + lengths[:, None] * (root @ slope)
            if (values := log_density(trials)).max() > value:
                break
        else:
            return None
        point = trials[values.argmax()]
    return None
