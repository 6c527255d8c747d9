"""`refine` against the exact posteriors of random Gaussian hierarchies with several spreads."""

import argparse
import logging
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from agreement import LARGEST_Z, method_of, refined_sizes, root_mean_square, z_scores
from gaussian_hierarchies import exact_posterior, hierarchy, quantities
from timing import print_table

import bayesev as bev

PROBABILITIES = np.array([0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99])
MOST_RUNS_OFF, LEAST_EVIDENCE_COVERAGE = 0.01, 0.98
# How far the exact answers may move on a finer grid.
PROBABILITY_TOLERANCE, EVIDENCE_TOLERANCE = 2e-4, 1e-3
WORST_SHOWN = 8
COLUMNS = ["seed", "case", "method", "seconds", "effective_draws", "largest_z", "rms_z", "worst"]
COLUMNS += ["evidence_miss", "evidence_error", "probability_change", "evidence_change"]


def compare(refined, data, check_grid=False):
    """How far `refine`'s quantiles and evidence are from the exact ones."""
    exact = exact_posterior(data)
    names, quantiles, shares, scores = quantities(data), [], [], []
    for name in names:
        draws = refined.posterior[name].values
        draws = draws[..., 0] if draws.ndim == 3 else draws
        quantiles.append(np.quantile(draws, PROBABILITIES))
        shares.append(exact.cdf(name, quantiles[-1]))
        sizes = refined_sizes(refined, draws, PROBABILITIES)
        scores.append(z_scores(shares[-1], PROBABILITIES, sizes))
    distances = np.nan_to_num(np.abs(scores), nan=np.inf, posinf=np.inf)
    i, j = np.unravel_index(distances.argmax(), distances.shape)
    result = {
        "largest_z": distances[i, j],
        "rms_z": root_mean_square(distances),
        "worst": f"{names[i]}: its {PROBABILITIES[j]:.0%} quantile is at {shares[i][j]:.1%}",
        "evidence_miss": refined.attrs["log_evidence"] - exact.log_evidence,
        "evidence_error": refined.attrs["log_evidence_error"],
    }
    if check_grid:
        finer = exact_posterior(data, fineness=1.5)
        finer_shares = np.array(list(map(finer.cdf, names, quantiles)))
        result["probability_change"] = np.abs(finer_shares - shares).max()
        result["evidence_change"] = abs(finer.log_evidence - exact.log_evidence)
    return result


def run(seed):
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    model, data = hierarchy(seed)
    row, start = {"seed": seed, "case": str(data)}, time.perf_counter()
    try:
        refined = bev.refine(model=model, random_seed=seed)
    except bev.InputError as error:
        print(f"{seed}: refused: {error}", file=sys.stderr)
        return row | {"method": "refused", "seconds": time.perf_counter() - start}
    except Exception as error:
        error.add_note(f"The case is hierarchy({seed}): {data}")
        raise
    row["seconds"], row["method"] = time.perf_counter() - start, method_of(refined)
    row["effective_draws"] = refined.attrs["effective_draws"]
    row |= compare(refined, data, check_grid=seed % 13 == 0)  # 13 visits every structure in turn
    print(f"{seed}: {row['method']}, largest z {row['largest_z']:.1f}", file=sys.stderr)
    return row


def print_methods(runs):
    header = ["Method", "Runs", "Share", "Median seconds", "Median effective draws", "rms z"]
    header += [f"Runs with z over {LARGEST_Z}", "Runs with an evidence", "Its rms z"]
    rows = []
    for method, group in runs.groupby("method"):
        evidence_z = group["evidence_z"].dropna()
        row = [
            method,
            len(group),
            f"{len(group) / len(runs):.1%}",
            f"{group['seconds'].median():.1f}",
            f"{group['effective_draws'].median():,.0f}",
            f"{root_mean_square(group['rms_z']):.2f}",
            (group["largest_z"] > LARGEST_Z).sum(),
            len(evidence_z),
            f"{root_mean_square(evidence_z):.2f}",
        ]
        rows.append(["" if cell == "nan" else cell for cell in row])
    print_table(header, rows)


def print_worst(runs):
    def worst(column):
        return runs.dropna(subset=column).nlargest(WORST_SHOWN, column).itertuples()

    print("\nThe worst quantiles:\n")
    print_table(
        ["Seed", "Case", "Method", "Largest z", "Where"],
        [
            [run.seed, run.case, run.method, f"{run.largest_z:.1f}", run.worst]
            for run in worst("largest_z")
        ],
    )
    print("\nThe worst log evidences:\n")
    print_table(
        ["Seed", "Case", "Method", "Off by", "Stated error"],
        [
            [
                run.seed,
                run.case,
                run.method,
                f"{run.evidence_miss:.4f}",
                f"{run.evidence_error:.4f}",
            ]
            for run in worst("evidence_z")
        ],
    )


def main(seeds, processes):
    if processes == 1:
        rows = list(map(run, seeds))
    else:
        with ProcessPoolExecutor(processes) as pool:
            rows = list(pool.map(run, seeds))
    runs = pd.DataFrame(rows, columns=COLUMNS)
    runs["evidence_z"] = (runs["evidence_miss"] / runs["evidence_error"]).abs()
    # Only NUTS may leave the evidence out. Anywhere else, that counts as a miss.
    runs.loc[(runs["method"] == "importance") & runs["evidence_z"].isna(), "evidence_z"] = np.inf
    print_methods(runs)
    print_worst(runs)

    refused = runs["seed"][runs["method"] == "refused"].tolist()
    share_off = (runs["largest_z"] > LARGEST_Z).mean()
    coverage = (runs["evidence_z"].dropna() <= 3).mean()
    print(
        f"\nRefused seeds: {refused or 'none'}. A quantile is over {LARGEST_Z} standard errors off "
        f"in {share_off:.1%} of {len(runs)} runs. The log evidence is within three stated errors "
        f"in {coverage:.1%} of the {runs['evidence_z'].count()} runs that give it."
    )
    changes = runs[["probability_change", "evidence_change"]].dropna()
    probability_change, evidence_change = changes.max()
    if len(changes):
        print(
            f"In {len(changes)} cases, a finer grid moved the exact probabilities by at most "
            f"{probability_change:.0e} and the log evidence by {evidence_change:.0e}."
        )
    faults = {
        "a run is refused": bool(refused),
        "too many runs have a quantile off": share_off > MOST_RUNS_OFF,
        "the log evidence is off too often": coverage < LEAST_EVIDENCE_COVERAGE,
        "the grid is too coarse": probability_change > PROBABILITY_TOLERANCE
        or evidence_change > EVIDENCE_TOLERANCE,
    }
    return ", ".join(fault for fault, occurred in faults.items() if occurred) or 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=240, help="the number of cases")
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    sys.exit(main(range(options.seed, options.seed + options.count), options.processes))
