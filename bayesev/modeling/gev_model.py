"""`gev_model`: a ready PyMC model for a record, with or without covariates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm

from bayesev.data.covariates import column_names
from bayesev.data.observations import Observations
from bayesev.data.record import Record
from bayesev.extremes.inputs import read_observations
from bayesev.extremes.law import PARAMETERS, Law
from bayesev.extremes.model import specify
from bayesev.extremes.priors import Bounds, PriorLike
from bayesev.extremes.result import description_of
from bayesev.extremes.screening.policy import Screened, screen
from bayesev.extremes.screening.suspects import Suspects
from bayesev.extremes.stored import constants_of
from bayesev.io.read import as_record
from bayesev.modeling.internals import ModelWithJointPrior
from bayesev.modeling.likelihood import add_likelihood
from bayesev.modeling.prior import add_level_priors, add_prior, shape_range
from bayesev.modeling.regression import add_regression
from bayesev.results import storage
from bayesev.results.description import Description, Peaks
from bayesev.results.notes import warn


def gev_model(
    y: Any,
    prior: PriorLike = "reference",
    location: Any = None,
    scale: Any = None,
    resolution: float | None = None,
    *,
    proportional: Any = None,
    offset: Any = None,
    floor: float | None = None,
    level_prior: Mapping[float, Any] | None = None,
    xi_bounds: Bounds | None = None,
    minima: bool = False,
    censor_below: float | str | None = None,
    below: Mapping[float, Any] | None = None,
    censor_above: float | None = None,
    above: Mapping[float, Any] | None = None,
    historical: Any = None,
    leave_out: Any = None,
    suspects: Suspects = "refuse",
    check_events: bool = True,
) -> pm.Model:
    """Build a PyMC model of extremes that plain `pm.sample` samples inside the support.

    It takes the arguments of `fit_gev`, and has the same variables and the same posterior. `y` may
    also be the result of `find_peaks` or of ``block_maxima(largest=r)``. The model is then the
    point process of `fit_peaks` at that threshold, or of `fit_largest`. If the annual extremes
    speak against those events it uses fewer and says so, unless `check_events` is False. xi > 0 is
    a heavy tail.

    Examples
    --------
    >>> model = bev.gev_model(port_pirie, location={"year": port_pirie.index})
    >>> [variable.name for variable in model.free_RVs]
    ['mu', 'tau', 'location_slope', 'xi']
    """
    parts = {"location": location, "scale": scale, "proportional": proportional, "offset": offset}
    record = as_record(y, column_names(parts))
    unscreened = read_observations(
        record,
        minima,
        parts=parts,
        censor_below=censor_below,
        censor_above=censor_above,
        below=below,
        above=above,
        historical=historical,
        floor=floor,
        resolution=resolution,
        leave_out=leave_out,
        may_be_peaks=True,
        check_events=check_events,
    )
    shape_prior, terms, level_priors = specify(prior, xi_bounds, parts, level_prior, minima)
    shape_prior.require_only_shape("a PyMC model")
    screened = screen(unscreened, shape_prior, suspects, terms)
    data, posterior, notes = screened.observations, screened.posterior, list(screened.notes)
    if level_priors:
        notes += level_priors.notes(bool(terms))
    warn(notes)
    xi_upper = shape_prior.upper
    if posterior.summary.cut:
        xi_upper = min(shape_range(posterior)[1], xi_upper)
    description = description_of(
        data, terms, shape_prior, xi_upper, notes, peaks=_describe_peaks(record, data)
    )
    blocks = np.arange(len(data)) if data.labels is None else data.labels
    kind = pm.Model if terms else ModelWithJointPrior
    with kind(coords={"block": blocks}, model=None) as model:
        _store(data, description)
        gev = add_regression(screened, terms) if terms else _add_stationary_prior(screened)
        if level_priors:
            add_level_priors(level_priors, *(model[name] for name in PARAMETERS))
        add_likelihood(data, gev)
    return model


def _describe_peaks(record: Record, data: Observations) -> Peaks | None:
    if data.kind != "peaks":
        return None
    listing, threshold = record.listing, data.shown(data.threshold)
    assert listing is not None and listing.years is not None
    return Peaks(threshold, threshold, listing.years, listing.run_length)


def _store(data: Observations, description: Description) -> None:
    """Keep the description and the constants as `pm.Data`, which `pm.sample` puts in the tree."""
    pm.modelcontext(None).add_coord(storage.DESCRIPTION, [description.to_json()])
    pm.Data(storage.VERSION, [float(storage.FORMAT_VERSION)], dims=storage.DESCRIPTION)
    for name, (dim, values) in constants_of(data).items():
        pm.Data(name, values, dims=dim)


def _add_stationary_prior(screened: Screened) -> Law:
    data = screened.observations
    lower, upper = data.intervals()
    lowest = np.r_[upper, data.thresholds.levels].min()
    return Law(*add_prior(screened, lowest, lower.max()), data.direction)
