"""`fit_gev` by importance sampling: covariates, bounds, floors and priors on levels."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import TAILS, Z, assert_quantiles, codes_of, column, gev_sample, no_warnings

import bayesev as bev
from bayesev.data import low_outliers
from bayesev.extremes.design import rough_fit
from bayesev.extremes.inputs import read_observations
from bayesev.extremes.sampled.target import Target
from bayesev.modeling.check.density import Density
from bayesev.results import tree as trees

YEARS = pd.Index(np.arange(1961, 2001), name="year")
X, W = np.linspace(-1, 1, 40), np.random.default_rng(1).normal(size=40)
Y = pd.Series(gev_sample(40, 0.1, 3) + 1.5 * X, YEARS)
BOUNDS = pd.DataFrame({"lower": Y, "upper": Y})
BOUNDS.iloc[:3], BOUNDS.iloc[-2:], BOUNDS.iloc[5] = [7.0, 12.0], [12.0, np.inf], [-np.inf, 11.0]
DRY = np.maximum(12 - Y, 0)
CASES = {
    "location": (Y, {"location": {"x": X, "w": W + X}}),
    "scale": (Y, {"location": {"x": X}, "scale": {"w": W}}),
    "scale, mostly censored": (Y, {"scale": {"w": W}, "censor_below": 11.0}),
    "proportional": (Y, {"proportional": {"x": X}}),
    "minima": (30 - Y, {"minima": True, "proportional": {"x": X}, "location": {"w": W}}),
    "bounds": (BOUNDS, {"below": {20.0: 50}}),
    "bounds and a trend": (BOUNDS, {"location": {"x": X}}),
    "rounded": (Y.round(), {"resolution": 1.0, "location": {"x": X}}),
    "floor": (DRY, {"minima": True}),
    "level prior": (Y, {"level_prior": {100: stats.lognorm(0.1, scale=22)}}),
}


def plainly(y, options, theta):
    """Each block's log-likelihood, and the log of the rest of the posterior, by SciPy alone."""
    (mu, tau, xi, *slopes), sign = theta.T[..., None], -1 if options.get("minima") else 1
    rest = bev.shape_prior().log_g(xi) - np.log(np.abs(tau))
    for period, law in options.get("level_prior", {}).items():
        rest += law.logpdf(stats.genextreme.isf(1 / period, -xi, mu, tau))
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
    law = stats.genextreme(-xi, sign * mu, tau)
    between = np.log(np.abs(law.cdf(sign * upper) - law.cdf(sign * lower)))
    return np.where(lower == upper, law.logpdf(sign * upper), between), rest[:, 0]


def log_posterior(y, options, theta):
    with np.errstate(all="ignore"):
        terms, rest = plainly(y, options, theta)
        return np.nan_to_num(terms.sum(axis=1) + rest, nan=-np.inf, neginf=-np.inf)


def fitted(name, **more):
    with no_warnings():
        tree = bev.fit_gev(CASES[name][0], random_seed=1, **CASES[name][1], **more)
    return tree, trees.columns(tree.posterior.to_dataset())[1].reshape(4000, -1)


