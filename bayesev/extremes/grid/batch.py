"""Screen and fit a batch of a grid's cells. A cell's status is its gravest note."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from bayesev.data import codes
from bayesev.data.extraction import MAX_SPAN, MIN_DISTINCT, merge_lowest
from bayesev.data.floors import has_floor_of_0, is_temperature, with_floor
from bayesev.data.observations import Observations, exactly
from bayesev.extremes import law
from bayesev.extremes.exact import cells, table
from bayesev.extremes.exact import draws as drawing
from bayesev.extremes.grid.cellwise import OF_EVENT, Regression, fit_cell
from bayesev.extremes.priors import ShapePrior
from bayesev.extremes.screening import bounds, outliers, ties, trend
from bayesev.extremes.screening.suspects import Suspects
from bayesev.results.direction import Direction
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError

# By their numbers, which files hold and so must stay. The names are the codes of `fit_gev`'s notes.
STATUSES = (
    *("good", "empty", "constant", "too_few_distinct_values", "infinite_value", "irregular"),
    *("does_not_fit", "suspect_values", "ties_censored", "no_mle", "trend", "outlying_value"),
    *("suspects_kept", "suspects_dropped", "at_prior_bound", "under_zero"),
    *("under_threshold", "reaches_floor"),
)
TOO_SHORT = ("empty", "constant", "too_few_distinct_values")
# Gravest first. A cell with one of the first kind has no results.
WITHOUT_RESULTS = (
    *TOO_SHORT,
    "infinite_value",
    "suspect_values",
    "irregular",
    "does_not_fit",
    "reaches_floor",
)
_CAVEATS = (
    *(
        "suspects_kept",
        "suspects_dropped",
        "outlying_value",
        "at_prior_bound",
        "under_zero",
        "under_threshold",
        "trend",
    ),
    *("ties_censored", "no_mle"),
)
COMPARISONS = ("probability_ratio", "intensity_change", "percent_change")
_SUSPECT_CODES = {"refuse": "suspect_values", "keep": "suspects_kept", "drop": "suspects_dropped"}
_FAR_QUANTILE = 0.48  # from the median; beyond it the small lattice has too few points

type Flags = dict[str, Array]


@dataclass(frozen=True)
class Task:
    """What to work out for every cell. `censor` is in the direction of maxima."""

    prior: ShapePrior
    censor: float
    direction: Direction
    suspects: Suspects
    years: Array | None  # of the blocks
    variates: Array  # of the return periods
    quantiles: Array
    regression: Regression
    floor: float | None
    units: str | None
    used: Array  # a mask of the blocks

    @cached_property
    def columns(self) -> dict[str, slice]:
        """Where each result lies in a row of the output, which dask needs to be one array."""
        sizes = dict.fromkeys(law.PARAMETERS, len(self.quantiles))
        sizes["return_level"] = len(self.variates) * len(self.quantiles)
        for part, names in self.regression.terms.items():
            sizes[f"{part}_slope"] = len(names) * len(self.quantiles)
        if self.regression.versus is not None:
            sizes |= dict.fromkeys(
                COMPARISONS[: 2 if is_temperature(self.units) else 3], sizes["return_level"]
            )
        if self.regression.event is not None:
            sizes |= dict.fromkeys(OF_EVENT, len(self.quantiles))
        steady = () if self.regression.terms else ("mu_mle", "tau_mle", "xi_mle", "tv_distance")
        singles = (*steady, "trend", "trend_p", "n", "status")
        sizes |= dict.fromkeys(singles, 1)
        return {
            name: slice(end - size, end)
            for (name, size), end in zip(sizes.items(), accumulate(sizes.values()))
        }

    @property
    def width(self) -> int:
        return max(place.stop for place in self.columns.values())

    def __call__(self, values: Array) -> Array:
        flags = {name: np.zeros(len(values), bool) for name in STATUSES}
        # One memory layout means one compiled kernel, and so the same rounding for every chunk.
        series = merge_lowest(self.direction.mirror(np.ascontiguousarray(values, float)))
        flags["infinite_value"] = np.isinf(values).any(axis=1)
        series = np.where(self.used, series, np.nan)
        floors = self._floors(series)
        sampled = (self.direction.mirror(series) <= floors[:, None]).any(axis=1) | bool(
            self.regression.terms
        )
        series = self._without_suspects(series, flags, ~sampled)
        found = {"n": (series == series).sum(axis=1)}
        in_order = trend.in_time_order(np.maximum(series, self.censor), self.years)
        rho, found["trend_p"] = trend.trend_tests(in_order)
        found["trend"], flags["trend"] = (
            self.direction.mirror(rho),
            (found["trend_p"] < trend.LEVEL) & ~sampled,
        )

        out = np.full((len(values), self.width), np.nan)
        if len(rows := np.flatnonzero(~sampled & ~_any(flags, WITHOUT_RESULTS))):
            fitted = self._fit(np.sort(series[rows], axis=1), rows, flags)
            for name, column in self._summaries(fitted).items():
                out[rows, self.columns[name]] = column.reshape(len(rows), -1)
            levels = out[:, self.columns["return_level"]]
            np.maximum(levels, floors[:, None], out=levels)
        for i in np.flatnonzero(sampled & ~_any(flags, WITHOUT_RESULTS)):
            results, statuses = self._sample(series[i], floors[i])
            for name in results.keys() & self.columns.keys():
                out[i, self.columns[name]] = results[name].ravel()
            for name in set(statuses) & set(STATUSES):
                flags[name][i] = name != "does_not_fit" or "suspects_kept" not in statuses
        if self.floor is None and not is_temperature(self.units):
            positive = ~(self.direction.mirror(series) < 0).any(axis=1)
            flags["under_zero"] = positive & (out[:, self.columns["return_level"]] < 0).any(axis=1)
        for name in ("trend", "trend_p"):
            out[:, self.columns[name]] = found[name][:, None]
        return self._with_status(out, flags, found["n"])

    def _with_status(self, out: Array, flags: Flags, counts: Array) -> Array:
        out[_any(flags, WITHOUT_RESULTS)] = np.nan
        ranked = (*WITHOUT_RESULTS, *_CAVEATS)
        status = np.select([flags[name] for name in ranked], list(map(STATUSES.index, ranked)))
        out[:, self.columns["n"]] = counts[:, None]
        out[:, self.columns["status"]] = status[:, None]
        return out

    def _floors(self, series: Array) -> Array:
        if self.floor is not None:
            return np.full(len(series), self.floor)
        return np.where(
            has_floor_of_0(self.direction.mirror(series), self.direction, self.units), 0.0, -np.inf
        )

    def _sample(self, series: Array, floor: float) -> tuple[dict[str, Array], list[str]]:
        present, covariates = series == series, self.regression.covariates
        cell = exactly(series, direction=self.direction, years=self.years, covariates=covariates)
        try:
            cell = (cell if present.all() else cell.take(present)).censored_below(self.censor)
            cell = cell if floor == -np.inf else with_floor(cell, floor)
        except InputError:
            return {}, ["suspect_values"]
        if floor > -np.inf and np.count_nonzero(np.diff(cell.points)) < MIN_DISTINCT - 1:
            return {}, ["too_few_distinct_values"]
        fine = np.abs(self.quantiles - 0.5).max() >= _FAR_QUANTILE
        event = np.nan if self.regression.event is None else series[self.regression.event]
        return fit_cell(
            cell,
            self.regression,
            self.prior,
            self.suspects,
            self.variates,
            self.quantiles,
            fine,
            event,
        )

    def _without_suspects(self, series: Array, flags: Flags, steady: Array) -> Array:
        points = self._flag_spread(series, flags)
        wide = outliers.wide_gaps(points, (points == points).sum(axis=1), self.direction)
        doubted = wide.any(axis=1)
        if self.censor > -np.inf:
            doubted |= codes.is_code(self.direction.mirror(np.fmin.reduce(series, axis=1)))
        for i in np.flatnonzero(steady & doubted & ~_any(flags, WITHOUT_RESULTS)):
            present = np.flatnonzero(series[i] == series[i])
            cell = exactly(series[i, present], direction=self.direction)
            series[i, present[self._dropped(cell.censored_below(self.censor), i, flags)]] = np.nan
        if flags["suspects_dropped"].any():
            self._flag_spread(series := merge_lowest(series), flags)
        return series

    def _dropped(self, cell: Observations, i: int | np.integer, flags: Flags) -> Array:
        rows = np.zeros(len(cell), bool)
        for outlier in outliers.find_outliers(cell):
            flags[_SUSPECT_CODES[self.suspects] if outlier.suspect else "outlying_value"][i] = True
            rows |= outlier.rows & (outlier.suspect and self.suspects == "drop")
        return rows

    def _flag_spread(self, series: Array, flags: Flags) -> Array:
        """What `require_spread` refuses. Returns the exact values in order."""
        points = np.sort(np.where(series >= self.censor, series, np.nan), axis=1)
        lowest, highest = (
            pick.reduce(series, axis=1, initial=np.nan) for pick in (np.fmin, np.fmax)
        )
        distinct = (points[:, 1:] > points[:, :-1]).sum(axis=1) + (highest >= self.censor)
        distinct += (lowest < self.censor) & (points[:, :1] > self.censor).any(axis=1)
        flags["empty"] = np.isnan(lowest)
        usable = ~flags["infinite_value"]
        flags["constant"] = usable & (lowest == highest)
        flags["too_few_distinct_values"] = usable & (distinct < MIN_DISTINCT)
        with np.errstate(invalid="ignore"):
            span = highest / 2 - np.maximum(lowest, self.censor) / 2
        flags["irregular"] = ~((span > 1 / MAX_SPAN) & (span < MAX_SPAN))
        return points

    @property
    def _options(self) -> tuple[ShapePrior, tuple[float, float], tuple[int, int]]:
        far = np.abs(self.quantiles - 0.5).max() >= _FAR_QUANTILE
        return self.prior, bounds.margins(self.prior), cells.LARGE if far else cells.SMALL

    def _fit(self, ordered: Array, rows: Array, flags: Flags) -> cells.Cells:
        options = self._options
        fitted = cells.fit_cells(ordered, np.full(len(rows), self.censor), *options)
        if (tied := fitted.outcome == table.TIED).any():
            points = np.sort(np.where(ordered >= self.censor, ordered, np.nan)[tied], axis=1)
            again = cells.fit_cells(ordered[tied], ties.tie_level(points), *options)
            for whole, part in zip(fitted, again):
                whole[tied] = part
        flags["ties_censored"][rows] = tied
        return self._flagged(fitted, rows, flags)

    def _flagged(self, fitted: cells.Cells, rows: Array, flags: Flags) -> cells.Cells:
        own = bounds.bound_codes(self.prior, fitted.shares[:, 0], 1 - fitted.shares[:, 1]) | {
            "irregular": fitted.outcome != table.WHOLE,
            "no_mle": np.isnan(fitted.distance),
        }
        for name, applies in own.items():
            flags[name][rows] = applies
        # A kept suspect often bends xi to -1, and its keeper has asked for the numbers.
        flags["does_not_fit"] &= ~flags["suspects_kept"]
        return fitted

    def _summaries(self, fitted: cells.Cells) -> dict[str, Array]:
        mirror, draws = self.direction.mirror, fitted.draws
        places = np.round(self.quantiles * draws.shape[2] - 0.5).astype(int)

        def summary(values: Array) -> Array:
            return np.sort(values, axis=1)[:, places]

        # On the unit interval, so that only the quantiles need to be taken back to their units.
        origin, span = fitted.origin[:, None], fitted.span[:, None]
        mu, tau = drawing.in_units(
            mirror(summary(mirror(draws[:, drawing.MU]))),
            summary(draws[:, drawing.LOG_TAU]),
            origin,
            span,
        )
        with np.errstate(over="ignore"):
            levels = [
                mirror(origin) + span * summary(mirror(cells.levels(draws, u)))
                for u in self.variates
            ]
        return {
            "mu": mirror(mu),
            "tau": tau,
            "xi": draws[:, drawing.XI, places],  # the lattice is in order along xi
            "return_level": np.stack(levels, axis=1),
            "mu_mle": mirror(fitted.origin + fitted.span * fitted.estimate[:, 0]),
            "tau_mle": fitted.span * fitted.estimate[:, 1],
            "xi_mle": fitted.estimate[:, 2],
            "tv_distance": fitted.distance,
        }


def _any(flags: Flags, names: tuple[str, ...]) -> Array:
    return np.any([flags[name] for name in names], axis=0)
