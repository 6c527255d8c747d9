"""Made-up files in the agencies' formats."""

import io

import numpy as np
import pandas as pd
import pytest
from support import codes_of, extremes_of, gev_sample, no_warnings

import bayesev as bev
from bayesev.api.lookup import find_gev
from bayesev.results.storage import describe

USGS = """# Made up
#  USGS 01000000 MADE-UP CREEK NEAR NOWHERE
agency_cd|site_no|peak_dt|peak_tm|peak_va|peak_cd|gage_ht|gage_ht_cd|year_last_pk
5s|15s|10d|6s|8s|33s|8s|27s|4s
USGS|01000000|1901-00-00||||22.9
USGS|01000000|1913-03-25||9000|7|20.1
USGS|01000000|1930-05-01||400|O|3.0
USGS|01000000|1946-10-02|14:00|300||2.5
USGS|01000000|1948-00-00||0.00|Bm|
USGS|01000000|1949-04-01||50|4,Bd|1.0
USGS|01000000|1950-04-01||700|6|5.0
USGS|01000000|1951-04-01||8000|3|9.0
USGS|01000000|1952-04-01||900||5.5
""".replace("|", "\t")
GAUGED = {1947: 300, 1948: 0, 1949: 50, 1950: 700, 1952: 900}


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


def quiet(extremes):
    return extremes.censored_years.value_counts().to_dict()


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


def test_each_year_counts_once_and_a_dropped_one_not_at_all(read, tmp_path):
    (periods := tmp_path / "periods.csv").write_text("from,to,level\n1900,1952,5000\n")
    found = extremes_of(read(USGS, thresholds=periods))
    assert found.values.to_dict() == {1913: 9000} | GAUGED
    assert quiet(found) == {5000: 53 - 6 - 2}  # 1901 and 1951 say nothing; 1930 was under the level
    assert quiet(extremes_of(read(USGS.replace("\t400\t", "\t6000\t"), thresholds=periods))) == {
        5000: 44
    }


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


def test_historical_floods_need_their_quiet_years(read, tmp_path):
    (floods := tmp_path / "floods.csv").write_text("year,flow\n1880,5000\n")
    periods = tmp_path / "periods.csv"
    with pytest.raises(ValueError, match="needs thresholds"):
        extremes_of(read(USGS, historical=floods))
    periods.write_text("a,b,c\n1900,1950,10\n")
    with pytest.raises(ValueError, match=r"no threshold covers .* 1880"):
        extremes_of(read(USGS, historical=floods, thresholds=periods))
    periods.write_text("a,b,c\n1850,1950,6000\n")
    assert (
        "1880 do not pass"
        in extremes_of(read(USGS, historical=floods, thresholds=periods)).notes[-1].text
    )


def test_nrfa_annual_maxima(read):
    text = """[STATION NUMBER]\n99001\n[END]\n[AM Details]\nYear Type,Water Year,Oct\n[End]
[AM Rejected]\n1971,1971\n[END]\n[AM Values]\n12 Jan 1969,  35.5,  1.040\n01 Oct 1970,  29.0,   .970
01 Dec 1970,  40.0,  1.100\n03 Feb 1972,  28.0,   .960\n03 Feb 1973, -9999.000,   .960\n[END]\n"""
    record = read(text)
    assert extremes_of(record).values.dropna().to_dict() == {1969: 35.5, 1970: 29.0, 1971: 40.0}
    assert (record.station, record.units, "1972" in record.notes[0].text) == (
        "NRFA 99001",
        "m³/s",
        True,
    )
    assert read(text, column="stage").series[1970] == 0.97


def test_nrfa_peaks(read):
    text = """[STATION NUMBER]\n99001\n[END]\n[POT Details]\nRecord Period,01 Oct 1970,30 Sep 1975
Threshold,    8.400\n[End]\n[POT Gaps]\n01 Nov 1972,30 Apr 1973\n[End]\n[POT Values]
16 Dec 1970,  9.9,  1.0
20 Feb 1971, 12.5,  1.2
20 Oct 1972, 9.0,  1.0\n2 Feb 1974, 15, 1\n2 Feb 1975, 11, 1\n[End]\n"""
    found = extremes_of(read(text))
    assert found.values.to_dict() == {1971: 12.5, 1972: 8.4, 1974: 15, 1975: 11}
    assert list(found.bounds[0] == -np.inf) == [False, True, False, False]


