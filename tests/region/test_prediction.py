import numpy as np
import pandas as pd
import pytest
import xarray as xr
from networks import mapped_network, network, size_at
from scipy import stats
from support import TAILS, assert_quantiles

import bayesev as bev

pytestmark = pytest.mark.filterwarnings(
    "ignore:At .* The values (rise|fall)", "ignore:There is a trend"
)
TABLE, PLACES = mapped_network(5, 31)
NEW, SHORT = PLACES[-1:], TABLE["s30"][-8:]


@pytest.fixture(scope="module")
def region():
    return bev.fit_gev_region(TABLE.iloc[:, :-1], PLACES, ["height"], floor=0, random_seed=1)


def test_places_with_no_gauge_are_found(region):
    places = mapped_network(6)[1]
    levels = bev.return_level(bev.predict_sites(region, places, random_seed=1), 10)
    truth = stats.genextreme.isf(0.1, -0.1, 30, 8) * size_at(places).to_numpy()
    spread = levels.std(["chain", "draw"])
    assert (np.abs(levels.mean(["chain", "draw"]) - truth) < 4 * spread).all()
    assert (spread < 0.1 * truth).all()


def test_a_grid_is_the_table_of_its_cells(region):
    grid = xr.Dataset(
        {"height": (("y", "x"), [[10, 20], [np.nan, 40]])}, {"x": [30, 60], "y": [5, 50]}
    )
    cells = grid.to_dataframe(["y", "x"]).dropna().reset_index()
    on_grid, in_table = (
        bev.predict_sites(region, p, random_seed=1).posterior for p in (grid, cells)
    )
    assert on_grid["mu"].sel(x=30, y=50).isnull().all()
    assert on_grid["mu"].sel(x=60, y=50).values == pytest.approx(in_table["mu"][..., 2].values)


def test_predictions_are_joint_with_the_gauges(region):
    beside = bev.predict_sites(region, PLACES[:1], random_seed=1).posterior["mu"].values.ravel()
    assert np.corrcoef(beside, region.posterior["mu"][..., 0].values.ravel())[0, 1] > 0.3


@pytest.mark.parametrize(
    ("change", "text"),
    [({"x": 400}, "Far outside the network: s30"), ({"height": 900}, "height = 900")],
)
def test_extrapolation_is_warned_of(region, change, text):
    with pytest.warns(bev.BayesevWarning, match=text):
        bev.predict_sites(region, NEW.assign(**change))


@pytest.mark.parametrize(
    ("places", "cause"),
    [
        (NEW[["x", "y"]], "descriptor height"),
        (NEW.rename(columns={"x": "lon", "y": "lat"}), "fitted with x, y"),
        (NEW.assign(height=np.nan), "s30 lacks"),
        (NEW[:0], "the table is empty"),
    ],
)
def test_unusable_places_are_refused(region, places, cause):
    with pytest.raises(bev.InputError, match=cause):
        bev.predict_sites(region, places)


def test_a_region_without_places_cannot_predict():
    with pytest.raises(bev.InputError, match="fit it with coordinates or descriptors"):
        bev.predict_sites(bev.fit_gev_region(network(1)), NEW)


def test_the_prior_and_a_short_record_give_the_weighted_prediction(region):
    fit = bev.fit_gev(SHORT, prior=bev.regional_prior(region, NEW), random_seed=1)
    many = bev.predict_sites(region, NEW, random_seed=2).posterior
    mu, tau, xi = (many[name].values.ravel() for name in ("mu", "tau", "xi"))
    fields = np.array([np.log(mu), np.log(tau / mu), xi])
    normal = np.random.default_rng(1).multivariate_normal(fields.mean(1), np.cov(fields), 200_000).T
    mu, tau, xi = np.exp(normal[0]), np.exp(normal[0] + normal[1]), normal[2]
    weights = stats.genextreme.pdf(SHORT.to_numpy()[:, None], -xi, mu, tau).prod(axis=0)
    for name, draws in {"mu": mu, "tau": tau, "xi": xi}.items():
        ends = np.quantile(draws, TAILS, weights=weights, method="inverted_cdf")
        assert_quantiles(fit.posterior[name], ends, 1500)


def test_a_record_in_other_units_contradicts_the_prior(region):
    with pytest.warns(bev.BayesevWarning, match="contradicts what the region predicts"):
        bev.fit_gev(SHORT * 1.8, prior=bev.regional_prior(region, NEW), suspects="keep")


def test_the_prior_needs_the_regions_covariates(region):
    with pytest.raises(bev.InputError, match="region with no covariates"):
        bev.fit_gev(TABLE["s30"], prior=bev.regional_prior(region, NEW), location="year")


def test_the_prior_serves_peaks(region):
    days, rng = pd.date_range("2011", "2020-12-31"), np.random.default_rng(1)
    daily = stats.genextreme.ppf(rng.random(len(days)) ** 365.25, -0.1, 30, 8).clip(0)
    series = pd.Series(daily * size_at(NEW).item(), days)
    pooled, alone = (
        bev.return_level(bev.fit_peaks(series, 30, "0D", prior=prior, random_seed=1), 100)
        for prior in (bev.regional_prior(region, NEW), "reference")
    )
    truth = stats.genextreme.isf(0.01, -0.1, 30, 8) * size_at(NEW).item()
    assert abs(pooled.mean() - truth) < 4 * pooled.std()
    assert np.ptp(np.quantile(pooled, TAILS)) < np.ptp(np.quantile(alone, TAILS)) / 2


def test_a_saved_region_predicts_and_reports_the_same(region, tmp_path):
    loaded = bev.load(bev.save(region, tmp_path / "region.nc"))
    one, other = (bev.predict_sites(tree, NEW, random_seed=1) for tree in (region, loaded))
    assert bev.build_report(one).figures == bev.build_report(other).figures
    assert str(bev.build_report(one.sel(site="s30"))) == str(bev.build_report(one))


def test_the_check_agrees_with_fitting_again_without_a_site(region):
    whole = bev.fit_gev_region(TABLE, PLACES, ["height"], floor=0, random_seed=1)
    predicted = bev.return_level(bev.predict_sites(region, NEW, random_seed=1), 2)
    gap = whole["validation"]["left_out_median"].sel(site="s30") - predicted.median()
    assert abs(gap) < 0.3 * predicted.std()


def test_a_site_in_other_units_does_not_belong():
    with pytest.warns(bev.BayesevWarning, match="At s4: Its GEV does not belong"):
        bev.fit_gev_region(TABLE.assign(s4=TABLE["s4"] * 2.54), PLACES, ["height"], floor=0)


def test_a_short_record_far_above_its_neighbours_does_not_belong():
    table = TABLE.assign(s30=1.8 * SHORT)
    with pytest.warns(bev.BayesevWarning, match="At s30: Its GEV does not belong"):
        bev.fit_gev_region(table, PLACES, ["height"], floor=0, suspects="keep", random_seed=1)
