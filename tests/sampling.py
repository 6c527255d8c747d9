"""Short seeded runs, and how to compare them."""

import arviz as az
import numpy as np
import xarray as xr
from scipy import special, stats
from support import TAILS, assert_quantiles

QUICK = {
    "chains": 2,
    "cores": 1,
    "random_seed": 1,
    "quiet": True,
    "compute_convergence_checks": False,
}


def effective_size(draws):
    values = np.asarray(draws)
    return min(float(az.ess(values, method="quantile", prob=p)) for p in TAILS)


def assert_same_law(one, other, names=("mu", "tau", "xi")):
    for name in names:
        first, second = (np.asarray(tree.posterior[name]) for tree in (one, other))
        for index in np.ndindex(first.shape[2:]):
            a, b = first[..., *index], second[..., *index]
            size = 1 / (1 / effective_size(a) + 1 / effective_size(b))
            assert size > 100
            assert_quantiles(a, np.quantile(b, TAILS), size)


def assert_rarely_diverges(tree, rate=0.002):
    """No more often than that rate would give once in 100,000 runs."""
    diverging = tree.sample_stats["diverging"]
    assert diverging.sum() <= stats.binom.isf(1e-5, diverging.size, rate)


def assert_follows(draws, log_density):
    """Draws over (chain, draw, parameter), against importance sampling from a wider law."""
    flat = draws.reshape(-1, draws.shape[-1])
    wide = stats.multivariate_t(flat.mean(axis=0), 2 * np.cov(flat.T), 3, seed=1)
    points = wide.rvs(60_000)
    with np.errstate(all="ignore"):
        logs = np.nan_to_num(log_density(*points.T[..., None]), nan=-np.inf, neginf=-np.inf)
    weights = special.softmax(logs.ravel() - wide.logpdf(points))
    for own, other in zip(np.moveaxis(draws, -1, 0), points.T):
        size = 1 / (1 / effective_size(own) + (weights**2).sum())
        assert size > 100
        assert_quantiles(
            own, np.quantile(other, TAILS, weights=weights, method="inverted_cdf"), size
        )


def as_from_fit_laplace(posterior, rows, mean, sd, **labels):
    """pymc-extras' layout: a row for each element in the sampler's space, in its own order."""
    tree = az.from_dict({"posterior": posterior}, **labels)
    fit = {
        "mean_vector": ("rows", np.array(mean, float)),
        "covariance_matrix": (("rows", "columns"), np.diag(np.square(sd, dtype=float))),
    }
    tree["fit"] = xr.Dataset(fit, {"rows": rows, "columns": rows})
    return tree
