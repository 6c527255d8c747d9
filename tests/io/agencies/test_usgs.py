import io

import numpy as np
import pandas as pd
import pytest
from support import codes_of, extremes_of, gev_sample, no_warnings
from usgs_files import GAUGED, USGS, quiet

import bayesev as bev
from bayesev.api.lookup import find_gev
from bayesev.results.storage import describe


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
        1950: "REGULATED",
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


@pytest.mark.parametrize(
    "text", [USGS, after_pandas(USGS), from_the_api()], ids=["text", "pandas", "api"]
)
def test_usgs_peaks(text, read):
    found = extremes_of(read(text))
    assert found.values.to_dict() == GAUGED
    assert list(found.values.index[found.bounds[0] == -np.inf]) == [1949]
    told = " ".join(map(str, found.notes))
    assert all(word in told for word in ("regulation", "dam failure", "historic"))
    assert 1950 not in extremes_of(read(text, drop_codes=["6"])).values


def test_a_fit_takes_all_that_the_file_says(read):
    with no_warnings():
        tree = bev.fit_gev(read(USGS), random_seed=1)
    about = describe(tree)
    assert (about.station, about.units) == ("USGS 01000000 MADE-UP CREEK NEAR NOWHERE", "ft³/s")
    assert {"usgs_code", "censored"} <= set(codes_of(tree))
    assert tree.constant_data["censored_at"].sel(block=1949) == 50
    with pytest.raises(bev.InputError, match="holds maxima"):
        bev.fit_gev(read(USGS), minima=True)


def test_code_8_is_a_lower_bound_and_small_floods_are_censored(read):
    flows = np.r_[1, (1000 * gev_sample(29, 0.1, 1)).round()]
    rows = [f"{1950 + i}-03-01,{flow},{'8' * (i == 9)}\n" for i, flow in enumerate(flows)]
    fit = find_gev(bev.fit_gev(read("peak_dt,peak_va,peak_cd\n" + "".join(rows))))
    data = fit.observations
    assert (data.lower[9], data.upper[9], data.floor) == (flows[9], np.inf, 0)
    assert (data.lower[0], data.upper[0]) == (-np.inf, flows[1:].min())
    small_bound = "peak_dt,peak_va,peak_cd\n1950-03-01,1,8\n" + "".join(rows[1:])
    assert "low_outliers" not in [
        note.code for note in find_gev(bev.fit_gev(read(small_bound))).notes
    ]


def test_the_highest_peak_since_a_year_gives_the_quiet_years(read):
    found = extremes_of(read(USGS.replace("20.1", "20.1\t\t1880")))
    assert (found.values[1913], quiet(found)) == (9000, {9000: 1913 - 1880 - 1 - 1})


def test_heights_take_their_own_codes(read):
    heights = extremes_of(read(USGS, column="gage_ht"))
    assert (
        heights.values[1949],
        (heights.bounds[0] < heights.bounds[1]).any(),
        1951 in heights.values,
    ) == (
        1.0,
        False,
        False,
    )
    moved = USGS.replace("\t2.5", "\t2.5\t3")
    with pytest.raises(bev.InputError, match=r"datum changed.*1947"):
        read(moved, column="gage_ht")
    assert extremes_of(read(moved)).values[1947] == 300


def test_a_code_that_is_none_of_the_agencys_stops(read):
    with pytest.raises(bev.InputError, match="line 3 is not a list of USGS codes"):
        read("peak_dt,peak_va,peak_cd\n1950-01-01,5,7\n1951-01-01,6,historic\n")
