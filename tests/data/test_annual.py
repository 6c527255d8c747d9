import numpy as np
import pandas as pd
import pytest
from annual_files import MAXIMA, values
from support import extremes_of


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


def test_the_word_that_values_are_annual_keeps_their_years(read):
    text = "year,flow\n" + "".join(f"{1990 + i},{i * 7 % 11 + 1}\n" for i in range(20))
    assert read(text, annual=True).dates.years().tolist() == list(range(1990, 2010))
