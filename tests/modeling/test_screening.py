import numpy as np
import pymc as pm
import pytest
import xarray as xr
from entry_points import Y
from support import no_warnings

import bayesev as bev


def test_a_regression_is_screened_by_its_residuals_and_covariates():
    years = Y.index.to_numpy()
    y, index = Y + 30 * (years - 1960), np.sin(years)
    bev.gev_model(y, location={"year": years})
    with pytest.raises(bev.SuspectValuesError, match="in 1990"):
        bev.gev_model(y.mask(years == 1990, y[1970]), location={"year": years})
    for name, column in [
        ("index", np.where(years == 1975, -99.9, index)),
        ("year", np.where(years == 1975, 19750, years)),
    ]:
        location = {"year": years, "index": index} | {name: column}
        with pytest.raises(bev.SuspectValuesError, match=f"covariate '{name}' has .* in 1975"):
            bev.gev_model(y, location=location)
        with no_warnings():
            assert len(bev.gev_model(y, location=location, suspects="drop").coords["block"]) == 39
    spread = np.exp(0.1 * (years - 1980))
    bev.gev_model(10 + (Y - 10) * spread, scale={"year": years})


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


def test_a_regression_sees_a_ceiling_and_joins_covariates_by_year(port_pirie):
    y = xr.DataArray(np.asarray(port_pirie), {"year": np.arange(1923, 1988)})
    with pytest.warns(bev.BayesevWarning, match="saturated"):
        bev.gev_model(y.clip(max=4.1), location={"year": y.year})
    model = bev.gev_model(y, location={"year": y.year[::-1]})
    np.testing.assert_array_equal(model["location_values"].get_value()[:, 0], y.year)
