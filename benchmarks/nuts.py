"""Divergences and effective draws a second: `bev.sample` beside GenExtreme under `pm.sample`.

Both get the same priors, data, seed and sampler, at their own default settings.
"""

import arviz as az
import numpy as np
import pymc as pm
from pymc_extras.distributions import GenExtreme
from scipy import stats
from timing import print_table

import bayesev as bev

SETTINGS = {"chains": 4, "cores": 1, "random_seed": 1, "quiet": True}
TIME = np.linspace(-1, 1, 50)[:, None]


def one_series(observe, shape):
    y = stats.genextreme.rvs(-shape, 10, 2, size=50, random_state=1)
    # GenExtreme allows no xi beyond 1, so it cannot reach the last of these records' posterior.
    observe(pm.Normal("mu", 10, 10), pm.HalfNormal("tau", 10), pm.Normal("xi", 0, 0.5), y)


def sites(observe, hierarchical):
    shapes = np.linspace(-0.3, -0.1, 8) if hierarchical else -0.2
    y = stats.genextreme.rvs(-shapes, 10 + np.arange(8) + TIME, 2, size=(50, 8), random_state=1)
    mu = pm.Normal("mu", y.mean(axis=0), 10) + pm.Normal("slope", 0, 3) * TIME
    if hierarchical:
        xi = pm.Normal(
            "xi",
            pm.Normal("mean", 0, 0.3),
            pm.HalfNormal("spread", 0.2),
            shape=8,
            initval=np.zeros(8),
        )
    else:
        xi = pm.Normal("xi", 0, 0.3)
    observe(mu, pm.HalfNormal("tau", 5, shape=8), xi, y)


def ours(mu, tau, xi, y):
    bev.GEV("y", mu, tau, xi, observed=y)


def peer(mu, tau, xi, y):
    GenExtreme("y", mu=mu, sigma=tau, xi=xi, observed=y)


def measure(build, option, observe, sample, sampler):
    with pm.Model():
        build(observe, option)
        tree = sample(nuts_sampler=sampler, **SETTINGS)
    size = min(float(values.min()) for values in az.ess(tree).data_vars.values())
    return int(tree.sample_stats["diverging"].sum()), size / tree.posterior.attrs["sampling_time"]


def main():
    cases = {f"one series, xi = {xi}": (one_series, xi) for xi in (-0.45, -0.2, 0.0, 0.5, 1.5)}
    cases |= {"8 sites, a trend, one xi": (sites, False), "8 sites, hierarchical xi": (sites, True)}
    rows = []
    for name, case in cases.items():
        for sampler in ("nutpie", "pymc"):
            diverged, rate = measure(*case, ours, bev.sample, sampler)
            peer_diverged, peer_rate = measure(*case, peer, pm.sample, sampler)
            rows.append(
                [name, sampler, diverged, peer_diverged, f"{rate:,.0f}", f"{rate / peer_rate:.1f}"]
            )
    header = ["Model", "NUTS", "Divergences in 4,000", "GenExtreme's", "Effective draws a second"]
    print_table([*header, "Over GenExtreme's"], rows)


if __name__ == "__main__":
    main()
