"""Peaks over a threshold, the r largest, and durations."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from scipy import stats
from scipy.special import logsumexp
from support import DATA, Z, assert_quantiles, no_warnings

import bayesev as bev
from bayesev.cli import main
from bayesev.results import storage

DAYS = pd.date_range("1971-01-01", "2018-12-31")


def rain(seed, days=DAYS):
    rng = np.random.default_rng(seed)
    return pd.Series(6 * rng.weibull(0.75, len(days)) * (rng.random(len(days)) < 0.3), days)


def storms(seed):
    """Each lasts four days."""
    values = rain(seed).to_numpy() * (np.random.default_rng(seed).random(len(DAYS)) < 0.08)
    course = [share * np.roll(values, i) for i, share in enumerate([0.8, 1, 0.9, 0.85])]
    return pd.Series(np.max(course, axis=0), DAYS)


def changed(peaks):
    peaks[:] *= 1.1
    return peaks


def three_largest(series, **columns):
    table = bev.block_maxima(series, largest=3)
    return pd.DataFrame(table.to_numpy(), table.index, table.columns).assign(**columns)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def rate_over(level, mu, tau, xi):
    return -stats.genextreme.logcdf(level, -xi, mu, tau)


def log_intensity(y, mu, tau, xi):
    with np.errstate(invalid="ignore"):
        own = stats.genextreme.logpdf(y, -xi, mu, tau) + rate_over(y, mu, tau, xi)
    return np.where(np.isfinite(own), own, -np.inf)


def assert_matches(tree, log_posterior, names=("mu", "tau", "xi")):
    """By plain importance sampling of a density that SciPy works out."""
    draws = np.array([tree.posterior[name].values.ravel() for name in names])
    q = stats.multivariate_t(draws.mean(axis=1), 1.3 * np.cov(draws), 5, seed=0)
    points = q.rvs(30_000)
    with np.errstate(all="ignore"):
        logs = np.nan_to_num(log_posterior(*points.T), nan=-np.inf, neginf=-np.inf) - q.logpdf(
            points
        )
    weights = np.exp(logs - logs.max())
    effective = weights.sum() ** 2 / (weights @ weights)
    size = 1 / (1 / effective + 1 / tree.attrs.get("effective_draws", draws.shape[1]))
    for own, other in zip(draws, points.T):
        ends = np.quantile(other, [0.025, 0.5, 0.975], weights=weights, method="inverted_cdf")
        assert_quantiles(own, ends, size)
    slack = Z * (effective**-0.5 + tree.attrs["log_evidence_error"])
    assert tree.attrs["log_evidence"] == pytest.approx(logsumexp(logs, b=1 / len(logs)), abs=slack)
    assert tree.sample_stats["lp"].values.ravel()[:50] == pytest.approx(
        log_posterior(*draws[:, :50]), abs=0.02
    )


def log_prior(mu, tau, xi, threshold=None):
    scale = 1 if threshold is None else tau + xi * (threshold - mu)
    return bev.shape_prior().log_g(xi) - np.log(tau) - np.log(scale)


def test_a_fit_at_one_threshold_with_history():
    series, floods = rain(1), pd.Series([140.0, 95.0], [1890, 1931])
    y = series[series > 45].to_numpy()[:, None]
    tree = bev.fit_peaks(
        series, 45, "0D", historical=floods, below={90: range(1871, 1971)}, random_seed=1
    )

    def log_posterior(*p):
        gauge = log_intensity(y, *p).sum(axis=0) - 48 * rate_over(45, *p)
        old = stats.genextreme.logpdf(floods.values[:, None], -p[2], *p[:2]).sum(axis=0)
        return gauge + old - 98 * rate_over(90, *p) + log_prior(*p, 45)

    assert_matches(tree, log_posterior)
    with pytest.raises(bev.InputError, match="both a historical year and a year of the series"):
        bev.fit_peaks(series, 45, historical=pd.Series([99.0], [1980]), below={90: 50})


def test_a_trend_in_peaks():
    series = rain(2)
    peaks, x = series[series > 45], np.arange(1971, 2019) - 1994.5
    tree = bev.fit_peaks(series, 45, "0D", location="year", random_seed=1)

    def log_posterior(mu, tau, xi, slope):
        own = mu + slope * (peaks.index.year.to_numpy()[:, None] - 1994.5)
        points = log_intensity(peaks.to_numpy()[:, None], own, tau, xi).sum(axis=0)
        years = rate_over(45, mu + slope * x[:, None], tau, xi).sum(axis=0)
        return points - years + log_prior(mu, tau, xi, 45)

    assert_matches(tree, log_posterior, ("mu", "tau", "xi", "location_slope"))


def test_the_estimate_is_the_pareto_one_and_recurrence_is_by_events():
    y = rain(3)[lambda s: s > 40].to_numpy()
    tree = bev.fit_peaks(y, 40, years=48, random_seed=1)
    mu, tau, xi = tree.laplace["mean"].values
    shape, _, scale = stats.genpareto.fit(y, floc=40)
    assert (xi, tau + xi * (40 - mu)) == pytest.approx((shape, scale), abs=2e-3)
    assert rate_over(40, mu, tau, xi) == pytest.approx(len(y) / 48)
    level = bev.return_level(tree, 2, recurrence=True)
    assert level.name == "recurrence_level"
    own = [tree.posterior[name] for name in ("mu", "tau", "xi")]
    assert rate_over(level, *own) == pytest.approx(0.5)


def test_clusters_are_in_clock_time():
    series = pd.Series(0.0, pd.date_range("2000-01-01", "2001-12-31"))
    series.iloc[[10, 11, 13, 17, 58, 59, 335, 365, 366]] = [5, 7, 6, 9, 4, 3, 8, 2, 6]
    found = {w: bev.find_peaks(series, 2, w).tolist() for w in ("0D", "1D", "2D", "96h")}
    assert found["0D"] == [5, 7, 6, 9, 4, 3, 8, 6]
    assert (found["1D"], found["2D"], found["96h"]) == (
        [7, 6, 9, 4, 8, 6],
        [7, 9, 4, 8, 6],
        [9, 4, 8, 6],
    )
    assert bev.find_peaks(series.drop(series.index[14:17]), 2, "2D").tolist() == found["2D"]
    assert bev.find_peaks(-series[::-1], -2, "1D", minima=True).tolist() == [
        -v for v in found["1D"]
    ]
    winters = bev.find_peaks(series, 2, "400D", months=[12, 1, 2])
    assert (winters.tolist(), winters.attrs["years"]) == ([9, 8], pytest.approx(2))


def test_the_window_follows_storms_and_not_seasons():
    lasting = bev.find_peaks(storms(1), 10)
    assert lasting.attrs["extremal_index"] < 0.4
    assert len(lasting) == pytest.approx(len(bev.find_peaks(storms(1), 10, "3D")), rel=0.2)
    summer = rain(1) * np.where(DAYS.month.isin([6, 7]), 3, 0.2)
    assert bev.find_peaks(summer, 40).attrs["extremal_index"] > 0.8
    with pytest.warns(bev.BayesevWarning, match="varies from year to year"):
        bev.fit_peaks(storms(1), 10, "0D")


def test_gaps_are_not_quiet_time():
    series = rain(4)
    whole = bev.find_peaks(series, 35, "1D").attrs
    for gappy in (series.mask(DAYS.year % 3 == 0), series[DAYS.year % 3 > 0]):
        own = bev.find_peaks(gappy, 35, "1D").attrs
        assert own["years"] == pytest.approx(32)
        assert own["rate"] == pytest.approx(whole["rate"], abs=Z * (whole["rate"] / 96) ** 0.5)
    # Time that is lost from the dry season costs few peaks, and counts for little.
    wet = series * np.where(DAYS.month < 7, 1, 0.1)
    lost = wet.mask((DAYS.month > 6) & (DAYS.year % 2 == 0))
    assert bev.find_peaks(lost, 30, "1D").attrs["years"] > 45


@pytest.mark.filterwarnings("ignore:The step of the series")
@pytest.mark.parametrize(
    "seen", [DAYS.day_of_week < 5, (DAYS.day_of_week == 0) | (DAYS.year > 1994)]
)
def test_regular_gaps_are_not_quiet_time_either(seen):
    for series in (rain(4).where(seen), rain(4)[seen]):
        years = bev.fit_peaks(series, 25, "1D", draws=10)
        assert storage.describe(years).peaks.years == pytest.approx(48 * seen.mean(), rel=0.01)


def test_averaging_leaves_out_thresholds_under_the_true_one(tmp_path):
    rng = np.random.default_rng(1)
    values = np.r_[stats.genpareto.rvs(0.1, 1, 0.5, 100, random_state=rng), rng.uniform(0, 1, 3000)]
    tree = bev.fit_peaks(values, years=50, random_seed=1)
    table = tree["thresholds"]
    assert table["weight"][table["peaks"] > 190].sum() < 0.01
    drawn = tree.sample_stats["threshold"]
    for level, weight in zip(table["threshold"].values, table["weight"].values):
        assert (drawn == level).mean() == pytest.approx(weight, abs=Z * (weight / 4000) ** 0.5)
    best = table["threshold"].values[table["weight"].values.argmax()]
    alone = bev.fit_peaks(values, best, years=50, draws=50_000, random_seed=2)
    own = tree.posterior["xi"].values[drawn.values == best]
    assert_quantiles(own, np.quantile(alone.posterior["xi"], [0.025, 0.5, 0.975]))
    storage.save(tree, tmp_path / "a.nc")
    check = bev.check_normality(storage.load(tmp_path / "a.nc"))
    assert bev.check_normality(alone).tv_distance / 2 < check.tv_distance < 1


def test_minima_and_units_change_nothing():
    series = rain(5)
    one = bev.fit_peaks(series, random_seed=1)
    other = bev.fit_peaks(7 - 1000 * series, minima=True, random_seed=1)
    assert other["thresholds"]["weight"].values == pytest.approx(
        one["thresholds"]["weight"].values, abs=1e-4
    )
    levels = [bev.return_level(tree, 100).median().item() for tree in (one, other)]
    assert levels[1] == pytest.approx(7 - 1000 * levels[0], rel=1e-3)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda s: bev.fit_peaks(s, 1e4), "no value is over the threshold"),
        (lambda s: bev.fit_peaks(s, s.nlargest(5).min()), "too few peaks"),
        (lambda s: bev.fit_peaks(s[s > 30].to_numpy(), 30), "years="),
        (lambda s: bev.fit_peaks(s[s > 30], 30), "list of events"),
        (lambda s: bev.fit_peaks(s[s > 30], 10, years=48), "cannot be all the peaks"),
        (lambda s: bev.fit_peaks(s[s > 0], 30), "gaps or only quiet|list of events"),
        (lambda s: bev.fit_peaks(bev.find_peaks(s, 30)["1990":]), "list of events"),
        (lambda s: bev.fit_peaks(s[DAYS.month < 7], 30), "name its season"),
        (lambda s: bev.fit_peaks(s[s > 30], years=480), "cannot be 480"),
        (lambda s: bev.fit_peaks(s, 30, years=30), "48 years of values"),
        (lambda s: bev.fit_peaks(changed(bev.find_peaks(s, 30))), "have changed"),
        (lambda s: bev.fit_largest(s[s > 45]), "storms over a threshold"),
        (lambda s: bev.fit_largest(three_largest(s), 5), "no year has over 3"),
        (lambda s: bev.fit_largest(three_largest(s + 50, r3=[0, 55] * 24)), "ends in 0"),
        (lambda s: bev.block_maxima(s, fill_gaps=True), "is for the windows"),
        (lambda s: bev.fit_peaks(s, 30, 3), "with its unit"),
        (lambda s: bev.find_peaks(s, 30, "3"), "with its unit"),
        (lambda s: bev.return_level(bev.fit_peaks(s, 50), 1.1), "under the threshold"),
        (lambda s: bev.exceedance_probability(bev.fit_peaks(s, 40), 35), "under the threshold"),
        (lambda s: bev.fit_peaks(s.mask(s == s.max(), 1e7), 40), "cannot belong"),
        (lambda s: bev.fit_gev(bev.find_peaks(s, 70)), "use fit_peaks"),
        (lambda s: bev.fit_largest(pd.concat([s[s > 30], s[s > 60]])), "comes twice"),
        (lambda s: bev.fit_largest(s.to_numpy()[:600].reshape(50, 12)), "highest value down"),
        (lambda s: bev.block_maxima(s, duration="3D"), "go together"),
        (lambda s: bev.block_maxima(s, duration="36h", statistic="sum"), "whole number"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(bev.InputError, match=cause):
        call(rain(6))


def test_the_r_largest():
    table = bev.block_maxima(storms(2), largest=3, window="4D")
    assert table["r1"].tolist() == bev.block_maxima(storms(2)).tolist()
    assert not np.isclose(table["r2"] / table["r1"], 0.9).any()  # a storm's second day
    table.iloc[::5, 2] = np.nan
    values, last = table.to_numpy()[table.notna()][:, None], table.min(axis=1).to_numpy()[:, None]

    def log_posterior(*p):
        points = log_intensity(values, *p).sum(axis=0)
        return points - rate_over(last, *p).sum(axis=0) + log_prior(*p)

    assert_matches(bev.fit_largest(table, random_seed=1), log_posterior)
    one, other = bev.fit_largest(table, 1, random_seed=1), bev.fit_gev(table["r1"], random_seed=1)
    assert one.posterior["xi"].values == pytest.approx(other.posterior["xi"].values)


def test_a_list_of_storms_serves_for_as_many_as_every_year_has():
    listed = bev.fit_largest(rain(6)[lambda s: s > 15], 2, random_seed=1)
    whole = bev.fit_largest(bev.block_maxima(rain(6), largest=2, window="0D"), random_seed=1)
    assert listed.posterior["xi"].values == pytest.approx(whole.posterior["xi"].values)


@pytest.mark.parametrize("minima", [False, True])
def test_gaps_that_hide_the_extremes_stop_a_duration_or_are_filled(minima):
    whole = 5 + rain(7).ewm(10).mean() if minima else rain(7)
    series = whole.mask(np.random.default_rng(0).random(len(DAYS)) < 0.06)
    options = {"duration": "60D", "statistic": "sum", "minima": minima, "min_coverage": 0.8}
    array = xr.DataArray(np.c_[whole, series], {"time": DAYS}, ["time", "site"])
    for given in (series, array):
        with pytest.raises(bev.InputError, match=r"scattered gaps .* fill_gaps=True"):
            bev.block_maxima(given, **options)
    neighbours = series.ffill(limit_area="inside"), series.bfill(limit_area="inside")
    totals = (np.maximum if minima else np.minimum)(*neighbours).rolling(60).sum()
    expected = totals.groupby(DAYS.to_series().where(series.notna()).bfill().dt.year).agg(
        "min" if minima else "max"
    )
    with no_warnings():
        found = bev.block_maxima(series, fill_gaps=True, **options)
        truth = bev.block_maxima(whole, **options)
    assert found.to_numpy() == pytest.approx(expected)
    assert bev.block_maxima(array, fill_gaps=True, **options)[:, 1].values == pytest.approx(found)
    assert found.mean() == pytest.approx(truth.mean(), rel=0.06)  # the share that is missing


def test_a_record_keeps_the_options_that_it_was_read_with(tmp_path):
    rain(7).rename("mm").to_csv(tmp_path / "rain.csv", index_label="date")
    options = {"months": [11, 12, 1], "duration": "3D", "statistic": "sum"}
    found = bev.block_maxima(bev.read_record(tmp_path / "rain.csv", **options, min_coverage=0))
    assert found.values == pytest.approx(
        bev.block_maxima(rain(7), **options, min_coverage=0).values
    )
    summer = bev.read_record(tmp_path / "rain.csv", months=[6, 7, 8])
    assert set(bev.find_peaks(summer, 20).index.month) == {6, 7, 8}
    assert set(bev.find_peaks(summer, 20, months=[2]).index.month) == {2}
    water = bev.read_record(tmp_path / "rain.csv", start_month=10, below={200: 50})
    with pytest.warns(bev.BayesevWarning, match="history is left out"):
        assert bev.block_maxima(water, 1).tolist() == pytest.approx(
            bev.block_maxima(rain(7)).tolist()
        )
    table = bev.block_maxima(rain(7), months=[6, 7, 8], largest=2)
    assert bev.fit_largest(summer, 2).observed_data["y"].values == pytest.approx(
        table.values.ravel()
    )


def test_a_duration_in_months():
    monthly = rain(7).resample("MS").sum()
    found = bev.block_maxima(monthly, duration="3mo", statistic="sum")
    assert found.name == "3-month sum"
    assert found.values == pytest.approx(monthly.rolling(3).sum().groupby(lambda t: t.year).max())


def test_years_with_their_maximum_alone_may_be_most():
    table = three_largest(rain(7))
    table.iloc[:40, 1:] = np.nan
    assert bev.fit_largest(table).observed_data["y"].size == 40 + 3 * 8


def test_low_peaks_that_reach_the_floor_get_no_numbers():
    flow = rain(7).ewm(30).mean().to_numpy()[:, None] + [-0.6, 1]
    array = xr.DataArray(flow.clip(0), {"time": DAYS}, ["time", "x"], attrs={"units": "m3 s-1"})
    result = bev.fit_gev_grid(bev.find_peaks(array, per_year=3, minima=True), minima=True)
    assert result["status"].values[0] == 17
    assert result["xi"].isnull().any("quantile").values.tolist() == [True, False]


def test_one_great_storm_behind_a_gap_is_named():
    series = rain(7)
    series["1990-05-01":"1990-05-03"] = [150, np.nan, 150]
    with pytest.warns(bev.BayesevWarning, match=r"In 1990 .* holds a gap"):
        found = bev.block_maxima(series, duration="3D", statistic="sum")
    assert found[1990] == pytest.approx(series.rolling(3).sum()["1990"].max())


@pytest.mark.filterwarnings("ignore:In .* holds a gap")
def test_durations_leave_out_windows_with_a_gap():
    series = rain(7).mask(np.random.default_rng(0).random(len(DAYS)) < 0.04)
    rolled = series.rolling(7).mean()
    options = {"duration": "7D", "statistic": "mean"}
    found = bev.block_maxima(series.dropna(), **options)  # though a quarter of its windows are lost
    assert found.to_numpy() == pytest.approx(rolled.groupby(DAYS.year).max())
    array = xr.DataArray(np.c_[series, series], {"time": DAYS}, ["time", "site"])
    assert bev.block_maxima(array.chunk(time=4000), **options)[:, 1].values == pytest.approx(found)
    summer = bev.block_maxima(series.fillna(0), months=[6, 7], duration="3D", statistic="sum")
    inside = series.fillna(0).where(DAYS.month.isin([6, 7])).rolling(3).sum()
    assert summer.to_numpy() == pytest.approx(inside.groupby(DAYS.year).max())


def test_a_grid_of_peaks(tmp_path):
    cells = np.c_[rain(8), storms(8), np.zeros(len(DAYS)), np.full(len(DAYS), np.nan)]
    array = xr.DataArray(cells, {"time": DAYS}, ["time", "x"], name="rain")
    result = bev.fit_gev_grid(bev.find_peaks(array, per_year=3), periods=[1.01, 100])
    assert (result["status"].values.tolist(), result["n"].values[0]) == ([16, 16, 3, 1], 144)
    assert result["return_level"][0].isnull().all()
    for i in range(2):
        tree = bev.fit_peaks(bev.find_peaks(array[:, i], per_year=3), float(result["threshold"][i]))
        assert_quantiles(bev.return_level(tree, 100), result["return_level"][1, :, i], 2000)
    lazy = bev.find_peaks(array.chunk(time=999, x=1), per_year=3)
    xr.testing.assert_equal(bev.fit_gev_grid(lazy, periods=[1.01, 100]).compute(), result)
    with pytest.raises(bev.InputError, match="have changed"):
        bev.fit_gev_grid(changed(bev.find_peaks(array, per_year=3)))
    summers = array.where((array["time.month"] < 4) | (array["x"] == 0))[:, :2]
    assert bev.fit_gev_grid(bev.find_peaks(summers, per_year=3))["status"].values.tolist() == [0, 1]
    array.to_netcdf(tmp_path / "in.nc")
    assert run("grid", tmp_path / "in.nc", tmp_path / "o.nc", "--peaks-per-year", 3).exit_code == 0
    assert xr.load_dataset(tmp_path / "o.nc")["xi"].equals(result["xi"])


def test_the_commands(tmp_path):
    daily, page = DATA / "big_bear_daily.csv", tmp_path / "page.html"
    figures = json.loads(run("peaks", daily, "--json", "--out", page).stdout)
    assert sum(each["weight"] for each in figures["thresholds"]) == pytest.approx(1)
    assert figures["recurrence_levels"]["2"]["median"] > figures["return_levels"]["2"]["median"]
    assert "annual maxima alone give" in page.read_text("utf-8")
    trend = run("peaks", daily, "--location", "year", "--out", page)
    assert "a year; the chance that it rises" in " ".join(trend.output.split())
    assert json.loads(run("largest", daily, "-r", 3, "--json", "--out", page).stdout)["n"] > 120
    table = bev.block_maxima(rain(9), largest=3)
    table.to_csv(tmp_path / "wide.csv")
    assert json.loads(run("largest", tmp_path / "wide.csv", "--json").stdout)["n"] == 144
    assert "other quantities" in run("largest", DATA / "phoenix_summer.csv").output
    rain(9)[lambda s: s > 40].rename("mm").to_csv(tmp_path / "list.csv", index_label="date")
    assert "--years" in run("peaks", tmp_path / "list.csv").output
    assert run("peaks", tmp_path / "list.csv", "--years", 48, "--out", page).exit_code == 0
    flow = (5 + rain(9).ewm(30).mean()).rename("flow (cfs)")
    flow.to_csv(tmp_path / "flow.csv", index_label="date")
    options = "--minima --duration 7D --statistic mean --start-month 4 --periods 10 --json"
    found = json.loads(run("gev", tmp_path / "flow.csv", *options.split()).stdout)
    with no_warnings():
        lows = bev.block_maxima(flow, 4, minima=True, duration="7D", statistic="mean")
        tree = bev.fit_gev(lows, minima=True, random_seed=1)
    assert_quantiles(bev.return_level(tree, 10), list(found["return_levels"]["10"].values()), 3500)
