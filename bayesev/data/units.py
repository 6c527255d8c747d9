"""What a column's name says of its units, and how people would write the rest of it."""

import re

from bayesev.results.notes import Note, warning
from bayesev.utils.errors import InputError

# A last word is taken for units only beside a quantity that has them: flow_in is an inflow.
_SUFFIXES = {
    r"rain|pre?cp?|precip\w*|snow|depth": {"mm": "mm", "cm": "cm", "in": "in", "inches": "in"},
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
_AGENCIES = {"peak_va": "peak flow", "gage_ht": "gauge height"}
_AGENCIES |= dict.fromkeys(("PRCP", "RD", "prec", "prcp", "precip"), "precipitation")
_SPELLINGS = (
    r"cfs|ft\^?[3³] ?(/ ?s|s-1)|cubic f.*",
    r"cms|cumecs?|m\^?[3³] ?(/ ?s|s-1)|cubic m.*",
    r"(°|deg(rees?)?)?[ _]?c(elsius)?",
    r"(°|deg(rees?)?)?[ _]?f(ahrenheit)?",
    r"mm(/d(ay)?)?|millimet\w*",
    r"cm|centimet\w*",
    r"in|inch(es)?",
    r"m|met(re|er)s?",
    r"ft|feet",
)
_FLOW = re.compile(r"cfs|cms|cumecs?|(ft|m)\^?[3³]( ?/ ?s(ec)?| s-1)|m?l/[sd](ay)?", re.IGNORECASE)


def units_in(name: str) -> str | None:
    """
    >>> units_in("Flow (cfs)"), units_in("sea_level_m"), units_in("flow_in")
    ('cfs', 'm', None)
    """
    if bracketed := re.fullmatch(r".*?\s*[(\[]([^()\[\]]{1,12})[)\]]", name):
        return None if bracketed[1].isdigit() else bracketed[1]
    *words, last = re.split("[_ ]", name.lower())
    known = (
        suffixes
        for kind, suffixes in _SUFFIXES.items()
        if any(re.fullmatch(kind, w) for w in words)
    )
    return next((suffixes[last] for suffixes in known if last in suffixes), None)


def spoken_name(name: str | None, units: str | None) -> str | None:
    """Without the units that it holds, unless nothing else tells them.

    >>> spoken_name("sea_level_m", "m"), spoken_name("7-day mean of Flow (cfs)", "cfs")
    ('sea level', '7-day mean of Flow')
    >>> spoken_name("sea_level_m", None)
    'sea level (m)'
    """
    if name is None:
        return None
    if named_units := units_in(name):
        name = re.sub(r"\s*[(\[][^()\[\]]*[)\]]$|[_ ][^_ ]*$", "", name) or name
    words = _AGENCIES.get(name, name).replace("_", " ")
    return f"{words} ({named_units})" if named_units and not units else words


def is_flow(units: str | None) -> bool:
    return bool(_FLOW.fullmatch(units or ""))


def same_units(one: str, other: str) -> bool:
    """
    >>> same_units("cfs", "ft³/s"), same_units("degrees Celsius", "°C"), same_units("m", "mm")
    (True, True, False)
    """
    both = one.lower(), other.lower()
    if all(units.startswith("0.1 ") for units in both):
        return same_units(one[4:], other[4:])
    return both[0] == both[1] or any(all(re.fullmatch(p, u) for u in both) for p in _SPELLINGS)


def are_different(one: str | None, other: str | None) -> bool:
    """Surely so: units that are not known here may be another name for the same."""
    both = [(units or "").lower().removeprefix("0.1 ") for units in (one, other)]
    known = all(re.fullmatch("|".join(_SPELLINGS), units) for units in both)
    return known and not same_units(one or "", other or "")


def renamed_units(old: str | None, new: str | None) -> list[Note]:
    """Whoever gives other units than a record's own may think that its values follow."""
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
