"""The size and the dimensions of units, as people, CF and UDUNITS spell them, by Pint."""

import math
import re
from functools import cache
from typing import Any, NamedTuple

from bayesev.data.time.calendars import DAY, MONTH, YEAR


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


DEPTH, DEPTH_RATE, FLOW = Dimensions(1), Dimensions(1, -1), Dimensions(3, -1)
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
    (r"/ *(\d+) *([a-z]+)", r"/(\1 \2)"),  # mm/3h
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
    multiple, rest = split_multiple(text or "")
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
        size, powers = size / _WATER_DENSITY, powers._replace(mass=0, length=1)
    return Unit(float(size), powers, float(zero)) if size > 0 else None


@cache
def _registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry(None)
    registry.load_definitions(_DEFINITIONS.strip().splitlines())
    return registry
