"""The check without MCMC, beside the 4 x 1,000 nutpie draws that it spares."""

import os
import tempfile

import numpy as np
import pymc as pm
from timing import in_new_process, print_table, seconds

import bayesev as bev

SAMPLE = {"chains": 4, "nuts_sampler": "nutpie", "random_seed": 1, "quiet": True}
SIZES = [(5, 1000), (5, 10_000), (20, 1000), (50, 1000), (50, 10_000)]


def regression(kind, parameters, rows):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, parameters - 1 - (kind == "linear")))
    truth = x @ rng.normal(size=x.shape[1]) / np.sqrt(parameters)
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 5) + x @ pm.Normal("b", 0, 5, shape=x.shape[1])
        if kind == "linear":
            pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=rng.normal(truth))
        else:
            pm.Bernoulli("y", logit_p=mean, observed=rng.logistic(truth) > 0)
    return model


def cold(statement, kind):
    """In a new process, with nothing in PyTensor's cache."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder}"
        setup = f"from laplace import *\nmodel = regression({kind!r}, 20, 1000)"
        return f"{in_new_process(statement, setup)[0]:.1f}"


def compare(kind, parameters, rows):
    model = regression(kind, parameters, rows)
    check = bev.check_normality(model)
    ours = seconds(lambda: bev.check_normality(model), 0.5)
    theirs = pm.sample(model=model, **SAMPLE).posterior.attrs["sampling_time"]
    figures = f"{check.tv_distance:.2f}", f"{ours:.3f}", f"{theirs:.2f}", f"{theirs / ours:.1f}"
    return [kind, parameters, f"{rows:,}", *figures]


if __name__ == "__main__":
    kinds = "linear", "logistic"
    header = (
        "Regression",
        "Parameters",
        "Rows",
        "Distance",
        "Check (s)",
        "nutpie (s)",
        "Times faster",
    )
    print_table(header, [compare(kind, *size) for kind in kinds for size in SIZES])
    print()
    statements = "bev.check_normality(model)", "pm.sample(model=model, **SAMPLE)"
    rows = [[kind, *(cold(each, kind) for each in statements)] for kind in kinds]
    print_table(["From a cold start, 20 parameters", "Check (s)", "nutpie (s)"], rows)
