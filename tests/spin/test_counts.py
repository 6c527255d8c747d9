"""Counts and their companions are matched by label if they have labels."""

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from support import DATA

import bayesev as bev

SAXONY = pd.read_csv(DATA / "saxony.csv")
SAXONY_MLE = [0.0784, 0.0330]
COLOURS = pd.DataFrame(
    [[5, 1, 0], [2, 2, 3], [1, 4, 3], [3, 3, 3]], list("abcd"), ["red", "green", "blue"]
)
WEIGHTS, SIZES = pd.Series([4, 30, 9, 17], COLOURS.index), COLOURS.sum(axis=1)


def estimate(fit, *arguments, **options):
    return fit(*arguments, draws=100, **options).laplace["mean"].to_numpy()


@pytest.mark.parametrize(
    ("boys", "families"),
    [
        (SAXONY["boys"], SAXONY["families"].sort_values()),
        (SAXONY["boys"][::-1], SAXONY["families"]),
        (SAXONY["boys"].to_xarray(), SAXONY["families"].sort_values().to_xarray()),
        (pl.Series(SAXONY["boys"].to_numpy()), pl.Series(SAXONY["families"].to_numpy())),
        (SAXONY["boys"][::-1], pl.Series(SAXONY["families"].to_numpy()[::-1])),
    ],
    ids=["sorted weights", "reversed counts", "xarray", "polars", "polars by position"],
)
def test_saxonys_weights_stay_with_their_counts(boys, families):
    fitted = estimate(bev.fit_curie_weiss, boys, 12, weights=families)
    np.testing.assert_allclose(fitted, SAXONY_MLE, atol=5e-5)


def test_sizes_stay_with_their_counts():
    expected = estimate(bev.fit_curie_weiss, [5, 2, 1, 3], [6, 7, 8, 9], weights=[4, 30, 9, 17])
    fitted = estimate(bev.fit_curie_weiss, COLOURS["red"], SIZES[::-1], weights=WEIGHTS[::-1])
    np.testing.assert_allclose(fitted, expected)


def test_weights_follow_the_sizes_if_the_counts_have_no_labels():
    expected = estimate(bev.fit_curie_weiss, [5, 2, 1, 3], [6, 7, 8, 9], weights=[4, 30, 9, 17])
    fitted = estimate(bev.fit_curie_weiss, [5, 2, 1, 3], SIZES, weights=WEIGHTS[::-1])
    np.testing.assert_allclose(fitted, expected)


@pytest.mark.parametrize(
    ("counts", "weights"),
    [
        (COLOURS, WEIGHTS.sort_values()),
        (pl.DataFrame(COLOURS.to_dict("list")), pl.Series(WEIGHTS.to_numpy())),
        (pl.LazyFrame(COLOURS.to_dict("list")), WEIGHTS),
    ],
    ids=["pandas", "polars", "lazy polars"],
)
def test_potts_weights_stay_with_their_rows(counts, weights):
    expected = bev.PottsModel(2, 3).joint_mle(COLOURS.to_numpy(), WEIGHTS.to_numpy())
    np.testing.assert_allclose(estimate(bev.fit_potts, counts, weights=weights), expected)
    np.testing.assert_allclose(bev.PottsModel(2, 3).joint_mle(counts, weights), expected)


def test_fields_stay_with_their_colours():
    model, fields = bev.PottsModel(2, 3), pd.Series([0.5, -0.2, 0.0], COLOURS.columns)
    expected = model.logpmf(COLOURS.to_numpy(), 0.4, fields.to_numpy())
    np.testing.assert_allclose(model.logpmf(COLOURS, 0.4, fields.sort_values()), expected)


def test_a_distributions_sizes_stay_with_its_observed_counts():
    with pm.Model() as model:
        bev.CurieWeiss("red", SIZES[::-1], 0.4, 0.1, observed=COLOURS["red"])
        bev.CurieWeissPotts("all", SIZES[::-1], 3, 0.4, 0.1, observed=COLOURS)
    two_colours = np.column_stack([SIZES - COLOURS["red"], COLOURS["red"]])
    expected = bev.CurieWeissModel(2).logpmf(two_colours, 0.4, 0.1)
    expected += bev.PottsModel(2, 3).logpmf(COLOURS, 0.4, 0.1)
    assert model.logp().eval() == pytest.approx(expected.sum())


def test_labels_that_cannot_be_matched_are_refused():
    with pytest.raises(bev.InputError, match="weights has another index than counts"):
        bev.fit_potts(COLOURS, weights=WEIGHTS.set_axis(list("wxyz")))
