"""What the Curie-Weiss and Potts models have in common at a finite size, and what they do not."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array, as_floats
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.spin import counts as checks
from bayesev.spin import curie_weiss_sum, potts_sum
from bayesev.spin.terms import LARGEST

PARAMETERS = ("beta", "h")
MAX_ENUMERATED = 40_000_000
SIMULATED = 40_000  # draws that stand in for a longer enumeration


class Family(ABC):
    """P(counts) is proportional to their multiplicity times exp(n (beta T_beta + h T_h)).

    Counts lie along the last axis. Derivatives and statistics are ordered (beta, h).
    """

    p: int
    q: int
    field_colour: int  # whose count T_h follows
    max_size: int
    _kernels: Any

    @abstractmethod
    def _row(self, n: int, beta: float, h: Array) -> Array:
        """Return the kernels' argument."""

    @abstractmethod
    def statistics_of_shares(self, x: Array) -> Array:
        """(T_beta, T_h) along the last axis, for the shares x of the colours."""

    @abstractmethod
    def gradients(self, x: Array) -> Array:
        """Return the gradients of T_beta and of T_h in the shares, as two rows."""

    @abstractmethod
    def curvatures(self, x: Array) -> Array:
        """Return the diagonal of T_beta's Hessian in the shares; the rest is 0."""

    @abstractmethod
    def attainable(self, n: int, counts: Array) -> tuple[Array, Array, Array]:
        """Return T_h, and the range of T_beta, for these counts of the field's colour."""

    @abstractmethod
    def law(self, row: Array) -> tuple[Array, Array]:
        """Return what `count_law` does, at a row that has been checked."""

    def read_size(self, n: Any) -> int:
        size = checks.whole_numbers(n, "n")
        if size.ndim or not 1 <= size <= self.max_size:
            raise InputError(
                f"n must be one number from 1 to {self.max_size:,} for {self}, not {n}"
            )
        return int(size)

    def read_counts(self, counts: Any) -> Array:
        array = checks.whole_numbers(counts, "counts")
        if array.shape[-1:] != (self.q,):
            raise InputError(
                f"{self} takes {self.q} counts on the last axis, not shape {array.shape}"
            )
        self.read_size(array.sum(axis=-1).max(initial=1))
        return array

    def row(self, n: Any, beta: Any, h: Any) -> Array:
        """Check the parameters, and return them as the one array that the kernels take."""
        coupling = as_floats(beta, "beta")
        field = as_floats(h, "h")
        if coupling.ndim or not np.all(np.abs(coupling) + np.abs(field) < LARGEST / 100):
            raise InputError(f"beta and h must be finite numbers, not {beta} and {h}")
        return self._row(self.read_size(n), float(coupling), field)

    def evaluate(self, row: Array, order: int, dimension: int = 2) -> tuple[float, Array, Array]:
        """log Z and its derivatives up to `order`, at a row that has been checked."""
        gradient = np.zeros(dimension)
        hessian = np.zeros((dimension, dimension))
        return self._kernels.normalizer(row, self.p, order, gradient, hessian), gradient, hessian

    def log_partition(self, n: int, beta: float, h: Any) -> float:
        """log Z, the sum over all q^n configurations.

        Examples
        --------
        >>> round(bev.CurieWeissModel(2).log_partition(1, 0.3, 0.1), 6)
        0.998139
        """
        return self.evaluate(self.row(n, beta, h), 0)[0]

    def log_partition_gradient(self, n: int, beta: float, h: Any) -> Array:
        """Return the gradient of log Z in (beta, h): n times the means of T_beta and T_h."""
        return self.evaluate(self.row(n, beta, h), 1, 1 + np.size(h))[1]

    def log_partition_hessian(self, n: int, beta: float, h: Any) -> Array:
        """Return the Fisher information in (beta, h): n^2 times the covariance of (T_beta, T_h)."""
        return self.evaluate(self.row(n, beta, h), 2, 1 + np.size(h))[2]

    def statistics(self, counts: Any) -> Array:
        """(T_beta, T_h) along the last axis."""
        array = self.read_counts(counts)
        return self.statistics_of_shares(array / np.maximum(array.sum(axis=-1, keepdims=True), 1))

    def logpmf(self, counts: Any, beta: float, h: Any) -> Array:
        """Return the log probability of counts, given their total.

        Examples
        --------
        >>> round(float(bev.PottsModel(2, 3).logpmf([1, 1, 0], 0.0, 0.0)), 4)  # log(2/9)
        -1.5041
        """
        array = self.read_counts(counts)
        h = checks.fields_by_colour(counts, h)
        n = array.sum(axis=-1)
        statistics = self.statistics(array)
        sizes, where = np.unique(n, return_inverse=True)
        logs = np.array([self.log_partition(size, beta, h) if size else 0 for size in sizes])
        field = array @ np.asarray(h) if np.ndim(h) else n * h * statistics[..., 1]
        energy = n * beta * statistics[..., 0] + field
        return checks.log_multiplicity(array) + energy - logs[where.reshape(np.shape(n))]

    def count_law(self, n: int, beta: float, h: Any) -> pd.Series:
        """Return the probability of each count of +1 spins, or of the first colour.

        Counts that are left out have together less than 1e-15.
        """
        values, probabilities = self.law(self.row(n, beta, h))
        return pd.Series(probabilities, pd.Index(values, name="count"), name="probability")

    def rvs(self, n: int, beta: float, h: Any, size: Any = (), random_seed: Any = None) -> Array:
        """Exact independent draws of the counts, with the colours on the last axis.

        Examples
        --------
        >>> bev.PottsModel(2, 3).rvs(100, 1.0, 0.2, size=5, random_seed=1).sum(axis=1)
        array([100, 100, 100, 100, 100])
        """
        shape = (*np.atleast_1d(size).astype(int), self.q)
        out = np.zeros((int(np.prod(shape[:-1])), self.q), np.int64)
        uniforms = np.random.default_rng(random_seed).random((len(out), self.q - 1))
        self._kernels.draw(self.row(n, beta, h), self.p, uniforms, np.arange(len(out)), out)
        return out.reshape(shape)

    def tails(self, which: int, n: int, beta: float, h: float, value: float) -> tuple[float, float]:
        """P(T <= value) and P(T >= value), for T_beta (0) or T_h (1).

        They are exact, unless a Potts model has too many count vectors to enumerate. Then they come
        from draws with a fixed seed.
        """
        row = self.row(n, beta, h)
        slack = 4e-15 * abs(value)
        if which == 1 or self.q == 2:
            counts, weights = self.law(row)
            shares = np.zeros((len(counts), 2))
            shares[:, self.field_colour] = counts / n
            shares[:, 1 - self.field_colour] = (n - counts) / n
        elif (
            min(comb(n + self.q - 1, self.q - 1), (36 * n) ** ((self.q - 1) / 2)) <= MAX_ENUMERATED
        ):
            return potts_sum.power_sum_tails(row, self.p, value - slack, value + slack)
        else:
            shares = self.rvs(n, beta, h, SIMULATED, 0) / n
            weights = np.full(SIMULATED, 1 / SIMULATED)
        statistic = self.statistics_of_shares(shares)[:, which]
        return float(weights @ (statistic <= value + slack)), float(
            weights @ (statistic >= value - slack)
        )

    @property
    @abstractmethod
    def states(self) -> Array:
        """What a single unit can be, in the order of the counts."""

    def to_counts(self, units: Any, states: Any = None) -> Array:
        """Count raw spins or labels along the last axis.

        `states` lists them in the order of the counts; by default -1, 1 or 0, ..., q - 1.

        Examples
        --------
        >>> bev.CurieWeissModel(2).to_counts(["yes", "no", "yes"], states=["no", "yes"])
        array([1, 2])
        """
        states = self._read_states(states)
        array = np.atleast_1d(np.asarray(units, dtype=object))
        codes = pd.Index(states, dtype=object).get_indexer(array.ravel()).reshape(array.shape)
        if (codes < 0).any():
            raise InputError(f"{array[codes < 0][0]!r} is none of {listing(states)}: give states=")
        return np.stack([(codes == r).sum(axis=-1) for r in range(self.q)], axis=-1)

    def to_units(self, counts: Any, states: Any = None, random_seed: Any = None) -> Array:
        """Raw spins or labels with these counts, in random order. All totals must be equal."""
        array = self.read_counts(counts)
        if np.ptp(array.sum(axis=-1)):
            raise InputError("the groups differ in size: convert them one at a time")
        units = np.repeat(np.broadcast_to(self._read_states(states), array.shape), array.ravel())
        return np.random.default_rng(random_seed).permuted(
            units.reshape(*array.shape[:-1], -1), axis=-1
        )

    def _read_states(self, states: Any) -> Array:
        if states is not None and len(set(states)) != self.q:
            raise InputError(f"states must list {self.q} different states, not {listing(states)}")
        return self.states if states is None else np.asarray(states)

    def magnetization(self, counts: Any) -> Array:
        """m = 2k/n - 1 for Curie-Weiss; for Potts, the share of each colour."""
        array = self.read_counts(counts)
        return self.magnetization_of_shares(array / array.sum(axis=-1, keepdims=True))

    def from_magnetization(self, magnetization: Any, n: int) -> Array:
        """Return the counts among n units. The magnetization must be one that n units can have."""
        exact = self.read_size(n) * self.shares_of(magnetization)
        if np.abs(exact - np.round(exact)).max() > 0.05 or np.any(
            np.round(exact).sum(axis=-1) != n
        ):
            raise InputError(f"{n} units cannot have this magnetization: the counts are fractional")
        return self.read_counts(np.round(exact))

    def magnetization_of_shares(self, x: Array) -> Array:
        return x

    def shares_of(self, magnetization: Any) -> Array:
        x = as_floats(magnetization, "the magnetization")
        if x.shape[-1:] != (self.q,) or not (
            np.all(x >= 0) and np.allclose(x.sum(axis=-1), 1, atol=1e-3)
        ):
            raise InputError(f"a Potts magnetization is {self.q} shares that add up to 1")
        return x


