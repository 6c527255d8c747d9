"""The answer of any result, as text, as JSON and as one self-contained HTML page."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.analysis.check import several
from bayesev.analysis.lookup import find_gev, find_gevs, model_in_context, with_question
from bayesev.core.description import Question
from bayesev.core.errors import InputError, option
from bayesev.core.storage import describe
from bayesev.core.tree import ROWS
from bayesev.gev.result import GEVFit
from bayesev.reporting import gev, grid, normality, own_model, synthesis
from bayesev.reporting.page import Composer, Options, Page, Section, opening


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


def build_report(
    idata: Any,
    *,
    model: Any = None,
    var_name: str | None = None,
    station: str | None = None,
    quantity: str | None = None,
    units: str | None = None,
    **asked: Any,
) -> Page:
    """Return the answer that `report` writes and the command prints. It takes the same options.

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
    question = Question(**asked)
    names = {"station": station, "quantity": quantity, "units": units}
    if isinstance(idata, xr.Dataset):
        if any(names.values()) or question.at is not None or question.is_attribution:
            raise InputError(
                f"a grid's result has its own climate and names: give only {option('title')}"
            )
        sections = grid.compose(idata, Options.of(question))
    elif isinstance(idata, pd.DataFrame):
        if any(names.values()) or not question._replace(title=None).is_empty:
            raise InputError(f"a synthesis has its own question: give only {option('title')}")
        sections = synthesis.compose(idata)
    elif len(trees := several(idata)) > 1:
        sections = normality.compose_several(trees, Options.of(question))
    else:
        (tree,) = trees.values()
        tree = with_question(tree, **names) if any(names.values()) else tree  # type: ignore[arg-type]
        question = question.over(describe(tree).question)
        sections = _of_tree(tree, Options.of(question), model, var_name)
    lead = opening(sections)
    return Page(**vars(replace(lead, title=question.title or lead.title)), sections=sections)


def _of_tree(
    tree: xr.DataTree, options: Options, model: Any, var_name: str | None
) -> list[Section]:
    """Choose the kind of report that suits a result, and return its sections."""
    if describe(tree).outcome:
        return normality.compose(tree, options)
    if describe(tree).spin:
        from bayesev.reporting import spin

        return spin.compose(tree, options)
    fits = (
        [find_gev(tree, model, var_name)]
        if options.is_attribution
        else find_gevs(tree, model, var_name)
    )
    if var_name and len(fits) != 1 and model is None and ROWS not in tree.children:
        find_gev(tree, model, var_name)  # which says why there is no such GEV
    if fits and fits[0].is_of_places:
        from bayesev.reporting.region import page

        return compose(page.compose, fits[0], options)
    if options.is_attribution:
        from bayesev.reporting import attribution

        def of_own_model(fit: GEVFit, present: Options) -> list[Section]:
            return _of_own_model(tree, [fit], model, var_name, present)

        levels_page = of_own_model if fits[0].varies_over else gev.compose
        page_at = partial(attribution.compose, levels_of=levels_page)
        return compose(page_at, fits[0], options)
    if len(fits) == 1 and (fits[0].has_record or fits[0].about.populations):
        return compose(gev.compose, fits[0], options)
    return _of_own_model(tree, fits, model, var_name, options)


def _of_own_model(
    tree: xr.DataTree, fits: list[GEVFit], model: Any, var_name: str | None, options: Options
) -> list[Section]:
    """Return the sections on a regression, a hierarchy, or any other model of the user's."""
    model = model_in_context() if model is None and not fits else model
    if model is not None and not fits:
        from bayesev.modeling.spin_predictive import has_spins

        if has_spins(model):
            from bayesev.reporting.spin import compose_regression

            return compose_regression(tree, model, var_name, options)
    has_rows = model is not None or ROWS in tree.children
    rows = (
        own_model.rows_if_any(tree, model, var_name)
        if has_rows and not describe(tree).family
        else None
    )
    if fits:
        lead, *others = own_model.compose(tree, fits, options, rows)
    elif rows is not None and rows.is_gpd:
        lead, *others = own_model.of_peaks(tree, rows, options)
    else:
        return normality.compose(tree, options)
    return [lead, *([] if rows is None else [own_model.residuals(tree, rows)]), *others]