def daily_texts(series, bad):
    """Each agency's file of whole numbers, with the value on the day `bad` flagged or missing."""

    def rows(form, good, failed):
        return "".join(
            form.format(t=t, v=v, q=failed if t == bad else good) + "\n" for t, v in series.items()
        )

    months = series.groupby(series.index.strftime("%Y%m"))
    yield (
        "".join(
            f"USX00000001{month}PRCP"
            + "".join(f"{v:5} {'G' if t == bad else ' '}0" for t, v in days.items())
            + "-9999   " * (31 - len(days))
            + "\n"
            for month, days in months
        ),
        "0.1 mm",
        True,
    )
    yield rows("USX00000001,{t:%Y%m%d},PRCP,{v},,{q},0,", "", "G"), "0.1 mm", True
    yield (
        "STATION,DATE,PRCP,PRCP_ATTRIBUTES\n"
        + rows('USX00000001,{t:%Y-%m-%d},{v},"T,{q},0,2400"', "", "X"),
        None,
        True,
    )
    legend = "24-28 RR   : Precipitation amount in 0.1 mm\n\n"
    legend += "This is the series of station A, B (STAID: 1)\n\n"
    yield (
        legend
        + "STAID, SOUID,    DATE,   RR, Q_RR\n"
        + rows("     1,   100,{t:%Y%m%d},{v:5},{q:5}", 0, 1),
        "0.1 mm",
        True,
    )
    series = series.drop(bad)
    yield (
        "RH = Etmaalsom (in 0.1 mm)\n\n# STN,YYYYMMDD,   RH\n"
        + rows("  260,{t:%Y%m%d},{v:5}", 0, 0).replace("    0\n", "   -1\n"),
        "0.1 mm",
        False,
    )
    about = "file,timestamp,2015-11-04T12:13:48\ndatabase,id,nrfa\n"
    about += "dataType,units,m3/s\ndata,last,2014-09-30\n"
    yield about + rows("{t:%Y-%m-%d},{v}", 0, 0) + "2010-01-01,,M\n", "m3/s", False


@pytest.mark.parametrize(
    "agency", range(6), ids=["dly", "by station", "ncei", "ecad", "knmi", "nrfa"]
)
def test_daily_files(agency, daily, read):
    series, bad = (10 * daily[:"2009"]).astype(int), pd.Timestamp("2003-07-04")
    text, units, flagged = list(daily_texts(series.mask(series.index == bad, 7000), bad))[agency]
    record = read(text)
    np.testing.assert_array_equal(record.series.dropna(), series.drop(bad))
    assert record.series.dropna().index.tolist() == series.drop(bad).index.tolist()
    assert (record.units, any("7000 on 2003-07-04" in note.text for note in record.notes)) == (
        units,
        flagged,
    )
    expected = series.drop(bad).groupby(lambda day: day.year).max()
    assert extremes_of(record).values.to_dict() == expected.to_dict()
    with pytest.warns(bev.BayesevWarning, match="7000") if flagged else no_warnings():
        assert bev.block_maxima(record).to_dict() == expected.to_dict()


def test_flags_count_whatever_the_case_of_the_header(read):
    rows = "".join(f'US1,2000-01-0{day},{day},",{"X" * (day == 5)},0"\n' for day in range(1, 7))
    assert read("Station,Date,Prcp,Prcp Attributes\n" + rows).series.sum() == 16


def test_a_code_that_is_none_of_the_agencys_stops(read):
    with pytest.raises(bev.InputError, match="line 3 is not a list of USGS codes"):
        read("peak_dt,peak_va,peak_cd\n1950-01-01,5,7\n1951-01-01,6,historic\n")
