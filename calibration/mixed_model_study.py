"""`refine` against long NUTS runs, on mixed models and other hierarchies."""

import argparse
import logging
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pymc as pm
import xarray as xr
from agreement import (
    LARGEST_Z,
    method_of,
    quantile_sizes,
    refined_sizes,
    root_mean_square,
    z_scores,
)
from arviz_stats.base import array_stats
from mixed_models import CASES
from timing import print_table

import bayesev as bev

NUTS = {"draws": 5000, "tune": 1500, "chains": 4, "cores": 1, "nuts_sampler": "nutpie"}
PROBABILITIES = np.array([0.01, 0.05, 0.5, 0.95, 0.99])
ELEMENTS_COMPARED = 10  # of each variable
# What a reference must meet.
MOST_DIVERGENCES, LARGEST_RHAT, LEAST_EFFECTIVE = 5, 1.01, 1000


def pymc_model(model):
    return model if isinstance(model, pm.Model) else model.backend.model


def flattened(draws):
    """A variable's draws, as (chain, draw, element)."""
    return draws.values.reshape(*draws.shape[:2], -1)


def make_reference(case):
    """NUTS' draws of evenly spaced elements of each variable, leaving out constants."""
    model = (case.build_reference or case.build)()
    tree = case.sample(
        model=model, target_accept=case.target_accept, random_seed=1, quiet=True, **NUTS
    )
    names = list(tree.posterior.data_vars)
    if case.build_reference:
        written = case.build().named_vars
        names = [name for name in names if name in written]
    variables, elements, columns = [], [], []
    for name in names:
        draws = flattened(tree.posterior[name])
        varying = np.flatnonzero(draws[0].std(axis=0) > 1e-9)
        chosen = np.linspace(0, len(varying) - 1, min(len(varying), ELEMENTS_COMPARED)).round()
        for element in varying[chosen.astype(int)]:
            variables.append(name)
            elements.append(element)
            columns.append(draws[..., element])
    return xr.DataArray(
        np.array(columns),
        dims=("quantity", "chain", "draw"),
        coords={"name": ("quantity", variables), "element": ("quantity", elements)},
        attrs={"divergences": int(tree.sample_stats["diverging"].sum())},
    )


def load_reference(name, folder):
    path = folder / f"{name}.nc"
    if not path.exists():
        make_reference(CASES[name]).to_netcdf(path)
    return xr.load_dataarray(path)


def check_reference(reference):
    """A row of the reference's own diagnostics, and whether they are good enough."""
    draws = reference.values
    rhat, bulk = array_stats.rhat(draws).max(), array_stats.ess(draws).min()
    quantile = min(quantile_sizes(chains, PROBABILITIES).min() for chains in draws)
    divergences = reference.attrs["divergences"]
    sound = (
        divergences <= MOST_DIVERGENCES
        and rhat <= LARGEST_RHAT
        and min(bulk, quantile) >= LEAST_EFFECTIVE
    )
    return [len(draws), divergences, f"{rhat:.3f}", f"{bulk:,.0f}", f"{quantile:,.0f}"], sound


def scores(refined, reference):
    """Each quantile of refine's against the reference, in the standard errors of both runs."""
    rows = []
    for name, element, chains in zip(
        reference["name"].values, reference["element"].values, reference.values
    ):
        draws = flattened(refined.posterior[name])[..., element]
        shares = np.mean(chains[..., None] <= np.quantile(draws, PROBABILITIES), axis=(0, 1))
        variance = 1 / refined_sizes(refined, draws, PROBABILITIES)
        variance += 1 / quantile_sizes(chains, PROBABILITIES)
        rows.append(z_scores(shares, PROBABILITIES, 1 / variance))
    return np.array(rows)


def check_refine(name, reference):
    """A row of the results of `refine`, and whether it agrees with the reference."""
    model, start = CASES[name].build(), time.perf_counter()
    try:
        refined = bev.refine(model=model, random_seed=1)
    except bev.InputError as error:
        refined = None
        print(f"{name}: refused: {error}", file=sys.stderr)
    seconds = f"{time.perf_counter() - start:.1f}"
    parameters = f"{sum(value.size for value in pymc_model(model).initial_point().values()):,}"
    if refined is None:
        return [parameters, "refused", seconds, "", "", "", ""], False
    z = np.abs(scores(refined, reference))
    i, j = np.unravel_index(z.argmax(), z.shape)
    worst = f"{reference['name'].values[i]}[{reference['element'].values[i]}]"
    row = [parameters, method_of(refined), seconds, f"{refined.attrs['effective_draws']:,.0f}"]
    row += [f"{z.max():.1f}", f"{root_mean_square(z):.2f}", f"{worst} at {PROBABILITIES[j]:.0%}"]
    return row, z.max() <= LARGEST_Z


def main(names, folder, references_only):
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    folder.mkdir(parents=True, exist_ok=True)
    reference_rows, refine_rows, faults = [], [], []
    for name in names:
        reference = load_reference(name, folder)
        row, sound = check_reference(reference)
        reference_rows.append([name, *row])
        if not sound:
            faults.append(f"the reference for {name}")
        if not references_only:
            row, agrees = check_refine(name, reference)
            refine_rows.append([name, *row])
            if not agrees:
                faults.append(name)
        print(name, *row, sep=" | ", file=sys.stderr)
    header = ["Reference", "Quantities", "Divergences", "Largest R-hat", "Least bulk ESS"]
    print_table([*header, "Least ESS of a quantile"], reference_rows)
    if refine_rows:
        print()
        header = ["Model", "Parameters", "Method", "First call (s)", "Effective draws"]
        print_table([*header, "Largest z", "rms z", "Worst quantile"], refine_rows)
    return f"Failed: {', '.join(faults)}" if faults else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(CASES)}")
    parser.add_argument(
        "--references",
        type=Path,
        metavar="DIR",
        help="keep the NUTS draws here and reuse them; delete a model's file if you change it",
    )
    parser.add_argument("--references-only", action="store_true", help="do not run refine")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in CASES]:
        parser.error(f"no such model: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.references or Path(temporary)
        sys.exit(main(options.names or list(CASES), folder, options.references_only))
