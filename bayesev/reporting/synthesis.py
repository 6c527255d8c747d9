"""The page of an attribution from several sources."""

import numpy as np
import pandas as pd

from bayesev import plots
from bayesev.analysis.synthesis import COMBINED, require_synthesis
from bayesev.core.arrays import Array
from bayesev.core.description import Description
from bayesev.core.formatting import counted, estimate
from bayesev.core.notes import Note
from bayesev.data.scenario import Climate
from bayesev.reporting.attribution import in_words
from bayesev.reporting.page import Item, Picture, Section, title_of, triple, with_units

_TITLES = {
    "observations": "All observations",
    "models": "All models",
    "synthesis": "Synthesis (World Weather Attribution)",
    "posterior": "Synthesis (Bayesian)",
}
_NO_ANSWER = (
    "Its recipe has no ratio where the event may be impossible in one of the climates, so the "
    "ratio is that of the Bayesian synthesis."
)
_METHOD = [
    "Each source has a generalized extreme value (GEV) distribution that moves with its own "
    "covariate. The event is equally rare in each, so a model's bias in magnitude does not count.",
    "World Weather Attribution's synthesis (Otto and others, 2024) averages the observed series, "
    "weights the models by their precision and their spread, and then weights the two. It averages "
    "their variances too, so more models never narrow its interval.",
    "The Bayesian synthesis takes the real change as one more member of the models' population, "
    "and updates that by the observed record. It cannot see an error that all the models share.",
]


def compose(table: pd.DataFrame) -> list[Section]:
    """Return the sections of a report on the table of `synthesize`."""
    require_synthesis(table)
    about = Description(**table.attrs["about"])
    question = table.attrs["question"]
    keys = [
        key for key in ("intensity_change", "percent_change", "probability_ratio") if key in table
    ]

    def ends(row: str, key: str) -> Array:
        return table.loc[row, [f"{key}_lower", key, f"{key}_upper"]].to_numpy(float)

    def words(row: str, key: str) -> str:
        figures = ends(row, key)
        return "no answer" if np.isnan(figures).any() else in_words(figures, "change" in key)

    def size(row: str) -> str:
        if "percent_change" in table:
            return f"{words(row, 'percent_change')} per cent"
        return with_units(words(row, "intensity_change"), about.units)

    change = question["change"]
    observed = len(table.attrs["observed"])
    other = Climate()
    other.changes = {table.attrs["covariate"]: change}
    climates = [f"in the climate of {question['year']}", other.phrase][:: 1 if change < 0 else -1]
    share = f"{100 * question['ci_prob']:g}%"
    is_bayesian = table.loc["synthesis", keys].isna().any()
    main = "posterior" if is_bayesian else "synthesis"
    models = len(table) - observed - len(COMBINED) - len(table.attrs.get("left_out", ()))
    answer = [
        f"A {question['period']:g}-year event is {words(main, 'probability_ratio')} times as "
        f"likely {climates[0]} as {climates[1]}, and its intensity changes by {size('synthesis')}.",
        f"That is World Weather Attribution's synthesis of "
        f"{observed} observed series, which give {size('observations')}, and "
        f"{counted(models, 'model')}, which give {size('models')}. The intervals are {share} ones.",
        _NO_ANSWER if is_bayesian else "",
    ]
    headings = {
        "intensity_change": "Change in intensity" + (f" ({about.units})" if about.units else ""),
        "percent_change": "Change in intensity (%)",
        "probability_ratio": "Probability ratio",
    }
    titles = _TITLES | {name: f"{name} (left out)" for name in table.attrs.get("left_out", ())}
    names = pd.Index([titles.get(name, name) for name in table.index], name="Source")
    shown = pd.DataFrame({headings[k]: [words(row, k) for row in table.index] for k in keys}, names)

    forest = Picture(
        lambda: plots.attribution.plot_synthesis(table),
        f"Best estimates and {share} intervals. An arrowhead runs on beyond the axis.",
    )
    sources = {row: {key: triple(ends(row, key)) for key in keys} for row in table.index}
    return [
        Section(
            "Each source, and their synthesis",
            [forest, shown],
            answer,
            [Note(**note) for note in table.attrs["notes"]],
            {
                **question,
                "units": about.units,
                "sources": sources,
                "checks": table.attrs["checks"],
                "ratio_from": main,
            },
            title=title_of("Attribution", about),
            table=shown,
            numbers=table,
            units=about.units,
        ),
        Section("Do the models agree with the observations?", _checks(table)),
        Section("Method", [_METHOD]),
    ]


def _checks(table: pd.DataFrame) -> list[Item]:
    scale = "Scale over location" if "percent_change" in table else "Scale"
    rows: dict[str, dict[str, str]] = {}
    for name, checks in table.attrs["checks"].items():
        row = rows[_TITLES.get(name, name)] = {}
        for key, heading in (("scale", scale), ("shape", "Shape")):
            row[heading] = estimate(*(checks[key][end] for end in ("lower", "median", "upper")))
            row[f"Agreement in {key}"] = checks[key].get("agreement", "")
    text = (
        "A model's agreement is good if its best estimate lies in the observations' 95% interval, "
        "reasonable if the two intervals overlap, and otherwise poor."
    )
    return [text, pd.DataFrame.from_dict(rows, "index").rename_axis("Source")]
