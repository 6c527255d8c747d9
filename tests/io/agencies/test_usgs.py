import io

import numpy as np
import pandas as pd
import pytest
from support import codes_of, extremes_of, gev_sample, no_warnings
from usgs_files import GAUGED, USGS, censored_years

import bayesev as bev
from bayesev.analysis.lookup import find_gev
from bayesev.core.storage import describe


def after_pandas(text):
    table = pd.read_csv(
        io.StringIO(text.replace("4,Bd", "4").replace("Bm", "2").replace("\tO", "\t3")),
        sep="\t",
        comment="#",
        skiprows=[3],
    )
    return table.to_csv()


def from_the_api():
    words = {
        1913: "HISTORIC",
        1930: "OPPORTUNISTIC",
        1949: "LESSTHAN",
        1950: "UNKNOWNREGULATION",
        1951: "DAMFAILURE",
    }
    peaks = dict(sorted((GAUGED | {1913: 9000, 1930: 400, 1951: 8000}).items()))
    rows = [
        f"USGS-01000000,{code},{value},{year},,"
        f'"{[words[year], "REVISED"] if year in words else ""}"'
        for year, flow in peaks.items()
        for code, value in (("00060", flow), ("00065", 1.5))
    ]
    return "\n".join(
        ["monitoring_location_id,parameter_code,value,water_year,peak_since,qualifier", *rows]
    )


in_each_format = pytest.mark.parametrize(
    "text", [USGS, after_pandas(USGS), from_the_api()], ids=["text", "pandas", "api"]
)


@in_each_format
def test_only_the_systematic_peaks_are_gauged_values(text, read):
    assert extremes_of(read(text)).values.to_dict() == GAUGED


@in_each_format
def test_a_peak_coded_as_less_than_is_censored(text, read):
    extremes = extremes_of(read(text))
    assert list(extremes.values.index[extremes.bounds[0] == -np.inf]) == [1949]


@in_each_format
def test_the_notes_explain_the_qualification_codes(text, read):
    notes = " ".join(map(str, extremes_of(read(text)).notes))
    assert all(word in notes for word in ("regulation", "dam failure", "historic"))


@in_each_format
def test_peaks_can_be_dropped_by_their_code(text, read):
    assert 1950 not in extremes_of(read(text, drop_codes=["5"])).values


def test_a_fit_takes_the_station_units_and_codes_from_the_file(read):
    with no_warnings():
        tree = bev.fit_gev(read(USGS), random_seed=1)
    about = describe(tree)
    assert (about.station, about.units) == ("USGS 01000000 MADE-UP CREEK NEAR NOWHERE", "ft³/s")
    assert {"usgs_code", "censored"} <= set(codes_of(tree))
    assert tree["censored_data"]["label"].item() == 1949
    assert tree["censored_data"]["censored_at"].item() == 50


def test_a_file_of_peaks_cannot_be_fitted_as_minima(read):
    with pytest.raises(bev.InputError, match="holds maxima"):
        bev.fit_gev(read(USGS), minima=True)


FLOWS = np.r_[1, (1000 * gev_sample(29, 0.1, 1)).round()]


def fit_with_code_8(read, *positions):
    rows = [f"{1950 + i}-03-01,{flow},{'8' * (i in positions)}\n" for i, flow in enumerate(FLOWS)]
    return find_gev(
        bev.fit_gev(read("peak_dt,peak_va,peak_cd\n" + "".join(rows)), censor_below="auto")
    )


def test_code_8_is_a_lower_bound(read):
    data = fit_with_code_8(read, 9).observations
    assert (data.lower[9], data.upper[9], data.floor) == (FLOWS[9], np.inf, 0)


def test_a_low_outlier_is_censored(read):
    data = fit_with_code_8(read, 9).observations
    assert (data.lower[0], data.upper[0]) == (-np.inf, FLOWS[1:].min())


def test_a_small_lower_bound_is_no_low_outlier(read):
    assert "low_outliers" not in [note.code for note in fit_with_code_8(read, 0, 9).notes]


def test_the_highest_peak_since_a_year_gives_the_censored_years(read):
    extremes = extremes_of(read(USGS.replace("20.1", "20.1\t\t1880")))
    assert (extremes.values[1913], censored_years(extremes)) == (9000, {9000: 1913 - 1880 - 1 - 1})


def test_gage_heights_ignore_the_codes_of_the_discharge(read):
    heights = extremes_of(read(USGS, column="gage_ht"))
    assert heights.values[1949] == 1.0
    assert not (heights.bounds[0] < heights.bounds[1]).any()
    assert 1951 not in heights.values


def test_a_change_of_datum_stops_gage_heights_but_not_discharges(read):
    moved = USGS.replace("\t2.5", "\t2.5\t3")
    with pytest.raises(bev.InputError, match=r"datum changed.*1947"):
        read(moved, column="gage_ht")
    assert extremes_of(read(moved)).values[1947] == 300


def test_a_code_that_is_none_of_the_agencys_stops(read):
    with pytest.raises(bev.InputError, match="line 3 is not a list of USGS codes"):
        read("peak_dt,peak_va,peak_cd\n1950-01-01,5,7\n1951-01-01,6,historic\n")


def test_an_old_stage_without_a_flow_brings_a_warning(read):
    notes = read(USGS, column="gage_ht").notes
    assert [note.fields["years"] for note in notes if note.code == "maybe_historic"] == [[1901]]
