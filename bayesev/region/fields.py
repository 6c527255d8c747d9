"""How much each field varies between sites, and over what distances.

A field is a regression on the descriptors, plus a smooth part with a Matern 3/2 correlation, plus
each site's own noise, the nugget. The last two together have the standard deviation `spread`.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bayesev.core.arrays import Array
from bayesev.region import neighbours
from bayesev.region.likelihoods import Normals
from bayesev.region.neighbours import Block
from bayesev.region.parameters import XI
from bayesev.region.places import Places
from bayesev.region.storms import Storms

XI_SPREAD = 0.14  # the scale of its half-normal prior; regions seldom show more than this
_RANGES = 2.5 ** np.arange(-4.0, 1.0)  # in network widths, all equally likely
_NUGGETS = 0.01, 0.08, 0.3, 0.65  # shares of the variance, as likely as one of 1
_JITTER = 1e-8  # in place of no nugget, so that a matrix of correlations can be factored
_SPREADS = np.r_[0, np.geomspace(0.002, 6, 160)]  # the edges of cells, over the prior's scale
_VAGUE = 1e3  # the variance of a flat coefficient, over that of the estimates
_GOLDEN = 0.6180339887498949  # its multiples spread evenly
_SUBSET = 128
_CLUMP = 8
_MOST_SUBSETS = 8


class Variation(NamedTuple):
    """Of one field. Each is a number, or an array of draws."""

    spread: Any
    range: Any
    nugget: Any

    def correlation(self, distances: Array) -> Array:
        if self.nugget == 1:
            return np.eye(len(distances))
        scaled = np.minimum(distances * (np.sqrt(3) / self.range), 100)
        matrix = (1 - self.nugget) * (1 + scaled) * np.exp(-scaled)
        np.fill_diagonal(matrix, 1.0)
        return matrix

    def covariance(self, block: neighbours.Block) -> Array:
        return self.spread**2 * self.correlation(block.distances)


def subsets(places: Places, rows: Array) -> list[Array]:
    """Deal clumps of neighbours into subsets, each of which has both near and distant pairs."""
    count = -(-len(rows) // _SUBSET)
    clumps = neighbours.clumps(places, rows, _CLUMP)
    dealt = [np.concatenate(clumps[first::count]) for first in range(count)]
    # Without coordinates there is one shape of correlation to try, and all the sites cost little.
    return dealt[:_MOST_SUBSETS] if places.width else dealt


class Table(NamedTuple):
    """The posterior of one field's variation, over (shape of correlation, cell of the spread)."""

    shapes: Array  # the range and the nugget of each
    edges: Array
    weights: Array

    def draw(self, groups: int, size: int, rng: np.random.Generator) -> Variation:
        """Draw spreads as (group, draw), with one shape for each group.

        The groups lie on a randomly shifted lattice over the quantiles of the two, in random order.
        """
        strata = rng.permutation(groups)
        shares = (strata[:, None] + rng.random((groups, size))) / groups
        cumulative = np.r_[0, np.cumsum(self.weights.sum(axis=0))]
        cells = np.searchsorted(cumulative, shares.mean(axis=1)) - 1
        given = np.cumsum(self.weights[:, cells], axis=0)
        chosen = (given < (rng.random() + _GOLDEN * strata) % 1 * given[-1]).sum(axis=0)
        return Variation(np.interp(shares, cumulative, self.edges), *self.shapes[chosen].T)

    @property
    def typical(self) -> Variation:
        """The root mean square spread, with the likeliest shape."""
        spread = np.sqrt(self.weights.sum(axis=0) @ _centres(self.edges) ** 2)
        return Variation(spread, *self.shapes[self.weights.sum(axis=1).argmax()])


def _centres(edges: Array) -> Array:
    return (edges[1:] + edges[:-1]) / 2


