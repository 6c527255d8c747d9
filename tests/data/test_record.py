import pytest
from rainfall import rain

import bayesev as bev


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("rain") / "rain.csv"
    rain(7).rename("mm").to_csv(path, index_label="date")
    return path


@pytest.fixture(scope="module")
def summer(file):
    return bev.read_record(file, months=[6, 7, 8])


def test_block_maxima_take_the_records_season_and_duration(file):
    options = {"months": [11, 12, 1], "duration": "3D", "statistic": "sum", "min_coverage": 0}
    maxima = bev.block_maxima(bev.read_record(file, **options))
    assert maxima.values == pytest.approx(bev.block_maxima(rain(7), **options).values)


def test_peaks_take_the_records_season(summer):
    assert set(bev.find_peaks(summer, 20).index.month) == {6, 7, 8}


def test_a_season_in_the_call_overrides_the_records(summer):
    assert set(bev.find_peaks(summer, 20, months=[2]).index.month) == {2}


def test_another_start_month_leaves_out_the_records_history(file):
    water = bev.read_record(file, start_month=10, below={200: 50})
    with pytest.warns(bev.BayesevWarning, match="history is left out"):
        assert bev.block_maxima(water, 1).tolist() == pytest.approx(
            bev.block_maxima(rain(7)).tolist()
        )


def test_the_r_largest_take_the_records_season(summer):
    table = bev.block_maxima(rain(7), months=[6, 7, 8], largest=2)
    assert bev.fit_largest(summer, 2, check_events=False).observed_data[
        "y"
    ].values == pytest.approx(table.values.ravel())
