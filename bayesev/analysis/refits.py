"""Other models of a fit's record: one that the record supports, and one without an event."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesev.analysis.attribution import years_left_out
from bayesev.analysis.lookup import find_gev
from bayesev.analysis.populations import CombinedFit, combine
from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.errors import InputError
from bayesev.data.observations import Observations, exactly, require_spread, stacked
from bayesev.gev.allowances import allowed_for
from bayesev.gev.cautions import with_trend
from bayesev.gev.fit import refit
from bayesev.gev.posterior import Model
from bayesev.gev.result import GEVFit
from bayesev.gev.storage import CLIMATES

REJECTIONS = "trend", "two_populations"  # the codes of the notes by which a record rejects a model
_MOST_DRAWS = 2500  # in each chain


def _fitted(like: GEVFit, data: Observations, model: Model) -> GEVFit:
    """Fit observations of the same record, with its covariates of other years."""
    if any(note.code in ("level_prior", "parameter_prior") for note in like.about.notes):
        raise InputError("the tree does not hold all of this fit's priors")
    require_spread(data)
    sizes = trees.group(like.tree, "posterior").sizes
    tree = refit(data, model, (sizes["chain"], min(sizes["draw"], _MOST_DRAWS)))
    if CLIMATES in like.tree.children:
        tree[CLIMATES] = like.tree[CLIMATES].to_dataset()
    return find_gev(tree)


def _combined(fits: Mapping[str, GEVFit]) -> GEVFit:
    """Combine populations with no notes, since the page has those of the user's own fit."""
    tree = combine(fits, np.random.default_rng(0))[0]
    return find_gev(storage.stamp(tree, replace(storage.describe(tree), notes=())))


def supported(fit: GEVFit) -> GEVFit | None:
    """Return the fit that allows for the trend, or the two populations, that this one ignores.

    Return None if it ignores neither, or if only the user can say how to allow for them.
    """
    notes = {note.code: note for note in fit.notes if note.code in REJECTIONS}
    if not notes or not fit.about.family or fit.about.populations or fit.about.region:
        return None
    if (data := fit.annual) is None or ("trend" in notes and fit.about.covariates):
        return None
    model = Model(fit.prior, fit.about.terms)
    try:
        if "trend" in notes:
            data, model = with_trend(data, fit.prior)
        if "two_populations" not in notes:
            return _fitted(fit, data, model)
        data = data if "trend" in notes or not fit.about.peaks else fit.shown_record
        rare = tuple(notes["two_populations"].fields["months"])
        year = fit.about.season or [(rare[-1] + i) % 12 + 1 for i in range(12)]
        seasons = {"the rare season": rare, "the rest": tuple(m for m in year if m not in rare)}
        return _combined({k: _fitted(fit, _of_season(data, x), model) for k, x in seasons.items()})
    except InputError:
        return None


def _of_season(data: Observations, months: tuple[int, ...]) -> Observations:
    """Return a season's peaks; or its extremes, which were milder where another had the year's."""
    if data.months is None or not (data.under | (data.months > 0)).all():
        raise InputError("some extremes have no month")
    is_hidden = ~np.isin(data.months, months)
    data = replace(data, metadata=replace(data.metadata, season=months))
    if data.kind == "peaks":
        return data.take(data.under | ~is_hidden)
    return replace(
        data,
        values=np.where(is_hidden & np.isfinite(data.upper), data.upper, data.values),
        lower=np.where(is_hidden, -np.inf, data.lower),
        upper=np.where(is_hidden & np.isinf(data.upper), data.values, data.upper),
    )


def with_year_switched(fit: GEVFit, year: int) -> GEVFit:
    """Return the fit without a year that it has, or with one that the user left out."""
    if isinstance(fit, CombinedFit):
        return _combined({key: with_year_switched(each, year) for key, each in fit.members.items()})
    data = fit.shown_record
    model = Model(fit.prior, fit.about.terms)
    if data.years is not None and year in data.years:
        data = data.take(data.years != year)
    elif data.kind == "blocks" and (value := years_left_out(fit).get(year)) is not None:
        climate: Any = fit.scenario.latest({"year": year})
        row = exactly(np.array([data.shown(value)]), years=np.array([year]))
        covariates = {name: np.r_[each, climate[name]] for name, each in data.covariates.items()}
        data = stacked([data, row], replace(data, covariates=covariates))
    else:
        raise InputError(f"the tree does not hold the events of {year}")
    return _fitted(fit, allowed_for(data, model)[0], model)
