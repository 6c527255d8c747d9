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