def _shapes(places: Places) -> tuple[Array, Array]:
    """Return each range and nugget that is tried, and the log of its prior weight."""
    ranges = places.width * _RANGES
    if places.is_curve:
        return np.array([(each, _JITTER) for each in ranges[1:]]), np.zeros(len(ranges) - 1)
    smooth = list(product(ranges, _NUGGETS)) if places.width else []
    # A nugget of 1 is the same at every range, so it is tried once and has the weight of all.
    log_priors = np.r_[np.log(len(ranges)), np.zeros(len(smooth))]
    return np.array([(places.width, 1.0), *smooth]), log_priors


class Evidence(NamedTuple):
    """What the stand-ins say of the fields. Their errors go together as the storms say."""

    own: Normals
    factors: Array  # as from `Storms.factors`
    storms: Storms
    places: Places

    def on(self, field: int, rows: Array, others: Mapping[int, Variation]) -> tuple[Array, Array]:
        """Return one field's estimates at these sites, and the matrix that whitens their errors.

        A site's errors are correlated between fields. So where `others` says that another field
        varies little, that field's departures show a part of this one's error, which is removed.
        """
        fields = [*others, field]
        count = len(rows)
        distances = self.places.distances(rows)
        loadings = self.factors[rows][:, fields]
        covariance = np.zeros((len(fields), count, len(fields), count))
        for kind, loading in enumerate(loadings.T):
            among = self.storms.among(kind, rows, distances)
            covariance += np.multiply.outer(loading, loading) * among[:, None]
        for i, (other, variation) in enumerate(others.items()):
            axes = _basis(self.places.design(other)[rows])
            vague = _VAGUE * count * (self.own.mean[:, other].var() + covariance[i, :, i].max())
            covariance[i, :, i] += variation.spread**2 * variation.correlation(distances)
            covariance[i, :, i] += vague * axes @ axes.T
        size = len(fields) * count
        white = neighbours.whitener(covariance.reshape(size, size), size - count)
        estimates = self.own.mean[rows][:, fields]
        return white @ (estimates - estimates.mean(axis=0)).T.ravel(), white[:, -count:]


def fit_variation(
    field: int, evidence: Evidence, parts: list[Array], others: Mapping[int, Variation]
) -> Table:
    """Tabulate the posterior of one field's variation, given that of `others`."""
    own = evidence.own
    places = evidence.places
    estimates = own.mean[:, field]
    scale = (
        XI_SPREAD if field == XI else np.sqrt(estimates.var() + np.median(own.cov[:, field, field]))
    )
    shapes, log_priors = _shapes(places)
    edges = scale * _SPREADS
    spreads = _centres(edges)
    design = places.design(field)
    logs = log_priors[:, None] + np.log(np.diff(edges)) - (spreads / scale) ** 2 / 2
    for rows in parts:
        white_estimates, white = evidence.on(field, rows, others)
        distances = places.distances(rows)
        regressors = _basis(white @ design[rows])
        for row, shape in zip(logs, shapes):
            correlation = Variation(1.0, *shape).correlation(distances)
            row += _restricted_loglik(
                white_estimates, regressors, white @ correlation @ white.T, spreads
            )
    weights = np.exp(logs - logs.max())
    # From rough to smooth, so that an even sample of the shapes is an even one of their effects.
    neighbours_apart = places.width / np.sqrt(len(places)) * (1 - np.eye(2))
    order = np.argsort(
        [Variation(1.0, *each).correlation(neighbours_apart)[0, 1] for each in shapes]
    )
    return Table(shapes[order], edges, weights[order] / weights.sum())


def _basis(columns: Array) -> Array:
    """Return orthonormal columns with the same span. In a subset, a descriptor may be constant."""
    axes, sizes, _ = np.linalg.svd(columns / np.linalg.norm(columns, axis=0).clip(1e-300), False)
    return axes[:, sizes > 1e-9]


