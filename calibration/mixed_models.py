"""Hierarchical models of the kinds that PyMC users write, with simulated data.

Where NUTS is unsound on a model as it is written, its reference is another parameterisation of
the same posterior, with the same names for the variables that the two share.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
from scipy import stats

import bayesev as bev


class Case(NamedTuple):
    build: Callable  # returns the model that refine is given
    build_reference: Callable | None = None  # by default the same model
    target_accept: float = 0.9
    sample: Callable = pm.sample


def effects(name, spread, size, centred):
    """Normal effects with mean zero, under the same name in either form."""
    if centred:
        return pm.Normal(name, 0, spread, shape=size)
    return pm.Deterministic(name, spread * pm.Normal(f"{name}_standard", shape=size))


def generalized_linear(family, groups, rows_per_group, centred):
    """A logistic or Poisson regression with varying intercepts."""
    rng = np.random.default_rng(groups)
    group = np.arange(groups).repeat(rows_per_group)
    x = rng.normal(size=len(group))
    truth = 0.5 * x + rng.normal(0.3, 1.0 if family == "logistic" else 0.6, groups)[group]
    with pm.Model() as model:
        effect = effects("effect", pm.HalfNormal("spread", 1.5), groups, centred)
        predictor = pm.Normal("intercept", 0, 2.5) + pm.Normal("slope", 0, 2.5) * x + effect[group]
        if family == "logistic":
            pm.Bernoulli("y", logit_p=predictor, observed=rng.logistic(truth) > 0)
        else:
            pm.Poisson("y", pt.exp(predictor), observed=rng.poisson(np.exp(truth)))
    return model


def correlated_slopes():
    rng, groups = np.random.default_rng(1), 50
    group = np.arange(groups).repeat(8)
    x = rng.normal(size=len(group))
    truth = rng.multivariate_normal([1, 0.5], [[1, 0.25], [0.25, 0.25]], groups)[group]
    y = rng.normal(truth[:, 0] + truth[:, 1] * x)
    with pm.Model() as model:
        cholesky, _, _ = pm.LKJCholeskyCov("covariance", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        effect = pm.Deterministic("effect", pm.Normal("standard", shape=(groups, 2)) @ cholesky.T)
        coefficients = (pm.Normal("mean", 0, 5, shape=2) + effect)[group]
        predictor = coefficients[:, 0] + coefficients[:, 1] * x
        pm.Normal("y", predictor, pm.HalfNormal("sigma", 2), observed=y)
    return model


def radon(centred):
    """Like the Minnesota survey: 919 houses in 85 counties, some of which have only one."""
    rng, counties = np.random.default_rng(2), 85
    shares = rng.dirichlet(np.full(counties, 0.6))
    county = np.r_[np.arange(counties), rng.choice(counties, 919 - counties, p=shares)]
    floor = 1.0 * (rng.random(len(county)) < 0.17)
    intercepts, slopes = rng.normal([[1.5], [-0.65]], [[0.32], [0.25]], (2, counties))
    y = rng.normal(intercepts[county] + slopes[county] * floor, 0.72)
    with pm.Model() as model:
        intercept, slope = (
            pm.Normal(name, 0, 5)
            + effects(f"{name}_effect", pm.Exponential(f"{name}_spread", 1), counties, centred)
            for name in ("intercept", "slope")
        )
        predictor = intercept[county] + slope[county] * floor
        pm.Normal("y", predictor, pm.Exponential("sigma", 1), observed=y)
    return model


def latent_gp():
    rng, x = np.random.default_rng(3), np.linspace(-10, 10, 11)
    counts = rng.poisson(np.exp(2 + 1.5 * np.sin(x / 3)))
    with pm.Model() as model:
        length, amplitude = pm.Gamma("length", 25, 4), pm.HalfNormal("amplitude", 2)
        gp = pm.gp.Latent(cov_func=amplitude**2 * pm.gp.cov.ExpQuad(1, length))
        pm.Poisson("y", pt.exp(gp.prior("f", x[:, None])), observed=counts)
    return model


def hsgp():
    rng, x = np.random.default_rng(4), np.linspace(0, 10, 100)
    y = rng.normal(np.sin(x) + 0.4 * np.cos(2.5 * x), 0.5)
    with pm.Model() as model:
        length, amplitude = pm.InverseGamma("length", 5, 7), pm.HalfNormal("amplitude", 1.5)
        gp = pm.gp.HSGP(m=[25], c=1.5, cov_func=amplitude**2 * pm.gp.cov.Matern52(1, length))
        pm.Normal("y", gp.prior("f", x[:, None]), pm.HalfNormal("sigma"), observed=y)
    return model


def horseshoe(whitened=False):
    """Three of ten coefficients are not zero.

    NUTS diverges in both the centred and the non-centred form. The whitened form scales the
    coefficients by their normal posterior given the scales, which leaves no funnel.
    """
    rng, columns = np.random.default_rng(5), 10
    x = rng.normal(size=(60, columns))
    y = rng.normal(x[:, :3] @ [2, -1, 0.4])
    with pm.Model() as model:
        sigma = pm.HalfNormal("sigma", 2)
        scale = pm.HalfCauchy("global_scale", 0.5) * pm.HalfCauchy("local_scale", 1, shape=columns)
        if whitened:
            design = x * scale / sigma
            lower = pt.linalg.cholesky(np.eye(columns) + design.T @ design)
            shift = pt.linalg.solve_triangular(lower, design.T @ y / sigma, lower=True)
            standard = pt.linalg.solve_triangular(lower.T, shift + pm.Flat("white", shape=columns))
            log_jacobian = -pt.log(pt.diag(lower)).sum()
            pm.Potential("prior", pm.logp(pm.Normal.dist(), standard).sum() + log_jacobian)
        else:
            standard = pm.Normal("standard", shape=columns)
        pm.Normal("y", x @ pm.Deterministic("coefficient", scale * standard), sigma, observed=y)
    return model


def gev_sites(shared_xi):
    """Thirty annual maxima at each of eight sites."""
    rng, sites = np.random.default_rng(6), 8
    true_xi = 0.1 if shared_xi else rng.normal(0.1, 0.08, sites)
    y = stats.genextreme.rvs(-true_xi, rng.normal(30, 4, sites), 6, (30, sites), random_state=rng)
    with pm.Model() as model:
        mu_mean, mu_spread = pm.Normal("mu_mean", 30, 15), pm.HalfNormal("mu_spread", 8)
        mu = pm.Normal("mu", mu_mean, mu_spread, shape=sites)
        xi = pm.Normal("xi_mean", 0, 0.25)
        if not shared_xi:
            xi = xi + effects("xi_effect", pm.HalfNormal("xi_spread", 0.1), sites, centred=False)
        bev.GEV("y", mu=mu, tau=pm.HalfNormal("tau", 10), xi=xi, observed=y)
    return model


def bambi_crossed():
    import bambi

    rng = np.random.default_rng(7)
    subject, item, x = rng.integers(20, size=240), rng.integers(8, size=240), rng.normal(3, 1, 240)
    y = rng.normal(1 + x / 2 + rng.normal(0, 0.7, 20)[subject] + rng.normal(0, 0.3, 8)[item])
    table = pd.DataFrame({"y": y, "x": x, "subject": subject.astype(str), "item": item.astype(str)})
    model = bambi.Model("y ~ x + (1|subject) + (1|item)", table)
    model.build()
    return model


def sample_bambi(model, nuts_sampler, **options):
    return model.fit(inference_method=nuts_sampler, **options)


def named_dims(centred):
    """Effects of sites and of years, written with `pymc.dims`."""
    rng = np.random.default_rng(8)
    y = rng.normal(2 + rng.normal(0, 1, (12, 1)) + rng.normal(0, 0.3, 6))
    with pm.Model(coords={"site": range(12), "year": range(6)}) as model:
        mean = pmd.Normal("intercept", 0, 5)
        for dim in "site", "year":
            name, spread = f"{dim}_effect", pmd.HalfNormal(f"{dim}_spread", 2)
            if centred:
                mean = mean + pmd.Normal(name, 0, spread, dims=(dim,))
            else:
                standard = pmd.Normal(f"{name}_standard", 0, 1, dims=(dim,))
                mean = mean + pmd.Deterministic(name, spread * standard)
        observed = pmd.as_xtensor(y, dims=("site", "year"))
        pmd.Normal("y", mean, pmd.HalfNormal("sigma", 2), observed=observed)
    return model


def either_form(build, *arguments, centred, target_accept=0.9):
    """A case in the given form, whose reference is non-centred."""
    return Case(
        partial(build, *arguments, centred=centred),
        partial(build, *arguments, centred=False),
        target_accept,
    )


CASES = {
    "logistic-20": either_form(generalized_linear, "logistic", 20, 10, centred=True),
    "logistic-200": either_form(generalized_linear, "logistic", 200, 5, centred=False),
    "logistic-2000": either_form(generalized_linear, "logistic", 2000, 4, centred=True),
    "poisson-20": either_form(generalized_linear, "poisson", 20, 3, centred=False),
    "poisson-200": either_form(generalized_linear, "poisson", 200, 3, centred=True),
    "poisson-2000": either_form(generalized_linear, "poisson", 2000, 3, centred=False),
    "correlated-slopes": Case(correlated_slopes),
    "radon": either_form(radon, centred=True, target_accept=0.95),
    "latent-gp": Case(latent_gp, target_accept=0.99),
    "hsgp": Case(hsgp, target_accept=0.99),
    "horseshoe": Case(horseshoe, partial(horseshoe, whitened=True), 0.95),
    "gev-shared-xi": Case(partial(gev_sites, True), target_accept=0.95, sample=bev.sample),
    "gev-varying-xi": Case(partial(gev_sites, False), target_accept=0.95, sample=bev.sample),
    "bambi-crossed": Case(bambi_crossed, target_accept=0.99, sample=sample_bambi),
    "named-dims": either_form(named_dims, centred=True, target_accept=0.99),
}
