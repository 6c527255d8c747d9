"""How the sites' errors go together, because they share storms or are one gauge listed twice.

Put a site's values on the normal scale. An error in its GEV is then an error in the mean, the
spread or the skew of those scores: in their moments of order 1, 2 or 3. Where two sites' scores
have the correlation r, errors of order m have the correlation r^m under a Gaussian copula, and
nearly r under max-stable storms, whose largest are the most widely shared. A blend of the two is
used. Arrays of values are (year, site), with NaN for a gap.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from bayesev.core.arrays import Array
from bayesev.gev import law
from bayesev.region import neighbours
from bayesev.region.neighbours import Block
from bayesev.region.parameters import SLOPES, XI, Parameters
from bayesev.region.places import Places

MOST = 0.9  # of a correlation that the user gives
SKEW = 3  # the order that the error in xi mostly has
_MAX_STABLE = 0.9  # its weight in the blend
_LOST_YEARS = 1.5  # ranks of n years understate a correlation by about this over n
_HIGHEST = 0.995  # of a fitted correlation, so that each site keeps some error of its own
# The first in network widths.
_REACHES = np.geomspace(0.005, 4, 25)
_POWERS = (0.5, 1.0, 1.5)
# Gauss-Hermite.
_NODES = np.sqrt(3) * np.array([-1, 0, 1])
_NODE_WEIGHTS = np.array([1, 4, 1]) / 6


def of_order(r: Any, order: int) -> Any:
    """Return the correlation of two sites' errors of one order, from that of their scores."""
    return _MAX_STABLE * r + (1 - _MAX_STABLE) * r**order


def independent_sites(sites: int, rho: float) -> float:
    """Return how many independent records so many correlated ones are worth."""
    return sites / (1 + (sites - 1) * rho)


def plotting_positions(values: Array) -> Array:
    """Return each site's Gringorten plotting positions."""
    return (pd.DataFrame(values).rank().to_numpy() - 0.44) / ((~np.isnan(values)).sum(0) + 0.12)


def _unit_columns(values: Array) -> Array:
    """Scale each site's column to a length of 1, with 0 in its gaps."""
    filled = np.nan_to_num(values)
    return filled / np.linalg.norm(filled, axis=0).clip(1e-100)


def _centred(values: Array) -> Array:
    return values - np.nanmean(values, axis=0)


def normal_scores(values: Array, covariates: Mapping[str, Array] = {}) -> Array:
    """Return scores from ranks, less their trends, whose mean products estimate correlations.

    They are 0 in the gaps.
    """
    scores = np.nan_to_num(_centred(ndtri(plotting_positions(values))))
    trends = list[Array]()
    for covariate in covariates.values():
        trend = np.nan_to_num(_centred(covariate))
        for earlier in trends:
            trend = trend - earlier * (earlier * trend).sum(axis=0)
        trends.append(trend := _unit_columns(trend))
        scores = scores - trend * (trend * scores).sum(axis=0)
    years = (~np.isnan(values)).sum(axis=0)
    return _unit_columns(scores) * np.sqrt(years + _LOST_YEARS)


def mean_correlation(values: Array) -> tuple[float, float]:
    """Return that of two sites' scores in the years that they share, and the share of those."""
    scores = normal_scores(values)
    present = (~np.isnan(values)).sum(axis=1)
    pairs = present @ (present - 1)
    r = (scores.sum(axis=1) ** 2 - (scores**2).sum(axis=1)).sum() / max(pairs, 1)
    return float(np.clip(r, 0, _HIGHEST)), float(pairs / present.sum() / max(len(scores.T) - 1, 1))


class Correlation(NamedTuple):
    """Of two sites' normal scores: a part that all share, and one that falls with distance."""

    constant: float
    nearby: float = 0.0
    reach: float = 1.0
    power: float = 1.0

    def at(self, distances: Array) -> Array:
        return self.constant + self.nearby * np.exp(-((distances / self.reach) ** self.power))


def fit_correlation(
    values: Array, covariates: Mapping[str, Array], places: Places, subsets: list[Array]
) -> Correlation:
    """Fit it by least squares to the pairs within each subset, weighted by their shared years."""
    from scipy.optimize import nnls  # slow to import

    scores = normal_scores(values, covariates)
    present = 1.0 * ~np.isnan(values)
    pairs = []
    for rows in subsets:
        upper = np.triu_indices(len(rows), 1)
        products = (each[:, rows].T @ each[:, rows] for each in (scores, present))
        pairs.append([matrix[upper] for matrix in (*products, places.distances(rows))])
    sums, years, distances = np.concatenate(pairs, axis=1)
    if not years.any():
        return Correlation(0.0)
    if not places.width:
        return Correlation(float(np.clip(sums.sum() / years.sum(), 0, _HIGHEST)))

    # Pairs at nearly one distance are summed, so that each trial curve costs little.
    bins = np.digitize(distances, places.width * np.geomspace(1e-3, 2, 150))
    weights = np.bincount(bins, years)
    r, apart = (
        np.bincount(bins, each)[weights > 0] / weights[weights > 0]
        for each in (sums, years * distances.clip(0, 1e3 * places.width))
    )
    roots = np.sqrt(weights[weights > 0])
    trials = []
    for reach, power in product(places.width * _REACHES, _POWERS):
        decay = Correlation(0.0, 1.0, reach, power).at(apart)
        parts = nnls(roots[:, None] * np.column_stack([np.ones(len(r)), decay]), roots * r)[0]
        constant = min(parts[0], _HIGHEST)
        trial = Correlation(constant, min(parts[1], _HIGHEST - constant), reach, power)
        trials.append((np.sum((roots * (r - trial.at(apart))) ** 2), trial))
    return min(trials)[1]


