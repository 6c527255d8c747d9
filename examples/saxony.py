"""Are the sexes of siblings independent? Boys in 6,115 Saxon families of twelve."""

from pathlib import Path

import pandas as pd

import bayesev as bev

table = pd.read_csv(Path(__file__).parent / "data" / "saxony.csv")
idata = bev.fit_curie_weiss(table["boys"], 12, weights=table["families"], random_seed=1)

for name, draws in idata.posterior.data_vars.items():
    print(f"{name} = {float(draws.mean()):.4f} (sd {float(draws.std()):.4f})")
print(idata.attrs["transition"])
bev.report(idata, "saxony.html", title="Boys in Saxon families of twelve")
