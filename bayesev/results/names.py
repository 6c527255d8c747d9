"""What a column's name says of its units, and how people would write the rest of it."""

import re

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
_FLOW = re.compile(r"cfs|cms|cumecs?|(ft|m)\^?[3³]( ?/ ?s(ec)?| s-1)|m?l/[sd](ay)?", re.IGNORECASE)


def units_in(name: str) -> str | None:
    """
    >>> units_in("Flow (cfs)"), units_in("sea_level_m"), units_in("flow_in")
    ('cfs', 'm', None)
    """
    if bracketed := re.fullmatch(r".*?\s*[(\[]([^()\[\]]{1,12})[)\]]", name):
        return None if bracketed[1].isdigit() else bracketed[1]
    *words, last = re.split("[_ ]", name.lower())
    known = (own for kind, own in _SUFFIXES.items() if any(re.fullmatch(kind, w) for w in words))
    return next((own[last] for own in known if last in own), None)


def spoken_name(name: str | None, units: str | None) -> str | None:
    """Without the units that it holds, unless nothing else tells them.

    >>> spoken_name("sea_level_m", "m"), spoken_name("7-day mean of Flow (cfs)", "cfs")
    ('sea level', '7-day mean of Flow')
    >>> spoken_name("sea_level_m", None)
    'sea level (m)'
    """
    if name is None or name in _AGENCIES:
        return _AGENCIES.get(name or "")
    if own := units_in(name):
        name = re.sub(r"\s*[(\[][^()\[\]]*[)\]]$|[_ ][^_ ]*$", "", name) or name
        name += "" if units else f" ({own})"
    return name.replace("_", " ")


def is_flow(units: str | None) -> bool:
    return bool(_FLOW.fullmatch(units or ""))
