"""Smooth the sites' stand-ins, and draw the error of that by simulating the whole network.

The smoother takes the sites' errors as independent, which keeps it steady. The simulated errors
share their storms, so the draws have the smoother's real error.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesev.extremes.region import neighbours
from bayesev.extremes.region.fields import Variation
from bayesev.extremes.region.neighbours import Block
from bayesev.extremes.region.stand_ins import Normals
from bayesev.utils.arrays import Array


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
    product, diagonal = np.zeros_like(vectors), np.zeros_like(own_cov)
    for block in cover:
        count, each = len(block.rows), np.arange(len(block.rows))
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
