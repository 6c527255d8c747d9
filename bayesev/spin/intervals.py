"""Confidence sets for one parameter from one realisation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from bayesev.spin.free_energy import Line
from bayesev.spin.likelihood import Likelihood, increasing_root, line_through, placed
from bayesev.spin.limits import estimator_limit
from bayesev.spin.phases import find_phases, fluctuation, information
from bayesev.spin.transitions import critical_values
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError

METHODS = ("exact", "wald", "union", "two-step")


@dataclass(frozen=True)
class ConfidenceSet:
    """Intervals and single points. It unpacks to its lowest and highest value, and takes `in`."""

    pieces: tuple[tuple[float, float], ...]

    def __iter__(self) -> Iterator[float]:
        return iter((min(low for low, _ in self.pieces), max(high for _, high in self.pieces)))

    def __contains__(self, value: float) -> bool:
        return any(low - 1e-12 <= value <= high + 1e-12 for low, high in self.pieces)


def confidence_set(
    line: Line, likelihood: Likelihood, which: int, point: Array, level: float, method: str
) -> ConfidenceSet:
    """Return the confidence set for beta (`which` = 0) or h (1), the other being as in `point`.

    "union" adds the critical values to Wald's interval. "two-step" first tests the nearest critical
    value, and returns it alone if it is not rejected.
    """
    if method not in METHODS:
        raise InputError(f"the method is one of {', '.join(METHODS)}, not {method!r}")
    if likelihood.groups.weights.sum() != 1:
        raise InputError("these intervals are for one realisation: for groups use the exact fits")
    tail, n = (1 - level) / 2, int(likelihood.units)
    if method == "exact":
        return ConfidenceSet((_exact(likelihood, which, point, tail),))
    estimate = likelihood.mle(which, point)
    critical = [] if method == "wald" else critical_values(line, which, point)
    if method == "two-step" and critical:
        nearest = min(critical, key=lambda value: abs(value - estimate))
        beta, h = placed(point, which, nearest)
        law = estimator_limit(line, find_phases(line, beta, h), which, beta)
        low, high = law.ppf([tail, 1 - tail])
        if low <= n**law.rate * (estimate - nearest) <= high:
            return ConfidenceSet(((nearest, nearest),))
    low, high = _wald(likelihood, which, placed(point, which, estimate), tail)
    extra = [(value, value) for value in critical if method == "union" and not low <= value <= high]
    return ConfidenceSet(((low, high), *extra))


def _exact(likelihood: Likelihood, which: int, point: Array, tail: float) -> tuple[float, float]:
    """Return the interval that inverts the exact test, with probability `tail` on each side."""
    n, observed = int(likelihood.units), likelihood.statistics[0, which]
    open_ = [direction[which] for direction in likelihood.escapes(line_through(point, which))]
    ends, start = [], likelihood.guess(which, point)
    for side in (-1, 1):

        def excess(value: float, side: int = side) -> float:
            beta, h = placed(point, which, value)
            chance = likelihood.model.tails(which, n, beta, h, observed)[side < 0]
            # On the normal scale the tail is nearly a line, so the root takes few steps.
            return side * (ndtri(tail) - ndtri(np.clip(chance, 1e-15, 1 - 1e-15)))

        ends.append(
            side * np.inf if side in open_ else increasing_root(excess, start, 2 / n**0.5, 1e-5 / n)
        )
        start = ends[-1] if np.isfinite(ends[-1]) else start
    return ends[0], ends[1]


def _wald(likelihood: Likelihood, which: int, estimate: Array, tail: float) -> tuple[float, float]:
    """Return Wald's interval, from the large-size information at the observed shares."""
    model, x = likelihood.model, likelihood.groups.counts[0] / likelihood.units
    if not np.isfinite(estimate).all():
        raise InputError("the Wald interval is undefined, as the estimate is infinite: use 'exact'")
    v = information(model, x, fluctuation(model, x, estimate[0])[0])[which]
    if not 0 < v < np.inf:
        raise InputError(
            "the Wald interval is undefined, as the information is not positive: use 'exact'"
        )
    reach = -ndtri(tail) / np.sqrt(likelihood.units * v)
    return float(estimate[which] - reach), float(estimate[which] + reach)
