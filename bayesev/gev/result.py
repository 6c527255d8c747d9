"""A GEV fit's part of the result tree, written and read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.arrays import Array, as_floats, quantiles
from bayesev.core.description import WARMING, Description, GEVPlace, Kind, Peaks, Prior, Variable
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import listing, percent, plain
from bayesev.core.notes import Note, noted
from bayesev.data.censoring import question
from bayesev.data.covariates import Terms
from bayesev.data.observations import Observations, has_spread
from bayesev.data.scenario import Climate, Course, Scenario
from bayesev.data.time import labels
from bayesev.data.units import Conversion, Quantity, conversion
from bayesev.gev.allowances import allowed_for
from bayesev.gev.events import FEWEST_YEARS
from bayesev.gev.law import Law
from bayesev.gev.posterior import Model
from bayesev.gev.priors import NAMED, ShapePrior, shape_prior, tabled_log_g
from bayesev.gev.regression import OFFSET, designs
from bayesev.gev.screening.policy import remarks
from bayesev.gev.screening.trend import find_trend
from bayesev.gev.storage import (
    ANNUAL,
    CENSORED,
    CLIMATES,
    UNUSED_PEAKS,
    annual_of_format_3,
    arrays_in,
    from_group,
    observations_from,
    with_censored_rows,
)

# Values of covariates by name, a year that stands for them, or the only one's value.
type At = Mapping[str, Any] | float | None
SELECT_ONE = "select a site with idata.sel or, for a regression, name a row in at="
NETWORK = "network"  # the group in which a prediction keeps the gauges that it comes from
KINDS: tuple[Kind, ...] = ("blocks", "peaks", "largest")  # by their numbers in a region's tree
_IRREGULAR = 0.05  # of the mass, which is enough to move the end of an interval


def description_of(
    data: Observations,
    terms: Terms,
    prior: ShapePrior,
    xi_upper: float,
    notes: Sequence[Note],
    **others: Any,
) -> Description:
    """Return the description of a fit to these observations."""
    centres = {part: dict(zip(d.names, d.mean)) for part, d in designs(data, terms).items()}
    return Description(
        family="gev",
        kind=data.kind,
        block=data.metadata.block or "year",
        season=data.metadata.season,
        direction=data.direction,
        prior=Prior(prior.name, prior.lower, xi_upper),
        quantity=data.metadata.quantity,
        units=data.metadata.units,
        station=data.metadata.station,
        source=data.metadata.source,
        gevs=(GEVPlace("y"),),
        resolution=data.resolution,
        missing=data.missing,
        periods=data.periods,
        floor=data.floor,
        centres=centres,
        allowances=data.allowances,
        notes=tuple(notes),
        screened=True,
        **others,
    )


def site_description(about: Description, constants: Mapping[str, Any]) -> Description:
    """Return the description of one site of a region, whose sites may be of several kinds."""
    power = float(constants.get("likelihood_power", 1))
    about = replace(about, allowances=about.allowances._replace(power=power))
    if "site_kind" not in constants:
        return about
    kind = KINDS[int(constants["site_kind"])]
    threshold = float(constants["peak_threshold"])
    if kind != "peaks":
        return replace(about, kind=kind)
    if about.centres:  # each year then has a row of its own at the threshold
        years = float(np.nansum(constants["level_weight"] * (1 - constants.get("historic", 0))))
    else:
        years = float(
            constants["threshold_blocks"][constants["threshold_level"] == threshold].sum()
        )
    return replace(about, kind=kind, peaks=Peaks(threshold, threshold, years, 0.0))


@dataclass(frozen=True)
class GEVFit:
    """One GEV of a tree. In a regression, its mu and tau hold at the covariates' centres."""

    tree: xr.DataTree
    about: Description
    place: GEVPlace

    @cached_property
    def _posterior(self) -> xr.Dataset:
        return trees.group(self.tree, "posterior")

    def draws(self, variable: Variable) -> xr.DataArray:
        is_posterior = variable.group == "posterior"
        data = self._posterior if is_posterior else trees.group(self.tree, variable.group)
        if variable.name not in data:
            raise InputError(f"the tree has lost {variable.name}, a parameter of its GEV")
        draws = data[variable.name]
        if is_posterior:
            return draws
        # A user may have thinned, or selected from, the posterior alone. But any rows of Bambi's
        # there are those of its last prediction.
        kept = self._posterior.drop_dims("__obs__", errors="ignore").coords
        try:
            return draws.sel({dim: kept[dim].values for dim in draws.indexes if dim in kept})
        except KeyError as error:
            raise InputError("the posterior has changed since it was drawn: pass model=") from error

    def law(self, at: At = None) -> Law:
        """Return the GEV of each draw at these values of the covariates."""
        mu, tau, xi = map(self.draws, (self.place.mu, self.place.tau, self.place.xi))
        if at is not None and not self.about.family and self.varies_over:
            return selected(Law(mu, tau, xi, self.about.direction), at, self.by_row)
        values = read_at(self.scenario.stated(at), self.about.covariates)
        shifts = self.known_shifts(values)
        if centres := self.about.centres.get("offset"):
            shifts["offset"] = sum(values[name] - centre for name, centre in centres.items())
        for part, centres in self.about.sloped.items():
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
        floor = -np.inf if self.about.floor is None else self.about.floor
        with xr.set_options(arithmetic_join="exact"):
            return Law(mu, tau, xi, self.about.direction, floor).shifted(shifts)

    @cached_property
    def by_row(self) -> dict[str, Array]:
        """The covariates of the values that a user's own model observes, if known."""
        rows = self.tree.children.get(trees.ROWS)
        return {} if rows is None else {c.attrs["name"]: c.values for c in rows.coords.values()}

    def with_at_most(self, draws: int) -> Self:
        """Return the fit with no more draws than a picture needs, if they are independent."""
        if not self.about.family or self.tree["posterior"].sizes.get("draw", 0) <= draws:
            return self
        return replace(self, tree=self.tree.isel(draw=slice(draws)))

    @property
    def varies_over(self) -> list[str]:
        """The dimensions, besides the draws', along which the parameters differ."""
        arrays = map(self.draws, (self.place.mu, self.place.tau, self.place.xi))
        dims = dict.fromkeys(str(dim) for array in arrays for dim in array.dims)
        return [dim for dim in dims if dim not in trees.SAMPLE_DIMS]

    @property
    def is_of_places(self) -> bool:
        """Whether the fit is of a region's sites, or is a prediction from them."""
        return bool(self.about.region and self.varies_over) or NETWORK in self.tree.children

    @property
    def has_a_zero(self) -> bool:
        """Whether a per cent of the values is known to mean something, which degrees' do not."""
        about = self.about
        network = self.tree.children.get(NETWORK)
        is_ratio = about.region.is_ratio if about.region else network and network["is_ratio"]
        is_relative = about.floor == 0 or bool(is_ratio) or "proportional" in about.centres
        return is_relative and not self.measure.is_temperature

    @property
    def measure(self) -> Quantity:
        return Quantity(self.about.quantity, self.about.units)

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
        is_padded = self.place.record and values.ndim and not self.about.region
        return values.dropna(values.dims[-1]) if is_padded else values

    @cached_property
    def constants(self) -> dict[str, Array]:
        """In a user's own model, data of the same names would mean something else."""
        if not self.about.family or "constant_data" not in self.tree.children:
            return {}
        return arrays_in(self.tree.children["constant_data"])

    @cached_property
    def observations(self) -> Observations:
        if self.varies_over:
            raise InputError(
                f"this needs one record, and the parameters vary over {self.varies_over[0]!r}: "
                + SELECT_ONE
            )
        if (y := self._values) is None or not self.has_record:
            raise InputError(f"this needs a record of {self.place.name}, and the tree holds none")
        about = (
            self.about
            if self.about.family
            else replace(self.about, quantity=self.about.quantity or self.place.name)
        )
        index = labels.index_of(y) if y.ndim == 1 else None
        arrays = {**self.constants, "y": np.ravel(y).astype(float)}
        if CENSORED in self.tree.children:
            arrays |= {} if index is None else {"label": index.to_numpy()}
            arrays = with_censored_rows(arrays, arrays_in(self.tree.children[CENSORED]))
            index = None if index is None else pd.Index(arrays["label"], name=index.name)
        return observations_from(arrays["y"], arrays, about, index)

    @cached_property
    def annual(self) -> Observations | None:
        """The record's annual extremes, if it shows enough of them."""
        annual = self.observations
        if annual.kind == "largest":
            annual = annual.block_extremes()
        elif ANNUAL in self.tree.children:
            about = replace(self.about, kind="blocks", peaks=None)
            annual = from_group(self.tree.children[ANNUAL], about)
        elif annual.kind == "peaks":
            return annual_of_format_3(self.tree, annual)
        if len(annual) < FEWEST_YEARS or not has_spread(annual):
            return None
        if annual is self.observations:
            return annual
        return allowed_for(annual, Model(self.prior, self.about.terms))[0]

    @cached_property
    def unused_peaks(self) -> Observations | None:
        """The peaks of a fit that used the annual extremes in their place."""
        if UNUSED_PEAKS not in self.tree.children:
            return None
        peaks = from_group(self.tree.children[UNUSED_PEAKS], replace(self.about, kind="peaks"))
        lowest = trees.group(self.tree, "thresholds")["threshold"].values[0]
        return replace(peaks, threshold=peaks.shown(lowest))

    @cached_property
    def prior(self) -> ShapePrior:
        """Of one of bayesev's own fits, from its tree alone."""
        assert self.about.prior is not None
        name, lower, upper = self.about.prior
        if "prior_eta" in self.constants:
            table = [self.constants[key] for key in ("prior_eta", "prior_log_density")]
            return ShapePrior(name, partial(tabled_log_g, table), lower, upper)
        if name not in NAMED:
            raise InputError("this needs the tree's constant_data, which holds its prior")
        return shape_prior(name, (lower, upper))

    @cached_property
    def shown_record(self) -> Observations:
        """The observations; of peaks, those over the threshold with most weight."""
        data = self.observations
        return data.over(data.shown(self.about.peaks.threshold)) if self.about.peaks else data

    @property
    def averaged(self) -> bool:
        """Whether the posterior is a mixture over thresholds."""
        return "thresholds" in self.tree.children and self.about.evidence is None

    @property
    def threshold(self) -> Any:
        """Of peaks, or of each site of a region. It is NaN for other observations."""
        if self.about.peaks:
            return self.about.peaks.threshold
        return self.constants.get("peak_threshold", np.nan)

    def threshold_at(self, at: At) -> Any:
        """Return the threshold at these covariates. One that follows them keeps its rate."""
        if at is None or "threshold_drift" not in self.constants:
            return self.threshold
        means = {name: mean for part in self.about.centres.values() for name, mean in part.items()}
        usual = self.law(Climate(means)).map(lambda draws: draws.median(trees.SAMPLE_DIMS))
        moved = self.law(at).map(lambda draws: draws.median(trees.SAMPLE_DIMS))
        return moved.level(usual.variate(self.threshold + 0 * usual.mu)).to_numpy()

    def short_of_threshold(self, levels: Any, at: At = None) -> Any:
        mirror = self.about.direction.mirror
        return np.less(mirror(levels), mirror(self.threshold_at(at)))

    def require_beyond_threshold(self, levels: Any, what: str, at: At = None) -> None:
        """Refuse levels that lie short of the threshold.

        A region's have the sites on the last axis.
        """
        if np.any(short := self.short_of_threshold(levels, at)):
            threshold = np.broadcast_to(self.threshold_at(at), np.shape(short))[short].flat[0]
            raise InputError(
                f"{what} lies {self.about.direction.pick('under', 'over')} the threshold of "
                f"{plain(threshold)}, where the peaks say nothing: ask for a rarer one, or fit "
                "with a milder threshold"
            )

    @property
    def notes(self) -> list[Note]:
        """The description's, and those that its maker did not look for."""
        about = self.about
        notes = list(self.about.notes)
        if not about.screened and self.has_record:
            notes += [] if about.exact else remarks(self.observations)
            notes += [] if about.centres else find_trend(self.observations)
        if (mass := about.irregular_mass or 0) > _IRREGULAR:
            text = (
                f"{percent(mass)} of the posterior has xi at or under -1/2, where the theory "
                "behind the normal approximation does not hold. The posterior itself does."
            )
            notes.append(noted("irregular_shape", text, mass=mass))
        return notes

    def question_of_floor(self, levels: Array, tail: float) -> str | None:
        """Return a question for the user if an interval falls under 0 and no value does."""
        about = self.about
        if about.floor is not None or not (about.family and about.screened) or not levels.min() < 0:
            return None
        lowest = quantiles(levels, tail, (0, 1)).min()
        positive = self.has_record and self.observations.shown(self.observations.values).min() >= 0
        return question(lowest) if positive and lowest < 0 else None

    def far_from_record(self, *climates: At) -> list[Note]:
        fitted = {name for names in self.about.sloped.values() for name in names}
        return self.scenario.cautions(fitted, *climates)

    @cached_property
    def scenario(self) -> Scenario:
        return Scenario(self.about.covariates, self.course_of, self.about.source)

    def course_of(self, name: str) -> Course:
        """Return a covariate as the record has it, and as it was given by year."""
        if name == WARMING and self.about.known_rate:
            return Course(pd.DataFrame([0.0]), pd.DataFrame())
        given = None
        if CLIMATES in self.tree.children and name in self.tree[CLIMATES]["covariate"]:
            given = self.tree[CLIMATES]["value"].sel(covariate=name).to_series()
        if self.has_record:
            return Course.of(self.observations, name, given)
        part = next(part for part, names in self.about.centres.items() if name in names)
        stored = trees.group(self.tree, "constant_data")[f"{part}_values"]
        stored = stored.isel({f"{part}_covariate": self.about.terms[part].index(name)})
        if self.about.region and given is None:  # the sites have their own
            sites = self.draws(self.place.xi)[self.about.region.dim]
            recorded = pd.DataFrame(stored.sel({sites.name: sites.values}).T.to_pandas())
        else:
            recorded = pd.DataFrame({0: stored.mean(set(stored.dims) - {"block"}).to_pandas()})
        recorded.index.name = "year" if "block" in stored.indexes else None
        return Course(recorded, pd.DataFrame() if given is None else given.to_frame(0))

    def known_shifts(self, climate: Mapping[str, Any]) -> dict[str, Any]:
        """Return the change of a fit with a known rate, as `Law.shifted` takes it."""
        rate = self.about.known_rate
        return {"proportional": np.log1p(rate) * climate[WARMING]} if rate else {}


