"""Time and memory from a dated file to its block maxima, beside `pandas.read_csv` alone."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import in_new_process, print_table

OURS = "block_maxima(read_record(path))"
PEER = "pd.read_csv(path, parse_dates=[0])"
SETUP = """
import pandas as pd
from pathlib import Path
from bayesev import block_maxima, read_record
path = Path({!r})
"""

rows = []
with tempfile.TemporaryDirectory() as folder:
    for size in (10**6, 10**7):
        times, path = (
            pd.date_range("1920", periods=size, freq="5min", name="time"),
            Path(folder) / "a.csv",
        )
        pd.Series(np.random.default_rng(1).normal(size=size).round(3), times, name="level").to_csv(
            path
        )
        runs = [
            [in_new_process(each, SETUP.format(str(path))) for each in (OURS, PEER)]
            for _ in range(5)
        ]
        ours, peer = np.median(runs, axis=0)
        rows.append(
            [
                f"{size:,}",
                f"{path.stat().st_size / 1e6:.0f}",
                f"{ours[0]:.2f}",
                f"{ours[0] / peer[0]:.1f}",
                f"{ours[1]:,.0f}",
                f"{ours[1] / peer[1]:.1f}",
            ]
        )
print_table(["Rows", "File (MB)", "Seconds", "Over pandas", "Peak MB", "Over pandas"], rows)
