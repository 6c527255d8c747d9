"""Ranks of the truth under the other distributions, and in the Bayesian synthesis."""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import stats
from timing import print_table, seconds

import bayesev as bev
from bayesev.analysis.alternatives import fit_family
from bayesev.data.observations import exactly
from bayesev.gev.sampled.alternatives import FAMILIES

X = np.linspace(-1, 1, 30)


def quantile(name, p, xi):
    """Of the standard distribution, from SciPy. Log-Pearson III's is that of the logarithm."""
    if name == "gumbel":
        return stats.gumbel_r.ppf(p)
    if name == "log_pearson3":
        return stats.pearson3.ppf(p, 2 * xi)
    return np.expm1(xi * (stats.norm if name == "lognormal" else stats.logistic).ppf(p)) / xi


def rank_of_level(name, rng):
    """The priors on mu, tau and the slope are invariant, so only xi need be drawn from its own."""
    family, shapes = FAMILIES[name], np.linspace(-1, 4, 20_001)
    xi = 0 if name == "gumbel" else rng.choice(shapes, p=(g := family.prior(shapes)) / g.sum())
    back = np.exp if family.of_logarithms else np.asarray
    y = back(3 + 0.2 * X + 0.3 * quantile(name, rng.random(len(X)), xi + 1e-9))
    fitted = fit_family(family, exactly(y, covariates={"x": X}), {"location": ["x"]})
    if fitted is None:
        return np.nan
    truth = back(3.2 + 0.3 * quantile(name, 0.99, xi + 1e-9))
    return fitted.weights @ (fitted.levels(100, {"x": 1.0}) < truth)


def covered_by_synthesis(spread, shared_bias, rng):
    """Return whether each synthesis holds the real change, and their widths."""
    slopes = rng.normal(1.3, spread, 9) + np.r_[0, np.full(8, rng.normal(0, shared_bias))]

    def fit(slope, years):
        warming = pd.Series(1.2 * np.linspace(0, 1, years) ** 2, range(2025 - years, 2025))
        y = 40 + slope * warming + stats.genextreme.rvs(0.2, 0, 0.8, years, random_state=rng)
        options = {"draws": 500, "random_seed": rng, "suspects": "keep"}
        return bev.fit_gev(y, location={"warming": warming}, **options)

    models = {f"model {i}": fit(slope, 150) for i, slope in enumerate(slopes[1:])}
    table = bev.synthesize({"gauge": fit(slopes[0], 60)}, models).loc[["posterior", "synthesis"]]
    lower, upper = table["intensity_change_lower"], table["intensity_change_upper"]
    return np.r_[(lower < 1.2 * slopes[0]) & (1.2 * slopes[0] < upper), upper - lower]


def main(samples):
    rng, rows = np.random.default_rng(0), []
    for name in list(FAMILIES)[1:]:
        ranks = pd.Series([rank_of_level(name, rng) for _ in range(2 * samples)]).dropna()
        inside, p = ranks.between(0.025, 0.975).mean(), stats.kstest(ranks, "uniform").pvalue
        rows.append([FAMILIES[name].title, f"{len(ranks):,}", f"{inside:.1%}", f"{p:.2f}"])
    print_table(["Distribution", "Fitted", "In the central 95%", "p of uniform ranks"], rows)

    y, x = stats.genextreme.rvs(-0.1, 30, 5, 60, random_state=0), {"x": np.arange(60)}
    tree = bev.fit_gev(y, location=x)
    ratio = seconds(lambda: bev.compare_distributions(tree)) / seconds(
        lambda: bev.fit_gev(y, location=x)
    )
    print(f"\nAll five with a trend take {ratio:.1f} times as long as the one fit.\n")

    rows = []
    for spread, bias in ((0, 0), (0.2, 0), (0.5, 0), (0.2, 0.2)):
        found = np.mean([covered_by_synthesis(spread, bias, rng) for _ in range(samples)], axis=0)
        rows.append([spread, bias, *(f"{found[i]:.1%} ({found[i + 2]:.2f})" for i in (0, 1))])
    print_table(["Spread", "Shared error", "Bayesian (width)", "The recipe (width)"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bev.BayesevWarning)
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
