import numpy as np
import pandas as pd
import pytest
from rainfall import rain

import bayesev as bev
from bayesev.data.resolution import edge_of, find_resolution, merge_ties

WHOLE = rain(1).round()


# By chance, this record's largest storms share a season, as one record in a hundred does.
@pytest.mark.filterwarnings("ignore:One GEV may be hiding")
@pytest.mark.parametrize("threshold", [30, 30.2, 30.99])
def test_a_threshold_acts_halfway_between_two_steps(threshold):
    given, halfway = (bev.fit_peaks(WHOLE, u, "1D", random_seed=1) for u in (threshold, 30.5))
    np.testing.assert_array_equal(given.posterior["xi"], halfway.posterior["xi"])


@pytest.mark.filterwarnings("ignore:One GEV may be hiding")
def test_listed_peaks_keep_the_resolution_of_their_series():
    listed = bev.fit_peaks(bev.find_peaks(WHOLE, 30, "1D"), 30, random_seed=1)
    assert listed["thresholds"]["threshold"].item() == 30.5


def test_converted_steps_are_parted_between_their_own_values():
    celsius = np.sort(((np.random.default_rng(1).integers(60, 100, 5000) - 32) / 1.8).round(1))
    assert edge_of(35.55, celsius, find_resolution(celsius)) == pytest.approx((35.0 + 35.6) / 2)


def test_a_few_infilled_values_do_not_hide_the_step():
    assert find_resolution(np.sort(np.r_[WHOLE, 30.37, 31.11])) == 1


def test_continuous_values_with_dry_days_have_no_step():
    assert find_resolution(np.sort(rain(1))) == 0


def test_noise_in_running_sums_splits_no_tie():
    sums = pd.Series(np.random.default_rng(1).integers(0, 9, 3000) / 10).rolling(3).sum().dropna()
    assert len(np.unique(merge_ties(sums.to_numpy()))) == sums.round(6).nunique() < sums.nunique()


def test_continuous_values_are_left_alone():
    values = np.random.default_rng(1).gumbel(size=(50, 200))
    assert merge_ties(values) is values
