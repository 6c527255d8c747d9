"""Simulated daily rainfall, from 1971 to 2018."""

import numpy as np
import pandas as pd

import bayesev as bev

DAYS = pd.date_range("1971-01-01", "2018-12-31")


def rain(seed, days=DAYS):
    rng = np.random.default_rng(seed)
    return pd.Series(6 * rng.weibull(0.75, len(days)) * (rng.random(len(days)) < 0.3), days)


def storms(seed):
    """Each lasts four days."""
    values = rain(seed).to_numpy() * (np.random.default_rng(seed).random(len(DAYS)) < 0.08)
    course = [share * np.roll(values, i) for i, share in enumerate([0.8, 1, 0.9, 0.85])]
    return pd.Series(np.max(course, axis=0), DAYS)


def changed(peaks):
    peaks[:] *= 1.1
    return peaks


def three_largest(series, **columns):
    table = bev.block_maxima(series, largest=3)
    return pd.DataFrame(table.to_numpy(), table.index, table.columns).assign(**columns)
