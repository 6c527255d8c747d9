"""Decide which of a record's peaks a fit may use: all, the higher ones, or none."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesev.data.declustering import MOST_CROWDING
from bayesev.data.observations import Observations
from bayesev.data.peaks import Peaks
from bayesev.data.time.calendars import DAY
from bayesev.extremes import agreement, thresholds
from bayesev.extremes.agreement import APART, CLEAR, CROWDED, DOUBTFUL, FAR_APART, Objection
from bayesev.extremes.law import Law
from bayesev.extremes.model import Model
from bayesev.extremes.posterior import Posterior, posterior
from bayesev.extremes.screening.trend import find_trend
from bayesev.results.notes import Note, warning
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing, number, percent
from bayesev.utils.spelling import option

_LONGEST_RUN = 7 * DAY  # of a run length that the record itself called for
_WORTHWHILE = 1.8  # peaks a year; fewer say less than the annual extremes do
VERY_CROWDED, BUNCHED = 0.25, 1.5  # from which a user's own threshold gets a warning


@dataclass
class PeakTests:
    """What a record says for and against its peaks."""

    peaks: Peaks
    data: Observations  # of all the peaks
    annual: Observations | None
    model: Model

    @cached_property
    def trend(self) -> list[Note]:
        return [] if self.annual is None or self.model.terms else find_trend(self.annual)

    @cached_property
    def _of_annual(self) -> Law | None:
        if self.annual is None or not agreement.can_judge(self.annual):
            return None
        try:
            return agreement.rough_law(posterior(self.annual, self.model))
        except InputError:
            return None

    def bunching(self, level: float) -> tuple[float, float]:
        return agreement.bunching_of_peaks(self.peaks, self.data, level, bool(self.trend))

    def distances(self, fitted: Posterior, level: float) -> Array:
        """Return those of the 2- and 10-year levels. Further out, the peaks may know better."""
        if self._of_annual is None:
            return np.zeros(2)
        return agreement.distances(agreement.rough_law(fitted), self._of_annual, level)[:2]

    def supported(self, levels: Array, has_run_length: bool) -> tuple[Array, Objection | None]:
        """Return the candidate thresholds that may be averaged, and why any may not."""
        kept = levels[[self.peaks.crowding(level) < MOST_CROWDING for level in levels]]
        objection = CROWDED._replace(is_clear=False) if len(kept) < len(levels) else None
        if not agreement.can_judge(self.annual):
            return kept if len(kept) else levels[-1:], objection
        # Dependence that lasts so long is a spell's and no storm's, and runs do not remove it.
        is_lasting = self.peaks.run_length > max(_LONGEST_RUN, self.peaks.observed.storms.step)
        if is_lasting and not (has_run_length or self.peaks.observed.is_excerpt):
            return levels[:0], CROWDED
        rate = np.sum(self.peaks.values > kept[0]) / self.peaks.years if len(kept) else 0.0
        if rate < _WORTHWHILE and (objection or not self.peaks.observed.is_excerpt):
            return levels[:0], CROWDED
        # The counts at a low threshold show bunches best, and those further up matter most.
        middle = kept[min(2, len(kept) - 1)]
        score = max(
            agreement.bunching_of_peaks(self.peaks, self.data, level, False)[1]
            for level in {kept[0], middle}
        )
        return (levels[:0], agreement.bunched(score)) if score > DOUBTFUL else (kept, objection)

    def failure(self, fitted: Posterior, level: float) -> Objection | None:
        """Return what speaks clearly against a fit at one threshold."""
        scores = self.distances(fitted, level)
        if scores.max() > FAR_APART or (scores.max() > APART and self.bunching(level)[1] > CLEAR):
            return agreement.contradicted(scores)._replace(is_clear=True)
        return None

    def doubt(self, level: float) -> Objection | None:
        """Return why the peaks over a threshold that the user did not give should not be used."""
        if not agreement.can_judge(self.annual) or not self.cautions(level):
            return None
        return CROWDED if self.peaks.crowding(level) > VERY_CROWDED else agreement.bunched(np.inf)

    def refusal(self, objection: Objection, fixed: list[str]) -> InputError:
        """Say what would pass, in place of the options that the user `fixed`."""
        names = listing(map(option, fixed))
        advice = f"Leave {names} out, and no more events are used than the record supports"
        for level in thresholds.candidates(self.data)[1:] if "threshold" in fixed else ():
            fitted = posterior(self.data.over(level), self.model)
            if not self.cautions(level) and self.distances(fitted, level).max() < APART:
                shown = number(self.data.shown(level), np.ptp(self.peaks.values) / 20)
                advice += f"; a threshold of {shown} would pass too"
                break
        return InputError(f"with this {names}, {objection.reason}", advice)

    def cautions(self, level: float) -> list[Note]:
        """Warn of what would make the intervals at one threshold too narrow."""
        remedy = f"Leave {option('threshold')} out, so that only the events that agree are used."
        index, score = self.bunching(level)
        if index >= BUNCHED and score > CLEAR:
            text = (
                f"The number of peaks varies from year to year {index:.1f} times as much as that "
                "of independent storms would, so the intervals are too narrow."
            )
            return [warning("bunched_peaks", text, remedy, dispersion=index)]
        if (crowding := self.peaks.crowding(level)) > VERY_CROWDED:
            text = (
                f"The storms fill {percent(min(crowding, 1))} of their season, so they cannot be "
                "independent events, and the lower return levels may be biased."
            )
            return [warning("bunched_peaks", text, remedy, crowding=crowding)]
        return []
