import numpy as np
import pytest
from entry_points import ENTRIES, Y, command, status
from scipy import stats
from support import Z, codes_of, gev_sample

import bayesev as bev
from bayesev.extremes.screening.trend import trend_tests


def test_a_trend_is_told_at_every_entry_point(tmp_path):
    y = Y + 0.15 * np.arange(40)
    expected = stats.spearmanr(y.index, y)
    for entry in ENTRIES:
        with pytest.warns(bev.BayesevWarning, match="The values rise"):
            entry(y)
    assert "--location year" in command(y, tmp_path).stdout
    meaning, cell = status(-y.sample(frac=1, random_state=1), minima=True)
    assert (meaning, cell.trend, cell.trend_p) == (
        "trend",
        pytest.approx(-expected.statistic),
        pytest.approx(expected.pvalue),
    )
    assert codes_of(bev.fit_gev(np.sort(y))) == []  # an order by size is no time


def test_the_trend_test_holds_its_level_with_ties_and_gaps():
    values = np.round(gev_sample((20_000, 30), 0.0, 1))
    values[:, 3] = np.nan
    share = np.mean(trend_tests(values)[1] < 0.01)
    assert share == pytest.approx(0.01, abs=Z * np.sqrt(0.01 / 20_000))
