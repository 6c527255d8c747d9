import numpy as np
import pytest
import xarray as xr

import bayesev as bev

VALUES = np.random.default_rng(1).gumbel(20, 2, (30, 2))


def source(**attrs):
    coords = {"year": np.arange(1950, 1980), "site": ["b", "a"]}
    others = {"area": ("site", [1.0, 2.0]), "crs": ((), 0)}
    return xr.Dataset({"v": (("year", "site"), VALUES, attrs), **others}, coords)


def as_written(result, folder, **options):
    return xr.load_dataset(bev.save(result, folder / "out.nc", **options), decode_cf=False)


@pytest.fixture(scope="module")
def trend():
    return bev.fit_gev_grid(
        source()["v"], periods=[100, 2, 10], quantiles=[0.5, 0.9, 0.1], location="year"
    )


def test_periods_and_quantiles_are_written_in_order_with_their_values(trend, tmp_path):
    expected = trend["return_level"].sortby(["period", "quantile"])
    np.testing.assert_array_equal(as_written(trend, tmp_path)["return_level"], expected)


def test_no_text_is_named_after_its_dimension(trend, tmp_path):
    assert set(as_written(trend, tmp_path).indexes) == {"period", "quantile"}


def test_a_loaded_result_is_selected_by_its_labels(trend, tmp_path):
    labels = {"location_covariate": "year", "site": "a", "quantile": 0.5}
    loaded = bev.load(bev.save(trend, tmp_path / "out.nc"))
    assert loaded["location_slope"].sel(labels) == trend["location_slope"].sel(labels)


@pytest.mark.parametrize("way", ["from the file", "from its source", "saved again"])
def test_measures_and_mapping_are_referred_to_and_are_no_coordinates(way, tmp_path):
    data = source(cell_measures="area: area", grid_mapping="crs: site")
    data.to_netcdf(path := tmp_path / "in.nc")
    like = data if way == "from its source" else None
    result = bev.fit_gev_grid(bev.read_grid(path) if like is None else data["v"])
    if way == "saved again":
        result = bev.load(bev.save(result, tmp_path / "first.nc"))
    written = as_written(result, tmp_path, like=like)
    attrs = {"cell_measures": "area: area", "grid_mapping": "crs: site", "coordinates": "site_name"}
    assert attrs.items() <= written["mu"].attrs.items()
    assert {"area", "crs"} <= set(written)


def test_a_measure_in_another_file_is_declared_external(tmp_path):
    source(cell_measures="area: areacella").to_netcdf(path := tmp_path / "in.nc")
    written = as_written(bev.fit_gev_grid(bev.read_grid(path)), tmp_path, like=path)
    assert written.attrs["external_variables"] == "areacella"
