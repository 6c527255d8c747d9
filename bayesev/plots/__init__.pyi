from . import attribution, gev, maps, normality, record, region, spin, style

__all__ = [
    "attribution",
    "gev",
    "maps",
    "normality",
    "record",
    "region",
    "spin",
    "style",
]
