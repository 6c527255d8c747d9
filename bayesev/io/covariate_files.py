"""Covariates from a file of their own, by year."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesev.core.errors import InputError, option
from bayesev.core.formatting import listing, plain
from bayesev.data.covariates import COLUMN_UNITS, SOURCE
from bayesev.data.missing_codes import find_code
from bayesev.data.units import is_placeholder
from bayesev.io.frames import VALUE, lengthened, table_of
from bayesev.io.request import Request
from bayesev.io.text.table import Format
from bayesev.io.text.times import find_times


def read_covariates(
    path: str | Path, names: Sequence[str] = (), smooth: int = 1, **form: Any
) -> pd.DataFrame:
    """Read covariates by year from a file, for the `location`, `scale` or `proportional` of a fit.

    A finer series gives the mean of each whole calendar year. A fit keeps all the years, so that
    any of them can stand for its covariates in `at` and `versus`.

    Parameters
    ----------
    names : list of str
        The result has those of these columns that the file has. The default is its only one,
        which takes the name of the file if it has none.
    smooth : int
        Take a centred mean of so many years.
    **form
        As in `read_record`.

    Examples
    --------
    >>> port_pirie.to_csv(tmp_path / "sea.csv")
    >>> bev.read_covariates(tmp_path / "sea.csv", smooth=4).shape
    (65, 1)
    """
    path = Path(path)
    layout = Format.of(**form)
    wanted = [names] if isinstance(names, str) else names
    table = table_of(path, layout)
    if not wanted:
        table = lengthened(table, Request())[0]
    table.require_rectangle()
    times, timing = find_times(table, None, [])
    if times is None:
        raise InputError(f"{path.name} has no column of years, by which to join its covariates")
    choices = [name for name in table.numeric if name not in (*timing, *table.labelling)]
    choices = [VALUE] if VALUE in table.units else choices
    by_case = {name.casefold(): name for name in choices}
    columns = {name: by_case[name.casefold()] for name in wanted if name.casefold() in by_case}
    if not wanted and len(choices) == 1:
        columns = {
            path.stem
            if is_placeholder(choices[0]) or VALUE in table.units
            else choices[0]: choices[0]
        }
    if not columns:
        raise InputError(
            f"name the covariate as its file does, with {option('location')}, "
            f"{option('proportional')} or {option('offset')}: "
            f"{path.name} has {listing(choices, 20)}"
        )
    frame = pd.DataFrame({name: table.numbers(key) for name, key in columns.items()}, times.years())
    for name, column in frame.items():
        if (code := find_code(column.to_numpy())) is not None:
            raise InputError(
                f"{name} in {path.name} has {plain(code)}: if that is a gap, give "
                f"--missing={plain(code)}"
            )
    how = ""
    if not frame.index.is_unique:
        if times.grain == "year" or len(np.unique(times.seconds)) < len(times):
            raise InputError(
                f"{path.name} has the year {frame.index[frame.index.duplicated()][0]} twice"
            )
        years = frame.groupby(level=0)
        frame = years.mean().where(years.count() >= 0.95 * years.size().median())
        how = ", as the mean of each whole calendar year"
    frame = frame.reindex(range(frame.index.min(), frame.index.max() + 1)).rename_axis("year")
    if smooth > 1:
        frame = frame.rolling(smooth, min_periods=1, center=True).mean().where(frame.notna())
        how += f", smoothed by a centred mean of {smooth} years, and of fewer at its ends"
    frame.attrs[SOURCE] = (f"Took {listing(frame.columns)} from {path.name}{how}.",)
    frame.attrs[COLUMN_UNITS] = {name: table.units_of(key) for name, key in columns.items()}
    return frame
