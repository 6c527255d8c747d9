"""The free energy, its global maximizers, and the kind of point that they make.

There H = beta U(y) + h T_h(y) + S(y). Points are named by u = log(y / b), b being the other shares,
because a phase can lie too near y = 0 or 1 to be told from it.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import entr

from bayesev.core.arrays import Array
from bayesev.spin.family import CurieWeissFamily, Family


class SpecialPoint(NamedTuple):
    """Where H - max H is about -c (y - center)^order, y being m or the first colour's share."""

    beta: float
    h: float
    center: float
    order: int
    c: float


@dataclass(frozen=True)
class Line:
    """A model's free energy as a function of u, with its maxima and transitions.

    U is the `interaction`, T_h the `field` and S the `entropy`. A *branch* is a range of u that
    holds at most one local maximum. At a *special point* the maximum has no curvature.
    """

    model: Family

    @cached_property
    def spins(self) -> bool:
        return isinstance(self.model, CurieWeissFamily)

    @cached_property
    def gain(self) -> int:
        """dT_h / dy."""
        return 2 if self.spins else 1

    @cached_property
    def odd(self) -> bool:
        """Whether reversing the field reverses beta's role too."""
        return self.spins and self.model.p % 2 == 1

    @cached_property
    def continuous(self) -> bool:
        """Whether the transition at h = 0 has no jump."""
        return self.model.q == 2 and self.model.p <= (2 if self.spins else 4)

    def split(self, u: float) -> tuple[float, float]:
        """Return the share y of the field's colour, and the share b of each other colour."""
        small = math.exp(-abs(u))
        others = self.model.q - 1
        y, b = (1.0, small) if u > 0 else (small, 1.0)
        return y / (y + others * b), b / (y + others * b)

    def shares(self, u: float) -> Array:
        y, b = self.split(u)
        return np.where(np.arange(self.model.q) == self.model.field_colour, y, b)

    def interaction(self, u: float, order: int = 0) -> float:
        """U, or its derivative in y."""
        y, b = self.split(u)
        p = self.model.p
        others = self.model.q - 1
        if order > p:
            return 0.0
        if self.spins:
            return math.perm(p, order) * 2**order * math.tanh(u / 2) ** (p - order)
        return math.perm(p, order) * (
            y ** (p - order) + others * (-1 / others) ** order * b ** (p - order)
        )

    def field(self, u: float) -> float:
        return math.tanh(u / 2) if self.spins else self.split(u)[0]

    def entropy(self, u: float) -> float:
        y, b = self.split(u)
        return -math.log(y) + (1 - y) * u if u > 0 else -math.log(b) - y * u

    def value_at(self, u: float, beta: float, h: float) -> float:
        return beta * self.interaction(u) + h * self.field(u) + self.entropy(u)

    def field_at(self, u: float, beta: float) -> float:
        """Return the h that makes u stationary. It is a local maximum where this rises with u."""
        return (u - beta * self.interaction(u, 1)) / self.gain

    def pull(self, u: float) -> float:
        """-U''/S''. The curvature of H vanishes where beta is its reciprocal."""
        y, b = self.split(u)
        return self.interaction(u, 2) * y * b * (self.model.q - 1)

    @cached_property
    def _turns(self) -> list[float]:
        """Where `pull` turns, whatever the parameters. Between them it is monotone."""

        def slope(u: float) -> float:
            y = self.split(u)[0]
            return self.interaction(u, 3) * y * (1 - y) + self.interaction(u, 2) * (1 - 2 * y)

        if self.continuous:
            return [0.0]
        grid = np.linspace(-15, 15, 600)
        return [
            brentq(slope, a, b, xtol=1e-15, maxiter=2000)
            for a, b in pairwise(grid)
            if slope(a) * slope(b) < 0
        ]

    def rising(self, beta: float) -> list[tuple[float, float]]:
        """Return the ranges of u over which `field_at` rises: one for each branch of maxima."""

        def excess(u: float) -> float:
            return beta * self.pull(u) - 1

        # exp(-745) is the smallest positive double.
        edges = pairwise([-745.0, *self._turns, 745.0])
        ends = [
            brentq(excess, a, b, xtol=1e-14) for a, b in edges if (excess(a) > 0) != (excess(b) > 0)
        ]
        return list(zip([-np.inf, *ends[1::2]], [*ends[::2], np.inf]))

    def maximum(self, branch: tuple[float, float], beta: float, h: float) -> float | None:
        """Return the u of a branch's local maximum, by Brent's method, or None if it has none."""
        reach = 2 * self.model.p * abs(beta) + 1
        low = max(branch[0], self.gain * h - reach)
        high = min(branch[1], self.gain * h + reach)
        if low > high or self.field_at(low, beta) > h or self.field_at(high, beta) < h:
            return None
        if h == 0 and low <= 0 <= high:
            return 0.0
        return brentq(lambda u: self.field_at(u, beta) - h, low, high, xtol=1e-15, maxiter=2000)

    @cached_property
    def special(self) -> tuple[float, SpecialPoint]:
        """The special point with beta > 0 and h >= 0, and its u."""
        u = max((turn for turn in self._turns if turn >= 0), key=self.pull)
        beta = 1 / self.pull(u)
        y, _ = self.split(u)
        order = 6 if self.continuous and self.model.p == 4 else 4
        entropy = -math.factorial(order - 2) * (y ** (1 - order) + (1 - y) ** (1 - order))
        c = -(beta * self.interaction(u, order) + entropy) / math.factorial(order)
        return u, SpecialPoint(
            beta, self.field_at(u, beta), self.field(u), order, c / self.gain**order
        )

    @cached_property
    def special_points(self) -> list[tuple[float, SpecialPoint]]:
        u, point = self.special
        if self.continuous or self.model.q > 2:
            return [(u, point)]
        beta = -point.beta if self.odd else point.beta
        return [(u, point), (-u, point._replace(beta=beta, h=-point.h, center=self.field(-u)))]

    @cached_property
    def critical_beta(self) -> float:
        """The least beta at which, for h = 0, an ordered phase ties with the uniform one."""
        if self.continuous:
            return self.special[1].beta

        def tie(u: float) -> float:
            return (self.entropy(0) - self.entropy(u)) / (self.interaction(u) - self.interaction(0))

        # The tie lies past the special point, and where u = beta U' with beta under 2 log q.
        grid = np.linspace(self.special[0], 4 * self.model.p * math.log(self.model.q), 400)
        best = int(np.argmin([tie(u) for u in grid]))
        bounds = grid[max(best - 1, 0)], grid[min(best + 1, 399)]
        return float(
            minimize_scalar(tie, bounds=bounds, method="bounded", options={"xatol": 1e-10}).fun
        )

    def coexisting_field(self, beta: float) -> float:
        """Return the h at which the last two branches tie, for beta past the special point."""
        branches = self.rising(beta)
        if len(branches) < 2:
            return self.special[1].h
        low, high = branches[-2:]

        def lead(h: float) -> float:
            # At the very end of a branch, rounding can lose its maximum.
            ends = [self.maximum(low, beta, h), self.maximum(high, beta, h)]
            first, second = (end if u is None else u for u, end in zip(ends, (low[1], high[0])))
            return self.value_at(second, beta, h) - self.value_at(first, beta, h)

        least = self.field_at(high[0], beta)
        most = self.field_at(low[1], beta)
        least = max(least, self.field_at(low[0], beta)) if low[0] > -np.inf else least
        if not lead(least) < 0 < lead(most):
            return (least + most) / 2
        return brentq(lead, least, most, xtol=1e-15)


