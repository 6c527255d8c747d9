"""A GEV fit's part of the result tree, written and read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr

from bayesev.data.covariates import far_from_record
from bayesev.data.floors import question
from bayesev.data.observations import Observations, Watched
from bayesev.data.time import labels
from bayesev.extremes.design import Terms, designs
from bayesev.extremes.law import Law
from bayesev.extremes.priors import NAMED, ShapePrior, shape_prior, tabled_log_g
from bayesev.extremes.screening.policy import remarks
from bayesev.extremes.screening.trend import find_trend
from bayesev.results import tree as trees
from bayesev.results.description import Description, GEVPlace, Prior, Variable
from bayesev.results.notes import Note, info
from bayesev.utils.arrays import Array, as_floats, quantiles
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing, percent, plain

type At = Mapping[str, Any] | None
SELECT_ONE = "select a site with idata.sel or, for a regression, use pm.set_data and model="
_IRREGULAR = 0.05  # of the mass, which is enough to move the end of an interval


def description_of(
    data: Observations,
    terms: Terms,
    prior: ShapePrior,
    xi_upper: float,
    notes: Sequence[Note],
    **others: Any,
) -> Description:
    centres = {part: dict(zip(d.names, d.mean)) for part, d in designs(data, terms).items()}
    return Description(
        family="gev",
        kind=data.kind,
        direction=data.direction,
        prior=Prior(prior.name, prior.lower, xi_upper),
        quantity=data.quantity,
        units=data.units,
        station=data.station,
        source=data.source,
        gevs=(GEVPlace("y"),),
        resolution=data.resolution,
        missing=data.missing,
        periods=data.periods,
        floor=data.floor,
        centres=centres,
        notes=tuple(notes),
        screened=True,
        **others,
    )


def constants_of(data: Observations) -> dict[str, tuple[str, Array]]:
    """What is known besides the values, in the user's direction, each with its dimension."""
    found: dict[str, tuple[str, Array]] = {}
    if not (data.exact | data.under).all():
        lower, upper = np.sort(data.shown(np.array([data.lower, data.upper])), axis=0)
        found |= {"lower_bound": ("block", lower), "upper_bound": ("block", upper)}
    elif not data.exact.all():
        # Not NaN for the exact values, which pm.Data cannot hold.
        found["censored_at"] = "block", data.shown(np.where(data.exact, -np.inf, data.upper))
    if data.weights is not None:
        found["level_weight"] = "block", data.weights
    if len(data.watched.levels):
        found["threshold_level"] = "threshold", data.shown(data.watched.levels)
        found["threshold_blocks"] = "threshold", data.watched.blocks
    return found


