"""Read a plain CSV of maxima."""

from pathlib import Path

import pandas as pd

from bayesev.digits import listing
from bayesev.errors import InputError


def read_series(path: Path, column: str | None) -> pd.Series:
    frame = pd.read_csv(path)
    years = [name for name in frame if "year" in name.lower() and name != column]
    frame = frame.set_index(years[0]) if years else frame
    choices = [column] if column in frame else list(frame.select_dtypes("number"))
    if len(choices) != 1 or column not in (None, choices[0]):
        raise InputError(f"choose the values with --column: {listing(frame.columns)}")
    return frame[choices[0]]
