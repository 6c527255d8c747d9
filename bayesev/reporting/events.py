"""What the page of a GEV adds for peaks over a threshold, and for the r largest."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesev import plots
from bayesev.analysis import alternatives
from bayesev.core import tree as trees
from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.errors import InputError
from bayesev.core.formatting import estimate, number, plain
from bayesev.data.time.timeline import DAY
from bayesev.gev import events, risk
from bayesev.gev.result import GEVFit
from bayesev.reporting.page import Item, Options, Picture, Section, triple, with_units

_INTERVALS = (0.5, 1, 2, 5, 10, 100)


def basis(fit: GEVFit) -> str:
    """Describe the events that the answer comes from, to follow "from"."""
    data = fit.shown_record
    peaks = fit.about.peaks
    if peaks is None:
        blocks = round(data.blocks)
        word = data.direction.pick("largest", "lowest")
        return f"the {len(data):,} {word} events of {blocks:,} years"
    side = data.direction.pick("over", "under")
    time = f"in {peaks.years:.4g} observed years"
    if not fit.averaged:
        threshold = with_units(plain(_as_given(fit, peaks.threshold)), fit.about.units)
        return f"{_count(fit):,} peaks {side} {threshold} {time}"
    levels = trees.group(fit.tree, "thresholds")["threshold"].to_numpy()
    ends = " to ".join(number(level, np.ptp(levels)) for level in (levels.min(), levels.max()))
    return f"the peaks {time}, averaged over thresholds from {with_units(ends, fit.about.units)}"


def _count(fit: GEVFit) -> int:
    """Count the peaks."""
    return int(fit.shown_record.is_peak.sum())


def usable(fit: GEVFit, options: Options) -> Options:
    """Drop those of the default periods whose levels lie short of the threshold."""
    if fit.about.peaks is None or not options.has_default_periods:
        return options
    medians = np.median(trees.flat(risk.return_level(fit, options.periods, options.at)), axis=0)
    kept = np.array(options.periods)[~fit.short_of_threshold(medians, options.at)]
    return replace(options, periods=list(kept)) if len(kept) else options


def _by_recurrence(fit: GEVFit, options: Options) -> dict[float, Array]:
    """Return the quantiles of the level for each mean recurrence interval."""
    draws = trees.flat(risk.recurrence_levels(fit.law(options.at), _INTERVALS))
    ends = quantiles(draws, tails(options.ci_prob), axis=0).T
    return {
        t: row for t, row in zip(_INTERVALS, ends) if not fit.short_of_threshold(row[1], options.at)
    }


def figures(fit: GEVFit, options: Options) -> dict[str, Any]:
    """Return what a fit to peaks adds to the JSON."""
    if (peaks := fit.about.peaks) is None:
        return _figures_of_unused_peaks(fit)
    table = pd.DataFrame({"threshold": [peaks.threshold], "weight": 1.0, "peaks": _count(fit)})
    if "thresholds" in fit.tree.children:
        table = (
            trees.group(fit.tree, "thresholds")[["weight", "peaks"]].to_dataframe().reset_index()
        )
    return {
        "n": _count(fit),
        "n_censored": 0,
        "years": peaks.years,
        "threshold": _as_given(fit, peaks.threshold),
        "window_days": peaks.window / DAY,
        "thresholds": table.to_dict("records"),
        "recurrence_levels": {
            f"{t:g}": triple(ends) for t, ends in _by_recurrence(fit, options).items()
        },
    }


def _as_given(fit: GEVFit, threshold: float) -> float:
    """Return the user's own threshold, where rounding moved it."""
    return next(
        (note.fields["threshold"] for note in fit.about.notes if note.code == "threshold_edge"),
        threshold,
    )


def _figures_of_unused_peaks(fit: GEVFit) -> dict[str, Any]:
    if "thresholds" not in fit.tree.children:
        return {}
    table = trees.group(fit.tree, "thresholds")
    return {
        "years": table.attrs["years"],
        "threshold": None,
        "window_days": table.attrs["run_length"] / DAY,
        "thresholds": table[["weight", "peaks"]].to_dataframe().reset_index().to_dict("records"),
    }