MAX_CLIMATES = 20
_MOST_COLUMNS = 7  # that a page or a terminal shows side by side


def compose(page_at: Composer, fit: GEVFit, options: Options) -> list[Section]:
    """Return the sections for all the climates. `page_at` gives those of one."""
    if len(each_climate(options.versus)) > 1:
        raise InputError(f"{option('versus')} is one climate: only {option('at')} may list several")
    options = replace(options, versus=each_climate(options.versus)[0])
    climates = each_climate(options.at)
    pages = [page_at(fit, replace(options, at=at)) for at in climates]
    if len(pages) == 1:
        return pages[0]
    labels = [fit.scenario.stated(at).label for at in climates]
    return _joined(dict(zip(labels, pages)))


def each_climate(at: Any) -> list[Any]:
    """
    >>> each_climate({"year": [2050, 2100], "soi": 0})
    [{'year': 2050, 'soi': 0}, {'year': 2100, 'soi': 0}]
    """
    values = list(at.values()) if isinstance(at, Mapping) else [at]
    if not (lengths := {np.size(value) for value in values if np.ndim(value)}):
        return [at]
    if len(lengths - {1}) > 1 or not 0 < (count := max(lengths)) <= MAX_CLIMATES:
        raise InputError(
            f"the lists in {option('at')} must be equally long, with 1 to {MAX_CLIMATES} values"
        )
    rows = zip(*(np.broadcast_to(np.ravel(value), count).tolist() for value in values))
    return [dict(zip(at, row)) if isinstance(at, Mapping) else row[0] for row in rows]


def _joined(reports: dict[str, list[Section]]) -> list[Section]:
    """Join the reports of several scenarios. The first leads, and the others stand beside it."""
    openings = {label: opening(sections) for label, sections in reports.items()}
    first, *others = openings.values()
    shared = [line for line in first.answer[1:] if all(line in each.answer for each in others)]
    table = _side_by_side({label: each.table for label, each in openings.items()})
    differing = [
        key
        for key, value in first.figures.items()
        if any(each.figures.get(key) != value for each in others)
    ]
    figures = [{key: each.figures.get(key) for key in differing} for each in openings.values()]
    lead = replace(
        first,
        heading="The climates side by side",
        items=[table, f"Where a section names no climate, it is for {next(iter(reports))}."],
        answer=[*(each.answer[0] for each in openings.values()), *shared],
        notes=opening(list(openings.values())).notes,
        figures={**first.figures, "climates": figures},
        table=table,
        numbers=pd.concat(each.numbers.assign(at=label) for label, each in openings.items()),
    )
    repeated = []
    for label, sections in reports.items():
        own = " ".join(line for line in openings[label].answer if line not in shared)
        repeated.append(Section(f"The climate: {label}", [own]))
        repeated += [Section(each.heading, each.items) for each in sections if each.by_scenario]
    once = [Section(s.heading, s.items) for s in next(iter(reports.values())) if not s.by_scenario]
    return [lead, *repeated, *once]


def _side_by_side(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Set tables side by side, with the columns that are the same in all given once.

    Tables are stacked if they have other rows, or would be too wide.
    """
    first = next(iter(tables.values()))
    if not all(table.index.equals(first.index) for table in tables.values()):
        return (
            pd.concat(tables.values())
            .reset_index()
            .drop_duplicates()
            .set_index(first.index.name or "index")
            .rename_axis(first.index.name)
        )
    same = [
        name for name in first if all(table[name].equals(first[name]) for table in tables.values())
    ]
    if len(same) + len(tables) * (first.shape[1] - len(same)) > _MOST_COLUMNS:
        stacked = [table.assign(Climate=label) for label, table in tables.items()]
        return pd.concat(stacked)[["Climate", *first.columns]]
    differing = [
        table.drop(columns=same).add_suffix(f", {label}") for label, table in tables.items()
    ]
    return pd.concat([first[same], *differing], axis=1)
