import base64
import io
import re
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support import DATA, assert_quantiles, gev_sample, no_warnings

import bayesev as bev
from bayesev.data.observations import exactly
from bayesev.extremes import design_life as life
from bayesev.utils import formatting as digits


def page_of(tree, folder, **options):
    return bev.report(tree, folder / "page.html", **options).read_text(encoding="utf-8")


def test_port_pirie_against_the_delta_method(idata):
    check = bev.check_normality(idata)
    row = check.derived.loc["return_level[100]"]
    assert list(check.summary.index) == ["mu", "tau", "xi"]
    assert (row.laplace_lower, row.laplace_upper) == pytest.approx((4.38, 5.00), abs=0.005)
    assert "return_level[100]" in check.message
    assert check.evidence_ratio == pytest.approx(1, abs=0.02)


def test_the_page_is_self_contained_and_keeps_text_as_text(port_pirie, tmp_path):
    name = "<script>alert(1)</script> $\\x$ 水位"
    page = page_of(bev.fit_gev(port_pirie.rename(name), random_seed=1), tmp_path, title="A & <b>")
    assert "<script" not in page
    assert "<h1>A &amp; &lt;b&gt;</h1>" in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    pictures = [base64.b64decode(data).decode() for data in re.findall('xml;base64,(.*?)"', page)]
    assert len(pictures) == 5
    assert not any("<script" in picture for picture in pictures)
    assert "would understate the risk" in page


def test_the_page_opens_with_the_answer_for_a_named_place(tmp_path):
    tree = bev.fit_gev(bev.read_record(DATA / "port_pirie.csv"), censor_below=3.7, random_seed=1)
    page = page_of(tree, tmp_path, station="Port Pirie")
    first, _, second = page.partition("Part 2")
    assert "<h1>Return levels of sea level at Port Pirie</h1>" in first
    assert re.search(r"100-year level is 4\.\d+ \(.*?\) m\.", first)
    assert "<tr><th>25</th><td>4%</td>" in first
    assert "Laplace" not in first.partition("<h2>")[0]
    assert "Laplace" in second
    assert ('class="notes"' in first, 'class="warnings"' in first) == (True, False)
    text = base64.b64decode(re.search('csv;base64,(.*?)"', page)[1])
    table = pd.read_csv(io.BytesIO(text), index_col="period")
    levels = bev.return_level(tree, table.index).quantile(0.5, ["chain", "draw"], method="lower")
    np.testing.assert_allclose(table["median"], levels, 1e-8)


def test_the_span_counts_history_and_flows_get_a_logarithmic_axis(tmp_path):
    flow = bev.read_record(DATA / "potomac.csv", units="cfs").series
    tree = bev.fit_gev(flow, below={300_000: range(1800, 1895)}, random_seed=1)
    assert "in the years 1800 to 2000" in page_of(tree, tmp_path)
    assert bev.plot_return_levels(tree).axes[0].get_yscale() == "log"


def test_a_record_too_short_for_its_level_says_so(idata, tmp_path):
    short = bev.fit_gev([185.0, 175.0, 358.0, 117.0], random_seed=1)
    assert ["says too little" in page_of(each, tmp_path) for each in (short, idata)] == [
        True,
        False,
    ]


def test_the_page_shows_what_censoring_low_outliers_changed(tmp_path):
    flows = np.r_[1.0, 2.0, 3.0, 100 * gev_sample(50, 0.1, 1)]
    with no_warnings():
        tree = bev.fit_gev(flows, censor_below="auto", random_seed=1)
        exact = bev.return_level(bev.fit_gev(flows, suspects="keep", random_seed=2), 100)
    shown = re.search(r"taken as exact, the 100-year level is (\S+)", page_of(tree, tmp_path))[1]
    assert_quantiles(exact, float(shown.replace(",", "")), 2000, probabilities=0.5)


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


def test_a_tree_from_a_later_release_is_refused(idata):
    tree = idata.copy()
    tree.attrs = idata.attrs | {"bayesev_format": 99}
    with pytest.raises(ValueError, match="upgrade"):
        bev.return_level(tree, 10)


@pytest.mark.parametrize(
    ("value", "width", "text"),
    [(0.0, 1.0, "0.00"), (-0.0004, 0.3, "0.000"), (4.1e-8, 1e-8, "4.10e-08"), (np.inf, 1, "∞")],
)
def test_digits(value, width, text):
    assert digits.number(value, width) == text


def test_qq_plot_centred_on_the_truth(idata):
    truth, information = {"xi": 0.1}, 65 * bev.fisher_information(0.1, 0.2)
    (ax,) = bev.plot_qq(idata, truth=truth, information=information).axes
    x, y = ax.lines[1].get_data()
    expected = (np.median(idata.posterior["xi"]) - 0.1) / np.sqrt(np.linalg.inv(information)[2, 2])
    assert np.interp(0, x, y) == pytest.approx(expected, abs=0.01)


def test_with_little_room_the_worst_come_first(idata):
    titles = [ax.get_title() for ax in bev.plot_qq(idata, max_panels=2).axes]
    assert titles == list(bev.check_normality(idata).summary["cdf_gap"].nlargest(2).index)
    assert [ax.get_title() for ax in bev.plot_qq(idata, "~tau").axes] == ["mu", "xi"]
    with pytest.raises(ValueError, match="choose from mu, tau, xi, return_level"):
        bev.plot_qq(idata, "sigma")


def test_pages_in_threads_are_the_same_and_leave_the_users_style(idata, tmp_path):
    expected = page_of(idata, tmp_path)
    with plt.style.context("dark_background"), ThreadPoolExecutor(3) as pool:
        before = plt.rcParams.copy()
        paths = list(pool.map(lambda i: bev.report(idata, tmp_path / f"{i}.html"), range(3)))
        assert (plt.rcParams.copy(), plt.get_fignums()) == (before, [])
    assert {path.read_text(encoding="utf-8") for path in paths} == {expected}


def test_a_design_life_follows_the_trend(trend, tmp_path):
    tree = trend.copy(deep=True)
    tree["posterior"]["location_slope"] = tree.posterior["location_slope"] + 0.02
    for at, first in [(None, 1988), ({"year": 2030}, 2031)]:
        page = page_of(tree, tmp_path, at=at).partition("Over a design life")[2]
        shown = float(re.search(r"<th>100</th><td>(.*?)<", page)[1])
        law = bev.predictive_maximum(tree, 100, at={"year": range(first, first + 100)})
        assert shown == pytest.approx(law.ppf(0.5), abs=0.051)
        assert f"starts at year = {first}" in page


def test_time_is_known_by_its_values_and_not_its_name():
    years = np.r_[1950:1960, 1963:1990].astype(float)
    covariates = {"t": (years - 1970) / 10, "square": (years - 1970) ** 2, "year": np.sin(years)}
    for labels in (years, None):
        found = life.clocks(exactly(np.zeros(len(years)), years=labels, covariates=covariates))
        assert list(found) == ["t", "square"]
        assert found["square"]((found["t"] - 3).roots()) == pytest.approx(900)
