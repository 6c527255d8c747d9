"""Choose the page that suits a result and the question that is asked of it."""

from functools import partial
from typing import Any

import pandas as pd
import xarray as xr

from bayesev.api.comparisons import several
from bayesev.api.lookup import find_gev, find_gevs, model_in_context
from bayesev.api.questions import with_question
from bayesev.extremes.result import GEVFit
from bayesev.report import climates, gev, normality, residuals, several_gevs
from bayesev.report.page import Options, Page
from bayesev.results.description import Question
from bayesev.results.storage import describe
from bayesev.results.tree import ROWS
from bayesev.utils.errors import InputError
from bayesev.utils.spelling import option


def page_for(
    result: Any,
    model: Any = None,
    var_name: str | None = None,
    station: str | None = None,
    quantity: str | None = None,
    units: str | None = None,
    **asked: Any,
) -> Page:
    question, is_renamed = Question(**asked), bool(station or quantity or units)
    if isinstance(result, xr.Dataset):
        from bayesev.report import grid

        if is_renamed or question.at is not None or question.is_attribution:
            raise InputError(
                f"a grid's result has its own climate and names: give only {option('title')}"
            )
        return grid.compose(result, Options.of(question))
    if isinstance(result, pd.DataFrame):
        from bayesev.report import synthesis

        if is_renamed or not question._replace(title=None).is_empty:
            raise InputError(f"a synthesis has its own question: give only {option('title')}")
        return synthesis.compose(result, Options.of(question))
    if len(trees := several(result)) > 1:
        return normality.compose_several(trees, Options.of(question))
    tree = next(iter(trees.values()))
    if is_renamed:
        tree = with_question(tree, station=station, quantity=quantity, units=units)
    return _of_tree(tree, question.over(describe(tree).question), model, var_name)


def _of_tree(tree: xr.DataTree, question: Question, model: Any, var_name: str | None) -> Page:
    options = Options.of(question)
    if describe(tree).outcome:
        return normality.compose(tree, options)
    if describe(tree).spin:
        from bayesev.report import spin

        return spin.compose(tree, options)
    fits = (
        [find_gev(tree, model, var_name)]
        if question.is_attribution
        else find_gevs(tree, model, var_name)
    )
    if var_name and len(fits) != 1 and model is None and ROWS not in tree.children:
        find_gev(tree, model, var_name)  # which says why there is no such GEV
    if fits and fits[0].is_of_places:
        from bayesev.report.region import page

        return climates.compose(page.compose, fits[0], options)
    if question.is_attribution:
        from bayesev.report import attribution

        def of_own_model(fit: GEVFit, present: Options) -> Page:
            return _of_own_model(tree, [fit], model, var_name, present)

        levels_page = of_own_model if fits[0].varies_over else gev.compose
        page_at = partial(attribution.compose, levels_page=levels_page)
        return climates.compose(page_at, fits[0], options)
    if len(fits) == 1 and (fits[0].has_record or fits[0].about.populations):
        return climates.compose(gev.compose, fits[0], options)
    return _of_own_model(tree, fits, model, var_name, options)


def _of_own_model(
    tree: xr.DataTree, fits: list[GEVFit], model: Any, var_name: str | None, options: Options
) -> Page:
    """A regression, a hierarchy, a model of peaks or of counts, or any other."""
    model = model_in_context() if model is None and not fits else model
    if model is not None and not fits:
        from bayesev.modeling.spin_predictive import has_spins

        if has_spins(model):
            from bayesev.report import spin_regression

            return spin_regression.compose_regression(tree, model, var_name, options)
    has_rows = model is not None or ROWS in tree.children
    rows = (
        residuals.rows_if_any(tree, model, var_name)
        if has_rows and not describe(tree).family
        else None
    )
    if fits:
        page = several_gevs.compose(tree, fits, options, rows)
    elif rows is not None and rows.is_gpd:
        page = residuals.of_peaks(tree, rows, options)
    else:
        return normality.compose(tree, options)
    return page if rows is None else residuals.added_to(page, tree, rows, options)
