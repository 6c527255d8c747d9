"""What a user must know about a result, and the table of all the kinds of note."""

import json
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from bayesev.core.errors import BayesevWarning
from bayesev.core.formatting import listing

_PACKAGE = str(Path(__file__).parents[1])


@dataclass(frozen=True)
class Note:
    """A "warning" changes or discredits the answer; "info" says how the data were used.

    `fields` holds the facts of `text` for programs, in JSON's types. `advice` is the end of
    `text` that tells the analyst which option to give, and that a client's page leaves out.
    """

    code: str
    severity: Literal["info", "warning"]
    text: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    advice: str = ""

    @property
    def finding(self) -> str:
        return self.text.removesuffix(self.advice).rstrip()

    def followed_by(self, sentence: str, **fields: Any) -> "Note":
        """Return the note with a further sentence before its advice, and further fields."""
        text = f"{self.finding} {sentence} {self.advice}".rstrip()
        return replace(self, text=text, fields={**self.fields, **fields})

    def __str__(self) -> str:
        return self.text


def noted(code: str, text: str, advice: str = "", is_grave: bool = False, **fields: Any) -> Note:
    """Make a note. If the severity of its kind varies, it is a warning when it `is_grave`."""
    is_warning = is_grave if CODES[code][0] == "varies" else CODES[code][0] == "warning"
    facts = json.dumps(fields, default=lambda array: array.tolist())
    fields = json.loads(facts, parse_constant=lambda _: None)
    text = f"{text} {advice}".rstrip()
    return Note(code, "warning" if is_warning else "info", text, fields, advice)


def warn(notes: Iterable[Note]) -> None:
    """Raise the warnings among the notes, at the user's own line."""
    for note in notes:
        if note.severity == "warning":
            warnings.warn(note.text, BayesevWarning, skip_file_prefixes=(_PACKAGE,))


def about_site(name: Any, note: Note) -> Note:
    return replace(note, fields={**note.fields, "site": name})


def site_left_out(name: Any, cause: str) -> Note:
    return about_site(name, noted("site_left_out", f"Left out: {cause}.", cause=cause))


def gathered(notes: Iterable[Note]) -> list[Note]:
    """Return the notes, with those of one kind at many sites joined into one."""
    merged = list[Note]()
    kinds = dict[str, list[Note]]()
    for note in notes:
        (kinds.setdefault(note.code, []) if "site" in note.fields else merged).append(note)
    for first, *rest in kinds.values():
        sites = list(dict.fromkeys(note.fields["site"] for note in rest))
        others = f" There are notes of this kind on {listing(sites)} too." if rest else ""
        text = f"At {first.fields['site']}: {first.finding}{others}"
        if first.code == "trend" and rest:
            rising = sum(note.fields["correlation"] > 0 for note in (first, *rest))
            text = (
                f"There is a trend (p < 0.01) at {listing([first.fields['site'], *sites])}: "
                f"{rising} rise and {len(rest) + 1 - rising} fall. This fit assumes no such "
                "change."
            )

        sites = [first.fields["site"], *sites]
        merged.append(
            noted(first.code, text, first.advice, first.severity == "warning", sites=sites)
        )
    return merged


# The severity and the meaning of each kind of note. The manual's list is made from this table.
#
# The severity of some kinds varies with how much the answer is at stake.

