"""What a record that trends would give with that trend, to set beside its stationary answer."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesev.data.observations import Observations, Thresholds
from bayesev.extremes.model import Model
from bayesev.extremes.posterior import posterior
from bayesev.extremes.priors import ShapePrior
from bayesev.extremes.screening.trend import gauged_run
from bayesev.results.notes import Note
from bayesev.utils.arrays import Array, quantiles, tails
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import estimate

_DRAWS, _PERIOD = 4000, 100
_MOST_VALUES = 2000  # beyond it, the fit with a trend would take far longer than the fit itself
_INTERVAL = "That is a 95% interval."  # a page that shows the note may have others


class WithTrend(NamedTuple):
    year: int | None  # the last; None if the values have only an order
    levels: Array  # draws of the return level in that year

    def sentence(self, period: float, block: str, ci_prob: float = 0.95) -> str:
        when = "at the end of the record" if self.year is None else f"in {self.year}"
        ends = estimate(*quantiles(self.levels, tails(ci_prob)))
        return f"With a linear trend, the {period:g}-{block} level {when} is {ends}."


def with_trend(annual: Observations, prior: ShapePrior, period: float) -> WithTrend | None:
    """Fit a trend in the location of the gauged years, whole or partial. None if that fails."""
    if (gauged := gauged_run(annual)) is None or len(gauged) > _MOST_VALUES:
        return None
    if gauged.years is not None:
        rows = annual.with_mild_years_as_rows()
        is_gauged = np.isin(rows.years, gauged.years) | rows.is_partial  # type: ignore[arg-type]
        gauged = replace(rows.take(is_gauged), thresholds=Thresholds())
    times = np.arange(len(gauged)) if gauged.years is None else gauged.years
    data = replace(gauged, covariates={"year": times.astype(float)})
    model = Model(replace(prior, joint=None), {"location": ["year"]})
    try:
        last = posterior(data, model).fixed_law(_DRAWS, {"year": times.max()})
    except InputError:
        return None
    return WithTrend(None if gauged.years is None else int(times.max()), last.return_level(period))


def told_with_trend(
    notes: list[Note], annual: Observations | None, prior: ShapePrior
) -> list[Note]:
    """Add the last year's 100-year level to a stationary fit's warning of a trend."""
    if annual is None or annual.covariates or not any(note.code == "trend" for note in notes):
        return notes
    if (fitted := with_trend(annual, prior, _PERIOD)) is None:
        return notes
    sentence = f"{fitted.sentence(_PERIOD, annual.metadata.block or 'year')} {_INTERVAL}"
    fields = {"year": fitted.year, "level_with_trend": float(np.median(fitted.levels))}
    return [
        note.followed_by(sentence, **fields) if note.code == "trend" else note for note in notes
    ]
