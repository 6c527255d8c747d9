"""Make up a river with two kinds of flood, and a heat study with four climate models."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import genextreme

HERE = Path(__file__).parent
rng = np.random.default_rng(0)

# Snowmelt gives most years their largest flood, and autumn rain gives the rare great ones.
months = pd.date_range("1931-01", "2020-12", freq="MS", name="month")
flow = pd.Series(rng.gamma(8, 10, len(months)), months, name="flow (m3/s)")
for season, xi, mu, tau in (([5, 6, 7], -0.25, 400, 65), ([9, 10, 11], 0.25, 200, 85)):
    rows = months.month.isin(season)
    flow[rows] = genextreme.rvs(-xi, mu, tau, rows.sum(), random_state=rng)
flow.round().astype(int).to_csv(HERE / "simulated_river.csv", date_format="%Y-%m")


def heat(warming, base, slope):
    noise = genextreme.rvs(0.15, 0, 1.2, len(warming), random_state=rng)
    return (base + slope * warming + noise).rename("tmax (degC)").round(1)


folder = HERE / "simulated_heat"
folder.mkdir(exist_ok=True)
observed = pd.read_csv(HERE / "gistemp.csv", index_col="year")["anomaly_c"].loc[1950:2023]
heat(observed, 38, 1.6).to_csv(folder / "observed.csv")
years = pd.RangeIndex(1900, 2051, name="year")
for name, speed in zip("abcd", (1.6, 2.0, 2.3, 2.7)):
    warming = pd.Series(speed * np.linspace(0, 1, len(years)) ** 3, years, name="gsat").round(2)
    warming.to_csv(folder / f"gsat_{name}.csv")
    heat(warming, rng.normal(38, 2), rng.normal(1.5, 0.2)).to_csv(folder / f"model_{name}.csv")
