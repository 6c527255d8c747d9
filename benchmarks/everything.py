"""Time every public function and command, on a small and a large input, cold and warm.

Cold is with nothing in numba's or PyTensor's cache. Give the names of `TABLES` for only those.
"""

import inspect
import json
import os
import subprocess
import sys
import tempfile
import timeit
import warnings
from functools import partial
from pathlib import Path
from statistics import median

import pandas as pd
from scipy import stats
from timing import DATA, print_table, seconds
from workloads import COMMANDS, FUNCTIONS, TIMED_WITHIN_OTHERS, Inputs

import bayesev as bev

IMPORTS = "-c", "import numba, pandas, scipy.special, xarray"


def run(arguments, folder, cold=False):
    """Return the seconds that a new Python process takes, and what it prints."""
    with tempfile.TemporaryDirectory() as empty:
        caches = {"NUMBA_CACHE_DIR": empty, "PYTENSOR_FLAGS": f"base_compiledir={empty}"}
        paths = {"PYTHONPATH": str(Path(__file__).parent), "MPLBACKEND": "agg"}
        start = timeit.default_timer()
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | paths | (caches if cold else {}),
            capture_output=True,
            text=True,
        )
    if done.returncode:
        sys.exit(f"{' '.join(arguments)} failed:\n{done.stderr}")
    return timeit.default_timer() - start, done.stdout


def time_functions(large, first_calls):
    """Print the times as JSON. A first call pays only for what no earlier one has compiled."""
    import matplotlib.pyplot as plt

    warnings.simplefilter("ignore")
    inputs, times = Inputs(".", large), {}
    for label, arguments_for in FUNCTIONS.items():
        arguments, keywords = arguments_for(inputs)
        call = partial(getattr(bev, label.split(",")[0]), *arguments, **keywords)
        first = timeit.timeit(call, number=1)
        times[label] = first if first_calls else seconds(call, 0.05)
        plt.close("all")
    print(json.dumps(times))


def functions(small, large):
    public = {name for name in bev.__all__ if inspect.isfunction(getattr(bev, name))}
    if untimed := public - set(FUNCTIONS) - TIMED_WITHIN_OTHERS:
        sys.exit(f"workloads.py has no input for {', '.join(sorted(untimed))}")

    def column(folder, cold=False):
        code = f"import everything; everything.time_functions({folder == large}, {cold})"
        return json.loads(run(["-c", code], folder, cold)[1].splitlines()[-1])

    columns = column(small, cold=True), column(small), column(large)
    rows = [[name, *(f"{1e3 * each[name]:,.1f}" for each in columns)] for name in FUNCTIONS]
    print_table(["Function", "Cold (ms)", "Warm (ms)", "Large (ms)"], rows)


def commands(small, large):
    """Each time is over that of the imports, which are timed between the commands."""
    imports, times = [], {}
    for name, line in COMMANDS.items():
        text = "-m", "bayesev", *line.split()
        page = *text, "--out", "page.html"
        run(page, small)  # which fills the cache
        warm = [median(run(each, small)[0] for _ in range(3)) for each in (text, page)]
        times[name] = run(text, small, cold=True)[0], *warm, run(page, large)[0]
        imports.append(run(IMPORTS, small)[0])
    base = median(imports)
    rows = [[name, *(f"{each / base:.1f}" for each in own)] for name, own in times.items()]
    print(f"The imports take {base:.2f} s.\n")
    print_table(["Command", "Cold", "Warm", "With a page", "Large, with a page"], rows)


def beside_scipy(small, _):
    """The quickest calls, over SciPy's point fit of a GEV to the same 47 values."""
    inputs, saxony = Inputs(small, False), pd.read_csv(DATA / "saxony.csv")
    jobs = {
        "check_normality of an exact fit": partial(bev.check_normality, inputs.fit),
        "A fit with a trend": partial(bev.fit_gev, inputs.y, location=inputs.warming),
        "A Curie-Weiss fit of Saxony's table": partial(
            bev.fit_curie_weiss, saxony["boys"], 12, weights=saxony["families"]
        ),
    }
    records = [inputs.y, *inputs.models]
    peer = median(seconds(partial(stats.genextreme.fit, each), 0.5) for each in records)
    times = {name: seconds(job) for name, job in jobs.items()}
    rows = [[name, f"{1e3 * taken:.1f}", f"{taken / peer:.2f}"] for name, taken in times.items()]
    print_table(["Call", "ms", "Over SciPy's point fit"], rows)


TABLES = {"beside-scipy": beside_scipy, "commands": commands, "functions": functions}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as root:
        folders = Path(root, "small"), Path(root, "large")
        for is_large, folder in enumerate(folders):
            Inputs(folder, is_large).write_files()
        for name in sys.argv[1:] or TABLES:
            TABLES[name](*folders)
            print()
