import numpy as np
import pandas as pd
import pytest

import bayesev as bev


@pytest.fixture
def table():
    days = pd.date_range("2000", "2003-12-31")
    rain = np.random.default_rng(1).gamma(2, 5, len(days)).round(1) + 1
    return pd.DataFrame({"date": days, "rain": rain, "kind": np.arange(len(days)) % 4})


@pytest.fixture(params=["file", "frame"])
def source(request, tmp_path):
    def make(frame):
        frame.to_csv(tmp_path / "a.csv", index=False)
        return tmp_path / "a.csv" if request.param == "file" else frame

    return make


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("kind=1", "kind == 1"),
        ("KIND = 1.0", "kind == 1"),
        ("kind!=1,3", "kind in (0, 2)"),
        ("kind=*", "kind >= 0"),
        ("year>=2002", "date >= '2002-01-01'"),
        (["kind<2", "year=2001"], "kind < 2 and date.dt.year == 2001"),
    ],
)
def test_a_condition_keeps_its_rows(where, query, table, source):
    record = bev.read_record(source(table), "rain", where=where)
    assert record.values.tolist() == table.query(query)["rain"].tolist()


def test_a_condition_that_keeps_nothing_lists_what_there_is(table, source):
    with pytest.raises(bev.InputError, match="kind has '0', '1'"):
        bev.read_record(source(table), "rain", where="kind=9")


def test_a_malformed_condition_is_refused(table):
    with pytest.raises(bev.InputError, match="takes a column and values"):
        bev.read_record(table, "rain", where="date>2001-01-01")


@pytest.mark.parametrize("where", ["kind!=0", "year>2000"])
def test_a_bad_cell_in_a_dropped_row_stops_nothing(where, table, tmp_path):
    table = table.astype({"rain": object})
    table.loc[4, "rain"] = "broken"
    table.to_csv(tmp_path / "a.csv", index=False)
    assert len(bev.read_record(tmp_path / "a.csv", "rain", where=where)) > 1000


def test_a_dropped_row_is_a_gap_where_absent_rows_are_zeros(table, source):
    record = bev.read_record(source(table.drop(5)), "rain", where="kind!=2", absent="zero")
    assert record.values[5] == 0
    assert np.isnan(record.values[2::4]).all()


def test_a_dropped_year_is_a_gap_where_absent_rows_are_zeros(table, source):
    record = bev.read_record(source(table), "rain", where="year!=2001", absent="zero")
    assert record.series["2001"].isna().all()


@pytest.mark.parametrize("where", ["site=a", "year!=1992"])
def test_a_dropped_year_is_not_censored(where, source):
    table = pd.DataFrame(
        {"year": range(1990, 1996), "flow": [5, 3, 9, 4, 6, 2], "site": [*"aabaaa"]}
    )
    assert bev.read_record(source(table), "flow", where=where).history.unknown == {1992}


def test_stations_and_their_rows_are_chosen_together(table, source):
    long = pd.concat([table.assign(station=name) for name in "ABC"])
    stations = bev.read_stations(source(long), "rain", where=["station!=B", "kind=0", "year=2000"])
    assert {name: len(record) for name, record in stations.items()} == {"A": 92, "C": 92}
