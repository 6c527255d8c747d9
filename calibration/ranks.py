"""Draw the truth from the prior and data from the truth: its rank in the posterior is uniform.

Each study returns those ranks, as shares, with a row for each simulation.
"""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

import bayesev as bev

BATCH = 40  # independent simulations that NUTS samples as one model, to share its compilation
TIME = np.linspace(-1, 1, 30)[:, None]


# Ranks are uniform only if every value enters the likelihood as it was simulated.
AS_SIMULATED = {"suspects": "keep", "censor_below": -np.inf}


def ranks_of(tree, truth):
    return np.stack(
        [(tree.posterior[name] < value).mean(("chain", "draw")) for name, value in truth.items()],
        -1,
    )


def exact_gev(count, rng):
    """1/tau is the right-invariant prior, so any fixed mu and tau will do."""
    rows = []
    for xi in rng.beta(9, 5, count) - 0.5:
        law = stats.genextreme(-xi, 10, 2)
        with warnings.catch_warnings(action="ignore", category=bev.BayesevWarning):
            tree = bev.fit_gev(
                law.rvs(20, random_state=rng), "beta", random_seed=rng, **AS_SIMULATED
            )
        tree["posterior"]["level"] = bev.return_level(tree, 100)
        rows.append(ranks_of(tree, {"mu": 10, "tau": 2, "xi": xi, "level": law.isf(0.01)}))
    return np.array(rows)


def gev_truth(size, rng):
    truth = {"mu": rng.normal(10, 2, size), "slope": rng.normal(0, 1, size)}
    truth |= {"tau": rng.lognormal(0.5, 0.4, size), "xi": rng.normal(0, 0.25, size)}
    location = truth["mu"] + truth["slope"] * TIME
    return truth, stats.genextreme.rvs(-truth["xi"], location, truth["tau"], random_state=rng)


def gev_regressions(y):
    size = y.shape[1]
    with pm.Model() as model:
        location = pm.Normal("mu", 10, 2, shape=size) + pm.Normal("slope", 0, 1, shape=size) * TIME
        tau, xi = pm.LogNormal("tau", 0.5, 0.4, shape=size), pm.Normal("xi", 0, 0.25, shape=size)
        bev.GEV("y", location, tau, xi, observed=pm.Data("data", y))
    return model


def nuts(model, rng, sample=pm.sample):
    return sample(
        model=model,
        chains=2,
        cores=1,
        random_seed=rng,
        quiet=True,
        compute_convergence_checks=False,
    )


