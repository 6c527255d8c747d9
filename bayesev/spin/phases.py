"""The free energy's global maximizers, and the kind of point that they make."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr

from bayesev.spin.family import Family
from bayesev.spin.free_energy import Line, SpecialPoint
from bayesev.utils.arrays import Array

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
    """The covariance of the shares around x, and the curvatures that it inverts.

    They are scaled by sqrt(x), so that a share of 0 does no harm.
    """
    major, bends = int(np.argmax(x)), 1 - beta * x * model.curvatures(x)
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
    """The Potts maximum (y, a, b, ..., b) that is reached from the second colour's corner.

    It is found by fixed-point iteration of the mean-field equations.
    """
    p, others = model.p, model.q - 2
    y, a, b = 0.0, 1.0, 0.0
    for _ in range(steps):
        lead = beta * p * a ** (p - 1)
        y, b = (
            math.exp(min(beta * p * y ** (p - 1) + h - lead, 700)),
            math.exp(beta * p * b ** (p - 1) - lead),
        )
        total, before = y + 1 + others * b, a
        y, a, b = y / total, 1 / total, b / total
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
    x, stable = (
        off_line(model, beta, h),
        [s for s in stationary if fluctuation(model, s, beta)[1][0] > -tol],
    )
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
    statistics, energies = model.statistics_of_shares(shares), free_energy(model, shares, beta, h)
    # A move of tol in the parameters changes the gap between two phases by this much.
    reach = tol * np.linalg.norm(statistics - statistics[energies.argmax()], axis=1)
    tied = np.flatnonzero(energies.max() - energies <= reach + 2e-15 * (1 + abs(beta) + abs(h)))
    tied = tied[np.argsort(statistics[tied, 1], kind="stable")]
    shares, statistics = shares[tied], statistics[tied]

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
