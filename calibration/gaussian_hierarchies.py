"""Random Gaussian hierarchies, and their exact posteriors.

The model is y = intercept + effect_0[group_0] + effect_1[group_1] + ... + noise. The effects of
factor k have the standard deviation spread_k, and the noise has sigma. Given these scales, the
intercept and the effects are normal and integrate out. The scales are integrated by quadrature
over log(spread_k / sigma) and log(sigma), so that one Cholesky factor serves every sigma.
"""

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numba
import numpy as np
import pymc as pm
from scipy import interpolate, special, stats

INTERCEPT_SD = 10.0
LEAST_RESIDUAL_DEGREES = 4

# Each family as a PyMC variable and as a SciPy distribution, given its scale.
PRIORS = {
    "half-normal": (pm.HalfNormal, stats.halfnorm),
    "half-Cauchy": (pm.HalfCauchy, stats.halfcauchy),
    "exponential": (lambda name, scale: pm.Exponential(name, 1 / scale), stats.expon),
    "log-normal": (
        lambda name, scale: pm.LogNormal(name, np.log(scale), 1),
        partial(stats.lognorm, 1),
    ),
    "gamma": (lambda name, scale: pm.Gamma(name, 2, 1 / scale), partial(stats.gamma, 2)),
}


class Structure(NamedTuple):
    """What determines a model's graph. Everything else is `pm.Data`."""

    form: str
    factors: int
    prior: str


STRUCTURES = [
    Structure("centred", 2, "half-normal"),
    Structure("non-centred", 3, "half-normal"),
    Structure("non-centred", 2, "half-Cauchy"),
    Structure("centred", 3, "half-Cauchy"),
    Structure("centred", 2, "exponential"),
    Structure("non-centred", 3, "exponential"),
    Structure("non-centred", 2, "log-normal"),
    Structure("centred", 3, "log-normal"),
    Structure("centred", 2, "gamma"),
    Structure("non-centred", 3, "gamma"),
    Structure("non-centred", 2, "half-normal"),
    Structure("centred", 3, "half-normal"),
]


@dataclass(frozen=True)
class Data:
    structure: Structure
    nested: bool
    balanced: bool
    groups: np.ndarray  # (factor, row): the group of each row
    y: np.ndarray
    true_spreads: np.ndarray
    spread_prior_scales: np.ndarray
    sigma_prior_scale: float  # of a half-normal

    @property
    def counts(self):
        return self.groups.max(axis=1) + 1

    def __str__(self):
        return (
            f"{self.structure.form}, {self.structure.prior}, "
            f"{'nested' if self.nested else 'crossed'}, "
            f"{'balanced' if self.balanced else 'unbalanced'}, "
            f"{' + '.join(map(str, self.counts))} groups, {len(self.y)} rows"
        )


def indicators(groups):
    """The design matrix of all the effects, factor after factor."""
    return np.hstack([np.eye(group.max() + 1)[group] for group in groups])


def balanced_groups(rng, factors, nested):
    """Every cell equally often. Nesting puts factor 1 within factor 0, and crosses any third."""
    counts = rng.integers(3, 11, factors)
    if nested:
        counts[:2] = rng.choice([(3, 2), (3, 3), (4, 2), (5, 2)])  # parents, and children of each
    groups = np.indices(counts).reshape(factors, -1)
    if nested:
        groups[1] += counts[1] * groups[0]
    return groups.repeat(rng.choice([1, 1, 2, 4]), axis=1)


def uneven_labels(rng, count, size):
    """`size` labels with uneven frequencies, among which each of `count` labels occurs."""
    extra = rng.choice(count, size - count, p=rng.dirichlet(np.ones(count)))
    return rng.permutation(np.r_[np.arange(count), extra])


