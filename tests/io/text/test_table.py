import pytest
from annual_files import MAXIMA, lines, values
from support import extremes_of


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
    "a total in another language": lines() + "Summe,12087.5\n",
    "labels and a total": lines("WY{},{}", "event,flow\n") + "Total,12087.5\n",
    "a remark over two lines": lines("{},{},", "year,flow,note\n").replace(
        "870.0,", '870.0,"dry,\nvery"'
    ),
    "remarks on some lines": lines(header="year,flow,note\n").replace("870.0", "870.0,dry, very"),
    "the date of each in parts": lines("{},3,15,{}", "year,month,day,flow\n"),
    "mid-years": lines("{}.5,{}"),
    "water years": lines("{0}/{0},{1}"),
    "dates of the peaks": lines("15.03.{},{}", "date,flow\n"),
    "row names from R": "year,flow\n"
    + "".join(f"{i},{y},{v}\n" for i, (y, v) in enumerate(MAXIMA.items(), 1)),
    "a column of codes": lines("{},{},2", "year,flow,code\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_file_gives_the_same_maxima(form, read):
    assert values(read(FORMS[form])).dropna().to_dict() == MAXIMA


def test_a_lone_column_is_read_with_or_without_a_header(read):
    for header in ("", "flow\n"):
        maxima = values(read(lines("{1}", header)))
        assert list(maxima) == list(MAXIMA.values())


COMMAS = lines("{1}", "", lambda v: str(v).replace(".", ","))


@pytest.mark.parametrize(
    ("text", "cause", "option"),
    [
        (COMMAS, "decimal", {"decimal": ","}),
        ("flow\n" + COMMAS, "decimal", {"decimal": ","}),
        (lines('{},"{:,.0f}"', spell=lambda v: v * 100), "thousands separator", {"decimal": "."}),
        (lines("3{},{}", "date,flow\n"), "spreadsheet's number for a day", None),
        (lines("01.{},{}", "date,flow\n"), "as a time", None),
        (lines("{1}", "flow\n") + "\n1510.9\n", "is the mean", None),
        (lines("01/02/{},{}"), "date_order", {"date_order": "dmy"}),
        (lines() + "1998,dry\n", "'dry' in flow on line 10", {"missing": ["dry"]}),
        (lines("{},{:,}", spell=float), "more cells than the header", None),
        (lines().replace("1990", "l990"), "line 2", None),
        (lines() + lines(header=""), "1990 appears again", None),
        (
            "date,flow\n" + "".join(f"15/03/{y % 100},{v}\n" for y, v in MAXIMA.items()),
            "century",
            None,
        ),
        (lines() + "1993,870\n", "9 values in 8 years.*line 10", None),
        (
            lines("{},{},").replace("2100.0,", '2100.0,"big').replace("870.0,", '870.0,6"'),
            "line 4 swallows",
            None,
        ),
        (
            lines("{},{},", "year,flow,note\n").replace("2100.0,", '2100.0,"big'),
            "line 4 swallows",
            None,
        ),
        (lines("{},{:,.0f}", "year,flow,code\n", lambda v: v * 100), "could be two columns", None),
        (lines("{0} 3 {1}", "year a flow\n").replace("1992 3", "1992  "), "line 4 has fewer", None),
        (lines("{1}", "flow\n") + "12087.5\n", "line 10 is the sum", None),
        (lines("{1}", "01638500\n"), "line 1 could be a header", {"header": True}),
        (lines("{1}", "1638500\n"), "line 1 could be a header", {"header": True}),
        (lines("{1}", "0\n"), "line 1 could be a header", {"header": True}),
        (
            lines("{0},{1}", "day,flow\n", float).replace("199", ""),
            "none of years",
            {"annual": True},
        ),
        ("year,flow\n", "no rows", None),
        ("", "empty", None),
    ],
)
def test_an_ambiguous_file_names_the_cause_and_the_option(text, cause, option, read):
    with pytest.raises(ValueError, match=cause):
        extremes_of(read(text))
    if option:
        assert values(read(text, **option)).count() == 8
