"""`gev_model`: a ready PyMC model for a record, with or without covariates."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesev.data.observations import Observations
from bayesev.extremes.inputs import read_observations
from bayesev.extremes.law import PARAMETERS
from bayesev.extremes.model import specify
from bayesev.extremes.priors import Bounds, PriorLike
from bayesev.extremes.result import description_of
from bayesev.extremes.screening.policy import screen
from bayesev.extremes.screening.suspects import Suspects
from bayesev.extremes.stored import constants_of
from bayesev.modeling.distributions import law
from bayesev.modeling.distributions.gev import GEV
from bayesev.modeling.prior import add_level_priors, add_prior, shape_range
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
    proportional: Any = None,
    floor: float | None = None,
    level_prior: Mapping[float, Any] | None = None,
    xi_bounds: Bounds | None = None,
    minima: bool = False,
    censor_below: float | str | None = None,
    below: Mapping[float, Any] | None = None,
    censor_above: float | None = None,
    above: Mapping[float, Any] | None = None,
    historical: Any = None,
    suspects: Suspects = "refuse",
) -> pm.Model:
    """A PyMC model of block extremes that plain `pm.sample` samples inside the support.

    It takes the arguments of `fit_gev`, and has the same variables and the same posterior. Use it
    to go on in PyMC. xi > 0 is a heavy tail.

    Examples
    --------
    >>> model = bev.gev_model(port_pirie, location={"year": port_pirie.index})
    >>> [variable.name for variable in model.free_RVs]
    ['mu', 'tau', 'location_slope', 'xi']
    """
    parts = {"location": location, "scale": scale, "proportional": proportional}
    given = read_observations(
        y,
        minima,
        parts=parts,
        censor_below=censor_below,
        censor_above=censor_above,
        below=below,
        above=above,
        historical=historical,
        floor=floor,
        resolution=resolution,
        may_be_peaks=True,
    )
    chosen, terms, level_priors = specify(prior, xi_bounds, parts, level_prior, minima)
    screened = screen(given, chosen, suspects, terms)
    warn(notes := [*screened.notes, *(level_priors.notes(bool(terms)) if level_priors else ())])
    data, posterior = screened.observations, screened.posterior
    upper = shape_range(posterior)[1] if posterior.summary.cut else chosen.upper
    blocks = np.arange(len(data)) if data.labels is None else data.labels
    with pm.Model(coords={"block": blocks}, model=None) as model:
        _store(data, description_of(data, terms, chosen, min(upper, chosen.upper), notes))
        if terms:
            parameters = add_regression(screened, terms)
        else:
            starts, ends = data.intervals()
            lowest = np.r_[ends, data.thresholds.levels].min()
            parameters = add_prior(posterior, lowest, starts.max(), data.direction)
        if level_priors:
            add_level_priors(level_priors, *(model[name] for name in PARAMETERS))
        _observe_values(data, *parameters)
        if len(data.thresholds.levels):
            _observe_censored(data, *parameters)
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
        # The other rows' values must not reach the density, whose gradient would be NaN there.
        own = (
            mirror(value) if data.exact.all() else pt.switch(data.exact, mirror(value), mirror(mu))
        )
        exact = pm.logp(GEV.dist(mirror(mu), tau, xi, resolution=step), own)
        if data.exact.all():
            return exact
        lower, upper = data.intervals()
        lower = pt.as_tensor(np.where(data.exact, -np.inf, lower))
        return pt.switch(
            data.exact, exact, law.log_between(lower, pt.as_tensor(upper), mirror(mu), tau, xi)
        )

    dist = _mirrored(data.direction, step)
    pm.CustomDist("y", mu, tau, xi, dist=dist, logp=logp, observed=y, dims="block")


def _observe_censored(data: Observations, mu: Tensor, tau: Tensor, xi: Tensor) -> None:
    (levels, blocks), mirror = data.thresholds, data.direction.mirror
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
