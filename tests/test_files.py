"""Tables as people save them."""

import calendar

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import extremes_of

import bayesev as bev
from bayesev.io.text import cells

MAXIMA = dict(
    zip(range(1990, 1998), [1234.5, 980.25, 2100.0, 1500.75, 870.0, 3300.5, 1111.0, 990.5])
)


def values(record):
    return extremes_of(record).values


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
def test_forms_of_a_maxima_file(form, read):
    assert values(read(FORMS[form])).dropna().to_dict() == MAXIMA


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings(encoding, read):
    found = values(read(lines(header="année,débit °\n"), encoding))
    assert (found.name, found.to_dict()) == ("débit °", MAXIMA)


def test_a_lone_column(read):
    for header in ("", "flow\n"):
        found = values(read(lines("{1}", header)))
        assert list(found) == list(MAXIMA.values())


def test_a_workbook(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Read me": ["Floods"]}).to_excel(book, sheet_name="notes", index=False)
        pd.Series(MAXIMA, name="flow").rename_axis("year").to_excel(book, startrow=2, startcol=1)
    assert values(bev.read_record(tmp_path / "a.xlsx")).to_dict() == MAXIMA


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
def test_forms_of_a_daily_file(form, daily, read):
    header = "year,month,day,rain" if form.count(",") == 3 else f"date{form[-1]}rain"
    text = "\n".join([header, *(daily.index.strftime(form) + daily.astype(str))])
    found = extremes_of(read(text))
    assert found.values.to_dict() == daily[:"2009"].groupby(lambda day: day.year).max().to_dict()
    assert "2010 (only 4% covered)" in found.notes[0].text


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


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(cells.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="limit of 500 MB"):
        bev.read_record(tmp_path / "big.csv")


def test_many_undated_values_need_the_users_word(read):
    text = "flow\n" + "\n".join(map(str, np.random.default_rng(1).gumbel(size=1001)))
    with pytest.raises(ValueError, match=r"1,001 values and no dates.*annual=True"):
        extremes_of(read(text))
    assert len(values(read(text, annual=True))) == 1001


def test_a_list_of_storms_is_no_record_of_annual_maxima(read):
    rng = np.random.default_rng(1)
    for count in (15, 40, 70, 400):
        days = pd.Timestamp("1960") + pd.to_timedelta(
            np.sort(rng.choice(23_000, count, False)), "D"
        )
        with pytest.raises(ValueError, match="peaks over a threshold"):
            extremes_of(read(pd.Series(rng.exponential(size=count), days, name="rain").to_csv()))


def test_dated_peaks_of_water_years_are_annual(read):
    dates = [f"{year - year % 2}-{'11' if year % 2 else '03'}-15" for year in MAXIMA]
    text = pd.Series(MAXIMA.values(), pd.Index(dates, name="date"), name="flow").to_csv()
    assert values(read(text)).to_dict() == MAXIMA


def test_a_mistyped_year_stops_at_its_line(daily, read):
    for wrong in ("9905", "1905", "2050"):
        with pytest.raises(ValueError, match=f"{wrong}-06-01 on line 1980"):
            extremes_of(read(daily.to_csv().replace("2005-06-01", f"{wrong}-06-01")))


STAMPS = {
    "date": ["{Y:04}-{m:02}-{d:02}", "{Y:04}{m:02}{d:02}", "{d}/{m}/{Y:04}", "{m:02}/{d:02}/{Y:04}",
             "{d:02}.{m:02}.{Y:04}", "{d}-{b}-{Y:04}", "{Y:04}/{m}/{d}",
             "{Y:04}-{m:02}-{d:02}T12:00Z",
             "{Y:04}{m:02}{d:02}09", "{decimal:.4f}"],
    "Year|Month|Day": ["{Y}|{m}|{d}"],
    "yyyy|mm|dd|hh": ["{Y}|{m:02}|{d:02}|24"],
    "year|doy": ["{Y}|{doy}"],
    "Datum|Zeit": ["{d:02}.{m:02}.{Y:04}|07:30"],
}  # fmt: skip


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data())
def test_one_record_in_any_layout_is_that_record_or_a_refusal(tmp_path_factory, data):
    def one_of(*choices):
        return data.draw(st.sampled_from(choices))

    first, names = one_of(0, 850, 1659, 1996, 2300, 9990), one_of(*STAMPS)
    days = np.arange(np.datetime64(f"{first:04}-01-01"), np.datetime64(f"{first + 4:04}-01-01"))
    years, months = (days.astype(f"datetime64[{unit}]") for unit in "YM")
    numbers = (one_of(1, 1000) * np.random.default_rng(1).gamma(2, 9, len(days))).round(
        one_of(0, 2)
    )
    stamp, sep, mark = one_of(*STAMPS[names]), one_of(*",;\t |"), one_of(".", ",")
    extra, label = one_of("", "", "|ok", "|7"), one_of("", "", "A1|")
    rows = []
    for day, year, month, number in zip(days, years, months, numbers):
        y, m, doy = year.astype(int) + 1970, month.astype(int) % 12 + 1, (day - year).astype(int)
        fields = {"Y": y, "m": m, "d": (day - month).astype(int) + 1, "doy": doy + 1}
        fields |= {
            "b": calendar.month_abbr[m],
            "decimal": y + (doy + 0.5) / (365 + calendar.isleap(y)),
        }
        rows.append(f"{label}{stamp.format(**fields)}|{f'{number:.10g}'.replace('.', mark)}{extra}")
    header = f"{'id|' * bool(label)}{names}|rain{'|flag' * bool(extra)}"
    top = one_of([header], [header], ["Rain at the weir", "", header], [f"# {header}"], [])
    text = "\n".join([*top, *rows[:: one_of(1, -1)], *one_of([], ["Source: the weir"])])
    path = tmp_path_factory.mktemp("layout") / "a.txt"
    path.write_text(text.replace("|", sep))
    try:
        found = values(bev.read_record(path)).to_dict()
    except bev.InputError:
        assert not top or mark == sep or "decimal" in stamp or sep == " " or first < 1000
        return
    assert found == pd.Series(numbers).groupby(years.astype(int) + 1970).max().to_dict()


