"""The return levels of one place, as sentences, tables and figures."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesev import plots
from bayesev.analysis import levels
from bayesev.core import tree as trees
from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.description import Direction
from bayesev.core.errors import InputError
from bayesev.core.formatting import (
    chance,
    estimate,
    interval,
    listing,
    months_in_words,
    number,
    per_unit_of,
    percentages,
    plain,
)
from bayesev.gev import risk
from bayesev.gev.result import GEVFit
from bayesev.reporting.page import (
    PREDICTIVE,
    Item,
    Options,
    Picture,
    Section,
    finite,
    title_of,
    triple,
    with_units,
)

DESIGN_LIVES = (10, 25, 50, 100)
_DRAWS_WITH_A_TREND = 2500  # in each chain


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

    def _answer(self, basis: str) -> list[str]:
        """Return the opening sentences. `basis` describes the data, and can follow "from"."""
        about = self.fit.about
        options = self.options
        main = self.options.main_period
        season = f" for {months_in_words(about.season)}" if about.season else ""
        best = with_units(estimate(*self.ends[main]), about.units)
        return [
            f"The {main:g}-{about.block} level{_nickname(self.fit, main)}{season}"
            f"{where(options)} is {best}. "
            f"Design by {with_units(self._rounded(main), about.units)}, the predictive level.",
            f"Any one {'such season' if about.season else about.block} "
            f"{about.direction.pick('exceeds', 'falls under')} that level with a chance of 1 in "
            f"{main:g}, once the uncertainty of the fit is allowed for; hydrologists call it the "
            "expected-probability level. The other figures are the best estimate (the posterior "
            f"median) and its {options.share} interval, from {basis}.",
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
            "Predictive (expected probability)",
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
            [*self.fit.notes, *self.fit.far_from_record(self.options.at)],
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


def design_life(fit: GEVFit, options: Options) -> list[Item]:
    """Tabulate the levels that are passed with given chances over each design life."""
    chances = np.array([0.5, 0.1, 0.05])
    first = levels.covariates_ahead(fit, 1, options.at)
    rows = {}
    # A trend gives each draw a GEV for every year, and the table's few digits need fewer draws.
    some = fit.with_at_most(_DRAWS_WITH_A_TREND) if any(map(np.ndim, first.values())) else fit
    for years in DESIGN_LIVES:
        maximum = risk.predictive_maximum(
            some, years, levels.covariates_ahead(fit, years, options.at)
        )
        ends = maximum.ppf(fit.about.direction.pick(1 - chances, chances))
        rows[years] = [
            plain(level) if level == fit.about.floor else number(level, 3 * np.ptp(ends[:2]))
            for level in ends
        ]
    table = pd.DataFrame.from_dict(
        rows, "index", columns=[f"{each:.0%} chance" for each in chances]
    )
    text = (
        f"The level that {fit.about.direction.pick('is passed', 'the values fall under')} at least "
        "once in a design life, with a given chance. The uncertainty of the fit is averaged in."
    )
    if running := [
        f"{name} = {plain(np.round(value[0], 6))}"
        for name, value in first.items()
        if np.ndim(value)
    ]:
        text += f" The life starts at {listing(running)}, and the trend goes on through it."
        text += " Nothing in the record shows that it will, so doubt the longer lives."
    if held := climate({k: value for k, value in first.items() if not np.ndim(value)}):
        text += f" It is taken to stay at {held}: any further change there is not counted."
    if fit.about.units:
        text += f" Levels are in {fit.about.units}."
    return [text, table.rename_axis(f"Life ({fit.about.block}s)")]


_WHAT = {"location": "the location", "scale": "the scale", "proportional": "every level"}


def climate(at: Mapping[str, float]) -> str:
    """Write covariates' values, as in "year = 2024 and soi = 0.5"."""

    def short(value: Any) -> str:
        if not isinstance(value, Real):  # a Bambi model's category
            return str(value)
        exact = float(value)
        return plain(round(exact, 3) if abs(exact) > 0.1 else float(f"{exact:.3g}"))

    return " and ".join(f"{name} = {short(value)}" for name, value in at.items())


def where(options: Options) -> str:
    """Return " at" the covariates that were asked for, or nothing."""
    return f" at {climate(options.at)}" if options.at else ""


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
    numbers: dict[str, Any] = {"at": options.at} if options.at else {}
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
