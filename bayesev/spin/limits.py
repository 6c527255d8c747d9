"""The limiting and the exact distribution of the maximum-likelihood estimate.

`which` is the estimated parameter: 0 for beta and 1 for h. T is its sufficient statistic.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtr, gammainc, ndtr, ndtri, softmax

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.spin.family import Family
from bayesev.spin.likelihood import Likelihood, increasing_root, line_through, placed
from bayesev.spin.phases import Line, Phases, find_phases, fluctuation, information
from bayesev.spin.transitions import critical_values


@dataclass(frozen=True)
class EstimatorLaw:
    """A distribution on the extended line, with SciPy's names for its methods.

    Attributes
    ----------
    rate : float
        It is the distribution of n^rate (estimate - truth).
    atoms : dict
        The mass at single values, -inf and inf among them.
    unscaled : EstimatorLaw or None
        Where beta cannot be estimated, the limiting distribution of estimate - truth itself.
    """

    rate: float
    _cdf: Callable[[Array], Array]
    atoms: dict[float, float]
    unscaled: "EstimatorLaw | None" = None

    def cdf(self, t: Any) -> Array:
        """Return the probability of at most t, with the mass at -inf."""
        t = np.asarray(t, dtype=float)
        values = self._cdf(np.where(np.isinf(t), 0, t))
        return np.where(t == np.inf, 1, np.where(t == -np.inf, self.atoms.get(-np.inf, 0), values))[
            ()
        ]

    def ppf(self, probability: Any) -> Array:
        """Return the least t whose cdf reaches the probability."""
        target = np.asarray(probability, dtype=float)
        if not np.all((target > 0) & (target < 1)):
            raise InputError("a probability must lie between 0 and 1")
        # Bisect in asinh(t), which covers every scale of t.
        low = np.full(target.shape, -50.0)
        high = np.full(target.shape, 50.0)
        for _ in range(50):
            middle = (low + high) / 2
            reached = self.cdf(np.sinh(middle)) >= target
            low = np.where(reached, low, middle)
            high = np.where(reached, middle, high)
        quantiles = np.sinh(high)
        for value, mass in self.atoms.items():
            top = self.cdf(value)
            quantiles = np.where((top - mass < target) & (target <= top), value, quantiles)
        return quantiles[()]

    def rvs(self, size: Any = None, random_seed: Any = None) -> Array:
        return self.ppf(np.random.default_rng(random_seed).uniform(1e-300, 1, size))


def require_known_law(phases: Phases) -> None:
    if phases.order is None:
        raise InputError("no limit law is known on the continuous border of the region h < 0")


def estimator_limit(line: Line, phases: Phases, which: int, beta: float) -> EstimatorLaw:
    require_known_law(phases)
    return (
        _at_special(line, phases, which) if phases.special else _mixture(line, phases, which, beta)
    )


def _mixture(line: Line, phases: Phases, which: int, beta: float) -> EstimatorLaw:
    """Return the estimate's limiting distribution away from a special point.

    It mixes half-normals, from the phases with the lowest and highest statistic, with an atom at 0.
    A phase without information sends its mass to infinity instead.
    """
    values = phases.statistics[:, which]
    information = phases.information[:, which]
    lowest = values < values.min() + 1e-7
    highest = values > values.max() - 1e-7
    lowest_weight = float(phases.weights[lowest].sum())
    highest_weight = float(phases.weights[highest].sum())
    lowest_information = information[lowest][0]
    highest_information = information[highest][0]
    gamma = _uniform_share(line)

    def side(t: Array, v: float) -> Array:
        return ndtr(t * np.sqrt(v)) if v > 0 else np.full(t.shape, gamma)

    def cdf(t: Array) -> Array:
        return np.where(
            t < 0,
            lowest_weight * side(t, lowest_information),
            1 - highest_weight + highest_weight * side(t, highest_information),
        )

    start, end = (0.5 if v > 0 else gamma for v in (lowest_information, highest_information))
    atoms = {
        -np.inf: lowest_weight * gamma * (lowest_information == 0),
        0.0: 1 - highest_weight * (1 - end) - lowest_weight * start,
        np.inf: highest_weight * (1 - gamma) * (highest_information == 0),
    }
    lone = len(values) == 1 and lowest_information == 0
    atoms = {value: float(mass) for value, mass in atoms.items() if mass > 1e-14}
    return EstimatorLaw(0.5, cdf, atoms, _unscaled(line, beta, gamma) if lone else None)


def _uniform_share(line: Line) -> float:
    """Return the limit of P(T_beta <= its mean) in the uniform phase."""
    freedom = line.model.q - 1
    if not line.spins:
        return float(chdtr(freedom, freedom))
    moment = np.prod(np.arange(1.0, line.model.p, 2))  # of a standard normal
    return 0.5 if line.odd else float(chdtr(1, moment ** (2 / line.model.p)))


def _unscaled(line: Line, beta: float, gamma: float) -> EstimatorLaw:
    """Return the limiting distribution of estimate - beta where the estimate is inconsistent.

    That is in the uniform phase. `gamma` is the value of `_uniform_share`.
    """
    critical = line.critical_beta - beta
    freedom = line.model.q - 1
    if line.spins and line.model.p > 2:
        least = -line.critical_beta - beta if line.odd else -np.inf
        atoms = {least: gamma, critical: 1 - gamma}
        return EstimatorLaw(
            0, lambda t: gamma * (t >= least) + (1 - gamma) * (t >= critical), atoms
        )
    room = 1 / line.pull(0.0) - beta  # to where the uniform phase turns unstable

    def continuous(t: Any) -> Array:
        return chdtr(freedom, freedom * room / np.maximum(room - t, 1e-300))

    atoms = {} if line.continuous else {critical: float(1 - continuous(critical))}
    return EstimatorLaw(0, lambda t: np.where(t < critical, continuous(t), 1.0), atoms)


def _at_special(line: Line, phases: Phases, which: int) -> EstimatorLaw:
    """Return the estimate's limiting distribution at a special point, by quadrature.

    T - T* is about g Y^j, and Y has a density proportional to exp(-c Y^k + t g Y^j). The cdf at t
    is the probability, at t = 0, that Y^j is at most its mean under t.
    """
    assert phases.special
    k = phases.special.order
    c = phases.special.c
    j = 2 if which == 0 and line.continuous else 1
    g = 1.0 if which else abs(line.interaction(line.special[0], j)) / (j * line.gain**j)

    def cdf(t: Array) -> Array:
        # In units where c = 1. Past a tilt of 300 the probability is 1 (or 0) to the last digit.
        tilt = np.clip(t * g * c ** (-j / k), -300 if j == 1 else -np.inf, 300)[..., None]
        reach = np.abs(tilt) ** (1 / (k - j)) + 3
        reach = np.where((j == 2) & (tilt < 0), 7 / np.sqrt(np.abs(tilt) + 5), reach)
        y = reach * np.linspace(-1, 1, 201)
        power = y if j == 1 else y * y
        mean = (softmax(tilt * power - (y * y) ** (k // 2), axis=-1) * power).sum(axis=-1)
        within = gammainc(1 / k, np.abs(mean) ** (k / j))
        return within if j == 2 else (1 + np.sign(mean) * within) / 2

    return EstimatorLaw(1 - j / k, cdf, {})


def exact_law(model: Family, which: int, n: int, point: Array, rate: float) -> EstimatorLaw:
    """Return the exact distribution of n^rate (estimate - truth), the truth being `point`.

    The estimate is at most u exactly when the statistic is at most its mean under u.
    """
    field, least, most = model.attainable(n := model.read_size(n), np.arange(n + 1))
    ends = (field[0], field[-1]) if which else (least.min(), most.max())
    if np.isclose(*ends, rtol=1e-14, atol=0):
        raise InputError("beta has no estimate: with so few units its statistic is constant")
    beta, h = point
    atoms = {
        -np.inf: model.tails(which, n, beta, h, ends[0])[0],
        np.inf: model.tails(which, n, beta, h, ends[1])[1],
    }

    def cdf(t: float) -> float:
        mean = (
            model.log_partition_gradient(n, *placed(point, which, point[which] + t / n**rate))[
                which
            ]
            / n
        )
        return float(
            np.clip(model.tails(which, n, beta, h, mean)[0], atoms[-np.inf], 1 - atoms[np.inf])
        )

    return EstimatorLaw(rate, np.vectorize(cdf, otypes=[float]), atoms)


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
    tail = (1 - level) / 2
    n = int(likelihood.units)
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
    n = int(likelihood.units)
    observed = likelihood.statistics[0, which]
    open_ = [direction[which] for direction in likelihood.escapes(line_through(point, which))]
    ends = []
    start = likelihood.guess(which, point)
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
    x = likelihood.groups.counts[0] / likelihood.units
    if not np.isfinite(estimate).all():
        raise InputError("the Wald interval is undefined, as the estimate is infinite: use 'exact'")
    v = information(likelihood.model, x, fluctuation(likelihood.model, x, estimate[0])[0])[which]
    if not 0 < v < np.inf:
        raise InputError(
            "the Wald interval is undefined, as the information is not positive: use 'exact'"
        )
    reach = -ndtri(tail) / np.sqrt(likelihood.units * v)
    return float(estimate[which] - reach), float(estimate[which] + reach)
