"""Simulation-based calibration of every sampler, and the coverage of the 100-year interval."""

import argparse
import sys

import coverage_study
import numpy as np
import ranks
import screening_study
from scipy import stats
from timing import print_table

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--small", action="store_true", help="a tenth of the simulations")
parser.add_argument("--ranks", type=int, nargs="+", help="only these rank studies, from 0")
parser.add_argument("--times", type=float, default=1.0, help="as many simulations")
parser.add_argument("--seed", type=int, default=0)
given = parser.parse_args()
share = given.times * (0.1 if given.small else 1.0)
failures, rows = [], []

for seed, (name, (simulate, count)) in enumerate(ranks.STUDIES.items()):
    if given.ranks and seed not in given.ranks:
        continue
    found = simulate(round(count * share), np.random.default_rng(given.seed + seed))
    tests = [stats.kstest(column, "uniform").pvalue for column in found.T]
    p = min(min(tests) * len(tests), 1)  # Bonferroni, over the quantities
    inside = np.mean(np.abs(found - 0.5) < 0.475)
    rows.append([name, f"{len(found):,}", len(tests), f"{inside:.1%}", f"{p:.2f}"])
    failures += [name] * bool(p < 1e-4)
print_table(
    ["Sampler", "Simulations", "Quantities", "In the central 95%", "p of uniform ranks"], rows
)
if given.ranks:
    sys.exit(f"Miscalibrated: {', '.join(failures)}" if failures else 0)

samples = round(4000 * share)
table = coverage_study.run(samples, np.random.default_rng(0))
print(f"\nCoverage of the 95% interval for the 100-year level, in % of {samples:,} samples:\n")
print_table(
    ["n", "xi", *table.columns],
    [[*key, *(f"{100 * v:.1f}" for v in row)] for key, row in table.iterrows()],
)
slack = 4 * np.sqrt(0.05 * 0.95 / samples)
failures += ["coverage"] * bool(table[["typical", "reference"]].min(axis=None) < 0.92 - slack)
records = round(10_000 * share)
stops = screening_study.run(records, np.random.default_rng(0))
print(f"\nHonest records that are stopped / doubted / left unfitted on a grid, of {records:,}:\n")
print_table(["xi", *(f"n = {n}" for n in screening_study.SIZES)], screening_study.rows(stops))
failures += ["suspects"] * bool(stops[..., 0].mean() > records / 1000)
sys.exit(f"Miscalibrated: {', '.join(failures)}" if failures else 0)