CODES = {
    # The file and its rows
    "absent_zero": ("info", "Absent times and blank cells were taken as 0."),
    "closed_days": ("info", "The series skips the same days of each week."),
    "converted": ("info", "The values were converted to other units, or from rates to amounts."),
    "declared_missing": ("info", "A code that the file declares was taken as missing."),
    "failed_quality": ("varies", "Values that the agency rejects were left out."),
    "flagged_values": ("warning", "Values that carry a flag were used."),
    "in_gap": ("warning", "Values inside a stated gap were left out."),
    "line_left_out": ("varies", "A line was not read as part of the table."),
    "multiday_totals": ("varies", "Some values cover several days."),
    "multiday_used": ("info", "Totals of several days were used as bounds."),
    "peaks_left_out": ("varies", "Peaks were left out for their code or their date."),
    "presumed_zero": ("warning", "Days that NOAA only presumes to be dry were taken as gaps."),
    "reading": ("info", "How a table of counts was read."),
    "rows_selected": ("info", "Only some of the rows were used."),
    "units_differ": ("warning", "The units on the page are not those of the record."),
    "outside_valid_range": ("warning", "A valid range makes gaps of many different values."),
    "units_inferred": ("info", "The file states no units, so they were inferred."),
    "units_unknown": ("warning", "The units could not be told."),
    "usgs_code": ("varies", "Values that the USGS qualifies were used."),
    "usgs_gap": ("varies", "Days that the USGS marks were taken as gaps."),
    "usgs_no_flow": ("info", "Days marked as dry were taken as 0."),
    "values_left_out": ("info", "Values with the codes that you named were left out."),
    # From a series to its extremes
    "annual_alone": ("varies", "The events disagree with the annual extremes, which were used."),
    "bounded_extremes": ("varies", "Some years' extremes are known only within bounds."),
    "bunched_peaks": ("warning", "The peaks are not independent events."),
    "cell_methods": ("warning", "A file's attribute contradicts the choice of maxima or minima."),
    "changing_step": ("varies", "The step of the series changes."),
    "depth_falls": ("warning", "A longer duration has less rain than a shorter one."),
    "differenced": ("warning", "Running totals were turned into each step's amount."),
    "empty_blocks": ("info", "Some years have no data."),
    "fewer_events": ("varies", "Fewer events were used than were asked for."),
    "gap_in_extreme": ("varies", "A year's most extreme total holds a gap."),
    "incomplete_blocks": ("varies", "Partly observed years count by their share."),
    "repeated_time": ("info", "A time has several values, and the most extreme counts."),
    "repeated_year": ("varies", "A year appears twice beside one that is absent."),
    "running_total": ("warning", "The values look like running totals."),
    "seasonal_blocks": ("warning", "Monthly extremes differ with the season."),
    "sliding_totals": ("info", "Totals over whole steps were raised to sliding ones."),
    "split_season": ("warning", "The extremes cluster at the turn of the year."),
    "threshold_edge": ("info", "The threshold acts halfway between two rounded values."),
    "undated": ("info", "The values have no dates, so periods count blocks."),
    "years_left_out": ("info", "Years were left out, as you asked."),
    "years_without_covariate": ("varies", "Years were left out for want of a covariate."),
    # History, bounds and doubtful values
    "among_censored": ("info", "A level lies among the censored values."),
    "bounded": ("info", "Some values are known only between two bounds."),
    "censored": ("info", "Some values count only as lying beyond a level."),
    "floor": ("info", "0 is taken as the least possible value."),
    "highest_since": ("info", "Statements of the highest peak since a year censor other years."),
    "historic_unused": ("warning", "Historical values were left out."),
    "implausible_threshold": ("warning", "Most values pass a level that history never passed."),
    "low_outliers": ("info", "The multiple Grubbs-Beck test censored low values."),
    "low_values": ("info", "Low values were censored, as they would steer the tail."),
    "maybe_historic": ("warning", "A value that may be historical was counted as gauged."),
    "missing": ("info", "Missing values were left out."),
    "no_historical_values": ("warning", "Thresholds were given with no flood that passed them."),
    "outlying_value": ("warning", "One value lies far from the rest, and moves the answer."),
    "suspects_dropped": ("warning", "Implausible values were left out, as you asked."),
    "suspects_kept": ("warning", "Implausible values were kept, as you asked."),
    "threshold": ("info", "Further years are known to have stayed within a level."),
    "ties_censored": ("warning", "Tied values were censored, to keep the posterior proper."),
    "uncensored": ("info", "What the level would be without the censoring."),
    "under_threshold": ("warning", "A historical value does not pass its threshold."),
    # The model and its priors
    "adjusted": ("varies", "The draws were adjusted for dependence."),
    "at_prior_bound": ("warning", "A bound of the prior shapes the answer."),
    "dependent_populations": ("warning", "Populations that are taken as independent are not."),
    "dependent_sites": ("warning", "Sites that a model takes as independent are not."),
    "does_not_fit": ("warning", "The model does not fit the data."),
    "irregular_shape": ("info", "Part of the posterior has xi at or under -1/2."),
    "level_prior": ("info", "A return level has a prior."),
    "offset_slope": ("warning", "The values do not move one for one with the offset."),
    "parameter_prior": ("info", "A parameter other than the shape has a prior."),
    "persistence": ("varies", "Each year tends to follow the last."),
    "prior_conflict": ("warning", "The record contradicts a prior."),
    "shared_months": ("warning", "Two populations share some months."),
    "sharper_prior": ("info", "A sharper prior suits this quantity."),
    "too_short": ("warning", "The record says too little about the level."),
    "trend": ("warning", "The record changes over time in a way that the model ignores."),
    "two_populations": ("warning", "A season with few of the extremes holds the largest."),
    "under_zero": ("warning", "An interval falls under 0, though no value does."),
    "unfinished": ("warning", "bayesev could not finish its work on PyMC's draws."),
    "unreliable": ("warning", "The draws cannot be relied on."),
    "unusual_shape": ("varies", "The record calls for a tail that the prior hardly allows."),
    # Climates and attribution
    "climate": ("info", "The covariates for which a year stands."),
    "event": ("info", "Whether the attributed event is part of the fit."),
    "extrapolation": ("warning", "A covariate or a descriptor lies far outside those fitted."),
    "model_disagrees": ("warning", "A climate model's scale or shape is unlike the observed one."),
    "observed_event": ("info", "The return period of the extreme that was observed."),
    "outlying_model": ("warning", "A climate model far from all the others was left out."),
    "slight_change": ("warning", "A stated change is so small that its units may be wrong."),
    "sources_conflict": ("warning", "The observations and the models disagree on the change."),
    # Regions
    "does_not_belong": ("warning", "A site is unlike the rest of its region."),
    "far_from_network": ("warning", "A place lies far outside the network."),
    "log_descriptor": ("info", "A descriptor was taken by its logarithm."),
    "no_coordinates": ("warning", "Some sites have no coordinates."),
    "no_shared_years": ("warning", "A site has no year in common with another."),
    "poor_validation": ("warning", "Too many sites lie outside their predictions from the rest."),
    "same_place": ("warning", "Several sites have the same coordinates."),
    "site_left_out": ("warning", "A site could not be fitted."),
    "twin_sites": ("warning", "Two sites seem to be one gauge."),
    # Counts
    "absent_counts": ("warning", "No group has certain counts, where the fit expects some."),
    "beta_uninformed": ("warning", "The counts hardly inform beta."),
    "narrower_range": ("warning", "The counts seem to be cut to a narrower range than stated."),
    "smaller_groups": ("warning", "The stated range does not suit the smaller groups."),
    # Results that were saved in format 1
    "saved": ("varies", "A note that was saved with no code."),
}
