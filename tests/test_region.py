"""Pooled shapes: many sites, and the durations of one gauge."""

import json
import re

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from click.testing import CliRunner
from scipy import stats
from support import DATA, TAILS, Z, assert_quantiles, codes_of, no_warnings

import bayesev as bev
from bayesev.cli import main
from bayesev.modeling.site_dependence import shared_storms
from bayesev.results import storage

pytestmark = pytest.mark.filterwarnings(
    "ignore:At .* The values (rise|fall)", "ignore:There is a trend"
)


def network(seed, sites=6, years=40, shared=0.0, xi=0.1):
    """Each site's value is the larger of its own storm and one that all share."""
    rng = np.random.default_rng(seed)
    u = rng.gumbel(np.log1p(-shared), size=(years, sites))
    u = np.maximum(u, rng.gumbel(np.log(shared), size=(years, 1))) if shared else u
    index = pd.RangeIndex(1981, 1981 + years, name="year")
    return pd.DataFrame(30 + 8 * np.expm1(xi * u) / xi, index).add_prefix("s")


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_independent_sites_match_quadrature():
    table = network(1, 4, 30, xi=np.array([-0.1, 0.05, 0.2, 0.3]))
    table.iloc[:9, 1] = np.nan
    tree = bev.fit_gev_region(table, dependence=0, draws=2500, random_seed=1)
    xi, mu, tau = np.arange(-0.89, 1.4, 0.02), np.linspace(20, 42, 45), np.geomspace(2.5, 25, 45)
    grid = np.meshgrid(xi, mu, tau, indexing="ij", sparse=True)
    joint = [
        np.exp(sum(stats.genextreme.logpdf(y, -grid[0], *grid[1:]) for y in table[site].dropna()))
        for site in table
    ]
    own = np.array([each.sum(axis=(1, 2)) for each in joint])
    spread = np.arange(0.005, 0.5, 0.01)
    kernel = stats.norm.pdf(xi, xi[:, None, None], spread[:, None])
    kernel /= np.maximum(kernel.sum(axis=2, keepdims=True), 50)  # as the narrowest are too coarse
    sums = kernel @ own.T
    weights = sums.prod(axis=2) * stats.halfnorm.pdf(spread, scale=0.1)
    first = joint[1] * np.einsum("ms,msx->x", weights / sums[..., 1], kernel)[:, None, None]
    for draws, points, masses in (
        (tree.posterior["xi_mean"], xi, weights.sum(axis=1)),
        (tree.posterior["xi_spread"], spread, weights.sum(axis=0)),
        (tree.posterior["xi"][..., 1], xi, first.sum(axis=(1, 2))),
        (tree.posterior["mu"][..., 1], mu, first.sum(axis=(0, 2))),
        (np.log(tree.posterior["tau"][..., 1]), np.log(tau), first.sum(axis=(0, 1))),
    ):
        ends = np.interp(TAILS, (np.cumsum(masses) - masses / 2) / masses.sum(), points)
        assert_quantiles(draws, ends, slack=(points[1] - points[0]) / 4)


@pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")
def test_shared_storms_widen_the_mean_shape_as_repeated_samples_do():
    def too_wide(**options):
        options |= {"draws": 100, "suspects": "keep", "random_seed": 1}
        fits = [bev.fit_gev_region(network(s, 12, shared=0.6), **options) for s in range(100, 140)]
        draws = np.array([fit.posterior["xi_mean"].values.ravel() for fit in fits])
        return np.log(draws.std(axis=1).mean() / draws.mean(axis=1).std())

    assert too_wide(dependence=0) < -Z / np.sqrt(80) < too_wide() < Z / np.sqrt(80)
    assert bev.fit_gev_region(network(1, 12)).independent_sites > 9


def test_copies_of_one_record_say_no_more_than_it_does():
    y = network(2, 1, 20, xi=0.3)["s0"]
    copies = pd.DataFrame({f"s{k}": k * k * y for k in range(1, 10)})
    pooled, alone = (
        bev.fit_gev_region(copies, random_seed=1),
        bev.fit_gev(y, xi_bounds=(-1, 2), draws=10_000, random_seed=1),
    )
    ends = np.quantile(alone.posterior["xi"], TAILS)
    # The dependence stops at 0.9, which leaves 95% of the standard deviation.
    assert_quantiles(pooled.posterior["xi"][..., 0], ends, slack=0.03 * np.ptp(ends))


def test_minima_censoring_and_one_site(tmp_path):
    table = network(2)
    table.iloc[5:9, 0] = np.nan
    one = bev.fit_gev_region(table, censor_below={"s0": 28}, random_seed=1)
    other = bev.fit_gev_region(-table, minima=True, censor_above={"s0": -28}, random_seed=1)
    assert bev.return_level(other, 50).values == pytest.approx(-bev.return_level(one, 50).values)
    storage.save(other, tmp_path / "a.nc")
    site = storage.load(tmp_path / "a.nc").sel(site="s0")
    assert "36 annual minima" in bev.report(site, tmp_path / "a.html").read_text("utf-8")
    row = bev.region_summary(one, 100).loc["s0"]
    alone = bev.return_level(bev.fit_gev(table["s0"], censor_below=28, random_seed=1), 100)
    assert_quantiles(
        alone, row[[f"level_100_alone{e}" for e in ("_lower", "", "_upper")]].tolist(), 3000
    )
    assert "Counted only as under 28" in row["notes"]


