"""From the values of a series to its months, and from those to its years, on arrays.

Time runs along the first axis, and each cell along the others is judged by its own values.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.description import Direction
from bayesev.core.errors import InputError, either, option
from bayesev.core.formatting import counted, listing, plain
from bayesev.data.missing_codes import find_code
from bayesev.data.time import steps
from bayesev.data.time.timeline import DAY, MONTH, Timeline, read_duration, spoken

MIN_COVERAGE = 0.9
_BORROWED = 4  # years of the other months' variance that steady each month's own
_NOISE = 6.0  # the variance of a month's log weight by chance, times the years that it was seen
_EVEN_SHARE = 0.05  # of the weight, spread over all months: no record rules a month out
# The record can say nothing of a month with under both this share of the best month's time, and so
# many years of data.
_SELDOM_SEEN = 0.25
_FEWEST_YEARS = 3.5
_SKIPPING = 1.7  # usual steps: a longer one is no late reading


@dataclass(frozen=True)
class Blocking:
    """Which part of each year counts, and how much of it must have data."""

    start_month: int = 1
    months: Any = None
    min_coverage: float = MIN_COVERAGE
    direction: Direction = Direction.MAXIMA
    duration: Any = None  # of a running sum or mean, whose extremes are taken
    statistic: str | None = None
    fill_gaps: bool = False  # short ones, within a duration

    @property
    def seconds(self) -> float:
        return read_duration(self.duration, option("duration"))

    def changed(self, direction: Direction, **asked: Any) -> "Blocking":
        """Return a copy with the options that are not None.

        A season and a start month replace each other.
        """
        options = {name: value for name, value in asked.items() if value is not None}
        if options.keys() & {"start_month", "months"}:
            options = {"start_month": 1, "months": None} | options
        if not options and direction == self.direction:
            return self
        return replace(self, direction=direction, **options)

    def years_of(self, times: Timeline) -> tuple[Array, Array]:
        """Return the year of each time's block, and a mask of the times that lie in the season."""
        season = self.season
        first_month = int(season[0]) if season[-1] < season[0] else 1
        return times.years(first_month), np.isin(times.months % 12 + 1, season)

    def keeps(self, covered: Array) -> Array:
        """Mask the years that count as whole."""
        return covered >= self.min_coverage - 1e-9

    def shares(self, extremes: Array, covered: Array) -> Array:
        """Return the share by which each year counts: 1 if it is whole, and 0 with no extreme."""
        return np.where(np.isnan(extremes), 0.0, np.where(self.keeps(covered), 1.0, covered))

    def named(self, quantity: Any) -> Any:
        """Return the quantity's name with its duration, as in "3-day sum of rain"."""
        if self.duration is None:
            return quantity
        what = f"{spoken(self.seconds, adjective=True)} {self.statistic}"
        return what if quantity is None else f"{what} of {quantity}"

    @property
    def part_of_year(self) -> tuple[int, ...]:
        """The months of a season, or none for a whole year."""
        return tuple(self.season.tolist()) if len(self.season) < 12 else ()

    @property
    def season(self) -> Array:
        """Return the months that count, in order."""
        if not 0 <= self.min_coverage <= 1:
            raise InputError(f"min_coverage is a share from 0 to 1, not {self.min_coverage}")
        months = self.months
        if isinstance(months, set | frozenset):  # it starts after its longest break
            months = sorted(months)
            months = (
                np.roll(months, -np.argmax((months - np.roll(months, 1)) % 12)) if months else []
            )
        season = np.ravel(self.start_month if months is None else months)
        known = season.dtype.kind in "iuf" and len(season) and np.isin(season, range(1, 13)).all()
        if not known or np.any(np.diff((season - season[0]) % 12) <= 0):
            raise InputError(
                "months are numbered 1 to 12, and a season lists them in order: "
                + either("[12, 1, 2]", "12,1,2")
            )
        is_within_a_year = months is not None and season[0] <= season[-1]
        if self.start_month != 1 and (is_within_a_year or self.start_month != season[0]):
            raise InputError(
                "a season starts at its own first month, and is named by the year of its last: "
                f"leave {option('start_month')} out"
            )
        if months is None:
            season = (season + np.arange(12) - 1) % 12 + 1
        return season.astype(int)

    def __post_init__(self) -> None:
        if isinstance(self.months, Iterable) and not isinstance(self.months, set | frozenset):
            object.__setattr__(self, "months", list(self.months))
        if self.fill_gaps and self.duration is None:
            raise InputError(f"{option('fill_gaps')} is for the windows of a {option('duration')}")
        if self.statistic not in ([None] if self.duration is None else ["sum", "mean"]):
            raise InputError(
                f"{option('duration')} and {option('statistic')} go together: sum for a total, as "
                "of rain, or mean for a rate, as of a flow"
            )


