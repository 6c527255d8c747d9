import numpy as np
import pytest
from support import extremes_of

import bayesev as bev


def api(*rows):
    """Two gauged years, and further rows of parameter, value, day and qualifier."""
    gauged = [
        (code, value, f"{year}-03-01", "")
        for year in (1950, 1951)
        for code, value in ((60, 500), (65, 5))
    ]
    lines = [
        f'USGS-01000000,000{code},{value},{day},{day[:4]},"{[word] if word else ""}"\n'
        for code, value, day, word in [*gauged, *rows]
    ]
    return "monitoring_location_id,parameter_code,value,time,water_year,qualifier\n" + "".join(
        lines
    )


def test_the_highest_stage_counts_though_it_is_not_that_of_the_peak_flow(read):
    text = api((65, 14, "1952-01-01", "GHNOTASSCPKQ"), (65, 8, "1952-03-01", "NOTMAXGH"))
    assert extremes_of(read(text, column="gage_ht")).values[1952] == 14


@pytest.mark.parametrize("day", ["1889-06-01", "1889-06-02"])
def test_a_stage_whose_flow_is_historic_is_historic(day, read):
    text = api((60, 9000, "1889-06-01", "HISTORIC"), (65, 19, day, ""))
    assert read(text, column="gage_ht").history.historic == {1889}


def test_a_stage_from_a_dam_failure_is_left_out(read):
    text = api((60, 9000, "1952-06-01", "DAMFAILURE"), (65, 19, "1952-06-01", ""))
    assert read(text, column="gage_ht").series.max() == 5


@pytest.mark.parametrize(
    ("word", "bounds"),
    [("BLWMIN", [-np.inf, 2]), ("DRY", [-np.inf, 2]), ("GREATERTHAN", [2, np.inf])],
)
def test_a_stage_can_be_a_bound(word, bounds, read):
    assert read(api((65, 2, "1952-03-01", word)), column="gage_ht").bounds[:, -1].tolist() == bounds


@pytest.mark.parametrize("word", ["ZEROFLOW", "DRY"])
def test_a_year_without_flow_is_a_zero(word, read):
    assert read(api((60, "", "1952-03-01", word))).series[1952] == 0


def test_a_peak_from_faulty_equipment_is_used_with_a_warning(read):
    record = read(api((60, 700, "1952-03-01", "EQUIP")))
    assert (record.series[1952], record.notes[0].severity) == (700, "warning")


def test_an_unknown_qualifier_stops_until_its_peaks_are_dropped(read):
    text = api((60, 700, "1952-03-01", "NOTICE"))
    with pytest.raises(bev.InputError, match="does not know"):
        read(text)
    assert read(text, drop_codes="NOTICE").series.max() == 500
