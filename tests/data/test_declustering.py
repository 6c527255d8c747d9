import numpy as np
import pandas as pd
import pytest
from rainfall import DAYS, rain, storms

import bayesev as bev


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
