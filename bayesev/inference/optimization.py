"""Maximise a log density, measure its curvature, and make it roughly standard."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np

from bayesev.core.arrays import Array
from bayesev.inference.gaussian import Gaussian
from bayesev.inference.nested.approximation import Nested

_RESIZINGS = 4
# In standard deviations.
_SLOPE_STEP = 1e-4
_BEND_STEP = 1e-2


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
            up, ahead = objective(point + step)
            down, behind = objective(point - step)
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
    """Return the centre, a step along each axis and each pair of axes, and the same steps
    backwards.
    """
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
    stencil, (rows, columns) = _stencil(len(root))
    k = len(root)
    values = log_density((points[:, None] + step * stencil @ root.T).reshape(-1, k)).reshape(
        len(points), -1
    )
    ahead = values[:, 1 : 1 + len(stencil) // 2]
    behind = values[:, 1 + len(stencil) // 2 :]
    bends = (2 * values[:, :1] - ahead - behind) / step**2
    matrices = np.empty((len(points), k, k))
    matrices[:, rows, columns] = matrices[:, columns, rows] = (
        bends[:, k:] - bends[:, rows] - bends[:, columns]
    ) / 2
    matrices[:, range(k), range(k)] = bends[:, :k]
    return values[:, 0], (ahead - behind)[:, :k] / (2 * step), matrices


# From a point to the log density and its gradient there.
type Objective = Callable[[Array], tuple[float, Array]]

_NEWTON_STEPS = 40
# In Newton steps. The later ones are tried only if the earlier gain nothing.
_STEP_LENGTHS = np.array([2, 1, 0.5]), 0.5 ** np.arange(2, 7), 0.5 ** np.arange(7, 16)
_MOST_PRODUCTS = 30  # with the Hessian, for each parameter, in one climb
_DIFFERENCE = 1e-4  # the step of a Hessian-vector product, in the units of the search


def maximize(objective: Objective, start: Array, root: Array, rough: bool = False) -> Array:
    """Return the point at which a climb from `start` ends, which need not be a mode.

    The columns of `root` are the axes and units of the search. A `rough` climb uses L-BFGS, which
    takes few gradients from far away. Otherwise it uses Newton steps in a trust region, which
    converge tightly and go right up to a boundary of the support.
    """
    from scipy.optimize import minimize  # slow to import

    products = count()
    at_start = 0.0 if rough else objective(start)[0]

    def loss(z: Array) -> tuple[float, Array]:
        value, gradient = objective(start + root @ z)
        return at_start - value, -gradient @ root

    def curvature(z: Array, direction: Array) -> Array:
        if next(products) > _MOST_PRODUCTS * (len(start) + 10):
            raise ValueError("SciPy's conjugate gradients have no limit of their own")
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
    point = near.mean
    root = near.root
    for _ in range(_NEWTON_STEPS):
        if any(mode.squared_distance(point) < 2 * len(point) for mode in known):
            return None
        (value,), (gradient,), (matrix,) = derivatives(log_density, point[None], root, difference)
        if not np.isfinite(matrix).all():
            return None
        curvatures, axes = np.linalg.eigh(matrix)
        half = axes / np.sqrt(np.maximum(np.abs(curvatures), 1e-2))
        root = root @ half
        slope = gradient @ half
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


_MOST_LEADING = 60  # each one costs a pass over all the parameters in every gradient


class Preconditioner(NamedTuple):
    """A few leading parameters shift all the others, and the outer ones also stretch them.

    The stretch makes a hierarchy as centred or as non-centred as its data call for.
    """

    centre: Any
    scales: Any  # 0 for the leading parameters
    leading: Any  # their places
    shifts: Any  # a row for each of them
    outer: Any  # the places of the leading parameters that stretch
    stretches: Any  # a row for each of those, in logarithms

    def apply(self, standard: Any, exp: Callable[[Any], Any] = np.exp) -> tuple[Any, Any]:
        """Return the parameters, and the log Jacobian up to a constant.

        Also for PyTensor's tensors.
        """
        log_stretch = standard[..., self.outer] @ self.stretches
        shift = standard[..., self.leading] @ self.shifts
        points = self.centre + shift + self.scales * exp(log_stretch) * standard
        return points, log_stretch.sum(axis=-1)

    def standard_objective(self, objective: Callable[[Array], Any], standard: Array) -> Any:
        """Return a log density and its gradient in the standard variables, by the chain rule."""
        log_stretch = standard[self.outer] @ self.stretches
        widths = self.scales * np.exp(log_stretch)
        value, slope = objective(
            self.centre + standard[self.leading] @ self.shifts + widths * standard
        )
        gradient = widths * slope
        gradient[self.outer] += self.stretches @ (gradient * standard + 1)
        gradient[self.leading] += self.shifts @ slope
        return value + log_stretch.sum(), gradient

    @classmethod
    def diagonal(cls, centre: Array, scales: Array) -> Self:
        # One row of zeros, since a product over no rows is an edge that compilers get wrong.
        first = np.zeros(1, int)
        zeros = np.zeros((1, len(centre)))
        return cls(centre, scales, first, zeros, first, zeros)

    def plain(self) -> Self:
        """Return the same centre and widths, but the model's own geometry."""
        return self.diagonal(self.centre, np.sqrt(self.scales**2 + (self.shifts**2).sum(axis=0)))

    @classmethod
    def of_normal(cls, q: Gaussian) -> Self:
        """Return the map that whitens q, or in many dimensions only rescales it."""
        diagonal = cls.diagonal(q.mean, q.sd)
        if len(q.mean) > _MOST_LEADING:
            return diagonal
        return diagonal._replace(scales=0 * q.sd, leading=np.arange(len(q.mean)), shifts=q.root.T)

    @classmethod
    def of_nested(cls, nested: Nested) -> Self:
        """Return the map that roughly whitens a hierarchy, from its nested approximation.

        Shifts and stretches are central differences of the inner normal, one standard deviation to
        each side of the outer parameters' mean.
        """
        conditional = nested.conditional
        frame = Gaussian(*nested.proposal.moments)
        order = conditional.structure.order
        size = conditional.size
        outer = frame.mean + np.vstack([0 * frame.mean, frame.root.T, -frame.root.T])
        normals = conditional.solve(outer)
        modes = conditional.points(outer, normals.mode)
        if not np.isfinite(normals.log_marginal).all():
            return cls.diagonal(modes[0], np.ones(modes.shape[1]))
        # Intercepts and coefficients, which meet many effects, come last in the order.
        meetings = np.bincount(conditional.structure.rows, minlength=size)
        local = size - min(int(np.sum(meetings > max(size / 10, 3))), _MOST_LEADING)
        central = normals.take(np.zeros(size - local, int))
        moved = conditional.inner_at(central, np.eye(size - local, size, local))
        inner_shifts = conditional.points(outer[[0] * len(moved)], moved) - modes[0]
        scales = np.zeros(modes.shape[1])
        stretches = np.zeros((len(frame.mean), modes.shape[1]))
        scales[order[:local]] = np.exp(-normals.log_root[0, :local])
        stretches[:, order[:local]] = -_slopes(normals.log_root[:, :local])
        leading = np.r_[nested.outer, order[local:]]
        shifts = np.vstack([_slopes(modes), inner_shifts])
        return cls(modes[0], scales, leading, shifts, nested.outer, stretches)


def _slopes(rows: Array) -> Array:
    """Return central differences, from rows at a centre, the steps ahead and the steps behind."""
    ahead, behind = np.split(rows[1:], 2)
    return (ahead - behind) / 2
