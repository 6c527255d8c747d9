"""The Curie-Weiss and Potts models as PyMC distributions."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import Discrete
from pymc.distributions.shape_utils import rv_size_is_none
from pytensor.tensor import TensorVariable as Tensor

from bayesev.core.errors import InputError
from bayesev.modeling.distributions.formulas import or_named
from bayesev.modeling.distributions.spin_ops import (
    CurieWeissRV,
    PottsRV,
    SpinRV,
    known_value,
    read_sizes,
    with_size_check,
)
from bayesev.modeling.graphs import as_float, filled, is_named
from bayesev.modeling.internals import (
    register_logccdf,
    register_logcdf,
    register_logp,
    register_mean,
)
from bayesev.spin.counts import in_order_of, whole_numbers
from bayesev.spin.family import CurieWeissFamily, PottsFamily


def _widened(value: Tensor, size: Tensor) -> Tensor:
    """Broadcast a value against a random variable's size, if it has one."""
    return value if rv_size_is_none(size) else value + pt.zeros(size)


def _sizes_by_row(observed: Any, n: Any, ndim: int) -> Any:
    """Match labelled sizes to the observed groups, which have `ndim` axes if there are several."""
    is_by_row = getattr(observed, "ndim", 0) == ndim
    return in_order_of(observed, n, "n", "observed") if is_by_row else n


def _check_observed(observed: Any, n: Any, totals: bool) -> None:
    """Refuse counts that are fractional or exceed n, or with `totals` do not add up to n.

    PyMC would round a fractional count down in silence.
    """
    if (known := known_value(observed)) is None:
        return
    values = np.ma.masked_invalid(np.ma.asarray(known, dtype=float))
    counts = whole_numbers(values.filled(0), "the observed counts")
    sizes = known_value(n)
    if sizes is None or is_named(observed):  # whose axes need not be in the order of n's
        return
    if totals and not np.ma.is_masked(values) and np.any(counts.sum(axis=-1) != np.asarray(sizes)):
        raise InputError("the observed counts do not add up to n")
    if not totals and np.any(counts > np.asarray(sizes)):
        raise InputError("an observed count is above n")


class CurieWeiss(Discrete):
    r"""The number k of +1 spins among n in the p-spin Curie-Weiss model.

    .. math::

        P(k) = \binom{n}{k} \exp\{n (\beta m^p + h m)\} / Z, \qquad m = 2k/n - 1

    With p = 2 it is a binomial that beta > 0 over-disperses and beta < 0 under-disperses. At
    beta = 0 it is the binomial whose log odds are 2h.

    Parameters
    ----------
    n, beta, h : tensor_like
        They may differ by observation. n is at most 10^8.
    p : int
        From 2 to 50.

    Examples
    --------
    >>> import pymc as pm
    >>> pm.logp(bev.CurieWeiss.dist(n=2, beta=0, h=0), [0, 1, 3]).exp().eval()
    array([0.25, 0.5 , 0.  ])
    """

    rv_type = CurieWeissRV
    rv_op = CurieWeissRV.rv_op

    def __new__(cls, name: str, n: Any, *args: Any, **kwargs: Any) -> Tensor:
        n = _sizes_by_row(kwargs.get("observed"), n, 1)
        _check_observed(kwargs.get("observed"), n, totals=False)
        return cls._new(name, n, *args, **kwargs)

    @classmethod
    @or_named
    def _new(cls, *args: Any, **kwargs: Any) -> Tensor:
        return super().__new__(cls, *args, **kwargs)

    @classmethod
    @or_named
    def dist(cls, n: Any, beta: Any, h: Any = 0.0, p: int = 2, **kwargs: Any) -> Tensor:
        family = CurieWeissFamily(p)
        return super().dist([read_sizes(family, n), beta, h], p=family.p, q=2, **kwargs)

    @staticmethod
    def support_point(rv: Tensor, size: Tensor, n: Tensor, beta: Tensor, h: Tensor) -> Tensor:
        return filled(pt.broadcast_arrays(pt.round(n * pt.sigmoid(2 * h)), beta)[0], size)


@register_logp(CurieWeissRV)
def _curie_weiss_logp(
    op: CurieWeissRV, values: Any, rng: Any, size: Any, n: Tensor, beta: Tensor, h: Tensor, **_: Any
) -> Tensor:
    k = as_float(values[0])
    total = as_float(n)
    possible = (k >= 0) & (k <= n) & pt.eq(k, pt.floor(k))
    k = pt.switch(possible, k, 0)
    m = (2 * k - total) / pt.maximum(total, 1)
    ways = pt.gammaln(total + 1) - pt.gammaln(k + 1) - pt.gammaln(total - k + 1)
    logp = ways + total * (beta * m**op.p + h * m) - op.log_partition(op.columns(2, n, beta, h), 2)
    return with_size_check(_widened(pt.switch(possible, logp, -np.inf), size), n)


