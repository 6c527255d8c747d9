"""The draws of one record's fit as a result tree."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from bayesev.core import description, storage
from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.notes import Note
from bayesev.data.observations import Observations
from bayesev.data.peaks import Peaks
from bayesev.data.time.timeline import YEAR
from bayesev.gev import events
from bayesev.gev.law import PARAMETERS, Law, pointwise_loglik
from bayesev.gev.posterior import Posterior, Sample
from bayesev.gev.prepare import Prepared
from bayesev.gev.priors import is_named
from bayesev.gev.regression import designs, law_at, split_slopes
from bayesev.gev.result import description_of
from bayesev.gev.storage import ANNUAL, UNUSED_PEAKS, as_group, climates_group, data_groups

_OUTLINE = 1500  # stretches of a series whose range is kept, for its picture


class Solution(NamedTuple):
    """A sample of a posterior or, for peaks, of a mixture over thresholds."""

    data: Observations  # as they were fitted; of peaks, all those over the lowest threshold
    posterior: Posterior  # of a mixture, the one with most weight
    sample: Sample
    laplace: xr.Dataset | str  # or why there is none
    notes: list[Note]
    log_evidence: Array | None = None  # of each threshold, for its own peaks
    chosen: Array | None = None  # the threshold of each draw, by its number

    @property
    def law_by_row(self) -> Law:
        """The GEV over (draw, row)."""
        parts = designs(self.data, self.posterior.model.terms)
        centred = {part: design.centred for part, design in parts.items()}
        return law_at(self.sample.draws, self.data, parts, centred)


def as_tree(
    prepared: Prepared,
    solution: Solution,
    shape: tuple[int, int],
    is_pointwise: bool,
    replicas: Array | None,
) -> xr.DataTree:
    """Return the tree, with the pointwise log-likelihood and any replicas if they are asked for."""
    data, fitted, sample, laplace = solution[:4]
    prior, terms = fitted.model[:2]
    parts = designs(data, terms)
    slopes = split_slopes(sample.draws, parts)
    variables = dict(zip(PARAMETERS, sample.draws))
    variables |= {f"{part}_slope": rows.T for part, rows in slopes.items()}
    labels = {f"{part}_covariate": terms[part] for part in slopes}
    stats = {} if sample.lp is None else {"lp": sample.lp}
    further = {f"{part}_mean": (f"{part}_covariate", each.mean) for part, each in parts.items()}
    if not is_named(prior):
        further |= {
            "prior_eta": ("knot", prior.table[0]),
            "prior_log_density": ("knot", prior.table[1]),
        }
    groups = {"posterior": trees.draws_group(variables, shape, labels)}
    groups |= data_groups(data, terms, further)
    if prepared.peaks is not None:
        groups |= _groups_of_peaks(prepared, prepared.peaks, solution)
        stats["threshold"] = np.full(sample.draws.shape[1], np.nan)
    if prepared.candidates is not None:
        stats["threshold"] = data.shown(prepared.candidates.levels[solution.chosen])
    groups["sample_stats"] = trees.draws_group(stats, shape)
    groups |= climates_group(data.climates)
    if is_pointwise:
        groups |= _pointwise_groups(solution, shape, replicas)
        groups["log_prior"] = trees.log_prior_group(groups, "gev", data.power)
    if not isinstance(laplace, str):
        groups["laplace"] = laplace
    is_mixed = sample.evidence is None
    about = description_of(
        data,
        terms,
        prior,
        fitted.xi_upper,
        solution.notes,
        peaks=describe_peaks(prepared),
        method="exact" if fitted.is_exact else "importance",
        evidence=sample.evidence,
        independent_evidence=None if is_mixed else fitted.independent_evidence,
        effective_draws=sample.effective,
        irregular_mass=np.mean(sample.draws[2] <= -0.5)
        if is_mixed
        else fitted.xi_cdf(-0.5, sample.draws),
        no_laplace=laplace if isinstance(laplace, str) else None,
    )
    return storage.build(groups, about)


def describe_peaks(prepared: Prepared) -> description.Peaks | None:
    """Return the thresholds, the time observed and the run length of a fit that uses its peaks."""
    if prepared.peaks is None or prepared.candidates is None:
        return None
    data = prepared.observations
    main = data.shown(prepared.candidates.main.given.threshold)
    years = round(data.years_observed, 9)
    return description.Peaks(main, data.shown(data.threshold), years, prepared.peaks.run_length)


def _groups_of_peaks(prepared: Prepared, peaks: Peaks, solution: Solution) -> dict[str, xr.Dataset]:
    """Return the table of thresholds, and what the page sets beside the answer."""
    data = solution.data
    terms = solution.posterior.model.terms
    groups = {} if peaks.peak_years is None else {"series": _outline(peaks)}
    levels = np.array([peaks.threshold])
    values = peaks.values
    weights = 0.0
    log_evidence = np.nan
    if (candidates := prepared.candidates) is not None:
        levels = candidates.levels
        values = data.steady.values[data.is_peak]
        weights, log_evidence = candidates.weights, solution.log_evidence  # type: ignore[assignment]
        groups |= {} if prepared.annual is None else {ANNUAL: as_group(prepared.annual, terms)}
    elif prepared.unused_peaks is not None:
        levels = events.threshold_candidates(prepared.unused_peaks)
        groups[UNUSED_PEAKS] = as_group(prepared.unused_peaks, terms)
    counts = (values > levels[:, None]).sum(axis=1)
    columns = {
        "weight": weights + 0.0 * counts,
        "peaks": counts,
        "log_evidence": log_evidence + 0.0 * counts,
    }
    table = {name: ("threshold", column) for name, column in columns.items()}
    attrs = {"years": peaks.years, "run_length": peaks.run_length}
    return groups | {"thresholds": xr.Dataset(table, {"threshold": data.shown(levels)}, attrs)}


def _outline(peaks: Peaks) -> xr.Dataset:
    """Return what the page's picture shows of the series. Times are in years, to about a month."""
    series = peaks.observed.series
    times = series.dates
    year = times.months[0] / 12 + (times.seconds - times.seconds[0]) / YEAR
    stretch = ((year - year.min()) / (np.ptp(year) or 1) * _OUTLINE).astype(int)
    starts = np.flatnonzero(np.diff(stretch, prepend=-1))
    arrays: dict[str, tuple[str, Array]] = {
        "time": ("stretch", year[starts]),
        "lowest": ("stretch", np.minimum.reduceat(series.values, starts)),
        "highest": ("stretch", np.maximum.reduceat(series.values, starts)),
        "peak_time": ("storm", year[peaks.rows]),
        "peak": ("storm", series.values[peaks.rows]),
        "peak_drift": ("storm", series.direction.mirror(peaks.recorded - peaks.values)),
    }
    return xr.Dataset(arrays, attrs={"listed": int(peaks.observed.is_excerpt)})


