"""`gev_model`: a ready PyMC model for a record, with or without covariates."""

from collections.abc import Callable
from itertools import zip_longest
from typing import NamedTuple, Self, Unpack

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesev.core import storage
from bayesev.core.arrays import Array
from bayesev.core.description import Description, Direction
from bayesev.core.notes import Note, noted, warn
from bayesev.data.observations import Observations
from bayesev.gev.law import Law
from bayesev.gev.options import MODEL, FitOptions, RecordLike, takes_options
from bayesev.gev.posterior import Posterior, posterior, specify
from bayesev.gev.prepare import prepare
from bayesev.gev.regression import OFFSET, Design, RoughFit
from bayesev.gev.result import description_of
from bayesev.gev.storage import constants_of
from bayesev.gev.writing import describe_peaks
from bayesev.modeling.distributions import formulas
from bayesev.modeling.distributions.gev import GEV
from bayesev.modeling.internals import ModelWithJointPrior
from bayesev.modeling.prior import (
    add_improper,
    add_prior,
    log_g,
    log_level_priors,
    log_peaks_factor,
    shape_range,
)
from bayesev.modeling.support.transforms import SqueezedShape, Standardized, largest, xi_range


@takes_options(MODEL, by_position="prior location scale resolution")
def gev_model(y: RecordLike, *by_position: object, **options: Unpack[FitOptions]) -> pm.Model:
    """Build a PyMC model of extremes that plain `pm.sample` samples inside the support.

    It has the same variables and the same posterior as `fit_gev`, but where that would allow for
    persistence it only warns. `y` may also be the result of
    `find_peaks` or of ``block_maxima(largest=r)``, or a series from which to take such events. The
    model is then the point process of `fit_peaks` at that threshold, or of `fit_largest`. If the
    annual extremes speak against those events it uses fewer and says so. xi > 0 is a heavy tail.

    Examples
    --------
    >>> model = bev.gev_model(port_pirie, location={"year": port_pirie.index})
    >>> [variable.name for variable in model.free_RVs]
    ['mu', 'tau', 'location_slope', 'xi']
    """
    assumed = specify(options)
    prior, terms = assumed[:2]
    prior.require_only_shape("a PyMC model")
    prepared = prepare(y, options, assumed)
    fitted = posterior(prepared.observations.with_power(1.0), assumed)
    data = fitted.observations
    notes = [*map(_for_a_model, prepared.notes), *fitted.notes()]
    warn(notes)
    xi_upper = (
        min(shape_range(fitted.table)[1], prior.upper) if fitted.table.summary.cut else prior.upper
    )
    description = description_of(
        data, terms, prior, xi_upper, notes, peaks=describe_peaks(prepared)
    )
    blocks = np.arange(len(data)) if data.labels is None else data.labels
    kind = pm.Model if terms else ModelWithJointPrior
    with kind(coords={"block": blocks}, model=None) as model:
        _store(data, description)
        if terms:
            gev = add_regression(fitted)
        else:
            lower, upper = data.intervals()
            lowest = np.r_[upper, data.thresholds.levels].min()
            gev = Law(*add_prior(fitted, lowest, lower.max()), data.direction)
        add_likelihood(data, gev)
    return model


def _for_a_model(note: Note) -> Note:
    """Turn the note on persistence into a warning, since this model does not allow for it."""
    if note.code != "persistence":
        return note
    text = (
        f"Each year tends to follow the last, with a correlation of about "
        f"{note.fields['correlation']:.1f}, and this model takes the years as independent. That "
        f"persistence makes its intervals about {1 - note.fields['share'] ** 0.5:.0%} too narrow."
    )
    advice = "Add a term that carries over between years, or use fit_gev, which allows for it."
    return noted(note.code, text, advice, True, **note.fields)


def _store(data: Observations, description: Description) -> None:
    """Keep the description and the constants as `pm.Data`, which `pm.sample` puts in the tree."""
    pm.modelcontext(None).add_coord(storage.DESCRIPTION, [description.to_json()])
    pm.Data(storage.VERSION, [float(storage.FORMAT_VERSION)], dims=storage.DESCRIPTION)
    for name, (dim, values) in constants_of(data).items():
        pm.Data(name, values, dims=dim)


