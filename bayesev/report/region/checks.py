"""What a page says of the sites that were left out in turn, and of the normal stand-ins."""

from collections.abc import Mapping
from typing import Any

from bayesev.extremes.region.validation import VALIDATION
from bayesev.extremes.result import NETWORK
from bayesev.report.page import Item, Picture, with_units
from bayesev.report.region.subject import Subject
from bayesev.utils.formatting import number, percent


def scores(subject: Subject) -> Mapping[str, Any]:
    """Return the check's figures. Trees of format 2 have none."""
    group = subject.fit.tree.children.get(VALIDATION if subject.is_gauged else NETWORK)
    return {} if group is None else {str(k): float(v) for k, v in group.attrs.items()}


def sentences(subject: Subject) -> list[str]:
    found = scores(subject)
    if "median_rmse" not in found:
        return []
    if "factorial_error" in found and subject.fit.has_a_zero:
        error = f"a factor of {found['factorial_error']:.2f}"
    else:
        error = with_units(number(found["median_rmse"]), subject.fit.about.units)
    return [
        f"When each gauge is left out and predicted from the rest, its median extreme is typically "
        f"missed by {error}. The 95% intervals hold for {percent(found['coverage_2'])} of the "
        f"gauges' medians, and for {percent(found['coverage_100'])} of their 100-year levels."
    ]


def section(subject: Subject) -> list[Item]:
    from bayesev.plots.region import draw_left_out, sites_apart

    rows, items = subject.rows, list[Item]()
    if "stand_in_distance" not in rows:
        return items
    if "own_median" in rows:
        apart, units = sites_apart(subject.fit), subject.fit.about.units
        caption = "Each site's median extreme, which is its 2-year level."
        caption += " Those in orange do not belong." if apart else ""
        items.append(Picture(lambda: draw_left_out(rows, apart, units), caption))
    else:
        items.append(
            "When each site's shape is predicted from the rest, the 95% interval of its 100-year "
            f"level holds for {percent(scores(subject)['coverage_100'])} of the sites."
        )
    distances = rows["stand_in_distance"].to_numpy()
    items.append(
        "The sites learn from each other through normal approximations of their likelihoods. The "
        "total variation distance, from 0 to 1, says how far off those are: it is "
        f"{rows['stand_in_distance'].median():.2f} at the median site, and at most "
        f"{distances.max():.2f}, at {subject.names[distances.argmax()]}. Each site's own levels "
        "then come from its exact likelihood."
    )
    return items
