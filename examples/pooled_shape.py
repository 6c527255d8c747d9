"""Summer heat at 24 stations of the Pacific Northwest, with their shapes pooled.

One heat wave makes the year's maximum at many of them, so they are worth far fewer independent
records. `fit_gev_region` measures that from the years that they share, and allows for it.
"""

import warnings
from pathlib import Path

import pandas as pd

import bayesev as bev

heat = pd.read_csv(Path(__file__).parent / "data" / "northwest_heat.csv", index_col="year")
with warnings.catch_warnings(action="ignore", category=bev.BayesevWarning):  # the table has them
    pooled = bev.fit_gev_region(heat, random_seed=1)
    naive = bev.fit_gev_region(heat, dependence=0, random_seed=1)

print(bev.region_summary(pooled, 100).filter(regex="level|notes").round(1))
print(f"They are worth {pooled.independent_sites:.1f} independent sites.")
for name, idata in {"Allowing for that": pooled, "Taken as independent": naive}.items():
    low, high = idata.posterior["xi_mean"].quantile([0.025, 0.975])
    print(f"{name}, their mean shape is from {low:.2f} to {high:.2f}.")
bev.report(pooled, "northwest.html")