@pytest.mark.parametrize("name", CASES)
def test_draws_evidence_and_densities_match_plain_importance_sampling(name):
    (y, options), (tree, draws) = CASES[name], fitted(name, log_likelihood=True)
    wide = stats.multivariate_t(draws.mean(axis=0), 1.3 * np.cov(draws.T), 4, seed=1)
    points = wide.rvs(40_000)
    logs = log_posterior(y, options, points) - wide.logpdf(points)
    noise = ((weights := special.softmax(logs)) ** 2).sum()
    evidence = special.logsumexp(logs) - np.log(len(logs))
    assert tree.log_evidence == pytest.approx(
        evidence, abs=Z * np.hypot(noise**0.5, tree.log_evidence_error)
    )
    for own, other in zip(draws.T, points.T):
        expected = np.quantile(other, TAILS, weights=weights, method="inverted_cdf")
        assert_quantiles(own, expected, 1 / (noise + 1 / tree.effective_draws))
    assert len(np.unique(draws[:, 0])) >= 3600
    np.testing.assert_allclose(
        tree.sample_stats["lp"][0], log_posterior(y, options, draws[:1000]), atol=1e-3
    )
    pointwise = tree.log_likelihood["y"][0, :, :40]
    np.testing.assert_allclose(pointwise, plainly(y, options, draws[:1000])[0], atol=1e-6)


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
    heights = [
        logp(
            {
                v.name: part.reshape(shape)
                for v, part, shape in zip(model.value_vars, np.split(x, ends), density.shapes)
            }
        )
        for x in density.points_of(posterior.assign(gev=joint))
    ]
    np.testing.assert_allclose(heights, tree.sample_stats["lp"][0, :6], atol=2e-3)


@pytest.mark.parametrize("name", ["scale", "minima", "bounds"])
def test_the_laplace_approximation_is_at_the_mle(name):
    (y, options), (tree, draws) = CASES[name], fitted(name)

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
    check, q = (
        bev.check_normality(tree),
        stats.multivariate_normal(mean, tree.laplace["cov"].values),
    )
    own = q.rvs(20_000, 1)
    overlap = np.exp(
        np.minimum(log_posterior(y, options, own) - tree.log_evidence - q.logpdf(own), 0)
    )
    assert check.tv_distance == pytest.approx(
        1 - overlap.mean(), abs=Z * np.hypot(check.tv_mcse, 0.003)
    )
    assert list(check.summary.index[:3]) == ["mu", "tau", "xi"]
    assert len(check.summary) == draws.shape[1]


def test_the_coordinates_reach_where_every_value_lies_on_one_side_of_mu():
    data = read_observations(Y, parts={"scale": {"w": W}})
    target = Target(data, rough_fit(data, {"scale": ["w"]}).designs, bev.shape_prior(), np.inf)
    for start in ([0.1, 1.0, 0.4, 0.05], [0.1, 1.0, -3.2, 0.05], [-0.3, 1.5, -1.2, 0.4]):
        steps = 1e-6 * np.vstack([np.zeros(4), np.eye(4)])
        _, theta, jacobian = target.weigh((start + steps).T)
        assert jacobian[0] == pytest.approx(
            np.linalg.slogdet((theta[:, 1:] - theta[:, :1]) / 1e-6)[1], abs=1e-4
        )


def test_phoenix_matches_the_reference():
    y = column("phoenix_summer.csv", "tmax_f")
    tree = bev.fit_gev(y, location={"year": y.index}, random_seed=1)
    assert_quantiles(
        bev.return_level(tree, 100, {"year": 1990}), [118.11, 119.91, 123.3], tree.effective_draws
    )
    ratio = bev.probability_ratio(tree, 116, {"year": 1990}, {"year": 1948})
    assert_quantiles(
        ratio["probability_versus"], [0.0052661, 0.032544, 0.12161], tree.effective_draws
    )
    ratio = bev.probability_ratio(tree, at={"year": 1990}, versus={"year": 1948}, period=20)
    np.testing.assert_allclose(ratio["probability"], 0.05)
    np.testing.assert_allclose(
        ratio["intensity_change"], 42 * tree.posterior["location_slope"][..., 0]
    )
    with pytest.warns(bev.BayesevWarning, match="year = 2100 lies far outside"):
        bev.return_level(tree, 100, {"year": 2100})


def test_covariates_join_by_year_and_thresholds_take_theirs(tmp_path):
    years = pd.Series(range(1900, 2030), range(1900, 2030))[::-1]
    tree = bev.fit_gev(Y, location={"t": years}, below={16.0: range(1931, 1971)}, random_seed=1)
    quiet = pd.DataFrame({"lower": -np.inf, "upper": 16.0}, range(1931, 1961))
    rows = pd.concat([pd.DataFrame({"lower": Y, "upper": Y}), quiet])
    assert tree.posterior.equals(
        bev.fit_gev(rows, location={"t": rows.index}, random_seed=1).posterior
    )
    tree.to_netcdf(tmp_path / "fit.nc")
    assert "at t = 2000" in bev.report(
        az.from_netcdf(tmp_path / "fit.nc"), tmp_path / "a.html"
    ).read_text("utf-8")


