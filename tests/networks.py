"""Simulated annual maxima at several sites."""

import numpy as np
import pandas as pd


def network(seed, sites=6, years=40, shared=0.0, xi=0.1):
    """Each site's value is the larger of its own storm and one that all share."""
    rng = np.random.default_rng(seed)
    u = rng.gumbel(np.log1p(-shared), size=(years, sites))
    u = np.maximum(u, rng.gumbel(np.log(shared), size=(years, 1))) if shared else u
    index = pd.RangeIndex(1981, 1981 + years, name="year")
    return pd.DataFrame(30 + 8 * np.expm1(xi * u) / xi, index).add_prefix("s")


def with_attrs(series, **attrs):
    series.attrs.update(attrs)
    return series


def mapped_network(seed, sites=15, years=40, slope=0.0):
    """Rain on a square that grows to the east, with height, and by `slope` a year."""
    rng = np.random.default_rng(seed)
    table = network(seed + 1000, sites, years)
    places = pd.DataFrame(rng.uniform(0, 100, (sites, 3)), table.columns, ["x", "y", "height"])
    growth = np.exp(slope * (table.index.to_numpy()[:, None] - 2000))
    return table * size_at(places) * growth, places


def size_at(places):
    """By which `mapped_network` multiplies a GEV with mu = 30, tau = 8 and xi = 0.1."""
    return np.exp(0.004 * places["x"] + 0.003 * places["height"])