def _pointwise_groups(
    solution: Solution, shape: tuple[int, int], replicas: Array | None
) -> dict[str, xr.Dataset]:
    """Return the group `log_likelihood`, and `posterior_predictive` if there are replicas.

    Beside replicas ArviZ needs one term for each recorded value, so the terms of the censored years
    are then shared evenly among those. Their sum is still the whole log-likelihood.
    """
    data = solution.data
    terms = pointwise_loglik(data, solution.law_by_row)
    arrays = {"log_likelihood": terms}
    rows = np.arange(len(data))
    if replicas is not None:
        rows = rows[~data.is_placeholder]
        of_censored = terms.sum(axis=1) - terms[:, rows].sum(axis=1)
        arrays["log_likelihood"] = terms[:, rows] + of_censored[:, None] / len(rows)
        arrays["posterior_predictive"] = replicas[:, rows]
    is_by_row = arrays["log_likelihood"].shape[1] == len(rows)
    dims = *trees.SAMPLE_DIMS, "block" if is_by_row else "any_block"
    empty = trees.draws_group({}, shape)
    if is_by_row and data.labels is not None:
        empty = empty.assign_coords(block=data.labels[rows])
    return {name: empty.assign(y=(dims, each.reshape(*shape, -1))) for name, each in arrays.items()}


def replicated(solution: Solution, rng: np.random.Generator) -> Array:
    """Draw each row anew, over (draw, row), given the way in which it came to be recorded."""
    data = solution.data
    law = solution.law_by_row
    # On the scale of -log F a block's extreme is exponential, and selection truncates that.
    most = data.level_weights * np.exp(-law.variate(data.shown(_selection_levels(data))))
    rates = -np.log1p(rng.random(most.shape) * np.expm1(-most))
    with np.errstate(divide="ignore"):
        values = data.shown(law.level(np.log(data.level_weights / rates)))
    cap = np.min(data.lower[data.upper == np.inf], initial=np.inf)
    return data.shown(np.minimum(values, cap) if cap >= data.values.max() else values)


def _selection_levels(data: Observations) -> Array:
    """Return the level that each row's value had to pass in order to be recorded, or -inf."""
    is_whole = ~data.is_historic & ~data.is_partial
    of_list = np.min(data.upper[data.is_placeholder & is_whole], initial=np.inf)
    levels = np.full(len(data), of_list if of_list <= data.values[is_whole].min() else -np.inf)
    levels[data.is_partial] = np.median(data.values[is_whole])
    if len(perceived := data.thresholds.whole.levels):
        levels[data.is_historic] = perceived.min()
    for first, last, level in data.periods if data.years is not None else ():
        is_within = (data.years >= first - 1) & (data.years <= last + 1)  # type: ignore[operator]
        levels[is_within & (data.is_historic | (data.years <= last))] = data.shown(level)  # type: ignore[operator]
    return np.where(levels <= data.values, levels, -np.inf)
