"""`fit_gev` with covariates: its coverage, how often it refuses, and the hardest cases by NUTS."""

import sys
import warnings

import arviz as az
import numpy as np
import pandas as pd
from scipy import stats
from timing import print_table

import bayesev as bev

NOW, THEN = {"x": 1.0}, {"x": 0.0}


def coverage(form, n, xi, count, rng):
    """Of the last block's 100-year level, and of its change and ratio since the first."""
    x, hits = np.linspace(0, 1, n) ** 2, []

    def law(x):
        growth = np.exp(0.2 * x) if form == "proportional" else 1
        return stats.genextreme(-xi, (10 + 2 * x * (form == "location")) * growth, 2 * growth)

    level = law(1).isf(0.01)
    with np.errstate(divide="ignore"):
        truth = np.array([level, level - law(0).isf(0.01), 0.01 / law(0).sf(level)])
    for _ in range(count):
        try:
            tree = bev.fit_gev(
                law(x).rvs(random_state=rng).clip(0),
                random_seed=rng,
                suspects="keep",
                **{form: {"x": x}},
            )
        except bev.InputError:
            hits.append([False] * 3)
            continue
        ratio = bev.probability_ratio(tree, at=NOW, versus=THEN, period=100)
        draws = np.reshape([ratio["level"], ratio["intensity_change"], ratio], (3, -1))
        low, high = np.quantile(draws, [0.025, 0.975], axis=1, method="inverted_cdf")
        hits.append((low <= truth) & (truth <= high))
    return np.mean(hits, axis=0)


def random_problem(rng):
    n, xi, slopes = int(20 * 10 ** rng.random()), rng.uniform(-0.7, 1), rng.integers(1, 5)
    x = pd.DataFrame(rng.normal(size=(n, slopes)) + 0.5 * rng.normal(size=(n, 1))).add_prefix("x")
    scaled = rng.integers(2)
    located, stretching = x.iloc[:, scaled:], x.iloc[:, :scaled]
    tau = 2 * np.exp(0.2 * stretching.sum(axis=1))
    y = stats.genextreme.rvs(
        -xi, 10 + located @ rng.normal(size=slopes - scaled), tau, random_state=rng
    )
    frames = {"location": located, "scale": stretching}
    return y, {part: frame for part, frame in frames.items() if frame.size} | {"suspects": "keep"}


def hardness(count, rng):
    """The number refused; and the others, those whose evidence is least sure first."""
    refused, fitted = 0, []
    for _ in range(count):
        y, options = random_problem(rng)
        try:
            tree = bev.fit_gev(y, random_seed=rng, **options)
            fitted.append((tree.effective_draws, y, options))
        except bev.InputError:
            refused += 1
    return refused, [each[1:] for each in sorted(fitted, key=lambda each: each[0])]


def against_nuts(y, options):
    """The largest difference of a quantile, in standard errors."""
    tree, scores = bev.fit_gev(y, random_seed=1, **options), []
    nuts = bev.sample(
        bev.gev_model(y, **options),
        draws=5000,
        chains=4,
        target_accept=0.99,
        random_seed=1,
        quiet=True,
    )
    for name, draws in tree.posterior.items():
        for p in (0.05, 0.5, 0.95):
            below = 1.0 * (
                nuts.posterior[name] < draws.quantile(p, ("chain", "draw")).drop_vars("quantile")
            )
            size = az.ess(below.to_dataset(), method="mean")[name]
            error = np.sqrt(p * (1 - p) * (1 / size + 1 / tree.effective_draws))
            scores.extend(np.ravel(abs(below.mean(("chain", "draw")) - p) / error))
    slopes = sum(frame.shape[1] for frame in options.values() if np.ndim(frame))
    shape, diverged = (
        float(tree.posterior["xi"].median()),
        int(nuts.sample_stats["diverging"].sum()),
    )
    return [len(y), slopes, f"{shape:.2f}", diverged, f"{max(scores):.1f}"]


def main(count):
    warnings.simplefilter("ignore", bev.BayesevWarning)
    rng = np.random.default_rng(0)
    settings = [
        (form, n, xi)
        for form in ("location", "proportional")
        for n in (30, 70)
        for xi in (-0.4, 0, 0.3)
    ]
    rows = [[*each, *(f"{100 * v:.1f}" for v in coverage(*each, count, rng))] for each in settings]
    print_table(["Covariate", "n", "xi", "100-year level", "Change in intensity", "Ratio"], rows)
    refused, hardest = hardness(count, rng)
    print(f"\n{refused} of {count:,} random problems were refused. The hardest of the others:\n")
    header = ["n", "Slopes", "Median xi", "NUTS' divergences in 20,000", "Largest z"]
    print_table(header, [against_nuts(*each) for each in hardest[: count // 250]])


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
