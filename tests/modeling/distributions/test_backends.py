import pickle
from itertools import product
from typing import NamedTuple

import cloudpickle
import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp
from support import TAILS, Z, assert_quantiles

import bayesev as bev

pytestmark = pytest.mark.filterwarnings("ignore:Skipping .* Op", "ignore:The RandomType Shared")


def spins(counts, beta, h):
    """By enumeration, for groups of six. h is the first colour's."""
    q = np.shape(counts)[-1]
    every = np.array([c for c in product(range(7), repeat=q) if sum(c) == 6])

    def energy(c):
        m = (c[..., 0] - c[..., 1]) / 6
        own = 6 * (beta * m**2 + h * m) if q == 2 else beta * (c**2).sum(-1) / 6 + h * c[..., 0]
        return own - gammaln(c + 1).sum(-1)

    return energy(np.asarray(counts)) - logsumexp(energy(every))


class Case(NamedTuple):
    distribution: type
    arguments: object  # from one number, by which the density is differentiated
    logp: object  # of values and that number, without bayesev
    values: np.ndarray
    points: np.ndarray  # at which the density is summed
    width: float = 1.0


LINE, WHOLE = np.arange(-5, 60, 0.001) + 0.0005, np.arange(7)
CASES = {
    "GEV": Case(
        bev.GEV,
        lambda x: {"mu": 1.0, "sigma": 2.0, "xi": x},
        lambda y, x: stats.genextreme.logpdf(y, -x, 1, 2),
        np.array([0.0, 1.0, 4.0]),
        LINE,
        0.001,
    ),
    "rounded GEV": Case(
        bev.GEV,
        lambda x: {"mu": 1.0, "tau": 2.0, "xi": x, "resolution": 0.5},
        lambda y, x: np.log(np.subtract(*stats.genextreme.sf([y - 0.25, y + 0.25], -x, 1, 2))),
        np.array([0.0, 1.0, 4.0]),
        np.arange(-4, 60, 0.5),
    ),
    "GPD": Case(
        bev.GPD,
        lambda x: {"mu": -1.0, "sigma": 2.0, "xi": x},
        lambda y, x: stats.genpareto.logpdf(y, x, -1, 2),
        np.array([0.0, 1.0, 4.0]),
        LINE,
        0.001,
    ),
    "CurieWeiss": Case(
        bev.CurieWeiss,
        lambda x: {"n": 6, "beta": x, "h": 0.2},
        lambda k, x: spins(np.stack([k, 6 - k], -1), x, 0.2),
        np.array([1, 2, 5]),
        WHOLE,
    ),
    "CurieWeissPotts": Case(
        bev.CurieWeissPotts,
        lambda x: {"n": 6, "q": 3, "beta": x, "h": 0.2},
        lambda c, x: spins(c, x, 0.2),
        np.array([[1, 2, 3], [6, 0, 0], [2, 2, 2]]),
        np.array([c for c in product(WHOLE, repeat=3) if sum(c) == 6]),
    ),
}
X = 0.05


def masses(case, x=X):
    return np.exp(case.logp(case.points, x)) * case.width


def assert_density(case, value, slope):
    assert value == pytest.approx(case.logp(case.values, X).sum())
    sides = [case.logp(case.values, X + step).sum() for step in (1e-6, -1e-6)]
    assert slope == pytest.approx((sides[0] - sides[1]) / 2e-6, rel=1e-5)


def assert_draws(case, draws):
    mean = masses(case) @ case.points
    assert np.all(np.abs(draws.mean(0) - mean) < Z * draws.std(0) / np.sqrt(len(draws)))


def model_of(case):
    with pm.Model() as model:
        case.distribution("y", **case.arguments(pm.Flat("x")), observed=case.values)
    return model


@pytest.mark.slow
@pytest.mark.parametrize("way", ["FAST_COMPILE", "CVM", "NUMBA", "JAX", "pickle", "dims", "bounds"])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_density_and_draws_hold_under_each_backend(case, way):
    if way == "bounds":
        return check_bounds(case)
    model, dist = model_of(case), case.distribution.dist(**case.arguments(X), size=4000)
    if way == "pickle":
        model, dist = pickle.loads(cloudpickle.dumps((model, dist)))
    if way == "dims":
        names = ("row", "colour")[: case.values.ndim]
        core = {"core_dims": "colour"} if len(names) > 1 else {}
        with pm.Model(coords={name: range(3) for name in names}) as model:
            observed = pmd.as_xtensor(case.values, dims=names)
            case.distribution("y", **case.arguments(pmd.Flat("x")), observed=observed, **core)
        own = case.arguments(pmd.as_xtensor(pt.as_tensor(X), dims=()))
        dist = case.distribution.dist(**own, dim_lengths={"row": 4000}, **core)
    mode = way if way.isupper() else "FAST_COMPILE"
    both = model.compile_fn([model.logp(), model.dlogp()], mode=mode)({"x": X})
    assert_density(case, both[0], both[1][0])
    assert_draws(case, np.asarray(pm.draw(dist, random_seed=1, mode=mode)))
    if way == "JAX":  # whose samplers take their own gradients
        import jax
        from pymc.sampling.jax import get_jaxified_logp

        value, (slope,) = jax.value_and_grad(get_jaxified_logp(model))([X])
        assert_density(case, float(value), float(slope))


def check_bounds(case):
    dist = case.distribution.dist(**case.arguments(X))
    if case.values.ndim > 1:  # as for pm.Multinomial
        with pytest.raises(NotImplementedError, match="multivariate"):
            pm.Censored.dist(dist, 0, 3)
        return
    (low, middle, high), own = case.values, masses(case)
    ends = np.log([own[case.points <= low].sum(), own[case.points >= high].sum()])
    censored = pm.logp(pm.Censored.dist(dist, low, high), case.values).eval()
    assert censored == pytest.approx([ends[0], case.logp(middle, X), ends[1]], abs=1e-4)
    if "resolution" in case.arguments(X):
        with pytest.raises(bev.InputError, match="lowest step"):
            pm.Truncated.dist(dist, low, high)
        return
    inside = np.log(own[(case.points >= low) & (case.points <= high)].sum())
    truncated = pm.logp(pm.Truncated.dist(dist, low, high), case.values).eval()
    assert truncated == pytest.approx(case.logp(case.values, X) - inside, abs=1e-4)


@pytest.mark.compiled
def test_a_jax_sampler_matches_the_exact_fit():
    k = bev.CurieWeissModel(2).rvs(12, 0.3, 0.1, size=50, random_seed=1)[:, 1]
    with pm.Model() as model:
        bev.CurieWeiss("k", 12, pm.Flat("beta"), pm.Flat("h"), observed=k)
        tree = pm.sample(500, tune=300, chains=1, nuts_sampler="numpyro", random_seed=1, quiet=True)
    exact = bev.fit_curie_weiss(k, 12, draws=10_000).posterior["beta"]
    assert_quantiles(tree.posterior["beta"], np.quantile(exact, TAILS), 150)
    fitted = [
        bev.plot_frequencies(*a, **b).axes[0].lines[0].get_ydata()
        for a, b in (([tree], {"model": model}), ([bev.fit_curie_weiss(k, 12)], {}))
    ]
    assert fitted[0] == pytest.approx(fitted[1], abs=Z * np.sqrt(10 / 150))
