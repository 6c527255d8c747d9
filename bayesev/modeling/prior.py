"""`gev_prior`: the g(xi)/tau priors inside a PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable as Tensor
from scipy.interpolate import CubicHermiteSpline
from scipy.special import ndtr

from bayesev.core.arrays import Array
from bayesev.core.errors import ImproperPosteriorError, InputError
from bayesev.core.notes import warn
from bayesev.data.extraction import observe_blocks
from bayesev.data.observations import Observations
from bayesev.gev.exact.posterior import ExactPosterior
from bayesev.gev.law import PARAMETERS, Law, period_variate
from bayesev.gev.options import Bounds, PriorLike, Suspects
from bayesev.gev.parameter_priors import LevelPriors
from bayesev.gev.posterior import Model, Posterior, posterior
from bayesev.gev.priors import ShapePrior, shape_prior, to_xi
from bayesev.gev.screening.policy import require_policy, screen_values
from bayesev.gev.screening.trend import find_trend
from bayesev.io.read import as_record
from bayesev.modeling.distributions import formulas
from bayesev.modeling.graphs import evaluate
from bayesev.modeling.support.transforms import GumbelRange


def log_g(prior: ShapePrior, xi: Tensor, upper: float) -> Tensor:
    """Return the log prior of xi, as a spline through its table so that it has derivatives."""
    knots, values = prior.table
    eta = pt.log1p(pt.maximum(xi, -1.5) / 2)
    inside = (eta >= knots[0]) & (eta <= knots[-1]) & (xi < upper)
    return pt.switch(inside, _spline(knots, values - knots - np.log(2), eta), -np.inf)


def _spline(knots: Array, values: Array, at: Tensor) -> Tensor:
    """Evaluate the cubic Hermite spline through (knots, values) at a symbolic scalar."""
    pieces = CubicHermiteSpline(knots, values, np.gradient(values, knots, edge_order=2)).c
    k = pt.clip(pt.searchsorted(knots, pt.atleast_1d(at))[0] - 1, 0, len(knots) - 2)
    left, a, b, c, d = pt.unpack(pt.as_tensor(np.vstack([knots[:-1], pieces]).T)[k], [()] * 5)
    x = at - left
    return ((a * x + b) * x + c) * x + d


def log_level_priors(priors: LevelPriors | None, mu: Tensor, tau: Tensor, xi: Tensor) -> Any:
    """Return the log density of any priors on return levels.

    Each is a spline through the log density, which continues as a line beyond its last knots.
    """
    if priors is None:
        return 0.0
    parameters = Law(mu, tau, xi, priors.direction).as_maxima
    total = 0.0
    for period, prior in priors.by_period.items():
        knots = np.unique(prior.ppf(ndtr(np.linspace(-7, 7, 600))))
        knots = knots[np.isfinite(prior.logpdf(knots))]
        values = prior.logpdf(knots)
        least, most = prior.support
        level = priors.direction.mirror(formulas.level(period_variate(period), *parameters))
        slopes = np.minimum(np.diff(values)[[0, -1]] / np.diff(knots)[[0, -1]] * [-1, 1], 0)
        under = pt.maximum(knots[0] - level, 0)
        over = pt.maximum(level - knots[-1], 0)
        density = _spline(knots, values, pt.clip(level, knots[0], knots[-1]))
        density += slopes[0] * under + slopes[1] * over
        inside = (level > least) & (level < most)
        total += pt.switch(inside, density, -np.inf)
    return total


def shape_range(table: ExactPosterior) -> tuple[float, float]:
    """Return the range of xi, cut short of the spike that ties cause if NUTS could reach it."""
    lower, upper = to_xi(table.prior.table[0, [0, -1]])
    upper = np.inf if upper > 1e5 else upper
    reachable = table.summary.cut and table.summary.edge > 1e-9
    return float(lower), float(table.xi_upper if reachable else upper)


def log_peaks_factor(data: Observations, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor | float:
    """Return the log of the prior's further factor for peaks, 1 / sigma, and 0 for other data.

    sigma is the scale of the generalized Pareto distribution at the threshold.
    """
    if data.kind != "peaks":
        return 0.0
    mu, tau, xi = Law(mu, tau, xi, data.direction).as_maxima
    sigma = tau + xi * (np.float64(data.threshold) - mu)
    return pt.switch(sigma > 0, -pt.log(pt.abs(sigma)), -np.inf)


def add_prior(fitted: Posterior, lowest: Any, highest: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Put the prior into the model in context, for data between these two values."""
    data = fitted.observations
    table = fitted.table
    lower, upper = shape_range(table)
    transform = GumbelRange(table, lowest, highest, lower, upper, data.direction)

    def logp(value: Tensor) -> Tensor:
        mu = value[0]
        tau = value[1]
        xi = value[2]
        density = log_g(table.prior, xi, upper) - pt.log(pt.abs(tau))
        density += log_level_priors(fitted.model.level_priors, mu, tau, xi)
        return pt.switch(tau > 0, density + log_peaks_factor(data, mu, tau, xi), -np.inf)

    pm.modelcontext(None).add_coord("gev_parameter", PARAMETERS)
    joint = add_improper("gev", transform, logp, dims="gev_parameter")
    mu, tau, xi = (pm.Deterministic(name, joint[i]) for i, name in enumerate(PARAMETERS))
    return mu, tau, xi


