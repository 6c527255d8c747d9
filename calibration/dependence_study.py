"""A user's own model of 20 sites: its adjusted intervals' coverage, and its residuals' tests."""

import argparse
import warnings

import networks
import numpy as np
import nutpie
import pymc as pm
from timing import print_table

import bayesev as bev
from bayesev.analysis.lookup import find_rows
from bayesev.modeling.graphs import Draft
from bayesev.modeling.support import rewrite
from bayesev.modeling.support.rewrite import default_start

SITES, TIME = 20, np.linspace(-1, 1, 40)[:, None]
SLOPE, XI = 1.0, 0.1
# The dependence (logistic max-stable, with none at 1), and a curve that the model leaves out.
SETTINGS = [(1.0, 0.0), (0.7, 0.0), (0.4, 0.0), (1.0, 1.5)]


def simulate(alpha, curve, rng):
    gumbel = networks.logistic(alpha)(range(SITES), len(TIME), rng)
    location = rng.normal(30, 3, SITES) + SLOPE * TIME + curve * TIME**2
    return location + 2 * np.expm1(XI * gumbel) / XI


def build():
    """Return the model, and the copy of it that `bev.sample` would run, compiled once for all."""
    with pm.Model(coords={"year": range(len(TIME)), "site": range(SITES)}) as model:
        mu = pm.Normal("base", 30, 5, dims="site") + pm.Normal("slope", 0, 5) * TIME
        y = pm.Data("data", simulate(1, 0, np.random.default_rng(0)))
        tau, xi = pm.HalfNormal("tau", 5), pm.Normal("xi", 0, 0.3)
        bev.GEV("y", mu, tau, xi, observed=y, dims=("year", "site"))
    draft = Draft(model, default_start(model, None))
    rewrite.confine_all(draft, set())
    return model, nutpie.compile_pymc_model(draft.build())


def one_region(model, compiled, y, rng):
    pm.set_data({"data": y}, model)
    settings = {"draws": 800, "tune": 300, "chains": 1, "progress_bar": False}
    tree = nutpie.sample(compiled.with_data(data=y), seed=rng.integers(2**32), **settings)
    tree = tree.match("posterior")
    wider = bev.adjust_for_dependence(tree, model, cluster="year", random_seed=rng)
    rows, found = find_rows(tree, model), []
    for each, name, truth in ((tree, "slope", SLOPE), (wider, "slope", SLOPE), (wider, "xi", XI)):
        lower, upper = np.quantile(each.posterior[name], [0.025, 0.975])
        found.append(lower < truth < upper)
    return [*found, rows.distribution().p_value < 0.05, rows.along(rows.axis()[1]).p_value < 0.05]


def main(samples, seed):
    (model, compiled), table = build(), []
    for i, (alpha, curve) in enumerate(SETTINGS):
        rng, count = np.random.default_rng([seed, i]), samples // 5 if curve else samples
        found = [
            one_region(model, compiled, simulate(alpha, curve, rng), rng) for _ in range(count)
        ]
        table.append([alpha, curve, *(f"{share:.1%}" for share in np.mean(found, axis=0))])
    header = ["alpha", "Curve", "Trend covered", "Adjusted", "xi, adjusted"]
    print_table([*header, "ECDF rejects", "Years reject"], table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    warnings.simplefilter("ignore")
    main(**vars(parser.parse_args()))
