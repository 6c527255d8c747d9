import numpy as np
import pandas as pd
import pytest
from support import extremes_of

DAYS = pd.date_range("2000-01-01", "2001-12-31")
TENTHS = np.arange(len(DAYS)) % 97


def long_csv(*extra, element="PRCP", skip=(), dates="%Y%m%d"):
    """Two years of one element, and further rows of date, element, value and flags."""
    rows = [
        f"{day:{dates}},{element},{value},,"
        for day, value in zip(DAYS, TENTHS)
        if f"{day:%Y%m%d}" not in skip
    ]
    return "".join(f"USX00000001,{row},0,\n" for row in [*rows, *extra])


def wide_csv(**columns):
    return pd.DataFrame({"STATION": "USX00000001", "DATE": DAYS, **columns}).to_csv(index=False)


def note_of(record, code):
    return next(note for note in record.notes if note.code == code)


def test_flags_count_whatever_the_case_of_the_header(read):
    rows = "".join(f'US1,2000-01-0{day},{day},",{"X" * (day == 5)},0"\n' for day in range(1, 7))
    assert read("Station,Date,Prcp,Prcp Attributes\n" + rows).series.sum() == 16


@pytest.mark.parametrize(
    ("element", "units"),
    [("WESD", "0.1 mm"), ("WSF5", "0.1 m/s"), ("SX32", "0.1 °C"), ("FRTH", "cm"), ("WT01", None)],
)
def test_each_element_has_its_units(element, units, read):
    assert read(long_csv(element=element)).units == units


def test_flags_count_whatever_the_spelling_of_the_dates(read):
    text = long_csv("01/01/2002,PRCP,7000,,G", dates="%d/%m/%Y")
    assert read(text).series.max() == TENTHS.max()


def test_a_presumed_zero_is_a_gap(read):
    record = read(long_csv("20020101,PRCP,0,P,"))
    assert np.isnan(record.series["2002-01-01"])
    assert note_of(record, "presumed_zero").fields["count"] == 1


def test_a_presumed_zero_stands_if_absent_days_are_zeros(read):
    assert read(long_csv("20020101,PRCP,0,P,"), absent="zero").series["2002-01-01"] == 0


def with_total(total, days=3):
    reports = f"20000707,MDPR,{total},,", f"20000707,DAPR,{days},,"
    return long_csv(*reports, skip=("20000705", "20000706", "20000707"))


@pytest.mark.parametrize(("total", "bounds"), [(4500, [1500, 4500]), (50, [TENTHS.max()] * 2)])
def test_a_total_of_several_days_bounds_its_years_maximum(total, bounds, read):
    extremes = extremes_of(read(with_total(total)))
    assert extremes.bounds[:, extremes.values.index == 2000].ravel().tolist() == bounds


def test_a_total_of_one_day_is_that_days_value(read):
    assert read(with_total(4500, days=1)).series["2000-07-07"] == 4500


def test_the_lowest_temperature_of_several_days_is_used(read):
    assert read(long_csv("20000707,MDTN,-50,,", element="TMIN")).series["2000-07-07"] == -50


def test_totals_are_named_in_a_wide_file_without_flags(read):
    record = read(wide_csv(PRCP=TENTHS, MDPR=np.where(DAYS == "2000-07-07", 4500, np.nan)))
    assert note_of(record, "multiday_totals").fields["count"] == 1


def test_whole_numbers_of_a_wide_file_are_tenths_unless_the_user_says_otherwise(read):
    record = read(wide_csv(PRCP=TENTHS))
    assert record.units == note_of(record, "units_inferred").fields["units"] == "0.1 mm"
    assert read(wide_csv(PRCP=TENTHS), units="mm").values.max() == pytest.approx(TENTHS.max() / 10)
    assert read(wide_csv(PRCP=TENTHS), units="in").values.max() == TENTHS.max()


@pytest.mark.parametrize("divisor", [10, 100])
def test_a_converted_wide_file_asks_for_its_units(divisor, read):
    text = wide_csv(PRCP=TENTHS / divisor)
    assert note_of(read(text), "units_unknown").severity == "warning"
    assert read(text, units="in").units == "in"


def test_units_in_doubt_bring_a_warning_until_they_are_given(read):
    text = wide_csv(TMAX=TENTHS)
    assert note_of(read(text), "units_unknown").severity == "warning"
    assert read(text, units="°F").notes == []


def test_monthly_summaries_with_full_dates_keep_their_values(read):
    rows = "".join(f'USX00000001,2000-0{month}-01,{month}.5,"1,a,,0"\n' for month in range(1, 7))
    assert read("STATION,DATE,PRCP,PRCP_ATTRIBUTES\n" + rows).series.count() == 6
