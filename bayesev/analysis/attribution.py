"""How much more likely, and more intense, an event is in one climate than in another."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core import tree as trees
from bayesev.core.arrays import defined_quantiles, tails
from bayesev.core.errors import InputError, either
from bayesev.core.tree import SAMPLE_DIMS
from bayesev.data.observations import Observations
from bayesev.gev.result import At, GEVFit
from bayesev.gev.risk import checked_level, compare_climates, read_levels
from bayesev.region.storage import each_site


def both_climates(fit: GEVFit, at: At, versus: At) -> tuple[At, At]:
    """Resolve two climates. `at` is by default the last year's, and completes `versus`."""
    if versus is None or (at is None and not fit.about.covariates):
        return at, versus
    now = fit.scenario.latest() if at is None else fit.scenario.stated(at)
    return now, fit.scenario.versus(versus, now)


@np.errstate(all="ignore")
def probability_ratio(
    fit: GEVFit, level: Any, at: At, versus: At, period: Any = None
) -> xr.DataArray:
    """Return the draws of an event's probability ratio, with the other changes as coordinates."""
    if not fit.about.covariates and (at is None or versus is None):
        raise InputError("a probability ratio needs a fit with covariates, such as location=")
    if (level is None) == (period is None):
        raise InputError("give the event by its level or by its period, and not both")
    now = fit.law(at)
    then = fit.law(versus)
    if set(now.dims) & set(then.dims) - {*SAMPLE_DIMS, *fit.varies_over}:
        raise InputError("only one of at= and versus= may hold lists")
    event = read_levels(fit, level) if period is None else checked_level(fit, period, at)
    change = compare_climates(now, then, event)
    first = *SAMPLE_DIMS, *(dim for dim in event.dims if dim not in SAMPLE_DIMS)
    ratio = change.ratio.transpose(*first, ...).rename("probability_ratio")
    extras = change._asdict() | ({} if period is None else {"level": event})
    return ratio.assign_coords(
        {
            name: each.variable.transpose(*ratio.dims, missing_dims="ignore")
            for name, each in extras.items()
        }
    )


def years_left_out(fit: GEVFit, site: Any = None) -> dict[int, float | None]:
    """Those that the user left out, each with its extreme if that is known exactly."""
    notes = [note.fields for note in fit.about.notes if note.code == "years_left_out"]
    notes = [note for note in notes if site is None or note["site"] == site]
    by_year: dict[int, list[float | None]] = {}
    for note in notes:  # each population has its own
        for year, value in zip(note["years"], note["values"]):
            by_year.setdefault(year, []).append(value)
    most_extreme = fit.about.direction.pick(max, min)
    return {
        year: most_extreme((value for value in values if value is not None), default=None)
        for year, values in by_year.items()
    }


def extreme_of_year(fit: GEVFit, year: int) -> float | xr.DataArray:
    """Return a year's extreme from the fit's record, even if it was left out of the fit.

    A region has one for each site, which is NaN where there is none.
    """
    if fit.about.region and fit.varies_over:
        sites = fit.draws(fit.place.xi)[fit.about.region.dim]
        extremes: Any = sites.copy(
            data=[
                _extreme(data, year, years_left_out(fit, site))
                for site, data in zip(sites.values, each_site(fit, fit.about.region.dim))
            ]
        )
    else:
        own = trees.group(fit.tree, "posterior").get(fit.about.region and fit.about.region.dim)
        left_out = years_left_out(fit, None if own is None else own.item())
        extremes = _extreme(fit.observations, year, left_out)
    if np.isnan(extremes).all():
        raise InputError(
            f"the record has no one exact value for {year}: give it with "
            f"{either('event=', '--event-value')}"
        )
    return extremes


def _extreme(data: Observations, year: int, left_out: Mapping[int, float | None]) -> float:
    if data.years is not None:
        values = data.values[(data.years == year) & data.exact]
        # Several annual values of one year are those of an ensemble's members.
        if len(values) == 1 or (len(values) > 1 and data.kind != "blocks"):
            return float(data.shown(values.max()))
    return np.nan if (value := left_out.get(year)) is None else value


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
        ends = defined_quantiles(draws.ravel(), tails(ci_prob))
        rows[name] = [*ends, np.isinf(draws).mean(), np.isnan(draws).mean()]
    columns = ["lower", "median", "upper", "share_infinite", "share_undefined"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns)
