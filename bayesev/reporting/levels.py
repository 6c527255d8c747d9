"""The return levels of one place, as sentences, tables and figures."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from bayesev import plots
from bayesev.analysis.refits import REJECTIONS
from bayesev.core import tree as trees
from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.description import Direction
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import (
    chance,
    counted,
    estimate,
    interval,
    listing,
    months_in_words,
    number,
    per_unit_of,
    percentages,
    plain,
)
from bayesev.data.scenario import Climate
from bayesev.gev import risk
from bayesev.gev.result import GEVFit
from bayesev.gev.screening.trend import LEVEL, role_of_trend
from bayesev.reporting.page import (
    PREDICTIVE,
    Options,
    Picture,
    Section,
    finite,
    title_of,
    triple,
    with_units,
)

DESIGN_LIVES = (10, 25, 50, 100)
_CHANCES = np.array([0.5, 0.1, 0.05])
_DRAWS_WITH_A_TREND = 1000  # in each chain


@dataclass(frozen=True)
class Levels:
    fit: GEVFit
    options: Options
    ends: dict[float, Array]  # by period: the lower end, the median and the upper end
    to_design_by: dict[float, float]

    @classmethod
    def of(cls, fit: GEVFit, options: Options) -> Self:
        periods = np.unique(risk.checked_periods(options.periods))
        probabilities = tails(options.ci_prob)
        draws = trees.flat(risk.checked_level(fit, periods, options.at))
        if asked := fit.question_of_floor(draws[None], probabilities[0]):
            raise InputError(asked)
        ends = quantiles(draws, probabilities, axis=0).T
        to_design_by = risk.predictive_level(fit, periods, options.at).to_numpy()
        return cls(fit, options, dict(zip(periods, ends)), dict(zip(periods, to_design_by)))

    def _rounded(self, period: float) -> str:
        return number(self.to_design_by[period], np.ptp(self.ends[period]))

    def headline(self) -> str:
        """Return the sentence with the main level."""
        about = self.fit.about
        main = self.options.main_period
        season = f" for {months_in_words(about.season)}" if about.season else ""
        return (
            f"The {main:g}-{about.block} level{_nickname(self.fit, main)}{season}"
            f"{where(self.options)} is {with_units(estimate(*self.ends[main]), about.units)}."
        )

    def _answer(self, basis: str) -> list[str]:
        """Return the opening sentences. `basis` describes the data, and can follow "from"."""
        about = self.fit.about
        main = self.options.main_period
        design = f"Design by {with_units(self._rounded(main), about.units)}, the predictive level."
        if any(note.code in REJECTIONS for note in self.fit.notes):
            design = "Do not design by it: the record rejects this model, as the warning explains."
        return [
            f"{self.headline()} {design}",
            f"Any one {'such season' if about.season else about.block} "
            f"{about.direction.pick('exceeds', 'falls under')} such a level with a chance of 1 in "
            f"{main:g}. The first figures are the best estimate (the posterior median) and its "
            f"{self.options.share} interval, from {basis}.",
        ]

    def table(self) -> pd.DataFrame:
        """Return the levels, rounded for reading."""
        about = self.fit.about
        rows = {
            f"{period:,.10g}": [
                f"{100 / period:.3g}%",
                number(median, upper - lower),
                interval(lower, upper),
                self._rounded(period),
            ]
            for period, (lower, median, upper) in self.ends.items()
        }
        columns = [
            "Annual chance" if about.block == "year" else f"Chance in a {about.block}",
            f"Level ({about.units})" if about.units else "Level",
            f"{self.options.share} interval",
            "Predictive",
        ]
        table = pd.DataFrame.from_dict(rows, "index", columns=columns)
        return table.rename_axis(f"Period ({about.block}s)")

    def section(self, basis: str, curve: Picture, figures: Mapping[str, Any]) -> Section:
        """Return the section that opens a report on these levels, with any further `figures`."""
        about = self.fit.about
        table = self.table()
        by_period = {f"{t:.10g}": triple(ends) for t, ends in self.ends.items()}
        predictive = {f"{t:.10g}": finite(level) for t, level in self.to_design_by.items()}
        numbers = pd.DataFrame(by_period).T.rename_axis("period")
        return Section(
            f"Return levels{where(self.options)}",
            [table, PREDICTIVE, curve],
            self._answer(basis),
            [*self.fit.notes, *self.options.at.notes, *self.fit.far_from_record(self.options.at)],
            {
                "station": about.station,
                "quantity": about.quantity,
                "units": about.units,
                "ci_prob": self.options.ci_prob,
                "return_levels": by_period,
                "predictive_levels": predictive,
                **slope_figures(self.fit, self.options),
                "source": list(about.source),
                **figures,
            },
            by_scenario=True,
            title=title_of(
                "Return levels", replace(about, quantity=figures.get("quantity", about.quantity))
            ),
            table=table,
            numbers=numbers.assign(
                annual_chance=1 / np.array(list(self.ends)), predictive=pd.Series(predictive)
            ),
            units=about.units,
        )


def _nickname(fit: GEVFit, period: float) -> str:
    """Return a low flow's usual name, such as 7Q10, in brackets; or nothing."""
    days = re.match(r"(\d+)-day mean", fit.about.quantity or "")
    low = fit.about.direction is Direction.MINIMA and fit.measure.is_flow
    return f" ({days[1]}Q{period:g})" if days and low else ""


