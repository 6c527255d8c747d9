"""How much an answer owes to its distribution, its prior and its threshold, and which fit wins."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.analysis.lookup import find_gev
from bayesev.core.arrays import Array, quantiles, tails
from bayesev.core.description import Direction
from bayesev.core.errors import InputError
from bayesev.core.notes import warn
from bayesev.core.progress import progress
from bayesev.core.storage import describe
from bayesev.data import covariates
from bayesev.data.observations import Observations, Thresholds
from bayesev.gev import risk
from bayesev.gev.events import threshold_candidates
from bayesev.gev.posterior import Model, Posterior, posterior
from bayesev.gev.priors import NAMED
from bayesev.gev.regression import OFFSET
from bayesev.gev.result import At, GEVFit
from bayesev.gev.sampled import sampler
from bayesev.gev.sampled.alternatives import FAMILIES, Family, RivalTarget
from bayesev.inference.left_out import Terms, left_out

MAX_VALUES = 20_000


class Fitted(NamedTuple):
    posterior: Posterior
    draws: Array  # in the user's units, or in their logarithms
    weights: Array

    @property
    def target(self) -> RivalTarget:
        return cast(RivalTarget, self.posterior.target)

    @np.errstate(all="ignore")
    def levels(self, period: float, climate: Mapping[str, Any]) -> Array:
        family = self.target.family
        law = self.posterior.law(self.draws, climate)
        levels = law.level(family.quantile(np.array(1 - 1 / period), law.xi))
        return np.exp(levels) if family.of_logarithms else levels

    def log_evidence(self) -> float:
        evidence = self.posterior.sample(4000, np.random.default_rng(0)).evidence
        return np.nan if evidence is None else evidence.log

    def left_out(self) -> Array:
        """Return the log density of each block given the others."""
        target = self.target
        data = target.data
        kept = self.weights > 1e-9
        whole = Terms(
            target.pointwise(self.draws[:, kept]),
            self.weights[kept] / self.weights[kept].sum(),
            self.log_evidence,
        )

        def refit(term: int) -> Terms:
            other = _weighted(posterior(_without(data, term), self.posterior.model))
            law = other.posterior.law(
                other.draws, {name: each[term] for name, each in data.covariates.items()}
            )
            return Terms(target.term_at(term, law), other.weights, other.log_evidence)

        residuals = self.posterior.rough.residuals.stand_ins
        is_bounded = self.posterior.model.prior.fixed != 0
        scores = left_out(
            whole, refit, residuals.argsort()[[0, -1]].tolist() * is_bounded, data.power
        )
        if target.family.of_logarithms:  # as a density of the values themselves
            scores[: len(data)] -= np.where(data.exact, data.shown(data.values), 0)
        return np.repeat(scores, target.counts.astype(int))


def _annual(fit: GEVFit) -> Observations:
    data = fit.observations if fit.about.kind == "blocks" else fit.annual
    if data is None:
        raise InputError("distributions are compared on annual extremes: fit a dated series")
    if len(data) > MAX_VALUES:
        raise InputError(f"distributions can be compared for up to {MAX_VALUES:,} values")
    return data


def _without(data: Observations, term: int) -> Observations:
    """Leave out one row or, beyond the rows, one of the blocks that stayed under a threshold."""
    if term < len(data):
        return data.take(np.arange(len(data)) != term)
    levels, blocks = data.thresholds
    fewer = blocks - (np.arange(len(blocks)) == term - len(data)) * np.minimum(blocks, 1)
    return replace(
        data, thresholds=Thresholds(levels[fewer > 0], fewer[fewer > 0]), mild_years=None
    )


def _weighted(fitted: Posterior) -> Fitted:
    # The GEV's level is a good enough aim, and needs no Gamma function.
    return Fitted(
        fitted, *fitted.weighted_draws(lambda draws: fitted.law(draws).return_level(20), False)
    )


def fit_family(family: Family, data: Observations, terms: covariates.Terms) -> Fitted | None:
    """Return None if the distribution cannot hold these values, or cannot be sampled."""
    assert family.prior is not None
    try:
        if family.of_logarithms:
            data, terms = _logarithms(data, terms)
        return _weighted(posterior(data, Model(family.prior, terms, family=family)))
    except (InputError, np.linalg.LinAlgError):
        return None


@np.errstate(divide="ignore", invalid="ignore")
def _logarithms(
    data: Observations, terms: covariates.Terms
) -> tuple[Observations, covariates.Terms]:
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


def ranked(scores: Mapping[str, Array]) -> pd.DataFrame:
    """Tabulate each model's total score and its difference from the best, which comes first."""
    by_unit = pd.DataFrame(scores)
    totals = by_unit.sum(skipna=False).sort_values(ascending=False)
    differences = by_unit.sub(by_unit[totals.index[:1]].sum(axis=1), axis=0)
    errors = differences.std() * len(by_unit) ** 0.5
    table = pd.DataFrame(
        {"elpd": totals, "elpd_diff": totals - totals.max(), "elpd_diff_se": errors}
    )
    return table.reindex(totals.index)