class Scaling(NamedTuple):
    """A parameter's rough posterior median and standard deviation."""

    center: float
    unit: float

    @classmethod
    def of(cls, draws: Array) -> Self:
        lower, median, upper = np.quantile(draws, [0.16, 0.5, 0.84])
        return cls(median, (upper - lower) / 2)


def add_regression(fitted: Posterior) -> Law:
    """Put the priors into the model in context, and return the GEV of each row."""
    data = fitted.observations
    rough = fitted.rough
    # The posterior of a rough fit's residuals serves only to scale the sampler's coordinates.
    draws = Law.of_maxima(fitted.table_of_residuals.draw(1000, np.random.default_rng(0)), data)
    mu_scaling, log_tau_scaling, xi_scaling = map(
        Scaling.of, (draws.mu, np.log(draws.tau), draws.xi)
    )
    mu = add_improper("mu", Standardized(*mu_scaling), pt.zeros_like)
    tau = add_improper("tau", Standardized(*log_tau_scaling, log=True), _log_reciprocal)
    covariates = {}
    slopes = []
    for part, design in rough.designs.items():
        covariates[part] = _add_covariates(part, design)
        if part != OFFSET:
            slopes.append(_add_slopes(part, rough, mu_scaling, np.exp(log_tau_scaling.center)))

    def gev_by_row(xi: Tensor | None, mu: Tensor, tau: Tensor, *slopes: Tensor) -> Law:
        pairs = zip_longest(covariates.items(), slopes, fillvalue=1.0)  # an offset comes last
        shifts = {part: (x * b).sum(axis=-1) for (part, x), b in pairs}  # type: ignore[misc]
        return Law(mu, tau, xi, data.direction).shifted(shifts, exp=pt.exp)

    least, most = shape_range(fitted.table)

    def xi_bounds(mu: Tensor, tau: Tensor, *slopes: Tensor) -> tuple[Tensor, Tensor]:
        at_means = Law(mu, tau, None, data.direction)
        low, high = _possible_shapes(data, gev_by_row(None, mu, tau, *slopes), at_means)
        return pt.maximum(low, least), pt.minimum(high, most)

    def xi_logp(xi: Tensor, mu: Tensor, tau: Tensor, *slopes: Tensor) -> Tensor:
        known = log_level_priors(fitted.model.level_priors, mu, tau, xi)
        return log_g(fitted.model.prior, xi, most) + log_peaks_factor(data, mu, tau, xi) + known

    xi = add_improper("xi", SqueezedShape(xi_bounds, *xi_scaling), xi_logp, mu, tau, *slopes)
    return gev_by_row(xi, mu, tau, *slopes)


def _log_reciprocal(tau: Tensor) -> Tensor:
    return pt.switch(tau > 0, -pt.log(pt.abs(tau)), -np.inf)


def _add_covariates(part: str, design: Design) -> Tensor:
    """Add one part's covariates as `pm.Data`, and return them centred."""
    dim = f"{part}_covariate"
    pm.modelcontext(None).add_coord(dim, design.names)
    values = pm.Data(f"{part}_values", design.values, dims=("block", dim))
    return values - pm.Data(f"{part}_mean", design.mean, dims=dim)


def _add_slopes(part: str, rough: RoughFit, mu: Scaling, typical_tau: float) -> Tensor:
    """Add one part's slopes, under a flat prior for the location and a normal one otherwise.

    `part` names the parameter that the covariates act on. The sampler's coordinates are centred and
    scaled by the rough fit, which changes no density.
    """
    name = f"{part}_slope"
    dim = f"{part}_covariate"
    design = rough.designs[part]
    data = rough.residuals
    if part == "location":
        transform = Standardized(data.shown(rough.slopes[part]), mu.unit * design.whitener)
        return add_improper(name, transform, lambda value: 0 * value.sum(axis=-1), dims=dim)
    spread = design.whitener / np.sqrt(2 * len(data))
    if part == "proportional":
        transform = Standardized(rough.slopes[part], spread / np.hypot(1, mu.center / typical_tau))
    else:
        transform = Standardized(np.zeros(len(design.names)), spread)
    return pm.Normal(name, 0, 1 / design.sd, dims=dim, default_transform=transform)


