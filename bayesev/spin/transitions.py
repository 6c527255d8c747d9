"""Where in the (beta, h) plane the phases change, and how much of a posterior lies there."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from bayesev.core.arrays import Array
from bayesev.spin.phases import TOLERANCE, Line, SpecialPoint, free_energy, off_line

_FAR_FIELD = -40.0  # past it the first colour is empty to the last digit
_WIDEST = 0.2  # of the critical beta: no point further from a transition is near it


@dataclass(frozen=True)
class PhaseDiagram:
    """Curves as (kind, rows of (beta, h)), and the special points.

    The kinds are "first-order", "symmetric", and for Potts at h < 0 the "border" of the region of
    symmetric coexistence.
    """

    curves: list[tuple[str, Array]]
    special_points: list[SpecialPoint]


def first_order_field(line: Line, beta: float) -> float:
    """h on the curve that starts at the special point with h > 0; NaN where there is none."""
    start = line.special[1]
    end = np.inf if line.odd else line.critical_beta
    if line.continuous or not start.beta - TOLERANCE <= beta <= end + TOLERANCE:
        return np.nan
    return 0.0 if abs(beta - line.critical_beta) < 1e-15 else line.coexisting_field(beta)


def border(line: Line, h: float) -> float:
    """Return the Potts beta from which, at h < 0, one of the other colours pulls ahead."""
    model = line.model
    p = line.model.p

    def on_line(beta: float) -> Array:
        u = line.maximum(line.rising(beta)[0], beta, h)
        assert (
            u is not None
        )  # the first branch reaches every h < 0 while the uniform phase is stable
        return line.shares(u)

    def instability(beta: float) -> float:
        return beta * p * (p - 1) * on_line(beta)[-1] ** (p - 1) - 1

    def lead(beta: float) -> float:
        x = off_line(model, beta, h, 1000)
        gap = float(free_energy(model, x, beta, h) - free_energy(model, on_line(beta), beta, h))
        return gap if gap > 1e-14 or x[1] - x[2] > 0.01 else -1e-3  # it fell back onto the line

    end = line.critical_beta
    end = brentq(instability, 0, end, xtol=1e-15) if instability(end) > 0 else end
    # With no tie before the line turns unstable, the new phases grow out of it continuously.
    return brentq(lead, end / 2, end, xtol=1e-13) if lead(end) > 0 else end


def critical_values(line: Line, which: int, point: Array) -> list[float]:
    """Return the values of one parameter, the other being as in `point`, at which the phases
    change.
    """
    beta, h = point
    if line.odd:  # (beta, h) and (-beta, -h) are mirror images
        crossings = [
            sign * value
            for sign in (1, -1)
            for value in _one_side(line, which, sign * beta, sign * h)
        ]
    elif line.model.q == 2:
        crossings = _one_side(line, which, beta, abs(h))
        crossings += [-value for value in crossings] * which
    else:
        crossings = _one_side(line, which, beta, h) + _negative_field(line, which, beta, h)
    return sorted({float(value) + 0.0 for value in crossings})


def _one_side(line: Line, which: int, beta: float, h: float) -> list[float]:
    start = line.special[1]
    critical = line.critical_beta
    if which == 1:
        if beta >= critical - TOLERANCE and not line.odd:
            return [0.0]
        return [] if np.isnan(field := first_order_field(line, beta)) else [field]
    if abs(h) <= 1e-15 or abs(h - start.h) <= TOLERANCE:
        return [critical if abs(h) <= 1e-15 else start.beta]
    if h > start.h or (h < 0 and not line.odd):
        return []
    end = critical
    while h < 0 and line.coexisting_field(end) > h:
        end *= 2
    return [brentq(lambda value: first_order_field(line, value) - h, start.beta, end, xtol=1e-15)]


def _negative_field(line: Line, which: int, beta: float, h: float) -> list[float]:
    if which == 0:
        return [border(line, h)] if h < -1e-15 else []
    if not border(line, _FAR_FIELD) < beta < border(line, -1e-12):
        return []
    return [brentq(lambda field: border(line, field) - beta, _FAR_FIELD, -1e-12, xtol=1e-13)]


def phase_diagram(
    line: Line, beta_max: float, h_min: float, detail: Array | None = None
) -> PhaseDiagram:
    """Return the curves, with further vertices level with any rows (beta, h) of `detail`."""
    more_betas, more_fields = np.empty((2, 0)) if detail is None else detail.T
    start = line.special[1]
    critical = line.critical_beta
    beta_max = max(beta_max, critical)
    curves = []
    if not line.continuous:
        betas = np.linspace(start.beta, critical, 25)
        betas = np.r_[betas, np.linspace(critical, beta_max, 16)[1:]] if line.odd else betas
        more_betas = np.abs(more_betas)
        betas = np.union1d(betas, more_betas[(more_betas > betas[0]) & (more_betas < betas[-1])])
        curve = np.column_stack([betas, [first_order_field(line, beta) for beta in betas]])
        curves.append(("first-order", curve))
        if line.model.q == 2:
            curves.append(("first-order", curve * [-1 if line.odd else 1, -1]))
    if not line.odd:
        curves.append(("symmetric", np.array([[critical, 0.0], [beta_max, 0.0]])))
    if line.model.q > 2:
        fields = h_min * np.linspace(0, 1, 21)[1:] ** 2
        more_fields = more_fields[(more_fields > h_min) & (more_fields < -1e-9)]
        fields = np.union1d(fields, more_fields)[::-1]
        curves.append(
            ("border", np.array([[critical, 0.0], *([border(line, h), h] for h in fields)]))
        )
    return PhaseDiagram(curves, [point for _, point in line.special_points])


def posterior_at_transition(line: Line, draws: Array, n: int) -> tuple[Array, float]:
    """Return the transition nearest the median, and the share of draws near or beyond any.

    `draws` has rows (beta, h), in which a known parameter is repeated, and `n` is the size of the
    groups. A draw is beyond a transition if one lies between it and the median.
    """
    median = np.median(draws, axis=0)
    covariance = np.cov(draws.T, bias=True)
    starts, ends = _segments(line, draws)
    # Distances are in posterior standard deviations. The floor gives a known parameter one too.
    variances, axes = np.linalg.eigh(covariance)
    scaling = axes / np.sqrt(np.maximum(variances, 0) + 1 / n**2)
    fractions, distances = _project(median[None] @ scaling, starts @ scaling, ends @ scaling)
    best = distances.argmin()
    nearest = starts[best] + fractions[0, best] * (ends[best] - starts[best])

    scaling = _neighbourhood(line, nearest, covariance, n)
    reached = 0
    for batch in np.array_split(draws, len(draws) // 5000 + 1):
        is_near = _project(batch @ scaling, starts @ scaling, ends @ scaling)[1] <= 1
        reached += int((is_near | _crosses(median, batch, starts, ends)).any(axis=1).sum())
    return nearest + 0.0, reached / len(draws)


def _segments(line: Line, draws: Array) -> tuple[Array, Array]:
    """Return the ends of straight pieces of the transition curves, which are short by the draws."""
    detail = np.quantile(draws, [0.001, 0.05, 0.25, 0.5, 0.75, 0.95, 0.999], axis=0)
    beta_max = 2 * max(line.critical_beta, np.abs(detail[:, 0]).max())
    h_min = np.clip(2 * detail[0, 1], _FAR_FIELD, -3.0)
    curves = [curve for _, curve in phase_diagram(line, beta_max, h_min, detail).curves]
    return np.vstack([curve[:-1] for curve in curves]), np.vstack([curve[1:] for curve in curves])


def _neighbourhood(line: Line, transition: Array, covariance: Array, n: int) -> Array:
    """Return the matrix that scales a step from a transition to under 1 if it stays near it.

    The finite-size width is half the standard error that one group gives there. The posterior's
    spread is added, since a first-order transition cuts a posterior off within a width that holds
    almost none of it. The sum is capped, or a vague posterior would be near everything.
    """
    precisions, axes = np.linalg.eigh(line.model.log_partition_hessian(n, *transition))
    finite_size = axes / (4 * np.maximum(precisions, 1e-2)) @ axes.T
    variances, axes = np.linalg.eigh(finite_size + covariance)
    return axes / np.sqrt(np.clip(variances, 1e-20, (_WIDEST * line.critical_beta) ** 2))


def _project(points: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
    """Return how far along each segment each point's closest point is, and its distance."""
    steps = ends - starts
    offsets = points[:, None] - starts
    lengths = np.maximum((steps**2).sum(axis=-1), 1e-300)
    fractions = np.clip((offsets * steps).sum(axis=-1) / lengths, 0, 1)
    return fractions, np.linalg.norm(offsets - fractions[..., None] * steps, axis=-1)


def _crosses(origin: Array, points: Array, starts: Array, ends: Array) -> Array:
    """Return whether the straight path from `origin` to each point crosses each segment."""

    def side(first: Array, second: Array, point: Array) -> Array:
        step = second - first
        offset = point - first
        return np.sign(step[..., 0] * offset[..., 1] - step[..., 1] * offset[..., 0])

    points = points[:, None]
    return (side(starts, ends, origin) * side(starts, ends, points) < 0) & (
        side(origin, points, starts) != side(origin, points, ends)
    )