def unbalanced_groups(rng, factors, nested):
    """Groups of uneven sizes. Nesting puts each factor within the one before it."""
    rows = round(np.exp(rng.uniform(np.log(16), np.log(200))))
    if not nested:
        return np.array([uneven_labels(rng, count, rows) for count in rng.integers(3, 11, factors)])
    counts = np.sort(rng.choice(np.arange(3, 11), factors, replace=False))
    groups = [uneven_labels(rng, counts[-1], rows)]
    for k in reversed(range(factors - 1)):
        groups.insert(0, uneven_labels(rng, counts[k], counts[k + 1])[groups[0]])
    return np.array(groups)


def simulate(seed):
    """The data of one case. Consecutive seeds take the structures in turn."""
    rng, structure = np.random.default_rng(seed), STRUCTURES[seed % len(STRUCTURES)]
    nested, balanced = map(bool, rng.integers(2, size=2))
    while True:
        groups = (balanced_groups if balanced else unbalanced_groups)(
            rng, structure.factors, nested
        )
        if groups.shape[1] - np.linalg.matrix_rank(indicators(groups)) >= LEAST_RESIDUAL_DEGREES:
            break
    sigma = np.exp(rng.uniform(np.log(0.3), np.log(2)))
    spreads = sigma * np.exp(rng.uniform(np.log(0.03), np.log(8), structure.factors))
    y = rng.normal(rng.normal(0, 3), sigma, groups.shape[1])
    for spread, group in zip(spreads, groups):
        y += rng.normal(0, spread, group.max() + 1)[group]
    # A prior may be much too wide for its spread, but is never less than half of it.
    prior_scales = np.maximum(rng.choice([0.5, 1, 2.5, 5], structure.factors), spreads / 2)
    return Data(structure, nested, balanced, groups, y, spreads, prior_scales, rng.choice([1, 2.5]))


@cache
def model_of(structure):
    """The one model of this structure, with placeholders for its data."""
    factors = range(structure.factors)
    coords = {"row": range(3)} | {f"factor_{k}": range(3) for k in factors}
    with pm.Model(coords=coords, model=None) as model:
        mean = pm.Normal("intercept", 0, INTERCEPT_SD)
        for k in factors:
            prior_scale, dim = pm.Data(f"spread_{k}_prior_scale", 1.0), f"factor_{k}"
            spread = PRIORS[structure.prior][0](f"spread_{k}", prior_scale)
            if structure.form == "centred":
                effect = pm.Normal(f"effect_{k}", 0, spread, dims=dim)
            else:
                standard = pm.Normal(f"standard_{k}", dims=dim)
                effect = pm.Deterministic(f"effect_{k}", spread * standard, dims=dim)
            mean = mean + effect[pm.Data(f"group_{k}", np.arange(3), dims="row")]
        sigma = pm.HalfNormal("sigma", pm.Data("sigma_prior_scale", 1.0))
        pm.Normal("y", mean, sigma, observed=pm.Data("y_data", np.zeros(3), dims="row"), dims="row")
    return model


def hierarchy(seed):
    """The model and the data of one case.

    Cases of one structure share a model object, which holds the data of the latest call.
    """
    data = simulate(seed)
    model = model_of(data.structure)
    values = {"y_data": data.y, "sigma_prior_scale": data.sigma_prior_scale}
    for k, count in enumerate(data.counts):
        model.set_dim(f"factor_{k}", int(count), coord_values=range(count))
        values[f"group_{k}"] = data.groups[k]
        values[f"spread_{k}_prior_scale"] = data.spread_prior_scales[k]
    pm.set_data(values, model=model, coords={"row": range(len(data.y))})
    return model, data