def _possible_shapes(data: Observations, by_row: Law, at_means: Law) -> tuple[Tensor, Tensor]:
    """Return the range of xi in which the data are possible, given the other parameters.

    Each row's lower bound must lie under an upper end point, and its upper bound over a lower one.
    """
    lower, upper = data.intervals()
    has_lower = lower > -np.inf
    has_upper = upper < np.inf
    mu, tau, _ = by_row.as_maxima
    highest = largest((np.where(has_lower, lower, 0) - mu) / tau * has_lower)
    lowest = -largest((mu - np.where(has_upper, upper, 0)) / tau * has_upper)
    if data.kind == "peaks":  # their prior needs the threshold inside the support at the means
        mu, tau, _ = at_means.as_maxima
        threshold = (np.float64(data.threshold) - mu) / tau
        highest = pt.maximum(highest, threshold)
        lowest = pt.minimum(lowest, threshold)
    return xi_range(highest, lowest)


# The likelihood of `gev_model`, for block extremes, peaks over a threshold and the r largest.
#
# All three are one point process. An exact value contributes the intensity f / F, and every row
# contributes F to the power of its level weight. That weight is 1 for a block's extreme, which
# gives the GEV density f, the share that was observed for a partial year's, and 0 for a peak.

# Up to this many censored years get a term each, as LOO needs. More share one for each level.
MAX_UNSEEN = 10_000

# What `pm.CustomDist` calls, with mu, tau, xi and a size, to draw new data.
type Simulator = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


def add_likelihood(data: Observations, gev: Law) -> None:
    """Add the observed variables to the model in context: y, and any censored years as unseen."""
    if data.weights is None:
        _observe_blocks(data, gev)
    else:
        _observe_events(data, gev)
    if len(data.thresholds.levels):
        _observe_censored_years(data, gev)


