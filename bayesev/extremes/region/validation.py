"""A region's check of itself: each site's record beside its prediction from the others."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import chdtrc, ndtri

from bayesev.extremes.conflict import DRAWS, chance_of_record
from bayesev.extremes.region.pooling import Network, Pooled
from bayesev.results.notes import Note, about_site, warning
from bayesev.utils.arrays import Array
from bayesev.utils.formatting import odds, percent

VALIDATION = "validation"  # the tree's group
_APART = 0.05  # the chance that any site of a sound region is named as not belonging
_COMMON, _RARE = 2, 100  # years
_POOR_COVERAGE = 0.88


def validate(network: Network, pooled: Pooled, names: dict[str, Array]) -> xr.Dataset:
    """The spreads and ranges of the fields are not refitted without each site."""
    own, fields, surprises = pooled.stand_ins, network.pooled, pooled.surprises
    # How all of a site's fields move with the pooled ones, by its own record.
    follows = own.cov[:, :, fields] @ np.linalg.inv(own.of(fields).cov)
    predicted = own.mean - (follows @ surprises.mean[..., None])[..., 0]

    def level(values: Array, period: float) -> Array:
        return network.parameters.law(values.T).return_level(period)

    def score(period: float) -> Array:
        steps = (
            1e-3
            * np.sqrt(np.einsum("sff->fs", own.cov))[:, :, None]
            * np.eye(len(own.cov[0]))[:, None]
        )
        slopes = [
            (level(predicted + step, period) - level(predicted, period)) / step.sum(axis=1)
            for step in steps
        ]
        along = np.einsum("fs,sfp->sp", slopes, follows)
        variance = np.einsum("sp,spq,sq->s", along, surprises.cov, along)
        return np.einsum("sp,sp->s", along, surprises.mean) / np.sqrt(variance.clip(1e-300))

    sds = np.sqrt(np.einsum("sff->sf", surprises.cov)).clip(1e-150)
    standard, correlations = surprises.mean / sds, surprises.cov / sds[:, None] / sds[..., None]
    squares = np.einsum("sp,spq,sq->s", standard, np.linalg.pinv(correlations), standard)
    own_records = [
        chance_of_record(site.target.data, site.target.designs, site.rows_of(draws[:, :DRAWS]))
        for site, draws in zip(network.sites, pooled.fields)
    ]
    columns = {
        "left_out_z_100": score(_RARE),
        "left_out_chance": np.minimum(chdtrc(len(fields), squares), own_records),
        "stand_in_distance": pooled.distances,
    }
    attrs = {"coverage_100": _covered(columns["left_out_z_100"])}
    if network.places.is_spatial:
        recorded, expected = level(network.first.mean, _COMMON), level(predicted, _COMMON)
        columns |= {
            "own_median": recorded,
            "left_out_median": expected,
            "left_out_z_2": score(_COMMON),
        }
        attrs["coverage_2"] = _covered(columns["left_out_z_2"])
        attrs["median_rmse"] = float(np.sqrt(np.mean((recorded - expected) ** 2)))
        if min(recorded.min(), expected.min()) > 0:
            attrs["factorial_error"] = float(
                np.exp(np.sqrt(np.mean(np.log(recorded / expected) ** 2)))
            )
    (dim,) = names
    return xr.Dataset({name: (dim, column) for name, column in columns.items()}, names, attrs)


def _covered(scores: Array) -> float:
    return float(np.mean(np.abs(scores) < ndtri(0.975)))


def notes_from(checks: xr.Dataset, names: list[Any]) -> list[Note]:
    """Name the sites that do not belong, and warn if the predictions are too sure."""
    what = "Its GEV does" if "own_median" in checks else "Its shape does"
    notes = [
        about_site(
            name,
            warning(
                "does_not_belong",
                f"{what} not belong with the rest (the chance is {odds(chance)}), "
                "so pooling may mislead for it: check its record, or fit it alone.",
                chance=chance,
            ),
        )
        for name, chance in zip(names, checks["left_out_chance"].values)
        if chance < _APART / len(names)
    ]
    covered = min(checks.attrs.get(f"coverage_{period}", 1) for period in (_COMMON, _RARE))
    if covered < min(_POOR_COVERAGE, 0.95 - 3.5 * np.sqrt(0.05 * 0.95 / len(names))):
        text = (
            f"The 95% predictions of sites that were left out hold only {percent(covered)} of "
            "them, so the intervals may be too narrow: add descriptors, or split the region."
        )
        notes.append(warning("poor_validation", text, coverage=covered))
    return notes
