import pytest
from rainfall import rain

import bayesev as bev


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
