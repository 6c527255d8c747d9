"""`refine` against the exact masses and evidence of generated models that have several modes.

The models are mirrored factors, unknown periods, and ordered and unordered mixtures, each with and
without a hierarchy. The exact answers integrate the linear terms out, and the rest on a grid.
"""

import argparse
import logging
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats
from scipy.special import logsumexp
from timing import print_table

import bayesev as bev

TOLERANCE = 0.03
MODELS = {}


class Case(NamedTuple):
    model: pm.Model
    variable: str  # whose first element tells the modes apart
    grid: np.ndarray  # of that element
    log_density: np.ndarray  # log(prior x likelihood) there, with all else integrated out


def half_normal_nodes(count):
    """Return nodes for a HalfNormal(1) scale, and their log weights."""
    logs = np.linspace(np.log(1e-3), np.log(5), count)
    return np.exp(logs), stats.halfnorm.logpdf(np.exp(logs)) + logs + np.log(logs[1] - logs[0])


def mirrored(rng, hierarchy, _):
    """One factor with two loadings. Without the hierarchy, the factor is integrated out."""
    rows = 30
    y = rng.normal(size=(rows, 1)) * rng.choice([-1, 1], 2) * rng.uniform(0.7, 1.5, 2)
    y += rng.normal(0, 0.5, y.shape)
    centre = rng.uniform(0, 0.6)
    with pm.Model() as model:
        w = pm.Normal("w", pm.Data("centre", [centre, 0.0]), 1, shape=2, initval=[0.2, 0])
        s = pm.HalfNormal("s")
        data = pm.Data("data", y)
        if hierarchy:
            pm.Normal("y", pm.Normal("f", shape=(rows, 1)) * w, s, observed=data)
        else:
            pm.MvNormal("y", np.zeros(2), w[:, None] * w + s**2 * np.eye(2), observed=data)
    grid = np.linspace(-3.5, 3.5, 561)
    a, b = grid[:, None, None], grid[::2, None]
    scales, log_weights = half_normal_nodes(200)
    (aa, ab), (_, bb) = y.T @ y
    total = scales**2 + a**2 + b**2
    squares = (aa + bb - (a * a * aa + 2 * a * b * ab + b * b * bb) / total) / scales**2
    terms = -rows * np.log(2 * np.pi * scales * np.sqrt(total)) - squares / 2 + log_weights
    terms += stats.norm.logpdf(a, centre) + stats.norm.logpdf(b) + np.log(2 * (grid[1] - grid[0]))
    return Case(model, "w", grid, logsumexp(terms, axis=(1, 2)))


def periodic(rng, hierarchy, _):
    """A sine of unknown period. In the hierarchy, the spread of the groups' offsets is unknown."""
    rows = 24
    t = np.sort(rng.choice(60, rows, replace=False)) + rng.normal(0, 0.03, rows)
    groups = np.arange(rows) % 4
    wave = rng.uniform(0.3, 1.1) * np.sin(2 * np.pi * t / rng.uniform(5, 16) + rng.uniform(0, 6))
    y = hierarchy * rng.normal(0, 1, 4)[groups] + wave + rng.normal(0, 0.45, rows)
    with pm.Model() as model:
        angle = 2 * np.pi * pm.Data("t", t) / pm.LogNormal("P", np.log(10), 0.5)
        ab = pm.Normal("ab", 0, 1, shape=2)
        mean = ab[0] * pm.math.sin(angle) + ab[1] * pm.math.cos(angle)
        if hierarchy:
            mean += pm.Normal("o", 0, pm.HalfNormal("spread"), shape=4)[groups]
        pm.Normal("y", mean, pm.HalfNormal("s"), observed=pm.Data("data", y))
    logs = np.log(10) + np.linspace(-2.6, 2.6, 5000)
    angles = 2 * np.pi * t / np.exp(logs)[:, None]
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
    scales, log_weights = half_normal_nodes(90)
    terms = []
    for spread, log_weight in zip(*(half_normal_nodes(30) if hierarchy else ([0], [0]))):
        offsets = np.broadcast_to(spread * np.eye(4)[groups], (len(logs), rows, 4))
        design = np.concatenate([waves, offsets], axis=-1)
        values, axes = np.linalg.eigh(design.mT @ design)
        along = np.einsum("pij,pi->pj", axes, y @ design)[..., None] ** 2
        widened = values[..., None] + scales**2
        log_volume = np.log(widened).sum(axis=1) + (rows - 6) * np.log(scales**2)
        squares = (y @ y - (along / widened).sum(axis=1)) / scales**2
        logp = -(rows * np.log(2 * np.pi) + log_volume + squares) / 2
        terms.append(logsumexp(logp + log_weights, axis=1) + log_weight)
    grid = np.exp(logs)
    return Case(model, "P", grid, logsumexp(terms, axis=0) + stats.lognorm.logpdf(grid, 0.5, 0, 10))


