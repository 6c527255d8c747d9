import numpy as np
import pytest
from point_process import assert_matches, log_intensity, log_prior, rate_over
from rainfall import rain, storms, three_largest

import bayesev as bev


def test_the_r_largest_are_separate_storms_led_by_the_maximum():
    table = bev.block_maxima(storms(2), largest=3, window="4D")
    assert table["r1"].tolist() == bev.block_maxima(storms(2)).tolist()
    assert not np.isclose(table["r2"] / table["r1"], 0.9).any()  # a storm's second day


@pytest.fixture(scope="module")
def table():
    """The three largest storms of each year, and only two in some years."""
    table = bev.block_maxima(storms(2), largest=3, window="4D")
    table.iloc[::5, 2] = np.nan
    return table


def test_the_posterior_matches_the_point_process_likelihood(table):
    values, last = table.to_numpy()[table.notna()][:, None], table.min(axis=1).to_numpy()[:, None]

    def log_posterior(*p):
        points = log_intensity(values, *p).sum(axis=0)
        return points - rate_over(last, *p).sum(axis=0) + log_prior(*p)

    assert_matches(bev.fit_largest(table, random_seed=1), log_posterior)


def test_the_largest_alone_gives_the_gev_fit(table):
    one, other = (
        bev.fit_largest(table, 1, random_seed=1),
        bev.fit_gev(table["r1"], censor_below=-np.inf, random_seed=1),
    )
    assert one.posterior["xi"].values == pytest.approx(other.posterior["xi"].values)


def test_a_list_of_storms_serves_for_as_many_as_every_year_has():
    listed = bev.fit_largest(rain(6)[lambda s: s > 15], 2, random_seed=1)
    whole = bev.fit_largest(bev.block_maxima(rain(6), largest=2, window="0D"), random_seed=1)
    assert listed.posterior["xi"].values == pytest.approx(whole.posterior["xi"].values)


def test_years_with_their_maximum_alone_may_be_most():
    table = three_largest(rain(7))
    table.iloc[:40, 1:] = np.nan
    assert bev.fit_largest(table).observed_data["y"].size == 40 + 3 * 8
