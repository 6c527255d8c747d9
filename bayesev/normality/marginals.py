"""One quantity at a time against its approximation, and the energy test of them all."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.special import hyp1f1, logit, ndtr, ndtri, poch

from bayesev.core.arrays import Array, of_sorted, tails

COLUMNS = [
    *("median", "lower", "upper", "laplace", "laplace_lower", "laplace_upper"),
    *("shift", "spread", "skew", "cdf_gap", "mass_below", "mass_above"),
]
_COLUMNS = pd.Index(COLUMNS)
# Of the curve of quantiles; in normal scores.
_KNOTS = 25
_REACH = 3.0
# Stand for draws that have underflowed or overflowed.
_SMALLEST = 1e-307
_LARGEST = 1e307


class Quantity(NamedTuple):
    """One number: its draws over (chain, draw), and its distribution under q.

    That is the normal with `mean` and `sd`, unless `pushed` has q's own draws of it, in order.
    """

    draws: Array
    mean: float
    sd: float
    pushed: Array | None = None

    def approximate(self, probabilities: Array) -> Array:
        """Its quantiles under q."""
        if self.pushed is None:
            return self.mean + self.sd * ndtri(probabilities)
        return of_sorted(self.pushed, probabilities)


def pushed_through(draws: Array, approximate: Array) -> Quantity | None:
    """Pair a quantity's posterior draws with q's. Return None if it does not vary under q."""
    # A very wide q overflows, and to drop those draws would move all of its quantiles.
    ordered = np.sort(approximate[~np.isnan(approximate)], axis=None)
    if len(ordered) < 2:
        return None
    finite = ordered.astype(float).clip(-_LARGEST, _LARGEST)
    left, middle, right = of_sorted(finite, ndtr(np.array([-1, 0, 1])))
    varies = right - left > 1e-11 * abs(middle) and finite[-1] - finite[0] > 1e-300
    return Quantity(draws, middle, (right - left) / 2, ordered) if varies else None


def _link(ordered: Array, pushed: Array) -> Callable[[Array], Array]:
    """Return a scale on which q's quantiles run straight, to carry them on beyond its draws.

    Draws of a very wide q are rounded to the ends of their range, where the posterior's are not.
    """
    if ordered[0] <= 0 or pushed[0] < 0:
        return lambda values: values.astype(float).clip(-_LARGEST, _LARGEST)
    if ordered[-1] < 1 and pushed[-1] <= 1:
        return lambda values: logit(values.astype(float).clip(_SMALLEST, np.nextafter(1, 0)))
    return lambda values: np.log(values.astype(float).clip(_SMALLEST, _LARGEST))


def standardized(quantity: Quantity, ordered: Array | None = None) -> Array:
    """Return the sorted posterior draws as normal scores under q, Phi^-1(F_q(draw)).

    Where q is known by its draws, F_q is interpolated between their quantiles, and continued as a
    line beyond them.
    """
    ordered = np.sort(quantity.draws, axis=None) if ordered is None else ordered
    with np.errstate(all="ignore"):
        if (pushed := quantity.pushed) is None:
            return (ordered - quantity.mean) / quantity.sd
        scores = np.linspace(-1, 1, _KNOTS) * min(_REACH, -ndtri(min(2 / len(pushed), 0.2)))
        link = _link(ordered, pushed)
        knots = link(of_sorted(pushed, ndtr(scores)))
        x = link(ordered)
        lower_slope, upper_slope = (
            scores[-1] / max(abs(end - knots[_KNOTS // 2]), 1e-300) for end in knots[[0, -1]]
        )
        beyond = (
            np.minimum(x - knots[0], 0) * lower_slope + np.maximum(x - knots[-1], 0) * upper_slope
        )
        return np.interp(x, knots, scores) + beyond


def cdf_gap(z: Array) -> float:
    """Return the Kolmogorov distance of ordered values from the standard normal."""
    return float(np.abs(ndtr(z) - (np.arange(len(z)) + 0.5) / len(z)).max() + 0.5 / len(z))


def highest_density(draws: Array, probability: float) -> tuple[float, float]:
    """Return the shortest interval that holds this share of the draws."""
    ordered = np.sort(draws, axis=None)
    held = min(int(np.ceil(probability * len(ordered))), len(ordered) - 1)
    start = np.argmin(ordered[held:] - ordered[: len(ordered) - held])
    return float(ordered[start]), float(ordered[start + held])


def table(quantities: Mapping[str, Quantity], ci_prob: float, ci_kind: str) -> pd.DataFrame:
    """Tabulate each quantity's posterior beside its approximation.

    Built on quantiles throughout, since a return level has no moments.
    """
    probabilities = np.r_[tails(ci_prob), ndtr(-1), ndtr(1)]
    rows = []
    for quantity in quantities.values():
        ordered = np.sort(quantity.draws, axis=None)
        z = standardized(quantity, ordered)
        lower, median, upper = of_sorted(ordered, probabilities[:3])
        ends = highest_density(ordered, ci_prob) if ci_kind == "hdi" else (lower, upper)
        approximate = quantity.approximate(probabilities[[1, 0, 2]])
        _, shift, _, left, right = of_sorted(z, probabilities)
        with np.errstate(all="ignore"):
            shape = shift, (right - left) / 2, (upper + lower - 2 * median) / (upper - lower)
        outside = np.mean(ordered < approximate[1]), np.mean(ordered > approximate[2])
        rows.append([median, *ends, *approximate, *shape, cdf_gap(z), *outside])
    return pd.DataFrame(np.reshape(rows, (-1, len(COLUMNS))), list(quantities), _COLUMNS.copy())


def folded(quantities: Mapping[str, Quantity]) -> dict[str, Quantity]:
    """Drop the quantities that repeat an earlier one, as half of a correlation matrix does."""
    seen: dict[tuple[str, ...], str] = {}
    for name, quantity in quantities.items():
        seen.setdefault(
            tuple(f"{x:.9e}" for x in quantity.draws.flat[:: quantity.draws.size // 6 + 1]), name
        )
    return {name: quantities[name] for name in seen.values()}


MAX_DRAWS = 1000
_ENOUGH = 10  # null statistics above ours, after which more simulation would change nothing
_POOL = 2000


class EnergyTest(NamedTuple):
    statistic: float
    p_value: float
    draws: int


def _to_normal(squares: Array, k: int) -> Array:
    """E|a - Z| for a standard normal Z in k dimensions, given |a|^2."""
    return np.sqrt(2) * poch(k / 2, 0.5) * hyp1f1(-0.5, k / 2, -squares / 2)


def statistic(points: Array) -> float:
    """n times the energy distance between n points and the standard normal distribution."""
    n, k = points.shape
    squares = (points**2).sum(axis=1)
    ones = np.ones(n, points.dtype)
    # |a - b|^2 as one matrix product, over the upper triangle, in strips that stay in cache.
    left = np.column_stack([-2 * points, squares, ones])
    right = np.vstack([points.T, ones, squares])
    pairs = 0.0
    for start in range(0, n, 100):
        strip = left[start : start + 100] @ right[:, start:]
        np.fill_diagonal(strip, 0)
        np.sqrt(np.abs(strip, out=strip), out=strip)
        pairs += 2 * float(strip.sum()) - float(strip[:, :100].sum())
    return float(
        2 * _to_normal(squares.astype(float), k).sum() - 2 * n * poch(k / 2, 0.5) - pairs / n
    )


def standardize(points: Array) -> Array:
    """Whiten the points by their own mean and covariance."""
    centered = points - points.mean(axis=0)
    root = np.linalg.cholesky(centered.T @ centered / (len(points) - 1))
    return solve_triangular(root, centered.T, lower=True, check_finite=False).T


@lru_cache(maxsize=4096)
def _null(n: int, k: int, fitted: bool, replicate: int) -> float:
    """Return the statistic of one simulated normal sample, which `replicate` seeds."""
    points = np.random.default_rng([replicate, n, k]).standard_normal((n, k), dtype=np.float32)
    return statistic(standardize(points) if fitted else points)


def energy_test(points: Array, fitted: bool) -> EnergyTest:
    """Test independent points against the standard normal or, if `fitted`, against any normal.

    The p-value is Besag and Clifford's sequential one, which stops early if it is large.
    """
    n, k = points.shape
    if fitted and n < 2 * k + 10:
        return EnergyTest(np.nan, np.nan, n)
    points = np.clip(points, -1e6, 1e6)
    try:
        observed = statistic(standardize(points) if fitted else points)
    except np.linalg.LinAlgError:
        return EnergyTest(np.nan, np.nan, n)
    # From this size on, 2,000 replicates cannot tell the null distribution from 1,000 points'.
    size = min(n, max(200, 80 * k))
    # So the least p-value is 0.01.
    above = 0
    most = 99
    # One set of replicates for all data would put its own luck into every test's level.
    first = int(observed * 1e6)
    for replicate in range(1, most + 1):
        above += _null(size, k, fitted, (first + replicate) % _POOL) >= observed
        if above == _ENOUGH:
            return EnergyTest(observed, above / replicate, n)
    return EnergyTest(observed, (above + 1) / (most + 1), n)


def thinned(draws: Array, effective_size: float) -> Array:
    """Return at most 1,000 nearly independent rows of (chain, draw, parameter)."""
    total = draws.shape[0] * draws.shape[1]
    # A step of one autocorrelation time still leaves a correlation of 0.14; two leave 0.02.
    step = int(max(np.ceil(2 * total / effective_size - 1), total // MAX_DRAWS, 1))
    return draws.reshape(total, -1)[::step][:MAX_DRAWS]