TOLERANCE = 1e-9


@dataclass(frozen=True)
class Phases:
    """The phases at one (beta, h), ordered by T_h.

    Attributes
    ----------
    kind : str
        "regular", "special", "symmetric" or "first-order".
    order : int or None
        2, or at a special point 4 or 6; None on a continuous border at h < 0 (no limit is known).
    maximizers : ndarray
        The magnetization of each phase: m, or the shares of the colours.
    weights : ndarray
        The limiting probability of each phase.
    covariances : ndarray
        Of sqrt(n) times the magnetization, in each phase; NaN at a special point.
    statistics, information : ndarray
        For each phase (T_beta, T_h), and the information of one unit about (beta, h).
    free_energy : float
        The limit of log Z / n.
    """

    kind: str
    order: int | None
    maximizers: Array
    weights: Array
    covariances: Array
    statistics: Array
    information: Array
    free_energy: float
    shares: Array
    special: SpecialPoint | None = None


def free_energy(model: Family, x: Array, beta: float, h: float) -> Array:
    return model.statistics_of_shares(x) @ [beta, h] + entr(x).sum(axis=-1)


def fluctuation(model: Family, x: Array, beta: float) -> tuple[Array, Array]:
    """Return the covariance of the shares around x, and the curvatures that it inverts.

    They are scaled by sqrt(x), so that a share of 0 does no harm.
    """
    major = int(np.argmax(x))
    bends = 1 - beta * x * model.curvatures(x)
    minor = np.arange(model.q) != major
    root = np.sqrt(x[minor])
    curvatures, axes = np.linalg.eigh(
        np.diag(bends[minor]) + bends[major] / x[major] * np.outer(root, root)
    )
    basis = np.zeros((model.q, model.q - 1))
    basis[minor] = root[:, None] * axes
    basis[major] = -basis.sum(axis=0)
    with np.errstate(all="ignore"):
        return basis / curvatures @ basis.T, curvatures