# The variables of a tree that are levels, and those that are differences of levels.
_LEVELS = "mu y censored_at threshold_level lower_bound upper_bound threshold peak lowest highest"
_DIFFERENCES = "tau location_slope threshold_drift peak_drift"


def in_units(fit: GEVFit, units: str | None, name: str) -> GEVFit:
    """Return the draws and the record of one site's fit in other units, to be combined."""
    about = fit.about
    convert = conversion(about.units, units, name)
    if convert == Conversion():
        return fit
    if OFFSET in about.centres or (convert.shift and "proportional" in about.centres):
        raise InputError(f"{name} is in {about.units}: read it with {option('to_units', units)}")
    changes = dict.fromkeys(_LEVELS.split(), convert)
    changes |= dict.fromkeys(_DIFFERENCES.split(), Conversion(convert.factor))

    def converted(group: xr.Dataset) -> xr.Dataset:
        return group.assign({key: changes[key](group[key]) for key in changes if key in group})

    about = replace(
        about,
        units=units,
        floor=convert(about.floor),
        resolution=convert.factor * about.resolution,
        periods=tuple((first, last, convert(level)) for first, last, level in about.periods),
        peaks=about.peaks
        and about.peaks._replace(
            threshold=convert(about.peaks.threshold), lowest=convert(about.peaks.lowest)
        ),
    )
    tree = fit.tree.drop_nodes("laplace", errors="ignore").map_over_datasets(converted)
    return replace(fit, tree=storage.stamp(tree, about), about=about)


