import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.distributed import Client, LocalCluster
from support import Z, assert_quantiles, gev_sample, reference

import bayesev as bev

HARD = {case["name"]: case["values"] for case in reference("gev_hard_cases")["cases"]}
HARD["coded"] = [*HARD["control_mm"], 9999, 9999]
STATUS = {
    "giant_outlier": "suspect_values",
    "missing_code_low": "suspect_values",
    "low_outliers": "suspect_values",
    "many_zeros": "ties_censored",
    "constant": "constant",
    "n5_no_mle": "no_mle",
    "empty": "empty",
    "coded": "suspect_values",
    "short": "too_few_distinct_values",
    "infinite": "infinite_value",
}


@pytest.fixture(scope="module")
def awkward():
    rows = HARD | {"empty": [], "short": [1, 2, 3], "infinite": [1, 2, 3, 4, np.inf]}
    values = [np.r_[np.full(100 - len(row), np.nan), row] for row in rows.values()]
    return xr.DataArray(values, {"case": list(rows)}, ("case", "year"), attrs={"units": "mm"})


@pytest.fixture(scope="module")
def field():
    coords = {
        "year": np.arange(40),
        "lat": ("lat", np.arange(7.0), {"units": "degrees_north"}),
        "lon": np.arange(11),
    }
    return xr.DataArray(
        gev_sample((40, 7, 11), -0.1, 1).astype("float32"), coords, name="tx", attrs={"units": "K"}
    )


def assert_agrees(cell, values, **options):
    with warnings.catch_warnings(action="ignore", category=bev.BayesevWarning):
        tree = bev.fit_gev(values, draws=10_000, random_seed=1, **options)
    draws = {**tree.posterior.data_vars, "return_level": bev.return_level(tree, 100)}
    for name, each in draws.items():
        # The lattice does no worse than 4,000 independent draws.
        assert_quantiles(
            each, cell[name].values.ravel(), 4000, probabilities=cell["quantile"].values
        )
    if "laplace" in tree.children:
        np.testing.assert_allclose(
            [cell.mu_mle, cell.tau_mle, cell.xi_mle], tree.laplace["mean"], 1e-7, 1e-12
        )
        check = bev.check_normality(tree)
        assert cell.tv_distance.item() == pytest.approx(
            check.tv_distance, abs=3 * Z * check.tv_mcse
        )


def test_hard_cells_agree_with_the_single_fit_or_say_why_not(awkward):
    result = bev.fit_gev_grid(awkward, floor=-np.inf)
    meanings = result["status"].attrs["flag_meanings"].split()
    for name in awkward["case"].values:
        cell = result.sel(case=name)
        assert meanings[cell["status"].item()] == STATUS.get(name, "good"), name
        if 1 <= cell["status"] <= 7:
            assert cell.drop_vars(["n", "status"]).to_dataarray().isnull().all()
        else:
            assert cell["n"] == len(HARD[name])
            assert_agrees(cell, HARD[name])


@pytest.mark.parametrize(
    "options",
    [
        {"censor_below": 9.5, "prior": "beta"},
        {"minima": True, "censor_above": 13.0, "prior": lambda xi: np.exp(-xi * xi)},
    ],
)
def test_options(field, options):
    one = field[:, 0, 0]
    assert_agrees(bev.fit_gev_grid(one, quantiles=[0.005, 0.5, 0.9], **options), one, **options)


def test_chunks_threads_and_neighbours_change_nothing(field, awkward):
    result = bev.fit_gev_grid(field, periods=[10, 100], threads=1)
    assert result["return_level"].dims == ("period", "quantile", "lat", "lon")
    assert (result["return_level"].attrs["units"], result["lat"].attrs["units"]) == (
        "K",
        "degrees_north",
    )
    lazy = bev.fit_gev_grid(field.chunk(year=13, lat=2), periods=[10, 100])
    assert lazy["xi"].chunks is not None
    xr.testing.assert_identical(lazy.compute(), result)
    xr.testing.assert_identical(bev.fit_gev_grid(field, periods=[10, 100], threads=3), result)
    xr.testing.assert_identical(
        bev.fit_gev_grid(awkward[::-1]).isel(case=slice(None, None, -1)), bev.fit_gev_grid(awkward)
    )


def test_on_a_cluster(field):
    options = {"prior": lambda xi: 1 / (1 + xi * xi)}
    expected = bev.fit_gev_grid(field, **options)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster),
    ):
        xr.testing.assert_identical(
            bev.fit_gev_grid(field.chunk(lat=2), **options).compute(), expected
        )


def test_what_is_absent_is_listed(field):
    with pytest.raises(ValueError, match="year, lat, lon"):
        bev.fit_gev_grid(field, "time")
    with pytest.raises(ValueError, match="choose one of tx"):
        bev.fit_gev_grid(field.to_dataset())


def test_pandas_integers_with_gaps(port_pirie):
    y = pd.Series([*np.round(port_pirie * 100), None], dtype="Int64")
    found, expected = (bev.fit_gev_grid(each.to_xarray(), "index") for each in (y, y.astype(float)))
    assert found.equals(expected)
