"""Bambi decides by a family's class how to read its response and to scale its priors.

The first of each family's parameters is the one that the formula is for, and the first of each
parameter's links its default.
"""

from typing import Any, ClassVar

import numpy as np
import xarray as xr
from bambi.families.multivariate import Multinomial
from bambi.families.univariate import BinomialBaseFamily, StudentT, UnivariateFamily

from bayesev.core.arrays import Array
from bayesev.modeling.internals import arguments_of_bambis_predict, redefine
from bayesev.spin import family as spins
from bayesev.spin import rows

type Links = dict[str, list[str]]


class GEVFamily(StudentT):
    SUPPORTED_LINKS: ClassVar[Links] = {"mu": ["identity"], "sigma": ["log"], "xi": ["identity"]}


class GPDFamily(UnivariateFamily):
    SUPPORTED_LINKS: ClassVar[Links] = {"sigma": ["log"], "xi": ["identity"]}


class _Shares:
    """The formula is for the field h, and what Bambi predicts is the expected share.

    Predictions carry h as a coordinate, from which the counts' distribution is then made.
    """

    SUPPORTED_LINKS: ClassVar[Links] = {"share": ["identity"], "beta": ["identity"]}
    likelihood: Any

    def _sizes(self, response: Array) -> Array:
        raise NotImplementedError

    def transform_backend_kwargs(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        kwargs = super().transform_backend_kwargs(kwargs)  # type: ignore[misc]
        parameters = {key: kwargs[key] for key in ("n", "beta", "share")}
        rv = self.likelihood.dist.dist(**parameters, q=np.shape(kwargs["observed"])[-1])
        expected = rv.owner.op.mean(*rv.owner.inputs[2:5], rv.owner.inputs[1])
        redefine(kwargs["share"], (expected.T / np.maximum(kwargs["n"], 1)).T)
        return kwargs

    def transform_mean(self, model: Any, field: xr.DataArray) -> xr.DataArray:
        call = arguments_of_bambis_predict()
        if not call.pop("is_parent"):
            return field
        part = model.parameters["beta"]
        posterior = call["idata"]["posterior"]
        if hasattr(part, "predict"):
            beta = part.predict(**call).to_numpy()
        else:
            name = part.alias or "beta"
            beta = posterior[name].to_numpy()[..., None] if name in posterior else part.prior
        p = self.likelihood.dist.fixed["p"]
        is_potts = field.ndim > 3
        family = spins.PottsFamily(p, field.shape[-1]) if is_potts else spins.CurieWeissFamily(p)
        sizes = self._sizes_at(model.response_term, call["data"])
        by_draw = rows.rows_of(family, sizes, beta, field.to_numpy())
        shares = rows.moments(family, by_draw)[0] / by_draw[..., :1]
        return field.copy(data=shares if is_potts else shares[..., 1]).assign_coords(
            h=field.variable
        )

    def _sizes_at(self, response: Any, data: Any) -> Array:
        """New rows that give no size of group take the median one."""
        if data is None:
            return np.maximum(self._sizes(response.data), 1)
        try:
            return np.maximum(self._new_sizes(response, data), 1).round()
        except (KeyError, NameError):
            return np.median(self._sizes(response.data)).round()

    def _new_sizes(self, response: Any, data: Any) -> Array:
        return self._sizes(response.evaluate_new_data(data))

    def _make_dist_kwargs_and_coords(self, model: Any, posterior: Any, **kwargs: Any) -> Any:
        name = model.parameters["share"].alias or "share"
        draws = posterior.to_dataset() if isinstance(posterior, xr.DataTree) else posterior
        fields = draws.drop_vars("h").assign({name: draws["h"].variable})
        return super()._make_dist_kwargs_and_coords(model, fields, **kwargs)  # type: ignore[misc]


class CurieWeissFamily(_Shares, BinomialBaseFamily):
    def _sizes(self, response: Array) -> Array:
        return response[:, 1]

    def _new_sizes(self, response: Any, data: Any) -> Array:
        """New rows give the trials, but not the successes."""
        return np.asarray(response.term.eval_new_data(data), float)


class PottsFamily(_Shares, Multinomial):
    INVLINK_KWARGS: ClassVar[dict[str, Any]] = {}

    def _sizes(self, response: Array) -> Array:
        return response.sum(axis=1)

    @staticmethod
    def transform_kwargs(kwargs: dict[str, Any]) -> dict[str, Any]:
        """Remove the axis of colours that Bambi has given beta."""
        return kwargs | {"beta": kwargs["beta"][..., 0]}