def read_at(stated: Mapping[str, Any], needed: list[str]) -> dict[str, xr.DataArray]:
    """Numbers add no dimension. Sequences go together, along one named after the first."""
    if unknown := [name for name in stated if name not in needed]:
        has = (
            f"its covariates are {listing(needed)}"
            if needed
            else "it has none (in your own model, use pm.set_data and model=)"
        )
        raise InputError(f"{listing(map(repr, unknown))} is not a covariate of this fit: {has}")
    if omitted := [name for name in needed if name not in stated]:
        raise InputError(
            f"the fit depends on {listing(map(repr, omitted))}: give its value in {option('at')}"
        )
    values = {}
    # Where each place has its own covariate in each year, lists go along those years.
    axis = next(
        ({"year": x["year"].values} for x in stated.values() if "year" in getattr(x, "dims", ())),
        None,
    )
    for name, value in stated.items():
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


def selected(law: Law, at: Any, by_row: Mapping[str, Array]) -> Law:
    """Pick from a user's own GEVs, by the labels of a dimension or by a row's covariates."""
    arrays = xr.Dataset(dict(zip("mtx", law[:3])))
    dims = [dim for dim in law.dims if dim not in trees.SAMPLE_DIMS]
    is_by_row = len(dims) == 1 and {len(each) for each in by_row.values()} == {
        arrays.sizes[dims[0]]
    }
    columns = {dim: (dim, arrays[dim].values) for dim in dims}
    columns = {k: (dims[0], each) for k, each in by_row.items() if is_by_row} | columns
    if not hasattr(at, "items") or set(at) - set(columns):
        raise InputError(
            f"at= picks from {listing(map(repr, columns))} by name. For other values of the "
            "model's pm.Data, pass model= too"
        )
    masks: dict[str, Any] = {}
    for name, wanted in at.items():
        dim, labels = columns[name]
        masks[dim] = masks.get(dim, True) & np.isin(labels, wanted)
    for dim, mask in masks.items():
        sizes = [np.size(wanted) for name, wanted in at.items() if columns[name][0] == dim]
        if mask.sum() != max(sizes):
            raise InputError(
                f"at= matches {mask.sum()} rows of the model, and must match {max(sizes)}: "
                "name a row by enough of its covariates or, for new values of a pm.Data, "
                "pass model="
            )
        rows = np.flatnonzero(mask)
        arrays = arrays.isel({dim: rows[0] if len(rows) == 1 else rows}, drop=True)
    return law._replace(mu=arrays["m"], tau=arrays["t"], xi=arrays["x"])
