"""The distributions over named dimensions, for `pymc.dims`. The plain ones hand over to these."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.dims.distributions.core import DimDistribution
from pytensor.xtensor import as_xtensor
from pytensor.xtensor.random import as_xrv

from bayesev.core.errors import InputError
from bayesev.modeling.distributions.formulas import GEVRV, GPDRV, RoundedGEVRV, read_parameters
from bayesev.modeling.distributions.spin_ops import CurieWeissRV, PottsRV, read_sizes
from bayesev.modeling.graphs import evaluate
from bayesev.spin.family import CurieWeissFamily, PottsFamily


class _Named(DimDistribution):
    @classmethod
    def of(cls, parameters: list[Any], core: Any, **kwargs: Any) -> Any:
        """`core` is any variable of the plain distribution."""
        return super().dist(parameters, core=core.owner.op, **kwargs)

    @classmethod
    def xrv_op(cls, *parameters: Any, core: Any, **kwargs: Any) -> Any:
        return as_xrv(core)(*parameters, **kwargs)

    @classmethod
    def floats(cls, value: Any) -> Any:
        return cls._as_xtensor(value).astype("float64")


class GEV(_Named):
    @classmethod
    def dist(
        cls,
        mu: Any = None,
        tau: Any = None,
        xi: Any = None,
        *,
        sigma: Any = None,
        beta: Any = None,
        resolution: Any = None,
        **kwargs: Any,
    ) -> Any:
        parameters = read_parameters(cls.floats, mu, tau, xi, sigma, beta, resolution)
        kind = GEVRV if resolution is None else RoundedGEVRV
        return cls.of(parameters, kind.rv_op(*[1.0] * len(parameters)), **kwargs)


class GPD(_Named):
    @classmethod
    def dist(cls, mu: Any, sigma: Any, xi: Any, **kwargs: Any) -> Any:
        return cls.of(list(map(cls.floats, (mu, sigma, xi))), GPDRV.rv_op(0, 1, 0), **kwargs)


class CurieWeiss(_Named):
    @classmethod
    def dist(cls, n: Any, beta: Any, h: Any = 0.0, p: int = 2, **kwargs: Any) -> Any:
        family = CurieWeissFamily(p)
        sizes = cls._as_xtensor(read_sizes(family, n)).astype("int64")
        parameters = [sizes, cls.floats(beta), cls.floats(h)]
        return cls.of(parameters, CurieWeissRV.rv_op(1, 0, 0, p=family.p, q=2), **kwargs)


class CurieWeissPotts(_Named):
    @classmethod
    def dist(cls, n: Any, q: int, beta: Any, h: Any = 0.0, p: int = 2, **kwargs: Any) -> Any:
        if not isinstance(colour := kwargs.get("core_dims"), str):
            raise InputError('name the dimension of the colours, as in core_dims="colour"')
        family = PottsFamily(p, q)
        h = cls.floats(h)
        if colour not in h.dims:
            h = h * as_xtensor(np.eye(family.q)[0], dims=(colour,))
        elif (length := evaluate([h.sizes[colour]], {})[0]) != family.q:
            raise InputError(f"h has {length} fields along {colour}, and there are {q} colours")
        h = h.transpose(..., colour)
        h = as_xtensor(pt.specify_shape(h.values, (*h.type.shape[:-1], family.q)), dims=h.dims)
        parameters = [cls._as_xtensor(read_sizes(family, n)).astype("int64"), cls.floats(beta), h]
        core = PottsRV.rv_op(1, 0, np.zeros(family.q), p=family.p, q=family.q)
        return cls.of(parameters, core, **kwargs)
