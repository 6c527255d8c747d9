"""Cubic Hermite interpolation. A fit makes some fifty curves, and SciPy's take longer to make."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import exprel, ndtr

from bayesev.core.arrays import Array
from bayesev.core.errors import ImproperPosteriorError, InputError


def slopes_of(x: Array, values: Array) -> Array:
    return np.gradient(values, x, axis=0, edge_order=2)


def _basis(share: Array) -> Array:
    """Return the weights of a cell's two values and two slopes, at these shares of its width."""
    rise = share * share * (3 - 2 * share)
    bulge = share * (1 - share)
    return np.array([1 - rise, rise, bulge * (1 - share), -bulge * share])


class Hermite(NamedTuple):
    """Curves with these values and slopes, over (node, curve), at the rising nodes x."""

    x: Array
    values: Array
    slopes: Array

    def _cells(self) -> Array:
        """Return what `_basis` weighs, over (term, cell, curve)."""
        widths = (self.x[1:] - self.x[:-1])[:, None]
        ends = self.values[:-1], self.values[1:]
        return np.array([*ends, widths * self.slopes[:-1], widths * self.slopes[1:]])

    def subdivided(self, shares: Array) -> tuple[Array, Array]:
        """Return the points at these shares of each cell and the last node, and the first curve."""
        points = self.x[:-1, None] + (self.x[1:] - self.x[:-1])[:, None] * shares
        curve = self._cells()[:, :, 0].T @ _basis(shares)
        return np.append(points, self.x[-1]), np.append(curve, self.values[-1, 0])

    def at_middles(self, cells: Array) -> tuple[Array, Array]:
        """Return the values and the slopes in the middles of these cells."""
        left, right, first, last = self._cells()[:, cells]
        widths = (self.x[cells + 1] - self.x[cells])[:, None]
        slopes = (1.5 * (right - left) - (first + last) / 4) / widths
        return (left + right) / 2 + (first - last) / 8, slopes

    def reader(self, points: Array) -> Callable[[Array], Array]:
        """Return a function that takes a curve's number for each point, and gives its value."""
        cell = np.clip(np.searchsorted(self.x, points) - 1, 0, len(self.x) - 2)
        weights = _basis((points - self.x[cell]) / (self.x[cell + 1] - self.x[cell]))
        terms = self._cells().reshape(4, -1)
        starts = cell * self.values.shape[1]
        return lambda curves: np.einsum("ij,ij->j", terms.take(starts + curves, axis=1), weights)


ZERO = -1e200  # the log of no density
SCORES = np.linspace(-5, 5, 161)
_TOLERANCE = 1e-4
_SPLIT = 24
_MAX_NODES = 3000
# Where they start in a row of a surface's spline.
_QUANTILES = 1
_LOGS = 1 + len(SCORES)
_PROBABILITIES = ndtr(SCORES)
_SHARES = np.arange(_SPLIT) / _SPLIT

type Evaluate = Callable[[float], tuple[Array, float | None]]


@dataclass(frozen=True)
class Axis:
    """A parameter's range, a guess at where its mass lies and how wide, and how far to look."""

    lower: float
    upper: float
    start: float
    step: float
    reach: float


@dataclass(frozen=True)
class Table:
    """A density whose logarithm is a line between the points x."""

    x: Array
    logs: Array
    cdf: Array
    log_mass: float
    error: float
    spline: Hermite  # of all that `evaluate` returned

    def ppf(self, u: Array) -> Array:
        """Return the quantiles at probabilities u, inverting each cell's exponential density."""
        k = np.clip(np.searchsorted(self.cdf, u, "right") - 1, 0, len(self.x) - 2)
        share = (u - self.cdf[k]) / np.diff(self.cdf)[k]
        rise = np.diff(self.logs)[k]
        fall = np.abs(rise) + 1e-300
        with np.errstate(divide="ignore"):
            far = -np.log1p(np.where(rise > 0, 1 - share, share) * np.expm1(-fall)) / fall
        return self.x[k] + np.clip(np.where(rise > 0, 1 - far, far), 0, 1) * np.diff(self.x)[k]

    def logpdf(self, x: Array) -> Array:
        """Beyond the table it stays at the ends' negligible values."""
        return np.interp(x, self.x, self.logs)


