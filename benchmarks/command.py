"""The command from start to end, beside importing what any such program needs."""

import subprocess
import sys
import tempfile
import timeit
from functools import partial

from timing import DATA, print_table

BASE = "-c", "import numba, pandas, scipy.special, xarray"
GEV = "-m", "bayesev", "gev", DATA / "port_pirie.csv"

with tempfile.TemporaryDirectory() as folder:
    jobs = {
        "Importing numba, pandas, scipy.special and xarray": BASE,
        "An answer as text": GEV,
        "With a trend": (*GEV, "--location", "year"),
        "A page": (*GEV, "--out", f"{folder}/page.html"),
    }
    times = {name: [] for name in jobs}
    for _ in range(8):  # in turn, so that a slow spell falls on all; the first may compile
        for name, job in jobs.items():
            run = partial(subprocess.run, [sys.executable, *job], check=True, capture_output=True)
            times[name].append(timeit.timeit(run, number=1))
medians = {name: sorted(own[1:])[3] for name, own in times.items()}
base = next(iter(medians.values()))
print_table(
    ["", "Seconds", "Ratio"], [[k, f"{t:.2f}", f"{t / base:.1f}"] for k, t in medians.items()]
)
