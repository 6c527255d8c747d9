"""What is asked of every cell of a grid, and the results and statuses of a batch of cells."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.description import Direction
from bayesev.core.lattices import around, smoothed
from bayesev.data.censoring import has_floor_of_0
from bayesev.data.extraction import censoring_level, pick_side
from bayesev.data.grid_blocks import Shapes
from bayesev.data.record import Metadata, Record
from bayesev.data.scenario import Climate
from bayesev.gev.exact import cells, table
from bayesev.gev.exact import draws as drawing
from bayesev.gev.law import PARAMETERS, Law, period_variate
from bayesev.gev.options import FitOptions, picked
from bayesev.gev.posterior import Model
from bayesev.gev.priors import ShapePrior
from bayesev.gev.regression import with_slopes
from bayesev.gev.risk import of_draws
from bayesev.gev.screening import ties, trend

# By their numbers, which files hold and so must stay. The names are the codes of `fit_gev`'s notes.
MEANINGS = {
    "good": "a good fit",
    "empty": "no data",
    "constant": "constant values",
    "too_few_distinct_values": "too few values",
    "infinite_value": "an infinite value",
    "irregular": "no usable posterior",
    "does_not_fit": "the GEV does not fit",
    "suspect_values": "implausible values",
    "ties_censored": "tied values censored",
    "no_mle": "no maximum likelihood",
    "trend": "an ignored trend",
    "outlying_value": "one value far out",
    "suspects_kept": "implausible values kept",
    "suspects_dropped": "implausible values dropped",
    "at_prior_bound": "at the prior's bound",
    "under_zero": "an interval under 0",
    "under_threshold": "a level under the threshold",
    "reaches_floor": "events at the floor",
    "bunched_peaks": "peaks not independent",
    "fewer_events": "fewer events used",
    "unusual_shape": "an unusual tail",
    "offset_slope": "the values do not follow the offset",
}
STATUSES = tuple(MEANINGS)
TOO_SHORT = ("empty", "constant", "too_few_distinct_values")
# Both lists have the gravest first.
WITHOUT_RESULTS = (
    *TOO_SHORT,
    "infinite_value",
    "suspect_values",
    "irregular",
    "does_not_fit",
    "reaches_floor",
)
_CAVEATS = (
    "offset_slope",
    *("suspects_kept", "suspects_dropped", "outlying_value", "at_prior_bound", "under_zero"),
    *("under_threshold", "trend", "unusual_shape", "bunched_peaks", "fewer_events"),
    *("ties_censored", "no_mle"),
)


class Flags(dict[str, Array]):
    """For each status, a mask of the cells of a batch to which it applies."""

    def __init__(self, cells: int) -> None:
        super().__init__({name: np.zeros(cells, bool) for name in STATUSES})

    @property
    def without_results(self) -> Array:
        return np.any([self[name] for name in WITHOUT_RESULTS], axis=0)

    def gravest(self) -> Array:
        ranked = (*WITHOUT_RESULTS, *_CAVEATS)
        return np.select([self[name] for name in ranked], list(map(STATUSES.index, ranked)))


_FAR_QUANTILE = 0.48  # from the median; beyond it the small lattice has too few points

COUNTS = "n", "n_censored", "independent_share"
OF_PEAKS = "threshold", "years_observed", "window_days"  # coordinates of the results


@dataclass(frozen=True)
class Climates:
    """The covariates that all cells share, and the values of them that are asked about."""

    source: Sequence[str] = ()  # sentences on how they were read
    by_block: Mapping[str, Array] = field(default_factory=dict)
    at: Climate = field(default_factory=Climate)
    versus: Climate | None = None
    event_year: int | None = None


@dataclass(frozen=True)
class Task:
    model: Model
    climates: Climates
    periods: Array
    quantiles: Array
    options: FitOptions  # with which `prepare` takes a cell's record
    axis: Record  # a row of 0 for each block, or each year in which events were looked for
    used: Array  # a mask of those rows
    finds_peaks: bool = False  # in each cell's series, so that their threshold is a result

    @property
    def direction(self) -> Direction:
        return self.axis.direction

    @property
    def units(self) -> str | None:
        return self.axis.units

    @property
    def of_events(self) -> Metadata:
        """What is known of a cell's series, or of its peaks."""
        return Metadata(units=self.units, column_units=self.axis.metadata.column_units)

    @cached_property
    def years(self) -> Array | None:
        return None if self.axis.times is None else self.axis.times.years()

    @cached_property
    def censor(self) -> float:
        """The censoring level that all the cells share, in the direction of maxima."""
        level = pick_side(
            self.direction, self.options["censor_below"], self.options["censor_above"]
        )
        return -np.inf if level == "auto" else censoring_level(level, self.direction)

    @cached_property
    def may_persist(self) -> bool:
        """Whether persistence is allowed for. The members of an ensemble share their years."""
        return (
            self.options["persistence"]
            and self.years is not None
            and pd.Index(self.years).is_unique
        )

    @cached_property
    def is_plain(self) -> bool:
        """Whether the compiled batch can screen and fit annual extremes under these options."""
        asks_for_more = (
            picked(self.options, ("cap", "resolution")) or self.options["censor_below"] == "auto"
        )
        return not (self.model.terms or asks_for_more)

    @cached_property
    def shapes(self) -> Shapes:
        """Of each of a cell's results."""
        one = {"quantile": len(self.quantiles)}
        by_period = {"period": len(self.periods)} | one
        shapes = dict.fromkeys(PARAMETERS, one) | {"return_level": by_period}
        shapes["predictive_level"] = {"period": len(self.periods)}
        for part, names in with_slopes(self.model.terms).items():
            shapes[f"{part}_slope"] = {f"{part}_covariate": len(names)} | one
        if self.climates.versus is not None:
            shapes |= dict.fromkeys(("probability_ratio", "intensity_change"), by_period)
            shapes |= (
                {}
                if self.axis.metadata.measure.has_arbitrary_zero
                else {"percent_change": by_period}
            )
        if self.climates.event_year is not None:
            shapes |= dict.fromkeys(("event_period", "event_ratio", "event_change"), one)
        stationary = () if self.model.terms else ("mu_mle", "tau_mle", "xi_mle", "tv_distance")
        shapes |= {name: {} for name in OF_PEAKS if self.finds_peaks}
        return shapes | {name: {} for name in (*stationary, "trend", "trend_p", *COUNTS, "status")}

    @cached_property
    def wants_far_tails(self) -> bool:
        return bool(np.abs(self.quantiles - 0.5).max() >= _FAR_QUANTILE)

    @property
    def kernel_options(self) -> tuple[ShapePrior, tuple[float, float], tuple[int, int]]:
        prior = self.model.prior
        return prior, ties.margins(prior), cells.LARGE if self.wants_far_tails else cells.SMALL

    def event_among(self, annual: Array) -> float:
        """Return a cell's extreme of the event's year, or NaN if there is no event."""
        year = self.climates.event_year
        return np.nan if year is None else annual[self.years == year][0]

    def floors(self, values: Array) -> Array:
        """Return each cell's floor, or -inf, given its values in the direction of maxima."""
        if self.options["floor"] is not None:
            return np.full(len(values), self.options["floor"])
        shown = self.direction.mirror(values)
        return np.where(
            has_floor_of_0(shown, self.direction, self.axis.metadata.measure), 0.0, -np.inf
        )


