"""Models of the kinds that PyMC users write. All data are simulated, but for three classic sets."""

import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
from scipy import stats

import bayesev as bev

# Rubin (1981), Racine and others (1986), and Gaver and O'Muircheartaigh (1987).
EFFECTS, ERRORS = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
DOSES, DEATHS = np.array([-0.86, -0.3, -0.05, 0.73]), [0, 1, 3, 5]
HOURS = np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5])
FAILURES = [5, 1, 5, 14, 3, 19, 1, 1, 4, 22]
MODELS = {}


def study(build):
    def made():
        with pm.Model() as model:
            own = build(np.random.default_rng(len(build.__name__)))
        return own or model

    MODELS[build.__name__.replace("_", " ")] = made
    return build


def linear(rng, rows, columns):
    x = rng.normal(size=(rows, columns))
    mean = pm.Normal("a", 0, 10) + x @ pm.Normal("b", 0, 5, shape=columns)
    return x @ rng.normal(size=columns) / np.sqrt(columns), mean


@study
def regression(rng):
    truth, mean = linear(rng, 100, 3)
    pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=rng.normal(truth))


@study
def wide_regression(rng):
    truth, mean = linear(rng, 2000, 30)
    pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=rng.normal(truth))


@study
def robust_regression(rng):
    truth, mean = linear(rng, 200, 2)
    nu, sigma = pm.Gamma("nu", 2, 0.1), pm.HalfNormal("sigma", 5)
    pm.StudentT("y", nu=nu, mu=mean, sigma=sigma, observed=truth + rng.standard_t(4, 200))


@study
def logistic(rng):
    truth, mean = linear(rng, 400, 8)
    pm.Bernoulli("y", logit_p=mean, observed=rng.logistic(truth) > 0)


@study
def poisson(rng):
    truth, mean = linear(rng, 300, 4)
    pm.Poisson("y", pt.exp(mean), observed=rng.poisson(np.exp(1 + truth / 2)))


@study
def negative_binomial(rng):
    truth, mean = linear(rng, 80, 2)
    y = rng.poisson(np.exp(1 + truth / 2) * rng.gamma(3, 1 / 3, 80))
    pm.NegativeBinomial("y", mu=pt.exp(mean), alpha=pm.Exponential("alpha", 0.1), observed=y)


@study
def bioassay(rng):
    a, b = pm.Flat("alpha"), pm.Flat("beta")
    pm.Deterministic("LD50", -a / b)
    pm.Binomial("y", 5, logit_p=a + b * DOSES, observed=DEATHS)


@study
def centred_schools(rng):
    theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
    pm.Normal("y", theta, ERRORS, observed=EFFECTS)


@study
def non_centred_schools(rng):
    theta = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=8)
    pm.Normal("y", pm.Deterministic("theta", theta), ERRORS, observed=EFFECTS)


@study
def pumps(rng):
    rate = pm.Gamma("rate", pm.Exponential("a", 1), pm.Gamma("b", 0.1, 1), shape=10)
    pm.Poisson("y", rate * HOURS, observed=FAILURES)


@study
def varying_intercepts(rng):
    group = np.arange(600) % 15
    a = pm.Normal("a", pm.Normal("mu", 0, 5), pm.HalfNormal("spread", 2), shape=15)
    y = rng.normal(rng.normal(size=15)[group])
    pm.Normal("y", a[group], pm.HalfNormal("sigma", 2), observed=y)


@study
def lkj(rng):
    chol, _, _ = pm.LKJCholeskyCov("chol", n=3, eta=2, sd_dist=pm.Exponential.dist(1))
    y = rng.multivariate_normal([0, 1, 2], 0.5 + np.eye(3), 150)
    pm.MvNormal("y", pm.Normal("mu", 0, 5, shape=3), chol=chol, observed=y)


@study
def simplex(rng):
    pm.Multinomial("y", 60, pm.Dirichlet("w", np.ones(5)), observed=[25, 15, 10, 7, 3])


