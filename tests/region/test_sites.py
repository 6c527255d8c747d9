import numpy as np
import pytest
from networks import network, with_attrs

import bayesev as bev

pytestmark = pytest.mark.filterwarnings(
    "ignore:At .* The values (rise|fall)", "ignore:There is a trend"
)


def test_a_level_for_an_unknown_site_is_refused():
    with pytest.raises(bev.InputError, match="'S1', which is no site"):
        bev.fit_gev_region(network(5), censor_below={"S1": 0})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.iloc[:, :2], "at least 3 usable sites"),
        (lambda t: t.iloc[:, :3].assign(s2=1.0), "at least 3 usable sites"),
        (lambda t: t.where(np.arange(40)[:, None] // 7 == np.arange(6)), "no years in common"),
        (lambda t: t.assign(copy=t["s1"][10:]), "at copy: it repeats the values of s1"),
        (lambda t: t.rename(columns={"s1": "s0"}), "comes twice"),
        (lambda t: t.mask(t == t["s3"].max(), 9999), "at s3: .* 9999"),
        (
            lambda t: t.set_axis(range(1100, 1700, 100), axis=1).T,
            "the columns and the rows look like years",
        ),
        (lambda t: t.assign(Mean=t.mean(axis=1)), "follow the others' mean"),
        (lambda t: {k: with_attrs(t[k], extremes="minima") for k in t}, "minima"),
    ],
)
def test_an_unusable_network_is_refused_by_its_cause(change, cause):
    with pytest.raises(bev.InputError, match=cause):
        bev.fit_gev_region(change(network(5)))
