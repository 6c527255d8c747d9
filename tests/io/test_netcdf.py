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
SPRINGS = xr.DataArray(VALUES.reshape(30, 12, 3)[:, 2:5].max(axis=1), dims=["year", "x"])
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
    found = xr.load_dataset(folder / "out.nc")["return_level"]
    np.testing.assert_allclose(found, bev.fit_gev_grid(expected)["return_level"], 1e-5)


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
def test_any_spelling_of_months(data, tmp_path):
    assert grid(tmp_path, "--months=3,4,5", a=data).exit_code == 0
    assert_fits(tmp_path, SPRINGS)


def test_bounds_in_python():
    data = xr.decode_cf(
        monthly(attrs=NOLEAP | {"bounds": "time_bnds", "units": "days since 1950-01-01"})
    )
    with pytest.raises(bev.InputError, match="bounds=dataset"):
        bev.block_maxima(data["v"])
    np.testing.assert_array_equal(
        bev.block_maxima(data["v"], months=[3, 4, 5], bounds=data["time_bnds"]), SPRINGS
    )


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_several_files_in_any_order_a_zarr_store_and_slabs(tmp_path, monkeypatch):
    data = monthly()
    early, late = data.isel(time=slice(100)), data.isel(time=slice(100, None))
    monkeypatch.setattr(fields, "_SLAB", 200)
    monkeypatch.setattr(fields, "_SLICE", 50)
    assert grid(tmp_path, "--months=3,4,5", b=late, a=early).exit_code == 0
    assert_fits(tmp_path, SPRINGS)
    assert "repeats 100 times" in grid(tmp_path, a=early, b=data).stderr
    assert "another grid" in grid(tmp_path, a=early, b=late.assign_coords(x=[5, 6, 7])).stderr
    assert "name an output last" in grid(tmp_path, a=early, out="b.nc").stderr
    data.to_zarr(tmp_path / "a.zarr")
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
def test_gaps_in_packed_units(bad, attrs, words, tmp_path):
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


def test_the_output_keeps_its_mapping_and_bounds_or_is_a_table(tmp_path):
    data = SPRINGS.assign_attrs(grid_mapping="crs").to_dataset(name="v")
    data = data.assign(
        crs=((), 0, {"grid_mapping_name": "latitude_longitude"}),
        edges=(("x", "nb"), np.ones((3, 2))),
    )
    data = data.assign_coords(x=("x", [1.0, 2, 3], {"bounds": "edges"}))
    data = data.assign_coords(edge=("x", [4.0, 5, 6]))
    grid(tmp_path, a=data)
    out = xr.load_dataset(tmp_path / "out.nc", decode_cf=False)
    assert out["mu"].attrs["coordinates"] == "edge"
    assert (out["mu"].attrs["grid_mapping"], out["x"].attrs) == ("crs", {"bounds": "edges"})
    assert (out["crs"].attrs, out["edges"].shape) == (data["crs"].attrs, (3, 2))
    grid(tmp_path, a=data, out="out.csv")
    table = pd.read_csv(tmp_path / "out.csv", index_col="x")
    np.testing.assert_allclose(table["return_level_100_q0.5"], out["return_level"][0, 1])
    assert list(table["status_name"]) == ["good"] * 3
