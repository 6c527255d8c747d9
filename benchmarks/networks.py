"""Default fits of real records, beside SciPy's point fits of the same ones, on one thread.

The folder is that of calibration/records_study.py. Its floods, rain and sea levels are used.
"""

import sys
import time
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd
from scipy import stats
from timing import print_table

import bayesev as bev

EACH = 200  # records of a network, so that a grid's time is its cells' and not the call's


def networks_in(folder):
    """Yield some stations of each network, as a table with a column for each."""
    for path in sorted(Path(folder).glob("*.csv")):
        if path.name.startswith(("flood", "rain", "sea")):
            table = pd.read_csv(path).pivot_table("value", "year", "station")
            yield table.iloc[:, :: table.shape[1] // EACH + 1]


def one_by_one(fit, table):
    for station in table:
        with suppress(bev.InputError):
            fit(table[station].dropna())


def as_grid(table, **options):
    bev.fit_gev_grid(table.stack().to_xarray(), "year", threads=1, **options)


def processor_seconds(job, networks):
    start = time.process_time()
    for table in networks:
        job(table)
    return time.process_time() - start


JOBS = {
    "SciPy's point fit": partial(one_by_one, lambda y: stats.genextreme.fit(y.to_numpy())),
    "fit_gev": partial(one_by_one, bev.fit_gev),
    "fit_gev, with a trend": partial(one_by_one, partial(bev.fit_gev, location="year")),
    "A grid's cell": as_grid,
    "A grid's cell, with a trend": partial(as_grid, location="year"),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    networks = list(networks_in(sys.argv[1]))
    count = sum(table.shape[1] for table in networks)
    times = {
        name: min(processor_seconds(job, networks) for _ in range(2)) for name, job in JOBS.items()
    }
    peer = times["SciPy's point fit"]
    rows = [
        [name, f"{1e3 * each / count:.1f}", f"{peer / each:.1f}"] for name, each in times.items()
    ]
    print_table([f"{count} records", "ms each", "Times faster than SciPy"], rows)
