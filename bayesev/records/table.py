"""Read a plain CSV of maxima."""

from pathlib import Path

import pandas as pd

from bayesev.digits import listing
from bayesev.errors import InputError


def read_columns(
    path: Path, column: str | None, others: list[str]
) -> tuple[pd.Series, pd.DataFrame]:
    frame = pd.read_csv(path)
    years = [name for name in frame if "year" in name.lower() and name != column]
    frame = frame.set_index(years[0], drop=False) if years else frame
    choices = (
        [column]
        if column in frame
        else [name for name in frame.select_dtypes("number") if name not in years[:1] + others]
    )
    if len(choices) != 1 or column not in (None, choices[0]):
        raise InputError(f"choose the values with --column: {listing(frame.columns)}")
    if absent := set(others) - set(frame):
        raise InputError(
            f"there is no column {listing(absent)}: there are {listing(frame.columns)}"
        )
    return frame[choices[0]], frame
