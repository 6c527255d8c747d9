"""Fit each distribution to one record, and compare their levels and their predictions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.api.lookup import find_gev
from bayesev.data.covariates import Terms
from bayesev.data.observations import Observations
from bayesev.extremes import risk
from bayesev.extremes.design import OFFSET
from bayesev.extremes.model import Model
from bayesev.extremes.posterior import Posterior, posterior
from bayesev.extremes.result import At, GEVFit
from bayesev.extremes.rivals.families import FAMILIES, Family
from bayesev.extremes.rivals.target import RivalTarget
from bayesev.extremes.sampled import weighted
from bayesev.results import tree as trees
from bayesev.results.description import Variable
from bayesev.results.direction import Direction
from bayesev.results.notes import warn
from bayesev.utils.arrays import Array, quantiles, tails
from bayesev.utils.errors import InputError

MAX_VALUES = 20_000
_SCORED_DRAWS = 2000


class Fitted(NamedTuple):
    posterior: Posterior
    draws: Array  # in the user's units, or in their logarithms
    weights: Array

    @property
    def target(self) -> RivalTarget:
        return cast(RivalTarget, self.posterior.target)

    @np.errstate(all="ignore")
    def levels(self, period: float, climate: Mapping[str, Any]) -> Array:
        family, law = self.target.family, self.posterior.law(self.draws, climate)
        levels = law.level(family.quantile(np.array(1 - 1 / period), law.xi))
        return np.exp(levels) if family.of_logarithms else levels

    @np.errstate(invalid="ignore")
    def left_out(self) -> Array:
        """Return each term's log density given the others, by truncated importance sampling."""
        kept = self.weights > 1e-9
        terms, weights = self.target.pointwise(self.draws[:, kept]), self.weights[kept]
        least = terms.min(axis=0)
        ratios = np.exp(least - terms)
        capped = np.minimum(ratios, weights @ ratios / np.sqrt(weights @ weights))
        scores = least + np.log(weights @ (capped / ratios.clip(1e-300)) / (weights @ capped))
        data = self.target.data
        if self.target.family.of_logarithms:  # as a density of the values themselves
            scores[: len(data)] -= np.where(data.exact, data.shown(data.values), 0)
        return scores


def compare(fit: GEVFit, period: float, at: At, ci_prob: float) -> pd.DataFrame:
    if not fit.about.family or fit.about.populations or fit.about.region:
        raise InputError("distributions can be compared for fit_gev, fit_peaks and fit_largest")
    if risk.checked_periods(period).ndim or any(map(np.ndim, (climate := fit.latest(at)).values())):
        raise InputError("distributions are compared at one period, and in one climate")
    data, probabilities = _annual(fit), tails(ci_prob)[[1, 0, 2]]
    terms = fit.about.terms
    fit.law(climate)  # which refuses a climate that is not the fit's
    ends, scores = {}, {}
    for name, family in FAMILIES.items():
        if name == "gev" and data is fit.observations:
            fitted: Fitted | None = _own(fit, terms)
            ends[name] = quantiles(risk.return_level(fit, period, climate).values, probabilities)
        elif fitted := fit_family(family._replace(prior=family.prior or fit.prior), data, terms):
            levels = fitted.levels(period, climate)[None]
            ends[name] = weighted.quantiles(levels, fitted.weights, probabilities)[0]
        if fitted:
            scores[name], counts = fitted.left_out(), fitted.target.counts
    table = pd.DataFrame.from_dict(ends, "index", columns=["level", "lower", "upper"])
    by_block = pd.DataFrame(scores).iloc[np.repeat(np.arange(len(counts)), counts.astype(int))]
    totals = by_block.sum(skipna=False)
    differences = by_block.sub(by_block[totals.idxmax()], axis=0)
    table = table.assign(elpd=totals, elpd_diff_se=differences.std() * counts.sum() ** 0.5)
    return table.reindex(pd.Index(list(FAMILIES), name="distribution"))


