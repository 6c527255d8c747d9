"""The known gaps of a record, from a file, a table or a list of pairs."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesev.data.time import labels
from bayesev.data.time.calendars import DAY
from bayesev.io.objects import as_pandas
from bayesev.io.text.cells import read_content
from bayesev.io.text.table import Format, read_table
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.spelling import option


def read_gaps(source: Any, form: Format) -> Array:
    """Return (gap, 2) seconds. An end that is given as a day includes that day."""
    if isinstance(source, str | Path):
        table = read_table(read_content(Path(source), form.encoding), form)
        columns: list[Any] = [table.times(name) for name in table.names[:2]]
    else:
        frame = pd.DataFrame(as_pandas(source))
        columns = [labels.from_index(pd.Index(column)) for _, column in frame.iloc[:, :2].items()]
    if len(columns) < 2 or any(times is None or times.grain != "time" for times in columns):
        raise InputError(f"{option('gaps')} needs two columns of dates: each gap's first and last")
    starts, ends = (times.seconds for times in columns)
    if (backwards := ends < starts).any():
        raise InputError(
            f"the gap from {columns[0].name(int(backwards.argmax()))} ends before it starts"
        )
    return np.column_stack([starts, ends + (0 if np.any(ends % DAY) else DAY)])
