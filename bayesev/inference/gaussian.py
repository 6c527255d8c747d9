"""The normal approximation, and its widening for dependent observations."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg.lapack import dtrtri
from scipy.special import ndtri

from bayesev.core.arrays import Array

_NOTICED = np.log(0.01)  # of the heaviest mode's mass
_STEP = 1e-4  # of a difference, in standard deviations


@dataclass(frozen=True)
class Gaussian:
    """A multivariate normal distribution. `root` is the Cholesky factor of its covariance."""

    mean: Array
    cov: Array

    @cached_property
    def sd(self) -> Array:
        return np.sqrt(self.cov.diagonal())

    @cached_property
    def root(self) -> Array:
        return np.linalg.cholesky(self.cov)

    @cached_property
    def inverse_root(self) -> Array:
        # A triangular solve would wake every BLAS thread, even for a matrix of three rows.
        return dtrtri(self.root, lower=True)[0]

    @cached_property
    def log_volume(self) -> float:
        """Minus the log density at the centre."""
        return float(np.log(self.root.diagonal() * np.sqrt(2 * np.pi)).sum())

    def whiten(self, points: Array) -> Array:
        """Coordinates in which q is standard normal."""
        return (points - self.mean) @ self.inverse_root.T

    def squared_distance(self, points: Array) -> Array:
        """Return each point's squared Mahalanobis distance from the mean."""
        with np.errstate(over="ignore", invalid="ignore"):
            white = self.whiten(points)
            return np.fmin(np.einsum("...i,...i->...", white, white), np.inf)  # NaN to infinity

    def logpdf(self, points: Array) -> Array:
        return -self.squared_distance(points) / 2 - self.log_volume

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self.mean + rng.standard_normal((size, len(self.mean))) @ self.root.T

    def mirrored_draws(self, size: int, rng: np.random.Generator) -> Array:
        """Return draws whose second half mirrors the first about the centre."""
        steps = rng.standard_normal((size // 2, len(self.mean))) @ self.root.T
        return self.mean + np.vstack([steps, -steps])

    def even_draws(self, rng: np.random.Generator) -> Array:
        """Return mirrored draws from Sobol points, whose quantiles have little noise."""
        from scipy.stats import qmc  # slow to import

        steps = ndtri(qmc.Sobol(len(self.mean), bits=30, seed=rng).random_base2(10) + 2.0**-31)
        return self.mean + np.vstack([steps, -steps]) @ self.root.T

    def one_sd_out(self) -> Array:
        """Return points one deviation out along the two longest and two shortest axes."""
        lengths, axes = np.linalg.eigh(self.cov / np.outer(self.sd, self.sd))
        chosen = sorted({i % len(lengths) for i in (0, 1, -2, -1)})
        steps = self.sd * (axes * np.sqrt(lengths)).T[chosen]
        return self.mean + np.vstack([steps, -steps])

    def curvature_range(self, information: Callable[[Array], Array]) -> tuple[float, float]:
        """Return the extreme eigenvalues of H(theta) H(centre)^-1, one standard deviation out."""
        return eigen_range(
            np.array([self.root.T @ information(x) @ self.root for x in self.one_sd_out()])
        )

    def curvature_range_by_differences(
        self, gradients: Callable[[Array], tuple[Array, Array]]
    ) -> tuple[float, float]:
        """Return what `curvature_range` does, from a function of values and gradients."""
        steps = np.vstack([np.zeros(len(self.mean)), _STEP * self.root.T])
        matrices = []
        for point in self.one_sd_out():
            values, slopes = gradients(point + steps)
            if np.isfinite(values).all():
                rows = (slopes[0] - slopes[1:]) @ self.root / _STEP
                matrices.append((rows + rows.T) / 2)
        return eigen_range(np.reshape(matrices, (-1, *self.cov.shape)))


class Mode(NamedTuple):
    q: Gaussian
    log_mass: float  # by Laplace's rule


class Modes(NamedTuple):
    smooth: list[Mode]  # the heaviest first
    others: list[Array]  # high points elsewhere that are no smooth mode, as on an edge
    complete: bool = True  # else new modes were still turning up when the starts ran out
    reason: str = ""  # why there is none

    @property
    def noticeable(self) -> list[Mode]:
        """The modes that hold a noticeable share of the mass."""
        return [mode for mode in self.smooth if mode.log_mass > self.smooth[0].log_mass + _NOTICED]

    @property
    def shares(self) -> Array:
        """The share of a proposal for each mode. A light one may be heavier than it seems."""
        masses = np.array([mode.log_mass for mode in self.smooth])
        return np.exp(masses - masses.max()) + 0.02


def eigen_range(matrices: Array) -> tuple[float, float]:
    """Return the least and greatest eigenvalue of the finite matrices, or NaN if none is."""
    eigenvalues = np.linalg.eigvalsh(matrices[np.isfinite(matrices).all(axis=(1, 2))])
    return (
        (float(eigenvalues.min()), float(eigenvalues.max()))
        if eigenvalues.size
        else (np.nan, np.nan)
    )


# Widen a posterior whose likelihood took dependent observations as independent.
#
# To first order, an observation moves the posterior mean by its *influence*: the posterior
# covariance of the parameters with its log-likelihood (Giordano and Broderick, 2023). The
# estimate's variance holds the products of all pairs of influences in a cluster, and the
# posterior's only each one's square. Adding the rest gives the sandwich covariance, with the
# prior's part as it was.

# With more parameters than clusters, some directions show no variance at all.
_LEAST_VARIANCE = 0.05


def adjusted(points: Array, terms: Array, clusters: Array, rng: np.random.Generator) -> Array:
    """Map the rows of `points` about their mean, as Shaby's open-faced sandwich (2014) does.

    `terms` is the log-likelihood over (draw, observation), and `clusters` numbers the observations.
    """
    frame = Gaussian(points.mean(axis=0), np.atleast_2d(np.cov(points.T)))
    white = frame.whiten(points)
    influences = (terms - terms.mean(axis=0)).T @ white / len(white)
    totals = pd.DataFrame(influences).groupby(clusters).sum().to_numpy()
    count = len(totals)
    # The fit uses up about two of the clusters, for a level and a trend.
    shared = (totals.T @ totals - influences.T @ influences) * count / (count - 2)
    excess, axes = np.linalg.eigh(shared)
    growth = np.sqrt(np.maximum(1 + excess, _LEAST_VARIANCE))
    # Few clusters leave that growth uncertain, which gives it the tails of a t distribution. The
    # scores of extremes have heavy tails, so each cluster counts as half a degree of freedom.
    freedom = (count - 2) / 2
    doubt = np.sqrt(freedom / rng.chisquare(freedom, (len(white), 1))) ** (growth > 1)
    return frame.mean + (white @ axes * (1 + (growth - 1) * doubt)) @ axes.T @ frame.root.T
