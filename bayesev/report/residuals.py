"""The part of a page that checks a user's own GEV or GPD model by its residuals."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.api.lookup import find_rows
from bayesev.extremes.residuals import LEVEL, Rows
from bayesev.report import normality
from bayesev.report.page import Item, Options, Page, Picture
from bayesev.results.notes import Note, warning
from bayesev.results.storage import describe
from bayesev.utils.arrays import quantiles, tails
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import estimate

_FEWEST = 10
_MOST_COVARIATES = 4
_FAILS = 0.01  # for all the tests together


def rows_if_any(tree: xr.DataTree, model: Any, var_name: str | None) -> Rows | None:
    try:
        rows = find_rows(tree, model, var_name)
    except InputError:
        return None
    return rows if rows.data["y"].size >= _FEWEST else None


def added_to(page: Page, tree: xr.DataTree, rows: Rows, options: Options) -> Page:
    """Return the page with the residuals' verdict, and their pictures after its first part."""
    names = list(rows.covariates)[:_MOST_COVARIATES] or [rows.axis()[0]]
    along = {name: rows.along(rows.axis(name)[1]).p_value for name in names}
    shape = rows.distribution().p_value
    findings = {"do not follow the model's distribution": shape}
    findings |= {f"show a pattern along {name}": p for name, p in along.items()}
    text, least = min(findings.items(), key=lambda item: item[1])
    failed = least * len(findings) < _FAILS
    sentence = f"The residuals {text if least < LEVEL else 'show nothing against the model'}"
    sentence += (
        "." if failed or least >= LEVEL else f", though chance may explain it (p = {least:.2g})."
    )
    notes: list[Note] = []
    said_dependent = any(n.code in ("dependent_sites", "adjusted") for n in describe(tree).notes)
    if said_dependent and not rows.correlation:
        sentence += " Their bands take the values as independent, and so are too narrow here."
    elif failed:
        notes = [warning("does_not_fit", f"{sentence} The levels may be wrong.")]

    def sections() -> dict[str, list[Item]]:
        from bayesev.plots.residuals import draw_residuals

        caption = (
            "The residuals against the distribution that they should have, twice, and along {}. "
            "A right model leaves each of the last two bands in at most one record of 20."
        )
        pictures: list[Item] = [
            Picture(lambda name=name: draw_residuals(rows, name), caption.format(name))  # type: ignore[misc]
            for name in names
        ]
        first, *rest = page.sections().items()
        return dict(
            [first, ("Do the residuals agree with the model?", [sentence, *pictures]), *rest]
        )

    return replace(
        page,
        answer=[*page.answer, sentence],
        notes=[*page.notes, *notes],
        figures=page.figures | {"residuals": {"distribution_p": shape, "along_p": along}},
        sections=sections,
    )


def level_pictures(rows: Rows, options: Options) -> list[Item]:
    """Return the levels against time or, if there is none, against the first covariate."""
    from bayesev.plots.residuals import draw_levels

    periods, name = sorted({2.0, options.main_period}), rows.axis()[0]
    caption = f"The levels of each observed value against {name}, with the record."
    return [Picture(lambda: draw_levels(rows, periods, options.ci_prob), caption)]


def of_peaks(tree: xr.DataTree, rows: Rows, options: Options) -> Page:
    """Make the page of a GPD model, which has no yearly rate and so no return levels."""
    check, period = normality.run(tree, [], options), options.main_period
    ends = quantiles(rows.levels(period), tails(options.ci_prob), axis=0).T
    low, high = (estimate(*ends[pick(ends[:, 1])]) for pick in (np.argmin, np.argmax))
    answer = [
        f"The level that one peak in {period:g} passes "
        f"{f'runs from {low} to {high}' if rows.varies else f'is {low}'}.",
        f"These are posterior medians and {options.share} intervals, from {len(ends):,} peaks. "
        "The model has no yearly rate of them, and so no return periods in years.",
    ]
    numbers = pd.DataFrame(ends, columns=["lower", "median", "upper"]).assign(**rows.covariates)

    def sections() -> dict[str, list[Item]]:
        levels = level_pictures(rows, options) if rows.varies else []
        parts: dict[str, list[Item]] = {"Levels": levels} if levels else {}
        parts["Method"] = [normality.method(tree)]
        return parts | normality.last_part(tree, check)

    notes, title = [*normality.warnings(check), *describe(tree).notes], options.title or "Peaks"
    return Page(title, answer, notes, pd.DataFrame(), normality.figures(check), sections, numbers)
