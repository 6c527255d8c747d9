"""Units: their size and dimensions, and what they say of their values."""

import math
import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, option
from bayesev.core.notes import Note, noted
from bayesev.data.time.timeline import DAY, MONTH, YEAR


class Dimensions(NamedTuple):
    length: int = 0
    time: int = 0
    mass: int = 0
    temperature: int = 0


class Unit(NamedTuple):
    size: float  # in metres, seconds, kilograms and kelvins
    dimensions: Dimensions
    zero: float = 0.0  # of a scale of temperature, in kelvins

    def equals(self, other: "Unit") -> bool:
        return (
            self.dimensions == other.dimensions
            and math.isclose(self.size, other.size)
            and math.isclose(self.zero, other.zero)
        )


DEPTH = Dimensions(1)
DEPTH_RATE = Dimensions(1, -1)
FLOW = Dimensions(3, -1)
TEMPERATURE = Dimensions(temperature=1)
_WATER_DENSITY = 1000.0  # kg m-3
_LONGEST = 60  # characters

# Pint's own thousand units take a second to load, and read C as a coulomb and mm Hg as a product.
_DEFINITIONS = f"""
m = [length] = _ = meter = metre
s = [time] = _ = sec = second
kg = [mass] = _ = kilogram
kelvin = [temperature] = _ = k = degk
celsius = kelvin; offset: 273.15 = _ = c = degc = degcelsius
fahrenheit = 5 / 9 * kelvin; offset: 233.15 + 200 / 9 = _ = f = degf = degfahrenheit
mm = m / 1000 = _ = millimeter = millimetre
cm = m / 100 = _ = centimeter = centimetre
km = 1000 * m = _ = kilometer = kilometre
hectare = 10000 * m ** 2 = _ = ha
inch = 0.0254 * m = _ = in = inches
ft = 12 * inch = _ = foot = feet
mile = 5280 * ft
minute = 60 * s = _ = min
hour = 3600 * s = _ = h = hr
day = {DAY} * s = _ = d
week = 7 * day
month = {MONTH} * s = _ = mon
year = {YEAR} * s = _ = yr
gram = kg / 1000 = _ = g
litre = m ** 3 / 1000 = _ = l = liter
megalitre = 1000 * m ** 3 = _ = megaliter
cfs = ft ** 3 / s = _ = cusec
cumec = m ** 3 / s = _ = cms
knot = 1852 * m / hour = _ = kt
mph = mile / hour
pascal = kg / m / s ** 2 = _ = pa
hpa = 100 * pascal = _ = mbar
joule = kg * m ** 2 / s ** 2 = _ = j
mj = 1e6 * joule
percent = 0.01
count = 1
"""
# From what people and UDUNITS write to what Pint reads, in order.
_REWRITES = (
    (r"\bml\b", "megalitre"),  # no flow is measured in millilitres
    (r" of water( equivalent)?", ""),
    (r"(°|º|\bdeg(ree)?s?)[ _]*(?=[cfk])", "deg"),
    (r"%", "percent"),
    (r" per ", "/"),
    (r"(?<=[a-z\d])[.·](?=[a-z])", " "),
    (r"(?<=[a-z\d]) (\d+) ?([a-z]+)(\^|\*\*)?-1\b", r"/\1\2"),  # mm 3h-1
    (r"/ *(\d+) *([a-z]+)", r"/(\1 \2)"),  # mm/3h
    (r"/ *([a-z]+\^?\d?[ *][a-z]+)$", r"/(\1)"),  # kg/m2 s
    (r"\b([cmk]?m\d?)([shd])(?=\^?-1)", r"\1 \2"),  # mms-1
    (r"(?<=[a-z])(?<!\de)(?:\^|\*\*)?([-+]?\d)\b", r"**(\1)"),  # m-2
)
_SUPERSCRIPTS = str.maketrans("⁻\N{MINUS SIGN}¹²³", "--123")
_MULTIPLE = re.compile(
    r"(?:1/10|(\d*\.?\d+(?:e[-+]?\d+)?)|tenths?(?: of(?: an?)?)?)[ *]*(\D.*)", re.I
)