@dataclass(frozen=True)
class GEVFit:
    """One GEV of a tree. In a regression, its mu and tau hold at the covariates' centres."""

    tree: xr.DataTree
    about: Description
    place: GEVPlace

    def draws(self, variable: Variable) -> xr.DataArray:
        data = trees.group(self.tree, variable.group)
        if variable.name not in data:
            raise InputError(f"the tree has lost {variable.name}, a parameter of its GEV")
        own = data[variable.name]
        if variable.group == "posterior":
            return own
        # A user may have thinned, or selected from, the posterior alone. But any rows of Bambi's
        # there are those of its last prediction.
        kept = trees.group(self.tree, "posterior").drop_dims("__obs__", errors="ignore").coords
        try:
            return own.sel({dim: kept[dim].values for dim in own.indexes if dim in kept})
        except KeyError as error:
            raise InputError("the posterior has changed since it was drawn: pass model=") from error

    def law(self, at: At = None) -> Law:
        """The GEV of each draw at these values of the covariates."""
        mu, tau, xi = map(self.draws, (self.place.mu, self.place.tau, self.place.xi))
        values, shifts = _read_at(at, self.about.covariates), {}
        for part, centres in self.about.centres.items():
            slopes = self.draws(Variable("posterior", f"{part}_slope"))
            dim = f"{part}_covariate"
            if dim not in slopes.dims:
                slopes = slopes.expand_dims(dim)
            if lost := set(centres) - set(slopes[dim].values):
                raise InputError(f"the tree has lost the slope of {listing(lost)}")
            shifts[part] = sum(
                slopes.sel({dim: name}, drop=True) * (values[name] - centre)
                for name, centre in centres.items()
            )
        with xr.set_options(arithmetic_join="exact"):
            mu = mu + shifts["location"] if "location" in shifts else mu
            tau = tau * np.exp(shifts["scale"]) if "scale" in shifts else tau
            if "proportional" in shifts:
                mu, tau = (each * np.exp(shifts["proportional"]) for each in (mu, tau))
        floor = self.about.floor
        return Law(mu, tau, xi, self.about.direction, -np.inf if floor is None else floor)

    @property
    def varies_over(self) -> list[str]:
        """The dimensions, besides the draws', along which the parameters differ."""
        arrays = map(self.draws, (self.place.mu, self.place.tau, self.place.xi))
        dims = dict.fromkeys(str(dim) for array in arrays for dim in array.dims)
        return [dim for dim in dims if dim not in trees.SAMPLE_DIMS]

    @property
    def has_record(self) -> bool:
        """Whether the fit is of one record, which the tree holds."""
        return not self.varies_over and self._values is not None and self._values.size > 1

    @cached_property
    def _values(self) -> xr.DataArray | None:
        group, name = self.place.record or ("observed_data", self.place.name)
        if name not in self.tree.children.get(group, ()):
            return None
        values = self.tree[group].dataset[name]
        return values.dropna(values.dims[-1]) if self.place.record and values.ndim else values

    @cached_property
    def observations(self) -> Observations:
        if self.varies_over:
            raise InputError(
                f"this needs one record, and the parameters vary over {self.varies_over[0]!r}: "
                + SELECT_ONE
            )
        if (y := self._values) is None or not self.has_record:
            raise InputError(f"this needs a record of {self.place.name}, and the tree holds none")
        mirror = self.about.direction.mirror
        index = labels.index_of(y) if y.ndim == 1 else None
        values = mirror(np.ravel(y).astype(float))
        censored_at = mirror(self._constant("censored_at", np.full(y.size, np.nan)))
        if len(censored_at) > y.size:  # a site of a region, whose gaps have been dropped
            censored_at = censored_at[~np.isnan(censored_at)]
        exact = ~np.isfinite(censored_at)
        covariates = {
            name: self._constant(f"{part}_values", np.full((y.size, len(names)), np.nan))[:, i]
            for part, names in self.about.centres.items()
            for i, name in enumerate(names)
        }
        lower, upper = np.where(exact, values, -np.inf), np.where(exact, values, censored_at)
        if (
            bounds := np.array([self._constant(f"{side}_bound") for side in ("lower", "upper")])
        ).size:
            lower, upper = np.sort(mirror(bounds), axis=0)
        return Observations(
            values,
            lower,
            upper,
            self.about.direction,
            Watched(mirror(self._constant("threshold_level")), self._constant("threshold_blocks")),
            self.about.resolution,
            self.about.floor,
            labels=None if index is None else index.to_numpy(),
            years=None if index is None else labels.years_of(index),
            covariates=covariates,
            quantity=self.about.quantity or (None if self.about.family else self.place.name),
            units=self.about.units,
            missing=self.about.missing,
            station=self.about.station,
            kind=self.about.kind,
            weights=None if self.about.kind == "blocks" else self._weights(),
            threshold=mirror(self.about.peaks.lowest) if self.about.peaks else -np.inf,
        )

    @cached_property
    def prior(self) -> ShapePrior:
        """Of one of bayesev's own fits, from its tree alone."""
        assert self.about.prior is not None
        name, lower, upper = self.about.prior
        table = [self._constant(key) for key in ("prior_eta", "prior_log_density")]
        if len(table[0]):
            return ShapePrior(name, partial(tabled_log_g, table), lower, upper)
        if name not in NAMED:
            raise InputError("this needs the tree's constant_data, which holds its prior")
        return shape_prior(name, (lower, upper))

    def _weights(self) -> Array:
        if not len(weights := self._constant("level_weight")):
            raise InputError("this needs the tree's constant_data, which describes its events")
        return weights

    @cached_property
    def shown_record(self) -> Observations:
        """The observations; of peaks, those over the threshold with most weight."""
        data, peaks = self.observations, self.about.peaks
        return data.over(data.shown(peaks.threshold)) if peaks else data

    @property
    def averaged(self) -> bool:
        """Whether the posterior is a mixture over thresholds."""
        return self.about.peaks is not None and self.about.evidence is None

    def short_of_threshold(self, levels: Any) -> Any:
        peaks, mirror = self.about.peaks, self.about.direction.mirror
        return np.less(mirror(levels), mirror(peaks.threshold) if peaks else -np.inf)

    def require_beyond_threshold(self, levels: Any, what: str) -> None:
        if self.about.peaks and np.any(self.short_of_threshold(levels)):
            raise InputError(
                f"{what} lies {self.about.direction.pick('under', 'over')} the threshold of "
                f"{plain(self.about.peaks.threshold)}, where the peaks say nothing: ask for a "
                "rarer one, or fit with a milder threshold"
            )

    def _constant(self, name: str, default: Array | None = None) -> Array:
        """In a user's own model, data of these names mean something else."""
        stored = trees.constant(self.tree, name) if self.about.family else None
        if stored is not None:
            return stored.to_numpy()
        return np.empty(0) if default is None else default

    @property
    def notes(self) -> list[Note]:
        """The description's, and those that its maker did not look for."""
        about, found = self.about, list(self.about.notes)
        if not about.screened and self.has_record:
            found += [] if about.exact else remarks(self.observations)
            found += [] if about.centres else find_trend(self.observations)
        if (mass := about.irregular_mass or 0) > _IRREGULAR:
            text = (
                f"{percent(mass)} of the posterior has xi at or under -1/2, where the theory "
                "behind the normal approximation does not hold. The posterior itself does."
            )
            found.append(info("irregular_shape", text, mass=mass))
        return found

    def question_of_floor(self, levels: Array, tail: float) -> str | None:
        """What to ask, if an interval of these draws falls under 0 and no value does."""
        about = self.about
        if about.floor is not None or not (about.family and about.screened) or not levels.min() < 0:
            return None
        lowest = quantiles(levels, tail, (0, 1)).min()
        positive = self.has_record and self.observations.shown(self.observations.values).min() >= 0
        return question(lowest) if positive and lowest < 0 else None

    def far_from_record(self, *climates: At) -> list[Note]:
        return far_from_record(self.observations.covariates if self.has_record else {}, *climates)

    def latest(self, at: At = None) -> dict[str, Any]:
        """`at`, with each covariate that it leaves out as in its year, or else the last."""
        given, names = dict(at or {}), self.about.covariates
        year = given.pop("year") if names and "year" in given.keys() - names else None
        if set(names) <= set(given):
            return given
        data = self.observations
        last = -1 if data.years is None else int(np.argmax(data.years))
        if year is not None:
            if data.years is None or np.ndim(year) or year not in data.years:
                raise InputError(f"the record has no year {year}: give {listing(names)} by value")
            last = int(np.argmax(data.years == year))
        return {name: float(column[last]) for name, column in data.covariates.items()} | given


