import numpy as np
import pytest
from entry_points import ENTRIES, Y, command, status
from scipy import stats
from support import Z, codes_of, gev_sample

import bayesev as bev
from bayesev.gev.screening.trend import trend_tests

RISING = Y + 0.15 * np.arange(40)


@pytest.mark.parametrize("entry", ENTRIES)
def test_every_stationary_fit_warns_of_a_trend(entry):
    with pytest.warns(bev.BayesevWarning, match="The values rise"):
        entry(RISING)


def test_the_command_suggests_a_trend_in_the_location(tmp_path):
    assert "--location year" in command(RISING, tmp_path).stdout


def test_a_cell_gives_spearmans_test_of_its_trend():
    expected = stats.spearmanr(RISING.index, RISING)
    meaning, cell = status(-RISING.sample(frac=1, random_state=1), minima=True)
    assert (meaning, cell.trend, cell.trend_p) == (
        "trend",
        pytest.approx(-expected.statistic),
        pytest.approx(expected.pvalue),
    )


def test_values_in_order_of_size_have_no_trend():
    assert codes_of(bev.fit_gev(np.sort(RISING))) == []


def test_the_trend_test_holds_its_level_with_ties_and_gaps():
    values = np.round(gev_sample((20_000, 30), 0.0, 1))
    values[:, 3] = np.nan
    share = np.mean(trend_tests(values, np.arange(values.shape[1]))[1][1] < 0.01)
    assert share == pytest.approx(0.01, abs=Z * np.sqrt(0.01 / 20_000))
