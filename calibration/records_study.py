"""Score design levels on the years that were left out of real records.

The folder has a CSV file for each network, with the columns station, year and value. A name that
starts with lowflow is of minima, and one that starts with rain or heat has a prior of its own.
Every second network, in the order of the names, is held out: no default was chosen on those.
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import usual_methods
from timing import print_table

import bayesev as bev

PERIODS = np.array([10.0, 100.0])
SIZES = 15, 30
FEWEST_LEFT = 10  # years, on which a fit is scored
PRIORS = {"rain": "rain", "heat": "temperature"}
BASELINE = "GEV by L-moments"
PEERS = {
    BASELINE: usual_methods.gev,
    "Generalized logistic by L-moments": usual_methods.generalized_logistic,
    "Gumbel by L-moments": usual_methods.gumbel,
    "Log-Pearson III by moments": usual_methods.log_pearson3,
    "SciPy's GEV fit": usual_methods.scipy_fit,
}


class Network:
    def __init__(self, path):
        self.name = path.stem
        self.kind = path.stem.split("_")[0]
        self.minima = self.kind == "lowflow"
        self.sign = -1 if self.minima else 1
        table = pd.read_csv(path, dtype={"station": str}).set_index("year")
        self.records = {name: rows["value"] for name, rows in table.groupby("station")}

    def split(self, name, size, rng):
        """Return some years of a record at random, and the others."""
        record = self.records[name]
        is_fitted = rng.permutation(len(record)) < size
        return record.where(is_fitted), record[~is_fitted]

    def long_enough(self, size):
        return [name for name, each in self.records.items() if len(each) >= size + FEWEST_LEFT]

    def maxima(self, record):
        return self.sign * record.dropna().to_numpy(float)

    def ours(self, record, **options):
        fit = bev.fit_gev(record, minima=self.minima, suspects="keep", random_seed=0, **options)
        return self.sign * bev.predictive_level(fit, PERIODS).to_numpy()

    def methods(self, peers):
        """Return functions from a record to its levels, which are negated for minima."""
        methods = {"bayesev": self.ours}
        if self.kind in PRIORS:
            methods["bayesev, named prior"] = partial(self.ours, prior=PRIORS[self.kind])
        if peers:
            methods["bayesev, reference prior"] = partial(self.ours, prior="reference")
        if peers and self.kind == "flood":
            methods["bayesev, Grubbs-Beck"] = partial(self.ours, censor_below="auto")
        others = dict(PEERS) if peers else {BASELINE: PEERS[BASELINE]}
        if peers and find_spec("fitdistcp"):
            others["fitdistcp"] = usual_methods.fitdistcp
        return methods | {
            name: lambda record, method=method: method(self.maxima(record), PERIODS)
            for name, method in others.items()
        }

    def scores(self, method, name, levels, left_out):
        """Yield the quantile score and the rate of exceedance of each level."""
        values = self.maxima(left_out)
        scale = usual_methods.l_moments(self.records[name].to_numpy(float))[1]
        for period, level in zip(PERIODS, levels):
            losses = (values - level) * (1 - 1 / period - (values < level))
            yield method, period, losses.mean() / scale, period * np.mean(values > level)


def single_sites(network, size, splits, peers, rng):
    """Yield scores. A method that gives no answer is scored as the baseline, and counted."""
    for name in rng.choice(network.long_enough(size), splits):
        fitted, left_out = network.split(name, size, rng)
        found = {}
        for method, levels_of in network.methods(peers).items():
            with suppress(Exception):  # each peer fails in a way of its own
                found[method] = np.asarray(levels_of(fitted), float)
        for method in network.methods(peers):
            failed = not np.isfinite(found.get(method, np.nan)).all()
            levels = found[BASELINE if failed else method]
            yield from ((*row, failed) for row in network.scores(method, name, levels, left_out))


def regions(network, size, splits, rng):
    for _ in range(splits):
        parts = {name: network.split(name, size, rng) for name in network.long_enough(size)}
        fitted = {name: pair[0] for name, pair in parts.items()}
        options = {"minima": network.minima, "suspects": "keep", "skip_bad_sites": True}
        tree = bev.fit_gev_region(fitted, draws=250, random_seed=rng, **options)
        pooled = network.sign * bev.predictive_level(tree, PERIODS).to_pandas()
        maxima = list(map(network.maxima, fitted.values()))
        for name, values, theirs in zip(parts, maxima, usual_methods.regional(maxima, PERIODS)):
            alone = usual_methods.gev(values, PERIODS)
            found = {"bayesev": pooled.get(name, alone), "Regional L-moments": theirs}
            for method, levels in (found | {BASELINE: alone}).items():
                failed = method == "bayesev" and name not in pooled
                rows = network.scores(method, name, levels, parts[name][1])
                yield from ((*row, failed) for row in rows)


def whole_records(network):
    """Return the highest design level over its record's largest value, and two shares of notes."""
    ratios, notes = [], []
    for record in network.records.values():
        fit = bev.fit_gev(record, minima=network.minima, suspects="keep", random_seed=0)
        ratios.append(0 if network.minima else float(bev.predictive_level(fit, 100)) / record.max())
        notes.append([words in fit.attrs["notes"] for words in ("would steer", "tends to follow")])
    return [
        network.name,
        len(ratios),
        f"{max(ratios):.1f}",
        *map("{:.0%}".format, np.mean(notes, 0)),
    ]