def design_life(fit: GEVFit, options: Options) -> Section:
    """Tabulate the levels that are passed with given chances over each design life."""
    heading = "Over a design life"
    if options.is_attribution:
        return Section(heading)
    now = options.at
    per_year = (len(fit.about.season) or 12) if fit.about.block == "month" else 1
    lives = {years: fit.scenario.life(now, years, per_year) for years in DESIGN_LIVES}
    # A trend gives each draw a GEV for every year, and the table's few digits need fewer draws.
    some = fit.with_at_most(_DRAWS_WITH_A_TREND) if now else fit
    probabilities = fit.about.direction.pick(1 - _CHANCES, _CHANCES)
    found = {
        years: risk.predictive_maximum(some, years, climate).ppf(probabilities)
        for years, climate in lives.items()
        if climate is not None
    }
    figures = {
        str(years): {f"{each:g}": finite(level) for each, level in zip(_CHANCES, ends)}
        for years, ends in found.items()
    }
    request = (
        f"A life of {min(set(lives) - set(found), default=0)} years or more needs the future of "
        f"{listing(now)}. Give its value for each of those years with the covariates, and name the "
        "year after which the life begins."
    )
    if not found:
        return Section(heading, [request], figures={"design_life": figures})
    rows = {
        years: [plain(x) if x == fit.about.floor else number(x, 3 * np.ptp(ends[:2])) for x in ends]
        for years, ends in found.items()
    }
    table = pd.DataFrame.from_dict(rows, "index", columns=[f"{p:.0%} chance" for p in _CHANCES])
    text = (
        f"The level{f' in {fit.about.units}' if fit.about.units else ''} that "
        f"{fit.about.direction.pick('is passed', 'the values fall under')} at least once in a "
        "design life, with a given chance. The uncertainty of the fit is averaged in."
    )
    if now:
        text += (
            f" The life begins after {now.label}, and each of its years has its own climate. The "
            f"effect of {listing(now)} is taken to go on as fitted, which no record can show."
        )
    table = table.rename_axis(f"Life ({fit.about.block}s)")
    items = [text, table, request if len(found) < len(lives) else None]
    return Section(heading, items, figures={"design_life": figures}, by_scenario=True)


_WHAT = {"location": "the location", "scale": "the scale", "proportional": "every level"}


def where(options: Options) -> str:
    """Name the climate that was asked for, after a space; or return nothing."""
    at = options.at if isinstance(options.at, Climate) else Climate(options.at or {})
    return f" {at.phrase}" if at else ""


def slopes(fit: GEVFit, options: Options, kind: str = "slope") -> pd.DataFrame:
    """Return each slope's median and interval, and the probability that it is positive.

    The `kind` of a region's own slopes is "slope_mean".
    """
    rows = {}
    for part, names in {} if fit.about.populations else fit.about.sloped.items():
        draws = trees.flat(trees.group(fit.tree, "posterior")[f"{part}_{kind}"])
        for name, values in zip(names, draws.T):
            rows[part, name] = [*quantiles(values, tails(options.ci_prob)), np.mean(values > 0)]
    return pd.DataFrame(list(rows.values()), list(rows), ["lower", "median", "upper", "positive"])


def slope_figures(fit: GEVFit, options: Options, kind: str = "slope") -> dict[str, Any]:
    """Return what covariates add to the JSON."""
    numbers: dict[str, Any] = {"at": options.at.for_json()} if options.at else {}
    for (part, name), row in slopes(fit, options, kind).iterrows():
        numbers.setdefault(f"{part}_{kind}", {})[name] = row.iloc[:3].to_dict()
    return numbers


def slope_sentences(fit: GEVFit, options: Options, kind: str = "slope") -> list[str]:
    """Return a sentence on each slope."""
    lines = []
    for (part, name), row in slopes(fit, options, kind).iterrows():
        if part == "location":
            size = with_units(estimate(*row.iloc[:3]), fit.about.units)
        else:
            size = percentages(*100 * np.expm1(row.iloc[:3]))
        subject = _WHAT[part].capitalize() if kind == "slope" else f"On average, {_WHAT[part]}"
        lines.append(
            f"{subject} changes by {size} {per_unit_of(name)}; the chance that it rises is "
            f"{chance(row['positive'])}."
        )
    offsets = fit.about.centres.get("offset", ())
    return lines + [f"Every level is taken to move one for one with {name}." for name in offsets]


def over_time(fit: GEVFit, period: float, options: Options) -> Picture:
    """Return the picture of the levels at each year's covariates."""
    periods = sorted({2.0, period})
    caption = "Return levels at each year's own covariates, with the record."
    return Picture(lambda: plots.gev.draw_levels_over_time(fit, periods, options.ci_prob), caption)


def design_advice(noun: str, trending: int, total: int, has_a_zero: bool) -> str:
    """Say what to design by at many places, of which so many have a trend that the fit ignores."""
    if not trending:
        return "Design by the predictive levels."
    if bdtrc(trending - 1, total, LEVEL) > LEVEL:  # as many as chance would give
        return (
            f"Design by the predictive levels, but for the {counted(trending, noun)} with a trend."
        )
    return (
        f"Do not design by these levels: {trending:,} of {counted(total, noun)} have a trend that "
        f"the fit ignores. Fit again with {option(role_of_trend(has_a_zero), 'year')}, which gives "
        "today's levels."
    )
