from . import attribution, gev, maps, normality, record, region, residuals, spin, style

__all__ = [
    "attribution",
    "gev",
    "maps",
    "normality",
    "record",
    "region",
    "residuals",
    "spin",
    "style",
]
