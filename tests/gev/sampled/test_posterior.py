from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import TAILS, Z, assert_quantiles, no_warnings
from trending_record import BOUNDS, CASES, YEARS, W, X, Y, fitted

import bayesev as bev
from bayesev.modeling.check.density import Density


def plainly(y, options, theta):
    """Each block's log-likelihood, and the log of the rest of the posterior, by SciPy alone."""
    (mu, tau, xi, *slopes), sign = theta.T[..., None], -1 if options.get("minima") else 1
    rest = bev.shape_prior().log_g(xi) - np.log(np.abs(tau))
    for period, distribution in options.get("level_prior", {}).items():
        rest += distribution.logpdf(stats.genextreme.isf(1 / period, -xi, mu, tau))
    for level, count in options.get("below", {}).items():
        rest += count * stats.genextreme.logcdf(level, -xi, mu, tau)
    for part in ("location", "scale", "proportional"):
        for x in options.get(part, {}).values():
            shift = slopes[0] * (x - x.mean())
            rest += 0 if part == "location" else stats.norm.logpdf(slopes[0], 0, 1 / x.std())
            mu = mu + shift if part == "location" else mu * np.exp(shift * (part != "scale"))
            tau, slopes = tau * np.exp(shift * (part != "location")), slopes[1:]
    half = options.get("resolution", 0) / 2
    lower, upper = y.to_numpy().T if y.ndim == 2 else (y.to_numpy() - half, y.to_numpy() + half)
    level = options.get("censor_below", -np.inf)
    lower, upper = (
        np.where((upper < level) | (upper == 0), -np.inf, lower),
        np.maximum(upper, level),
    )
    distribution = stats.genextreme(-xi, sign * mu, tau)
    between = np.log(np.abs(distribution.cdf(sign * upper) - distribution.cdf(sign * lower)))
    return np.where(lower == upper, distribution.logpdf(sign * upper), between), rest[:, 0]


def log_posterior(y, options, theta):
    with np.errstate(all="ignore"):
        terms, rest = plainly(y, options, theta)
        return np.nan_to_num(terms.sum(axis=1) + rest, nan=-np.inf, neginf=-np.inf)


@cache
def fitted_with_log_likelihood(name):
    return fitted(name, log_likelihood=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_draws_and_evidence_match_plain_importance_sampling(name):
    (y, options), (tree, draws) = CASES[name], fitted_with_log_likelihood(name)
    wide = stats.multivariate_t(draws.mean(axis=0), 1.3 * np.cov(draws.T), 4, seed=1)
    points = wide.rvs(40_000)
    logs = log_posterior(y, options, points) - wide.logpdf(points)
    noise = ((weights := special.softmax(logs)) ** 2).sum()
    evidence = special.logsumexp(logs) - np.log(len(logs))
    assert tree.log_evidence == pytest.approx(
        evidence, abs=Z * np.hypot(noise**0.5, tree.log_evidence_error)
    )
    for drawn, other in zip(draws.T, points.T):
        expected = np.quantile(other, TAILS, weights=weights, method="inverted_cdf")
        assert_quantiles(drawn, expected, 1 / (noise + 1 / tree.effective_draws))


@pytest.mark.parametrize("name", CASES)
def test_few_draws_are_repeats(name):
    _, draws = fitted_with_log_likelihood(name)
    assert len(np.unique(draws[:, 0])) >= 3600


@pytest.mark.parametrize("name", CASES)
def test_the_stored_densities_match_scipy(name):
    (y, options), (tree, draws) = CASES[name], fitted_with_log_likelihood(name)
    np.testing.assert_allclose(
        tree.sample_stats["lp"][0], log_posterior(y, options, draws[:1000]), atol=1e-3
    )
    pointwise = tree.log_likelihood["y"][0, :, :40]
    np.testing.assert_allclose(pointwise, plainly(y, options, draws[:1000])[0], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_gev_model_has_the_same_density(name):
    (y, options), (tree, _) = CASES[name], fitted(name)
    with no_warnings():
        model = bev.gev_model(y, **options)

    posterior = tree.posterior.to_dataset().isel(chain=[0], draw=slice(6))
    joint = (
        posterior[["mu", "tau", "xi"]].to_dataarray("gev_parameter").transpose("chain", "draw", ...)
    )
    density, logp = Density(model), model.compile_logp(jacobian=False)
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in density.shapes])
    log_densities = [
        logp(
            {
                v.name: part.reshape(shape)
                for v, part, shape in zip(model.value_vars, np.split(x, ends), density.shapes)
            }
        )
        for x in density.points_of(posterior.assign(gev=joint))
    ]
    np.testing.assert_allclose(log_densities, tree.sample_stats["lp"][0, :6], atol=2e-3)


