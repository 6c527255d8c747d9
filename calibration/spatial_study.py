"""Coverage of a spatial fit's 100-year levels and trend, under storms of several kinds."""

import argparse
import warnings
from itertools import product

import networks
import numpy as np
from timing import print_table

import bayesev as bev

STORMS = {
    "None shared": networks.independent,
    "Gaussian copula": networks.gaussian_copula,
    "Brown-Resnick, short range": networks.brown_resnick(0.1),
    "Brown-Resnick, long range": networks.brown_resnick(1.0),
    "Cones of rain": networks.discs,
}
RARE, NOW = -np.log(-np.log(0.99)), {"warming": 1.0}
ALONE = 4  # gauges of each region that are also fitted alone


def ends(draws):
    return np.quantile(draws, [0.025, 0.975], axis=(0, 1))


def covered(draws, truth):
    lower, upper = ends(draws)
    return np.mean((lower < truth) & (truth < upper))


def simulate(storms, xi, rng):
    region = networks.Region(storms, xi, rng)
    table = region.table.clip(lower=0)  # a GEV can dip under 0, which a gauge cannot
    count, truth = region.gauges, region.level(RARE, NOW["warming"])
    options = {"proportional": {"warming": region.warming}, "floor": 0, "suspects": "keep"}
    options |= {"draws": 256, "random_seed": rng}
    tree = bev.fit_gev_region(table, region.places, ["height"], **options)
    levels = bev.return_level(tree, 100, at=NOW)
    kept = levels["site"].values
    ungauged = bev.predict_sites(tree, region.places[count:], random_seed=rng)
    alone = [bev.fit_gev(table[site], **options) for site in kept[:ALONE]]
    widths = [np.ptp(ends(bev.return_level(fit, 100, at=NOW))) for fit in alone]
    return [
        covered(levels, truth[kept]),
        covered(bev.return_level(ungauged, 100, at=NOW), truth[count:]),
        covered(tree.posterior["proportional_slope_mean"], region.slopes[kept].mean()),
        covered(levels.mean("site"), truth[kept].mean()),
        np.median(np.ptp(ends(levels), axis=0)[:ALONE] / widths),
    ]


def main(samples, seed, only):
    rows = []
    for setting, (name, xi) in enumerate(product(STORMS, (-0.2, 0.1))):
        rng = np.random.default_rng([seed, setting])
        if not only or any(word in f"{name} {xi}" for word in only):
            found = np.array([simulate(STORMS[name], xi, rng) for _ in range(samples)])
            means, errors = found.mean(axis=0), found.std(axis=0) / np.sqrt(samples)
            shares = [f"{100 * m:.1f} ± {100 * e:.1f}" for m, e in zip(means[:-1], errors)]
            rows.append([name, xi, *shares, f"{np.median(found[:, -1]):.2f}"])
    headings = ["At gauges", "Ungauged", "Regional trend", "Mean level", "Width, over alone"]
    print_table(["Storms", "xi", *headings], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", help="the settings whose names hold one of these")
    warnings.simplefilter("ignore", bev.BayesevWarning)
    main(**vars(parser.parse_args()))