def _first_column(predicted: Array, actual: Array) -> float:
    return abs(predicted[0] - actual[0])


def tabulate(
    evaluate: Evaluate,
    log_prior: Callable[[Array], Array],
    axis: Axis,
    miss: Callable[[Array, Array], float] = _first_column,
) -> Table:
    """Return the table of prior x likelihood, by adaptive cubic Hermite interpolation.

    `evaluate` returns the log-likelihood with its slope, or an array that starts with it and None.
    `miss` measures the error of an interpolated array against the true one.

    Each cell is halved until the interpolant has predicted its middle, or its mass is negligible.
    """
    start = float(np.clip(axis.start, axis.lower, axis.upper))
    step = min(axis.step, (axis.upper - axis.lower) / 4)
    nodes = {
        x: evaluate(x) for x in np.clip(start + step * np.arange(-2, 3), axis.lower, axis.upper)
    }
    errors: dict[float, float] = {}  # by the cell's left end, once its middle has been tried
    while len(nodes) < _MAX_NODES:
        x = np.array(sorted(nodes))
        values = np.array([nodes[at][0] for at in x])
        slopes = [nodes[at][1] for at in x]
        is_known = slopes[0] is not None
        spline = Hermite(x, values, np.array(slopes)[:, None] if is_known else slopes_of(x, values))
        fine, logs = spline.subdivided(_SHARES)
        # The prior is read just inside the ends, where it may be zero or infinite.
        inside = fine.copy()
        inside[0] += 1e-6 * (fine[1] - fine[0])
        inside[-1] -= 1e-6 * (fine[-1] - fine[-2])
        logs = np.maximum(logs + log_prior(inside), ZERO)
        rises = logs[1:] - logs[:-1]
        tops = np.maximum(logs[1:], logs[:-1]) + np.log(fine[1:] - fine[:-1])
        highest = tops.max()
        ceilings = np.exp(tops - highest)
        masses = ceilings * exprel(-np.abs(rises))
        total = masses.sum()
        log_total = highest + np.log(total)

        outer_nodes = _extensions(x, logs, log_total, start, step, axis)
        ceilings = np.minimum(ceilings / total, 1).reshape(-1, _SPLIT)
        rises = rises.reshape(-1, _SPLIT)
        bends = np.abs(rises[:, 1:] - rises[:, :-1])
        # A cell whose middle was never tried could hide a thousand times its apparent mass.
        mass_errors = ceilings.sum(axis=1) * [errors.get(at, 1e3) for at in x[:-1].tolist()]
        mass_errors += (
            np.maximum(ceilings[:, 1:], ceilings[:, :-1]) * np.minimum(bends / 12, 1)
        ).sum(axis=1)
        split = (
            (mass_errors > _TOLERANCE)
            & (x[1:] - x[:-1] > 1e-12 * np.abs(x[1:]))
            & (log_total > ZERO / 2)
        )
        if not outer_nodes and not split.any():
            if log_total <= ZERO / 2:
                raise InputError(
                    "the prior is zero wherever it was tried: give its range as bounds"
                )
            cdf = np.append(0, masses.cumsum())
            return Table(
                fine,
                logs - log_total,
                cdf / cdf[-1],
                float(log_total),
                float(mass_errors.sum()),
                spline,
            )
        nodes |= {at: evaluate(at) for at in outer_nodes}
        cells = np.flatnonzero(split)
        ends = x[cells].tolist(), x[cells + 1].tolist()
        for left, right, predicted, its_slope in zip(*ends, *spline.at_middles(cells)):
            middle = (left + right) / 2
            actual, slope = nodes[middle] = evaluate(middle)
            error = miss(predicted, actual)
            # A kink can leave the middle's value right by chance, but not its slope as well.
            error += 0 if slope is None else abs(slope - its_slope[0]) * (right - left) / 8
            errors[left] = errors[middle] = min(error / 8, 1e3)
    raise InputError("the posterior is too irregular to tabulate: give a smoother prior")


