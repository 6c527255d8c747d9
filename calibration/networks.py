"""Simulated networks of gauges, whose storms are shared in several ways."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import cdist


def independent(points, years, rng):
    """Each of these gives standard Gumbel values, as (year, site)."""
    return rng.gumbel(size=(years, len(points)))


def gaussian_copula(points, years, rng):
    correlation = 0.2 + 0.7 * np.exp(-cdist(points, points) / 0.4) + 0.1 * np.eye(len(points))
    scores = rng.multivariate_normal(np.zeros(len(points)), correlation, years, method="cholesky")
    return stats.gumbel_r.ppf(stats.norm.cdf(scores))


def brown_resnick(reach):
    """Exactly, by the extremal functions of Dombry, Engelke and Oesting (2016)."""

    def simulate(points, years, rng):
        variogram = cdist(points, points) / reach
        origin = np.linalg.norm(points + 1, axis=1) / reach
        root = np.linalg.cholesky(origin + origin[:, None] - variogram)
        values = np.full((years, len(points)), -np.inf)
        for site in range(len(points)):
            waits = rng.exponential(size=years)
            while len(rows := np.flatnonzero(-np.log(waits) > values[:, site])):
                paths = rng.standard_normal((len(rows), len(points))) @ root.T
                storms = paths - paths[:, [site]] - variogram[site] - np.log(waits[rows, None])
                is_new = (storms[:, :site] < values[rows, :site]).all(axis=1)
                values[rows[is_new]] = np.maximum(values[rows[is_new]], storms[is_new])
                waits[rows] += rng.exponential(size=len(rows))
        return values

    return simulate


def logistic(alpha):
    """Max-stable and alike at any distance: independent at alpha = 1, and equal at 0."""

    def simulate(points, years, rng):
        own = rng.gumbel(size=(years, len(points)))
        if alpha == 1:
            return own
        angle, wait = rng.uniform(0, np.pi, (years, 1)), rng.exponential(size=(years, 1))
        stable = np.sin(alpha * angle) / np.sin(angle) ** (1 / alpha)
        stable *= (np.sin((1 - alpha) * angle) / wait) ** ((1 - alpha) / alpha)
        return alpha * (own + np.log(stable))

    return simulate


def discs(points, years, rng):
    """Max-stable storms, each a cone of rain with a random centre and radius."""
    values, waits = np.zeros((years, len(points))), np.zeros(years)
    area, peak = 2.2**2, 3 / np.pi / 0.15**2  # of the centres; and the highest a cone can be
    while len(rows := np.flatnonzero(area * peak > waits * values.min(axis=1))):
        arrivals = waits[rows, None] + rng.exponential(size=(len(rows), 50)).cumsum(axis=1)
        radii = rng.uniform(0.15, 0.6, (len(rows), 50, 1))
        apart = cdist(rng.uniform(-0.6, 1.6, (len(rows) * 50, 2)), points).reshape(
            len(rows), 50, -1
        )
        cones = 3 / np.pi / radii**2 * (1 - apart / radii).clip(0)
        values[rows] = np.maximum(values[rows], (area * cones / arrivals[..., None]).max(axis=1))
        waits[rows] = arrivals[:, -1]
    return np.log(values)


def surface(points, reach, rng):
    """A random surface with a standard deviation of 1, rougher than the model's own."""
    return np.linalg.cholesky(np.exp(-cdist(points, points) / reach)) @ rng.standard_normal(
        len(points)
    )


class Region:
    """Gauges and ungauged places on a square, with rain that grows with height and warmth."""

    def __init__(self, storms, xi, rng, gauges=50, ungauged=20, years=40):
        points = rng.random((gauges + ungauged, 2))
        height = surface(points, 0.3, rng)
        self.places = pd.DataFrame(100 * points, columns=["x", "y"]).assign(height=height)
        self.mu = 40 * np.exp(0.1 * height + 0.1 * surface(points, 0.5, rng))
        self.tau = 0.25 * self.mu * np.exp(0.05 * surface(points, 0.5, rng))
        self.xi = xi + 0.03 * surface(points, 0.5, rng)
        self.slopes = 0.07 + 0.01 * surface(points, 0.5, rng)
        index = pd.RangeIndex(2021 - years, 2021, name="year")
        self.warming = pd.Series(np.linspace(0, 1, years) + rng.normal(0, 0.1, years), index)
        self.gauges = gauges
        variates = np.c_[storms(points[:gauges], years, rng), np.zeros((years, ungauged))]
        values = self.level(variates, self.warming.to_numpy()[:, None])[:, :gauges]
        # Gauges open at different times, and some years are lost.
        is_open = np.arange(years)[:, None] >= rng.integers(-years // 2, years // 2, gauges)
        self.table = pd.DataFrame(values, index).where(is_open & (rng.random(values.shape) > 0.03))

    def level(self, variate, warming):
        steady = self.mu + self.tau * np.expm1(self.xi * variate) / self.xi
        return steady * np.exp(self.slopes * warming)