def mixture(rng, hierarchy, ordered):
    """Two normal parts for three clusters. In the hierarchy, groups of other data share a mean."""
    y = np.repeat([-3.0, 0.0, 3.0], 6) + np.tile(rng.normal(0, 0.2, 6), 3)
    y[6:12] += rng.uniform(-0.03, 0.03) - y.mean()
    centres = np.sort(rng.normal(0, 0.5, 2))
    first = rng.uniform(0.47, 0.53)
    means = rng.normal(0, 1, 8)
    means += rng.normal(0, 0.1) - means.mean()
    with pm.Model() as model:
        order = {"transform": pm.distributions.transforms.ordered} if ordered else {}
        mu = pm.Normal("mu", pm.Data("centres", centres), 3, shape=2, initval=[-1, 1], **order)
        pm.NormalMixture("y", pm.Data("w", [first, 1 - first]), mu, 0.7, observed=pm.Data("x", y))
        if hierarchy:
            spread = pm.HalfNormal("spread")
            effects = pm.Normal("effects", mu.mean(), spread, shape=8, initval=np.zeros(8))
            pm.Normal("z", effects, 0.5, observed=pm.Data("means", means))
    grid = np.linspace(-6, 6, 601)
    a, b = np.meshgrid(grid, grid, indexing="ij")
    parts = [
        np.log(w) + stats.norm.logpdf(y, x[..., None], 0.7) for w, x in ((first, a), (1 - first, b))
    ]
    terms = np.logaddexp(*parts).sum(axis=-1) + np.log(grid[1] - grid[0])
    terms += stats.norm.logpdf(a, centres[0], 3) + stats.norm.logpdf(b, centres[1], 3)
    if hierarchy:
        spreads, log_weights = half_normal_nodes(60)
        each = stats.norm.logpdf(means, grid[:, None, None], np.hypot(spreads, 0.5)[:, None])
        terms += np.interp((a + b) / 2, grid, logsumexp(each.sum(axis=-1) + log_weights, axis=1))
    return Case(model, "mu", grid, logsumexp(np.where(ordered & (a >= b), -np.inf, terms), axis=1))


KINDS = {
    "Mirrored factor": (mirrored, None),
    "Unknown period": (periodic, None),
    "Unordered mixture": (mixture, False),
    "Ordered mixture": (mixture, True),
}


def case_of(seed):
    name = list(KINDS)[seed % 4]
    make, ordered = KINDS[name]
    hierarchy = bool(seed // 4 % 2)
    return name, hierarchy, make(np.random.default_rng(seed), hierarchy, ordered)


def errors_of(refined, case):
    """Return the largest error in a mode's mass, the number of modes, and the evidence's miss."""
    density = np.exp(case.log_density - case.log_density.max())
    masses = density * np.gradient(case.grid)
    dips = np.flatnonzero((density[1:-1] < density[:-2]) & (density[1:-1] <= density[2:])) + 1
    exact = np.add.reduceat(masses, np.r_[0, dips]) / masses.sum()
    draws = refined.posterior[case.variable].values
    draws = np.ravel(draws[..., 0] if draws.ndim == 3 else draws)
    found = np.bincount(np.searchsorted(case.grid[dips], draws), minlength=len(exact)) / len(draws)
    miss = refined.attrs["log_evidence"] - np.log(masses.sum()) - case.log_density.max()
    return np.abs(found - exact).max(), np.sum(exact > 0.01), miss


def run(seed):
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    name, hierarchy, case = case_of(seed)
    # One model of each kind takes each case's data, so that it is compiled once.
    model = MODELS.setdefault((name, hierarchy), case.model)
    pm.set_data({each.name: each.get_value() for each in case.model.data_vars}, model=model)
    row = {"seed": seed, "kind": name, "hierarchy": hierarchy}
    start = time.perf_counter()
    try:
        refined = bev.refine(model=model, random_seed=seed)
    except bev.InputError as error:
        return row | {"refused": True, "why": str(error)}
    mass, modes, miss = errors_of(refined, case)
    row |= {"refused": False, "mass": mass, "modes": modes, "seconds": time.perf_counter() - start}
    return row | {"z": abs(miss) / refined.attrs["log_evidence_error"], "why": refined.method}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=160)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        seeds = sorted(range(given.seed, given.seed + given.cases), key=lambda seed: seed % 8)
        table = pd.DataFrame(pool.map(run, seeds, chunksize=given.cases // 8))
    rows = [
        [
            *key,
            len(each),
            (each["modes"] > 1).sum(),
            each["refused"].sum(),
            f"{each['mass'].max():.3f}",
            (~(each["z"] < 3) & ~each["refused"]).sum(),
            f"{each['seconds'].median():.1f}",
        ]
        for key, each in table.groupby(["kind", "hierarchy"])
    ]
    columns = "Models", "With several modes", "Refused", "Worst mass", "Evidence off", "Seconds"
    print_table(["Kind", "Hierarchy", *columns], rows)
    print(table[table["refused"] | (table["mass"] > TOLERANCE) | ~(table["z"] < 3)].to_string())