def test_a_site_that_does_not_belong_and_the_prior_for_a_new_one():
    with pytest.warns(bev.BayesevWarning, match="At s11: Its shape does not belong"):
        bev.fit_gev_region(network(3, 12, 150, xi=np.r_[[-0.1] * 11, 0.6]))
    tree = bev.fit_gev_region(network(3, 12), random_seed=1)
    xi, own = np.linspace(-0.9, 1.2, 2000), tree.posterior
    new = np.random.default_rng(0).normal(own["xi_mean"], own["xi_spread"])
    masses = np.cumsum(bev.regional_prior(tree)(xi))
    assert_quantiles(new, np.interp(TAILS, masses / masses[-1], xi))
    short = bev.fit_gev(network(4)["s0"][:12], prior=bev.regional_prior(tree))
    assert short.posterior["xi"].std() < new.std() * 1.05


def with_attrs(series, **attrs):
    series.attrs.update(attrs)
    return series


def test_a_level_for_an_unknown_site_is_refused():
    with pytest.raises(bev.InputError, match="'S1', which is no site"):
        bev.fit_gev_region(network(5), censor_below={"S1": 0})


def test_a_folder_must_have_one_kind_of_year(tmp_path):
    days, rng = pd.date_range("1980-10-01", "2010-09-30", name="date"), np.random.default_rng(1)
    storms, found = rng.exponential(size=len(days)) * (days.month > 9), []
    for kind in ("daily", "mixed"):
        (folder := tmp_path / kind).mkdir()
        for i, site in enumerate("abcd"):
            own = np.random.default_rng(i).exponential(0.5, len(days))
            series = pd.Series(10 + storms + own, days, name="level").round(3)
            annual = kind == "mixed" and i < 2
            (bev.block_maxima(series, 10) if annual else series).to_csv(folder / f"{site}.csv")
        found.append(json.loads(run("region", folder, "--start-month", 10, "--json").stdout))
    assert found[0]["sites"] == found[1]["sites"]
    assert "may not start in the same month" in run("region", folder).output
    records = {p.stem: bev.read_record(p, start_month=10) for p in (tmp_path / "daily").iterdir()}
    assert bev.fit_gev_region(records).dependence == pytest.approx(found[0]["dependence"])


def test_rates_of_rain_become_depths():
    times = pd.date_range("2001", "2013", freq="12h", inclusive="left")
    depths = pd.Series(np.random.default_rng(1).exponential(size=len(times)), times)
    one, other = (
        bev.fit_durations(own, ["12h", "1D", "2D"], random_seed=1)
        for own in (with_attrs(depths, units="mm"), with_attrs(depths / 12, units="mm/h"))
    )
    assert storage.describe(other).units == "mm"
    assert other.observed_data["y"].values == pytest.approx(one.observed_data["y"].values)


def test_stations_by_number_as_pandas_saves_them(tmp_path):
    table, found = network(6).round(1).rename(columns=lambda name: f"0012{name[1]}"), []
    for own in (table, table.rename_axis(None), table.reset_index()):
        own.to_csv(tmp_path / "wide.csv")
        found.append(json.loads(run("region", tmp_path / "wide.csv", "--json").stdout)["sites"])
    assert list(found[0]) == list(table)
    assert found[0] == found[1] == found[2]
    assert run("region", tmp_path / "wide.csv", "--months", 6).output.count("--months") == 1
    long = table.melt(var_name="station", ignore_index=False)
    long.iloc[5, 0] = ""
    long.to_csv(tmp_path / "long.csv")
    assert "line 7 has no station" in run("region", tmp_path / "long.csv").output


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.iloc[:, :2], "at least 3 usable sites"),
        (lambda t: t.iloc[:, :3].assign(s2=1.0), "at least 3 usable sites"),
        (lambda t: t.where(np.arange(40)[:, None] // 7 == np.arange(6)), "no years in common"),
        (lambda t: t.assign(copy=t["s1"][10:]), "at copy: it repeats the values of s1"),
        (lambda t: t.rename(columns={"s1": "s0"}), "comes twice"),
        (lambda t: t.mask(t == t["s3"].max(), 9999), "at s3: .* 9999"),
        (lambda t: t.T, "columns look like years"),
        (lambda t: t.set_axis(range(1100, 1700, 100), axis=1).T, "columns look like years"),
        (lambda t: t.assign(Mean=t.mean(axis=1)), "sums up the other sites"),
        (lambda t: {k: with_attrs(t[k], extremes="minima") for k in t}, "minima"),
    ],
)
def test_bad_input(change, cause):
    with pytest.raises(bev.InputError, match=cause):
        bev.fit_gev_region(change(network(5)))