@dataclass(frozen=True)
class Plan:
    """Where each time of a series goes. Slots are the season's months, year after year."""

    blocking: Blocking
    years: Array
    slots: Array  # in order of time, and -1 outside the season
    shares: Array  # of its month, that each value covers
    steps: Array
    has_closed_days: bool = False  # as weekends are, for a market

    @property
    def size(self) -> int:
        return len(self.years) * len(self.blocking.season)


def make_plan(times: Timeline, blocking: Blocking) -> Plan:
    """Assign each of some distinct, ordered times to a month of a year's season."""
    season = blocking.season
    if times.grain == "year" or times.year_count > 0.9 * len(times):
        raise steps.NoStepError("the series has about one value a year or fewer: fit it as it is")
    cover = steps.cover(times)
    place = np.full(12, -1)
    place[season - 1] = np.arange(len(season))
    place_in_season = place[cover.month % 12]
    for later in range(int(cover.share.max()) if cover.share.max() >= 2 else 0):
        if ((place[(cover.first + later) % 12] < 0) != (place_in_season < 0))[
            later < cover.share
        ].any():
            raise InputError(
                f"each value covers {cover.share.max():g} months, which {option('months')} cuts "
                "through: list whole seasons"
            )
    if (place_in_season < 0).all():
        raise InputError("the series has no values in the chosen months")
    years = cover.month // 12 + ((season[-1] < season[0]) & (cover.month % 12 >= season[0] - 1))
    first, last = years[place_in_season >= 0][[0, -1]]
    slots = np.where(place_in_season < 0, -1, (years - first) * len(season) + place_in_season)
    return Plan(
        blocking, np.arange(first, last + 1), slots, cover.share, cover.steps, cover.has_closed_days
    )


def refuse_codes(values: Array, name: str = "the series", times: Timeline | None = None) -> None:
    """Refuse a series that holds a plain code for missing data.

    A series has no GEV by which to test its values, so no other code can be told.
    """
    if (code := find_code(values)) is None:
        return
    rows = np.flatnonzero(values == code)
    where = f" {counted(len(rows), 'time')}" + (
        "" if times is None else f", first at {times.name(rows[0])}"
    )
    remedy = either(
        f"make it NaN, or read it with missing=[{plain(code)}]", f"give --missing={plain(code)}"
    )
    raise InputError(
        f"{name} has {plain(code)}{where}, which looks like a code for missing data: {remedy}"
    )


def by_month(values: Array, slots: Array, shares: Array, direction: Direction) -> Array:
    """Return each slot's extreme, in the direction of maxima, and its share that has data."""
    starts = np.flatnonzero(np.diff(slots, prepend=-1))
    present = ~np.isnan(values) * shares.reshape(-1, *[1] * (values.ndim - 1))
    extremes = direction.pick(np.fmax, np.fmin).reduceat(values, starts, axis=0)
    return np.stack(
        [direction.mirror(extremes.astype(float)), np.add.reduceat(present, starts, axis=0)]
    )


def of_years(values: Array, plan: Plan) -> tuple[Array, Array]:
    """Return what `by_year` does, for values at all the plan's times."""
    inside = plan.slots >= 0
    months = np.zeros((2, plan.size, *values.shape[1:]))
    slots = plan.slots[inside]
    months[0] = np.nan
    monthly = by_month(values[inside], slots, plan.shares[inside], plan.blocking.direction)
    months[:, slots[np.diff(slots, prepend=-1) > 0]] = monthly
    return by_year(months[0], months[1], plan)


def plan_for_rates(times: Timeline, plan: Plan) -> Plan:
    """Return a plan for counting events, in which days between readings are not observed."""
    if plan.has_closed_days:
        return plan
    step = max(np.quantile(np.diff(times.seconds), 0.1, method="lower"), DAY) / MONTH
    return replace(plan, shares=np.where(plan.shares > _SKIPPING * step, step, plan.shares))


