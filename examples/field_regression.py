"""Made-up committees whose members sway each other, and whose leaning follows a covariate."""

import arviz as az
import numpy as np
import pymc as pm

import bayesev as bev

rng = np.random.default_rng(1)
members, evidence = rng.integers(7, 25, size=200), rng.normal(size=200)
truth = bev.CurieWeiss.dist(n=members, beta=0.35, h=0.05 + 0.2 * evidence)
ayes = pm.draw(truth, random_seed=1)

with pm.Model():
    beta = pm.Normal("beta", 0, 1)
    h = pm.Normal("intercept", 0, 1) + pm.Normal("slope", 0, 1) * evidence
    bev.CurieWeiss("ayes", n=members, beta=beta, h=h, observed=ayes)
    idata = pm.sample(chains=4, random_seed=1)

print("The truth is beta = 0.35, intercept = 0.05 and slope = 0.2.")
print(az.summary(idata, ci_prob=0.95, ci_kind="hdi", kind="stats"))
