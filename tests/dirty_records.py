"""Seeded records with the faults of real ones: gaps, partial years, outliers, zeros, caps and ties.

Each seed gives a different mixture of them, with the options that its owner would give.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

import bayesev as bev

DAYS = pd.date_range("1986-01-28", "2020-12-31", name="date")
WARMING = pd.Series(
    np.linspace(0, 1.2, 121) ** 2, pd.RangeIndex(1900, 2021, name="year"), name="gmst"
)
SITES = list("ABCD")
EVENTS = {"blocks": {}, "peaks": {"per_year": 3}, "largest": {"largest": 3}}
FITS = {"blocks": bev.fit_gev, "peaks": bev.fit_peaks, "largest": bev.fit_largest}
OUTLIER = 5e7
FAULTS = "gaps", "partial years", "outlier", "zeros", "cap", "ties", "left out", "trend", "history"


@dataclass(frozen=True)
class Dirty:
    """Daily rain at four sites."""

    seed: int
    kind: str
    without: tuple = ()  # faults that a test's calls do not take

    def __str__(self):
        return f"{self.kind}-{self.seed}"

    @cached_property
    def faults(self):
        """Each comes in half the records, and any two seeds in a row have all between them."""
        has = np.random.default_rng(self.seed // 2).random(len(FAULTS)) < 0.5
        return {name for name, on in zip(FAULTS, has ^ self.seed % 2) if on} - set(self.without)

    @cached_property
    def table(self):
        rng = np.random.default_rng(self.seed)
        values = 7 * rng.weibull(0.8, (len(DAYS), len(SITES)))
        if "trend" in self.faults:
            values *= np.exp(0.3 * WARMING[DAYS.year].to_numpy())[:, None]
        if "zeros" in self.faults:
            values *= rng.random(values.shape) < 0.4
        table = pd.DataFrame(values.round(0 if "ties" in self.faults else 3), DAYS, SITES)
        if "gaps" in self.faults:
            table = table.mask(rng.random(values.shape) < 0.02)
            table.loc["1999"] = np.nan
        if "partial years" in self.faults:
            for year in 1990, 1994, 2003, 2008, 2017:
                table.loc[f"{year}-03" : f"{year}-{rng.integers(5, 12):02}"] = np.nan
        if "cap" in self.faults:
            table = table.clip(upper=self.cap)
        elif "outlier" in self.faults:
            table.loc["2005-06-01", "A"] = OUTLIER
        return table

    @property
    def cap(self):
        return 95.0 + 25 * ("trend" in self.faults) - 12 * ("zeros" in self.faults)

    @property
    def series(self):
        return self.table["A"].rename("rain")

    @property
    def record(self):
        return bev.read_record(self.series, absent="gap")

    @property
    def array(self):
        return xr.DataArray(self.table.rename_axis(columns="site"), name="rain")

    @property
    def options(self):
        by_fault = {
            "outlier": {"suspects": "drop"},
            "cap": {"cap": self.cap},
            "left out": {"leave_out": [1994, 2012]},
            "trend": {"proportional": WARMING},
            "history": {
                "historical": pd.Series({1910: 190.0, 1955: 230.0}, name="rain").rename_axis(
                    "year"
                ),
                "below": {170.0: range(1900, 1986)},
            },
        }
        chosen = {
            name: value for fault in self.faults for name, value in by_fault.get(fault, {}).items()
        }
        return EVENTS[self.kind] | chosen

    def fit(self, source=None, **further):
        options = {"random_seed": 0} | self.options | further
        return FITS[self.kind](self.record if source is None else source, **options)


def dirty_records(seeds, kinds=tuple(EVENTS), without=()):
    return [Dirty(seed, kind, without) for kind in kinds for seed in seeds]
