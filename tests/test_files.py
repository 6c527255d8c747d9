"""Tables as people save them."""

import numpy as np
import pandas as pd
import pytest

from bayesev.records.counts import read_counts
from bayesev.records.history import add_history
from bayesev.records.record import Request, read_extremes
from bayesev.records.text import cells
from bayesev.records.text.table import Format, read_table
from bayesev.results.direction import Direction

MAXIMA = dict(
    zip(range(1990, 1998), [1234.5, 980.25, 2100.0, 1500.75, 870.0, 3300.5, 1111.0, 990.5])
)


@pytest.fixture
def table(tmp_path):
    def read(text, encoding_used="utf-8", **form):
        (tmp_path / "file.csv").write_bytes(text.encode(encoding_used))
        return read_table(tmp_path / "file.csv", Format(**form))

    return read


def lines(row="{},{}", header="year,flow\n", spell=str):
    return header + "".join(row.format(year, spell(value)) + "\n" for year, value in MAXIMA.items())


def european(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


FORMS = {
    "semicolons and decimal commas": lines(
        "{};{}", "Jahr;Abfluss\n", lambda v: str(v).replace(".", ",")
    ),
    "thousands points": lines("{};{}", "year;flow\n", european),
    "quoted thousands": lines('{},"{:,}"', spell=float),
    "thousands spaces": lines("{}\t{}", "year\tflow\n", lambda v: f"{v:,}".replace(",", "\u202f")),
    "aligned with spaces": lines("  {}  {:>9}", " year   flow\n"),
    "windows line ends": lines().replace("\n", "\r\n"),
    "title and metadata": "Gauge 12, the weir\nLatitude,-33.1\n\n" + lines(),
    "comments": "# made up\n" + lines().replace("1994", "# moved\n1994"),
    "header in a comment": lines("{} {}", "# year flow\n"),
    "no header": lines(header=""),
    "title and no header": lines(header="Annual floods\n"),
    "units row": lines(header="year,flow\n,(m3/s)\n"),
    "empty rows": lines().replace("1993", ",\n\n1993") + "\n,\n",
    "missing values": lines() + "1998,NA\n1999,\n2000,#N/A\n2001,-\n",
    "total": lines() + "Total,12087.5\n",
    "water years": lines("{0}/{0},{1}"),
    "dates of the peaks": lines("15.03.{},{}", "date,flow\n"),
    "row names from R": "year,flow\n"
    + "".join(f"{i},{y},{v}\n" for i, (y, v) in enumerate(MAXIMA.items(), 1)),
    "a column of codes": lines("{},{},2", "year,flow,code\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_maxima_file(form, table):
    assert read_extremes(table(FORMS[form]), Request()).values.dropna().to_dict() == MAXIMA


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings(encoding, table):
    found = read_extremes(table(lines(header="année,débit °\n"), encoding), Request()).values
    assert (found.name, found.to_dict()) == ("débit °", MAXIMA)


def test_a_lone_column(table):
    for header in ("", "flow\n"):
        found = read_extremes(table(lines("{1}", header)), Request()).values
        assert list(found) == list(MAXIMA.values())


def test_a_workbook(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Read me": ["Floods"]}).to_excel(book, sheet_name="notes", index=False)
        pd.Series(MAXIMA, name="flow").rename_axis("year").to_excel(book, startrow=2, startcol=1)
    assert (
        read_extremes(read_table(tmp_path / "a.xlsx", Format()), Request()).values.to_dict()
        == MAXIMA
    )


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d,",
        "%d/%m/%Y,",
        "%m/%d/%Y,",
        "%d.%m.%Y;",
        "%Y%m%d ",
        "%d-%b-%Y\t",
        '"%B %d, %Y",',
        "%Y/%m/%d 09:00,",
        "%Y-%m-%dT23:00:00-08:00,",
        "%Y,%m,%d,",
    ],
)
def test_forms_of_a_daily_file(form, daily, table):
    header = "year,month,day,rain" if form.count(",") == 3 else f"date{form[-1]}rain"
    text = "\n".join([header, *(daily.index.strftime(form) + daily.astype(str))])
    found = read_extremes(table(text), Request())
    assert found.values.to_dict() == daily[:"2009"].groupby(lambda day: day.year).max().to_dict()
    assert "2010 (only 4% covered)" in found.notes[0].text


COMMAS = lines("{1}", "", lambda v: str(v).replace(".", ","))


@pytest.mark.parametrize(
    ("text", "cause", "option"),
    [
        (COMMAS, "--decimal", {"decimal": ","}),
        ("flow\n" + COMMAS, "--decimal", {"decimal": ","}),
        (lines('{},"{:,.0f}"', spell=lambda v: v * 100), "thousands separator", {"decimal": "."}),
        (lines("01/02/{},{}"), "--date-order", {"date_order": "dmy"}),
        (lines() + "1998,dry\n", "'dry' in flow on line 10", {"missing": ["dry"]}),
        (lines("{},{:,}", spell=float), "more cells than the header", None),
        (lines().replace("1990", "l990"), "line 2", None),
        (lines() + lines(header=""), "1990 appears again", None),
        (
            "date,flow\n" + "".join(f"15/03/{y % 100},{v}\n" for y, v in MAXIMA.items()),
            "century",
            None,
        ),
        ("year,flow\n", "no rows", None),
        ("", "empty", None),
    ],
)
def test_an_ambiguous_file_names_the_cause_and_the_option(text, cause, option, table):
    with pytest.raises(ValueError, match=cause):
        read_extremes(table(text), Request())
    if option:
        assert read_extremes(table(text, **option), Request()).values.count() == 8


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(cells.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="limit of 500 MB"):
        read_table(tmp_path / "big.csv", Format())


USGS = """# Made up, in the agency's format
#  peak_va   Annual peak, cfs
agency_cd|site_no|peak_dt|peak_tm|peak_va|peak_cd|gage_ht
5s|15s|10d|6s|8s|33s|8s
USGS|0100|1881-00-00||||22.9
USGS|0100|1913-03-25||9000|7|20.1
USGS|0100|1946-10-02|14:00|300
USGS|0100|1948-00-00||0.00|Bm|
USGS|0100|1949-04-01||50|4,Bd|1.0
USGS|0100|1950-04-01||700|6|5.0
USGS|0100|1951-04-01||8000|3|9.0
""".replace("|", "\t")


def test_a_usgs_file(table):
    found = read_extremes(table(USGS), Request())
    assert found.values.dropna().to_dict() == {1947: 300, 1948: 0, 1950: 700}
    assert found.thresholds == {50: 1}
    add_history(found, None, None, {}, Direction.MAXIMA)
    assert all(
        any(word in note.text for note in found.notes)
        for word in ("regulation", "dam failure", "historic")
    )
    add_history(found, None, table("from,to,level\n1900,1947,5000\n"), {}, Direction.MAXIMA)
    assert (found.values[1913], found.thresholds) == (9000, {50: 1, 5000: 46})
    assert 1950 not in read_extremes(table(USGS), Request(drop_codes=["6"])).values


def test_historical_floods_need_their_quiet_years(table):
    record, floods = (
        read_extremes(table(lines()), Request()),
        pd.Series({1900: 5000.0}).rename_axis("year"),
    )
    for periods, cause in [
        (None, "needs --thresholds"),
        ("1910,1950,10", "no threshold covers"),
    ]:
        with pytest.raises(ValueError, match=cause):
            add_history(
                record, floods, periods and table(f"a,b,c\n{periods}\n"), {}, Direction.MAXIMA
            )
    add_history(record, floods, table("a,b,c\n1850,1950,6000\n"), {}, Direction.MAXIMA)
    assert "1900 do not pass" in record.notes[-1].text


@pytest.mark.parametrize(
    ("text", "total"),
    [
        ("yes,no\n3,1\n2,5\n", [5, 6]),
        ("k,n\n3,4\n2,7\n", [5, 6]),
        ("families,boys\n1,0\n4,1\n5,2\n1,3\n", [17, 16]),
        ("a,b,c,term\n1,0,1,1994\n1,,0,1995\n", [3, 2]),
        ("area,x,y,z\ntown,3,2,0\ncity,1,1,3\n", [4, 3, 3]),
    ],
)
def test_layouts_of_counts(text, total, table):
    found = read_counts(table(text), [], None, None)
    weights = np.ones(len(found.values)) if found.weights is None else found.weights
    assert list(weights @ found.values) == total
