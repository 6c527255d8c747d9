"""What the tree of a region, or of a prediction from one, says of each place."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data.observations import Observations
from bayesev.extremes import risk
from bayesev.extremes.model import Model
from bayesev.extremes.posterior import posterior
from bayesev.extremes.predictive.levels import predictive_level
from bayesev.extremes.priors import shape_prior
from bayesev.extremes.region.stored import each_site
from bayesev.extremes.region.validation import VALIDATION
from bayesev.extremes.result import At, GEVFit
from bayesev.results import tree as trees
from bayesev.results.description import Region, Variable
from bayesev.utils.arrays import Array, quantiles, tails
from bayesev.utils.errors import InputError

ENDS = ("_lower", "", "_upper")


def require_region(fit: GEVFit) -> Region:
    """Return the description of the fit's region, or refuse a fit that has none."""
    if fit.about.region is None or fit.varies_over != [fit.about.region.dim]:
        raise InputError("this needs the result of fit_gev_region or fit_durations, with its sites")
    return fit.about.region


def _alone(data: Observations, fit: GEVFit, periods: Array, climate: Mapping[str, Any]) -> Array:
    """Return rows of xi and the return levels for one site alone, under the default prior."""
    try:
        law = posterior(data, Model(shape_prior(), fit.about.terms)).fixed_law(at=climate)
    except InputError:  # a record may be too short to stand alone
        return np.full((1 + len(periods), 1), np.nan)
    return np.vstack([law.xi, law.return_level(periods[:, None])])


def columns_of(name: str, draws: xr.DataArray, ci_prob: float) -> dict[str, xr.DataArray]:
    """Return the median and the ends of the interval at each place, named as `name_lower`."""
    ends = quantiles(trees.flat(draws), tails(ci_prob), 0)
    like = draws.isel(dict.fromkeys(trees.SAMPLE_DIMS, 0), drop=True)
    return {name + ENDS[j]: like.copy(data=ends[j]) for j in (1, 0, 2)}


def level_key(period: float) -> str:
    return f"level_{period:.10g}"


def pooled_figures(fit: GEVFit, periods: Any, ci_prob: float, at: At = None) -> xr.Dataset:
    """Return the levels, xi and the slopes over the places, which may be a grid.

    Levels hold at the covariates `at`, or else at those of the last year.
    """
    if not fit.is_of_places:
        require_region(fit)
    climate, columns = fit.latest(at), dict[str, xr.DataArray]()
    if any(np.size(value) > 1 for value in climate.values()):
        raise InputError("a region's table is for one value of each covariate")
    periods = np.unique(risk.checked_periods(periods))
    for period, to_design_by in zip(periods, predictive_level(fit, periods, climate)):
        draws = risk.return_level(fit, period, climate).drop_vars("period")
        levels = columns_of(f"{level_key(period)}_pooled", draws, ci_prob)
        levels[f"{level_key(period)}_predictive"] = to_design_by.drop_vars("period")
        # Peaks say nothing of a level under their threshold.
        is_short = fit.short_of_threshold(next(iter(levels.values())), climate)
        columns |= {name: column.where(~is_short) for name, column in levels.items()}
    columns |= columns_of("xi_pooled", fit.draws(fit.place.xi), ci_prob)
    for part, names in fit.about.sloped.items():
        slopes = fit.draws(Variable("posterior", f"{part}_slope"))
        for name in names:
            draws = slopes.sel({f"{part}_covariate": name}, drop=True)
            columns |= columns_of(f"{part}_slope_{name}", draws, ci_prob)
    figures = xr.Dataset(columns)
    return figures if figures.dims else figures.expand_dims("site")


def as_rows(figures: xr.Dataset) -> pd.DataFrame:
    """Return a row for each place, with any coordinates last."""
    frame = figures.to_dataframe()
    return frame[[*figures.data_vars, *(name for name in frame if name in figures.coords)]]


def table(fit: GEVFit, periods: Any, ci_prob: float, at: At = None) -> pd.DataFrame:
    """Return a row for each place. A site with a record has its figures alone too, and notes."""
    frame = as_rows(pooled_figures(fit, periods, ci_prob, at))
    if "hours" in frame:
        depths = frame.filter(regex="^level_")
        intensities = depths.div(frame["hours"], axis=0)
        frame = frame.join(intensities.rename(columns=lambda c: c.replace("level", "intensity")))
    if fit.about.region is None:
        return frame.dropna(subset="xi_pooled")
    dim, records = fit.about.region.dim, list(each_site(fit, fit.about.region.dim))
    frame = frame.assign(**_each_alone(records, fit, periods, ci_prob, at), **_validation(fit, dim))
    levels, shapes = (list(frame.filter(regex=start)) for start in ("^level_", "^xi_"))
    frame = frame[[*levels, *shapes, *frame.columns.difference([*levels, *shapes], sort=False)]]
    frame.insert(0, "years", pd.array([round(data.blocks) for data in records], "Int64"))
    notes = _notes_by_site(fit, frame.index)
    return frame.reindex(notes.index.rename(dim)).assign(notes=notes)


def _each_alone(
    records: list[Observations], fit: GEVFit, periods: Any, ci_prob: float, at: At
) -> dict[str, Array]:
    periods, climate = np.unique(risk.checked_periods(periods)), fit.latest(at)
    ends = np.transpose(
        [quantiles(_alone(data, fit, periods, climate), tails(ci_prob), 1) for data in records]
    )
    ends[1:] = np.where(fit.short_of_threshold(ends[1:, 1:2], climate), np.nan, ends[1:])
    names = ["xi", *map(level_key, periods)]
    return {f"{name}_alone{ENDS[j]}": each[j] for name, each in zip(names, ends) for j in (1, 0, 2)}


def _notes_by_site(fit: GEVFit, sites: pd.Index) -> pd.Series:
    """Return the text for each of these sites, and then for those that were left out."""
    texts: dict[Any, list[str]] = {name: [] for name in sites}
    for note in fit.about.notes:
        if "site" in note.fields and (note.fields["site"] in texts or note.code == "site_left_out"):
            texts.setdefault(note.fields["site"], []).append(note.text)
    return pd.Series({name: " ".join(each) for name, each in texts.items()})


def _validation(fit: GEVFit, dim: str) -> dict[str, Array]:
    """Trees of format 2 have none."""
    if VALIDATION not in fit.tree.children:
        return {}
    checks = trees.group(fit.tree, VALIDATION).sel({dim: fit.draws(fit.place.xi)[dim].values})
    return {str(name): column.values for name, column in checks.items()}