class Axis:
    """Nodes of the trapezoid rule for a logarithm, which spread out with distance from `centre`."""

    def __init__(self, lowest, highest, centre, width, size):
        self.centre, self.width = centre, width
        self.positions = np.linspace(self.position(lowest), self.position(highest), size)
        self.step = self.positions[1] - self.positions[0]
        self.logs = centre + width * np.sinh(self.positions)
        self.values = np.exp(self.logs)
        self.weights = self.step * width * np.cosh(self.positions)

    def position(self, logs):
        return np.arcsinh((logs - self.centre) / self.width)

    def mass_below(self, masses, logs):
        """Integrates the masses at the nodes up to each of `logs`, by a spline through them."""
        spline = interpolate.make_interp_spline(self.positions, masses / self.step, k=7)
        return spline.antiderivative()(np.clip(self.position(logs), *self.positions[[0, -1]]))

    def refitted(self, masses, size):
        """An axis that covers these marginal masses, with its nodes closest at their mode."""
        inside = np.flatnonzero(masses > 1e-7)
        lowest, highest = self.logs[np.clip(inside[[0, -1]] + [-1, 1], 0, len(masses) - 1)]
        density = masses / self.weights
        centre = np.average(self.logs, weights=masses * density**2)
        return Axis(lowest, highest, centre, 0.8 / density.max(), size)


@numba.njit(fastmath=True)
def eliminate_effects(gram, columns, factor_of, ratios):
    """log det(P), and columns P^-1 columns', at each row of `ratios`.

    P = gram + diag(ratio^-2) is the precision of the effects, in units of sigma.
    """
    size, extra = len(gram), len(columns)
    log_determinants, products = np.empty(len(ratios)), np.empty((len(ratios), extra, extra))
    # The Cholesky factor of P, and under it the columns solved by that factor.
    source, lower = np.vstack((gram, columns)), np.zeros((size + extra, size))
    for point in range(len(ratios)):
        # Columns of the factor stay as they are, up to the first ratio that has changed.
        first = 0
        while point and ratios[point, factor_of[first]] == ratios[point - 1, factor_of[first]]:
            first += 1
        for j in range(first, size):
            for i in range(j, size + extra):
                rest = source[i, j]
                for k in range(j):
                    rest -= lower[i, k] * lower[j, k]
                if i == j:
                    lower[j, j] = math.sqrt(rest + 1 / ratios[point, factor_of[j]] ** 2)
                else:
                    lower[i, j] = rest / lower[j, j]
        determinant_root = 1.0
        for j in range(size):
            determinant_root *= lower[j, j]
        log_determinants[point] = 2 * math.log(determinant_root)
        for i in range(extra):
            for j in range(i + 1):
                total = 0.0
                for k in range(size):
                    total += lower[size + i, k] * lower[size + j, k]
                products[point, i, j] = products[point, j, i] = total
    return log_determinants, products


