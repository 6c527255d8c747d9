"""A lesson for statisticians: when a posterior is not normal, and counts whose units interact."""

from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import bayesev as bev

DATA = Path(__file__).parent / "data"

# 1. The distance is the most by which any probability under the Laplace approximation is wrong.
# With 65 years of sea levels the theory's limit is not yet reached.
sea = bev.fit_gev(DATA / "port_pirie.csv", prior="reference", random_seed=1)  # g(xi)/tau
print(bev.check_normality(sea))
bev.plot_qq(sea).savefig("qq.png")

# The difficulty is the end point, mu - tau/xi, which bounds the sea from above only if xi < 0.
end = bev.end_point(sea)
print(f"The chance that the sea has an upper limit is {float(end.bounds_extremes.mean()):.0%}.")

# 2. Are the sexes of siblings independent? In 6,115 Saxon families of twelve, not quite.
table = pd.read_csv(DATA / "saxony.csv")
boys = bev.fit_curie_weiss(table["boys"], 12, weights=table["families"], random_seed=1)
print(bev.count_summary(boys).round(4))
bev.report(boys, "saxony.html", title="Boys in Saxon families of twelve")

# 3. Simulated committees, whose members sway each other (beta) and follow the evidence (h).
rng = np.random.default_rng(1)
members, evidence = rng.integers(7, 25, size=200), rng.normal(size=200)
ayes = pm.draw(bev.CurieWeiss.dist(n=members, beta=0.35, h=0.05 + 0.2 * evidence), random_seed=1)
with pm.Model() as model:
    h = pm.Normal("intercept", 0, 1) + pm.Normal("slope", 0, 1) * evidence
    bev.CurieWeiss("ayes", n=members, beta=pm.Normal("beta", 0, 1), h=h, observed=ayes)

# The check needs no MCMC, and refine corrects the approximation into draws of the posterior.
print(bev.check_normality(model))
draws = bev.refine(model=model, random_seed=1)
print("The truth is beta = 0.35, intercept = 0.05 and slope = 0.2.")
print(draws.posterior.to_dataset().quantile([0.025, 0.5, 0.975]).to_pandas().round(3))

# 4. Where two phases coexist, the magnetization has two peaks and the posterior of h is cut off.
# No size of group makes either of them normal.
spins = bev.CurieWeissModel(3)
field = float(spins.first_order_curve(0.55))
bev.plot_limit(spins, 10_000, 0.55, field).savefig("magnetization.png")
_, plus = spins.rvs(10_000, 0.55, field, random_seed=1)
print(bev.check_normality(bev.fit_curie_weiss(plus, 10_000, 3, beta=0.55, random_seed=1)))