@pytest.mark.parametrize(
    ("text", "total"),
    [
        ("yes,no\n3,1\n2,5\n", [5, 6]),
        ("k,n\n3,4\n2,7\n", [5, 6]),
        ("families,boys\n1,0\n4,1\n5,2\n1,3\n", [17, 16]),
        ("a,b,c,term\n1,0,1,1994\n1,,0,1995\n", [3, 2]),
        ("boys,families\n0,3\n2,10\n3,8\n4,1\n", [48, 40]),
        ("yes,no,total\n3,1,4\n2,5,7\n", [5, 6]),
        ("district,yes,no\n1,3,1\n2,2,5\n3,0,1\n4,4,4\n", [9, 11]),
        ("place,yes,no\nA,3,1\nB,2,5\nTotal,5,6\n", [5, 6]),
        ("area,x,y,z\ntown,3,2,0\ncity,1,1,3\n", [4, 3, 3]),
    ],
)
def test_layouts_of_counts(text, total, tmp_path):
    (tmp_path / "counts.csv").write_text(text)
    found = bev.read_counts(tmp_path / "counts.csv")
    weights = np.ones(len(found.values)) if found.weights is None else found.weights
    assert list(weights @ found.values) == total


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("dead,litter\n1,8\n3,12\n0,5\n2,9\n", "litter could be a category, or the size"),
        ("district,deaths\n1,8\n2,3\n3,0\n4,5\n", "district could number the rows"),
        ("yes,no\n3,1\n2,5\n1,1\n6,7\n", "line 5 is the sum"),
    ],
)
def test_counts_that_could_be_read_in_two_ways(text, cause, tmp_path):
    (tmp_path / "counts.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        bev.read_counts(tmp_path / "counts.csv")


def test_water_years_beside_months(read):
    times = pd.period_range("1980-10", "1990-09", freq="M")
    flow = pd.Series(np.random.default_rng(1).gamma(3, size=len(times)).round(3), times)
    years = times.year + (times.month > 9)
    table = pd.DataFrame({"water_year": years, "month": times.month, "flow": flow.values})
    record = read(table.to_csv(index=False), start_month=10)
    assert values(record).to_dict() == flow.groupby(years).max().to_dict()
    with pytest.raises(bev.InputError, match="in which month water_year starts"):
        read(table.sort_values(["water_year", "month"]).to_csv(index=False))


def test_a_code_that_fills_a_spell(daily):
    with pytest.raises(bev.InputError, match="code for missing"):
        bev.block_maxima((6 * daily).mask(daily.index.year == 2003, 99.99))


def test_the_users_units_convert_tenths_and_nothing_else(read, port_pirie, tmp_path):
    text = port_pirie.rename("level (0.1 m)").to_csv()
    record = read(text, units="m")
    assert (record.series.tolist(), record.units) == (pytest.approx(list(port_pirie / 10)), "m")
    other = read(port_pirie.to_csv(), units="mAOD")
    assert other.series.tolist() == port_pirie.tolist()
    assert [note.code for note in other.notes] == ["units_differ"]
    assert not read(port_pirie.to_csv(), units="metres").notes
    with pytest.raises(bev.InputError, match="would not convert"):
        read(text, units="ft")
    with pytest.raises(bev.InputError, match=r"in units of 0\.1 m"):
        bev.report(bev.fit_gev(read(text)), tmp_path / "page.html", units="m")
