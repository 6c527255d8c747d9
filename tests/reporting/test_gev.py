import base64
import io
import re

import arviz as az
import numpy as np
import pandas as pd
import pytest
from pages import page_of
from support import DATA, PLAIN, assert_quantiles, gev_sample, no_warnings

import bayesev as bev


@pytest.fixture(scope="module")
def tree():
    return bev.fit_gev(bev.read_record(DATA / "port_pirie.csv"), censor_below=3.7, random_seed=1)


@pytest.fixture(scope="module")
def page(tree, tmp_path_factory):
    return page_of(tree, tmp_path_factory.mktemp("page"), station="Port Pirie")


def test_the_page_opens_with_the_answer_for_a_named_place(page):
    first = page.partition("Part 2")[0]
    assert "<h1>Return levels of sea level at Port Pirie</h1>" in first
    assert re.search(r"100-year level is 4\.\d+ \(.*?\) m\.", first)
    assert "<tr><th>25</th><td>4%</td>" in first


def test_the_laplace_approximation_waits_for_the_second_part(page):
    first, _, second = page.partition("Part 2")
    assert "Laplace" not in first.partition("<h2>")[0]
    assert "Laplace" in second


def test_censoring_is_a_note_and_not_a_warning(page):
    first = page.partition("Part 2")[0]
    assert ('class="notes"' in first, 'class="warnings"' in first) == (True, False)


def test_the_page_carries_its_return_levels_as_csv(tree, page):
    text = base64.b64decode(re.search('csv;base64,(.*?)"', page)[1])
    table = pd.read_csv(io.BytesIO(text), index_col="period")
    levels = bev.return_level(tree, table.index).quantile(0.5, ["chain", "draw"], method="lower")
    np.testing.assert_allclose(table["median"], levels, 1e-8)


@pytest.fixture(scope="module")
def potomac():
    flow = bev.read_record(DATA / "potomac.csv", units="cfs").series
    return bev.fit_gev(flow, below={300_000: range(1800, 1895)}, random_seed=1)


def test_the_gauged_and_the_censored_years_are_told_apart(potomac, tmp_path):
    assert "1895 to 2000; and from 95 years that stayed under a threshold, back to 1800" in page_of(
        potomac, tmp_path
    )


def test_flows_get_a_logarithmic_axis(potomac):
    assert bev.plot_return_levels(potomac).axes[0].get_yscale() == "log"


@pytest.mark.slow
def test_a_record_too_short_for_its_level_says_so(idata, tmp_path):
    short = bev.fit_gev([185.0, 175.0, 358.0, 117.0], "reference", random_seed=1)
    assert ["says too little" in page_of(each, tmp_path) for each in (short, idata)] == [
        True,
        False,
    ]


def test_the_page_shows_what_censoring_low_outliers_changed(tmp_path):
    flows = np.r_[1.0, 2.0, 3.0, 100 * gev_sample(50, 0.1, 1)]
    with no_warnings():
        tree = bev.fit_gev(flows, censor_below="auto", random_seed=1)
        exact = bev.return_level(bev.fit_gev(flows, suspects="keep", random_seed=2, **PLAIN), 100)
    shown = re.search(
        r"taken as exact, the 100-block level would be (\S+)", page_of(tree, tmp_path)
    )[1]
    assert_quantiles(exact, float(shown.replace(",", "")), 2000, probabilities=0.5)


@pytest.mark.slow
def test_a_saved_tree_gives_the_same_page(tmp_path):
    tree = bev.fit_gev(gev_sample(40, 0.1, 1), lambda xi: np.exp(-abs(xi)), censor_below=9)
    tree.to_netcdf(tmp_path / "fit.nc")
    assert page_of(az.from_netcdf(tmp_path / "fit.nc"), tmp_path) == page_of(tree, tmp_path)


def test_without_an_mle_the_page_says_why(tmp_path):
    tree = bev.fit_gev([41.0, 46.4, 65.1, 42.0, 64.0], random_seed=1)
    assert "no interior maximum" in page_of(tree, tmp_path)
    assert np.isnan(bev.check_normality(tree).tv_distance)
    with pytest.raises(ValueError, match="no interior maximum"):
        bev.plot_qq(tree)


@pytest.mark.slow
def test_a_design_life_follows_the_trend(trend, tmp_path):
    tree = trend.copy(deep=True)
    tree["posterior"]["location_slope"] = tree.posterior["location_slope"] + 0.02
    for at, first in [(None, 1988), ({"year": 2030}, 2031)]:
        page = page_of(tree, tmp_path, at=at).partition("Over a design life")[2]
        shown = float(re.search(r"<th>100</th><td>(.*?)<", page)[1])
        maximum = bev.predictive_maximum(tree, 100, at={"year": range(first, first + 100)})
        assert shown == pytest.approx(maximum.ppf(0.5), abs=0.051)
        assert f"begins after {first - 1}" in page