@dataclass(frozen=True)
class CurieWeissFamily(Family):
    p: int = 2
    q = 2
    field_colour = 1
    max_size = checks.MAX_SPINS
    _kernels = curie_weiss_sum

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", checks.whole_number(self.p, "p", checks.MAX_P))

    @property
    def states(self) -> Array:
        return np.array([-1, 1])

    def _row(self, n: int, beta: float, h: Array) -> Array:
        if h.ndim:
            raise InputError("the Curie-Weiss field h is one number")
        return np.array([n, beta, h, 0, n], float)

    def law(self, row: Array) -> tuple[Array, Array]:
        return curie_weiss_sum.law(int(row[0]), self.p, row[1], row[2], 0, int(row[0]))[1:]

    def statistics_of_shares(self, x: Array) -> Array:
        m = x[..., 1] - x[..., 0]
        return np.stack([m**self.p, m], axis=-1)

    # m = 2 x[1] - 1 puts all of the interaction on one colour.
    def gradients(self, x: Array) -> Array:
        return np.array([[0, 2 * self.p * (x[1] - x[0]) ** (self.p - 1)], [0, 2]])

    def curvatures(self, x: Array) -> Array:
        return np.array([0, 4 * self.p * (self.p - 1) * (x[1] - x[0]) ** (self.p - 2)])

    def attainable(self, n: int, counts: Array) -> tuple[Array, Array, Array]:
        m = (2 * counts - n) / n
        return m, m**self.p, m**self.p

    def magnetization_of_shares(self, x: Array) -> Array:
        return x[..., 1] - x[..., 0]

    def shares_of(self, magnetization: Any) -> Array:
        m = as_floats(magnetization, "the magnetization")
        if not np.all(np.abs(m) <= 1):
            raise InputError("a Curie-Weiss magnetization lies between -1 and 1")
        return np.stack([1 - m, 1 + m], axis=-1) / 2