def _restricted_loglik(y: Array, design: Array, correlation: Array, spreads: Array) -> Array:
    """Return the restricted log-likelihood of y ~ N(design b, spread^2 correlation + I)."""
    sizes, axes = np.linalg.eigh(correlation)
    precisions = 1 / (1 + spreads[:, None] ** 2 * sizes.clip(0))
    both = axes.T @ np.column_stack([design, y - design @ (design.T @ y)])
    products = np.tensordot(precisions, both[:, :, None] * both[:, None], 1)
    gram = products[:, :-1, :-1]
    cross = products[:, :-1, -1:]
    misfit = products[:, -1, -1] - (cross.mT @ np.linalg.solve(gram, cross))[:, 0, 0]
    return (np.log(precisions).sum(axis=1) - np.linalg.slogdet(gram)[1] - misfit) / 2


# Smooth the sites' stand-ins, and draw the error of that by simulating the whole network.
#
# The smoother takes the sites' errors as independent, which keeps it steady. The simulated errors
# share their storms, so the draws have the smoother's real error.


class Smoothed(NamedTuple):
    """Along the last axis of each array, the estimate comes first and the draws follow it."""

    fields: Array  # (site, field, draw)
    coefficients: Array  # (intercept or descriptor, pooled field, draw)
    surprises: Array  # (site, pooled field, draw): its stand-in, less the others' prediction of it


def smooth(
    own: Normals,
    errors: Array,
    variations: Sequence[Variation],
    pooled: Array,
    regressors: Array,
    cover: list[Block],
    rng: np.random.Generator,
) -> Smoothed:
    """`errors` are draws of the stand-ins' errors, and `variations` those of the pooled fields."""
    count, _, draws = errors.shape
    simulated = np.zeros((count, len(pooled), 1 + draws))
    for field, variation in enumerate(variations):
        simulated[:, field, 1:] = neighbours.simulate(cover, variation.covariance, draws, rng)
    # The smoother is linear, so this gives its estimate less its error on a simulated network.
    fields = own.mean[..., None] - np.pad(errors, [(0, 0), (0, 0), (1, 0)])
    residuals = fields[:, pooled] - simulated

    columns = regressors.shape[2]
    weighted, diagonal = _precision_times(
        np.concatenate([regressors, residuals], axis=2), own.of(pooled).cov, variations, cover
    )
    products = np.tensordot(regressors, weighted, ((0, 1), (0, 1)))
    is_unused = ~regressors.any(axis=(0, 1))  # their coefficients come out as 0
    inverse = np.linalg.inv(products[:, :columns] + np.diag(is_unused))
    of_regressors = weighted[..., :columns]
    coefficients = inverse @ products[:, columns:]
    weighted = weighted[..., columns:] - of_regressors @ coefficients
    diagonal -= of_regressors @ inverse @ of_regressors.mT

    fields -= own.cov[:, :, pooled] @ weighted
    # A site that alone fixes a descriptor's effect cannot be predicted, and has no surprise.
    scales = np.sqrt(np.einsum("sff->sf", own.of(pooled).cov))[..., None]
    leave_out = scales * np.linalg.pinv(scales * diagonal * scales.mT, hermitian=True) * scales.mT
    return Smoothed(fields, coefficients.reshape(-1, len(pooled), 1 + draws), leave_out @ weighted)


def _precision_times(
    vectors: Array, own_cov: Array, variations: Sequence[Variation], cover: list[Block]
) -> tuple[Array, Array]:
    """Multiply (site, field, column) by the inverse covariance of the stand-ins' means.

    Also return that inverse's diagonal block for each site.
    """
    size = len(variations)
    product = np.zeros_like(vectors)
    diagonal = np.zeros_like(own_cov)
    for block in cover:
        count = len(block.rows)
        each = np.arange(len(block.rows))
        covariance = np.zeros((count, size, count, size))
        for field, variation in enumerate(variations):
            covariance[:, field, :, field] = variation.covariance(block)
        covariance[each, :, each] += own_cov[block.rows]
        white = neighbours.whitener(covariance.reshape(count * size, -1), block.given * size)
        flat = vectors[block.rows].reshape(count * size, -1)
        product[block.rows] += (white.T @ (white @ flat)).reshape(count, size, -1)
        by_site = white.T.reshape(count, size, -1)
        diagonal[block.rows] += by_site @ by_site.mT
    return product, diagonal
