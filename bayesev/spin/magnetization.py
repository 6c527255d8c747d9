"""The limiting distribution of the magnetization."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.special import ndtr, softmax

from bayesev.spin.free_energy import Line
from bayesev.spin.limits import require_known_law
from bayesev.spin.phases import Phases, fluctuation
from bayesev.utils.arrays import Array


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
        """What the limit makes of P(m <= value), or of the first colour's share, at size n."""
        return self._mixed(value, n, False)

    def pdf(self, value: Any, n: int) -> Array:
        return self._mixed(value, n, True)

    def rvs(self, n: int, size: int = 1, random_seed: Any = None) -> Array:
        """Magnetizations as the limit would have them at size n."""
        rng, count = np.random.default_rng(random_seed), len(self.weights)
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
    model, centers = line.model, phases.maximizers
    if phases.special:
        x, others = phases.shares[0], model.q - 1
        cov = np.zeros((model.q, model.q))
        if others > 1:
            cov[1:, 1:] = (np.eye(others) - 1 / others) / (1 / x[1] - beta * model.curvatures(x)[1])
        slope = (
            line.interaction(np.log(x[model.field_colour] / x[model.field_colour - 1]), 1)
            / line.gain
        )
        covs, tilt = np.zeros(1) if line.spins else cov[None], shift[0] * slope + shift[1]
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
