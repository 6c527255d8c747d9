"""GEV fits beside their peers, on the same data: speed, memory, and the hard cases."""

import json
import warnings

import arviz as az
import fitters
import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats
from timing import DATA, in_new_process, print_table, seconds

import bayesev as bev
from bayesev.gev.exact import maximum
from bayesev.gev.options import DEFAULTS
from bayesev.gev.posterior import posterior, specify
from bayesev.gev.prepare import prepare

PORT_PIRIE = pd.read_csv(DATA / "port_pirie.csv")["sea_level_m"].to_numpy()
HARD = json.loads((DATA.parents[1] / "tests/reference/gev_hard_cases.json").read_text())["cases"]
TOOLS = {
    "fit_gev": fitters.bayesev,
    "gev_mle": fitters.bayesev_mle,
    "SciPy": fitters.scipy,
    "xclim": fitters.xclim,
    "pyextremes (emcee)": fitters.pyextremes,
    "GenExtreme (pymc)": fitters.genextreme,
    "GenExtreme (nutpie)": fitters.genextreme_nutpie,
}


def sample(size):
    return stats.genextreme.rvs(-0.1, 10, 2, size=size, random_state=1)


def without_tree(y):
    model = specify(DEFAULTS)
    table = posterior(prepare(y, DEFAULTS, model).observations, model).table
    return table.draw(4000, np.random.default_rng()), maximum.estimate(table.nodes)


def single_fits():
    rows = []
    for y in (PORT_PIRIE, sample(1000), sample(100_000)):
        peer, *ours = (
            seconds(lambda f=f, y=y: f(y)) for f in (fitters.scipy, bev.fit_gev, without_tree)
        )
        rows.append(
            [f"{len(y):,}", f"{1e3 * ours[0]:.1f}", *(f"{peer / time:.0f}" for time in ours)]
        )
    print_table(
        [
            "n",
            "fit_gev, 4,000 draws (ms)",
            "Times faster than SciPy's estimate",
            "Without the tree",
        ],
        rows,
    )


def is_right(fit, case):
    """Within a tenth of a standard error of the MLE; for draws, that within their central 99%."""
    try:
        found = fit(np.array(case["values"]))
    except Exception:  # a refusal or a crash, neither of which is an answer
        return False
    best = np.array([case["mle"][name] for name in ("mu", "tau", "xi")])
    if found.ndim == 1:
        return bool(np.all(np.abs(found - best) < 0.1 * np.array(case["mle"]["se"])))
    low, high = np.quantile(found, [0.005, 0.995], axis=(0, 1))
    mixed = all(az.rhat(draws) < 1.1 for draws in found.T) or fit is fitters.pyextremes
    return bool(mixed and np.all((low < best) & (best < high)))


def tools():
    rows, cases, fastest = [], [case for case in HARD if case["mle"]], None
    for name, fit in TOOLS.items():
        time, found, rate = seconds(lambda fit=fit: fit(PORT_PIRIE), 0.2), fit(PORT_PIRIE), ["", ""]
        time = fitters.SAMPLING_TIMES.get(name.removeprefix("GenExtreme ").strip("()"), time)
        if found.ndim > 1:
            speed = min(az.ess(draws) for draws in found.T) / time
            fastest = fastest or speed
            rate = [f"{speed:,.0f}", f"{fastest / speed:,.0f}"]
        memory = in_new_process(f"fitters.{fit.__name__}({PORT_PIRIE.tolist()})", "import fitters")[
            1
        ]
        right = sum(is_right(fit, case) for case in cases)
        rows.append(
            [name, f"{1e3 * time:,.1f}", *rate, f"{memory:.0f}", f"{right} of {len(cases)}"]
        )
    header = ["Port Pirie", "ms", "Effective draws a second", "fit_gev's over that", "Peak MB"]
    print_table([*header, "Hard cases right"], rows)


def grids():
    y = sample((60, 10_000))
    times = {
        (cells, threads): seconds(
            lambda c=cells, t=threads: bev.fit_gev_grid(
                xr.DataArray(y[:, :c], dims=["year", "cell"]), threads=t
            )
        )
        for cells, threads in [(1000, 1), (10_000, 1), (10_000, None)]
    }
    peers = [
        seconds(lambda: [fitters.scipy(cell) for cell in y.T[:100]]) / 100,
        seconds(lambda: fitters.xclim(y[:, :100])) / 100,
    ]
    rows = [
        [
            f"{cells:,}",
            threads or "all",
            f"{1e3 * time / cells:.2f}",
            *(f"{peer * cells / time:.0f}" for peer in peers),
        ]
        for (cells, threads), time in times.items()
    ]
    print_table(
        ["Cells of 60 years", "Threads", "ms a cell", "Times faster than SciPy", "Than xclim"], rows
    )
    setup = "import numpy as np, xarray as xr, bayesev as bev"
    setup += "; y = np.random.default_rng(1).gumbel(size=(60, 180, 360))"
    time, memory = in_new_process(
        "bev.fit_gev_grid(xr.DataArray(y, dims=['year', 'lat', 'lon']))", setup
    )
    growth = times[10_000, 1] / times[1000, 1]
    print(
        f"\nTen times the cells take {growth:.1f} times as long. 360 x 180 "
        f"cells: {time:.0f} s, {memory:.0f} MB."
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the peers' overflows on the hard cases
    for table in (single_fits, grids, tools):
        table()
        print()
