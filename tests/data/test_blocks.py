import numpy as np
import pandas as pd
import pytest

import bayesev as bev


def test_a_water_year_is_named_by_its_end(daily):
    years = bev.block_maxima(daily["2000-10":"2009-09"], start_month=10)
    assert years[2004] == daily["2003-10":"2004-09"].max()


def test_a_winter_is_named_by_its_end(daily):
    winters = bev.block_maxima(-daily["2000-03":"2009-11"], months=[12, 1, 2], minima=True)
    assert list(winters.index) == list(range(2001, 2010))
    assert winters[2004] == -daily["2003-12":"2004-02"].max()


@pytest.mark.parametrize(
    "change",
    [
        lambda s: pd.concat([s, s["2002-01":"2002-04"] - 1]).sample(frac=1, random_state=1),
        lambda s: s.to_period("D"),
        lambda s: s.rename_axis("time").to_xarray(),
    ],
    ids=["shuffled with repeats", "periods", "xarray"],
)
def test_order_repeats_and_containers_change_nothing(change, daily):
    clean = daily[:"2009"]
    pd.testing.assert_series_equal(bev.block_maxima(change(clean)), bev.block_maxima(clean))


def test_repeated_times_add_no_coverage(daily):
    assert bev.block_coverage(pd.concat([daily[:"2000-06"]] * 2))["coverage"].item() < 0.5


def test_blocks_turn_at_local_midnight():
    hours = pd.date_range("2000", "2002", freq="h", tz="Pacific/Auckland", inclusive="left")
    series = pd.Series(np.sin(np.arange(len(hours))), hours)
    series["2001-01-01 03:00"] = 2.0  # still 2000 in UTC
    assert bev.block_maxima(series)[2001] == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda s: s.reset_index(drop=True), "indexed by time"),
        (lambda s: s.resample("YS").max(), "one value a year"),
        (lambda s: s.mask(s < 0.02, -999), "-999"),
    ],
)
def test_an_unusable_series_is_refused(change, cause, daily):
    with pytest.raises(ValueError, match=cause):
        bev.block_maxima(change(daily))


@pytest.mark.parametrize(
    ("options", "cause"), [({"start_month": 13}, "1 to 12"), ({"months": [1, 12, 2]}, "in order")]
)
def test_impossible_months_are_refused(options, cause, daily):
    with pytest.raises(ValueError, match=cause):
        bev.block_maxima(daily, **options)


@pytest.mark.parametrize(
    ("step", "start"), [("QS-DEC", 12), ("QE-NOV", 12), ("2QS-JAN", 1), ("ME", 1)]
)
def test_coarser_extremes_give_the_same_block_maxima(step, start, daily):
    series = daily["2000-12" if start == 12 else "2001" : "2009-11" if start == 12 else "2009"]
    maxima = bev.block_maxima(series.resample(step).max())
    assert maxima.to_dict() == bev.block_maxima(series, start).to_dict()


def test_a_season_must_not_cut_through_a_value(daily):
    seasons = daily["2000-12":"2009-11"].resample("QS-DEC").max()
    assert bev.block_maxima(seasons, months=[3, 4, 5])[2004] == daily["2004-03":"2004-05"].max()
    with pytest.raises(ValueError, match="cuts through"):
        bev.block_maxima(seasons, months=[4, 5, 6])