# Every fit asks what its units are, and to import Pint would slow it. These need no parsing.
COMMON = {
    spelling: unit
    for spellings, unit in (
        (["mm"], Unit(1e-3, DEPTH)),
        (["cm"], Unit(1e-2, DEPTH)),
        (["m", "metres", "meters"], Unit(1, DEPTH)),
        (["in", "inches"], Unit(0.0254, DEPTH)),
        (["ft", "feet"], Unit(0.3048, DEPTH)),
        (["mm/day", "mm/d"], Unit(1e-3 / DAY, DEPTH_RATE)),
        (["mm/h"], Unit(1e-3 / 3600, DEPTH_RATE)),
        (["kg m-2 s-1"], Unit(1e-3, DEPTH_RATE)),
        (["m/s", "m s-1"], Unit(1, DEPTH_RATE)),
        (["m³/s", "m3/s", "m3 s-1", "cumecs", "cms"], Unit(1, FLOW)),
        (["ft³/s", "ft3/s", "cfs"], Unit(0.3048**3, FLOW)),
        (["k"], Unit(1, TEMPERATURE)),
        (["°c", "c", "degc", "celsius", "degrees celsius"], Unit(1, TEMPERATURE, 273.15)),
        (["°f", "f", "degf"], Unit(5 / 9, TEMPERATURE, 459.67 * 5 / 9)),
    )
    for spelling in spellings
}


def split_multiple(text: str) -> tuple[float, str]:
    """Return the number that leads the units, or 1, and the rest.

    >>> split_multiple("0.1 mm"), split_multiple("tenths of degC"), split_multiple("1/s")
    ((0.1, 'mm'), (0.1, 'degC'), (1.0, '1/s'))
    """
    match = _MULTIPLE.fullmatch(text.strip())
    if not match or not (match[2][0].isalpha() or match[2][0] in "°º%"):
        return 1.0, text.strip()
    return float(match[1] or 0.1), match[2]


@cache
def parse(text: str | None) -> Unit | None:
    """Return what the units measure, or None if they are unknown. A mass per area is of water.

    >>> parse("kg m**-2 s**-1").equals(parse("mm/s")), parse("mAOD")
    (True, None)
    """
    multiple, rest = split_multiple(re.sub(r"^Mm(?=\^?[3³])", "1e6 m", text or ""))  # a million m³
    if not rest or not multiple or len(rest) > _LONGEST:
        return None
    unit = COMMON.get(rest.lower()) or parse_with_pint(rest)
    return None if unit is None else unit._replace(size=multiple * unit.size)


def parse_with_pint(text: str) -> Unit | None:
    """Return the same as `parse`, for units that no number leads."""
    text = text.lower().translate(_SUPERSCRIPTS)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    # Pint would skip stray signs, and work out any sum or power.
    if not re.fullmatch(r"([a-z\d /()]|\*(?!\*))+", re.sub(r"\*\*\([-+]?\d\)(?!\*\*)", "", text)):
        return None
    registry = _registry()
    try:
        one = registry.Quantity(registry.parse_expression(text))
        zero = registry.Quantity(0.0, one.units).to_root_units().magnitude
        size = one.to_root_units().magnitude - zero
    except Exception:  # Pint's parser raises errors of many kinds, down to AssertionError
        return None
    powers = Dimensions(*(int(one.dimensionality[f"[{name}]"]) for name in Dimensions._fields))
    if (powers.mass, powers.length) == (1, -2):
        size = size / _WATER_DENSITY
        powers = powers._replace(mass=0, length=1)
    return Unit(float(size), powers, float(zero)) if size > 0 else None


@cache
def _registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry(None)
    registry.load_definitions(_DEFINITIONS.strip().splitlines())
    return registry