def test_depth_never_falls_with_duration():
    with no_warnings():
        tree = bev.fit_durations(bev.read_record(DATA / "big_bear_daily.csv"), random_seed=1)
    levels = bev.return_level(tree, [1.1, 100, 1e4])
    assert levels.diff("duration").min() >= 0
    backwards = bev.return_level(tree.isel(duration=slice(None, None, -1)), [1.1, 100, 1e4])
    xr.testing.assert_equal(backwards.sortby("hours"), levels)
    table = bev.region_summary(tree)
    assert np.ptp(table["xi_pooled"]) < np.ptp(table["xi_alone"])
    text = run("durations", DATA / "big_bear_daily.csv", "--periods", "2,100").stdout
    assert re.search(r"Duration +2 years +100 years\n", text)
    figures = json.loads(run("durations", DATA / "big_bear_daily.csv", "--json").stdout)
    assert_quantiles(
        levels[..., 1, 0], figures["durations"]["1 day"]["level_100_pooled"], probabilities=0.5
    )


def test_the_command_reads_three_layouts_and_passes_over_a_bad_station(tmp_path):
    table = network(6).round(1).astype(object)
    table.iloc[3, 4], table.iloc[7, 5] = -9999, "broken"
    table.to_csv(tmp_path / "wide.csv")
    long = table.melt(var_name="station", value_name="rain", ignore_index=False)
    long.assign(lon=long["station"].str[1].astype(int), lat=50.0).to_csv(tmp_path / "long.csv")
    (tmp_path / "folder").mkdir()
    for site in table:
        table[site].to_csv(tmp_path / "folder" / f"{site}.csv")
    found = []
    for name in ("wide.csv", "long.csv", "folder"):
        outputs = "--csv", tmp_path / "out.csv", "--out", tmp_path / f"{name}.html"
        assert run("region", tmp_path / name, *outputs).exit_code == 0
        found.append(pd.read_csv(tmp_path / "out.csv", index_col=0).sort_index())
        assert "-9999" in found[-1].loc["s4", "notes"]
        assert "'broken'" in found[-1].loc["s5", "notes"]
        assert found[-1]["level_100_pooled"].count() == 4
        pd.testing.assert_frame_equal(*(f.filter(like="level") for f in (found[0], found[-1])))
    assert "<h2>Map" in (tmp_path / "long.csv.html").read_text("utf-8")


@pytest.mark.parametrize("layout", ["wide", "transposed", "long", "gaps"])
@pytest.mark.parametrize("shared", [0.0, 0.6])
@pytest.mark.filterwarnings("ignore:Data in y")
def test_a_users_hierarchy_hears_of_dependent_sites(layout, shared):
    y = network(7, 8, shared=shared).to_numpy(copy=True)
    site, year = np.tile(np.arange(8), 40), np.repeat(np.arange(40), 8)
    order = np.random.default_rng(0).permutation(320)
    y[::9, 2] = np.nan if layout == "gaps" else y[::9, 2]
    with pm.Model() as model:
        mu, xi = pm.Normal("mu", 30, 1, shape=8), pm.Normal("xi", 0.1, 0.01)
        if layout == "long":
            pm.Data("year", year[order])
            bev.GEV("y", mu=mu[site[order]], tau=8, xi=xi, observed=y.ravel()[order])
        elif layout == "transposed":
            bev.GEV("y", mu=mu[:, None], tau=8, xi=xi, observed=y.T)
        else:
            bev.GEV("y", mu=mu, tau=8, xi=xi, observed=y)
        draws = pm.sample_prior_predictive(20, random_seed=1)["prior"]
    notes = shared_storms(model, xr.DataTree(children={"posterior": draws}))
    assert [1.5 < note.fields["shape_factor"] < 2.7 for note in notes] == [True] * bool(shared)


@pytest.mark.compiled
def test_nuts_on_the_hierarchy_agrees():
    table = network(8, 5, 50)
    with pm.Model():
        mu = pm.Flat("mu", shape=5, initval=np.full(5, 30))
        tau = pm.math.exp(pm.Flat("log_tau", shape=5, initval=np.full(5, 2)))
        xi = pm.Normal("xi", pm.Flat("xi_mean"), pm.HalfNormal("xi_spread", 0.1), shape=5)
        bev.GEV("y", mu=mu, tau=tau, xi=xi, observed=table.to_numpy())
        nuts = bev.sample(chains=2, cores=1, random_seed=1, quiet=True, target_accept=0.95)
    ours = bev.fit_gev_region(table, draws=10_000, random_seed=1)
    for name in ("xi_mean", "xi_spread"):
        assert_quantiles(nuts.posterior[name], np.quantile(ours.posterior[name], TAILS), 300)
    levels = [bev.return_level(tree, 100)[..., 0] for tree in (nuts, ours)]
    assert_quantiles(levels[0], np.quantile(levels[1], TAILS), 300)
    assert "dependent_sites" not in codes_of(nuts)
