import re

import numpy as np
import pytest
import xarray as xr
from commands import run
from support import TAILS, assert_quantiles, gev_sample, no_warnings
from warming import PHOENIX, WARMING

import bayesev as bev

YEARS = np.arange(1964, 2024)
CLIMATES = {"at": {"g": 1.2}, "versus": {"g": 0.0}}


@pytest.fixture(scope="module")
def field():
    values = (
        gev_sample((60, 2, 3), -0.1, 1) * np.exp(0.2 * WARMING[YEARS].to_numpy())[:, None, None]
    )
    values[:, 0, 1], values[:25, 1, 1], values[7, 1, 2] = values[:, 0, 1].round(), np.nan, -999
    coords = {"year": YEARS, "lat": [1.0, 2], "lon": [4.0, 5, 6]}
    return xr.DataArray(values, coords, name="rain", attrs={"units": "mm"})


@pytest.mark.parametrize("part", ["location", "proportional", "scale"])
def test_cells_agree_with_single_fits(field, part):
    result = bev.fit_gev_grid(field, "year", [50], **{part: {"g": WARMING}}, **CLIMATES)
    assert result["status"].sel(lat=2, lon=6) == 7
    for where in ({"lat": 1, "lon": 4}, {"lat": 1, "lon": 5}, {"lat": 2, "lon": 5}):
        with no_warnings():
            tree = bev.fit_gev(field.sel(where), random_seed=1, **{part: {"g": WARMING}})
        ratio = bev.probability_ratio(tree, period=50, **CLIMATES)
        expected = {
            "return_level": ratio["level"],
            "probability_ratio": ratio,
            "xi": tree.posterior["xi"],
        }
        expected |= {name: ratio[name] for name in ("intensity_change", "percent_change")}
        for name, draws in (expected | {f"{part}_slope": tree.posterior[f"{part}_slope"]}).items():
            ends = result[name].sel(where).values.ravel()
            assert_quantiles(draws, ends[ends < np.inf], 1500, probabilities=TAILS[ends < np.inf])


@pytest.mark.parametrize("minima", [False, True])
def test_each_cell_attributes_its_own_event(field, minima):
    field, year, then = (
        (100 - field if minima else field)[:, :, :2],
        YEARS[20],
        {"g": WARMING[1970]},
    )
    options = {"location": {"g": WARMING}, "minima": minima}
    result = bev.fit_gev_grid(field, versus=then, event_year=year, **options)
    with no_warnings():
        tree = bev.fit_gev(field[:, 0, 0], random_seed=1, **options)
    ratio = bev.probability_ratio(tree, float(field[20, 0, 0]), {"g": WARMING[year]}, then)
    expected = 1 / ratio["probability"], ratio, ratio["intensity_change"]
    for name, draws in zip(("event_period", "event_ratio", "event_change"), expected):
        assert_quantiles(draws, result[name].values[:, 0, 0], 1500)
    assert result["event_ratio"][:, 1, 1].isnull().all()  # it has no value for that year
    with pytest.raises(bev.InputError, match="event's year, 1066"):
        bev.fit_gev_grid(field, versus=then, event_year=1066, **options)


def test_chunks_change_nothing_and_the_command_maps_it(field, tmp_path):
    options = {"location": {"anomaly_c": WARMING}, "versus": {"anomaly_c": WARMING[1970]}}
    result, lazy = (
        bev.fit_gev_grid(each, **options) for each in (field, field.chunk(year=7, lon=1))
    )
    assert lazy["location_slope"].chunks
    assert lazy.compute().identical(result)
    field.to_netcdf(tmp_path / "in.nc")
    files = tmp_path / "in.nc", tmp_path / "out.nc", "--out", tmp_path / "maps.html"
    assert run("grid", *files, *PHOENIX[3:], "--versus", "year=1970").exit_code == 0
    np.testing.assert_allclose(
        xr.load_dataset(files[1])["intensity_change"], result["intensity_change"], 1e-6
    )
    page, levels = files[3].read_text("utf-8"), result["return_level"].sel(quantile=0.5)
    assert "5 of 6 cells have results" in page
    ends = re.search(r"100-year level varies between cells, from (\S+) to (\S+) mm", page).groups()
    np.testing.assert_allclose(np.array(ends, float), [levels.min(), levels.max()], atol=0.05)
    assert "the climate of 1970" in " ".join(run("report", files[1]).stdout.split())
    assert "100-year probability ratio" in [ax.get_title() for ax in bev.plot_grid(result).axes]