_RAIN = r"rain\w*|pr|pre?cp?|precip\w*|tp|snow\w*|rx\d+day"
_RAIN_OR_FLOW = r"rain\w*|prcp|precip\w*|(stream)?flow|discharge"  # which need no units to be known
_LEVELS = r"level|height|ht|stage|tide|sea|msl|elevation"  # which are measured from a datum
_SPREAD = 0.15  # over the mean. The extremes of rain vary by more, and most levels by less
# A last word is taken for units only beside a quantity that has them: flow_in is an inflow.
_SUFFIXES = {
    rf"{_RAIN}|depth": {
        "mm": "mm",
        "cm": "cm",
        "in": "in",
        "inches": "in",
    },
    rf"{_LEVELS}|surge|wave|lower|upper|threshold": {"m": "m", "cm": "cm", "mm": "mm", "ft": "ft"},
    r"\w+": {"cfs": "ft³/s", "m3s": "m³/s", "cms": "m³/s", "cumecs": "m³/s"},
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
_FULL_WIDTH = str.maketrans("\N{FULLWIDTH LEFT PARENTHESIS}\N{FULLWIDTH RIGHT PARENTHESIS}", "()")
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
    return split_name(name)[1]


def split_name(name: str) -> tuple[str, str | None]:
    if bracketed := _BRACKETS.fullmatch(name.translate(_FULL_WIDTH)):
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
    """Return whether a reader made this name up, for a column that had none."""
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
    stem, named_units = split_name(name)
    words = _AGENCIES.get(stem, stem or name).replace("_", " ")
    return f"{words} ({named_units})" if named_units and not units else words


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
    return Quantity(units=rate).dimensions in _AMOUNTS and summed(rate)[0] == amount


def same_units(one: str, other: str) -> bool:
    """Return whether these are two spellings of the same units.

    >>> same_units("cfs", "ft³/s"), same_units("degrees Celsius", "°C"), same_units("m", "mm")
    (True, True, False)
    """
    if one.lower() == other.lower():
        return True
    first = parse(one)
    second = parse(other)
    return first is not None and second is not None and first.equals(second)


class Quantity(NamedTuple):
    """What a column measures."""

    name: str | None = None
    units: str | None = None

    @property
    def dimensions(self) -> Dimensions | None:
        unit = parse(self.units)
        return None if unit is None else unit.dimensions

    @property
    def is_flow(self) -> bool:
        return self.dimensions == FLOW

    @property
    def is_temperature(self) -> bool:
        return self.dimensions == TEMPERATURE

    def _is_called(self, words: str) -> bool:
        return bool(re.search(rf"(?<![a-z])({words})(?![a-z])", self.name or "", re.IGNORECASE))

    @property
    def has_arbitrary_zero(self) -> bool:
        """Whether it is a temperature, or a level above some datum."""
        return self.is_temperature or (self.dimensions == DEPTH and self._is_called(_LEVELS))

    @property
    def is_called_an_amount(self) -> bool:
        """Whether it has no units, and its name alone says that it is rain or a flow."""
        return self.units is None and self._is_called(_RAIN_OR_FLOW)

    def has_true_zero(self, values: Array) -> Any:
        """Say, of records along the last axis, whether they are known to be amounts, as flows are.

        A length may be a depth of rain or a level. If its name does not tell, its spread does.
        """
        is_amount: Any = self.dimensions in (FLOW, DEPTH_RATE)
        if self.dimensions == DEPTH and not self.has_arbitrary_zero:
            known = np.ma.masked_invalid(values)
            is_wide = np.ma.filled(known.std(axis=-1) > _SPREAD * known.mean(axis=-1), False)
            is_amount = self._is_called(_RAIN) | is_wide
        return is_amount & ~(values < 0).any(axis=-1)

    def is_rain(self, values: Array) -> bool:
        """Say whether the values are depths, or a rate that is too slow for a wind."""
        unit = parse(self.units)
        is_slow = unit is not None and unit.dimensions == DEPTH_RATE and unit.size <= 0.01
        return bool((is_slow or self.dimensions == DEPTH) and self.has_true_zero(values))


class Conversion(NamedTuple):
    """From one unit to another. A difference of two values takes only the factor."""

    factor: float = 1.0
    shift: float = 0.0

    def __call__(self, values: Any) -> Any:
        return values if values is None or self == (1, 0) else values * self.factor + self.shift


def is_difference(attrs: Mapping[Any, Any]) -> bool:
    """Return whether CF's attributes say that temperatures are differences, as anomalies are."""
    return "difference" in str(attrs.get("units_metadata"))


def conversion(
    old: str | None, new: str | None, what: str, of_differences: bool = False
) -> Conversion:
    """Return the conversion of `what`, which is none if either's units are not stated.

    >>> round(conversion("K", "degF", "heat")(300.0), 2), conversion("mm/day", "cm", "rain")(20.0)
    (80.33, 2.0)
    """
    if not old or not new or same_units(old, new):
        return Conversion()
    source, target = _comparable(old, new), _comparable(new, old)
    if source is None or target is None or source.dimensions != target.dimensions:
        raise InputError(
            f"{what} is in {old}, which cannot be converted to {new}: correct the units of one"
        )
    shift = 0.0 if of_differences else (source.zero - target.zero) / target.size
    return Conversion(source.size / target.size, shift)


def _comparable(units: str, other: str) -> Unit | None:
    """Return the unit. Beside a depth, a rate such as mm/day stands for a day's depth."""
    rate = _as_named_rate(units)
    is_amount = rate and rate[1] == DAY and Quantity(units=other).dimensions == DEPTH
    return parse(rate[0] if rate and is_amount else units)


def require_units(units: str | None) -> str:
    """Return the units that a conversion starts from, or ask for them."""
    if not units:
        raise InputError(
            f"the values' own units are not stated, so {option('to_units')} cannot convert them: "
            f"give {option('units')} too or, for a grid, set its attribute units"
        )
    return units


def renamed_units(old: str | None, new: str | None) -> list[Note]:
    """Return a warning for whoever gives other units, and may think that the values follow."""
    if not old or not new or same_units(old, new):
        return []
    if parse(old) and parse(new) and conversion(old, new, "the record") != Conversion():
        raise InputError(
            f"the values are in {old}, and to call them {new} would not convert them: read them "
            f"with {option('to_units', new)}. If their column has the wrong units, rename it"
        )
    text = f"The record says {old} and you say {new}. The values were not converted."
    return [noted("units_differ", text)]
