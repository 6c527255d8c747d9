"""The parts of a page that are about places on a map."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesev import plots
from bayesev.analysis.regions import frequency_curves
from bayesev.core import tree as trees
from bayesev.core.arrays import quantiles, tails
from bayesev.core.formatting import estimate, number
from bayesev.gev.result import NETWORK
from bayesev.io.places import source_of
from bayesev.reporting.levels import where
from bayesev.reporting.page import PREDICTIVE, Chart, Charts, Item, Picture, Section, chart
from bayesev.reporting.region import pooling
from bayesev.reporting.region.subject import MOST_ROWS, Subject

_SHOWN_PERIODS = 2, 10, 100, 1000  # of the default ones, in the page's table
_MOST_GAUGES = 40  # in a table; the picture shows more
_FIELDS = {
    "mu": "Location",
    "log_mu": "Log of the location",
    "log_tau": "Log of the scale",
    "log_tau_over_mu": "Log of scale over location",
    "xi": "Shape xi",
}


def brief(subject: Subject) -> pd.DataFrame:
    main = {
        f"{subject.options.main_period:g}-year level": subject.estimates(
            f"{subject.main_level}_pooled"
        ),
        "Predictive": subject.to_design_by(subject.main_level),
    }
    if not subject.is_gauged:
        return subject.table(main)
    years = subject.rows["years"].to_numpy()[:MOST_ROWS]
    alone = subject.estimates(f"{subject.main_level}_alone")
    return subject.table({"Years": years, **main, "Alone": alone})


def sections(subject: Subject) -> list[Section]:
    """Return the sections with the maps, the tables of levels and the frequency curves."""
    options = subject.options
    periods = _SHOWN_PERIODS if options.has_default_periods else subject.periods
    levels = subject.by_period(subject.pooled, periods=periods)
    predictive = subject.by_period(subject.to_design_by, periods=periods)
    evidence = [
        Section("Maps", lambda: _maps(subject), by_scenario=True),
        Section("What the descriptors do", _effects(subject)),
        Section("The places", _descriptors(subject)),
        Section("The gauges", _gauges(subject)),
        Section("The region's check of itself", lambda: pooling.section(subject)),
    ]
    tables = [
        Section(f"Return levels{where(options)}", subject.on_the_page(levels), by_scenario=True),
        Section(
            "Predictive levels",
            [PREDICTIVE, *subject.on_the_page(predictive)],
            by_scenario=True,
        ),
    ]
    if subject.is_gauged:
        return [*evidence, *tables, Section("Frequency curves", [_curves(subject)])]
    return [*evidence, *tables] if subject.is_grid else [*tables, *evidence]


def _maps(subject: Subject) -> list[Item]:
    """Return the maps of the main level and of its uncertainty, if the places can be mapped."""
    fit = subject.fit
    options = subject.options
    if not plots.region.can_map(subject.figures):
        return []
    level, *others = plots.region.layers_of(
        fit, subject.figures, options.main_period, options.ci_prob
    ).items()
    caption = f"The best estimates{where(options)}."
    if plots.region.sites_apart(fit):
        caption += " Rings mark sites that do not belong."
    if not subject.is_gauged:
        caption += " Crosses mark the gauges."
    others.append(("shape xi", subject.figures["xi_pooled"]))
    return [
        Picture(lambda: plots.region.draw_maps(fit, dict([level])), caption),
        Picture(
            lambda: plots.region.draw_maps(fit, dict(others), named=False),
            "How uncertain that level is, and the best estimates of the shape and of any trend.",
        ),
    ]


def _effects(subject: Subject) -> list[Item]:
    effects = trees.group(subject.fit.tree, "posterior").get("descriptor_effect")
    if effects is None:
        return []
    ends = quantiles(trees.flat(effects), tails(subject.options.ci_prob), 0)
    columns = {
        _FIELDS[field]: [estimate(*each) for each in np.transpose(ends[:, i])]
        for i, field in enumerate(effects["field"].values)
        if field in _FIELDS
    }
    text = "The change in each of the GEV's parameters for one unit of a descriptor."
    return [text, pd.DataFrame(columns, pd.Index(effects["descriptor"].values, name="Descriptor"))]


def _curves(subject: Subject) -> Charts:
    options = subject.options
    units = subject.fit.about.units

    def each() -> Iterator[Chart]:
        curves = frequency_curves(subject.fit, options.at, options.ci_prob)
        return (chart(name, *curve) for name, curve in zip(subject.names, curves))

    caption = (
        f"Each site's pooled level{f' ({units})' if units else ''} against the return period in "
        f"years, with its {options.share} interval. The dots are the site's own record"
    )
    moved = f", moved to what it would have been{where(options)}" if options.at else ""
    return Charts(each, f"{caption}{moved}.")


def _descriptors(subject: Subject) -> list[Item]:
    """Tabulate what was given of each ungauged place, beside the gauges' range."""
    network = subject.fit.tree.children.get(NETWORK)
    if network is None or "place_descriptors" not in network or subject.is_grid:
        return []
    places = network["place_descriptors"].to_pandas().loc[subject.rows.index][:MOST_ROWS]
    gauges = network["gauge_descriptors"].to_pandas()
    columns = {}
    for name in places:
        as_given = np.asarray if source_of(name) == name else np.exp
        span = " to ".join(map(number, as_given([gauges[name].min(), gauges[name].max()])))
        columns[source_of(name)] = [*map(number, as_given(places[name])), span]
    table = pd.DataFrame(columns, subject.names[:MOST_ROWS].insert(len(places), "The gauges"))
    return ["The predictions rest on these descriptors.", table]


def _gauges(subject: Subject) -> list[Item | None]:
    """Show the gauges behind a prediction, and how well each was predicted from the rest."""
    network = subject.fit.tree.children.get(NETWORK)
    if network is None or "own_median" not in network:
        return []
    rows = network.to_dataset()[["own_median", "left_out_median"]].to_dataframe()
    table = rows.map(number).set_axis(["Its own record", "Predicted from the rest"], axis=1)
    caption = f"The median extreme at each of the {len(rows):,} gauges, and what the rest predict."
    picture = Picture(
        lambda: plots.region.draw_left_out(rows, [], subject.fit.about.units), caption
    )
    return [picture, table.rename_axis("Gauge") if len(rows) <= _MOST_GAUGES else None]
