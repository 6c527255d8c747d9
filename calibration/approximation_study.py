"""The check without MCMC, and `refine`, against long NUTS runs. Give names to run only those."""

import logging
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
from agreement import quantile_sizes, refined_sizes, z_scores
from models import MODELS
from scipy import special, stats
from timing import print_table

import bayesev as bev
from bayesev.inference.importance.weighted import pareto_k
from bayesev.modeling.check.posterior_draws import Explorer
from bayesev.modeling.check.recording import read_approximation
from bayesev.modeling.frontends import frontend

NUTS = {"draws": 6000, "tune": 1000, "chains": 4, "cores": 1, "target_accept": 0.95, "quiet": True}
PROBABILITIES = np.array([0.05, 0.5, 0.95])


def reference(name, front):
    """NUTS fails on two of the models as they are written."""
    model = MODELS["non centred schools"]() if name == "centred schools" else front.model
    draws = pm.sample(model=model, random_seed=1, **NUTS).posterior.to_dataset()
    if name == "mixture":  # a chain never swaps the labels, which are alike
        for key in ("w", "mu"):
            draws[key].values[:, ::2] = draws[key].values[:, ::2, ::-1]
    return draws


def log_evidence(points, density, rng):
    """By the bridge's fixed point, with half of the draws fitting its normal."""
    fitting, own = points[: len(points) // 2], points[len(points) // 2 :]
    normal = stats.multivariate_normal(fitting.mean(axis=0), np.cov(fitting.T))
    theirs = normal.rvs(len(own), rng).reshape(own.shape)
    at_own, at_theirs = (density.log_posterior(x) - normal.logpdf(x) for x in (own, theirs))
    value = np.median(at_own)
    for _ in range(300):
        shares = special.expit(at_theirs - value).mean(), special.expit(value - at_own).mean()
        value += np.log(shares[0] / shares[1])
    return value


def scores(refined, draws):
    """Each quantile of refine's against the reference, in standard errors."""
    found = []
    for name in set(refined.posterior) & set(draws):
        ours, theirs = (
            each[name].values.reshape(*each[name].shape[:2], -1)
            for each in (refined.posterior, draws)
        )
        for i in np.flatnonzero(theirs.std(axis=(0, 1)) > 1e-9):
            ends = np.quantile(ours[..., i], PROBABILITIES)
            below = np.mean(theirs[..., i, None] <= ends, axis=(0, 1))
            variance = 1 / quantile_sizes(theirs[..., i], PROBABILITIES)
            variance += 1 / refined_sizes(refined, ours[..., i], PROBABILITIES)
            found.extend(z_scores(below, PROBABILITIES, 1 / variance))
    return np.array(found)


def run(name):
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    model, rng, rows = MODELS[name](), np.random.default_rng(1), []
    front = frontend(model)
    density, draws = front.density(), reference(name, front)
    points = density.points_of(draws)
    evidence = log_evidence(points, density, rng)
    log_p = density.log_posterior(points) - evidence
    method = ("advi", "fullrank_advi")[list(MODELS).index(name) % 2]
    options = {"obj_optimizer": pm.adam(learning_rate=0.005), "progressbar": False}
    try:
        fits = [None, pm.fit(10_000, method, front.model, random_seed=1, **options)]
    except (FloatingPointError, TypeError, NotImplementedError, AttributeError):
        fits = [None]  # PyMC cannot fit this one
    for fit in fits:
        check = bev.check_normality(model, approximation=fit)
        q = read_approximation(fit, front).q or Explorer(density, None, rng).laplace
        truth, k = np.nan, np.nan
        if q:
            q = check.comparison.q if check.comparison else q
            truth = np.maximum(1 - np.exp(q.logpdf(points) - log_p), 0).mean()
            k = pareto_k(density.log_posterior(own := q.draw(4000, rng)) - q.logpdf(own))
        try:
            refined = bev.refine(fit, model, random_seed=1)
            z, miss = scores(refined, front.shown(draws)), refined.log_evidence - evidence
            how = refined.attrs["method"]
        except bev.InputError:
            z, miss, how = np.array([np.nan]), np.nan, "refused"
        row = (
            name,
            len(density.start),
            check.label,
            check.verdict,
            check.tv_distance,
            check.tv_lower_bound,
        )
        rows.append([*row, truth, k, np.abs(z).max(), np.sqrt(np.mean(z**2)), miss, how])
    print(f"{name}: done", file=sys.stderr)
    return rows


def main(names):
    with ProcessPoolExecutor(2) as pool:
        rows = [row for found in pool.map(run, names) for row in found]
    header = ["Model", "Parameters", "Approximation", "Verdict", "Distance", "At least", "By NUTS"]
    header += ["Pareto k", "refine: largest z", "rms z", "Error of log evidence", "Method"]
    print_table(
        header,
        [
            [f"{c:.3f}".replace("nan", "") if isinstance(c, float) else c for c in row]
            for row in rows
        ],
    )
    table = pd.DataFrame(rows, columns=header)
    truth, error = table["By NUTS"], (table["Distance"] - table["By NUTS"]).abs()
    far = table[truth > 0.14]
    print(
        f"\n{error.count()} distances for {truth.count()} laws, at most {error.max():.3f} "
        f"from NUTS'. Pareto k is under 0.7 for {(far['Pareto k'] < 0.7).sum()} of the {len(far)} "
        f"that are far. refine accepted {table['rms z'].count()} of {len(table)}, "
        f"{(table['Method'] == 'nuts').sum()} of them by NUTS."
    )
    faults = {
        "a distance is off by over 0.02": error > 0.02,
        "a distance under 0.3 is not given": (truth < 0.3) & error.isna(),
        "a distance over 0.1 is called close": (truth > 0.1) & (table["Verdict"] == "close"),
        "a lower bound is too high": table["At least"] > truth + 0.02,
        "refine is off": table["refine: largest z"] > 4.5,
    }
    return ", ".join(fault for fault, rows in faults.items() if rows.any()) or 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(MODELS)))
