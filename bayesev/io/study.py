"""A record with the covariates that a user names, from its own file or from another."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesev.extremes.given import Extremes
from bayesev.io.covariate_files import read_covariate_file
from bayesev.io.text.table import Format
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing, plain


class Covariates(NamedTuple):
    terms: dict[str, list[str]]
    table: pd.DataFrame  # those from a file of their own, by year
    source: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.terms.values() for name in names))

    @property
    def others(self) -> list[str]:
        """Those that the record's own file must give."""
        return [name for name in self.names if name not in self.table]

    def frames(self, y: Extremes | None = None) -> dict[str, Any]:
        """As the fits take them."""
        return {
            part: {name: self.column(name, y) for name in names}
            for part, names in self.terms.items()
        }

    def column(self, name: str, y: Extremes | None) -> Any:
        if name in self.table:
            return self.table[name]
        if y is None:
            return None
        if y.values.index.name != "year":
            return y.covariates[name]
        if name.lower() == "year" and y.quiet_years is not None and len(y.quiet_years):
            years = y.values.index.union(y.quiet_years.index).unique()
            return pd.Series(years, years)
        return pd.Series(y.covariates[name], y.values.index)

    def year_of(self, given: Mapping[str, float]) -> float | None:
        """If a year stands for all the covariates."""
        return given["year"] if set(given) == {"year"} and self.names != ["year"] else None

    def climate(
        self, given: Mapping[str, float], y: Extremes | None, flag: str
    ) -> dict[str, float]:
        """A year stands for the covariates of that year, and a bare number for the only one's."""
        given, names = dict(given), self.names
        if "" in given and len(names) == 1:
            given[names[0]] = given.pop("")
        if unknown := [name or "a bare number" for name in given if name not in (*names, "year")]:
            raise InputError(
                f"{flag} has {unknown[0]}, but the covariates are {listing(names) or 'none'}"
            )
        if "year" in given and not names:
            raise InputError(f"{flag} needs a covariate: give --location or --proportional")
        if (year := given.get("year")) is None or ("year" in names and not len(self.table.columns)):
            return given
        for name in (name for name in names if name not in given):
            column = self.column(name, y)
            value = column[column.index == year].mean() if isinstance(column, pd.Series) else np.nan
            if np.isnan(value):
                raise InputError(
                    f"{name} has no value for {plain(year)}: give it in {flag}, as {name}="
                )
            given[name] = float(value)
        return {name: given[name] for name in names}


def read_covariates(
    terms: Mapping[str, list[str]], path: Path | None, form: Format, smooth: int
) -> Covariates:
    """With a file and no names, its only column moves the location."""
    found = Covariates({part: names for part, names in terms.items() if names}, pd.DataFrame())
    if path is None:
        if smooth > 1:
            raise InputError("--smooth is for the file of --covariates")
        return found
    table, sentence = read_covariate_file(path, form, found.names, smooth)
    return Covariates(found.terms or {"location": list(table.columns)}, table, (sentence,))
