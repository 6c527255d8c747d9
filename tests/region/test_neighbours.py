import numpy as np
import pandas as pd
import pytest

from bayesev.region import neighbours
from bayesev.region.fields import Variation, smooth
from bayesev.region.likelihoods import Normals
from bayesev.region.places import Places


def scattered(count):
    points = pd.DataFrame(np.random.default_rng(1).random((count, 2)), columns=["x", "y"])
    return Places(points, points[[]])


@pytest.mark.parametrize(("count", "tolerance"), [(60, 1e-8), (500, 0.15)])
def test_smoothing_by_blocks_is_kriging_with_dense_matrices(count, tolerance):
    """The tolerance is in posterior standard deviations. One block is exact.

    An error of 0.15 adds 2% to the variance, which the draws include.
    """
    rng, places, variation = np.random.default_rng(2), scattered(count), Variation(1.0, 0.3, 0.08)
    prior = variation.correlation(places.distances(np.arange(count)))
    noise = rng.uniform(0.1, 1, count)
    values = 5 + rng.multivariate_normal(np.zeros(count), prior + np.diag(noise))
    covariance = np.linalg.inv(np.linalg.inv(prior + 1e5) + np.diag(1 / noise))
    sds, draws = np.sqrt(np.diag(covariance)), 2000
    errors = np.sqrt(noise)[:, None, None] * rng.standard_normal((count, 1, draws))
    own, cover = Normals(values[:, None], noise[:, None, None]), list(neighbours.blocks(places))
    fields = smooth(own, errors, [variation], np.arange(1), np.ones((count, 1, 1)), cover, rng)[0]
    gaps = (fields[:, 0, 0] - covariance @ (values / noise)) / sds
    assert np.sqrt(np.mean(gaps**2)) < tolerance + 1e-3
    assert fields[:, 0, 1:].std(axis=1) == pytest.approx(sds, rel=5 / np.sqrt(2 * draws))


def test_every_place_is_in_one_block_after_those_that_it_depends_on():
    places, seen = scattered(700), []
    places.coordinates.iloc[::50] = np.nan
    for block in neighbours.blocks(places):
        assert set(block.rows[: block.given]) <= set(seen)
        seen += list(block.own)
    assert sorted(seen) == list(range(700))
