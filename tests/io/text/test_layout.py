import calendar

import numpy as np
import pandas as pd
import pytest
from annual_files import values
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesev as bev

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


@pytest.mark.slow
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
        maxima = values(bev.read_record(path)).to_dict()
    except bev.InputError:
        assert not top or mark == sep or "decimal" in stamp or sep == " " or first < 1000
        return
    assert maxima == pd.Series(numbers).groupby(years.astype(int) + 1970).max().to_dict()