def confined_nuts(count, rng):
    rows = []
    for _ in range(-(-count // BATCH)):
        truth, y = gev_truth(BATCH, rng)
        rows.append(ranks_of(nuts(gev_regressions(y), rng, bev.sample), truth))
    return np.vstack(rows)


def metropolis(count, rng):
    """The step is driven directly, since `pm.sample` would compile its trace anew each time."""
    model, rows = gev_regressions(np.zeros((len(TIME), 1))), []
    step, start = bev.AdaptiveMetropolis(model=model), model.initial_point()
    for _ in range(count):
        truth, y = gev_truth(1, rng)
        pm.set_data({"data": y}, model)
        step.setup_chain(rng, 5000, 5000)
        point, draws = start, []
        for i in range(10_000):
            if i == 5000:
                step.stop_tuning()
            point = step.step(point)[0]
            draws.append([point["mu"], point["slope"], np.exp(point["tau_log__"]), point["xi"]])
        rows.append(
            np.mean(np.array(draws[5000:]) < np.array(list(truth.values())), axis=0).ravel()
        )
    return np.array(rows)


def exact_spins(model, sizes, priors, known=None):
    def simulate(count, rng):
        rows = []
        for _ in range(count):
            truth = {name: prior.rvs(random_state=rng) for name, prior in priors.items()}
            counts = np.array(
                [model.rvs(n, **truth, **known or {}, random_seed=rng) for n in sizes]
            )
            options = {"p": model.p, "prior": priors, "random_seed": rng, **(known or {})}
            if isinstance(model, bev.PottsModel):
                tree = bev.fit_potts(counts, **options)
            else:
                tree = bev.fit_curie_weiss(counts[:, 1], sizes, **options)
            rows.append(ranks_of(tree, truth))
        return np.array(rows)

    return simulate


def spins_under_nuts(count, rng):
    """Each simulation has a Curie-Weiss and a Potts sample, with parameters of their own."""
    rows, two, three = [], bev.CurieWeissModel(2), bev.PottsModel(2, 3)
    for _ in range(-(-count // BATCH)):
        truth = {name: rng.normal(0.3, 0.3, BATCH) for name in ("beta", "h", "coupling", "field")}
        k = [two.rvs(12, *point, 10, rng)[:, 1] for point in zip(truth["beta"], truth["h"])]
        c = [three.rvs(8, *point, 10, rng) for point in zip(truth["coupling"], truth["field"])]
        with pm.Model() as model:
            beta, h, coupling, field = (pm.Normal(name, 0.3, 0.3, shape=BATCH) for name in truth)
            bev.CurieWeiss("k", 12, beta, h, observed=pm.Data("ks", np.stack(k, 1)))
            bev.CurieWeissPotts(
                "c", 8, 3, coupling, field[:, None], observed=pm.Data("cs", np.stack(c, 1))
            )
        rows.append(ranks_of(nuts(model, rng), truth))
    return np.vstack(rows)


_THREE_SPIN = bev.CurieWeissModel(3)
_BOTH = {"beta": stats.norm(0.6, 0.4), "h": stats.norm(0, 0.3)}
_ON_THE_CURVE = {"h": stats.norm(_THREE_SPIN.first_order_curve(0.55), 0.01)}


def sampled_gev(part, bounded=False):
    """Flat priors on mu and on location slopes, with 1/tau, are invariant: any truth will do."""

    def simulate(count, rng):
        x, rows = TIME[:, 0] / TIME.std(), []
        for xi, slope in zip(rng.beta(9, 5, count) - 0.5, rng.normal(size=count)):
            growth = np.exp(slope * x * (part == "proportional"))
            mu = (30 + slope * x * (part == "location")) * growth
            tau = 2 * growth * np.exp(slope * x * (part == "scale"))
            y = stats.genextreme.rvs(-xi, mu, tau, random_state=rng)
            if bounded:  # known to a whole number, and from 36 on only to be over it
                upper = np.where(y > 36, np.inf, np.ceil(y))
                y = pd.DataFrame({"lower": np.floor(y).clip(max=36), "upper": upper})
            with warnings.catch_warnings(action="ignore", category=bev.BayesevWarning):
                tree = bev.fit_gev(
                    y, "beta", draws=250, random_seed=rng, **AS_SIMULATED, **{part: {"x": x}}
                )
            tree["posterior"]["slope"] = tree.posterior[f"{part}_slope"][..., 0]
            rows.append(ranks_of(tree, {"mu": 30, "tau": 2, "xi": xi, "slope": slope}))
        return np.array(rows)

    return simulate


def refined(count, rng):
    """A small count regression with a group effect, whose Laplace approximation is far."""
    x, group, rows = np.linspace(-1, 1, 12), np.arange(12) % 3, []
    with pm.Model() as model:
        effect = pm.Normal("effect", 0, pm.HalfNormal("spread", 0.7), shape=3)
        rate = pm.math.exp(1 + pm.Normal("slope") * x + effect[group])
        pm.Poisson("y", rate, observed=pm.Data("seen", np.zeros(12)))
    for _ in range(count):
        truth = {"spread": abs(rng.normal(0, 0.7)), "slope": rng.normal()}
        effects = rng.normal(0, truth["spread"], 3)
        pm.set_data({"seen": rng.poisson(np.exp(1 + truth["slope"] * x + effects[group]))}, model)
        try:
            tree = bev.refine(model=model, draws=250, random_seed=rng)
        except bev.InputError:  # a refusal that depends on the data alone leaves the ranks uniform
            continue
        tree["posterior"]["first"] = tree.posterior["effect"][..., 0]
        rows.append(ranks_of(tree, truth | {"first": effects[0]}))
    return np.array(rows)


STUDIES = {
    "`fit_gev`, n = 20": (exact_gev, 4000),
    "`sample`, GEV with a trend, n = 30": (confined_nuts, 400),
    "`AdaptiveMetropolis`, the same model": (metropolis, 200),
    "`fit_curie_weiss`, beta and h, 5 groups of 20": (
        exact_spins(_THREE_SPIN, [20] * 5, _BOTH),
        200,
    ),
    "`fit_curie_weiss`, h at the first-order curve, N = 5,000": (
        exact_spins(_THREE_SPIN, [5000], _ON_THE_CURVE, {"beta": 0.55}),
        1000,
    ),
    "`fit_potts`, beta and h, 5 groups of 20": (
        exact_spins(bev.PottsModel(2, 3), [20] * 5, _BOTH),
        200,
    ),
    "`CurieWeiss` and `CurieWeissPotts` under NUTS": (spins_under_nuts, 200),
    "`fit_gev`, n = 30, a covariate on the location": (sampled_gev("location"), 2000),
    "The same on the scale": (sampled_gev("scale"), 2000),
    "The same, proportional": (sampled_gev("proportional"), 2000),
    "The same on the location, with all values within bounds": (
        sampled_gev("location", True),
        2000,
    ),
    "`refine`, a count regression with groups": (refined, 200),
}
