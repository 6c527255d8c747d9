"""Twelve made-up rain gauges that share one shape.

Pooling narrows the interval for xi, but only as far as the sites are independent. One storm often
makes the year's maximum at several of them. The model below then counts that storm several times,
and its interval is too narrow: if they are strongly correlated, trust it little more than one.
"""

import numpy as np
import pymc as pm

import bayesev as bev

truth = bev.GEV.dist(mu=np.linspace(30, 50, 12), tau=np.linspace(8, 14, 12), xi=0.15, size=(35, 12))
rain = pm.draw(truth, random_seed=1)

with pm.Model(coords={"year": range(1990, 2025), "site": list("ABCDEFGHIJKL")}):
    mu = pm.Normal("mu", 40, 20, dims="site")
    tau = pm.LogNormal("tau", np.log(10), 1, dims="site")
    xi = pm.Normal("xi", 0, 0.3)
    bev.GEV("rain", mu=mu, tau=tau, xi=xi, observed=rain, dims=("year", "site"))
    pooled = bev.sample(chains=4, random_seed=1)

alone = bev.fit_gev(rain[:, 0], random_seed=1)
for name, idata in {"Site A alone": alone, "Pooled": pooled.sel(site="A")}.items():
    shape = idata.posterior["xi"].quantile([0.025, 0.975]).to_numpy().round(2)
    level = bev.return_level(idata, 100).quantile([0.025, 0.975]).to_numpy().round()
    print(f"{name}: 95% intervals {shape} for xi, and {level} mm for A's 100-year rain")
print("These sites are independent. Correlated ones would make the pooled intervals too narrow.")
