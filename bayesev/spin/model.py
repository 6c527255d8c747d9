"""`CurieWeissModel` and `PottsModel`: one interface to all that is known of a spin model."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.special import ndtr, softmax

from bayesev.core.arrays import Array, as_floats, require_probability
from bayesev.core.errors import InputError
from bayesev.spin import limits, transitions
from bayesev.spin.counts import Groups, make_groups, weights_by_row
from bayesev.spin.family import CurieWeissFamily, Family, PottsFamily
from bayesev.spin.likelihood import Likelihood, read_known, read_parameter
from bayesev.spin.limits import ConfidenceSet, confidence_set, require_known_law
from bayesev.spin.phases import (
    TOLERANCE,
    Line,
    Phases,
    SpecialPoint,
    find_phases,
    fluctuation,
    free_energy,
)


@dataclass(frozen=True)
class MagnetizationLimit:
    """The limiting distribution of n^rate times the deviation from one of the `centers`.

    Attributes
    ----------
    rate : float
        1/2, or at a special point 1/order.
    centers, weights : ndarray
        Each phase's magnetization and probability.
    means, covariances : ndarray
        Of the normal deviation in each phase. At a special point the deviation of m, or of the
        first share, has instead a density proportional to exp(-c Y^order + tilt Y); `covariances`
        then holds that of sqrt(n) times the other shares' deviations from their own mean.
    """

    rate: float
    centers: Array
    weights: Array
    means: Array
    covariances: Array
    c: float = np.nan
    tilt: float = np.nan

    def _special(self) -> tuple[Array, Array, Array]:
        """Y on a grid, with its density and distribution function."""
        k = round(1 / self.rate)
        mode = np.sign(self.tilt) * (abs(self.tilt) / (k * self.c)) ** (1 / (k - 1))
        y = mode + 4 * self.c**-self.rate * np.linspace(-1, 1, 4001)
        density = softmax(self.tilt * y - self.c * y**k) / (y[1] - y[0])
        return y, density, cumulative_trapezoid(density, y, initial=0)

    def _mixed(self, value: Any, n: int, density: bool) -> Array:
        """Return the density, or else the distribution function, of the mixture over phases."""
        centers, means = (
            array.reshape(len(array), -1)[:, 0] for array in (self.centers, self.means)
        )
        y = (np.asarray(value, dtype=float)[..., None] - centers) * n**self.rate
        if self.rate < 0.5:
            grid, pdf, cdf = self._special()
            return np.interp(y[..., 0], grid, pdf * n**self.rate if density else cdf)
        sd = np.sqrt(self.covariances.reshape(len(centers), -1)[:, 0])
        z = (y - means) / sd
        return (
            np.exp(-z * z / 2) * np.sqrt(n / (2 * np.pi)) / sd if density else ndtr(z)
        ) @ self.weights

    def cdf(self, value: Any, n: int) -> Array:
        """Return the limit's P(m <= value), or that of the first colour's share, at size n."""
        return self._mixed(value, n, False)

    def pdf(self, value: Any, n: int) -> Array:
        return self._mixed(value, n, True)

    def rvs(self, n: int, size: int = 1, random_seed: Any = None) -> Array:
        """Magnetizations as the limit would have them at size n."""
        rng = np.random.default_rng(random_seed)
        count = len(self.weights)
        centers, means = (array.reshape(count, -1) for array in (self.centers, self.means))
        d = centers.shape[1]
        covs = self.covariances.reshape(count, d, d)
        normals = np.array([rng.multivariate_normal(m, cov, size) for m, cov in zip(means, covs)])
        phase = rng.choice(count, size, p=self.weights)
        draws = centers[phase] + normals[phase, np.arange(size)] / np.sqrt(n)
        if self.rate < 0.5:
            grid, _, cdf = self._special()
            along = np.r_[1, -np.ones(d - 1) / max(d - 1, 1)]
            draws += np.interp(rng.random(size), cdf, grid)[:, None] * along / n**self.rate
        return draws.reshape(size, *self.centers.shape[1:])


def magnetization_limit(
    line: Line, phases: Phases, beta: float, shift: Array
) -> MagnetizationLimit:
    """Return the magnetization's limiting distribution when (beta, h) is perturbed by `shift`.

    The shift tilts the density at a special point. Elsewhere it moves each phase's mean and weight.
    """
    require_known_law(phases)
    model = line.model
    centers = phases.maximizers
    if phases.special:
        x = phases.shares[0]
        others = model.q - 1
        cov = np.zeros((model.q, model.q))
        if others > 1:
            cov[1:, 1:] = (np.eye(others) - 1 / others) / (1 / x[1] - beta * model.curvatures(x)[1])
        slope = (
            line.interaction(np.log(x[model.field_colour] / x[model.field_colour - 1]), 1)
            / line.gain
        )
        covs = np.zeros(1) if line.spins else cov[None]
        tilt = shift[0] * slope + shift[1]
        rate = 1 / phases.special.order
        return MagnetizationLimit(
            rate, centers, phases.weights, 0 * centers, covs, phases.special.c, tilt
        )
    pushes = np.array([shift @ model.gradients(x) for x in phases.shares])
    means = np.array(
        [fluctuation(model, x, beta)[0] @ push for x, push in zip(phases.shares, pushes)]
    )
    # A shift of 1/sqrt(n) moves the phases' log weights by sqrt(n), so only those
    # it favours most last.
    gains = phases.statistics @ shift
    logs = np.log(phases.weights) + (pushes * means).sum(axis=1) / 2
    weights = softmax(np.where(gains >= gains.max() - 1e-7 * np.abs(shift).sum(), logs, -np.inf))
    return MagnetizationLimit(
        0.5, centers, weights, model.magnetization_of_shares(means), phases.covariances
    )


_line_of = lru_cache(maxsize=64)(Line)


def _pair(first: Any, second: Any, name: str = "beta and h") -> Array:
    point = as_floats([first, second], name)
    if point.shape != (2,) or not np.all(np.abs(point) < 1e6):
        raise InputError(
            f"{name} must be two numbers under a million in size, not {first} and {second}"
        )
    return point


class SpinModel(Family):
    """Adds estimation and the large-size theory, for which h is one number."""

    @property
    def _line(self) -> Line:
        return _line_of(self)

    def read_groups(self, counts: Any, weights: Any = None) -> Groups:
        """Check a table of counts, and match the weights to its rows."""
        return make_groups(self.read_counts(counts), weights_by_row(counts, weights))

    def _likelihood(self, counts: Any, weights: Any = None) -> Likelihood:
        return Likelihood(self, self.read_groups(counts, weights))

    @property
    def critical_beta(self) -> float:
        """The beta above which, at h = 0, the uniform phase gives way to ordered ones.

        Examples
        --------
        >>> round(bev.CurieWeissModel(3).critical_beta, 6)
        0.672085
        """
        return self._line.critical_beta

    @property
    def special_points(self) -> list[SpecialPoint]:
        """Where the free energy's maximum is flat, as (beta, h, center, order, c); h >= 0 first."""
        return [point for _, point in self._line.special_points]

    def first_order_curve(self, beta: Any) -> Array:
        """h on the curve from the first special point through (critical_beta, 0); else NaN."""
        field = np.vectorize(
            lambda value: transitions.first_order_field(self._line, value), otypes=[float]
        )
        return field(as_floats(beta, "beta"))[()]

    def critical_values(self, beta: float | None = None, h: float | None = None) -> list[float]:
        """Return the values of the parameter left out at which the phases change.

        Examples
        --------
        >>> [round(h, 4) for h in bev.CurieWeissModel(4).critical_values(beta=0.5)]
        [-0.1989, 0.1989]
        """
        return transitions.critical_values(self._line, *read_known(beta, h))

    def phase_diagram(self, beta_max: float = 2.0, h_min: float = -3.0) -> transitions.PhaseDiagram:
        """Return all transition curves, as far as these limits, and the special points."""
        return transitions.phase_diagram(self._line, beta_max, h_min)

    def phases(self, beta: float, h: float, tol: float = TOLERANCE) -> Phases:
        """Return the free energy's global maximizers, and the kind of point that they make.

        A point within `tol` of a special point or of coexistence counts as such. For values rounded
        to six decimals, pass tol=1e-6.

        Examples
        --------
        >>> model = bev.CurieWeissModel(2)
        >>> [model.phases(beta, 0).kind for beta in (0.4, 0.5, 0.6)]
        ['regular', 'special', 'symmetric']
        """
        beta, h = _pair(beta, h)
        return find_phases(self._line, float(beta), float(h), tol)

    def rate_function(self, magnetization: Any, beta: float, h: float) -> Array:
        """I, such that a magnetization has a probability of about exp(-n I)."""
        energies = free_energy(self, self.shares_of(magnetization), beta, h)
        return np.maximum(self.phases(beta, h).free_energy - energies, 0)

    def magnetization_limit(
        self, beta: float, h: float, shift: tuple[float, float] = (0, 0)
    ) -> MagnetizationLimit:
        """Return the magnetization's limiting distribution, at (beta, h) + shift * n^(rate - 1).

        Examples
        --------
        >>> bev.CurieWeissModel(2).magnetization_limit(0.5, 0).rate
        0.25
        """
        return magnetization_limit(
            self._line, self.phases(beta, h), beta, _pair(*shift, name="shift")
        )

    def mle(
        self, counts: Any, beta: float | None = None, h: float | None = None, weights: Any = None
    ) -> float:
        """Return the maximum-likelihood estimate of the parameter that is left out; it may be
        infinite.

        `counts` is one realisation, or one in each row, seen `weights` times.

        Examples
        --------
        >>> round(bev.CurieWeissModel(3).mle([7, 93], beta=0.5), 4)
        0.2407
        """
        which, point = read_known(beta, h)
        return self._likelihood(counts, weights).mle(which, point)

    def joint_mle(self, counts: Any, weights: Any = None) -> tuple[float, float]:
        """(beta, h) from independent replicates, one in each row; `NoMLEError` if there is none."""
        beta, h = self._likelihood(counts, weights).joint_mle()
        return float(beta), float(h)

    def estimator_limit(self, parameter: str, beta: float, h: float) -> limits.EstimatorLaw:
        """Return the limiting distribution of n^rate (estimate - truth) for "beta" or "h".

        The other parameter is known.

        Examples
        --------
        >>> law = bev.CurieWeissModel(2).estimator_limit("h", 0.7, 0)
        >>> law.rate, law.atoms
        (0.5, {0.0: 0.5})
        """
        return limits.estimator_limit(
            self._line, self.phases(beta, h), read_parameter(parameter), beta
        )

    def estimator_law(
        self, parameter: str, n: int, beta: float, h: float, rate: float = 0.0
    ) -> limits.EstimatorLaw:
        """Return the exact distribution of n^rate (estimate - truth) among n units."""
        return limits.exact_law(self, read_parameter(parameter), n, _pair(beta, h), rate)

    def confidence_interval(
        self,
        counts: Any,
        beta: float | None = None,
        h: float | None = None,
        level: float = 0.95,
        method: str = "exact",
    ) -> ConfidenceSet:
        """Return a confidence set for the parameter that is left out, from one realisation.

        Parameters
        ----------
        method : {"exact", "wald", "union", "two-step"}
            "exact" inverts the exact test, and covers at least `level` at every point and size. For
            Potts beta with many colours and units, that test's tails come from 40,000 draws. The
            others are the papers' asymptotic sets; near a transition they can cover far less.

        Examples
        --------
        >>> lower, upper = bev.CurieWeissModel(3).confidence_interval([66, 934], h=0.2)
        >>> round(lower, 2), round(upper, 2)
        (0.47, 0.54)
        """
        require_probability(level, "level")
        which, point = read_known(beta, h)
        return confidence_set(self._line, self._likelihood(counts), which, point, level, method)


@dataclass(frozen=True)
class CurieWeissModel(SpinModel, CurieWeissFamily):
    """The p-spin Curie-Weiss model, for p up to 50 and up to 10^8 spins.

    With k of n spins at +1 and m = 2k/n - 1, P(k) is proportional to
    C(n, k) exp(n (beta m^p + h m)). Counts are (minus, plus); T_beta = m^p and T_h = m.

    Examples
    --------
    >>> bev.CurieWeissModel(2).critical_beta
    0.5
    """


@dataclass(frozen=True)
class PottsModel(SpinModel, PottsFamily):
    """The p-tensor Curie-Weiss Potts model, for p and q up to 50 and n q up to 2 x 10^7.

    With shares x = counts / n, P(counts) is proportional to the multinomial coefficient times
    exp(n (beta sum x^p + h x[0])); T_beta = sum x^p and T_h = x[0]. Where n is an argument, h may
    also be one field for each colour.

    Examples
    --------
    >>> round(bev.PottsModel(2, 3).critical_beta, 4)
    1.3863
    """
