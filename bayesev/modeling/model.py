"""`gev_model`: a ready PyMC model for a record, with or without covariates."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesev.extremes.design import designs, read_covariates
from bayesev.extremes.inputs import as_extremes, read_observations
from bayesev.extremes.observations import Observations
from bayesev.extremes.priors import Bounds, PriorLike, shape_prior
from bayesev.extremes.result import constants_of, description_of
from bayesev.extremes.screening.policy import screen
from bayesev.extremes.screening.suspects import Suspects
from bayesev.modeling.distributions import law
from bayesev.modeling.distributions.gev import GEV
from bayesev.modeling.prior import add_prior, shape_range
from bayesev.modeling.regression import add_regression
from bayesev.results import storage
from bayesev.results.description import Description
from bayesev.results.direction import Direction
from bayesev.results.notes import warn

# Up to this many watched blocks get a term each, as LOO needs. More share one for each level.
MAX_UNSEEN = 10_000


def gev_model(
    y: Any,
    prior: PriorLike = "reference",
    location: Any = None,
    scale: Any = None,
    resolution: float | None = None,
    *,
    xi_bounds: Bounds | None = None,
    minima: bool = False,
    censor_below: float | None = None,
    below: Mapping[float, int] | None = None,
    censor_above: float | None = None,
    above: Mapping[float, int] | None = None,
    suspects: Suspects = "refuse",
) -> pm.Model:
    """A PyMC model of block extremes that plain `pm.sample` samples inside the support.

    Its variables are `mu`, `tau` and `xi` (xi > 0 is a heavy tail). With covariates, `mu` and `tau`
    hold at the covariates' means, and `location_slope` and `scale_slope` give the change in mu and
    in log tau for one unit of each. Location slopes have a flat prior; a scale slope times its
    covariate's standard deviation is standard normal.

    Parameters
    ----------
    location, scale : pandas.DataFrame, optional
        Covariates with a row for each value of y, in any units.
    resolution : float, optional
        Each value was rounded to this step.
    y, prior, xi_bounds, minima, censor_below, below, censor_above, above, suspects
        As in `fit_gev`. With covariates, the values are screened by their residuals, and the
        covariates too.

    Examples
    --------
    >>> model = bev.gev_model(port_pirie, location={"year": port_pirie.index})
    >>> [variable.name for variable in model.free_RVs]
    ['mu', 'tau', 'location_slope', 'xi']
    """
    y = as_extremes(y, minima)
    covariates, terms = read_covariates(y.values, location=location, scale=scale)
    censoring = censor_below, below, censor_above, above
    given = read_observations(y, minima, *censoring, covariates=covariates, resolution=resolution)
    screened = screen(given, shape_prior(prior, xi_bounds), suspects, terms)
    warn(screened.notes)
    data, posterior = screened.observations, screened.posterior
    centres = {part: dict(zip(d.names, d.mean)) for part, d in designs(data, terms).items()}
    upper = shape_range(posterior)[1] if posterior.summary.cut else posterior.prior.upper
    blocks = np.arange(len(data)) if data.labels is None else data.labels
    with pm.Model(coords={"block": blocks}, model=None) as model:
        _store(data, description_of(screened, min(upper, posterior.prior.upper), centres=centres))
        if terms:
            parameters = add_regression(screened, terms)
        else:
            starts, ends = data.intervals()
            lowest = np.r_[ends, data.watched.levels].min()
            parameters = add_prior(posterior, lowest, starts.max(), data.direction)
        _observe_values(data, *parameters)
        if len(data.watched.levels):
            _observe_watched(data, *parameters)
    return model


def _store(data: Observations, description: Description) -> None:
    """As `pm.Data`, which is what reaches the tree under plain `pm.sample`."""
    pm.modelcontext(None).add_coord(storage.DESCRIPTION, [description.to_json()])
    pm.Data(storage.VERSION, [float(storage.FORMAT_VERSION)], dims=storage.DESCRIPTION)
    for name, (dim, values) in constants_of(data).items():
        pm.Data(name, values, dims=dim)


def _observe_values(data: Observations, mu: Tensor, tau: Tensor, xi: Tensor) -> None:
    y, mirror, step = data.shown(data.values), data.direction.mirror, data.resolution or None
    if data.direction is Direction.MAXIMA and data.exact.all():
        GEV("y", mu, tau, xi, resolution=step, observed=y, dims="block")
        return

    def logp(value: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
        exact = pm.logp(GEV.dist(mirror(mu), tau, xi, resolution=step), mirror(value))
        if data.exact.all():
            return exact
        censored = law.logcdf(pt.as_tensor(data.intervals()[1]), mirror(mu), tau, xi)
        return pt.switch(data.exact, exact, censored)

    dist = _mirrored(data.direction, step)
    pm.CustomDist("y", mu, tau, xi, dist=dist, logp=logp, observed=y, dims="block")


def _observe_watched(data: Observations, mu: Tensor, tau: Tensor, xi: Tensor) -> None:
    (levels, blocks), mirror = data.watched, data.direction.mirror
    if blocks.sum() <= MAX_UNSEEN:
        levels, blocks = np.repeat(levels, blocks.astype(int)), np.ones(1)

    def under(value: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
        return blocks * law.logcdf(mirror(value), mirror(mu), tau, xi)

    dist = _mirrored(data.direction, None)
    pm.CustomDist("unseen", mu, tau, xi, dist=dist, logp=under, observed=mirror(levels))


def _mirrored(direction: Direction, step: float | None) -> Callable[..., Tensor]:
    def dist(mu: Tensor, tau: Tensor, xi: Tensor, size: Tensor) -> Tensor:
        return direction.mirror(GEV.dist(direction.mirror(mu), tau, xi, resolution=step, size=size))

    return dist