def _extensions(
    x: Array, logs: Array, total: float, start: float, step: float, axis: Axis
) -> list[float]:
    """New nodes past each end that still has mass, twice as far out."""
    new_nodes = []
    for end, inner, side in ((0, 1, -1), (-1, -2, 1)):
        distance = max(abs(x[end] - start), step)
        alive = (
            total <= ZERO / 2
            or logs[end] + np.log(distance) > total - 15
            or logs[end] > logs[inner]
        )
        if alive and axis.lower < x[end] < axis.upper:
            if distance < axis.reach:
                new_nodes.append(float(np.clip(x[end] + side * distance, axis.lower, axis.upper)))
            elif total > ZERO / 2:
                raise ImproperPosteriorError(
                    "the posterior is improper: neither the data nor the prior make it fall off. "
                    "Give a proper prior, or bounds"
                )
    return new_nodes


@dataclass(frozen=True)
class Surface:
    """A marginal, whose spline also holds the conditional's quantiles and its log density there."""

    marginal: Table
    error: float

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return draws and their log density: the first parameter, then the second given it.

        The second interpolates the conditional's quantiles at a standard normal score.
        """
        first = self.marginal.ppf(rng.random(size))
        read = self.marginal.spline.reader(first)
        score = np.clip(rng.standard_normal(size), SCORES[0], SCORES[-1] - 1e-9)
        column, share = np.divmod((score - SCORES[0]) / (SCORES[1] - SCORES[0]), 1)
        second, logs = (
            _blend(read, start + column.astype(int), share) for start in (_QUANTILES, _LOGS)
        )
        return np.column_stack([first, second]), self.marginal.logpdf(first) + logs

    def logpdf(self, points: Array) -> Array:
        first, second = points.T
        read = self.marginal.spline.reader(np.clip(first, *self.marginal.x[[0, -1]]))
        column = np.zeros(len(first), int)  # by bisection, the last quantile under each point
        for jump in 2 ** np.arange(len(SCORES).bit_length())[::-1]:
            further = np.minimum(column + jump, len(SCORES) - 2)
            column = np.where(read(_QUANTILES + further) <= second, further, column)
        left = read(_QUANTILES + column)
        right = read(_QUANTILES + column + 1)
        share = np.clip((second - left) / np.maximum(right - left, 1e-300), 0, 1)
        return self.marginal.logpdf(first) + _blend(read, _LOGS + column, share)


def _blend(read: Callable[[Array], Array], column: Array, share: Array) -> Array:
    left = read(column)
    return left + share * (read(column + 1) - left)


def tabulate_surface(
    conditional: Callable[[float, float, float], Table],
    log_prior: Callable[[Array], Array],
    first: Axis,
    second: Axis,
) -> Surface:
    """Return the table of two parameters, as the first's marginal and the second's quantiles.

    `conditional(x, start, step)` tabulates the second parameter at one value of the first.
    """
    guesses = {first.start: (second.start, second.step)}
    errors = []
    middle = len(SCORES) // 2

    def evaluate(x: float) -> tuple[Array, None]:
        table = conditional(x, *guesses[min(guesses, key=lambda known: abs(known - x))])
        quantiles = table.ppf(_PROBABILITIES)
        # The median, and the width between the normal scores -1 and 1, which are 16 places out.
        guesses[x] = quantiles[middle], quantiles[middle + 16] - quantiles[middle - 16]
        errors.append(table.error)
        return np.concatenate([[table.log_mass], quantiles, table.logpdf(quantiles)]), None

    def miss(predicted: Array, actual: Array) -> float:
        # A quantile's error times the density there is an error in probability.
        quantiles = actual[_QUANTILES:_LOGS]
        moved = np.abs(predicted[_QUANTILES:_LOGS] - quantiles) * np.exp(actual[_LOGS:])
        return abs(predicted[0] - actual[0]) + float(moved.max())

    marginal = tabulate(evaluate, log_prior, first, miss)
    return Surface(marginal, marginal.error + float(np.median(errors)))
