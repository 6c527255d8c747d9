"""Every use of a part of PyMC that is private, or that its documented API leaves out."""

from collections.abc import Mapping
from typing import Any

import pymc as pm
from pymc.distributions.censored import CensoredRV
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.truncated import TruncatedRV
from pymc.initial_point import make_initial_point_fn
from pymc.logprob.abstract import _logccdf, _logcdf, _logprob
from pymc.logprob.utils import replace_rvs_by_values
from pymc.pytensorf import normalize_rng_param, rewrite_pregrad
from pytensor.tensor import TensorVariable as Tensor

__all__ = [
    "CensoredRV",
    "PartialObservedRV",
    "TruncatedRV",
    "assemble",
    "make_initial_point_fn",
    "normalize_rng_param",
    "register_logccdf",
    "register_logcdf",
    "register_logp",
    "replace_rvs_by_values",
    "rewrite_pregrad",
]

register_logp, register_logcdf = _logprob.register, _logcdf.register
register_logccdf = _logccdf.register


def assemble(
    like: pm.Model,
    variables: Mapping[str, Tensor],
    transforms: Mapping[str, Any],
    start: Mapping[str, Any],
    potentials: list[str],
    deterministics: list[str],
) -> pm.Model:
    """A model of ready variables, with the data and coordinates of `like`.

    `transforms` names the free ones. PyMC's own ways to copy a model refuse one with `initval`s.
    """
    model = pm.Model(model=None, check_bounds=like.check_bounds)
    model._coords, model._dim_lengths = dict(like.coords), dict(like.dim_lengths)
    for name, transform in transforms.items():
        model.free_RVs.append(rv := variables[name])
        model.create_value_var(rv, default_transform=None, transform=transform)
        model.set_initval(rv, start[name])
    for observed in like.observed_RVs:
        model.observed_RVs.append(rv := variables[observed.name])
        value = like.rvs_to_values[observed]
        model.create_value_var(rv, default_transform=None, transform=None, value_var=value)
    model.potentials.extend(variables[name] for name in potentials)
    model.deterministics.extend(variables[name] for name in deterministics)
    model.data_vars.extend(like.data_vars)
    for name, variable in variables.items():
        model.add_named_variable(variable, like.named_vars_to_dims.get(name))
    return model
