"""4,000 exact draws on Port Pirie, beside SciPy's point estimate."""

import pandas as pd
from scipy import stats
from timing import DATA, seconds

import bayesev as bev

y = pd.read_csv(DATA / "port_pirie.csv")["sea_level_m"].to_numpy()
ours, peer = seconds(lambda: bev.fit_gev(y)), seconds(lambda: stats.genextreme.fit(y))
print(f"fit_gev {1e3 * ours:.1f} ms, SciPy {1e3 * peer:.1f} ms: {peer / ours:.1f} times faster")
