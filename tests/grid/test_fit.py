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
    "xi_1.5": "unusual_shape",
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


@pytest.fixture(scope="module")
def awkward_result(awkward):
    return bev.fit_gev_grid(awkward, floor=-np.inf)


@pytest.mark.parametrize("name", [*HARD, "empty", "short", "infinite"])
def test_a_hard_cell_agrees_with_the_single_fit_or_says_why_not(name, awkward_result):
    cell = awkward_result.sel(case=name)
    meanings = cell["status"].attrs["flag_meanings"].split()
    assert meanings[cell["status"].item()] == STATUS.get(name, "good")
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
def test_censoring_and_priors_agree_with_the_single_fit(field, options):
    one = field[:, 0, 0]
    assert_agrees(bev.fit_gev_grid(one, quantiles=[0.005, 0.5, 0.9], **options), one, **options)


@pytest.fixture(scope="module")
def result(field):
    return bev.fit_gev_grid(field, periods=[10, 100], threads=1)


def test_the_result_keeps_the_dimensions_and_units(result):
    assert result["return_level"].dims == ("period", "quantile", "lat", "lon")
    assert (result["return_level"].attrs["units"], result["lat"].attrs["units"]) == (
        "K",
        "degrees_north",
    )


def test_chunks_change_nothing(field, result):
    lazy = bev.fit_gev_grid(field.chunk(year=13, lat=2), periods=[10, 100])
    assert lazy["xi"].chunks is not None
    xr.testing.assert_identical(lazy.compute(), result)


def test_threads_change_nothing(field, result):
    xr.testing.assert_identical(bev.fit_gev_grid(field, periods=[10, 100], threads=3), result)


def test_the_order_of_the_cells_changes_nothing(awkward):
    backwards = bev.fit_gev_grid(awkward[::-1])
    xr.testing.assert_identical(
        backwards.isel(case=slice(None, None, -1)), bev.fit_gev_grid(awkward)
    )


@pytest.mark.slow
def test_a_cluster_gives_the_same_result_and_saves_it(field, tmp_path):
    options = {"prior": lambda xi: 1 / (1 + xi * xi)}
    expected = bev.fit_gev_grid(field, **options)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster),
    ):
        lazy = bev.fit_gev_grid(field.chunk(lat=2), **options)
        xr.testing.assert_identical(lazy.compute(), expected)
        xr.testing.assert_equal(
            bev.load(bev.save(lazy, tmp_path / "maps.nc"))["xi"], expected["xi"]
        )


def test_an_unknown_dimension_is_refused_with_the_choices(field):
    with pytest.raises(ValueError, match="year, lat, lon"):
        bev.fit_gev_grid(field, "time")


def test_a_dataset_is_refused_with_its_variables(field):
    with pytest.raises(ValueError, match="choose one of tx"):
        bev.fit_gev_grid(field.to_dataset())


def test_pandas_integers_with_gaps_are_fitted_as_floats(port_pirie):
    y = pd.Series([*np.round(port_pirie * 100), None], dtype="Int64")
    result, expected = (
        bev.fit_gev_grid(each.to_xarray(), "index") for each in (y, y.astype(float))
    )
    assert result.equals(expected)