def information(model: Family, x: Array, cov: Array) -> Array:
    """Return one unit's Fisher information about beta and about h, by the delta method.

    `cov` is the covariance of the shares around x.
    """
    slopes = model.gradients(x)
    slopes = slopes - slopes[:, [np.argmax(x)]]  # exactly 0 for beta at the uniform phase
    return ((slopes @ cov) * slopes).sum(axis=1)


def off_line(model: Family, beta: float, h: float, steps: int = 200_000) -> Array:
    """Return the Potts maximum (y, a, b, ..., b) that is reached from the second colour's corner.

    It is found by fixed-point iteration of the mean-field equations.
    """
    p = model.p
    others = model.q - 2
    y = 0.0
    a = 1.0
    b = 0.0
    for _ in range(steps):
        lead = beta * p * a ** (p - 1)
        y = math.exp(min(beta * p * y ** (p - 1) + h - lead, 700))
        b = math.exp(beta * p * b ** (p - 1) - lead)
        total = y + 1 + others * b
        before = a
        y = y / total
        a = 1 / total
        b = b / total
        if abs(a - before) < 1e-16:
            break
    return np.array([y, a, *[b] * others])


def _candidates(line: Line, beta: float, h: float, tol: float) -> list[Array]:
    """Return the shares at each local maximum of the free energy that could be the global one."""
    model = line.model
    roots = [line.maximum(branch, beta, h) for branch in line.rising(beta)]
    stationary = [line.shares(0.0 if abs(u) < 1e-13 else u) for u in roots if u is not None]
    if model.q == 2 or beta <= 0 or h > tol:
        return stationary
    # For h <= 0 one of the other colours can pull ahead of its equals.
    x = off_line(model, beta, h)
    stable = [s for s in stationary if fluctuation(model, s, beta)[1][0] > -tol]
    gain = free_energy(model, x, beta, h) - max(
        (free_energy(model, s, beta, h) for s in stable), default=-np.inf
    )
    if x[1] - x[2] < 0.01 and gain < 1e-14:
        return stable
    return stable + [np.r_[x[0], np.roll(x[1:], shift)] for shift in range(model.q - 1)]


def find_phases(line: Line, beta: float, h: float, tol: float = TOLERANCE) -> Phases:
    """Return the global maximizers of the free energy at (beta, h), and classify the point."""
    model = line.model
    special = next(
        ((u, s) for u, s in line.special_points if math.hypot(s.beta - beta, s.h - h) <= tol), None
    )
    shares = np.array([line.shares(special[0])] if special else _candidates(line, beta, h, tol))
    statistics = model.statistics_of_shares(shares)
    energies = free_energy(model, shares, beta, h)
    # A move of tol in the parameters changes the gap between two phases by this much.
    reach = tol * np.linalg.norm(statistics - statistics[energies.argmax()], axis=1)
    tied = np.flatnonzero(energies.max() - energies <= reach + 2e-15 * (1 + abs(beta) + abs(h)))
    tied = tied[np.argsort(statistics[tied, 1], kind="stable")]
    shares = shares[tied]
    statistics = statistics[tied]

    covs, curvatures = map(np.array, zip(*(fluctuation(model, x, beta) for x in shares)))
    order: Any = (
        special[1].order if special else None if curvatures.min() < tol and len(shares) == 1 else 2
    )
    weights = np.ones(len(shares))
    if order == 2:
        # By Laplace's method, a phase's weight goes as the inverse root of its Hessian's
        # determinant.
        weights = (curvatures.prod(axis=1) * shares.max(axis=1)) ** -0.5
    else:
        covs = np.full_like(covs, np.nan)
    images = np.allclose(np.sort(shares), np.sort(shares[0]), 0, 1e-6) and not line.odd
    kind = (
        "special"
        if order != 2
        else "regular"
        if len(shares) == 1
        else "symmetric"
        if images
        else "first-order"
    )
    return Phases(
        kind=kind,
        order=order,
        maximizers=model.magnetization_of_shares(shares),
        weights=weights / weights.sum(),
        covariances=4 * covs[:, 1, 1] if line.spins else covs,
        statistics=statistics,
        information=np.array([information(model, x, cov) for x, cov in zip(shares, covs)]),
        free_energy=float(energies.max()),
        shares=shares,
        special=special[1] if special else None,
    )
