"""The parts of a page that ask whether the distribution, the prior or the season matters."""

import calendar

import numpy as np
import pandas as pd

from bayesev import plots
from bayesev.analysis import alternatives
from bayesev.core.errors import InputError
from bayesev.core.formatting import estimate, listing, number
from bayesev.gev.cautions import SHOWN, dated_events
from bayesev.gev.result import GEVFit
from bayesev.gev.sampled.alternatives import FAMILIES
from bayesev.reporting import levels
from bayesev.reporting.page import Item, Options, Picture, with_units

_MOST_VALUES = 2000  # beyond it, the comparison would take longer than the rest of the page
# A distribution predicts worse if it loses by so many standard errors, and by so much in all.
_ERRORS = 2.0
_LOSS = 4.0


def of_distributions(fit: GEVFit, options: Options) -> list[Item]:
    """Return the text and the table that set other distributions beside the GEV."""
    if len(fit.observations) > _MOST_VALUES:
        return []
    try:
        table = alternatives.compare_distributions(
            fit, options.main_period, options.at, ci_prob=options.ci_prob
        ).dropna()
    except InputError:
        return []
    if fit.about.floor == -np.inf:  # the logarithms of degrees mean nothing
        table = table.drop("log_pearson3", errors="ignore")
    if "gev" not in table.index or fit.prior.fixed is not None:
        return []
    loss = table["elpd"].max() - table["elpd"]
    is_worse = (loss > _ERRORS * table["elpd_diff_se"]) & (loss > _LOSS)
    credible = table["level"][~is_worse]
    own = table.loc["gev"]
    matters = not credible.between(own["lower"], own["upper"]).all()
    width = own["upper"] - own["lower"]
    units = fit.about.units
    span = with_units(f"{number(credible.min(), width)} to {number(credible.max(), width)}", units)
    name = f"{options.main_period:g}-{fit.about.block} level"
    text = (
        f"{'Yes' if matters else 'Less than the length of the record does'}. The distributions "
        f"that the record cannot tell from the best put the {name}{levels.where(options)} at "
        f"{span}, which {'reaches outside' if matters else 'lies within'} the GEV's own interval."
    )
    if fit.about.kind != "blocks":
        text += f" These are all fitted to the annual {fit.about.direction} alone."
    cells = {
        f"{name} ({options.share} interval)": [
            estimate(*ends) for ends in table[["lower", "level", "upper"]].to_numpy()
        ],
        "Loss of fit": [
            f"{lost:.1f} ± {error:.1f}" if lost else "best"
            for lost, error in zip(loss, table["elpd_diff_se"])
        ],
        "Predicts worse?": np.where(is_worse, "yes", "no"),
    }
    titles = pd.Index([FAMILIES[key].title for key in table.index], name="Distribution")
    legend = (
        "The loss of fit is how much worse a distribution predicts each year from the others than "
        "the best one does, as a log density with its standard error."
    )
    return [text, pd.DataFrame(cells, titles), legend]


def of_priors(fit: GEVFit, options: Options) -> list[Item]:
    if not fit.about.exact or fit.averaged or fit.about.region:
        return []
    table = alternatives.compare_priors(fit, options.main_period, options.ci_prob)
    ends = table["return_level"].dropna()
    medians, far_ends = (
        " to ".join(number(pick(ends[end]), np.ptp(ends.iloc[0])) for pick in (min, max))
        for end in ("median", fit.about.direction.pick("upper", "lower"))
    )
    return [
        f"Under {len(ends)} priors on the GEV's shape, the best estimate runs from "
        f"{with_units(medians, fit.about.units)}, and the far end of its interval from {far_ends}."
    ]


def by_season(fit: GEVFit) -> list[Item]:
    if (events := dated_events(fit.observations, fit.about.terms)) is None:
        return []
    months, counts = np.unique(events.months[:SHOWN], return_counts=True)
    among = [f"{count} in {calendar.month_name[month]}" for month, count in zip(months, counts)]
    text = (
        f"The commonest month is {calendar.month_name[int(np.bincount(events.months).argmax())]}. "
        f"Of the {SHOWN} most extreme events, there are {listing(among, 12)}."
    )
    caption = "Each extreme in its own month."
    return [text, Picture(lambda: plots.record.draw_by_month(fit, events), caption)]
