"""The quick sum for small groups, against the one in the log domain."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesev as bev
from bayesev.spin import potts_lattice, rows


@pytest.mark.parametrize(("p", "q"), [(2, 2), (2, 4), (3, 3), (5, 7)])
def test_the_two_sums_agree_in_every_phase(p, q):
    model, rng = bev.PottsModel(p, q), np.random.default_rng(0)
    scales = 10 ** rng.uniform(-1, 1.5, (300, 1))
    beta, *h = (scales * rng.normal(size=(300, 1 + q))).T
    given = rows.rows_of(model, rng.integers(0, 330, 300), beta, np.transpose(h))
    quick = np.full(300, np.nan)
    potts_lattice.sums(given, p, quick, np.empty((0, 2, q)))
    assert 100 < np.isfinite(quick).sum() < 300
    values, slopes, curvatures = rows.normalizers(model, given, 2)
    assert_allclose(rows.log_normalizers(model, given), values, rtol=1e-11, atol=1e-10)
    means, variances = rows.moments(model, given)
    assert_allclose(means, slopes[:, 1:], rtol=1e-8, atol=1e-9)
    assert_allclose(variances, np.einsum("...ii->...i", curvatures)[:, 1:], rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("beta", [-1.0, 0.5, 1.35])
def test_a_few_sizes_give_the_posterior_density_of_them_all(beta):
    model, rng = bev.PottsModel(2, 3), np.random.default_rng(0)
    counts = np.array([model.rvs(n, beta, [0.1, 0, 0], random_seed=rng) for n in range(20, 80)])
    tree = bev.fit_potts(counts, fields="each", draws=20, chains=1, random_seed=rng)
    betas, fields = tree.posterior["beta"].values[0], tree.posterior["h"].values[0]
    prior = stats.multivariate_normal(cov=100 * np.array([[1, 0, 0], [0, 2, 1], [0, 1, 2]]))
    exact = [
        model.logpmf(counts, b, [*h, 0]).sum() + prior.logpdf([b, *h])
        for b, h in zip(betas, fields)
    ]
    assert_allclose(tree.sample_stats["lp"].values[0], exact, atol=1e-3, rtol=0)
