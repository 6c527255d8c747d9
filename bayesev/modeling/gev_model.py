"""`gev_model`: a ready PyMC model for a record, with or without covariates."""

from typing import Unpack

import numpy as np
import pymc as pm

from bayesev.data.observations import Observations
from bayesev.extremes.law import PARAMETERS, Law
from bayesev.extremes.model import specify
from bayesev.extremes.options import MODEL, FitOptions, RecordLike, takes_options
from bayesev.extremes.posterior import posterior
from bayesev.extremes.prepare import prepare
from bayesev.extremes.result import description_of
from bayesev.extremes.stored import constants_of
from bayesev.extremes.writing import describe_peaks
from bayesev.modeling.internals import ModelWithJointPrior
from bayesev.modeling.likelihood import add_likelihood
from bayesev.modeling.prior import add_level_priors, add_prior, shape_range
from bayesev.modeling.regression import add_regression
from bayesev.results import storage
from bayesev.results.description import Description
from bayesev.results.notes import warn


@takes_options(MODEL, by_position="prior location scale resolution")
def gev_model(y: RecordLike, *by_position: object, **options: Unpack[FitOptions]) -> pm.Model:
    """Build a PyMC model of extremes that plain `pm.sample` samples inside the support.

    It has the same variables and the same posterior as `fit_gev`. `y` may also be the result of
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
    prior, terms, level_priors, _ = assumed
    prior.require_only_shape("a PyMC model")
    prepared = prepare(y, options, assumed)
    fitted = posterior(prepared.observations, assumed)
    data = fitted.observations
    notes = [*prepared.notes, *fitted.notes()]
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
        if level_priors:
            add_level_priors(level_priors, *(model[name] for name in PARAMETERS))
        add_likelihood(data, gev)
    return model


def _store(data: Observations, description: Description) -> None:
    """Keep the description and the constants as `pm.Data`, which `pm.sample` puts in the tree."""
    pm.modelcontext(None).add_coord(storage.DESCRIPTION, [description.to_json()])
    pm.Data(storage.VERSION, [float(storage.FORMAT_VERSION)], dims=storage.DESCRIPTION)
    for name, (dim, values) in constants_of(data).items():
        pm.Data(name, values, dims=dim)