def compare_distributions(
    idata: xr.DataTree | GEVFit, period: float = 100, at: At = None, *, ci_prob: float = 0.95
) -> pd.DataFrame:
    """Compare a return level under the GEV, and under four other distributions of the same
    observations.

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
    if not fit.about.family or fit.about.populations or fit.about.region:
        raise InputError("distributions can be compared for fit_gev, fit_peaks and fit_largest")
    if risk.checked_periods(period).ndim or any(
        map(np.ndim, (climate := fit.scenario.latest(at)).values())
    ):
        raise InputError("distributions are compared at one period, and in one climate")
    data = _annual(fit)
    probabilities = tails(ci_prob)[[1, 0, 2]]
    terms = fit.about.terms
    fit.law(climate)  # which refuses a climate that is not the fit's
    ends = {}
    scores = {}
    for name, family in FAMILIES.items():
        if fitted := fit_family(family._replace(prior=family.prior or fit.prior), data, terms):
            levels = fitted.levels(period, climate)[None]
            ends[name] = sampler.quantiles(levels, fitted.weights, probabilities)[0]
            with suppress(InputError):  # a record may be too short to lose a value
                scores[name] = fitted.left_out()
    if data is fit.observations:  # whose own draws carry any further prior that it had
        ends["gev"] = quantiles(risk.return_level(fit, period, climate).values, probabilities)
    table = pd.DataFrame.from_dict(ends, "index", columns=["level", "lower", "upper"])
    table = table.join(ranked(scores)[["elpd", "elpd_diff_se"]])
    warn([] if at is None or idata is fit else fit.far_from_record(at))
    return table.reindex(pd.Index(list(FAMILIES), name="distribution"))


_DRAWS = 40_000  # the ends of an interval then hold to about 1% of it
ENDS = ("lower", "median", "upper")


def compare_priors(
    idata: xr.DataTree | GEVFit, period: float = 100, ci_prob: float = 0.95
) -> pd.DataFrame:
    """Return a return level and xi under an exact fit's own prior, and under each named one.

    A prior under which the record has no posterior gets NaN.

    Examples
    --------
    >>> bev.compare_priors(idata).loc["flat", "return_level"].round(1).to_dict()
    {'lower': 4.5, 'median': 4.7, 'upper': 5.3}
    """
    fit = find_gev(idata)
    used = fit.about.prior
    data = fit.observations
    probabilities = tails(ci_prob)
    if not fit.about.exact or used is None or fit.about.region:
        raise InputError(
            "priors can be compared for a stationary fit of one record, with no bounds, rounding "
            "or priors on levels: for any other, fit again with each prior"
        )
    if fit.averaged:
        raise InputError("priors can be compared at one threshold: give fit_peaks one")
    draws = {f"{used.name} (used here)": [risk.return_level(fit, period), fit.law().xi]}
    # A prior for rain says nothing of a river, so only the priors for any quantity are compared.
    for name, prior in (item for item in NAMED.items() if item[0] not in ("rain", "temperature")):
        try:
            other = posterior(data, Model(prior))
            if name == used.name and np.allclose([prior.lower, other.xi_upper], used[1:]):
                continue
            law = other.fixed_law(_DRAWS)
            draws[name] = [law.return_level(period), law.xi]
        except InputError:
            draws[name] = [np.nan, np.nan]
    rows = [
        np.ravel([quantiles(np.ravel(values), probabilities) for values in pair])
        for pair in draws.values()
    ]
    columns = pd.MultiIndex.from_product([["return_level", "xi"], ENDS])
    return pd.DataFrame(rows, pd.Index(list(draws), name="prior"), columns)


def stationary(fit: GEVFit, data: Observations, period: float) -> Array:
    """Return draws of a level and of xi, from other observations under the fit's prior."""
    law = posterior(data, Model(fit.prior)).fixed_law(_DRAWS // 4)
    return np.array([law.return_level(period), law.xi])


def by_threshold(fit: GEVFit, period: float, probabilities: Array) -> xr.Dataset:
    """Return the quantiles of a level and of xi at each candidate threshold.

    A fit at one threshold is shown beside some that are more extreme.
    """
    if (data := fit.observations if fit.about.peaks else fit.unused_peaks) is None:
        raise InputError("this needs the result of fit_peaks, with enough separate peaks")
    data = data.steady
    levels = (
        data.shown(fit.tree["thresholds"]["threshold"].values)
        if fit.averaged
        else threshold_candidates(data)
    )
    subsets = [data.over(level) for level in levels]
    ends = np.array(
        [quantiles(stationary(fit, peaks, period), probabilities, 1).T for peaks in subsets]
    )
    table = {key: (("threshold", "quantile"), ends[:, i]) for i, key in enumerate(("level", "xi"))}
    counts = [peaks.is_peak.sum() for peaks in subsets]
    levels = data.shown(np.array([peaks.threshold for peaks in subsets]))
    return xr.Dataset({**table, "peaks": ("threshold", counts)}, {"threshold": levels})


@progress("Leaving out each observation")
def compare_fits(fits: Mapping[str, Any], cluster: Any = None) -> pd.DataFrame:
    """Compare fits to the same observations, by the density of each one given all the others.

    Use it in place of `arviz.loo` and `arviz.compare`. They cannot see that an end point moves when
    the most extreme value is left out. Here any observation for which reweighting may fail is
    refitted.

    Parameters
    ----------
    fits : dict
        By name, results of `fit_gev`; or PyMC or Bambi models, each alone or as a pair
        ``(idata, model)`` with its draws.
    cluster : optional
        For models, leave out whole clusters, which are given as to `adjust_for_dependence`.

    Returns
    -------
    pandas.DataFrame
        The best fit comes first. `elpd` is the sum of the log densities, `elpd_diff` its difference
        from the best, and `elpd_diff_se` that difference's standard error. ``attrs["pointwise"]``
        has each fit's terms.

    Raises
    ------
    InputError
        If the fits have other values, or censor or round them differently.

    See Also
    --------
    compare_distributions

    Examples
    --------
    >>> list(bev.compare_fits({"stationary": idata, "trend": trend}).index)
    ['stationary', 'trend']
    """
    if not isinstance(fits, Mapping) or not fits:
        raise InputError("give the fits as a dict by name")
    scores = {}
    seen: dict[str, Array] = {}
    for name, fit in fits.items():
        try:
            scores[name], seen[name] = _scores_of(fit, cluster)
        except InputError as error:
            raise InputError(f"for {name}, {error}") from error
        first = next(iter(seen))
        if seen[name].shape != seen[first].shape or not np.allclose(
            seen[name], seen[first], 1e-6, 0
        ):
            raise InputError(
                f"{first} and {name} are fits to different observations, so their densities cannot "
                "be compared. Give both the same values, censoring and resolution; "
                "censor_below=-np.inf keeps low values from being censored by default"
            )
    if len(set(map(len, scores.values()))) > 1:
        raise InputError("the fits group their values into different terms: give cluster=")
    table = ranked(scores)
    table.attrs["pointwise"] = {name: each.tolist() for name, each in scores.items()}
    return table


def _scores_of(fit: Any, cluster: Any) -> tuple[Array, Array]:
    """Return the terms, and rows of each observation's bounds, in which two fits must agree."""
    tree, model = (
        fit
        if isinstance(fit, tuple)
        else (fit, None)
        if isinstance(fit, xr.DataTree)
        else (None, fit)
    )
    if model is None:
        return _of_own_fit(tree, cluster)
    from bayesev.modeling.check.left_out import scores_of

    scores, (values, widths) = scores_of(tree, model, cluster)
    return scores, np.array([values, values + widths])


def _of_own_fit(tree: Any, cluster: Any) -> tuple[Array, Array]:
    """Return the left-out terms of a result of `fit_gev`, and the bounds of its observations."""
    about = describe(tree)
    if about.family != "gev" or about.kind != "blocks" or about.region or about.populations:
        raise InputError("give a result of fit_gev, or a pair of draws and their model")
    if cluster is not None:
        raise InputError("fit_gev has one value for each block, and so takes no cluster")
    if any(note.code in ("level_prior", "parameter_prior") for note in about.notes):
        raise InputError("the tree does not hold its further priors, so it cannot be refitted")
    fit = find_gev(tree)
    data = fit.observations
    data = data if data.years is None else data.take(np.argsort(data.years, kind="stable"))
    if len(data) > MAX_VALUES:
        raise InputError(f"fits can be compared for up to {MAX_VALUES:,} values")
    if (fitted := fit_family(FAMILIES["gev"]._replace(prior=fit.prior), data, about.terms)) is None:
        raise InputError("its posterior is too irregular to be refitted")
    levels = data.thresholds.one_by_one().levels
    lower, upper = data.intervals()
    bounds = data.shown(np.array([np.r_[lower, levels - np.inf], np.r_[upper, levels]]))
    return fitted.left_out(), np.sort(bounds, axis=0)