def add_improper(
    name: str, transform: Any, logp: Any, *inputs: Tensor, dims: str | None = None
) -> Tensor:
    """Add a scalar, or a vector over `dims`, with an improper prior.

    It starts where its transform is 0.

    An `initval` would do that too, but makes `pm.compute_log_likelihood` fail.
    """
    shape = (len(pm.modelcontext(None).coords[dims]),) if dims else ()
    cores = ",".join(f"(d{i})" if each.ndim else "()" for i, each in enumerate(inputs))
    return pm.CustomDist(
        name,
        *inputs,
        logp=logp,
        random=_no_draws,
        support_point=lambda rv, size, *parameters: transform.backward(
            pt.zeros(shape), None, None, *parameters
        ),
        signature=f"{cores}->({''.join(map(str, shape))})",
        dims=dims,
        default_transform=transform,
    )


def _no_draws(*args: Any, **kwargs: Any) -> Array:
    raise NotImplementedError("a g(xi)/tau prior is improper, so it has no prior predictive draws")


def gev_prior(
    prior: PriorLike = "typical",
    *,
    data: Any,
    xi_bounds: Bounds | None = None,
    suspects: Suspects = "refuse",
) -> tuple[Tensor, Tensor, Tensor]:
    """Add a prior g(xi) / tau to the model in context, and return its variables mu, tau and xi.

    Plain `pm.sample` then cannot leave the support of a GEV with just these parameters and these
    exact observations. xi > 0 is a heavy tail. For covariates, censoring or rounding use
    `gev_model`, whose support is wider.

    Parameters
    ----------
    prior, xi_bounds
        See `shape_prior`.
    data : array-like or pm.Data
        The values that the GEV observes.
    suspects : {"refuse", "keep"}
        As in `fit_gev`.

    Raises
    ------
    ImproperPosteriorError
        If ties at the lowest value make the posterior improper.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     mu, tau, xi = bev.gev_prior("reference", data=port_pirie)
    ...     y = bev.GEV("y", mu=mu, tau=tau, xi=xi, observed=port_pirie)
    >>> [variable.name for variable in model.deterministics]
    ['mu', 'tau', 'xi']
    """
    symbolic = isinstance(data, pt.TensorVariable)
    if symbolic and set(ancestors([data])) & set(pm.modelcontext(None).basic_RVs):
        raise InputError("gev_prior needs fixed data: for a regression use gev_model or bev.sample")
    require_policy(suspects, ("refuse", "keep"))
    record = observe_blocks(as_record(evaluate([data], {})[0] if symbolic else data), floor=-np.inf)
    chosen = shape_prior(prior, xi_bounds)
    chosen.require_only_shape("a PyMC model")
    # The user's own variable observes the data, so they can be judged here but not changed.
    notes = screen_values(record, {}, chosen, suspects, may_drop=False)[1] + find_trend(record)
    fitted = posterior(record, Model(chosen))
    if tied := (~fitted.observations.exact).sum():
        raise ImproperPosteriorError(
            f"{tied} values tie at the lowest, {record.values.min():g}, which makes the posterior "
            "improper: use gev_model or fit_gev, which censor them, or bound xi with xi_bounds"
        )
    warn([*notes, *fitted.notes()])
    values = data if symbolic else record.values
    mu, tau, xi = add_prior(fitted, values.min(), values.max())
    xi.tag.awaits = mu, tau, record.values.min(), record.values.max()  # GEV checks its first use
    return mu, tau, xi