def _comparison(fit: GEVFit, options: Options) -> list[Item]:
    """Set the levels from the events beside those from the annual extremes."""
    if options.at or (annual := fit.annual) is None:
        return []
    probabilities = tails(options.ci_prob)
    rows = {}
    name = f"Annual {fit.about.direction} alone"
    for period in events.PERIODS:
        fitted = quantiles(risk.return_level(fit, period).to_numpy(), probabilities)
        if fit.about.kind != "blocks":
            alone = quantiles(alternatives.stationary(fit, annual, period)[0], probabilities)
            others = {"These events": fitted, name: alone}
        else:
            unused = alternatives.by_threshold(fit, period, probabilities)["level"].to_numpy()
            others = {"All the peaks, not used": unused[0], name: fitted}
        if not fit.short_of_threshold(fitted[1]):
            passed = np.sum(
                annual.values[~annual.is_historic]
                > annual.direction.mirror(next(iter(others.values()))[1])
            )
            expected = np.sum(annual.level_weights[~annual.is_historic]) / period
            rows[f"{period:g}"] = {key: estimate(*ends) for key, ends in others.items()} | {
                "Years past the events' level": f"{passed} ({expected:.1f} expected)"
            }
    text = (
        "A fit to events states how the annual extremes are distributed, so the record can test "
        f"it. These are the two answers, with {options.share} intervals."
    )
    return [text, pd.DataFrame.from_dict(rows, "index").rename_axis("Period (years)")]


def _beside_annual(fit: GEVFit, options: Options) -> list[str]:
    """Return a sentence with the level from the annual extremes alone, if there is one."""
    if options.at or fit.about.kind == "blocks" or fit.annual is None:
        return []
    levels = alternatives.stationary(fit, fit.annual, options.main_period)[0]
    ends = with_units(estimate(*quantiles(levels, tails(options.ci_prob))), fit.about.units)
    return [f"The annual {fit.about.direction} alone give {ends}."]


def sections(fit: GEVFit, options: Options) -> list[Section]:
    """Return the sections on the annual extremes, recurrence intervals and the threshold."""
    if fit.about.kind == "blocks" and fit.unused_peaks is None:
        return []

    def comparison() -> list[Item]:
        with suppress(InputError):  # there were too few peaks to fit
            return _comparison(fit, options)
        return []

    annual = Section("Do the annual extremes agree?", comparison, _beside_annual(fit, options))
    if fit.about.peaks is None:
        return [annual]
    rows = {f"{t:g}": estimate(*ends) for t, ends in _by_recurrence(fit, options).items()}
    heading = f"Level ({fit.about.units})" if fit.about.units else "Level"
    table = pd.Series(rows, name=heading).rename_axis("Mean recurrence interval (years)")
    caveat = ", with no covariates" if options.at else ""
    caption = (
        f"Each threshold's own answer{caveat}. Where the model holds the points stay level, and "
        "only their intervals grow."
    )
    if fit.averaged:
        caption += " The weights are by how well each fits its peaks, and predicts the highest."
    picture = Picture(
        lambda: plots.record.plot_thresholds(fit, options.main_period, options.ci_prob), caption
    )
    text = (
        "One storm passes such a level in so many years, on average. A year can have several, "
        "so for short times it is more extreme than the return level."
    )
    return [
        annual,
        Section("Levels by mean recurrence interval", [text, table.to_frame()]),
        Section("Does the threshold matter?", [picture]),
    ]


def method(fit: GEVFit) -> str:
    """Describe the point process model of the events."""
    model = (
        "The peaks are taken as independent events, with a Poisson count and generalized Pareto "
        "sizes; the prior has a further 1/sigma, the Pareto scale."
        if fit.about.peaks
        else "A year's largest values are taken as separate events of one Poisson process."
    )
    return f"{model} mu, tau and xi are those of the annual extreme. xi > 0 is a heavy tail."
