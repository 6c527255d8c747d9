"""What units say of their values, and what a column's name says of its units."""

import math
import re

from bayesev.data.time.calendars import DAY, MONTH, YEAR
from bayesev.data.unit_parser import (
    DEPTH,
    DEPTH_RATE,
    FLOW,
    TEMPERATURE,
    Dimensions,
    parse,
    split_multiple,
)
from bayesev.results.notes import Note, warning
from bayesev.utils.errors import InputError
from bayesev.utils.spelling import option

# A last word is taken for units only beside a quantity that has them: flow_in is an inflow.
_SUFFIXES = {
    r"rain\w*|pre?cp?|precip\w*|tp|snow|depth": {
        "mm": "mm",
        "cm": "cm",
        "in": "in",
        "inches": "in",
    },
    r"level|height|stage|surge|wave": {"m": "m", "cm": "cm", "mm": "mm", "ft": "ft"},
    r"flow|discharge|peak|q": {"cfs": "ft³/s", "m3s": "m³/s", "cms": "m³/s", "cumecs": "m³/s"},
    r"temp\w*|t(max|min|mean|avg|x|n)": {
        "c": "°C",
        "f": "°F",
        "k": "K",
        "degc": "°C",
        "degf": "°F",
    },
}
_RATE_SUFFIX = re.compile(r"(.+)[_ ](mm|cm|in(?=[_ /]))[_ /]?(?:per[_ ])?(s|hr?|hour|d|day)", re.I)
_BRACKETS = re.compile(r"(.*?)\s*[(\[]([^()\[\]]+)[)\]]")
_SHORT = 12  # characters; more in brackets may be a remark
_AGENCIES = {"peak_va": "peak flow", "gage_ht": "gauge height"}
_AGENCIES |= dict.fromkeys(("PRCP", "RD", "prec", "prcp", "precip"), "precipitation")
# What a rate adds up to. The first of each kind serves where the rate names none of them.
_AMOUNTS = {
    DEPTH_RATE: {"mm": 1e-3, "cm": 1e-2, "m": 1.0, "in": 0.0254, "ft": 0.3048, "km": 1e3},
    FLOW: {"m³": 1.0, "ft³": 0.3048**3, "ML": 1e3},
    Dimensions(time=-1, mass=1): {"kg": 1.0},
    Dimensions(time=-1): {"count": 1.0},
}
_PERIODS = 1, 60, 3600, DAY, MONTH, YEAR


def units_in(name: str) -> str | None:
    """Return the units that a column's name ends in.

    >>> units_in("Flow (cfs)"), units_in("sea_level_m"), units_in("rain_mm_h"), units_in("flow_in")
    ('cfs', 'm', 'mm/h', None)
    """
    return _split_name(name)[1]


def _split_name(name: str) -> tuple[str, str | None]:
    if bracketed := _BRACKETS.fullmatch(name):
        stem, text = bracketed.groups()
        # A rate that cannot be parsed must still be kept from a sum.
        are_units = len(text) <= _SHORT or re.search(r"/|-1\b|\bper\b", text) or parse(text)
        return (stem, text) if are_units and not text.isdigit() else (name, None)
    if rate := _RATE_SUFFIX.fullmatch(name):
        return rate[1], f"{rate[2]}/{rate[3]}".lower()
    *words, last = re.split("[_ ]", name.lower())
    for kind, suffixes in _SUFFIXES.items():
        if last in suffixes and any(re.fullmatch(kind, word) for word in words):
            return name[: -len(last) - 1], suffixes[last]
    return name, None


def is_placeholder(name: str) -> bool:
    """Whether a reader made this name up, for a column that had none."""
    return re.fullmatch(r"column\d+", name) is not None


def spoken_name(name: str | None, units: str | None) -> str | None:
    """Return a name without the units that it holds, unless nothing else tells them.

    >>> spoken_name("sea_level_m", "m"), spoken_name("7-day mean of Flow (cfs)", "cfs")
    ('sea level', '7-day mean of Flow')
    >>> spoken_name("sea_level_m", None)
    'sea level (m)'
    """
    if name is None or is_placeholder(name):
        return None
    stem, named_units = _split_name(name)
    words = _AGENCIES.get(stem, stem or name).replace("_", " ")
    return f"{words} ({named_units})" if named_units and not units else words


