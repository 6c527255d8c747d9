import numpy as np
import pandas as pd
import pytest
from annual_files import values
from support import extremes_of

import bayesev as bev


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


def test_a_mistyped_year_stops_at_its_line(daily, read):
    for wrong in ("9905", "1905", "2050"):
        with pytest.raises(ValueError, match=f"{wrong}-06-01 on line 1980"):
            extremes_of(read(daily.to_csv().replace("2005-06-01", f"{wrong}-06-01")))


def test_water_years_beside_months(read):
    times = pd.period_range("1980-10", "1990-09", freq="M")
    flow = pd.Series(np.random.default_rng(1).gamma(3, size=len(times)).round(3), times)
    years = times.year + (times.month > 9)
    table = pd.DataFrame({"water_year": years, "month": times.month, "flow": flow.values})
    record = read(table.to_csv(index=False), start_month=10)
    assert values(record).to_dict() == flow.groupby(years).max().to_dict()
    with pytest.raises(bev.InputError, match="in which month water_year starts"):
        read(table.sort_values(["water_year", "month"]).to_csv(index=False))
