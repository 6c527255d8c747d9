"""Covariates from a file of their own, by year."""

from pathlib import Path

import numpy as np
import pandas as pd

from bayesev.data.codes import find_code
from bayesev.io.text.cells import read_content
from bayesev.io.text.table import Format, read_table
from bayesev.io.text.times import find_times
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing, plain
from bayesev.utils.spelling import option


def read_covariate_file(
    path: Path, form: Format, wanted: list[str], smooth: int
) -> tuple[pd.DataFrame, str]:
    """Those of the wanted columns that it has, or its only one; and a sentence on how."""
    table = read_table(read_content(path, form.encoding), form)
    table.require_rectangle()
    times, timing = find_times(table, None, [])
    if times is None:
        raise InputError(f"{path.name} has no column of years, by which to join its covariates")
    choices = [name for name in table.numeric if name not in timing]
    own = {name.casefold(): name for name in choices}
    columns = {name: own[name.casefold()] for name in wanted if name.casefold() in own}
    if not wanted and len(choices) == 1:
        columns = {choices[0]: choices[0]}
    if not columns:
        raise InputError(
            f"name the covariate with {option('location')} or {option('proportional')}: "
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
    return frame, f"Took {listing(frame.columns)} from {path.name}{how}."
