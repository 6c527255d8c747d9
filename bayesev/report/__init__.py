"""The answer of any result, as text, as JSON and as one self-contained HTML page.

`import bayesev` loads this file, so it imports nothing heavy until it is called.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayesev.report.page import Page


def report(
    idata: Any,
    path: str | Path,
    *,
    title: str | None = None,
    station: str | None = None,
    quantity: str | None = None,
    units: str | None = None,
    ci_prob: float | None = None,
    periods: Sequence[float] | None = None,
    at: Mapping[str, Any] | float | None = None,
    versus: Mapping[str, Any] | float | None = None,
    event: float | None = None,
    event_period: float | None = None,
    event_year: int | None = None,
    model: Any = None,
    var_name: str | None = None,
) -> Path:
    """Write one HTML page that gives the answer and the evidence for it.

    The page needs no other file and no network. An existing file is replaced whole or not at all.
    What is not given here is taken from the question that the fit was saved with, if any.

    Parameters
    ----------
    idata : xarray.DataTree, or a list or dict of them
        A fit, a GEV model's draws, a grid's result, a synthesis, or a check's `idata`. Several
        checks are set side by side.
    path : str or Path
        One named .csv gets the main table, unrounded.
    title, station, quantity, units : str, optional
        For the page to show, in place of what the record says. Nothing is converted.
    ci_prob : float, optional
        The probability of every interval, by default 0.95.
    periods : list of float, optional
        For a GEV, the return periods in the table, by default from 2 to 1,000 years.
    at : dict, optional
        For a GEV with covariates, their values in the table. The default is the last year's. A
        year stands for the covariates of that year, and lists give an answer for each climate.
    versus : dict, optional
        Another climate. With an event, it gives a page of attribution.
    event, event_period, event_year : optional
        The event by its level, by its return period in the climate `at`, or as the record's
        extreme of a year. That year's climate is then the default `at`.
    model, var_name
        For your own GEV model, as in `return_level`.

    See Also
    --------
    build_report, with_question

    Examples
    --------
    >>> bev.report(idata, tmp_path / "port_pirie.html", title="Port Pirie").name
    'port_pirie.html'
    """
    page = build_report(
        idata,
        title=title,
        station=station,
        quantity=quantity,
        units=units,
        ci_prob=ci_prob,
        periods=periods,
        at=at,
        versus=versus,
        event=event,
        event_period=event_period,
        event_year=event_year,
        model=model,
        var_name=var_name,
    )
    page.write(path)
    return Path(path)


def build_report(idata: Any, **options: Any) -> Page:
    """The answer that `report` would write, and that the command prints. It takes the same options.

    Returns
    -------
    Page
        ``str(page)`` is the answer as text, `figures` holds its numbers, `to_json()` gives them
        with the notes, and `write(path)` makes the HTML page or the CSV table.

    Examples
    --------
    >>> round(bev.build_report(idata).figures["return_levels"]["100"]["median"], 1)
    4.7
    """
    from bayesev.report.choice import page_for

    return page_for(idata, **options)
