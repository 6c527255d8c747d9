"""Extremes of several causes, such as snowmelt and rain, each with a GEV of its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.analysis.lookup import find_each_gev
from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.description import Description, Direction, GEVPlace
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import listing
from bayesev.core.notes import Note, noted, warn
from bayesev.data.observations import Observations, exactly
from bayesev.data.record import Metadata
from bayesev.data.scenario import Climate, Course
from bayesev.gev import law
from bayesev.gev.law import PARAMETERS, Law
from bayesev.gev.result import At, GEVFit, in_units, read_at

_FAR = 1e100  # a Gumbel variate whose level is an end point


class Populations(NamedTuple):
    """It answers as a `Law` does, draw by draw."""

    parts: tuple[Law, ...]

    @property
    def direction(self) -> Direction:
        return self.parts[0].direction

    @property
    def floor(self) -> float:
        return self.direction.pick(max, min)(part.floor for part in self.parts)

    @property
    def tau(self) -> Any:
        return reduce(np.maximum, (part.tau for part in self.parts))

    @property
    def xi(self) -> Any:
        """The heaviest tail decides the far tail of the whole."""
        return reduce(np.maximum, (part.xi for part in self.parts))

    @property
    def dims(self) -> list[Any]:
        return list(dict.fromkeys(dim for part in self.parts for dim in part.dims))

    def level(self, u: Any) -> Any:
        parameters = [array for part in self.parts for array in part.as_maxima]
        levels = xr.apply_ufunc(_level, u, *parameters, keep_attrs=False)
        return np.maximum(self.direction.mirror(levels), self.floor)

    def return_level(self, period: Any) -> Any:
        return self.level(law.period_variate(period))

    @np.errstate(all="ignore")
    def variate(self, y: Any) -> Any:
        return -reduce(np.logaddexp, (-part.variate(y) for part in self.parts))

    def log_within(self, y: Any) -> Any:
        return sum(part.log_within(y) for part in self.parts)

    def exceedance(self, y: Any) -> Any:
        return 0.0 - np.expm1(self.log_within(y))

    def end_point(self) -> Any:
        return self.level(xr.where(self.xi < 0, _FAR, -_FAR))

    def map(self, function: Callable[[Any], Any]) -> "Populations":
        return Populations(tuple(part.map(function) for part in self.parts))


@np.errstate(all="ignore")
def _level(u: Any, *parameters: Any) -> Array:
    """Return the level of maxima at which the parts' rates of exceedance add up to exp(-u)."""
    from scipy.optimize.elementwise import find_root  # slow to import

    def by_part(flat: tuple[Any, ...]) -> Any:
        return zip(flat[::3], flat[1::3], flat[2::3])

    def excess(level: Array, u: Array, *flat: Array) -> Array:
        return sum(np.exp(u - law.gumbel_variate(level, *gev)) for gev in by_part(flat)) - 1  # type: ignore[return-value]

    # No part's rate is above the whole's, and one part has at least an equal share of it.
    low, high = (
        reduce(np.maximum, (law.level(variate, *gev) for gev in by_part(parameters)))
        for variate in (u, u + np.log(len(parameters) / 3))
    )
    found = find_root(excess, (low, high), args=(u, *parameters), tolerances={"fatol": 1e-12})
    # Where one part alone reaches that far, the root is the bracket's end.
    return np.where(found.success, found.x, low)


DIM = "population"
GROUP = "populations"
_DEPENDENT = 0.01  # the level of the rank test
_FEWEST_YEARS = 10