def dimensions_of(units: str | None) -> Dimensions | None:
    unit = parse(units)
    return None if unit is None else unit.dimensions


def is_flow(units: str | None) -> bool:
    return dimensions_of(units) == FLOW


def is_temperature(units: str | None) -> bool:
    return dimensions_of(units) == TEMPERATURE


def is_rain(units: str | None) -> bool:
    """Return whether they are millimetres or inches, or a rate of those. Metres may be a level."""
    whole = split_multiple(units or "")[1]
    if dimensions_of(whole) == DEPTH_RATE:
        rate = _as_named_rate(whole)
        return rate is not None and rate[0] in ("mm", "in")
    return dimensions_of(whole) == DEPTH and any(same_units(whole, each) for each in ("mm", "in"))


def _as_named_rate(units: str) -> tuple[str, float] | None:
    """Return the amount and the seconds of a rate such as mm/h, if both are usual ones."""
    if (unit := parse(units)) is None:
        return None
    for amount, size in _AMOUNTS.get(unit.dimensions, {}).items():
        for period in _PERIODS:
            if math.isclose(size / unit.size, period):
                return amount, period
    return None


def summed(units: str | None) -> tuple[str | None, float | None]:
    """Return the units of a sum and, for a rate, the seconds in which 1 of it adds 1 to the sum.

    >>> summed("mm/h"), summed("kg m-2 s-1"), summed("0.1 mm")
    (('mm', 3600), ('mm', 1), ('0.1 mm', None))
    """
    if not units:
        return units, None
    unit = parse(units)
    if unit is None or (unit.dimensions.time == -1 and unit.dimensions not in _AMOUNTS):
        raise InputError(
            f"cannot tell whether values in {units!r} are amounts or rates, so they are not "
            f"summed. Give their units in another spelling, as in {option('units', 'mm')} or "
            f"{option('units', 'mm/h')}, or {option('units', 'count')} for any other amount. For "
            "a grid or a pandas Series, set its attribute units"
        )
    if unit.dimensions not in _AMOUNTS:
        return units, None
    amount, size = next(iter(_AMOUNTS[unit.dimensions].items()))
    return _as_named_rate(units) or (amount, size / unit.size)


def is_sum_of(amount: str | None, rate: str | None) -> bool:
    """Return whether values in the units `rate` add up to the units `amount`."""
    return dimensions_of(rate) in _AMOUNTS and summed(rate)[0] == amount


def same_units(one: str, other: str) -> bool:
    """Return whether these are two spellings of the same units.

    >>> same_units("cfs", "ft³/s"), same_units("degrees Celsius", "°C"), same_units("m", "mm")
    (True, True, False)
    """
    if one.lower() == other.lower():
        return True
    first, second = parse(one), parse(other)
    return first is not None and second is not None and first.equals(second)


def _may_be_same(one: str, other: str) -> bool:
    """Return whether they are the same or, as mm and mm/day, would be at some step of a series."""
    for rate, amount in ((one, other), (other, one)):
        if (named := _as_named_rate(rate)) and named[1] > 1 and same_units(named[0], amount):
            return True
    return same_units(one, other)


def are_different(one: str | None, other: str | None) -> bool:
    """Return whether they surely differ. Unknown units may be another name for the same."""
    if not one or not other or _may_be_same(one, other):
        return False
    multiple = split_multiple(one)[0]
    if multiple != 1 and multiple != split_multiple(other)[0]:
        return True
    return parse(one) is not None and parse(other) is not None


def parts_in_whole(old: str | None, new: str | None) -> float | None:
    """Return 10 if `old` are tenths of `new`, and likewise for any multiple; or else None."""
    multiple, whole = split_multiple(old or "")
    return 1 / multiple if new and multiple not in (0, 1) and _may_be_same(whole, new) else None


def renamed_units(old: str | None, new: str | None) -> list[Note]:
    """Return a warning for whoever gives other units, and may think that the values follow."""
    if not old or not new or same_units(old, new):
        return []
    if are_different(old, new):
        raise InputError(
            f"the values are in units of {old}, and to call them {new} would not convert them. "
            "Only tenths become wholes, as a file is read. If its column has the wrong units, "
            "rename that"
        )
    text = f"The record says {old} and you say {new}. The values were not converted."
    return [warning("units_differ", text)]
