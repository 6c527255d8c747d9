"""How much more likely, and more intense, an event is in one climate than in another."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.extremes.result import At, GEVFit
from bayesev.extremes.risk import exceedance_probability, return_level
from bayesev.utils.arrays import quantiles, tails
from bayesev.utils.errors import InputError


@np.errstate(all="ignore")
def probability_ratio(
    fit: GEVFit, level: Any, at: At, versus: At, period: Any = None
) -> xr.DataArray:
    if not fit.about.covariates and (at is None or versus is None):
        raise InputError("a probability ratio needs a fit with covariates, such as location=")
    if (level is None) == (period is None):
        raise InputError("give the event by its level or by its period, and not both")
    if period is None:
        now, then = (exceedance_probability(fit, level, values) for values in (at, versus))
    else:
        event = return_level(fit, period, at)
        now, then = (0.0 - np.expm1(fit.law(values).log_within(event)) for values in (at, versus))
        now, then = (
            each.transpose(*event.dims, ...).assign_coords(level=event) for each in (now, then)
        )
    if set(now.dims) & set(then.dims) - {"chain", "draw", "level", "period"}:
        raise InputError("only one of at= and versus= may hold lists")
    # An impossible event is the end point itself, so its change is that of the end point.
    u = fit.law(at).variate(now["level"]).clip(-1e100, 1e100)
    here, there = (fit.law(values).level(u) for values in (at, versus))
    if (floor := fit.about.floor) is not None:  # there and back again leaves rounding error
        here, there = (
            own.where(own - floor > 1e-9 * fit.law(at).tau, floor) for own in (here, there)
        )
    ratio = (now / then).rename("probability_ratio")
    extras = {
        "probability": now,
        "probability_versus": then,
        "intensity_change": (here - there).transpose(*ratio.dims),
        "percent_change": (100 * (here - there) / there.where(there > 0)).transpose(*ratio.dims),
    }
    return ratio.assign_coords({name: each.variable for name, each in extras.items()})


def attribution_summary(ratio: xr.DataArray, ci_prob: float = 0.95) -> pd.DataFrame:
    """Medians and intervals from `probability_ratio`, with the shares of its extreme draws.

    Infinite ratios stay in the quantiles. Only draws for which the event is impossible in both
    climates have no ratio; `share_undefined` says how many.

    Examples
    --------
    >>> ratio = bev.probability_ratio(trend, 4.4, at={"year": 1987}, versus={"year": 1923})
    >>> list(bev.attribution_summary(ratio).columns)
    ['lower', 'median', 'upper', 'share_infinite', 'share_undefined']
    """
    if ratio.ndim > 2:
        raise InputError(f"summarise one {ratio.dims[2]} at a time, as with ratio.isel")
    rows = {}
    for name in ("probability_ratio", "intensity_change", "probability", "probability_versus"):
        draws = (ratio if name == "probability_ratio" else ratio[name]).to_numpy()
        defined = draws[~np.isnan(draws)]
        ends = quantiles(defined, tails(ci_prob)) if defined.size else [np.nan] * 3
        rows[name] = [*ends, np.isinf(draws).mean(), np.isnan(draws).mean()]
    columns = ["lower", "median", "upper", "share_infinite", "share_undefined"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns)