def run(path, part, splits, seed):
    warnings.simplefilter("ignore")
    network = Network(path)
    if part == "whole":
        return whole_records(network)
    tables = []
    for size in SIZES:
        rng = np.random.default_rng([seed, size])
        if part == "regions":
            rows = regions(network, size, max(round(2 * splits / len(network.records)), 2), rng)
        else:
            rows = single_sites(network, size, splits, part == "peers", rng)
        table = pd.DataFrame(rows, columns=["method", "period", "score", "rate", "failed"])
        means = table.groupby(["period", "method"], sort=False).mean()
        means["score"] /= means["score"].xs(BASELINE, level="method")
        tables.append(means.reset_index().assign(size=size, network=network.name))
    return pd.concat(tables)


def summarize(results, held_out):
    for period, table in results.groupby("period"):
        print(f"\nThe {period:g}-year level. Scores are over that of the {BASELINE}.\n")
        rows = []
        for method, own in table.groupby("method", sort=False):
            logs = np.log(own.pivot(index="network", columns="size", values="score"))
            parts = logs, logs[logs.index.isin(held_out)]
            means = [f"{each:.2f}" for part in parts for each in np.exp(part.mean())]
            others = f"{own['score'].max():.2f}", f"{own['rate'].mean():.2f}"
            rows.append([method, *means, *others, f"{own['failed'].mean():.1%}"])
        years = [f"{size} years{which}" for which in ("", ", held out") for size in SIZES]
        print_table(["Method", *years, "Worst network", "Exceeded, over promised", "Failed"], rows)
    ours = results[(results["period"] == 100) & results["method"].str.match("bayesev$|.*named|Reg")]
    print("\n", ours.pivot(index="network", columns=["method", "size"], values="score").round(2))


def main(folder, parts, splits, seed):
    paths = sorted(folder.glob("*.csv"))
    for part in parts:
        with ProcessPoolExecutor() as pool:
            results = list(pool.map(partial(run, part=part, splits=splits, seed=seed), paths))
        if part == "whole":
            header = ["Network", "Records", "Highest ratio", "Censored", "Persistent"]
            print_table(header, results)
        else:
            summarize(pd.concat(results), [path.stem for path in paths[1::2]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", default=["peers", "regions", "whole"])
    parser.add_argument("--splits", type=int, default=400, help="for each network and size")
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
