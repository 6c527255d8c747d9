"""`gev_model`: a ready PyMC model for a record, with or without covariates."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayesev.arrays import Array, as_floats
from bayesev.errors import BayesevWarning, InputError
from bayesev.extremes import notes
from bayesev.extremes.design import make_design
from bayesev.extremes.exact.posterior import exact_posterior
from bayesev.extremes.observations import Record, make_record
from bayesev.extremes.priors import Bounds, PriorLike, ShapePrior, shape_prior
from bayesev.modeling.distributions import law
from bayesev.modeling.distributions.gev import GEV
from bayesev.modeling.prior import add_prior
from bayesev.modeling.regression import add_regression
from bayesev.results import tree as trees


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
    y, prior, xi_bounds, minima, censor_below, below, censor_above, above
        As in `fit_gev`, which also says how tied lowest values are treated.

    Examples
    --------
    >>> model = bev.gev_model(port_pirie, location={"year": port_pirie.index})
    >>> [variable.name for variable in model.free_RVs]
    ['mu', 'tau', 'location_slope', 'xi']
    """
    given = make_record(y, minima, censor_below, below, censor_above, above)
    found = {
        "location": make_design(location, y, "location"),
        "scale": make_design(scale, y, "scale"),
    }
    designs = {part: design for part, design in found.items() if design}
    step = _read_resolution(resolution, given)
    if designs and len(given.levels):
        raise InputError(
            "blocks known only by a threshold have no covariates: give one or the other"
        )
    needed = 4 + sum(len(design.names) for design in designs.values())
    if designs and given.exact.sum() <= needed:
        raise InputError(
            f"these covariates need over {needed} values, and y has {given.exact.sum()}"
        )
    posterior = exact_posterior(given, shape_prior(prior, xi_bounds))
    record = posterior.record
    # Pooled values say little about whether a regression fits.
    for note in (
        [notes.censored_ties(given, record), notes.code(given)]
        if designs
        else notes.alarms(given, posterior)
    ):
        if note:
            warnings.warn(note, BayesevWarning, stacklevel=2)

    starts, ends = _intervals(record, step)
    blocks = np.arange(len(record.values)) if record.labels is None else record.labels
    with pm.Model(coords={"block": blocks}, model=None) as model:
        _store(record, step, posterior.prior)
        if designs:
            mu, tau, xi = add_regression(posterior, designs, starts, ends)
        else:
            mu, tau, xi = add_prior(posterior, np.r_[ends, record.levels].min(), starts.max())
        _observe(record, step, mu, tau, xi)
    return model


def _read_resolution(resolution: Any, record: Record) -> float:
    step = as_floats(0 if resolution is None else resolution, "resolution")
    if step.ndim or (resolution is not None and not 0 < step < np.ptp(record.values) / 2):
        raise InputError(f"resolution must be positive and under half y's range, not {resolution}")
    return float(step)


def _store(record: Record, step: float, prior: ShapePrior) -> None:
    """As `pm.Data`, which is what reaches the tree under plain `pm.sample`."""
    settings = {
        "bayesev_format": trees.FORMAT_VERSION,
        "minima": record.sign < 0,
        "n_missing": record.missing,
        "resolution": step,
    }
    for name, value in settings.items():
        pm.Data(name, float(value))
    # Text can be a coordinate, but not data.
    pm.modelcontext(None).add_coord("prior", [prior.name])
    pm.Data("xi_lower", [prior.lower], dims="prior")
    if not record.exact.all():
        pm.Data(
            "censored_at",
            record.sign * np.where(record.exact, -np.inf, record.censored_at),
            dims="block",
        )
    if len(record.levels):
        pm.Data("threshold_level", record.sign * record.levels, dims="threshold")
        pm.Data("threshold_blocks", record.blocks, dims="threshold")


def _intervals(record: Record, step: float) -> tuple[Array, Array]:
    """Where each true value lay, in the direction of maxima."""
    lower, upper = record.values - step / 2, record.values + step / 2
    return np.where(record.exact, lower, -np.inf), np.where(
        record.exact, upper, _edge(record, step)
    )


def _edge(record: Record, step: float) -> Array:
    """The true value under which a value is censored: with rounding, an edge between two steps."""
    if not step:
        return record.censored_at
    grid = record.values[record.exact].min()
    return grid + step * (np.ceil((record.censored_at - grid) / step - 1e-6) - 0.5)


def _observe(record: Record, step: float, mu: Tensor, tau: Tensor, xi: Tensor) -> None:
    sign, y = record.sign, record.sign * record.values
    if sign > 0 and record.exact.all():
        GEV("y", mu, tau, xi, resolution=step or None, observed=y, dims="block")
    else:
        upper = np.nan_to_num(_edge(record, step))

        def logp(value: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
            exact = pm.logp(GEV.dist(sign * mu, tau, xi, resolution=step or None), sign * value)
            if record.exact.all():
                return exact
            return pt.switch(
                record.exact, exact, law.logcdf(pt.as_tensor(upper), sign * mu, tau, xi)
            )

        pm.CustomDist(
            "y", mu, tau, xi, dist=_mirrored(sign, step), logp=logp, observed=y, dims="block"
        )
    if len(record.levels):

        def under(value: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
            return law.logcdf(sign * value, sign * mu, tau, xi)

        levels = sign * np.repeat(record.levels, record.blocks.astype(int))
        pm.CustomDist("unseen", mu, tau, xi, dist=_mirrored(sign, 0), logp=under, observed=levels)


def _mirrored(sign: int, step: float) -> Callable[..., Tensor]:
    def dist(mu: Tensor, tau: Tensor, xi: Tensor, size: Tensor) -> Tensor:
        return sign * GEV.dist(sign * mu, tau, xi, resolution=step or None, size=size)

    return dist
