"""Observations as the arrays of a tree, and back. The arrays are in the user's direction."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayesev.data.observations import Observations, Thresholds
from bayesev.data.record import Metadata
from bayesev.data.time.labels import years_of
from bayesev.results.description import Description
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError


def constants_of(data: Observations) -> dict[str, tuple[str, Array]]:
    """What is known besides the values, each with its dimension."""
    constants: dict[str, tuple[str, Array]] = {}
    if not (data.exact | data.under).all():
        lower, upper = np.sort(data.shown(np.array([data.lower, data.upper])), axis=0)
        constants |= {"lower_bound": ("block", lower), "upper_bound": ("block", upper)}
    elif not data.exact.all():
        # Not NaN for the exact values, which pm.Data cannot hold.
        constants["censored_at"] = "block", data.shown(np.where(data.exact, -np.inf, data.upper))
    if data.weights is not None:
        constants["level_weight"] = "block", data.weights
    if data.is_historic.any():
        constants["historic"] = "block", data.is_historic.astype("int8")
    if len(data.thresholds.levels):
        constants["threshold_level"] = "threshold", data.shown(data.thresholds.levels)
        constants["threshold_blocks"] = "threshold", data.thresholds.blocks
    return constants


def observations_from(
    y: Array, constants: Mapping[str, Array], about: Description, labels: pd.Index | None = None
) -> Observations:
    """The inverse. A region's site has NaN wherever only other sites have a row."""
    mirror, kept = about.direction.mirror, ~np.isnan(y) if about.region else np.ones(len(y), bool)

    def by_row(name: str) -> Array | None:
        return constants[name][kept] if name in constants else None

    values = lower = upper = mirror(y[kept])
    if (censored_at := by_row("censored_at")) is not None:
        exact = ~np.isfinite(censored_at)
        lower, upper = (
            np.where(exact, values, -np.inf),
            np.where(exact, values, mirror(censored_at)),
        )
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
    labels, weights = None if labels is None else labels[kept], by_row("level_weight")
    if about.kind == "blocks" and weights is not None and (weights == 1).all():
        weights = None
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
        covariates=covariates,
        missing=about.missing,
        kind=about.kind,
        weights=weights,
        historic=None if (historic := by_row("historic")) is None else historic > 0,
        threshold=mirror(about.peaks.lowest) if about.peaks else -np.inf,
    )
