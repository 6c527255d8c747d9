"""Labelled inputs are matched by their labels."""

import numpy as np
import pandas as pd
import pytest
from support import gev_sample

import bayesev as bev

X = pd.Series(np.random.default_rng(3).normal(size=60), name="soi")
Y = pd.Series(gev_sample(60, 0.0, 4)) + 6.3 * X


def slope(y, covariate):
    draws = bev.fit_gev(y, location=covariate, random_seed=1).posterior["location_slope"]
    return float(draws.median())


@pytest.mark.parametrize(
    ("y", "covariate"),
    [
        (Y.sort_values(), X),
        (Y, X.sort_values()),
        (Y.sort_values(), {"soi": X}),
        (Y.sort_values(), X.to_frame()),
        (Y.set_axis(X.index + 1950).sort_values(), X.set_axis(X.index + 1950)),
    ],
    ids=["values", "covariate", "dict", "frame", "years"],
)
def test_sorting_one_side_leaves_the_slope(y, covariate):
    assert slope(y, covariate) == pytest.approx(slope(Y, X), abs=0.05)
    assert slope(Y, X) == pytest.approx(6.3, abs=1.0)


def test_sorted_years_cannot_be_matched_with_a_default_index():
    with pytest.raises(bev.InputError, match="another index"):
        slope(Y.set_axis(X.index + 1950).sort_values(), X)


def test_a_covariate_goes_by_the_name_of_a_column():
    table = pd.DataFrame({"year": X.index + 1950, "level": Y, "soi": X})
    assert slope(table, "soi") == slope(Y, X)