def require_season(plan: Plan) -> None:
    """Refuse a series that lacks some months, since nothing shows what they hold."""
    if not (rare := seldom_seen(np.ones(len(plan.slots), bool), plan)).any():
        return
    season = plan.blocking.season
    seen = np.roll(season, -int(rare.argmax()))[~np.roll(rare, -int(rare.argmax()))]
    months = either(f"months={seen.tolist()}", f"--months {','.join(map(str, seen))}")
    raise InputError(
        f"the series has little or nothing in the months {listing(season[rare], 12)}, so it cannot "
        f"give levels for them: name its season, with {months}"
    )


def seldom_seen(present: Array, plan: Plan) -> Array:
    """Mask the season's months that have little data, given the times that are present."""
    inside = present & (plan.slots >= 0)
    months = len(plan.blocking.season)
    seen = np.bincount(plan.slots[inside] % months, plan.shares[inside], months)
    return _is_seldom(seen) & (plan.shares.max() < 2)


def _is_seldom(seen: Array) -> Array:
    """`seen` has the years of data in each month, along its first axis."""
    return seen < np.minimum(_SELDOM_SEEN * seen.max(axis=0), _FEWEST_YEARS)


def by_year(extremes: Array, shares: Array, plan: Plan) -> tuple[Array, Array]:
    """Return each year's extreme, and how much of the chance of one had data."""
    shape = len(plan.years), -1, *extremes.shape[1:]
    extremes = extremes.reshape(shape)
    shares = shares.reshape(shape)
    annual = np.fmax.reduce(extremes, axis=1)
    if plan.shares.max() >= 2:
        return annual, np.minimum(shares.mean(axis=1), 1)
    if (shares > 1 - 1e-9).all():
        return annual, np.ones(annual.shape)
    covered = np.minimum((shares * _season_weights(extremes, shares)).sum(axis=1), 1)
    if annual.ndim == 1:
        return annual, covered
    # A cell that lacks some months has no extremes of a year. One series would be refused.
    return annual, np.where(_is_seldom(shares.sum(axis=0)).any(axis=0), 0, covered)


@np.errstate(all="ignore")
def _season_weights(extremes: Array, shares: Array) -> Array:
    """Return the chance that a year's extreme falls in each month.

    Each month's extreme is taken as Gumbel, so even a few years give its rate over a high level.
    The log rates shrink towards each other by as much of their spread as chance would give.
    """
    is_used = (shares > 0) & (shares >= shares.max(axis=0) / 2) & np.isfinite(extremes)
    years = is_used.sum(axis=0)
    # One great storm must not claim the year for its month.
    annual = np.sort(np.fmax.reduce(extremes, axis=1), axis=0)
    upper_quartile = 3 * np.sum(~np.isnan(annual), axis=0, keepdims=True) // 4
    extremes = np.minimum(extremes, np.take_along_axis(annual, upper_quartile, axis=0))
    is_known = years > 0
    means = np.where(is_used, extremes, 0).sum(axis=0) / years
    squares = np.where(is_used, (extremes - means) ** 2, 0).sum(axis=0)
    pooled = squares.sum(axis=0) / np.maximum(years - 1, 0).sum(axis=0)
    deviations = np.sqrt((squares + _BORROWED * pooled) / (years - 1 + _BORROWED))
    level = np.fmax.reduce(means + 1.5 * deviations, axis=0)
    logs = np.nan_to_num((means - level) / (deviations * np.sqrt(6) / np.pi)).clip(-20, 0)
    logs = np.where(is_known, logs - (logs * is_known).sum(axis=0) / is_known.sum(axis=0), 0)
    # The course of the seasons and the jumps between months each get 3/8 of the noise.
    course = (np.roll(logs, 1, axis=0) + 2 * logs + np.roll(logs, -1, axis=0)) / 4
    by_chance = 3 / 8 * np.where(is_known, _NOISE / years, 0).sum(axis=0)
    trusted = [
        np.nan_to_num(1 - by_chance / (part**2).sum(axis=0)).clip(0, 1) * part
        for part in (course, logs - course)
    ]
    rates = np.exp(trusted[0] + trusted[1])
    return _EVEN_SHARE / len(rates) + (1 - _EVEN_SHARE) * rates / rates.sum(axis=0)
