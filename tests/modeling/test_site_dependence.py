import numpy as np
import pymc as pm
import pytest
import xarray as xr
from networks import network

import bayesev as bev
from bayesev.modeling.rows import dependence_notes

pytestmark = pytest.mark.filterwarnings(
    "ignore:At .* The values (rise|fall)", "ignore:There is a trend"
)


@pytest.mark.parametrize("layout", ["wide", "transposed", "long", "gaps"])
@pytest.mark.parametrize("shared", [0.0, 0.6])
@pytest.mark.filterwarnings("ignore:Data in y")
def test_a_users_hierarchy_hears_of_dependent_sites(layout, shared):
    y = network(7, 8, shared=shared).to_numpy(copy=True)
    site, year = np.tile(np.arange(8), 40), np.repeat(np.arange(40), 8)
    order = np.random.default_rng(0).permutation(320)
    y[::9, 2] = np.nan if layout == "gaps" else y[::9, 2]
    with pm.Model() as model:
        mu, xi = pm.Normal("mu", 30, 1, shape=8), pm.Normal("xi", 0.1, 0.01)
        if layout == "long":
            pm.Data("year", year[order])
            bev.GEV("y", mu=mu[site[order]], tau=8, xi=xi, observed=y.ravel()[order])
        elif layout == "transposed":
            bev.GEV("y", mu=mu[:, None], tau=8, xi=xi, observed=y.T)
        else:
            bev.GEV("y", mu=mu, tau=8, xi=xi, observed=y)
        draws = pm.sample_prior_predictive(20, random_seed=1)["prior"]
    notes = dependence_notes(model, xr.DataTree(children={"posterior": draws}))
    assert [1.5 < note.fields["shape_factor"] < 2.7 for note in notes] == [True] * bool(shared)
