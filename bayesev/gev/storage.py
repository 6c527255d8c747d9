"""Observations as the arrays of a tree, and back. The arrays are in the user's direction."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.description import Description
from bayesev.core.errors import InputError
from bayesev.data.covariates import NO_COVARIATES, Terms
from bayesev.data.observations import Observations, Thresholds
from bayesev.data.record import Metadata
from bayesev.data.time.labels import years_of
from bayesev.gev.events import FEWEST_YEARS
from bayesev.gev.regression import OFFSET, designs

CENSORED = "censored_data"  # the group of the rows that have no recorded value

CLIMATES = "climates"  # the group of the covariates by year
# The groups beside a fit to peaks.
ANNUAL = "annual_extremes"
UNUSED_PEAKS = "unused_peaks"


def stored_names(data: Observations) -> list[str]:
    """Return the names of those of `row_columns` that say anything of these observations."""
    has_bounds = not (data.exact | data.under).all()
    is_needed = {
        "censored_at": not has_bounds and not data.exact.all(),
        "lower_bound": has_bounds,
        "upper_bound": has_bounds,
        "level_weight": data.weights is not None,
        "historic": data.is_historic.any(),
        "month": data.months is not None and data.months.any(),
        "threshold_drift": data.drift is not None,
    }
    return [name for name in is_needed if is_needed[name]]


def row_columns(data: Observations, names: Iterable[str]) -> dict[str, Array]:
    """Return what is known of each row besides its value."""
    zeros = np.zeros(len(data))
    columns = {
        # Not NaN for the exact values, which pm.Data cannot hold.
        "censored_at": data.shown(np.where(data.exact, -np.inf, data.upper)),
        "lower_bound": data.shown(data.direction.pick(data.lower, data.upper)),
        "upper_bound": data.shown(data.direction.pick(data.upper, data.lower)),
        "level_weight": data.level_weights,
        "historic": data.is_historic.astype("int8"),
        "month": (zeros if data.months is None else data.months).astype("int8"),
        "threshold_drift": zeros if data.drift is None else data.shown(data.drift),
    }
    return {name: columns[name] for name in names}


def threshold_columns(data: Observations) -> dict[str, Array]:
    """Return what is known of the years that are only counted, or nothing if there are none."""
    levels, blocks = data.thresholds
    columns = {"threshold_level": data.shown(levels), "threshold_blocks": blocks}
    if data.mild_years is not None:
        columns["threshold_year"] = np.zeros(len(levels))
        columns["threshold_year"][blocks < 1] = data.mild_years
    return columns if len(levels) else {}


def constants_of(data: Observations, terms: Terms = NO_COVARIATES) -> dict[str, tuple[Any, Array]]:
    """Return what is known besides the values, each with its dimensions."""
    by_row = row_columns(data, stored_names(data))
    constants: dict[str, tuple[Any, Array]] = {name: ("block", by_row[name]) for name in by_row}
    for part, design in designs(data, terms).items():
        constants[f"{part}_values"] = ("block", f"{part}_covariate"), design.values
    return constants | {name: ("threshold", each) for name, each in threshold_columns(data).items()}


def data_groups(
    data: Observations, terms: Terms, further: Mapping[str, tuple[str, Array]]
) -> dict[str, xr.Dataset]:
    """Return the observed and constant data, with the rows that have no recorded value apart.

    ArviZ takes all that is in `observed_data` for values that the model should reproduce.
    """
    groups = {}
    constants = constants_of(data, terms)
    if data.is_placeholder.any():
        rows = np.flatnonzero(data.is_placeholder)
        groups[CENSORED] = (
            as_group(data, terms)
            .isel(block=rows)
            .drop_dims("threshold", errors="ignore")
            .assign(row=("block", rows))
        )
        for name, (dims, values) in constants.items():
            constants[name] = dims, values if dims == "threshold" else values[~data.is_placeholder]
        data = data.take(~data.is_placeholder)
    coords = None if data.labels is None else {"block": data.labels}
    groups["observed_data"] = xr.Dataset({"y": ("block", data.shown(data.values))}, coords)
    if constants or further:
        labels = trees.labelled({f"{part}_covariate": names for part, names in terms.items()})
        known = xr.Dataset({**constants, **further}, labels)
        is_by_block = coords and "block" in known.dims
        groups["constant_data"] = (
            known.assign_coords(groups["observed_data"].coords) if is_by_block else known
        )
    return groups


def as_group(data: Observations, terms: Terms) -> xr.Dataset:
    """Return all the observations as one group."""
    variables = {"y": ("block", data.shown(data.values)), **constants_of(data, terms)}
    if data.labels is not None:
        variables["label"] = "block", data.labels
    return xr.Dataset(variables)


def from_group(group: xr.DataTree, about: Description) -> Observations:
    """Invert `as_group`."""
    arrays = arrays_in(group)
    labels = pd.Index(arrays["label"], name="block") if "label" in arrays else None
    return observations_from(arrays["y"], arrays, about, labels)


def arrays_in(group: xr.DataTree) -> dict[str, Array]:
    data = group.dataset
    return {str(name): data.variables[name].values for name in data.data_vars}


def with_censored_rows(
    recorded: Mapping[str, Array], censored: Mapping[str, Array]
) -> dict[str, Array]:
    """Put the rows that `data_groups` set apart back in their places."""
    places = censored["row"] - np.arange(len(censored["row"]))
    places = np.minimum(places, len(recorded["y"]))  # a user may have selected from the others
    return {
        name: np.insert(array, places, censored[name], axis=0) if name in censored else array
        for name, array in recorded.items()
    }


def observations_from(
    y: Array, constants: Mapping[str, Array], about: Description, labels: pd.Index | None = None
) -> Observations:
    """Make observations of a tree's arrays.

    A region's site has NaN wherever only other sites have a row, and in `y` where it has no value.
    """
    mirror = about.direction.mirror
    if about.region:
        y = np.where(np.isnan(y), constants.get("censored_at", y), y)
    kept = ~np.isnan(y) if about.region else np.ones(len(y), bool)

    def by_row(name: str) -> Array | None:
        return constants[name][kept] if name in constants else None

    values = lower = upper = mirror(y[kept])
    if (censored_at := by_row("censored_at")) is not None:
        exact = ~np.isfinite(censored_at)
        lower = np.where(exact, values, -np.inf)
        upper = np.where(exact, values, mirror(censored_at))
    if "lower_bound" in constants:
        lower, upper = np.sort(mirror(np.array([by_row("lower_bound"), by_row("upper_bound")])), 0)
    if about.kind != "blocks" and "level_weight" not in constants:
        raise InputError("this needs the tree's constant_data, which describes its events")
    levels, blocks = (constants.get(f"threshold_{key}", np.empty(0)) for key in ("level", "blocks"))
    covariates = {
        name: constants[f"{part}_values"][kept, i]
        if f"{part}_values" in constants
        else np.nan * values
        for part, names in about.centres.items()
        for i, name in enumerate(names)
    }
    labels = None if labels is None else labels[kept]
    weights = by_row("level_weight")
    if about.kind == "blocks" and weights is not None and (weights == 1).all():
        weights = None
    months = by_row("month")
    drift = by_row("threshold_drift")
    offset = about.centres.get(OFFSET)
    partial = constants["threshold_year"][blocks < 1] if "threshold_year" in constants else ()
    return Observations(
        values,
        lower,
        upper,
        about.direction,
        Metadata(
            about.quantity, about.units, about.station, block=about.block, season=about.season
        ),
        Thresholds(mirror(levels[~np.isnan(levels)]), blocks[~np.isnan(levels)]),
        about.resolution,
        about.floor,
        labels=None if labels is None else labels.to_numpy(),
        years=None if labels is None else years_of(labels),
        months=None if months is None else months.astype(int),
        drift=None if drift is None else mirror(drift),
        mild_years=np.array(partial, int) if len(partial) and about.kind != "peaks" else None,
        offset_centres=None if offset is None else np.array(list(offset.values())),
        periods=about.periods,
        covariates=covariates,
        missing=about.missing,
        allowances=about.allowances,
        kind=about.kind,
        weights=weights,
        historic=None if (historic := by_row("historic")) is None else historic > 0,
        threshold=mirror(about.peaks.lowest) if about.peaks else -np.inf,
    )


def annual_of_format_3(tree: xr.DataTree, peaks: Observations) -> Observations | None:
    """Return the whole years' extremes, which earlier formats kept beside peaks as they were read.

    They know nothing of history, a cap or years left out, so a fit with any of those gets None.
    """
    if "series" not in tree.children or "annual" not in tree["series"] or peaks.covariates:
        return None
    series = trees.group(tree, "series")
    values = peaks.shown(series["annual"].values)
    years = series["annual_year"].values
    is_whole = np.isin(values[values > peaks.threshold], peaks.values[peaks.exact]).all()
    if not is_whole or peaks.blocks > peaks.years_observed or len(values) < FEWEST_YEARS:
        return None
    lower = np.where(series.attrs["listed"] & (values <= peaks.threshold), -np.inf, values)
    return Observations(values, lower, values, peaks.direction, floor=peaks.floor, years=years)


def climates_group(by_year: Mapping[str, pd.Series]) -> dict[str, xr.Dataset]:
    """Return the group of covariates by year, so that a year can stand for them in `at`."""
    if not by_year:
        return {}
    table = pd.DataFrame(by_year)
    coords = {"climate_year": table.index.to_numpy(), "covariate": list(by_year)}
    return {CLIMATES: xr.Dataset({"value": (tuple(coords), table.to_numpy())}, coords)}
