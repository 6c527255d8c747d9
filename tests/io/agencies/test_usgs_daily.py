import numpy as np
import pytest

import bayesev as bev


def daily_values(value, code, series="51605_00060_00003"):
    """Five days, of which the last has this value and code."""
    days = [(10, "A"), (30, "A"), (20, "A"), (15, "A"), (value, code)]
    rows = [f"USGS|01000000|2000-01-0{i}|{v}|{c}\n" for i, (v, c) in enumerate(days, 1)]
    top = "#    USGS 01000000 MADE-UP CREEK\n#   7  80155  00003  Sediment, tons per day (Mean)\n"
    header = f"agency_cd|site_no|datetime|{series}|{series}_cd\n5s|15s|20d|14n|10s\n"
    return (top + header + "".join(rows)).replace("|", "\t")


@pytest.mark.parametrize(
    ("series", "units"),
    [
        ("51605_00060_00003", "ft³/s"),
        ("00060_Mean", "ft³/s"),
        ("X_00065_00003", "ft"),
        ("7_80155_00003", "tons per day"),
    ],
)
def test_the_file_gives_the_station_and_units(series, units, read):
    record = read(daily_values(5, "A", series))
    assert (record.station, record.units) == ("USGS 01000000 MADE-UP CREEK", units)


@pytest.mark.parametrize(
    ("word", "severity"), [("Eqp", "info"), ("Ice", "info"), ("***", "info"), ("Fld", "warning")]
)
def test_a_word_in_place_of_a_value_is_a_named_gap(word, severity, read):
    record = read(daily_values(word, "P"))
    assert np.isnan(record.values[-1])
    assert [note.severity for note in record.notes if word in note.text] == [severity]


@pytest.mark.parametrize(("series", "value"), [("1_00060_00003", 0), ("1_00065_00003", np.nan)])
def test_a_dry_river_has_no_flow_and_an_unknown_stage(series, value, read):
    np.testing.assert_equal(read(daily_values("Dry", "P", series)).values[-1], value)


def test_the_code_for_no_data_is_a_gap(read):
    assert np.isnan(read(daily_values(-999999, "P")).values[-1])


def test_a_bound_is_kept_as_one(read):
    record = read(daily_values(900, "A:>"))
    assert record.bounds[:, record.values == 900].ravel().tolist() == [900, np.inf]


def test_values_can_be_dropped_by_their_code(read):
    assert read(daily_values(900, "A:e"), drop_codes="e").series.max() == 30


API = """monitoring_location_id,parameter_code,statistic_id,time,value,approval_status,qualifier
USGS-01000000,00060,00003,2000-01-02,,Approved,['ZEROFLOW']
USGS-01000000,00060,00003,2000-01-01,40,Approved,
USGS-01000000,00065,00003,2000-01-01,2.5,Approved,
USGS-01000000,00060,00003,2000-01-03,20,Provisional,
"""


def test_the_apis_flows_and_stages_are_never_mixed(read):
    with pytest.raises(bev.InputError, match="00060_00003, 00065_00003"):
        read(API)


def test_one_of_the_apis_series_is_read_in_order_with_its_zeros(read):
    assert read(API, column="00060_00003").series.sort_index().tolist() == [40, 0, 20]
