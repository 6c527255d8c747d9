"""The generalized Pareto distribution as a PyMC distribution."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_icdf_parameters, check_icdf_value, check_parameters
from pymc.distributions.distribution import Continuous
from pytensor.tensor import TensorVariable as Tensor

from bayesev.core.errors import InputError
from bayesev.modeling.distributions import formulas
from bayesev.modeling.distributions.formulas import GPDRV, or_named
from bayesev.modeling.graphs import as_float, filled
from bayesev.modeling.internals import register_mean

_VALID = "sigma > 0, and mu finite"


def _log_survival(y: Any, mu: Tensor, sigma: Tensor, xi: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return log(1 - F), set to 0 outside the support, and whether y is below or above that."""
    below = (y := as_float(y)) < mu
    u, _, above = formulas.gumbel_variate(pt.switch(below, mu, y), mu, sigma, xi)
    return -u, below, above


def _checked(value: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    return check_parameters(value, sigma > 0, pt.abs(mu) < np.inf, msg=_VALID)


class GPD(Continuous):
    r"""The generalized Pareto distribution, of values over a threshold.

    .. math::

        1 - F(y) = \left[1 + \xi \frac{y - \mu}{\sigma}\right]^{-1/\xi}, \quad y \ge \mu

    xi > 0 is a heavy tail, xi < 0 a bounded one, and xi = 0 the exponential distribution, as
    with SciPy's `c`. Sample models that observe it with `bayesev.sample`.

    Parameters
    ----------
    mu : tensor_like
        The threshold.
    sigma : tensor_like
        Scale, positive.
    xi : tensor_like
        Shape, any real number.

    See Also
    --------
    fit_peaks : return levels from peaks, with no MCMC.

    Examples
    --------
    >>> import pymc as pm
    >>> pm.logp(bev.GPD.dist(mu=1, sigma=1, xi=0), [0.0, 3.0]).eval()
    array([-inf,  -2.])
    """

    rv_type = GPDRV
    rv_op = GPDRV.rv_op

    @or_named
    def __new__(cls, name: str, *args: Any, **kwargs: Any) -> Tensor:
        return super().__new__(cls, name, *args, **kwargs)

    @classmethod
    @or_named
    def dist(cls, mu: Any = None, sigma: Any = None, xi: Any = None, **kwargs: Any) -> Tensor:
        if mu is None or sigma is None or xi is None:
            raise InputError("GPD takes the threshold mu, the scale sigma and the shape xi")
        return super().dist([as_float(mu), as_float(sigma), as_float(xi)], **kwargs)

    @staticmethod
    def support_point(rv: Tensor, size: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        return filled(formulas.level(np.log(2), mu, sigma, xi), size)

    @staticmethod
    def logp(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        tail, below, above = _log_survival(value, mu, sigma, xi)
        return _checked(
            pt.switch(below | above, -np.inf, (1 + xi) * tail - pt.log(sigma)), mu, sigma
        )

    @staticmethod
    def logcdf(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        tail, _, above = _log_survival(value, mu, sigma, xi)
        inside = pt.log1mexp(pt.switch(tail < 0, tail, -1.0))
        return _checked(pt.switch(above, 0.0, pt.switch(tail >= 0, -np.inf, inside)), mu, sigma)

    @staticmethod
    def logccdf(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        tail, _, above = _log_survival(value, mu, sigma, xi)
        return _checked(pt.switch(above, -np.inf, tail), mu, sigma)

    @staticmethod
    def icdf(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        last = (p := as_float(value)) >= 1
        inside = formulas.level(-pt.log1p(-pt.switch(last, 0.5, p)), mu, sigma, xi)
        end = pt.switch(xi < 0, mu - sigma / pt.switch(xi < 0, xi, 1.0), np.inf)
        quantile = check_icdf_value(pt.switch(last, end, inside), value)
        return check_icdf_parameters(quantile, sigma > 0, pt.abs(mu) < np.inf, msg=_VALID)


@register_mean(GPDRV)
def _mean(
    op: Any, rv: Tensor, rng: Any, size: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor
) -> Tensor:
    return filled(pt.switch(xi < 1, mu + sigma / pt.switch(xi < 1, 1 - xi, 1.0), np.inf), size)