def _observe_blocks(data: Observations, gev: Law) -> None:
    """Add the likelihood of block extremes to the model in context."""
    y = data.shown(data.values)
    direction = data.direction
    step = data.resolution or None
    if direction is Direction.MAXIMA and data.exact.all():
        GEV("y", gev.mu, gev.tau, gev.xi, resolution=step, observed=y, dims="block")
        return

    def logp(value: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
        parameters = Law(mu, tau, xi, direction).as_maxima
        points = _exact_values(data, value, mu)
        exact = pm.logp(GEV.dist(*parameters, resolution=step), points)
        if data.exact.all():
            return exact
        return pt.switch(data.exact, exact, _log_between_bounds(data, parameters))

    dist = _block_simulator(direction, step)
    pm.CustomDist("y", gev.mu, gev.tau, gev.xi, dist=dist, logp=logp, observed=y, dims="block")


def _observe_events(data: Observations, gev: Law) -> None:
    """Add the point process likelihood of peaks or the r largest to the model in context."""

    def logp(value: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
        parameters = Law(mu, tau, xi, data.direction).as_maxima
        points = _exact_values(data, value, mu)
        lower, upper = data.intervals()
        is_point = lower == upper
        intensity = pt.switch(is_point, formulas.log_intensity(points, *parameters), 0.0)
        levels = pt.switch(is_point, points, np.where(upper < np.inf, upper, lower))
        terms = intensity + _weighted_logcdf(data.level_weights, levels, parameters)
        if not (is_interval := ~is_point & ~data.under).any():
            return terms
        # The term is (F(upper)^w - F(lower)^w) / w, whose limit at w = 0 is that of a peak.
        shares = np.maximum(data.level_weights, 1e-9)
        location, scale, shape = parameters
        rates = [
            -formulas.logcdf(pt.as_tensor(end), location, scale, shape)
            for end in (
                np.where(is_interval, lower, data.values),
                np.where(is_interval & (upper < np.inf), upper, data.values),
            )
        ]
        beyond = pt.switch(upper < np.inf, rates[1], 0.0)
        between = (
            pt.log1mexp(pt.switch(is_interval, shares * (beyond - rates[0]), -1.0))
            - shares * beyond
        )
        return pt.switch(is_interval, between - np.log(shares), terms)

    y = data.shown(data.values)
    dist = _event_simulator(data)
    pm.CustomDist("y", gev.mu, gev.tau, gev.xi, dist=dist, logp=logp, observed=y, dims="block")


def _observe_censored_years(data: Observations, gev: Law) -> None:
    """Add the time in which nothing else passed a threshold. For peaks it is no whole number."""
    levels, years = data.thresholds
    direction = data.direction
    if data.kind != "peaks" and years.sum() <= MAX_UNSEEN:
        levels, years = data.thresholds.one_by_one()

    def logp(value: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
        parameters = Law(mu, tau, xi, direction).as_maxima
        return years * formulas.logcdf(direction.mirror(value), *parameters)

    dist = _block_simulator(direction, None)
    observed = data.shown(levels)
    pm.CustomDist("unseen", gev.mu, gev.tau, gev.xi, dist=dist, logp=logp, observed=observed)


def _exact_values(data: Observations, value: Tensor, mu: Tensor) -> Tensor:
    """Return the values as maxima, with mu in the inexact rows, whose gradient could be NaN."""
    return data.direction.mirror(value if data.exact.all() else pt.switch(data.exact, value, mu))


def _log_between_bounds(data: Observations, parameters: tuple[Tensor, Tensor, Tensor]) -> Tensor:
    lower, upper = data.intervals()
    lower = np.where(data.exact, -np.inf, lower)
    return formulas.log_between(pt.as_tensor(lower), pt.as_tensor(upper), *parameters)


def _weighted_logcdf(
    weights: Array, levels: Tensor, parameters: tuple[Tensor, Tensor, Tensor]
) -> Tensor:
    """Return weights times log F. A weight of 0 gives 0, even where F is 0."""
    return weights * pt.switch(weights > 0, formulas.logcdf(levels, *parameters), 0.0)


def _block_simulator(direction: Direction, step: float | None) -> Simulator:
    def simulate(mu: Tensor, tau: Tensor, xi: Tensor, size: Tensor) -> Tensor:
        parameters = Law(mu, tau, xi, direction).as_maxima
        return direction.mirror(GEV.dist(*parameters, resolution=step, size=size))

    return simulate


def _event_simulator(data: Observations) -> Simulator:
    """Draw each row anew, keeping the numbers of peaks and of each block's events as they are."""

    def simulate(mu: Tensor, tau: Tensor, xi: Tensor, size: Tensor) -> Tensor:
        parameters = Law(mu, tau, xi, data.direction).as_maxima
        waits = pm.Exponential.dist(1.0, shape=len(data))
        if data.kind == "largest":
            # On the scale -log F, a block's events are the arrivals of a unit Poisson process.
            firsts = np.flatnonzero(data.opens_block)[np.cumsum(data.opens_block) - 1]
            arrivals = pt.cumsum(waits)
            variates = -pt.log(arrivals - (arrivals - waits)[firsts])
        else:
            # A peak passes the threshold by an exponential variable on the Gumbel scale. Any other
            # row is the extreme of the share of a year that its weight gives.
            is_peak = data.level_weights == 0
            threshold = formulas.gumbel_variate(
                pt.as_tensor(np.float64(data.threshold_by_row)), *parameters
            )[0]
            shares = np.where(is_peak, 1.0, data.level_weights)
            variates = pt.switch(is_peak, threshold + waits, -pt.log(waits / shares))
        return data.direction.mirror(formulas.level(variates, *parameters))

    return simulate
