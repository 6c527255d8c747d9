"""Have Phoenix's hottest summer days warmed, and how much likelier has 116 °F become?"""

from pathlib import Path

import pandas as pd

import bayesev as bev

table = pd.read_csv(Path(__file__).parent / "data" / "phoenix_summer.csv", index_col="year")
idata = bev.fit_gev(table["tmax_f"], location={"year": table.index}, resolution=1, random_seed=1)

slope = idata.posterior["location_slope"].quantile([0.025, 0.5, 0.975])
print("Degrees a decade, median and 95% interval:", (10 * slope.to_numpy()).round(2))
ratio = bev.probability_ratio(idata, 116, at={"year": 1990}, versus={"year": 1948})
print(bev.attribution_summary(ratio).round(3))
bev.plot_levels_over_time(idata).savefig("phoenix.png")
