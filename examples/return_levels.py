"""The Potomac's 100-year flood, and whether the normal approximation would have done."""

from pathlib import Path

import pandas as pd

import bayesev as bev

flows = pd.read_csv(Path(__file__).parent / "data" / "potomac.csv", index_col=0)["flow_cfs"]
idata = bev.fit_gev(flows, random_seed=1)

levels = bev.return_level(idata, [10, 100])
print(levels.quantile([0.025, 0.5, 0.975], dim=["chain", "draw"]).to_pandas().round(-3))
print(f"Chance of 500,000 cfs within 50 years: {bev.predictive_maximum(idata, 50).sf(500_000):.0%}")
print(bev.check_normality(idata))
bev.report(idata, "potomac.html", title="Floods of the Potomac")