class Batch:
    """The results of some cells, as they are filled in. What is never filled in stays NaN."""

    def __init__(self, task: Task, size: int) -> None:
        self.task = task
        self.flags = Flags(size)
        self.results = {
            name: np.full((size, *shape.values()), np.nan) for name, shape in task.shapes.items()
        }

    def test_trends(self, annual: Array, stationary: Array) -> None:
        """`annual` has each cell's extremes. Only a stationary fit is wrong to ignore a trend."""
        correlations, p_values = trend.trend_tests(
            *trend.in_time_order(annual, self.task.years), self.task.may_persist
        )
        self.results["trend"] = self.task.direction.mirror(correlations[1])
        self.results["trend_p"] = p_values[1]
        self.flags["trend"] = (p_values[0] < trend.LEVEL) & stationary

    def add_exact(self, rows: Array, fitted: cells.Cells, floors: Array) -> None:
        """Store the results of the compiled fit of these cells."""
        task = self.task
        codes = ties.bound_codes(task.model.prior, fitted.shares[:, 0], 1 - fitted.shares[:, 1])
        codes |= {"irregular": fitted.outcome != table.WHOLE, "no_mle": np.isnan(fitted.distance)}
        for name, applies in codes.items():
            self.flags[name][rows] |= applies
        summaries = _summaries(fitted, task)
        summaries["return_level"] = np.maximum(summaries["return_level"], floors[:, None, None])
        summaries["predictive_level"] = np.maximum(summaries["predictive_level"], floors[:, None])
        for name, values in summaries.items():
            self.results[name][rows] = values

    def add_codes(self, cell: int, codes: Iterable[str]) -> None:
        """Flag those of the codes of a cell's notes that are statuses."""
        for name in set(codes) & set(STATUSES):
            self.flags[name][cell] = True

    def finished(self, values: Array) -> dict[str, Array]:
        """Return the results, given the annual extremes in the direction of maxima."""
        task = self.task
        flags = self.flags
        # A kept suspect often bends xi to -1, and its keeper has asked for the numbers.
        flags["does_not_fit"] &= ~flags["suspects_kept"]
        if task.options["floor"] is None and not task.axis.metadata.measure.is_temperature:
            is_positive = ~(task.direction.mirror(values) < 0).any(axis=1)
            flags["under_zero"] = is_positive & (self.results["return_level"] < 0).any(axis=(1, 2))
        counts = np.where(
            np.isnan(self.results["n"]), np.sum(~np.isnan(values), axis=1), self.results["n"]
        )
        without_results = flags.without_results
        for array in self.results.values():
            array[without_results] = np.nan
        return self.results | {"n": counts, "status": flags.gravest()}


