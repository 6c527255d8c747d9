"""The page of many sites, or of one gauge's durations."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesev.extremes import risk
from bayesev.extremes.region import summary
from bayesev.extremes.region.fields import XI_SPREAD
from bayesev.extremes.result import GEVFit
from bayesev.report.page import Item, Options, Page, Picture, title_of, triple, with_units
from bayesev.results import tree as trees
from bayesev.results.notes import gathered
from bayesev.utils.arrays import quantiles, tails
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import counted, estimate, number, percent

_MOST_ROWS, _TERMINAL_ROWS = 500, 30
_DEPTH_PERIODS = (2, 5, 10, 25, 50, 100)
_WHOLE_STEPS = (
    "Totals are over whole steps of the series. One that may start at any moment is larger: the "
    "wettest 24 hours hold about an eighth more than the wettest calendar day."
)


def _cells(rows: pd.DataFrame, key: str) -> list[str]:
    """Write each row's median and interval of one quantity."""
    return [estimate(*ends) for ends in rows[[key + end for end in summary.ENDS]].to_numpy()]


def compose(fit: GEVFit, options: Options) -> Page:
    """Make the page of a region, or of a gauge's intensity-duration-frequency (IDF) curves."""
    region = summary.require_region(fit)
    about = fit.about
    if (depths := region.dim == "duration") and options.has_default_periods:
        options = replace(options, periods=_DEPTH_PERIODS)
    periods = np.unique(risk.read_periods(options.periods))
    main = options.main_period
    numbers = summary.table(fit, periods, options.ci_prob)
    rows = numbers.dropna(subset="xi_pooled")
    key = f"level_{main:.10g}"
    if asked := fit.question_of_floor(
        trees.flat(risk.return_level(fit, main))[None], (1 - options.ci_prob) / 2
    ):
        raise InputError(asked)
    posterior = trees.group(fit.tree, "posterior")
    shape = {
        k: quantiles(posterior[k].values, tails(options.ci_prob)) for k in ("xi_mean", "xi_spread")
    }
    pooled = pd.Series(_cells(rows, f"{key}_pooled"), rows.index)
    low = rows[f"{key}_pooled"].idxmin()
    high = rows[f"{key}_pooled"].idxmax()
    widths = [rows[f"{key}_{k}_upper"] - rows[f"{key}_{k}_lower"] for k in ("pooled", "alone")]
    what, place = ("depth", "over") if depths else ("level", "at")
    ends = [f"{with_units(pooled[name], about.units)} {place} {name}" for name in (low, high)]
    answer = [
        f"The {main:g}-year {what} runs from {ends[0]} to {ends[1]}.",
        f"These are posterior medians and {options.share} intervals for "
        f"{counted(len(rows), region.dim)}, whose shapes are pooled. An interval is typically "
        f"{percent((widths[0] / widths[1]).median())} as wide as that of its {region.dim} alone.",
        f"As their extremes come together, they are worth {region.independent_sites:.1f} "
        f"independent records. Their shape xi has a mean of {estimate(*shape['xi_mean'])} and a "
        f"spread of {estimate(*shape['xi_spread'])}.",
    ]
    if depths:
        answer.append(_WHOLE_STEPS)
    if len(numbers) > len(rows):
        answer.append(f"Left out: {counted(len(numbers) - len(rows), region.dim)}, as noted below.")
    by_period = pd.DataFrame(
        {f"{t:g} years": _cells(rows, f"level_{t:.10g}_pooled") for t in periods}, rows.index
    ).rename_axis(region.dim.capitalize())
    beside = pd.DataFrame(
        {
            "Years": rows["years"],
            f"{main:g}-year {what}": pooled,
            "Alone": _cells(rows, f"{key}_alone"),
            "Shape xi": _cells(rows, "xi_pooled"),
            "xi alone": _cells(rows, "xi_alone"),
        }
    ).rename_axis(region.dim.capitalize())
    figures: dict[str, Any] = {
        "n": len(rows),
        "ci_prob": options.ci_prob,
        "dependence": region.dependence,
        "independent_sites": region.independent_sites,
        **{name: triple(ends) for name, ends in shape.items()},
        f"{region.dim}s": json.loads(numbers.to_json(orient="index")),
    }

    def sections() -> dict[str, list[Item]]:
        from bayesev.plots.region import draw_durations, draw_map, draw_shapes

        parts: dict[str, list[Item]] = {}
        if depths:
            shown = sorted({*periods[:: max(len(periods) // 3, 1)][:3], main})
            curves = Picture(
                lambda: draw_durations(fit, shown, options.ci_prob),
                f"Depth by duration and return period, with {options.share} intervals.",
            )
            units = f" ({about.units})" if about.units else ""
            medians = {}
            for period in periods:
                columns = [f"level_{period:.10g}_pooled{end}" for end in summary.ENDS]
                medians[f"{period:g}"] = [
                    number(median, upper - lower)
                    for lower, median, upper in rows[columns].to_numpy()
                ]
            parts["Depth, duration and frequency"] = [
                f"The best estimate of each depth{units}, by its return period in years.",
                pd.DataFrame(medians, by_period.index),
                curves,
            ]
            parts[f"With their {options.share} intervals"] = [by_period]
        if {"lon", "lat"} <= set(rows):
            apart = [note.fields["site"] for note in about.notes if note.code == "does_not_belong"]
            caption = "Pooled medians."
            if apart:
                caption += " Rings mark sites that do not belong."
            parts["Map"] = [Picture(lambda: draw_map(rows, main, apart, about.units), caption)]
        caption = f"Each {region.dim}'s shape with its {options.share} interval, alone and pooled."
        cut = [f"The table shows the first {_MOST_ROWS}."] if len(rows) > _MOST_ROWS else []
        parts["What pooling changes"] = [
            Picture(lambda: draw_shapes(rows), caption),
            *cut,
            beside.iloc[:_MOST_ROWS, :3],
            beside.iloc[:_MOST_ROWS, 3:],
        ]
        if len(site_notes := numbers["notes"][numbers["notes"] != ""].head(_MOST_ROWS)):
            parts[f"Notes by {region.dim}"] = [
                [f"{name}: {text}" for name, text in site_notes.items()]
            ]
        return parts | {"Method": [[*about.source, *_method(region.dim, region.dependence)]]}

    brief = by_period.iloc[:, sorted({0, len(periods) // 2, len(periods) - 1})]
    if not depths:
        brief = beside.iloc[:_TERMINAL_ROWS, :3].astype(object)
        if rest := len(beside) - len(brief):
            brief.loc[f"and {rest:,} more"] = ["", "see --csv", ""]
    subject = "Depth, duration and frequency" if depths else "Pooled return levels"
    title = options.title or title_of(subject, about)
    return Page(
        title, answer, gathered(about.notes), brief, figures, sections, numbers, about.units
    )


def _method(dim: str, dependence: float) -> list[str]:
    """List the assumptions of pooling."""
    return [
        f"Each {dim}'s annual extremes follow a generalized extreme value (GEV) distribution of "
        "their own. "
        f"The shapes are normal about one mean, with a spread whose prior is "
        f"half-normal({XI_SPREAD}).",
        f"The errors in the shape at two {dim}s have a correlation of {dependence:.2f}. That part "
        "of the error does not average out, and stays in every interval.",
        "The fits alone take the reference prior.",
    ]
