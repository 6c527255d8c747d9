import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner

import bayesev as bev
from bayesev.cli import main
from bayesev.data import grid_blocks as fields

VALUES = np.random.default_rng(1).gumbel(20, 2, (360, 3))
MONTHS = np.arange(360)
SPRINGS = xr.DataArray(
    VALUES.reshape(30, 12, 3)[:, 2:5].max(axis=1), {"year": np.arange(1950, 1980)}, ["year", "x"]
)
EDGES = np.r_[0, np.cumsum(np.tile([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31], 30))]
NOLEAP = {"units": "days since 0000-01-01", "calendar": "noleap"}


def monthly(times=EDGES[1:], attrs=NOLEAP | {"bounds": "time_bnds"}):
    data = xr.Dataset(
        {"v": (("time", "x"), VALUES, {"units": "K"})}, {"time": ("time", times, attrs)}
    )
    if "bounds" in attrs:
        data["time_bnds"] = ("time", "nb"), np.column_stack([EDGES[:-1], EDGES[1:]])
    return data


def grid(folder, *words, out="out.nc", **datasets):
    for name, data in datasets.items():
        data.to_netcdf(folder / f"{name}.nc")
    paths = [*(folder / f"{name}.nc" for name in datasets), *words, folder / out]
    return CliRunner().invoke(main, ["grid", *map(str, paths)], catch_exceptions=False)


def assert_fits(folder, expected):
    levels = xr.load_dataset(folder / "out.nc")["return_level"]
    np.testing.assert_allclose(levels, bev.fit_gev_grid(expected)["return_level"], 1e-5)


@pytest.mark.parametrize(
    "data",
    [
        monthly(),
        monthly(EDGES[:-1] + 15, NOLEAP),
        monthly(
            19500115.5 + MONTHS // 12 * 10_000 + MONTHS % 12 * 100, {"units": "day as %Y%m%d.%f"}
        ),
        monthly(1659 + (MONTHS + 0.5) / 12, {"units": "year A.D."}),
        monthly((2300 + MONTHS / 12).round(3), {}),
        monthly(MONTHS + 0.5, {"units": "months since 1950-01-01"}),
    ],
)
def test_every_encoding_of_months_gives_the_same_fit(data, tmp_path):
    assert grid(tmp_path, "--months=3,4,5", a=data).exit_code == 0
    assert_fits(tmp_path, SPRINGS)


def test_time_bounds_must_be_passed_with_an_array():
    data = xr.decode_cf(
        monthly(attrs=NOLEAP | {"bounds": "time_bnds", "units": "days since 1950-01-01"})
    )
    with pytest.raises(bev.InputError, match="bounds=dataset"):
        bev.block_maxima(data["v"])
    np.testing.assert_array_equal(
        bev.block_maxima(data["v"], months=[3, 4, 5], bounds=data["time_bnds"]), SPRINGS
    )


EARLY, LATE = monthly().isel(time=slice(100)), monthly().isel(time=slice(100, None))


@pytest.fixture
def small_slabs(monkeypatch):
    monkeypatch.setattr(fields, "_SLAB", 200)
    monkeypatch.setattr(fields, "_SLICE", 50)


@pytest.mark.usefixtures("small_slabs")
def test_several_files_are_joined_in_any_order(tmp_path):
    assert grid(tmp_path, "--months=3,4,5", b=LATE, a=EARLY).exit_code == 0
    assert_fits(tmp_path, SPRINGS)


def test_files_that_overlap_in_time_are_refused(tmp_path):
    assert "a.nc and b.nc both hold the years 0 to 8" in grid(tmp_path, a=EARLY, b=monthly()).stderr


def test_files_on_different_grids_are_refused(tmp_path):
    assert "another grid" in grid(tmp_path, a=EARLY, b=LATE.assign_coords(x=[5, 6, 7])).stderr


def test_an_input_named_last_is_not_overwritten(tmp_path):
    LATE.assign_coords(x=[5, 6, 7]).to_netcdf(tmp_path / "b.nc")
    assert "name an output last" in grid(tmp_path, a=EARLY, out="b.nc").stderr


@pytest.mark.usefixtures("small_slabs")
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_zarr_store_is_read(tmp_path):
    monthly().to_zarr(tmp_path / "a.zarr")
    assert grid(tmp_path, tmp_path / "a.zarr").exit_code == 0
    assert_fits(tmp_path, SPRINGS.copy(data=VALUES.reshape(30, 12, 3).max(axis=1)))


def test_a_long_undated_axis_needs_the_users_word(tmp_path):
    data = xr.Dataset({"v": (("time", "x"), np.random.default_rng(1).gumbel(size=(1001, 2)))})
    assert "--annual" in grid(tmp_path, a=data).stderr
    assert grid(tmp_path, "--annual", a=data).exit_code == 0


@pytest.mark.parametrize(
    ("bad", "attrs", "words"),
    [
        (30_000, {"valid_range": np.int16([-9000, 9000])}, []),
        (30_000, {"valid_max": np.float32(40)}, []),
        (-20_000, {"valid_min": np.int16(-9000)}, []),
        (-32_767, {}, []),
        (-20_000, {}, ["--missing=-20000"]),
        (-20_000, {}, ["--missing=-20"]),
    ],
)
def test_missing_values_are_recognised_in_packed_units(bad, attrs, words, tmp_path):
    packed = np.round((SPRINGS.values - 20) / 0.002).astype("int16")
    expected = SPRINGS.copy(data=20 + 0.002 * packed).where(np.arange(30)[:, None] != [7, 7, 7])
    packed[7] = bad
    data = xr.Dataset(
        {"v": (("year", "x"), packed, attrs | {"scale_factor": 0.002, "add_offset": 20.0})}
    )
    assert grid(tmp_path, *words, a=data).exit_code == 0
    assert_fits(tmp_path, expected)
    if not words:
        array = xr.load_dataset(tmp_path / "a.nc")["v"]
        assert list(bev.fit_gev_grid(array)["n"]) == [29] * 3
        assert list(bev.fit_gev_grid(array.where(expected > 0) + 273)["n"]) == [29] * 3


@pytest.fixture(scope="module")
def mapped():
    data = SPRINGS.assign_attrs(grid_mapping="crs").to_dataset(name="v")
    data = data.assign(
        crs=((), 0, {"grid_mapping_name": "latitude_longitude"}),
        edges=(("x", "nb"), np.ones((3, 2))),
    )
    data = data.assign_coords(x=("x", [1.0, 2, 3], {"bounds": "edges"}))
    data = data.assign_coords(edge=("x", [4.0, 5, 6]))
    return data


@pytest.fixture(scope="module")
def out(mapped, tmp_path_factory):
    grid(folder := tmp_path_factory.mktemp("mapped"), a=mapped)
    return xr.load_dataset(folder / "out.nc", decode_cf=False)


def test_the_output_keeps_the_grid_mapping_and_bounds(mapped, out):
    assert out["mu"].attrs["coordinates"] == "edge"
    assert (out["mu"].attrs["grid_mapping"], out["x"].attrs) == ("crs", {"bounds": "edges"})
    assert (out["crs"].attrs, out["edges"].shape) == (mapped["crs"].attrs, (3, 2))


def test_an_output_named_csv_is_a_table_of_cells(mapped, out, tmp_path):
    grid(tmp_path, a=mapped, out="out.csv")
    table = pd.read_csv(tmp_path / "out.csv", index_col="x")
    np.testing.assert_allclose(table["return_level_100_q0.5"], out["return_level"][0, 1])
    assert list(table["status_name"]) == ["good"] * 3
