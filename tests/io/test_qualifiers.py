import re

import numpy as np
import pandas as pd
import pytest

import bayesev as bev


@pytest.fixture
def table():
    days = pd.date_range("2000", "2003-12-31")
    level = np.random.default_rng(1).gamma(2, 5, len(days)).round(2)
    return pd.DataFrame({"date": days, "level": level})


def advised(source, *arguments, sign=""):
    """Return the record that the first advice of a refusal gives, or the first with this sign."""
    with pytest.raises(bev.InputError) as refusal:
        bev.read_record(source, *arguments)
    where = re.search(f'where="([^"]*{sign}[^"]*)"', str(refusal.value))[1]
    return bev.read_record(source, *arguments, where=where)


@pytest.mark.parametrize(
    ("name", "usual", "odd"),
    [("qc_flag", 0, 4), ("remark", "", "suspect"), ("merke", "G", "R")],
)
def test_the_advice_on_flagged_spikes_removes_them(name, usual, odd, table, tmp_path):
    table[name] = usual
    table.loc[[100, 900], ["level", name]] = 99.5, odd
    table.to_csv(tmp_path / "a.csv", index=False)
    for source in (table, tmp_path / "a.csv"):
        kept = advised(source, "level", sign="!=").values.tolist()
        assert kept == table["level"].drop([100, 900]).tolist()
        assert (99.5 in advised(source, "level").values) == (odd != "suspect")  # the safe one first


def test_flags_are_found_without_a_header(table, tmp_path):
    table["flag"] = np.where(table["level"] > 35, 4, 1)
    table.to_csv(tmp_path / "a.txt", sep=" ", header=False, index=False)
    assert advised(tmp_path / "a.txt", 2, sign="!=").values.max() <= 35


def test_flags_that_are_unrelated_to_the_largest_values_stop_nothing(table):
    table["flag"] = np.resize(["A", "A", "B"], len(table))
    assert len(bev.read_record(table)) == len(table)


def test_another_columns_flags_stop_nothing(table):
    table = table.assign(wind=1.5, wind_flag=np.where(table["level"] > 35, 4, 1))
    assert not bev.read_record(table, "level").notes


def test_a_flag_on_the_lowest_value_warns(table):
    table["flag"] = np.where(table["level"] == table["level"].min(), 4, 1)
    assert [note.code for note in bev.read_record(table).notes] == ["flagged_values"]


@pytest.mark.parametrize(
    ("name", "labels"), [("what", ["Flow (cfs)", "Stage (ft)"]), ("unit", ["cfs", "ft"])]
)
def test_the_advice_on_mixed_units_keeps_one(name, labels, table):
    table[name] = np.where(table.index < 700, *labels)
    assert len(advised(table)) == len(table) - 700


def test_series_that_share_their_times_are_not_merged(table):
    long = pd.concat([table.assign(place=name) for name in ("weir", "bridge")], ignore_index=True)
    assert len(advised(long)) == len(table)


def test_a_marked_value_is_used_with_a_warning(tmp_path):
    (tmp_path / "a.csv").write_text("year,rain\n1990,3.5\n1991,8.5*\n1992,4.5\n")
    record = bev.read_record(tmp_path / "a.csv")
    assert record.values.tolist() == [3.5, 8.5, 4.5]
    assert "8.5* on line 3" in record.notes[0].text


def test_a_recurring_99_far_above_a_series_is_refused(table, tmp_path):
    table["level"] = np.where(table.index % 50, table["level"] / 10, 99)
    table.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(bev.InputError, match="missing=99"):
        bev.read_record(tmp_path / "a.csv")
