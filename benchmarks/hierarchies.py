"""`refine` on hierarchies: its effective draws a second beside nutpie's, and how its cost grows.

Compilation is left out on both sides. Each speed is that of the worst free parameter.
"""

import argparse
import logging
import time
import warnings
from functools import partial

import numpy as np
import nutpie
import pymc as pm
from arviz_stats.base import array_stats
from timing import in_new_process, print_table

import bayesev as bev

# PyMC's defaults for nutpie. It takes as many cores as there are, up to one for each chain.
NUTPIE = {"chains": 4, "tune": 400, "draws": 1000, "save_warmup": False, "progress_bar": False}
REPEATS = 3
GROWTH_GROUPS = 100, 1000, 10_000


def effects(name, size, centred):
    spread = pm.HalfNormal(f"{name}_spread", 2)
    if centred:
        return pm.Normal(name, 0, spread, shape=size)
    return spread * pm.Normal(name, shape=size)


def one_factor(family, groups, centred):
    """A regression with varying intercepts, on 8 Gaussian or 4 discrete observations a group."""
    rng = np.random.default_rng(1)
    group = np.arange(groups).repeat(8 if family == "gaussian" else 4)
    x = rng.normal(size=len(group))
    truth = 0.5 * x + rng.normal(0.3, 0.7, groups)[group]
    with pm.Model() as model:
        predictor = pm.Normal("intercept", 0, 5) + pm.Normal("slope", 0, 5) * x
        predictor += effects("effect", groups, centred)[group]
        if family == "gaussian":
            pm.Normal("y", predictor, pm.HalfNormal("sigma", 2), observed=rng.normal(truth))
        elif family == "logistic":
            pm.Bernoulli("y", logit_p=predictor, observed=rng.logistic(truth) > 0)
        else:
            pm.Poisson("y", pm.math.exp(predictor), observed=rng.poisson(np.exp(truth)))
    return model


def two_factors(groups):
    """Gaussian and non-centred, with a crossed factor of a tenth as many groups, or five."""
    rng, items = np.random.default_rng(1), max(groups // 10, 5)
    group = np.arange(groups).repeat(8)
    item = rng.integers(items, size=len(group))
    y = rng.normal(rng.normal(0.3, 0.7, groups)[group] + rng.normal(0, 0.5, items)[item])
    with pm.Model() as model:
        mean = pm.Normal("intercept", 0, 5) + effects("group", groups, centred=False)[group]
        mean += effects("item", items, centred=False)[item]
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=y)
    return model


def horseshoe():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(60, 10))
    y = rng.normal(x[:, :3] @ [2, -1, 0.4])
    with pm.Model() as model:
        scale = pm.HalfCauchy("global_scale", 0.5) * pm.HalfCauchy("local_scale", 1, shape=10)
        coefficients = scale * pm.Normal("standard", shape=10)
        pm.Normal("y", x @ coefficients, pm.HalfNormal("sigma", 2), observed=y)
    return model


# Each takes the number of groups.
GAUSSIAN = {
    "centred": partial(one_factor, "gaussian", centred=True),
    "non-centred": partial(one_factor, "gaussian", centred=False),
    "two-factors": two_factors,
}
CASES = {
    **{
        f"{name}-{groups}": partial(build, groups)
        for name, build in GAUSSIAN.items()
        for groups in (10, 100, 1000)
    },
    **{
        f"{family}-{groups}": partial(one_factor, family, groups, centred=False)
        for family in ("poisson", "logistic")
        for groups in (200, 2000)
    },
    "horseshoe": horseshoe,
}


def quieten():
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)


def timed(function, **arguments):
    start = time.perf_counter()
    result = function(**arguments)
    return time.perf_counter() - start, result


def least_bulk_ess(tree, model):
    return min(
        np.min(array_stats.ess(tree.posterior[variable.name].values, chain_axis=0, draw_axis=1))
        for variable in model.free_RVs
    )


def compare(name):
    """Medians of runs that alternate between the two, after one of each to warm them."""
    model = CASES[name]()
    sample = partial(nutpie.sample, nutpie.compile_pymc_model(model), **NUTPIE)
    parameters = f"{sum(value.size for value in model.initial_point().values()):,}"
    runs, methods = [], set()
    try:
        bev.refine(model=model, random_seed=0)
        sample(seed=0)
        for seed in range(1, REPEATS + 1):
            refine_seconds, refined = timed(bev.refine, model=model, random_seed=seed)
            nutpie_seconds, sampled = timed(sample, seed=seed)
            methods.add(refined.attrs.get("method", "importance"))
            refine_speed = refined.attrs["effective_draws"] / refine_seconds
            nutpie_speed = least_bulk_ess(sampled, model) / nutpie_seconds
            runs.append([refine_seconds, nutpie_seconds, refine_speed, nutpie_speed])
    except bev.InputError:
        return [name, parameters, "refused", *[""] * 5]
    refine_seconds, nutpie_seconds, refine_speed, nutpie_speed = np.median(runs, axis=0)
    return [
        name,
        parameters,
        " or ".join(sorted(methods)),
        f"{refine_seconds:.2f}",
        f"{nutpie_seconds:.2f}",
        f"{refine_speed:,.0f}",
        f"{nutpie_speed:,.0f}",
        f"{refine_speed / nutpie_speed:.2f}",
    ]


def growth(name, groups):
    """The seconds of a second call, and the peak memory of a process that makes both."""
    setup = (
        f"from hierarchies import *\nquieten()\nmodel = GAUSSIAN[{name!r}]({groups})\n"
        "bev.refine(model=model, random_seed=0)"
    )
    seconds, megabytes = in_new_process("bev.refine(model=model, random_seed=1)", setup)
    return [
        name,
        f"{groups:,}",
        f"{seconds:.2f}",
        f"{1000 * seconds / groups:.2f}",
        f"{megabytes:,.0f}",
    ]


def main(names, growth_models, growth_groups):
    quieten()
    cases = list(CASES) if "speed" in names else [name for name in names if name in CASES]
    if cases:
        header = ["Model", "Parameters", "Method", "refine (s)", "nutpie (s)"]
        header += ["refine: effective draws a second", "nutpie: effective draws a second", "Ratio"]
        print_table(header, [compare(name) for name in cases])
    if "growth" in names:
        if cases:
            print()
        header = ["Model", "Groups", "refine (s)", "For each group (ms)", "Peak memory (MB)"]
        print_table(header, [growth(name, n) for name in growth_models for n in growth_groups])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        default=["speed", "growth"],
        help=f"the tables speed and growth, or single rows of the first: {', '.join(CASES)}",
    )
    parser.add_argument("--growth-models", nargs="+", choices=GAUSSIAN, default=["centred"])
    parser.add_argument("--growth-groups", nargs="+", type=int, default=GROWTH_GROUPS)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in ["speed", "growth", *CASES]]:
        parser.error(f"no such table or case: {', '.join(unknown)}")
    main(options.names, options.growth_models, options.growth_groups)
