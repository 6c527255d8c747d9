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


@pytest.mark.parametrize("minima", [False, True])
def test_an_event_year_outside_the_record_is_refused(field, minima):
    field = (100 - field if minima else field)[:, :, :2]
    with pytest.raises(bev.InputError, match="event's year, 1066"):
        bev.fit_gev_grid(
            field,
            location={"g": WARMING},
            versus={"g": WARMING[1970]},
            event_year=1066,
            minima=minima,
        )


VERSUS_1970 = {"location": {"anomaly_c": WARMING}, "versus": {"anomaly_c": WARMING[1970]}}


@pytest.fixture(scope="module")
def result(field):
    return bev.fit_gev_grid(field, **VERSUS_1970)


@pytest.fixture(scope="module")
def outputs(field, tmp_path_factory):
    """The folder in which the command has written the same result and its page."""
    folder = tmp_path_factory.mktemp("outputs")
    field.to_netcdf(folder / "in.nc")
    files = folder / "in.nc", folder / "out.nc", "--out", folder / "maps.html"
    assert (
        run(
            "grid", *files, *PHOENIX[3:], "--location", "anomaly_c", "--versus", "year=1970"
        ).exit_code
        == 0
    )
    return folder


def test_chunks_change_nothing(field, result):
    lazy = bev.fit_gev_grid(field.chunk(year=7, lon=1), **VERSUS_1970)
    assert lazy["location_slope"].chunks
    assert lazy.compute().identical(result)


@pytest.mark.slow
def test_the_command_agrees_with_the_library(outputs, result):
    saved = xr.load_dataset(outputs / "out.nc")
    np.testing.assert_allclose(saved["intensity_change"], result["intensity_change"], 1e-6)


@pytest.mark.slow
def test_the_page_counts_the_cells_and_gives_the_range_of_levels(outputs, result):
    page = (outputs / "maps.html").read_text("utf-8")
    levels = result["return_level"].sel(quantile=0.5)
    assert "5 of 6 cells have results" in page
    ends = re.search(r"100-year level varies between cells, from (\S+) to (\S+) mm", page).groups()
    np.testing.assert_allclose(np.array(ends, float), [levels.min(), levels.max()], atol=0.05)


def test_a_saved_grid_names_the_climate_that_it_compares_with(outputs):
    assert "the climate of 1970" in " ".join(run("report", outputs / "out.nc").stdout.split())


def test_the_probability_ratio_is_mapped(result):
    assert "100-year probability ratio" in [ax.get_title() for ax in bev.plot_grid(result).axes]
