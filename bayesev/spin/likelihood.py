"""The likelihood of groups of counts, and its maximum.

A `point` is (beta, h), and `which` is an index into it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import brentq

from bayesev.core.arrays import Array, as_floats
from bayesev.core.errors import InputError, NoMLEError
from bayesev.spin.counts import Groups, log_multiplicity
from bayesev.spin.family import PARAMETERS, Family
from bayesev.spin.truncation import normalizer

type Box = Array  # (parameter, lower or upper); a known parameter has equal ends
WHOLE_PLANE = np.array([[-np.inf, np.inf]] * 2)
_MOST_RIVALS = 200_000


def read_known(beta: Any, h: Any) -> tuple[int, Array]:
    """Return which parameter is unknown, and the point with 0 in its place."""
    if (beta is None) == (h is None):
        raise InputError("give exactly one of beta and h: it is known, and the other is estimated")
    known = as_floats(h if beta is None else beta, "the known parameter")
    if known.ndim or not np.isfinite(known):
        raise InputError(f"the known parameter must be one finite number, not {known}")
    return (0, np.array([0.0, known])) if beta is None else (1, np.array([known, 0.0]))


def read_parameter(name: str) -> int:
    if name not in PARAMETERS:
        raise InputError(f"the parameter is 'beta' or 'h', not {name!r}")
    return PARAMETERS.index(name)


def placed(point: Array, which: int, value: float) -> Array:
    """Return a copy of `point` with `value` at index `which`."""
    return np.where(np.arange(2) == which, value, point)


def line_through(point: Array, which: int) -> Box:
    """Return the box in which parameter `which` is unbounded and the other is as in `point`."""
    return np.column_stack([placed(point, which, -np.inf), placed(point, which, np.inf)])


def increasing_root(
    function: Callable[[float], float], start: float, step: float, xtol: float
) -> float:
    """Return an increasing function's root, by bracketing from `start` and Brent's method."""
    known: dict[float, float] = {}

    def once(x: float) -> float:
        return known[x] if x in known else known.setdefault(x, function(x))

    side = 1 if once(start) < 0 else -1
    near = start
    while side * once(near + side * step) < 0:
        near = near + side * step
        step = 4 * step
    return float(brentq(once, near, near + side * step, xtol=xtol, maxiter=500))


def concave_maximum(derivatives: Callable[[Array], Any], point: Array) -> Array | None:
    """Return the maximum of a concave function by a damped Newton's method, or None.

    `derivatives` gives the gradient and the negated Hessian at a point.
    """
    for _ in range(200):
        slope, information = derivatives(point)
        step = np.linalg.lstsq(information, slope, rcond=1e-15)[0]
        if slope @ step < 1e-10:
            return point + step
        # Stop short of the maximum along the step: values lose digits before slopes do.
        step /= max(1, np.abs(step).max() / (1 + np.abs(point).max()))
        while derivatives(point + step)[0] @ step < -0.2 * slope @ step:
            step /= 2
        point = point + step
    return None


@dataclass(frozen=True)
class Likelihood:
    """The exponential-family likelihood of (beta, h), given independent groups of counts."""

    model: Family
    groups: Groups

    @cached_property
    def statistics(self) -> Array:
        return self.model.statistics(self.groups.counts)

    @cached_property
    def totals(self) -> Array:
        """The sufficient statistics."""
        return (self.groups.weights * self.groups.sizes) @ self.statistics

    @cached_property
    def units(self) -> float:
        return float(self.groups.weights @ self.groups.sizes)

    @cached_property
    def _constant(self) -> float:
        return float(self.groups.weights @ log_multiplicity(self.groups.counts))

    def __call__(self, point: Any, order: int = 1) -> tuple[float, Array, Array]:
        """Return the log-likelihood, the score and the information, up to `order`."""
        value = self._constant + self.totals @ point
        score = self.totals.copy()
        information = np.zeros((2, 2))
        for size, weight in zip(*self.groups.by_size):
            log_z, gradient, hessian = normalizer(
                self.model, size, point, self.groups.ends(size), order
            )
            value -= weight * log_z
            score -= weight * gradient
            information += weight * hessian
        return value, score, information

    def escapes(self, box: Box) -> list[Array]:
        """Directions in the box along which the likelihood never falls.

        There is one exactly when every group's statistics lie on the side of the attainable hull
        that faces it. Then no MLE exists, and a flat prior gives an improper posterior.
        """
        open_ = np.isinf(box)
        directions = [
            np.array([0.0, side])
            for side in (-1, 1)
            if open_[1, (side + 1) // 2] and self._extreme_field(side)
        ]
        for side in (-1, 1):
            if open_[0, (side + 1) // 2]:
                low, high = self._slopes(side, *np.where(open_[1], WHOLE_PLANE[1], 0.0))
                if low <= high + 1e-9 * open_[1].any():
                    directions.append(np.array([side, np.clip(0.0, low, max(low, high))]))
        return directions

    def _extreme_field(self, side: int) -> bool:
        field_counts = self.groups.counts[:, self.model.field_colour]
        low, high = self.groups.ends(self.groups.sizes)
        return bool(np.all(field_counts == (high if side > 0 else low)))

    def _rivals(self, n: int, observed: int) -> Array:
        """Return the counts that could beat a group's own: all, or a fine choice of them."""
        low, high = self.groups.ends(n)
        if high - low <= _MOST_RIVALS:
            return np.arange(low, high + 1)
        # Its neighbours, its mirror image's and the ends decide, or else a smooth tangent.
        near = np.add.outer([observed, n - observed, low, high], np.arange(-100, 101))
        return np.union1d(np.linspace(low, high, _MOST_RIVALS).astype(int), near.clip(low, high))

    def _slopes(self, side: int, low: float, high: float) -> tuple[float, float]:
        """Return the range of b for which every group maximises side * T_beta + b * T_h.

        The range lies within (low, high), and is empty if its ends are reversed.
        """
        for counts in np.unique(self.groups.counts, axis=0):
            rivals = self._rivals(n := int(counts.sum()), counts[self.model.field_colour])
            field, least, most = self.model.attainable(n, rivals)
            best = most if side > 0 else least
            observed = np.searchsorted(rivals, counts[self.model.field_colour])
            if abs(best[observed] - self.model.statistics(counts)[0]) > 1e-14 * abs(best[observed]):
                return np.inf, -np.inf
            gains = side * (best - best[observed])
            field_changes = field - field[observed]
            gains[np.abs(gains) <= 1e-14 * abs(best[observed])] = 0
            low = max(low, np.max(-gains[:observed] / field_changes[:observed], initial=-np.inf))
            high = min(
                high, np.min(-gains[observed + 1 :] / field_changes[observed + 1 :], initial=np.inf)
            )
            if low > high + 1e-9:
                break
        return low, high

    def guess(self, which: int, point: Array) -> float:
        """Return the value that makes the pooled shares stationary in the large-size limit."""
        pooled = (self.groups.weights @ self.groups.counts + 0.5) / (self.units + self.model.q / 2)
        slopes = self.model.gradients(pooled)
        contrast = np.where(
            np.arange(self.model.q) == self.model.field_colour, self.model.q - 1, -1
        )
        rest = np.log(pooled) @ contrast - point @ slopes @ contrast
        slope = slopes[which] @ contrast
        return (
            float(np.clip(rest / slope, -20, 20))
            if which
            else float(np.clip(rest / (slope or 1), 0, 1))
        )

    def mle(self, which: int, point: Array) -> float:
        """Return the maximum-likelihood estimate of one parameter, as the root of its score.

        It is infinite if the statistic is as extreme as it can be.
        """
        ends = [direction[which] for direction in self.escapes(line_through(point, which))]
        if len(ends) == 2:
            raise NoMLEError("beta has no estimate: with so few units its statistic is constant")
        if ends:
            return float(ends[0] * np.inf)

        def excess(value: float) -> float:
            return -self(placed(point, which, value))[1][which]

        return increasing_root(excess, self.guess(which, point), self.units**-0.5, 1e-14)

    def joint_mle(self) -> Array:
        """Return the maximum-likelihood estimate of (beta, h)."""
        if self.escapes(WHOLE_PLANE):
            raise NoMLEError(
                "beta and h have no joint estimate: the data lie on the edge of what the model can "
                "give, as a single group's nearly always do"
            )
        start = np.array([0.0, self.guess(1, np.zeros(2))])
        if (point := concave_maximum(lambda point: self(point, 2)[1:], start)) is None:
            raise NoMLEError("the search for the joint estimate did not converge")
        return point
