import numpy as np
import pandas as pd
import pytest
from support import extremes_of, no_warnings

import bayesev as bev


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
        "0.1 mm",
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
def test_each_agencys_daily_file_is_read_without_its_flagged_value(agency, daily, read):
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