@dataclass(frozen=True)
class CombinedFit(GEVFit):
    """Its `law` is of the most extreme of the populations, and its record is of those extremes."""

    @cached_property
    def members(self) -> dict[str, GEVFit]:
        """For the populations and the draws of the posterior, from which a user may select."""
        if GROUP not in self.tree.children:
            raise InputError(f"the tree has lost the group {GROUP}, which holds each one's fit")
        posterior = trees.group(self.tree, "posterior")
        kept = {dim: posterior[dim].values for dim in trees.SAMPLE_DIMS}
        fits = {}
        for name in np.ravel(posterior[DIM]).tolist():
            tree = self.tree[GROUP][f"part_{self.about.populations.index(name)}"].copy()
            assert isinstance(tree, xr.DataTree)
            if not all(np.array_equal(tree["posterior"][dim], kept[dim]) for dim in kept):
                tree = tree.sel(kept)
            about = storage.describe(tree)
            fits[name] = GEVFit(tree, about, about.gevs[0])
        return fits

    def law(self, at: At = None) -> Any:
        climate = Climate(read_at(self.scenario.stated(at), self.about.covariates))
        parts = []
        for name, fit in self.members.items():
            own = climate.of_place(DIM, name)
            parts.append(fit.law(Climate({key: own[key] for key in fit.about.covariates})))
        return Populations(tuple(parts))

    @property
    def varies_over(self) -> list[str]:
        return []

    @property
    def has_record(self) -> bool:
        return len(self._annual) > 1

    @cached_property
    def _annual(self) -> pd.DataFrame:
        return _by_year(self.members).dropna()

    @cached_property
    def observations(self) -> Observations:
        if not self.has_record:
            raise InputError("this needs one record, and the populations share no whole years")
        years = self._annual.index.to_numpy()
        about = self.about
        return exactly(
            self._annual.max(axis=1).to_numpy(),
            direction=about.direction,
            metadata=Metadata(about.quantity, about.units, about.station, season=about.season),
            floor=about.floor,
            labels=years,
            years=years,
            covariates={
                name: self.course_of(name).in_years(years).mean(axis=1).to_numpy()
                for name in about.covariates
            },
        )

    def course_of(self, name: str) -> Course:
        courses = {
            population: fit.course_of(name)
            for population, fit in self.members.items()
            if name in fit.about.covariates
        }
        tables = (
            {key: table.groupby(level=0).mean().mean(axis=1) for key, table in zip(courses, each)}
            for each in zip(*courses.values())
        )
        return Course(*(pd.DataFrame(table).rename_axis(columns=DIM) for table in tables))

    @property
    def threshold(self) -> Any:
        """The most extreme of the populations' thresholds: the whole is known only beyond it."""
        pick = self.about.direction.pick(np.fmax, np.fmin)
        return pick.reduce([fit.threshold for fit in self.members.values()])


def _by_year(fits: Mapping[str, GEVFit]) -> pd.DataFrame:
    """Return each population's annual extremes as maxima, in the whole years of its gauge."""
    columns = {}
    for name, fit in fits.items():
        annual = fit.annual if fit.has_record else None
        columns[name] = pd.Series(dtype=float)
        if annual is not None and annual.years is not None:
            annual = annual.whole_gauged_years()
            columns[name] = pd.Series(annual.values, annual.years).groupby(level=0).max()
    return pd.DataFrame(columns)


def combine(fits: Mapping[str, GEVFit], rng: np.random.Generator) -> tuple[xr.DataTree, list[Note]]:
    """Return the tree, and the notes on the combination itself."""
    _require_alike(fits)
    units = _first(fit.about.units for fit in fits.values())
    fits = {name: in_units(fit, units, name) for name, fit in fits.items()}
    abouts = [fit.about for fit in fits.values()]
    sizes = [trees.group(fit.tree, "posterior").sizes for fit in fits.values()]
    shape = {dim: min(each[dim] for each in sizes) for dim in trees.SAMPLE_DIMS}
    members = [_shuffled(fit.tree, shape, rng) for fit in fits.values()]
    draws = [trees.group(tree, "posterior")[list(PARAMETERS)] for tree in members]
    posterior = xr.concat(draws, pd.Index(list(fits), name=DIM, dtype=object), combine_attrs="drop")
    own = [*_shared_months(fits), *_dependence(fits)]
    theirs = [
        replace(note, text=f"For {name}: {note.text}", fields={**note.fields, DIM: name})
        for name, fit in fits.items()
        for note in fit.notes
    ]
    centres: dict[str, dict[str, float]] = {}
    for about in abouts:
        for part, values in about.centres.items():
            centres.setdefault(part, {}).update(values)
    floors = {about.floor for about in abouts}
    description = Description(
        family="gev",
        method="exact" if all(about.exact for about in abouts) else "importance",
        direction=abouts[0].direction,
        block=abouts[0].block,
        season=_months(abouts),
        quantity=_first(about.quantity for about in abouts),
        units=units,
        station=_first(about.station for about in abouts),
        gevs=(GEVPlace("y"),),
        centres=centres,
        floor=floors.pop() if len(floors) == 1 else None,
        no_laplace="a combination of populations has none of its own: check each one's fit",
        source=tuple(dict.fromkeys(line for about in abouts for line in about.source)),
        notes=(*own, *theirs),
        screened=True,
        populations=tuple(fits),
    )
    tree = storage.build({"posterior": posterior.transpose(..., DIM)}, description)
    tree[GROUP] = xr.DataTree(children={f"part_{i}": each for i, each in enumerate(members)})
    return tree, own


def _first(values: Any) -> Any:
    return next(filter(None, values), None)


