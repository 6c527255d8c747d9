"""How often the 100- and 200-year levels are really exceeded, over the rate that they promise."""

import argparse
import warnings
from itertools import product

import numpy as np
from scipy import stats
from timing import print_table, seconds

import bayesev as bev

PERIODS = np.array([100, 200])
RATE = 3  # peaks a year


def stationary(n, xi, rng):
    law = stats.genextreme(-xi, 30, 2)
    y = law.rvs(n, random_state=rng)
    return bev.fit_gev(y, random_seed=rng, suspects="keep"), None, law


def with_a_trend(n, xi, rng):
    """The level is that of the year after the record."""
    x = np.arange(n) / n
    y = stats.genextreme.rvs(-xi, 30 + 2 * x, 2, random_state=rng)
    tree = bev.fit_gev(y, location={"x": x}, random_seed=rng, suspects="keep")
    return tree, {"x": 1.0}, stats.genextreme(-xi, 32, 2)


def peaks(n, xi, rng):
    law = stats.genextreme(-xi, 30, 2)
    count = rng.poisson(RATE * n)
    y, threshold = law.ppf(np.exp(-RATE * rng.random(count))), law.ppf(np.exp(-RATE))
    return bev.fit_peaks(y, threshold, years=n, random_seed=rng, suspects="keep"), None, law


def ours(simulate, n, xi, rng):
    tree, at, law = simulate(n, xi, rng)
    medians = np.median(bev.return_level(tree, PERIODS[1], at))
    return np.r_[law.sf(bev.predictive_level(tree, PERIODS, at)) * PERIODS, law.sf(medians) * 200]


def fitdistcp_levels(y):
    from fitdistcp import genextreme

    return genextreme.ppf(y, 1 - 1 / PERIODS)["cp_quantiles"]


def theirs(n, xi, rng):
    law = stats.genextreme(-xi, 30, 2)
    return law.sf(fitdistcp_levels(law.rvs(n, random_state=rng))) * PERIODS


def means(rows):
    errors = np.std(rows, axis=0) / np.sqrt(len(rows))
    return [f"{mean:.2f} ± {error:.2f}" for mean, error in zip(np.mean(rows, axis=0), errors)]


def main(samples, peer):
    rows = []
    kinds = {"Annual maxima": stationary, "With a trend": with_a_trend, "Peaks": peaks}
    for seed, (kind, n, xi) in enumerate(product(kinds, (20, 30, 60), (-0.3, 0.0, 0.3))):
        rng = np.random.default_rng(seed)
        row = [kind, n, xi, *means([ours(kinds[kind], n, xi, rng) for _ in range(samples)]), ""]
        if peer and kinds[kind] is stationary:
            row[-1] = means([theirs(n, xi, rng) for _ in range(peer)])[1]
        rows.append(row)
    header = ["Data", "Years", "xi", "Predictive, 100", "Predictive, 200", "Median, 200"]
    print_table([*header, "fitdistcp, 200"], rows)
    if peer:
        y = stats.genextreme.rvs(-0.1, 30, 2, 50, random_state=0)
        own = seconds(lambda: bev.predictive_level(bev.fit_gev(y), PERIODS))
        print(f"\nfitdistcp takes {seconds(lambda: fitdistcp_levels(y)) / own:.1f} times as long.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1500)
    parser.add_argument("--peer", type=int, default=0, help="samples for fitdistcp, if installed")
    warnings.simplefilter("ignore")
    main(**vars(parser.parse_args()))