@register_logcdf(CurieWeissRV)
def _curie_weiss_logcdf(
    op: CurieWeissRV, value: Tensor, rng: Any, size: Any, *parameters: Tensor, **_: Any
) -> Tensor:
    return _widened(op.log_share(0.0, pt.floor(value), *parameters), size)


@register_logccdf(CurieWeissRV)
def _curie_weiss_logccdf(
    op: CurieWeissRV, value: Tensor, rng: Any, size: Any, *parameters: Tensor, **_: Any
) -> Tensor:
    return _widened(op.log_share(pt.floor(value) + 1, parameters[0], *parameters), size)


class CurieWeissPotts(Discrete):
    r"""The counts of q colours among n units in the p-tensor Curie-Weiss Potts model.

    .. math::

        P(n_1, \dots, n_q) = \frac{n!}{n_1! \cdots n_q!}
        \exp\{n (\beta \sum_r x_r^p + \sum_r h_r x_r)\} / Z, \qquad x_r = n_r / n

    At beta = 0 it is the multinomial with probabilities softmax(h).

    Parameters
    ----------
    n, beta : tensor_like
        They may differ by observation. n times q is at most 2 x 10^7.
    q, p : int
        From 2 to 50. The counts lie on the last axis.
    h : tensor_like
        A scalar is the field on the first colour. Otherwise the last axis says which: of length q
        it holds a field for each colour, and of length 1 the first colour's. So a first-colour
        field that differs by observation is ``h[:, None]``. Only differences of fields matter, so
        hold one at 0, or use `pymc.ZeroSumNormal`.

    Examples
    --------
    >>> import pymc as pm
    >>> dist = bev.CurieWeissPotts.dist(n=2, q=3, beta=0, h=[0.0, 0.0, 0.0])
    >>> round(float(pm.logp(dist, [1, 1, 0]).exp().eval()), 4)
    0.2222
    """

    rv_type = PottsRV
    rv_op = PottsRV.rv_op

    def __new__(cls, name: str, n: Any, *args: Any, **kwargs: Any) -> Tensor:
        n = _sizes_by_row(kwargs.get("observed"), n, 2)
        _check_observed(kwargs.get("observed"), n, totals=True)
        return cls._new(name, n, *args, **kwargs)

    @classmethod
    @or_named
    def _new(cls, *args: Any, **kwargs: Any) -> Tensor:
        return super().__new__(cls, *args, **kwargs)

    @classmethod
    @or_named
    def dist(cls, n: Any, q: int, beta: Any, h: Any = 0.0, p: int = 2, **kwargs: Any) -> Tensor:
        family = PottsFamily(p, q)
        h = pt.atleast_1d(as_float(h))
        width = h.type.shape[-1] or int(h.shape[-1].eval(mode="FAST_COMPILE"))
        if width not in (1, family.q):
            raise InputError(
                f"h's last axis has length {width}, but must be {family.q}, "
                "a field for each colour; "
                "for one on the first colour that differs by observation, pass h[:, None]"
            )
        h = pt.specify_shape(h, (*[None] * (h.ndim - 1), width))
        return super().dist([read_sizes(family, n), beta, h], p=family.p, q=family.q, **kwargs)

    @staticmethod
    def support_point(rv: Tensor, size: Tensor, n: Tensor, beta: Tensor, h: Tensor) -> Tensor:
        total = filled(pt.broadcast_arrays(n, beta, h[..., 0])[0], size)
        return (total[..., None] + np.arange(rv.owner.op.q)) // rv.owner.op.q


@register_logp(PottsRV)
def _potts_logp(
    op: PottsRV, values: Any, rng: Any, size: Any, n: Tensor, beta: Tensor, h: Tensor, **_: Any
) -> Tensor:
    counts = pt.specify_shape(as_float(values[0]), (*[None] * (values[0].ndim - 1), op.q))
    total = as_float(n)
    width = h.type.shape[-1]
    valid = (counts >= 0) & pt.eq(counts, pt.floor(counts))
    possible = valid.all(axis=-1) & pt.eq(counts.sum(axis=-1), n)
    counts = pt.switch(valid, counts, 0)
    ways = pt.gammaln(total + 1) - pt.gammaln(counts + 1).sum(axis=-1)
    power_sum = ((counts / pt.maximum(total, 1)[..., None]) ** op.p).sum(axis=-1)
    energy = total * beta * power_sum + (h * counts[..., :width]).sum(axis=-1)
    logp = ways + energy - op.log_partition(op.columns(op.q, n, beta, h), 1 + width)
    return with_size_check(_widened(pt.switch(possible, logp, -np.inf), size), n)


@register_mean(SpinRV)
def _mean(
    op: SpinRV, rv: Tensor, rng: Any, size: Any, n: Tensor, beta: Tensor, h: Tensor
) -> Tensor:
    return op.mean(n, beta, h, size)