def _summaries(fitted: cells.Cells, task: Task) -> dict[str, Array]:
    """Return the quantiles of the compiled fit's draws, in the user's units and direction."""
    mirror = task.direction.mirror
    draws = fitted.draws
    places = (around(task.quantiles) * draws.shape[2]).astype(int)
    middles = (task.quantiles * draws.shape[2]).astype(int)

    def quantiles(values: Array) -> Array:
        return smoothed(np.sort(mirror(values), axis=1)[:, places])

    # The draws are of values on the unit interval. Only their quantiles need the user's units.
    origin = fitted.origin[:, None]
    span = fitted.span[:, None]
    log_tau = smoothed(np.sort(draws[:, drawing.LOG_TAU], axis=1)[:, places])
    mu, tau = drawing.in_units(mirror(quantiles(draws[:, drawing.MU])), log_tau, origin, span)
    with np.errstate(over="ignore"):
        levels = [
            mirror(origin) + span * quantiles(cells.levels(draws, variate))
            for variate in period_variate(task.periods)
        ]
        predictive = [
            of_draws(
                Law(cell[drawing.MU], np.exp(cell[drawing.LOG_TAU]), cell[drawing.XI]), task.periods
            )
            for cell in draws
        ]
    return {
        "predictive_level": mirror(origin + span * np.reshape(predictive, (len(draws), -1))),
        "mu": mirror(mu),
        "tau": tau,
        "xi": draws[:, drawing.XI, middles],  # the lattice is in order along xi
        "return_level": np.stack(levels, axis=1),
        "mu_mle": mirror(fitted.origin + fitted.span * fitted.estimate[:, 0]),
        "tau_mle": fitted.span * fitted.estimate[:, 1],
        "xi_mle": fitted.estimate[:, 2],
        "tv_distance": fitted.distance,
    }
