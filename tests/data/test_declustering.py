import numpy as np
import pandas as pd
import pytest
from rainfall import DAYS, rain, storms

import bayesev as bev

SERIES = pd.Series(0.0, pd.date_range("2000-01-01", "2001-12-31"))
SERIES.iloc[[10, 11, 13, 17, 58, 59, 335, 365, 366]] = [5, 7, 6, 9, 4, 3, 8, 2, 6]
PEAKS = {
    "0D": [5, 7, 6, 9, 4, 3, 8, 6],
    "1D": [7, 6, 9, 4, 8, 6],
    "2D": [7, 9, 4, 8, 6],
    "96h": [9, 4, 8, 6],
}


@pytest.mark.parametrize("run_length", PEAKS)
def test_exceedances_within_the_run_length_are_one_cluster(run_length):
    assert bev.find_peaks(SERIES, 2, run_length).tolist() == PEAKS[run_length]


def test_the_run_length_is_in_clock_time():
    assert bev.find_peaks(SERIES.drop(SERIES.index[14:17]), 2, "2D").tolist() == PEAKS["2D"]


def test_minima_in_reverse_order_give_the_same_clusters():
    troughs = bev.find_peaks(-SERIES[::-1], -2, "1D", minima=True)
    assert troughs.tolist() == [-value for value in PEAKS["1D"]]


def test_a_cluster_ends_with_its_season():
    winters = bev.find_peaks(SERIES, 2, "400D", months=[12, 1, 2])
    assert (winters.tolist(), winters.attrs["years"]) == ([9, 8], pytest.approx(2))


def test_the_automatic_run_length_follows_the_length_of_storms():
    lasting = bev.find_peaks(storms(1), 10)
    assert lasting.attrs["extremal_index"] < 0.4
    assert len(lasting) == pytest.approx(len(bev.find_peaks(storms(1), 10, "3D")), rel=0.2)


def test_seasonality_is_not_taken_for_clustering():
    summer = rain(1) * np.where(DAYS.month.isin([6, 7]), 3, 0.2)
    assert bev.find_peaks(summer, 40).attrs["extremal_index"] > 0.8


def test_peaks_that_were_not_declustered_are_refused():
    with pytest.raises(bev.InputError, match=r"Leave threshold.*window out"):
        bev.fit_peaks(storms(1), 10, "0D")