def _annual(fit: GEVFit) -> Observations:
    data = fit.observations if fit.about.kind == "blocks" else fit.annual
    if data is None:
        raise InputError("distributions are compared on annual extremes: fit a dated series")
    if len(data) > MAX_VALUES:
        raise InputError(f"distributions can be compared for up to {MAX_VALUES:,} values")
    return data


def _own(fit: GEVFit, terms: Terms) -> Fitted:
    """Return the fit's own draws, which carry any further prior that it had."""
    names = ["mu", "tau", "xi", *(f"{part}_slope" for part in fit.about.sloped)]
    columns = [trees.flat(fit.draws(Variable("posterior", name)))[:_SCORED_DRAWS] for name in names]
    draws, data = np.column_stack(columns).T, fit.observations
    own = posterior(data, Model(fit.prior, terms, family=FAMILIES["gev"]))
    return Fitted(own, draws, np.full(draws.shape[1], 1 / draws.shape[1]))


def fit_family(family: Family, data: Observations, terms: Terms) -> Fitted | None:
    """Return None if the distribution cannot hold these values, or cannot be sampled."""
    assert family.prior is not None
    try:
        if family.of_logarithms:
            data, terms = _logarithms(data, terms)
        fitted = posterior(data, Model(family.prior, terms, family=family))
        # The GEV's level is a good enough aim, and needs no Gamma function.
        draws, weights = fitted.weighted_draws(
            lambda draws: fitted.law(draws).return_level(20), False
        )
    except (InputError, np.linalg.LinAlgError):
        return None
    return Fitted(fitted, draws, weights)


@np.errstate(divide="ignore", invalid="ignore")
def _logarithms(data: Observations, terms: Terms) -> tuple[Observations, Terms]:
    """Return the logarithms, which a covariate of the location or a proportional one shifts.

    A zero has none, so it counts as lying under the smallest positive value, as in Bulletin 17C.
    """
    if data.direction is Direction.MAXIMA and data.values.min() == 0:
        data = data.censored_below(data.upper[data.upper > 0].min())

    def log(values: Array) -> Array:
        return data.shown(np.log(np.maximum(data.shown(values), 0)))

    lower, upper = map(log, data.intervals())
    levels = log(data.thresholds.levels)
    if (
        OFFSET in terms
        or not np.isfinite(np.r_[np.where(data.under, upper, log(data.values)), levels]).all()
    ):
        raise InputError("logarithms need positive values, and take no offset")
    shifts = list(dict.fromkeys([*terms.get("location", ()), *terms.get("proportional", ())]))
    parts = {"location": shifts, "scale": list(terms.get("scale", ()))}
    logs = replace(
        data,
        values=np.where(data.under, upper, log(data.values)),
        lower=lower,
        upper=upper,
        thresholds=data.thresholds._replace(levels=levels),
        resolution=0.0,
        floor=None,
    )
    return logs, {part: names for part, names in parts.items() if names}


def compare_distributions(
    idata: xr.DataTree, period: float = 100, at: At = None, *, ci_prob: float = 0.95
) -> pd.DataFrame:
    """A return level under the GEV, and under four other distributions of the same observations.

    They keep the fit's history, censoring and covariates. A fit to peaks or to the r largest is
    compared on its annual extremes. Leave-one-out rarely tells them apart, so it is the spread of
    their levels that shows whether the choice matters.

    Parameters
    ----------
    at : dict, optional
        The covariates, by default the last year's.

    Returns
    -------
    pandas.DataFrame
        The rows are gev, gumbel, generalized_logistic, lognormal (with three parameters) and
        log_pearson3. `level`, `lower` and `upper` are the median and the interval. `elpd` is the
        leave-one-out log predictive density, and `elpd_diff_se` the standard error of its
        difference from the best. A row is NaN if its distribution cannot hold the values, as
        log-Pearson III cannot hold a zero.

    Examples
    --------
    >>> bev.compare_distributions(idata, 100)["level"].round(1).to_list()
    [4.7, 4.8, 4.9, 4.7, 4.7]
    """
    fit = find_gev(idata)
    table = compare(fit, period, at, ci_prob)
    warn([] if at is None else fit.far_from_record(at))
    return table