@pytest.mark.parametrize("name", ["scale", "minima", "bounds"])
def test_the_laplace_approximation_is_at_the_mle(name):
    (y, options), (tree, _) = CASES[name], fitted(name)

    def loss(theta):
        with np.errstate(all="ignore"):
            below = sum(
                n * stats.genextreme.logcdf(c, -theta[2], *theta[:2])
                for c, n in options.get("below", {}).items()
            )
            return np.nan_to_num(
                -plainly(y, options, theta[None])[0].sum() - below, nan=1e9, posinf=1e9
            )

    mean, sd = tree.laplace["mean"].values, np.sqrt(tree.laplace["cov"].values.diagonal())
    best = optimize.minimize(lambda z: loss(mean + z * sd), 0.1 + 0 * sd)
    np.testing.assert_allclose(best.x, 0, atol=2e-3)


@pytest.mark.parametrize("name", ["scale", "minima", "bounds"])
def test_the_distance_from_the_laplace_approximation_matches_scipy(name):
    (y, options), (tree, draws) = CASES[name], fitted_with_log_likelihood(name)
    check = bev.check_normality(tree)
    q = stats.multivariate_normal(tree.laplace["mean"].values, tree.laplace["cov"].values)
    points = q.rvs(20_000, 1)
    log_ratio = log_posterior(y, options, points) - tree.log_evidence - q.logpdf(points)
    overlap = np.exp(np.minimum(log_ratio, 0))
    assert check.tv_distance == pytest.approx(
        1 - overlap.mean(), abs=Z * np.hypot(check.tv_mcse, 0.003)
    )
    assert list(check.summary.index[:3]) == ["mu", "tau", "xi"]
    assert len(check.summary) == draws.shape[1]


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        (BOUNDS.rename(columns={"lower": "upper", "upper": "lower"}), {}, "1961.*wrong order"),
        (BOUNDS.assign(lower=np.inf), {}, "wrong order"),
        (BOUNDS.assign(upper=99.0), {}, "cannot fix a GEV"),
        (
            pd.DataFrame({"lower": X - 0.2, "upper": X + 0.2}),
            {"location": {"x": X + W / 100}},
            "no spread left",
        ),
        (
            Y,
            {"location": {"x": pd.Series(X, YEARS).drop(range(1965, 1968))}},
            "'x' is missing or infinite in 1965 to 1967",
        ),
        (Y, {"location": {"x": X}, "below": {20: 30}}, "give their years"),
        (
            Y,
            {"location": {"x": Y < 9}, "censor_below": 9},
            "constant among the values that are not",
        ),
        (Y - 10, {"proportional": {"x": X}}, "never negative"),
        (Y, {"level_prior": {100: 20}}, "SciPy distributions"),
        (Y, {"floor": 9}, "is under the floor of 9"),
    ],
)
def test_bad_input_is_refused_by_its_cause(y, options, cause):
    with pytest.raises(bev.InputError, match=cause), no_warnings():
        bev.fit_gev(y, **options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")
def test_no_one_draw_carries_the_tail_of_a_short_heavy_record():
    x = np.linspace(0, 1, 20) ** 2
    for y in stats.genextreme.rvs(0.1, 10 + 2 * x, 2, (100, 20), random_state=2)[56:58]:
        for seed in range(5):
            xi = bev.fit_gev(y, location={"x": x}, draws=5000, random_seed=seed).posterior["xi"]
            assert np.unique(xi, return_counts=True)[1].max() <= 0.005 * xi.size + 1
