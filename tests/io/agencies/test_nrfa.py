import numpy as np
import pytest
from support import extremes_of

ANNUAL_MAXIMA = """[STATION NUMBER]\n99001\n[END]\n[AM Details]\nYear Type,Water Year,Oct\n[End]
[AM Rejected]\n1971,1971\n[END]\n[AM Values]\n12 Jan 1969,  35.5,  1.040\n01 Oct 1970,  29.0,   .970
01 Dec 1970,  40.0,  1.100\n03 Feb 1972,  28.0,   .960\n03 Feb 1973, -9999.000,   .960\n[END]\n"""


def test_rejected_water_years_are_left_out_and_noted(read):
    record = read(ANNUAL_MAXIMA)
    assert extremes_of(record).values.dropna().to_dict() == {1969: 35.5, 1970: 29.0, 1971: 40.0}
    assert "1972" in record.notes[0].text


def test_the_file_gives_the_station_and_units(read):
    record = read(ANNUAL_MAXIMA)
    assert (record.station, record.units) == ("NRFA 99001", "m³/s")


def test_the_stage_can_be_read_instead_of_the_flow(read):
    assert read(ANNUAL_MAXIMA, column="stage").series[1970] == 0.97


def test_peaks_over_a_threshold_give_annual_maxima_and_censored_years(read):
    text = """[STATION NUMBER]\n99001\n[END]\n[POT Details]\nRecord Period,01 Oct 1970,30 Sep 1975
Threshold,    8.400\n[End]\n[POT Gaps]\n01 Nov 1972,30 Apr 1973\n[End]\n[POT Values]
16 Dec 1970,  9.9,  1.0
20 Feb 1971, 12.5,  1.2
20 Oct 1972, 9.0,  1.0\n2 Feb 1974, 15, 1\n2 Feb 1975, 11, 1\n[End]\n"""
    extremes = extremes_of(read(text))
    assert extremes.values.to_dict() == {1971: 12.5, 1972: 8.4, 1974: 15, 1975: 11}
    assert list(extremes.bounds[0] == -np.inf) == [False, True, False, False]


REJECTED = """[STATION NUMBER]\n99001\n[END]\n[POT Details]\nRecord Period,01 Oct 1970,30 Sep 1973
Threshold,8.400\n[End]\n[POT Rejected]\n01 Oct 1971,30 Sep 1972\n[End]\n[POT Values]
16 Dec 1970,9.900,1.0\n01 Oct 1971,150.000,1.2\n30 Sep 1972,20.000,1.0\n02 Feb 1973,15.000,1.1
[End]\n"""


def test_the_peaks_of_a_rejected_period_are_left_out_and_named(read):
    record = read(REJECTED)
    assert record.series.dropna().tolist() == [9.9, 15]
    assert "150 on 1971-10-01" in record.notes[0].text


def test_a_rejected_period_was_not_observed(read):
    assert np.diff(read(REJECTED).listing.spells).sum() == 2 * 365 * 86400


def test_a_peak_outside_the_record_period_is_left_out_and_named(read):
    record = read(REJECTED.replace("02 Feb 1973", "02 Feb 1974"))
    assert record.series.dropna().tolist() == [9.9]
    assert "15 on 1974-02-02" in record.notes[1].text


@pytest.mark.parametrize(("sep", "decimal"), [(";", ","), (";", "."), ("\t", ".")])
def test_a_file_may_be_saved_with_other_marks(sep, decimal, read):
    text = REJECTED.replace(",", sep).replace(".", decimal)
    assert read(text).series.dropna().tolist() == [9.9, 15]


def test_daily_flows_may_have_the_names_of_months(read):
    rows = "".join(f"{day} May 1989,1.{day}\n" for day in range(10, 30))
    assert read("database,id,nrfa\ndataType,units,m3/s\n" + rows).series["1989-05-18"] == 1.18
