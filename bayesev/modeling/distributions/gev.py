"""The GEV as a PyMC distribution."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_icdf_parameters, check_icdf_value, check_parameters
from pymc.distributions.distribution import Continuous
from pytensor.tensor import TensorVariable as Tensor

from bayesev.core.errors import InputError
from bayesev.modeling.distributions import formulas
from bayesev.modeling.distributions.formulas import GEVRV, RoundedGEVRV, or_named, read_parameters
from bayesev.modeling.graphs import as_float, bare, filled
from bayesev.modeling.internals import register_mean, register_truncated

_VALID = "tau > 0, and mu finite (xi != 0 if beta is given)"
_ON_A_STEP = 1e-6  # of a step
_MEDIAN = -np.log(np.log(2))  # on the Gumbel scale; the mean is infinite from xi = 1


def _checked(value: Tensor, mu: Tensor, tau: Tensor) -> Tensor:
    return check_parameters(value, tau > 0, pt.abs(mu) < np.inf, msg=_VALID)


def _require_what_gev_prior_awaits(rv: Tensor) -> None:
    """Raise an error unless `gev_prior`'s variables are first used to observe its own data.

    Its coordinates exclude whatever those data make impossible, which is wrong for any others.
    """
    mu, tau, xi = map(bare, rv.owner.inputs[2:5])
    if (awaited := getattr(xi.tag, "awaits", None)) is None:
        return
    y = pt.as_tensor(rv.tag.observations).eval(mode="FAST_COMPILE")
    same = isinstance(rv.owner.op, GEVRV) and mu is awaited[0] and tau is awaited[1]
    if not (same and y.min() <= awaited[2] and y.max() >= awaited[3]):
        raise InputError(
            "gev_prior's mu, tau and xi must first be used as they are, to observe its own data: "
            "for covariates or rounding use gev_model, or other priors with bev.sample"
        )
    xi.tag.awaits = None


class GEV(Continuous):
    r"""The generalized extreme value distribution.

    .. math::

        F(y) = \exp\left\{-\left[1 + \xi \frac{y - \mu}{\tau}\right]^{-1/\xi}\right\}

    xi > 0 is a heavy upper tail, xi < 0 a bounded one, and xi = 0 the Gumbel distribution.
    SciPy's `c` is -xi. Sample models that observe it with `bayesev.sample`.

    Parameters
    ----------
    mu : tensor_like
        Location.
    tau, sigma : tensor_like
        Scale, positive, under either name. It is not a precision.
    xi : tensor_like
        Shape, any real number.
    beta : tensor_like
        The end point mu - tau / xi, in place of `mu`. Then xi cannot be 0.
    resolution : tensor_like, optional
        The values were rounded to this step. logp is then the log probability of the interval of
        that width around the value. `pymc.Censored` counts a bound that is a whole number of steps
        as reached by the values that round to it.

    Examples
    --------
    >>> import pymc as pm
    >>> pm.logcdf(bev.GEV.dist(mu=0, tau=1, xi=-0.5), [0.0, 3.0]).eval()
    array([-1.,  0.])
    """

    rv_type = GEVRV
    rv_op = GEVRV.rv_op

    @or_named
    def __new__(cls, name: str, *args: Any, **kwargs: Any) -> Tensor:
        rv = super().__new__(cls, name, *args, **kwargs)
        if hasattr(rv.tag, "observations") and kwargs.get("total_size") is None:
            _require_what_gev_prior_awaits(rv)
        return rv

    @classmethod
    @or_named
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
    ) -> Tensor:
        parameters = read_parameters(as_float, mu, tau, xi, sigma, beta, resolution)
        return (
            super().dist(parameters, **kwargs)
            if resolution is None
            else RoundedGEV.dist(parameters, **kwargs)
        )

    @staticmethod
    def support_point(rv: Tensor, size: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
        return filled(formulas.level(_MEDIAN, mu, tau, xi), size)

    @staticmethod
    def logp(value: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
        return _checked(formulas.logp(as_float(value), mu, tau, xi), mu, tau)

    @staticmethod
    def logcdf(value: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
        return _checked(formulas.logcdf(as_float(value), mu, tau, xi), mu, tau)

    @staticmethod
    def logccdf(value: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
        return _checked(formulas.logccdf(as_float(value), mu, tau, xi), mu, tau)

    @staticmethod
    def icdf(value: Tensor, mu: Tensor, tau: Tensor, xi: Tensor) -> Tensor:
        quantile = check_icdf_value(formulas.icdf(as_float(value), mu, tau, xi), value)
        return check_icdf_parameters(quantile, tau > 0, pt.abs(mu) < np.inf, msg=_VALID)


class RoundedGEV(Continuous):
    """A GEV value rounded to a step: `GEV` with a `resolution`."""

    rv_type = RoundedGEVRV
    rv_op = RoundedGEVRV.rv_op

    @staticmethod
    def support_point(rv: Tensor, size: Tensor, *parameters: Tensor) -> Tensor:
        return filled(RoundedGEVRV.from_gumbel(_MEDIAN, *parameters), size)

    @staticmethod
    def logp(value: Tensor, mu: Tensor, tau: Tensor, xi: Tensor, step: Tensor) -> Tensor:
        mass = formulas.log_between(value - step / 2, value + step / 2, mu, tau, xi)
        return check_parameters(_checked(mass, mu, tau), step > 0, msg="resolution > 0")

    @staticmethod
    def logcdf(value: Tensor, mu: Tensor, tau: Tensor, xi: Tensor, step: Tensor) -> Tensor:
        edge = step * (pt.floor(value / step + _ON_A_STEP) + 0.5)
        return _checked(formulas.logcdf(edge, mu, tau, xi), mu, tau)

    @staticmethod
    def logccdf(value: Tensor, mu: Tensor, tau: Tensor, xi: Tensor, step: Tensor) -> Tensor:
        """Return the log probability of the value or more, as `pm.Censored` needs it."""
        edge = step * (pt.ceil(value / step - _ON_A_STEP) - 0.5)
        return _checked(formulas.logccdf(edge, mu, tau, xi), mu, tau)


@register_truncated(RoundedGEVRV)
def _refuse_truncation(*_: Any, **__: Any) -> None:
    raise InputError(
        "pm.Truncated would leave out the mass of a rounded GEV's lowest step: drop resolution, or "
        "use pm.Censored"
    )


@register_mean(GEVRV)
def _mean(op: Any, rv: Tensor, rng: Any, size: Tensor, *parameters: Tensor) -> Tensor:
    return filled(formulas.mean(*parameters), size)