@dataclass(frozen=True)
class Storms:
    """The joint distribution of the sites' errors.

    A site's standard errors are one for each slope, and then one of each order. Those of two sites
    are correlated only if they are of the same kind, and only through the years that they share.
    """

    correlation: Correlation
    parameters: Parameters
    values: Array
    covariates: Mapping[str, Array]
    originals: Array  # for each site, itself or the one of which it is a twin
    given: float | None = None  # the user's correlation, which holds for every kind of error

    @cached_property
    def _orders(self) -> list[int]:
        return [2 if part == "scale" else 1 for part, _ in self.parameters.slopes] + [1, 2, SKEW]

    @cached_property
    def _year_weights(self) -> list[Array]:
        """For each kind of error, the weight of each year in it, as (site, year)."""
        slopes = [_centred(self.covariates[name]) for _, name in self.parameters.slopes]
        return [_unit_columns(each).T for each in slopes + [1.0 * ~np.isnan(self.values)] * SLOPES]

    def _of_kind(self, kind: int, r: Any) -> Any:
        return of_order(r, self._orders[kind]) if self.given is None else self.given + 0 * r

    def among(self, kind: int, rows: Array, distances: Array, less: float = 0.0) -> Array:
        """Return the correlations of one kind of error, `less` a part that all sites share."""
        weights = self._year_weights[kind][rows]
        matrix = (self._of_kind(kind, self.correlation.at(distances)) - less) * (
            weights @ weights.T
        )
        np.fill_diagonal(matrix, 1 - less * (weights**2).sum(axis=1))
        return matrix

    def dependence(self, places: Places, subsets: list[Array]) -> float:
        """Return the mean correlation of two sites' errors in xi."""
        if self.given is not None:
            return self.given
        total = sum(
            self.among(-1, rows, places.distances(rows)).sum() - len(rows) for rows in subsets
        )
        return float(total / max(sum(len(rows) * (len(rows) - 1) for rows in subsets), 1))

    def standard_errors(self, cover: list[Block], draws: int, rng: np.random.Generator) -> Array:
        """Draw them, as (site, kind, draw)."""
        errors = np.empty((len(self.originals), len(self._orders), draws))
        for kind, weights in enumerate(self._year_weights):
            # What all sites share is drawn year by year, since neighbours would carry it poorly.
            shared = self._of_kind(kind, self.correlation.constant)

            def covariance(block: Block, kind: int = kind, shared: float = shared) -> Array:
                return self.among(kind, block.rows, block.distances, shared)

            drawn = neighbours.simulate(cover, covariance, draws, rng)
            drawn += np.sqrt(shared) * weights @ rng.standard_normal((weights.shape[1], draws))
            errors[:, kind] = drawn[self.originals]
        return errors

    def factors(self, means: Array, covariances: Array) -> Array:
        """Return the matrices that turn each site's standard errors into errors of its fields."""
        count, size = means.shape
        typical = means.T.copy()
        typical[XI] = np.clip(np.median(typical[XI]), -0.4, 0.5)
        variates = -np.log(-np.log(ndtr(_NODES)))[:, None]
        levels = self.parameters.law(typical).level(variates)
        hermite = _NODE_WEIGHTS * np.array([np.ones(3), _NODES, _NODES**2 - 1])
        to_kinds = np.zeros((count, size, size))
        to_kinds[:, : size - SLOPES, SLOPES:] = np.eye(size - SLOPES)
        for field in range(SLOPES):
            step = 1e-4 * np.sqrt(covariances[:, field, field])
            moved = typical.copy()
            moved[field] += step
            scores = ndtri(np.exp(law.logcdf(self.parameters.law(moved).variate(levels), 0, 1, 0)))
            to_kinds[:, size - SLOPES :, field] = (hermite @ (_NODES[:, None] - scores) / step).T
        of_kinds = to_kinds @ covariances @ to_kinds.mT
        return np.linalg.solve(to_kinds, np.linalg.cholesky(of_kinds))


# The rank correlation of one gauge listed twice, and its years.
_TWIN = 0.99
_FEWEST_SHARED = 15
_AT_ONCE = 256  # sites that are compared with all the others


def find_twins(values: Array) -> dict[int, int]:
    """Map each site whose ranks all but repeat an earlier site's to the first such site."""
    is_known = (~np.isnan(values)).astype("float32")
    ranks = np.nan_to_num(plotting_positions(values) - 0.5).astype("float32")
    earlier = {}
    for start in range(0, values.shape[1], _AT_ONCE):
        ours = ranks[:, start : start + _AT_ONCE].T
        ours_known = is_known[:, start : start + _AT_ONCE].T
        with np.errstate(all="ignore"):
            shared = ours_known @ is_known
            our_sums = ours @ is_known
            their_sums = ours_known @ ranks
            covariance = ours @ ranks - our_sums * their_sums / shared
            variances = (ours**2 @ is_known - our_sums**2 / shared) * (
                ours_known @ ranks**2 - their_sums**2 / shared
            )
            is_twin = (
                (covariance > _TWIN * np.sqrt(variances))
                & (shared >= _FEWEST_SHARED)
                & (variances > 0)
            )
        for site, other in np.argwhere(np.tril(is_twin, start - 1))[::-1]:
            earlier[int(start + site)] = int(other)
    return dict(sorted(earlier.items()))
