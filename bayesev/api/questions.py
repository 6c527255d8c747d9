"""The question that a user asks of a fit, kept with it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import xarray as xr

from bayesev.api.lookup import find_gev
from bayesev.data.units import is_sum_of, renamed_units
from bayesev.results import storage
from bayesev.results.description import Question
from bayesev.utils.arrays import require_probability


def with_question(
    idata: xr.DataTree,
    *,
    at: Mapping[str, Any] | float | None = None,
    versus: Mapping[str, Any] | float | None = None,
    event: float | None = None,
    event_period: float | None = None,
    event_year: int | None = None,
    periods: Sequence[float] | None = None,
    ci_prob: float | None = None,
    title: str | None = None,
    station: str | None = None,
    quantity: str | None = None,
    units: str | None = None,
) -> xr.DataTree:
    """A copy of a fit that remembers what was asked of it, so that `report` gives that answer.

    The arguments are those of `report`. Any that is None keeps what the fit remembered before.

    Examples
    --------
    >>> path = bev.save(bev.with_question(trend, at={"year": 1950}), tmp_path / "fit.nc")
    >>> bev.build_report(bev.load(path)).figures["at"]
    {'year': 1950}
    """
    asked = Question(at, versus, event, event_period, event_year, periods, ci_prob, title)
    about = storage.describe(idata)
    question = asked.over(about.question)
    if ci_prob is not None:
        require_probability(ci_prob, "ci_prob")
    if about.family == "gev":
        fit = find_gev(idata)
        for climate in (at, versus):
            if climate is not None:
                fit.law(fit.latest(climate))  # so that no question is kept that has no answer
        if versus is not None:
            fit.other_climate(versus, fit.latest())
    if is_sum_of(about.units, units) and any(note.code == "converted" for note in about.notes):
        units = None  # they are those of the series, whose rates were summed
    names = {"station": station, "quantity": quantity, "units": units}
    names = {key: name for key, name in names.items() if name}
    notes = (*about.notes, *renamed_units(about.units, units))
    kept = None if question.is_empty else question
    return storage.stamp(idata.copy(), replace(about, question=kept, notes=notes, **names))  # type: ignore[arg-type]
