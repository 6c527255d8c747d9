"""A user's prior and bounds for beta and h."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesev.spin.family import PARAMETERS
from bayesev.spin.likelihood import Box
from bayesev.utils.arrays import Array, as_floats
from bayesev.utils.distributions import is_distribution, read_distribution
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing


@dataclass(frozen=True)
class Prior:
    """A product of densities; each is keyed by the parameters that it takes."""

    box: Box
    factors: dict[tuple[int, ...], Any]

    def log_density(self, point: Any, involving: Callable[[tuple[int, ...]], bool] = bool) -> Array:
        """Of the factors that `involving` picks, at (beta, h), which may be arrays."""
        total = np.zeros(np.broadcast_shapes(*map(np.shape, point)))
        for keys, density in self.factors.items():
            if involving(keys):
                total += _logarithm(density, np.broadcast_arrays(*(point[key] for key in keys)))
        return total


def _logarithm(density: Any, arguments: Any) -> Array:
    with np.errstate(all="ignore"):
        if hasattr(density, "logpdf"):
            return density.logpdf(arguments[0] if len(arguments) == 1 else np.stack(arguments, -1))
        values = np.vectorize(density, otypes=[float])(*arguments)
        if not np.all((values >= 0) & (values < np.inf)):
            raise InputError("the prior must be a finite density, not its logarithm, within bounds")
        return np.log(values)


def make_prior(prior: Any, bounds: Any, known: Mapping[str, Any]) -> Prior:
    """Check a user's prior and bounds, and return them as a `Prior`.

    `known` has the value of beta and of h, or None for one that is estimated.
    """
    free = [name for name in PARAMETERS if known[name] is None]
    box = np.array(
        [[-np.inf, np.inf] if name in free else [known[name]] * 2 for name in PARAMETERS]
    )
    if not isinstance(bounds, Mapping | None) and len(free) > 1:
        raise InputError("with both parameters estimated, name the bounds: {'beta': (0, 2)}")
    bounds = bounds if isinstance(bounds, Mapping | None) else {free[0]: bounds}
    for argument in (bounds, prior):
        if isinstance(argument, Mapping) and (unknown := set(argument) - set(free)):
            raise InputError(f"{listing(unknown)} is not estimated here, only {listing(free)}")
    for name, ends in (bounds or {}).items():
        pair = as_floats(ends, "bounds")
        if pair.shape != (2,) or pair[0] >= pair[1]:
            raise InputError(f"the bounds of {name} must be (lower, upper), not {ends!r}")
        box[PARAMETERS.index(name)] = np.where(np.isnan(pair), [-np.inf, np.inf], pair)

    factors: dict[tuple[int, ...], Any] = {}
    if isinstance(prior, Mapping):
        factors = {(PARAMETERS.index(name),): density for name, density in prior.items()}
    elif prior is not None and not (isinstance(prior, str) and prior == "flat"):
        factors = {tuple(map(PARAMETERS.index, free)): prior}
    for keys, density in factors.items():
        if not (callable(density) or is_distribution(density)):
            raise InputError(
                "a prior is a density function or a PreliZ, PyMC or SciPy distribution, not "
                f"{density!r}"
            )
        # SciPy's multivariate distributions, which state no support, serve as they are.
        if is_distribution(density) and (
            hasattr(density, "support") or not hasattr(density, "logpdf")
        ):
            if len(keys) > 1:
                raise InputError("name the parameter that this prior is for: {'beta': ...}")
            factors[keys] = read_distribution(density, f"the prior on {PARAMETERS[keys[0]]}")
            box[keys] = np.clip(box[keys], *factors[keys].support)
    if any(box[i, 0] >= box[i, 1] for i in map(PARAMETERS.index, free)):
        raise InputError("the bounds leave nothing of the prior's support")
    return Prior(box, factors)
