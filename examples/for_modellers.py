"""A lesson for PyMC modellers: write a GEV model, check it, mend its intervals and report it."""

from pathlib import Path

import pandas as pd
import pymc as pm

import bayesev as bev

ENDS = [0.025, 0.5, 0.975]
table = pd.read_csv(Path(__file__).parent / "data" / "northwest_heat.csv", index_col="year")
heat = table.iloc[-60:, :8].stack().dropna()
site, names = pd.factorize(heat.index.get_level_values(1))

# 1. bev.GEV is a distribution like any other. Data named "year" become a known covariate.
with pm.Model(coords={"site": names}) as model:
    year = pm.Data("year", heat.index.get_level_values("year"))
    base = pm.Normal("base", heat.mean(), 2 * heat.std(), dims="site")
    mu = base[site] + pm.Normal("per_decade", 0, 1) * (year - 1990) / 10
    tau, xi = pm.HalfNormal("tau", heat.std()), pm.Normal("xi", 0, 0.25)
    bev.GEV("y", mu, tau, xi, observed=heat.to_numpy())

    # 2. The GEV's support moves with its parameters, which makes pm.sample diverge. bev.sample
    # takes the same arguments, and stays inside the support.
    draws = bev.sample(chains=2, random_seed=1, quiet=True)

# 3. The residuals show a wrong distribution, or a trend of the wrong form.
bev.plot_residuals(draws, against="year").savefig("residuals.png")

# 4. The model takes the stations as independent, but they share their heat waves, as bev.sample
# has just warned. The adjustment widens the posterior to match.
wider = bev.adjust_for_dependence(draws, model, cluster="year")
for name, result in {"As sampled": draws, "Adjusted": wider}.items():
    print(name, result.posterior["per_decade"].quantile(ENDS).values.round(2))
bev.report(wider, "own_model.html")

# 5. For one record, gev_prior gives the g(xi)/tau priors of the exact fit.
y = table.iloc[:, 0].dropna().to_numpy()
with pm.Model():
    bev.GEV("y", *bev.gev_prior("temperature", data=y), observed=y)
    one = bev.compute_laplace(bev.sample(chains=2, random_seed=1, quiet=True), space="natural")

# 6. With xi < 0 the heat has an end point. The QQ plot shows where a normal approximation fails.
print("End point", bev.end_point(one).quantile(ENDS).values.round(1))
bev.plot_qq(one).savefig("qq.png")