def _read_at(at: At, needed: list[str]) -> dict[str, xr.DataArray]:
    """Numbers add no dimension. Sequences go together, along one named after the first."""
    if at is not None and not hasattr(at, "items"):
        raise InputError(f"covariate values are given by name, as in {{'year': 2020}}, not {at!r}")
    given = {} if at is None else dict(at.items())
    if unknown := [name for name in given if name not in needed]:
        has = (
            f"its covariates are {listing(needed)}"
            if needed
            else "it has none (in your own model, use pm.set_data and model=)"
        )
        raise InputError(f"{listing(map(repr, unknown))} is not a covariate of this fit: {has}")
    if omitted := [name for name in needed if name not in given]:
        raise InputError(f"the fit depends on {listing(map(repr, omitted))}: give its value in at=")
    values, axis = {}, None
    for name, value in given.items():
        array = as_floats(value, f"the covariate {name!r}")
        if not np.isfinite(array).all():
            raise InputError(f"the value of the covariate {name!r} must be finite")
        if isinstance(value, xr.DataArray) or array.ndim == 0:
            values[name] = value if isinstance(value, xr.DataArray) else xr.DataArray(array)
            continue
        axis = axis or {name: array}
        if array.ndim > 1 or array.shape != next(iter(axis.values())).shape:
            raise InputError(
                f"the values of {name!r} must be one list, as long as any other in at="
            )
        values[name] = xr.DataArray(array, coords=axis, dims=list(axis))
    return values
