"""A table of each year's largest events, with a column for each rank."""

import re

import pandas as pd

from bayesev.data.record import Record
from bayesev.data.time.labels import YEAR_NAME
from bayesev.data.time.text import is_date
from bayesev.io.objects import from_ranked_table
from bayesev.io.text.table import Table
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing

_RANK = re.compile(r"\d|first|second|third|fourth|fifth|(larg|high|low|small)est", re.I)


def read_ranked(table: Table) -> Record | None:
    """None unless the table has one row a year, and several columns of values."""
    years = [name for name in table.numeric if YEAR_NAME.fullmatch(name)][:1]
    names = [name for name in table.numeric if name not in years]
    if not years or len(names) < 2 or not pd.Index(table.text(years[0])).is_unique:
        return None
    if odd := [name for name in names if not _RANK.search(name)]:
        raise InputError(
            f"{listing(names)} could be each year's largest events, or other quantities. If they "
            f"are, name them r1, r2 and so on, and remove any other column, such as {odd[0]}"
        )
    frame = pd.DataFrame({name: table.numbers(name) for name in names})
    for name in (name for name in table.names if table.mostly(name, is_date)):
        frame[f"date {name}"] = [cell if is_date(cell) else None for cell in table.text(name)]
    record = from_ranked_table(frame.set_index(table.times(years[0]).to_index()))
    return record.described(bare=False, layout=f"a table of the events {listing(names, 10)}")
