"""Each tool's default GEV fit, behind one call.

A fit returns rows of (mu, tau, xi): one for a point estimate, or chains of draws.
"""

import numpy as np

SAMPLING_TIMES = {}  # of the last run of each NUTS, without its compilation


def bayesev(y):
    import bayesev as bev

    return (
        bev.fit_gev(y, suspects="keep", random_seed=1)["posterior"]
        .to_dataset()
        .to_dataarray()
        .values.T
    )


def bayesev_mle(y):
    import bayesev as bev

    found = bev.gev_mle(y, suspects="keep")
    return np.array([found.mu, found.tau, found.xi])


def scipy(y):
    from scipy import stats

    c, mu, tau = stats.genextreme.fit(y)
    return np.array([mu, tau, -c])


def xclim(y):
    import xarray as xr
    from xclim.compute.stats import fit

    y = np.asarray(y, dtype=float)
    array = xr.DataArray(y, dims=["time", "cell"][: y.ndim], attrs={"units": "1"})
    c, mu, tau = fit(array, "genextreme").transpose("dparams", ...).values
    return np.array([mu, tau, -c])


def pyextremes(y):
    import pandas as pd
    from pyextremes.models import get_model

    np.random.seed(1)  # noqa: NPY002  (its only source of randomness)
    series = pd.Series(y, pd.date_range("1900", periods=len(y), freq="YS"), dtype=float)
    # It keeps its warm-up, of which a fifth of the chain is ample.
    c, mu, tau = get_model("Emcee", series, "genextreme").trace[:, 100:].T
    return np.stack([mu, tau, -c], axis=-1)


def genextreme_nutpie(y):
    return genextreme(y, "nutpie")


def genextreme(y, sampler="pymc"):
    """It has no default priors, so these are wide ones on the data's own scale."""
    import pymc as pm
    from pymc_extras.distributions import GenExtreme

    low, middle, high = np.quantile(y, [0.25, 0.5, 0.75])
    with pm.Model():
        center, spread, data = (
            pm.Data("center", middle),
            pm.Data("spread", high - low),
            pm.Data("data", y),
        )
        mu, tau = pm.Normal("mu", center, 10 * spread), pm.HalfNormal("tau", 10 * spread)
        GenExtreme("y", mu=mu, sigma=tau, xi=pm.Normal("xi", 0, 1), observed=data)
        tree = pm.sample(nuts_sampler=sampler, chains=4, cores=1, random_seed=1, quiet=True)
    SAMPLING_TIMES[sampler] = tree.posterior.attrs["sampling_time"]
    return np.stack([tree.posterior[name].values.T for name in ("mu", "tau", "xi")], axis=-1)