def _require_alike(fits: Mapping[str, GEVFit]) -> None:
    if len(fits) < 2:
        raise InputError("give at least two populations, as a dict of their fits by name")
    for name, fit in fits.items():
        if not fit.about.family or fit.varies_over or fit.about.populations:
            raise InputError(f"{name} must be one record's own fit, as from fit_gev or fit_peaks")
        if fit.about.block == "month" and fit.about.season:
            raise InputError(f"a month lies in only one season: leave {option('block')} out")
    for field, plural in (("direction", "directions"), ("block", "blocks")):
        stated = {name: getattr(fit.about, field) for name, fit in fits.items()}
        stated = {name: value for name, value in stated.items() if value not in (None, "block")}
        if len(set(stated.values())) > 1:
            each = listing(f"{value} for {name}" for name, value in stated.items())
            raise InputError(f"the populations have different {plural}: {each}")


def _shuffled(tree: xr.DataTree, shape: Mapping[str, int], rng: np.random.Generator) -> xr.DataTree:
    """Fits with one seed have draws that go together, and independent populations' must not."""
    order = rng.permutation(trees.group(tree, "posterior").sizes["draw"])[: shape["draw"]]
    labels = {dim: np.arange(size) for dim, size in shape.items()}
    return tree.map_over_datasets(
        lambda group: (
            group.isel(chain=labels["chain"], draw=order).assign_coords(labels)
            if "draw" in group.dims
            else group
        )
    )


def _months(abouts: Sequence[Description]) -> tuple[int, ...]:
    """Return the months that the populations cover, in order; or none for the whole year."""
    months = {month for about in abouts for month in about.season or range(1, 13)}
    if len(months) == 12:
        return ()
    first = min(month for month in months if (month - 2) % 12 + 1 not in months)
    return tuple(sorted(months, key=lambda month: (month - first) % 12))


def _shared_months(fits: Mapping[str, GEVFit]) -> list[Note]:
    notes = []
    for (one, first), (other, second) in combinations(fits.items(), 2):
        seasons = first.about.season, second.about.season
        shared = set(seasons[0] or range(1, 13)) & set(seasons[1] or range(1, 13))
        if shared and any(seasons):
            text = (
                f"{one} and {other} share the months {listing(sorted(shared), 12)}. An event that "
                "is in both counts twice, and makes the levels too extreme."
            )
            notes.append(noted("shared_months", text, months=sorted(shared)))
    return notes


def _dependence(fits: Mapping[str, GEVFit]) -> list[Note]:
    """Test the assumption that one population's extreme says nothing of another's."""
    from scipy.stats import spearmanr  # slow to import

    notes = []
    table = _by_year(fits)
    for one, other in combinations(fits, 2):
        # Changes from year to year, since a trend that both share is no dependence.
        pair = table[[one, other]].dropna().diff()[1::2]
        if len(pair) >= _FEWEST_YEARS and pair.std().all():
            test = spearmanr(pair)
            if test.pvalue < _DEPENDENT:
                effect = "too extreme" if test.statistic > 0 else "too mild"
                text = (
                    f"The extremes of {one} and {other} are dependent, with a rank correlation of "
                    f"{test.statistic:.2f}. They are taken as independent, so the levels, and the "
                    f"common ones most, are {effect}."
                )
                notes.append(noted("dependent_populations", text, correlation=test.statistic))
    return notes


def combine_populations(fits: Mapping[str, xr.DataTree], random_seed: Any = 0) -> xr.DataTree:
    """Return the annual extreme of several independent kinds of event, each with its own fit.

    A year stays under a level only if every population does, so their distribution functions
    multiply, draw by draw. Each event must belong to one population, and each fit needs every year.

    Parameters
    ----------
    fits : dict
        By name, results of `fit_gev`, `fit_peaks` or `fit_largest`. Their covariates may differ.
    random_seed : int or numpy.random.Generator
        Of the pairing of their draws.

    Returns
    -------
    xarray.DataTree
        For `return_level`, `predictive_level`, `probability_ratio`, `report` and their kin. Its
        posterior has each population's mu, tau and xi along the dimension `population`.

    Warns
    -----
    BayesevWarning
        If the seasons overlap, or the populations' annual extremes are dependent.

    Examples
    --------
    >>> halves = {"early": range(1, 7), "late": range(7, 13)}
    >>> fits = {k: bev.fit_peaks(daily, 3.5, months=m, random_seed=1) for k, m in halves.items()}
    >>> round(float(bev.return_level(bev.combine_populations(fits), 10).median()))
    8
    """
    tree, notes = combine(find_each_gev(fits, "populations"), np.random.default_rng(random_seed))
    warn(notes)
    return tree
