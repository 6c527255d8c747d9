"""A least possible value, such as a flow of 0. A block there had a GEV value at or under it."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesev.data.observations import Observations
from bayesev.data.units import is_flow, is_rain, is_temperature
from bayesev.results.direction import Direction
from bayesev.results.notes import info
from bayesev.utils.arrays import Array, as_floats
from bayesev.utils.errors import InputError, SuspectValuesError
from bayesev.utils.formatting import number, plain
from bayesev.utils.spelling import either, option


def _is_flow_or_rain(units: str | None) -> bool:
    return is_flow(units) or is_rain(units)


def has_floor_of_0(values: Array, direction: Direction, units: str | None) -> Array:
    """Of records along the last axis: flows and rain by their units, and minima that tie at 0."""
    tied = ((values == 0).sum(axis=-1) > 1) & (direction is Direction.MINIMA)
    likely = _is_flow_or_rain(units) | (tied & (not is_temperature(units)))
    return likely & ~(values < 0).any(axis=-1)


def with_floor(data: Observations, floor: Any) -> Observations:
    """None looks for a floor of 0, and -inf says that there is none."""
    shown = data.shown(data.values)
    if floor is None:
        if not has_floor_of_0(shown, data.direction, data.metadata.units):
            return replace(data, floor=-np.inf) if is_temperature(data.metadata.units) else data
        if not _is_flow_or_rain(data.metadata.units):
            text = "Several minima are 0, so that is taken as the least possible value."
            advice = f"If it is not, give {either('floor=-np.inf', '--floor=-inf')}."
            data = data.adding([info("floor", text, advice)])
        floor = 0.0
    if (level := as_floats(floor, "floor")).ndim or not level < np.inf:
        raise InputError(f"{option('floor')} must be one number, not {floor!r}")
    if (under := shown < level).any():
        where = f"{plain(shown[under][0])} {data.place(int(under.argmax()))}"
        raise SuspectValuesError(f"{where} is under the floor of {plain(float(level))}")
    if not (data.direction.pick(data.lower, -data.upper) <= level).any():
        return replace(data, floor=float(level))
    if data.direction is Direction.MAXIMA:
        return replace(
            data, floor=float(level), lower=np.where(data.lower <= level, -np.inf, data.lower)
        )
    return replace(
        data, floor=float(level), upper=np.where(data.upper >= -level, np.inf, data.upper)
    )


def has_a_zero(data: Observations) -> bool:
    """Whether a change in per cent can mean anything, as it cannot for degrees."""
    return not is_temperature(data.metadata.units) and data.shown(data.values).min() >= 0


def question(lowest: float) -> str:
    return (
        f"no value is negative, but an interval reaches {number(lowest)}. If that cannot be, fit "
        f"with {option('floor', 0)}; if it can, with {either('floor=-np.inf', '--floor=-inf')}"
    )