@study
def zero_sum(rng):
    group = np.arange(120) % 6
    mean = pm.Normal("a", 0, 3) + pm.ZeroSumNormal("effect", shape=6)[group]
    pm.Poisson("y", pt.exp(mean), observed=rng.poisson(np.exp(rng.normal(1, 0.4, 6))[group]))


@study
def ordered_cutpoints(rng):
    x = rng.normal(size=200)
    cuts = pm.Normal("cuts", [-1, 0, 1], 2, transform=pm.distributions.transforms.ordered)
    y = np.digitize(rng.logistic(x), [-1, 0.3, 1.5])
    pm.OrderedLogistic("y", pm.Normal("b", 0, 2) * x, cuts, observed=y, compute_p=False)


@study
def hsgp(rng):
    x = np.linspace(0, 10, 100)[:, None]
    length, height = pm.InverseGamma("length", 8, 12), pm.LogNormal("height", 0, 0.3)
    gp = pm.gp.HSGP(m=[10], c=1.5, cov_func=height**2 * pm.gp.cov.Matern52(1, length))
    y = rng.normal(np.sin(x[:, 0]), 0.5)
    pm.Normal("y", gp.prior("f", x), pm.HalfNormal("sigma"), observed=y)


@study
def imputation(rng):
    x = rng.normal(size=100)
    y, x[:4] = rng.normal(1 + 2 * x), np.nan
    filled = pm.Normal("x", pm.Normal("centre"), 1, observed=x)
    mean = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * filled
    pm.Normal("y", mean, pm.HalfNormal("sigma", 3), observed=y)


@study
def named_dims(rng):
    pm.modelcontext(None).add_coords({"site": list("abcd"), "year": range(40)})
    y = pmd.as_xtensor(rng.normal([0, 1, 2, 3], 1, (40, 4)), dims=("year", "site"))
    mean = pmd.Normal("a", 0, 5) + pmd.ZeroSumNormal("effect", 3, core_dims="site")
    pmd.Normal("y", mean, pmd.HalfNormal("sigma", 3), observed=y)


@study
def mixture(rng):
    y = np.r_[rng.normal(-2, 1, 80), rng.normal(2, 1, 120)]
    pm.NormalMixture("y", pm.Dirichlet("w", [2, 2]), pm.Normal("mu", 0, 4, shape=2), 1, observed=y)


@study
def autoregression(rng):
    y = np.zeros(150)
    for t in range(1, 150):
        y[t] = rng.normal(0.85 * y[t - 1])
    pm.Normal("y", pm.Uniform("rho", -1, 1) * y[:-1], pm.HalfNormal("sigma", 3), observed=y[1:])


@study
def growth_curve(rng):
    age = np.linspace(1, 30, 27)
    curve = pm.Normal("a", 0, 10) - pm.HalfNormal("b", 5) * pm.Beta("rate", 2, 1) ** age
    pm.Normal("y", curve, pm.HalfNormal("sigma"), observed=rng.normal(2.65 - 0.87**age, 0.1))


@study
def censored_survival(rng):
    shape, scale = pm.Gamma("shape", 2, 1), pm.LogNormal("scale", 0, 2)
    y = np.minimum(3 * rng.weibull(1.5, 40), 3)
    pm.Censored("y", pm.Weibull.dist(shape, scale), None, 3, observed=y)


@study
def heavy_tail(rng):
    pm.Cauchy("y", pm.Normal("mu", 0, 30), 1, observed=[-0.5, 0.7])


@study
def gev(rng):
    return bev.gev_model(stats.genextreme.rvs(-0.1, 10, 2, 80, random_state=rng))


def table(rng):
    x, group = rng.normal(5, 2, 160), np.arange(160) % 8
    y = rng.normal(1 + x / 2 + rng.normal(size=8)[group])
    return pd.DataFrame({"x": x, "g": group.astype(str), "y": y})


@study
def bambi_regression(rng):
    import bambi

    return bambi.Model("y ~ x + g", table(rng))


@study
def bambi_groups(rng):
    import bambi

    return bambi.Model("y ~ x + (1|g)", table(rng))
