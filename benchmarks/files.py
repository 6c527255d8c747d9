"""Time and memory for long dated files, beside `pandas.read_csv` alone."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import in_new_process, print_table

MAXIMA = "block_maxima(read_record(path))"
CURVES = "fit_durations(read_record(path), ['5min', '15min', '1h', '3h', '6h', '12h', '24h'])"
PEER = "pd.read_csv(path, parse_dates=[0])"
CASES = [
    ("Block maxima", MAXIMA, 10**6),
    ("Block maxima", MAXIMA, 10**7),
    ("IDF curves", CURVES, 3 * 10**6),
]
SETUP = """
import warnings
import pandas as pd
from pathlib import Path
from bayesev import block_maxima, fit_durations, read_record
warnings.simplefilter("ignore")
path = Path({!r})
"""


def write_rain(path, size):
    """Five-minute rain, in which a tenth of the hours are wet."""
    rng = np.random.default_rng(1)
    hours = size // 12 + 1
    storms = np.repeat(rng.exponential(0.2, hours) * (rng.random(hours) < 0.1), 12)[:size]
    times = pd.date_range("1920", periods=size, freq="5min", name="time")
    pd.Series((storms * rng.exponential(size=size)).round(2), times, name="rain_mm").to_csv(path)


def compare(name, statement, size, path):
    """Each figure is the median of three new processes."""
    write_rain(path, size)
    setup = SETUP.format(str(path))
    runs = [[in_new_process(each, setup) for each in (statement, PEER)] for _ in range(3)]
    ours, peer = np.median(runs, axis=0)
    ratios = [f"{each:.1f}" for each in ours / peer]
    return [name, f"{size:,}", f"{ours[0]:.2f}", ratios[0], f"{ours[1]:,.0f}", ratios[1]]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rows = [compare(*case, Path(folder, "rain.csv")) for case in CASES]
    print_table(["Job", "Rows", "Seconds", "Over pandas", "Peak MB", "Over pandas"], rows)
