"""Exact Bayesian inference for extremes and mean-field spin models, and a Laplace check.

Names load on first use, so that an exact fit never waits for PyMC.
"""

from importlib import import_module
from typing import Any

# Bound now, or the first import of the package of the same name would hide the function.
from bayesev.report import report as report

__version__ = "0.1.0"

_EXPORTS = {
    "errors": [
        "BayesevWarning",
        "ImproperPosteriorError",
        "InputError",
        "NoMLEError",
        "SuspectValuesError",
    ],
    "extremes.fisher": ["fisher_information"],
    "extremes.fit": ["fit_gev"],
    "extremes.grid": ["fit_gev_grid"],
    "extremes.mle": ["gev_mle"],
    "extremes.priors": ["ShapePrior", "beta_prior", "normal_prior", "shape_prior"],
    "levels": [
        "compare_priors",
        "end_point",
        "exceedance_probability",
        "predictive_maximum",
        "probability_ratio",
        "region_summary",
        "regional_prior",
        "return_level",
    ],
    "extremes.attribution": ["attribution_summary"],
    "modeling.distributions.gev": ["GEV"],
    "modeling.checking": ["refine"],
    "modeling.laplace": ["compute_laplace"],
    "modeling.metropolis": ["AdaptiveMetropolis"],
    "modeling.model": ["gev_model"],
    "modeling.prior": ["gev_prior"],
    "modeling.sample": ["sample"],
    "modeling.distributions.spin": ["CurieWeiss", "CurieWeissPotts"],
    "spin.fit": ["fit_curie_weiss", "fit_potts"],
    "spin.model": ["CurieWeissModel", "PottsModel"],
    "plots.peaks": ["plot_thresholds"],
    "plots.maps": ["plot_grid"],
    "plots.spin": ["plot_frequencies", "plot_limit", "plot_phase_diagram"],
    "records.record": ["Record", "read_record"],
    "records.blocks": ["block_coverage", "block_maxima"],
    "records.peaks": ["find_peaks"],
    "studies.region": ["fit_gev_region"],
    "studies.durations": ["fit_durations"],
    "plots.region": ["plot_durations", "plot_shapes"],
    "studies.largest": ["fit_largest"],
    "studies.peaks": ["fit_peaks"],
    "modeling.distributions.gpd": ["GPD"],
    "diagnostics": ["check_normality"],
    "plots.normality": ["plot_contours", "plot_mahalanobis", "plot_qq"],
    "plots.gev": ["plot_fit_qq", "plot_levels_over_time", "plot_record", "plot_return_levels"],
    "report": ["report"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'bayesev' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"bayesev.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
