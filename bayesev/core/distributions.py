"""A user's distribution of one number, whether it is SciPy's, PreliZ's or PyMC's."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError

# Of a bisection in asinh(x).
_HALVINGS = 70
_WIDEST = 40.0
_UNBOUNDED = 1e12  # a density that is still positive so far out has no bound there


def is_distribution(candidate: Any) -> bool:
    return hasattr(candidate, "logpdf") or _is_of_pymc(candidate)


def _is_of_pymc(candidate: Any) -> bool:
    tensors = sys.modules.get("pytensor.tensor")
    return tensors is not None and isinstance(candidate, tensors.TensorVariable)


@dataclass(frozen=True, eq=False)
class Distribution:
    """With SciPy's names for its methods."""

    logpdf: Callable[[Any], Array]
    cdf: Callable[[Any], Array]
    ppf: Callable[[Any], Array]
    ends: tuple[float, float] | None  # of its support, if the library says

    @cached_property
    def support(self) -> tuple[float, float]:
        if self.ends is not None:
            return float(self.ends[0]), float(self.ends[1])
        middle = self.ppf(0.5)
        sides = np.array([-1, 1])
        reach = _first_where(
            lambda far: ~(self.logpdf(middle + sides * far) > -np.inf), np.zeros(2)
        )
        lower, upper = middle + sides * np.where(reach > _UNBOUNDED, np.inf, reach)
        # The search leaves rounding error about a bound such as 0.
        return round(float(lower), 12) + 0.0, round(float(upper), 12) + 0.0


def _first_where(is_beyond: Callable[[Array], Array], low: Array) -> Array:
    """Return the least x from sinh(low) at which a rising condition holds."""
    high = np.full(low.shape, _WIDEST)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        beyond = is_beyond(np.sinh(middle))
        low = np.where(beyond, low, middle)
        high = np.where(beyond, middle, high)
    return np.sinh(high)[()]


def read_distribution(given: Any, what: str) -> Distribution:
    """`what` names it in a message, as in "the prior on xi"."""
    try:
        with np.errstate(all="ignore"):
            found = _of_pymc(given) if _is_of_pymc(given) else _of_scipy_or_preliz(given)
            quantile = found.ppf(0.6)
            is_valid = np.size(quantile) == 1 and np.isfinite(found.logpdf(quantile))
            is_valid = is_valid and abs(found.cdf(quantile) - 0.6) < 0.01  # or else it is improper
    except (AttributeError, TypeError, ValueError, NotImplementedError) as error:
        raise InputError(
            f"{what} must be a continuous, proper distribution of SciPy, PreliZ or PyMC, such as "
            f"scipy.stats.norm(0, 1) or pymc.Normal.dist(0, 1), and not {given!r}"
        ) from error
    if not is_valid:
        raise InputError(f"{what} must be proper and of one number, with valid parameters")
    return found


def _of_scipy_or_preliz(given: Any) -> Distribution:
    if getattr(given, "kind", None) == "discrete":
        raise TypeError
    support = given.support() if callable(given.support) else given.support
    return Distribution(
        lambda x: np.nan_to_num(given.logpdf(x), nan=-np.inf, neginf=-np.inf, posinf=np.inf),
        given.cdf,
        given.ppf if hasattr(given, "ppf") else given.icdf,
        support,
    )


def _of_pymc(given: Any) -> Distribution:
    # The user has loaded these to make the distribution, and nobody else should pay for them.
    pymc = sys.modules["pymc"]
    pytensor = sys.modules["pytensor"]
    if given.ndim or not given.dtype.startswith("float"):
        raise TypeError

    @cache
    def compiled(method: str) -> Any:
        x = pytensor.tensor.dvector()
        graph = getattr(pymc, method)(given, x, warn_rvs=False)
        if not pymc.pytensorf.rvs_in_graph([graph]):
            return pytensor.function([x], graph, mode="FAST_COMPILE")
        raise TypeError  # its parameters are random variables of a model

    @np.errstate(all="ignore")
    def apply(method: str, x: Any) -> Array:
        return compiled(method)(np.ravel(x).astype(float)).reshape(np.shape(x))[()]

    def cdf(x: Any) -> Array:
        return np.exp(apply("logcdf", x))

    def ppf(p: Any) -> Array:
        return _first_where(lambda x: cdf(x) >= p, np.full(np.shape(p), -_WIDEST))

    return Distribution(lambda x: apply("logp", x), cdf, ppf, None)
