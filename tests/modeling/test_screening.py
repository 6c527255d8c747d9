import numpy as np
import pymc as pm
import pytest
import xarray as xr
from entry_points import Y
from support import no_warnings

import bayesev as bev

YEARS = Y.index.to_numpy()
STEEP = Y + 30 * (YEARS - 1960)


def test_a_steep_trend_in_the_location_makes_no_suspects():
    assert len(bev.gev_model(STEEP, location={"year": YEARS}).coords["block"]) == 40


def test_a_steep_trend_in_the_scale_makes_no_suspects():
    y = 10 + (Y - 10) * np.exp(0.1 * (YEARS - 1980))
    assert len(bev.gev_model(y, scale={"year": YEARS}).coords["block"]) == 40


def test_a_regression_is_screened_by_its_residuals():
    with pytest.raises(bev.SuspectValuesError, match="in 1990"):
        bev.gev_model(STEEP.mask(YEARS == 1990, STEEP[1970]), location={"year": YEARS})


@pytest.mark.parametrize(("name", "wrong"), [("index", -99.9), ("year", 19750)])
def test_an_implausible_covariate_stops_the_fit_unless_dropped(name, wrong):
    location = {"year": YEARS, "index": np.sin(YEARS)}
    location[name] = np.where(YEARS == 1975, wrong, location[name])
    with pytest.raises(bev.SuspectValuesError, match=f"covariate '{name}' has .* in 1975"):
        bev.gev_model(STEEP, location=location)
    with no_warnings():
        assert len(bev.gev_model(STEEP, location=location, suspects="drop").coords["block"]) == 39


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize("wrapper", ["missing", pm.Censored, pm.Truncated])
def test_a_wrapped_gev_is_screened(port_pirie, wrapper):
    y = np.r_[9999, np.maximum(port_pirie, 3.7)]
    with pm.Model():
        parameters = pm.Normal("mu", 4), pm.HalfNormal("tau"), pm.Normal("xi", 0, 0.2)
        if wrapper == "missing":
            bev.GEV("y", *parameters, observed=np.r_[np.nan, y])
        else:
            wrapper("y", bev.GEV.dist(*parameters), lower=3.7, upper=None, observed=y)
        with pytest.raises(bev.SuspectValuesError, match="9999"):
            bev.sample()


def test_a_regression_sees_a_saturated_gauge(port_pirie):
    y = xr.DataArray(np.asarray(port_pirie), {"year": np.arange(1923, 1988)})
    with pytest.warns(bev.BayesevWarning, match="saturated"):
        bev.gev_model(y.clip(max=4.1), location={"year": y.year})


def test_a_regression_joins_covariates_by_year(port_pirie):
    y = xr.DataArray(np.asarray(port_pirie), {"year": np.arange(1923, 1988)})
    model = bev.gev_model(y, location={"year": y.year[::-1]})
    np.testing.assert_array_equal(model["location_values"].get_value()[:, 0], y.year)
