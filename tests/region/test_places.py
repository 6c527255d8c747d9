import numpy as np
import pytest
from networks import mapped_network
from support import codes_of, no_warnings

import bayesev as bev

pytestmark = pytest.mark.filterwarnings(
    "ignore:At .* The values (rise|fall)", "ignore:There is a trend"
)
TABLE, PLACES = mapped_network(1, 8)


def on_the_globe(west):
    return PLACES.assign(lon=west + PLACES["x"] / 25, lat=PLACES["y"] / 25).drop(columns=["x", "y"])


@pytest.mark.parametrize(
    ("places", "descriptors", "cause"),
    [
        (on_the_globe(120).rename(columns={"lon": "lat", "lat": "lon"}), None, "s0.*look swapped"),
        (on_the_globe(5e5), None, "s0.* out of range.*name them x and y"),
        (PLACES.assign(soil=2.0), ["height", "soil"], "'soil' is the same at every site"),
        (PLACES.assign(feet=PLACES["height"] / 0.3048), ["height", "feet"], "'feet'.*height"),
        (PLACES.assign(soil="clay"), ["soil"], "'soil' must hold numbers.*'clay'"),
        (PLACES, ["depth"], "no column 'depth'"),
        (PLACES.drop(index="s3"), ["height"], "at s3: it has no value of the descriptor height"),
        (PLACES.add_prefix("new ", axis=0), None, "name none of the stations"),
        (PLACES.rename(index={"s1": "s0"}), None, "s0 is listed twice"),
        (PLACES[["x"]], None, "lon and lat, or x and y"),
    ],
)
def test_unusable_places_are_refused_by_their_cause(places, descriptors, cause):
    with pytest.raises(bev.InputError, match=cause):
        bev.fit_gev_region(TABLE, places, descriptors)


def test_a_site_without_coordinates_is_named_and_kept():
    with pytest.warns(bev.BayesevWarning, match="No coordinates are given for s3"):
        tree = bev.fit_gev_region(TABLE, PLACES.drop(index="s3"))
    assert np.isfinite(bev.return_level(tree, 100).sel(site="s3")).all()
    assert np.isfinite(bev.return_level(bev.predict_sites(tree, PLACES[:3]), 100)).all()


def test_two_sites_at_one_place_are_named():
    places = PLACES.copy()
    places.loc["s1"] = places.loc["s0"]
    with pytest.warns(bev.BayesevWarning, match="at one place: s0 and s1"):
        bev.fit_gev_region(TABLE, places)


def test_a_site_without_a_descriptor_can_be_skipped():
    with no_warnings():
        tree = bev.fit_gev_region(TABLE, PLACES.drop(index="s3"), "height", skip_bad_sites=True)
    assert "s3" not in tree.posterior["site"]
    assert "site_left_out" in codes_of(tree)


def test_the_date_line_changes_nothing():
    across = on_the_globe(178)
    across["lon"] = (across["lon"] + 180) % 360 - 180
    one, other = (bev.fit_gev_region(TABLE, p, random_seed=1) for p in (across, on_the_globe(10)))
    assert one.posterior["mu"].values == pytest.approx(other.posterior["mu"].values, rel=1e-6)


def test_the_order_of_the_places_rows_changes_nothing():
    one, other = (bev.fit_gev_region(TABLE, p, random_seed=1) for p in (PLACES, PLACES[::-1]))
    assert one.posterior["mu"].equals(other.posterior["mu"])


def test_a_map_across_the_date_line_is_narrow_and_has_coasts():
    places = on_the_globe(177).assign(lat=lambda p: p["lat"] - 19)
    places["lon"] = (places["lon"] + 180) % 360 - 180
    ax = bev.plot_region(bev.fit_gev_region(TABLE, places)).axes[0]
    assert np.ptp(ax.get_xlim()) < 6
    assert np.isfinite(ax.lines[0].get_xdata()).sum() > 100
    assert {text.get_text() for text in ax.texts} >= {"s0", "s1"}
