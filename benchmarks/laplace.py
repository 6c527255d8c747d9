"""The whole normality check beside the sampling that it follows, compilation aside for both."""

import time

import numpy as np
import pymc as pm
from scipy import stats
from timing import print_table

import bayesev as bev
from bayesev.modeling.density import Density
from bayesev.modeling.laplace import approximate
from bayesev.normality import energy


def gev():
    return bev.gev_model(stats.genextreme.rvs(-0.2, 10, 2, size=100, random_state=1))


def logistic():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(2000, 200)) / 10
    y = rng.random(2000) < stats.logistic.cdf(x @ rng.normal(size=200))
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=x @ pm.Normal("b", shape=200), observed=y)
    return model


def check(tree, density):
    energy._null.cache_clear()  # as on a first call
    start = time.perf_counter()
    tree["laplace"] = approximate(density, 0)
    result = bev.check_normality(tree)
    headline = time.perf_counter() - start
    result.figures()
    return headline, time.perf_counter() - start


rows = []
for build in (gev, logistic):
    for sampler in ("pymc", "nutpie"):
        model = build()
        tree = pm.sample(
            model=model, chains=4, cores=1, nuts_sampler=sampler, random_seed=1, quiet=True
        )
        density = Density(model, tree["posterior"].to_dataset(), "unconstrained")
        check(tree, density)  # compiles
        sampling, times = tree.posterior.attrs["sampling_time"], check(tree, density)
        rows.append(
            [
                len(density.names),
                sampler,
                f"{sampling:.2f}",
                *(f"{t / sampling:.2f}" for t in times),
            ]
        )
print_table(
    [
        "Parameters",
        "NUTS",
        "Sampling (s)",
        "Check over sampling",
        "With the energy tests and Pareto k",
    ],
    rows,
)