@dataclass(frozen=True)
class PottsFamily(Family):
    p: int
    q: int
    field_colour = 0
    _kernels = potts_sum

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", checks.whole_number(self.p, "p", checks.MAX_P))
        object.__setattr__(self, "q", checks.whole_number(self.q, "q", checks.MAX_Q))
        object.__setattr__(self, "max_size", checks.MAX_POTTS_WORK // self.q)

    @property
    def states(self) -> Array:
        return np.arange(self.q)

    def _row(self, n: int, beta: float, h: Array) -> Array:
        if h.shape not in ((), (self.q,)):
            raise InputError(f"h is one field, on the first colour, or {self.q}, one for each")
        row = np.zeros(2 + self.q)
        row[0] = n
        row[1] = beta
        row[2 : 2 + h.size] = h
        return row

    def law(self, row: Array) -> tuple[Array, Array]:
        return potts_sum.law(row, self.p)

    def statistics_of_shares(self, x: Array) -> Array:
        return np.stack([(x**self.p).sum(axis=-1), x[..., 0]], axis=-1)

    def gradients(self, x: Array) -> Array:
        return np.array([self.p * x ** (self.p - 1), np.arange(self.q) == 0])

    def curvatures(self, x: Array) -> Array:
        return self.p * (self.p - 1) * x ** (self.p - 2)

    def attainable(self, n: int, counts: Array) -> tuple[Array, Array, Array]:
        each, extra = np.divmod(n - counts, self.q - 1)
        even = extra * ((each + 1) / n) ** self.p + (self.q - 1 - extra) * (each / n) ** self.p
        field_term = (counts / n) ** self.p
        return counts / n, field_term + even, field_term + ((n - counts) / n) ** self.p
