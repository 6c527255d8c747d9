"""The distribution of the most extreme of several independent GEVs: F = F_1 F_2 and so on."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayesev.extremes import law
from bayesev.extremes.law import Law
from bayesev.results.direction import Direction
from bayesev.utils.arrays import Array

_FAR = 1e100  # a Gumbel variate whose level is an end point


class Populations(NamedTuple):
    """It answers as a `Law` does, draw by draw."""

    parts: tuple[Law, ...]

    @property
    def direction(self) -> Direction:
        return self.parts[0].direction

    @property
    def floor(self) -> float:
        return self.direction.pick(max, min)(part.floor for part in self.parts)

    @property
    def tau(self) -> Any:
        return reduce(np.maximum, (part.tau for part in self.parts))

    @property
    def xi(self) -> Any:
        """The heaviest tail decides the far tail of the whole."""
        return reduce(np.maximum, (part.xi for part in self.parts))

    @property
    def dims(self) -> list[Any]:
        return list(dict.fromkeys(dim for part in self.parts for dim in part.dims))

    def level(self, u: Any) -> Any:
        parameters = [array for part in self.parts for array in part.as_maxima]
        levels = xr.apply_ufunc(_level, u, *parameters, keep_attrs=False)
        return np.maximum(self.direction.mirror(levels), self.floor)

    def return_level(self, period: Any) -> Any:
        return self.level(law.period_variate(period))

    @np.errstate(all="ignore")
    def variate(self, y: Any) -> Any:
        return -reduce(np.logaddexp, (-part.variate(y) for part in self.parts))

    def log_within(self, y: Any) -> Any:
        return sum(part.log_within(y) for part in self.parts)

    def exceedance(self, y: Any) -> Any:
        return 0.0 - np.expm1(self.log_within(y))

    def end_point(self) -> Any:
        return self.level(xr.where(self.xi < 0, _FAR, -_FAR))

    def map(self, function: Callable[[Any], Any]) -> "Populations":
        return Populations(tuple(part.map(function) for part in self.parts))


@np.errstate(all="ignore")
def _level(u: Any, *parameters: Any) -> Array:
    """Return the level of maxima at which the parts' rates of exceedance add up to exp(-u)."""
    from scipy.optimize.elementwise import find_root  # slow to import

    def by_part(flat: tuple[Any, ...]) -> Any:
        return zip(flat[::3], flat[1::3], flat[2::3])

    def excess(level: Array, u: Array, *flat: Array) -> Array:
        return sum(np.exp(u - law.gumbel_variate(level, *gev)) for gev in by_part(flat)) - 1  # type: ignore[return-value]

    # No part's rate is above the whole's, and one part has at least an equal share of it.
    low, high = (
        reduce(np.maximum, (law.level(variate, *gev) for gev in by_part(parameters)))
        for variate in (u, u + np.log(len(parameters) / 3))
    )
    found = find_root(excess, (low, high), args=(u, *parameters), tolerances={"fatol": 1e-12})
    # Where one part alone reaches that far, the root is the bracket's end.
    return np.where(found.success, found.x, low)
