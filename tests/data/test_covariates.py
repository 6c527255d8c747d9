import arviz as az
import numpy as np
import pandas as pd
import pytest
from support import gev_sample
from trending_record import Y

import bayesev as bev


@pytest.fixture(scope="module")
def tree():
    years = pd.Series(range(1900, 2030), range(1900, 2030))[::-1]
    return bev.fit_gev(Y, location={"t": years}, below={16.0: range(1931, 1971)}, random_seed=1)


def test_gauged_and_censored_years_take_their_covariates_by_year(tree):
    censored = pd.DataFrame({"lower": -np.inf, "upper": 16.0}, range(1931, 1961))
    rows = pd.concat([pd.DataFrame({"lower": Y, "upper": Y}), censored])
    assert tree.posterior.equals(
        bev.fit_gev(rows, location={"t": rows.index}, random_seed=1).posterior
    )


@pytest.mark.slow
def test_a_saved_fit_is_reported_at_its_last_covariate(tree, tmp_path):
    tree.to_netcdf(tmp_path / "fit.nc")
    assert "t = 2000" in bev.report(
        az.from_netcdf(tmp_path / "fit.nc"), tmp_path / "a.html"
    ).read_text("utf-8")


def test_dated_peaks_take_the_covariates_of_their_water_years():
    rng, years = np.random.default_rng(1), np.arange(1951, 2011)
    soi = pd.Series(rng.normal(size=60), years)
    y = pd.Series(gev_sample(60, 0.1, 1) + 5 * soi.to_numpy(), years)
    dates = pd.to_datetime(years.astype(str)) + pd.to_timedelta(rng.integers(-90, 90, 60), "D")
    one, other = (
        bev.fit_gev(maxima, location={"soi": soi}, random_seed=1)
        for maxima in (y, y.set_axis(dates))
    )
    assert one.posterior["location_slope"].values == pytest.approx(
        other.posterior["location_slope"].values
    )
