"""The units of GHCN-Daily's elements, as archived and as NOAA's services convert them."""

import re

import numpy as np

from bayesev.io.agencies.tenths import are_multiples
from bayesev.utils.arrays import Array

_ARCHIVED = {
    "0.1 mm": "PRCP|MDPR|EVAP|MDEV|THIC|WESD|WESF",
    "0.1 °C": r"TMAX|TMIN|TAVG|TAXN|TOBS|MDTN|MDTX|MNPN|MXPN|ADPT|AWBT|S[NX]\d\d",
    "0.1 m/s": "AWND|WSF[125GIM]",
    "0.1 hPa": "ASLP|ASTP",
    "mm": "SNOW|SNWD|MDSF",
    "cm": "FRGB|FRGT|FRTH|GAHT",
    "km": "WDMV|MDWM",
    "%": "AC[MS][CH]|PSUN|RHAV|RHMN|RHMX",
    "degrees": "AWDR|WDF[125GIM]",
    "minutes": "TSUN",
    "days": "DA(EV|PR|SF|TN|TX|WM)|DWPR",
}
NEVER_CONVERTED = ("%", "degrees", "minutes", "days")
_METRIC = {"0.1 mm": "mm", "0.1 °C": "°C", "0.1 m/s": "m/s", "mm": "mm"}
_CUSTOMARY = {"0.1 mm": "in", "0.1 °C": "°F", "0.1 m/s": "mph", "mm": "in"}
_FEWEST = 20  # values other than 0, whose last digits cannot then all be 0 by chance
_MOST_INCHES, _MOST_FAHRENHEIT = 75, 140  # beyond any day's


def archived_units(element: str) -> str | None:
    """Return an element's units in the archive, or None for a code or a time of day."""
    return next((units for units, names in _ARCHIVED.items() if re.fullmatch(names, element)), None)


def served_units(element: str, values: Array, rain: Array) -> str | None:
    """Return the units that the numbers of a wide CSV show, or None if they leave a doubt.

    The file does not say whether it was converted. Its `rain` tells, being whole in tenths of
    a millimetre, and having one decimal in millimetres and two in inches.
    """
    archived = archived_units(element)
    if archived is None or archived in NEVER_CONVERTED:
        return archived
    whole = are_multiples(values, 1)
    if archived == "0.1 °C":
        # A high quantile, since one wild value must not decide.
        size = np.quantile(np.abs(np.r_[0, values[~np.isnan(values)]]), 0.99)
        if not whole:
            return "°C" if _rain_units(rain) == "mm" else None
        if size > _MOST_FAHRENHEIT:
            return archived
        return "°F" if _rain_units(rain) == "in" else None
    match _rain_units(rain):
        case "0.1 mm" if whole:
            return archived
        case "mm":
            return _METRIC.get(archived)
        case "in":
            return _CUSTOMARY.get(archived)
    return None


def _rain_units(rain: Array) -> str | None:
    """Return the units that the decimals of daily precipitation show, if they show any."""
    wet = rain[rain > 0]
    if len(wet) < _FEWEST:
        return None
    if are_multiples(wet, 1):
        return "0.1 mm"
    if are_multiples(wet, 0.1):
        return "mm"
    # Inches that someone has turned into millimetres have two decimals too, but start at 0.25.
    is_inches = are_multiples(wet, 0.01) and wet.min() < 0.2 and wet.max() < _MOST_INCHES
    return "in" if is_inches else None
