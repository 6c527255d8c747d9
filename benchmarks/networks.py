"""Default fits of real records, beside SciPy's point fits of the same ones.

The folder is that of calibration/records_study.py. Its floods, rain and sea levels are used.
"""

import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path

import pandas as pd
from scipy import stats
from timing import print_table

import bayesev as bev

EACH = 25  # records of a network
FITS = {
    "SciPy": lambda y: stats.genextreme.fit(y.to_numpy()),
    "Default": bev.fit_gev,
    "With a trend": lambda y: bev.fit_gev(y, location="year"),
}


def records_in(folder):
    for path in sorted(Path(folder).glob("*.csv")):
        if path.name.startswith(("flood", "rain", "sea")):
            stations = list(pd.read_csv(path, index_col="year").groupby("station")["value"])
            yield from (y for _, y in stations[:: len(stations) // EACH + 1])


def processor_seconds(fit, records):
    start = time.process_time()
    for y in records:
        with suppress(bev.InputError):
            fit(y)
    return time.process_time() - start


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    records = list(records_in(sys.argv[1]))
    times = {
        name: min(processor_seconds(fit, records) for _ in range(2)) for name, fit in FITS.items()
    }
    rows = [
        [name, f"{1e3 * each / len(records):.1f}", f"{times['SciPy'] / each:.1f}"]
        for name, each in times.items()
    ]
    print_table([f"{len(records)} records", "ms each", "Times faster than SciPy"], rows)