@pytest.mark.filterwarnings("ignore:The values fall")
def test_levels_stop_at_the_floor(tmp_path):
    tree, _ = fitted("floor")
    assert "floor" in codes_of(tree)
    assert bev.return_level(tree, 100).max() == 0 == bev.predictive_maximum(tree, 50).ppf(0.3)
    assert bev.exceedance_probability(tree, -0.1).max() == 0
    assert float(bev.exceedance_probability(tree, 0).mean()) == pytest.approx(
        np.mean(DRY == 0), abs=0.1
    )
    assert bev.gev_mle(DRY, minima=True).mu == pytest.approx(tree.laplace["mean"].values[0], 1e-3)
    flows = pd.Series(19 - gev_sample(15, 0.1, 2))
    with pytest.raises(bev.InputError, match="no value is negative"):
        bev.report(bev.fit_gev(flows, minima=True), tmp_path / "a.html")
    flows.attrs["units"] = "m3/s"
    assert bev.return_level(bev.fit_gev(flows, minima=True), 1000).min() == 0
    assert bev.return_level(bev.fit_gev(flows, minima=True, floor=-np.inf), 1000).min() < 0


def test_low_outliers():
    ordered, ranks = (
        np.sort(np.random.default_rng(1).normal(size=(40_000, 30))),
        np.array([1, 4, 15]),
    )
    statistics = np.array(
        [
            (ordered[:, r - 1] - ordered[:, r:].mean(1)) / ordered[:, r:].std(1, ddof=1)
            for r in ranks
        ]
    )
    for level in (0.005, 0.1):
        found = low_outliers.p_values(30, ranks, np.quantile(statistics, level, axis=1))
        np.testing.assert_allclose(found, level, atol=Z * np.sqrt(level / 40_000))
    flows = np.r_[0, 3, 5, 100 * Y]
    with no_warnings():
        tree, by_hand = (
            bev.fit_gev(flows, censor_below=c, random_seed=1) for c in ("auto", flows[3:].min())
        )
    assert tree.posterior.to_dataset().equals(by_hand.posterior.to_dataset())


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        (BOUNDS.rename(columns={"lower": "upper", "upper": "lower"}), {}, "1961.*wrong order"),
        (BOUNDS.assign(upper=np.nan), {}, "one bound missing"),
        (BOUNDS.assign(upper=99.0), {}, "cannot fix a GEV"),
        (
            pd.DataFrame({"lower": X - 0.2, "upper": X + 0.2}),
            {"location": {"x": X + W / 100}},
            "no spread left",
        ),
        (
            Y,
            {"location": {"x": pd.Series(X, YEARS + 5)}},
            "'x' is missing or infinite in 1961 to 1965",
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
def test_bad_input(y, options, cause):
    with pytest.raises(bev.InputError, match=cause), no_warnings():
        bev.fit_gev(y, **options)


def test_dated_peaks_take_the_covariates_of_their_water_years():
    rng, years = np.random.default_rng(1), np.arange(1951, 2011)
    soi = pd.Series(rng.normal(size=60), years)
    y = pd.Series(gev_sample(60, 0.1, 1) + 5 * soi.to_numpy(), years)
    dates = pd.to_datetime(years.astype(str)) + pd.to_timedelta(rng.integers(-90, 90, 60), "D")
    one, other = (
        bev.fit_gev(own, location={"soi": soi}, random_seed=1) for own in (y, y.set_axis(dates))
    )
    assert one.posterior["location_slope"].values == pytest.approx(
        other.posterior["location_slope"].values
    )
