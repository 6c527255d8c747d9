"""What every part of a region's page draws on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.analysis import regions
from bayesev.core.formatting import estimate, number
from bayesev.gev import risk
from bayesev.gev.result import GEVFit
from bayesev.reporting.page import Item, Options

MOST_ROWS = 1000  # of a table on the page
_TERMINAL_ROWS = 30


@dataclass(frozen=True)
class Subject:
    """A region or a prediction from one, with the question that is asked of it."""

    fit: GEVFit
    options: Options

    @property
    def is_gauged(self) -> bool:
        return self.fit.about.region is not None

    @property
    def is_of_durations(self) -> bool:
        return "hours" in self.numbers

    @property
    def is_grid(self) -> bool:
        return isinstance(self.numbers.index, pd.MultiIndex)

    @property
    def noun(self) -> str:
        return "duration" if self.is_of_durations else "site" if self.is_gauged else "place"

    @cached_property
    def periods(self) -> np.ndarray:
        return np.unique(risk.checked_periods(self.options.periods))

    @property
    def main_level(self) -> str:
        return regions.level_key(self.options.main_period)

    @cached_property
    def numbers(self) -> pd.DataFrame:
        """Unrounded, with a row even for a site that was left out."""
        return regions.table(self.fit, self.periods, self.options.ci_prob, self.options.at)

    @cached_property
    def rows(self) -> pd.DataFrame:
        return self.numbers.dropna(subset="xi_pooled")

    @cached_property
    def figures(self) -> xr.Dataset:
        """Those of the main period, in the places' own layout."""
        options = self.options
        return regions.pooled_figures(self.fit, options.main_period, options.ci_prob, options.at)

    @cached_property
    def names(self) -> pd.Index:
        """Of the rows, for people."""
        rows = self.rows
        if self.is_grid:
            names = [
                ", ".join(f"{axis} {_short(value)}" for axis, value in zip(rows.index.names, cell))
                for cell in rows.index
            ]
        elif "site_name" in rows:
            pairs = zip(map(str, rows.index), rows["site_name"])
            names = [site if site == name else f"{name} ({site})" for site, name in pairs]
        else:
            names = list(map(str, rows.index))
        return pd.Index(names, name=self.noun.capitalize())

    def estimates(self, key: str, count: int = MOST_ROWS) -> list[str]:
        """Write the first rows' medians and intervals of one quantity."""
        columns = self.rows[[key + end for end in regions.ENDS]]
        return [estimate(*ends) for ends in columns.to_numpy()[:count]]

    def pooled(self, key: str) -> list[str]:
        """Write the first rows' pooled estimates, for a key such as `level_100`."""
        return self.estimates(f"{key}_pooled")

    def medians(self, key: str) -> list[str]:
        """Write the same without their intervals."""
        return self.to_design_by(key, "pooled")

    def by_period(
        self, write: Callable[[str], list[str]], quantity: str = "level", periods: Any = None
    ) -> pd.DataFrame:
        """Return a table with a column for each period, whose cells `write` gives."""
        periods = self.periods if periods is None else periods
        return self.table({f"{t:,g} years": write(f"{quantity}_{t:.10g}") for t in periods})

    def to_design_by(self, key: str, figure: str = "predictive") -> list[str]:
        """Write the first rows' predictive levels, for a key such as `level_100`."""
        columns = self.rows[[f"{key}_{end}" for end in (figure, "pooled_lower", "pooled_upper")]]
        return [number(level, high - low) for level, low, high in columns.to_numpy()[:MOST_ROWS]]

    def table(self, columns: dict[str, Any]) -> pd.DataFrame:
        return pd.DataFrame(columns, self.names[:MOST_ROWS])

    def on_the_page(self, table: pd.DataFrame) -> list[Item]:
        if self.is_grid:
            return []
        cut = f"The table shows the first {MOST_ROWS:,}; the CSV file has all."
        return [cut, table] if len(self.rows) > MOST_ROWS else [table]

    def on_the_terminal(self, table: pd.DataFrame) -> pd.DataFrame:
        if self.is_grid:
            return table.head(0)
        brief = table.head(_TERMINAL_ROWS).astype(object)
        if rest := len(self.rows) - len(brief):
            brief.loc[f"and {rest:,} more"] = ""
        return brief


def _short(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