class Quadrature:
    """The posterior on a grid whose axes are each spread's ratio to sigma, and then sigma."""

    def __init__(self, data, axes):
        self.axes, factors = axes, data.structure.factors
        design, y, sigma = indicators(data.groups), data.y, axes[-1].values
        ratios = np.stack(np.meshgrid(*(a.values for a in axes[:-1]), indexing="ij"), axis=-1)
        ratios = ratios.reshape(-1, factors)
        first_effects = np.eye(design.shape[1])[np.cumsum(data.counts) - data.counts]
        columns = np.vstack([design.sum(axis=0), y @ design, first_effects])
        log_determinants, products = eliminate_effects(
            design.T @ design, columns, np.arange(factors).repeat(data.counts), ratios
        )
        # Given the intercept, each factor's first effect is normal, with a mean linear in it.
        self.effect_slopes, self.effect_offsets = -products[:, 0, 2:], products[:, 1, 2:]
        self.effect_variances = products.diagonal(axis1=1, axis2=2)[:, 2:]  # over sigma^2

        # Inner products of 1 and y under the inverse covariance of y, times sigma^2.
        one_one = len(y) - products[:, 0, 0, None]
        one_y = y.sum() - products[:, 0, 1, None]
        y_y = y @ y - products[:, 1, 1, None]
        precision = one_one + (sigma / INTERCEPT_SD) ** 2
        self.intercept_means, self.intercept_variances = one_y / precision, sigma**2 / precision

        log_masses = (one_y * self.intercept_means - y_y) / (2 * sigma**2)
        log_masses += np.log(self.intercept_variances / INTERCEPT_SD**2) / 2
        log_masses -= (log_determinants / 2 + np.log(ratios) @ data.counts)[:, None]
        log_masses += (
            stats.halfnorm.logpdf(sigma, scale=data.sigma_prior_scale)
            + np.log(sigma * axes[-1].weights)
            - len(y) * np.log(sigma * np.sqrt(2 * np.pi))
        )
        log_masses = log_masses.reshape([len(axis.logs) for axis in axes])
        for k, axis in enumerate(axes[:-1]):
            spread = axis.values[:, None] * sigma
            prior = PRIORS[data.structure.prior][1](scale=data.spread_prior_scales[k])
            log_prior = prior.logpdf(spread) + np.log(spread * axis.weights[:, None])
            log_masses += np.expand_dims(log_prior, tuple(set(range(factors)) - {k}))
        highest = log_masses.max()
        self.masses = np.exp(np.maximum(log_masses - highest, -100))
        total = self.masses.sum()
        self.masses /= total
        self.log_evidence = highest + np.log(total)

    def marginal(self, *kept):
        return np.einsum(self.masses, range(self.masses.ndim), kept)

    def cdf(self, name, values):
        """The posterior distribution function of intercept, sigma, spread_k or effect_k[0]."""
        kind, _, factor = name.partition("_")
        values, last = np.asarray(values, float), len(self.axes) - 1
        sigma = self.axes[last]
        if kind == "sigma":
            return sigma.mass_below(self.marginal(last), np.log(values))
        if kind == "spread":
            k, log_ratios = int(factor), np.log(values) - sigma.logs[:, None]
            below = self.axes[k].mass_below(self.marginal(k, last), log_ratios)
            return np.einsum("svs->v", below)
        masses = self.masses.reshape(-1, len(sigma.logs))
        points, sigmas = np.nonzero(masses > 1e-4 / masses.size)
        masses = masses[points, sigmas]
        means = self.intercept_means[points, sigmas]
        variances = self.intercept_variances[points, sigmas]
        if kind == "effect":
            k = int(factor)
            slopes = self.effect_slopes[points, k]
            means = self.effect_offsets[points, k] + slopes * means
            variances = slopes**2 * variances
            variances += self.effect_variances[points, k] * sigma.values[sigmas] ** 2
        return special.ndtr((values[:, None] - means) / np.sqrt(variances)) @ masses / masses.sum()


def exact_posterior(data, fineness=1.0):
    """The quadrature on a grid that two coarse passes have fitted to the posterior."""
    factors, design = data.structure.factors, indicators(data.groups)
    coefficients, _, rank, _ = np.linalg.lstsq(design, data.y)
    degrees = len(data.y) - rank
    log_sigma = np.log(np.sum((data.y - design @ coefficients) ** 2) / degrees) / 2
    axes = [Axis(-18, 11, 0, 2, 18)] * factors
    axes.append(Axis(log_sigma - 3, log_sigma + 5, log_sigma, degrees**-0.5, 18))
    ratio_nodes = 80 if factors == 2 else 40
    final_sizes = [round(ratio_nodes * fineness)] * factors + [round(32 * fineness)]
    for sizes in [18] * len(axes), final_sizes:
        coarse = Quadrature(data, axes)
        axes = [axis.refitted(coarse.marginal(k), sizes[k]) for k, axis in enumerate(axes)]
    return Quadrature(data, axes)


def quantities(data):
    """The names that `Quadrature.cdf` takes, which are also those of the model's variables."""
    factors = range(data.structure.factors)
    return [
        "intercept",
        "sigma",
        *(f"{kind}_{k}" for kind in ("spread", "effect") for k in factors),
    ]
