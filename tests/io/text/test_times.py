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
def test_every_form_of_date_gives_the_same_maxima(form, daily, read):
    header = "year,month,day,rain" if form.count(",") == 3 else f"date{form[-1]}rain"
    text = "\n".join([header, *(daily.index.strftime(form) + daily.astype(str))])
    extremes = extremes_of(read(text))
    assert extremes.values.to_dict() == daily[:"2009"].groupby(lambda day: day.year).max().to_dict()
    assert "2010 (only 4% covered)" in extremes.notes[0].text


def test_a_mistyped_year_stops_at_its_line(daily, read):
    for wrong in ("9905", "1905", "2050"):
        with pytest.raises(ValueError, match=f"{wrong}-06-01 on line 1980"):
            extremes_of(read(daily.to_csv().replace("2005-06-01", f"{wrong}-06-01")))


@pytest.fixture(scope="module")
def monthly_flows():
    times = pd.period_range("1980-10", "1990-09", freq="M")
    flow = np.random.default_rng(1).gamma(3, size=len(times)).round(3)
    years = times.year + (times.month > 9)
    return pd.DataFrame({"water_year": years, "month": times.month, "flow": flow})


def test_a_column_of_water_years_may_stand_beside_months(monthly_flows, read):
    record = read(monthly_flows.to_csv(index=False), start_month=10)
    assert values(record).to_dict() == monthly_flows.groupby("water_year")["flow"].max().to_dict()


def test_water_years_whose_start_does_not_show_are_refused(monthly_flows, read):
    with pytest.raises(bev.InputError, match="in which month water_year starts"):
        read(monthly_flows.sort_values(["water_year", "month"]).to_csv(index=False))
