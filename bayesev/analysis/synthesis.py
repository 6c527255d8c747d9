"""From the fits of all the sources to the table of their synthesis."""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri, softmax

from bayesev.analysis.attribution import extreme_of_year
from bayesev.analysis.lookup import find_each_gev
from bayesev.core import tree as trees
from bayesev.core.arrays import Array, defined_quantiles, tails
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import listing
from bayesev.core.notes import Note, noted, warn
from bayesev.data.units import same_units
from bayesev.gev import risk
from bayesev.gev.result import GEVFit, in_units
from bayesev.gev.risk import compare_climates

ENDS = ("", "_lower", "_upper")
COMBINED = ("observations", "models", "synthesis", "posterior")
_FEWEST_EFFECTIVE = 200
_USUAL = np.array([0.5, 0.025, 0.975])  # the recipe and the checks are defined for 95% intervals
_ONE_SD = [0.1587, 0.5, 0.8413]
_FAR = 4.0  # standard deviations, of a model's error and the models' spread together
_OUTLYING = "The change in {} lies far from those of the other models, so it is left out."


class Source(NamedTuple):
    """Draws for the later climate against the earlier."""

    intensity_change: Array
    probability_ratio: Array
    growth: Array  # the log of the ratio of the two levels
    level: float  # the event, at its median
    checked: dict[str, Array]  # the scale and the shape in the present

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, fit: GEVFit, year: int, change: float, period: float, relative: bool) -> "Source":
        present = fit.scenario.stated({"year": year})
        climates = present, fit.scenario.versus({"change": change}, present)
        now, other = (fit.law(climate).map(trees.flat) for climate in climates)
        level = now.return_level(period)
        sign = -np.sign(change)
        found = compare_climates(now, other, level)
        growth = sign * np.log1p(found.percent_change / 100)
        scale = now.tau / now.mu if relative else now.tau
        checked = {"scale": scale, "shape": now.xi}
        return cls(
            sign * found.intensity_change, found.ratio**sign, growth, np.median(level), checked
        )


def _synthesis_table(
    observations: Mapping[str, GEVFit],
    models: Mapping[str, GEVFit],
    year: int | None,
    change: float,
    period: float,
    ci_prob: float,
    passing_only: bool,
) -> tuple[pd.DataFrame, list[Note]]:
    """Return the table, and the notes on the synthesis itself."""
    fits = _all_sources(observations, models)
    probabilities = tails(ci_prob)[[1, 0, 2]]
    if risk.checked_periods(period).ndim or np.ndim(change) or not 0 < abs(change) < np.inf:
        raise InputError("a synthesis is for one period, and one change that is not 0")
    year = _last_year(observations) if year is None else year
    relative = all("proportional" in fit.about.centres for fit in fits.values())
    sources = {}
    for name, fit in fits.items():
        try:
            sources[name] = Source.of(fit, year, change, period, relative)
        except InputError as error:
            raise InputError(f"for {name}, {error}") from error
    observed = [sources[name] for name in observations]
    checks = _checks(observed, {name: sources[name] for name in models})
    failing = [name for name in models if "poor" in (x["agreement"] for x in checks[name].values())]
    if not (kept := [name for name in models if not (passing_only and name in failing)]):
        raise InputError("no model passes its check, so report the observations alone")
    # Models' magnitudes are biased, so a proportional change is pooled as a ratio.
    pooled = "growth" if relative else "intensity_change"
    outlying = _outlying({name: getattr(sources[name], pooled) for name in kept})
    kept = [name for name in kept if name not in outlying]
    modelled = [sources[name] for name in kept]
    weights = side_weights(*([getattr(s, pooled) for s in each] for each in (observed, modelled)))

    def column(field: str, to_scale: Any = np.asarray, back: Any = np.asarray) -> Array:
        own = [
            defined_quantiles(getattr(source, field), probabilities) for source in sources.values()
        ]
        recipes = _recipe(observed, modelled, field, to_scale)
        stretch = ndtri(probabilities[2]) / ndtri(_USUAL[2])
        recipes = back(recipes[:, :1] + stretch * (recipes - recipes[:, :1]))
        draws = np.concatenate([getattr(source, field) for source in observed])
        return np.vstack([own, recipes, defined_quantiles(draws, probabilities, weights=weights)])

    columns = {
        "intensity_change": column("intensity_change"),
        "probability_ratio": column("probability_ratio", np.log, np.exp),
    }
    if relative:
        growth = column("growth")
        level = np.mean([source.level for source in observed])
        columns["percent_change"] = 100 * np.expm1(growth)
        sign = np.sign(change)  # the recipe's changes, for an event of the observed size
        columns["intensity_change"][-4:-1] = sign * level * np.expm1(sign * growth[-4:-1])
    table = pd.DataFrame(
        {key + end: rows[:, i] for key, rows in columns.items() for i, end in enumerate(ENDS)},
        pd.Index([*fits, *COMBINED], name="source"),
    )
    notes = [
        *_rarity_of_the_year(observations, year, period),
        *_disagreements(checks, passing_only),
        *(noted("outlying_model", _OUTLYING.format(name), model=name) for name in outlying),
        *_conflict(_recipe(observed, modelled, pooled), weights),
    ]
    first = next(iter(observations.values())).about
    unconverted = [
        name
        for name, fit in fits.items()
        if first.units and fit.about.units and not same_units(fit.about.units, first.units)
    ]
    table.loc[unconverted, [f"intensity_change{end}" for end in ENDS]] = np.nan
    table.attrs = {
        "question": {"year": year, "change": change, "period": period, "ci_prob": ci_prob},
        "about": {"quantity": first.quantity, "units": first.units, "station": first.station},
        "covariate": first.covariates[0],
        "observed": list(observations),
        "left_out": [name for name in models if name not in kept],
        "checks": checks,
        "notes": [vars(note) for note in (*notes, *_notes_of(fits, year, change))],
    }
    return table, notes


@np.errstate(all="ignore")
def _recipe(
    observed: list[Source], modelled: list[Source], field: str, to_scale: Any = np.asarray
) -> Array:
    """Return World Weather Attribution's rows for one figure, with 95% intervals."""
    observed_rows, modelled_rows = (
        to_scale([defined_quantiles(getattr(source, field), _USUAL) for source in sources])
        for sources in (observed, modelled)
    )
    return combined(observed_rows, modelled_rows, ndtri(_USUAL[2]))


def _outlying(changes: Mapping[str, Array]) -> list[str]:
    """Return the models whose change lies far from the median model's, of at least three."""
    low, estimates, high = np.quantile(
        [each[: min(map(len, changes.values()))] for each in changes.values()], _ONE_SD, axis=1
    )
    gaps = np.abs(estimates - np.median(estimates))
    errors = np.maximum(high - low, np.median(high - low)) / 2
    is_far = gaps > _FAR * np.hypot(errors, np.median(gaps) / ndtri(0.75))
    return [name for name, far in zip(changes, is_far) if far and len(changes) > 2]


def require_synthesis(table: Any) -> None:
    if not isinstance(table, pd.DataFrame) or "checks" not in table.attrs:
        raise InputError("expected the table that synthesize returns")


def _all_sources(
    observations: Mapping[str, GEVFit], models: Mapping[str, GEVFit]
) -> dict[str, GEVFit]:
    """Check that the sources can be combined, and return them in the first one's units."""
    if taken := set(observations) & set(models) | {*observations, *models} & set(COMBINED):
        raise InputError(f"each row needs a name of its own: rename {listing(sorted(taken))}")
    fits = {**observations, **models}
    for name, fit in fits.items():
        if len(fit.about.covariates) != 1 or fit.varies_over or fit.about.populations:
            raise InputError(f"{name} must be the fit of one record with one covariate")
    kinds = {
        "directions": {name: str(fit.about.direction) for name, fit in fits.items()},
        "kinds of trend": {name: listing(fit.about.centres) for name, fit in fits.items()},
    }
    for what, by_source in kinds.items():
        if len(examples := {value: name for name, value in by_source.items()}) > 1:
            each = listing(f"{value} for {name}" for value, name in examples.items())
            raise InputError(f"the sources have different {what}: {each}")
    units = next(iter(fits.values())).about.units
    for name, fit in fits.items():
        # A model's proportional change is the same in any units, even those that do not convert.
        is_free = name in models and "proportional" in fit.about.centres
        with suppress(InputError) if is_free else nullcontext():
            fits[name] = in_units(fit, units, name)
    return fits


def _last_year(observations: Mapping[str, GEVFit]) -> int:
    years = [fit.observations.years for fit in observations.values()]
    if any(each is None for each in years):
        raise InputError("the sources need their years, by which to find the present in each")
    return int(min(each.max() for each in years if each is not None))


def _checks(
    observed: list[Source], models: Mapping[str, Source]
) -> dict[str, dict[str, dict[str, Any]]]:
    """Judge as World Weather Attribution does: by the estimate, or else by the overlap."""
    checks: dict[str, dict[str, dict[str, Any]]] = {name: {} for name in (COMBINED[0], *models)}
    for key in ("scale", "shape"):
        real = defined_quantiles(
            np.concatenate([source.checked[key] for source in observed]), _USUAL
        )
        checks[COMBINED[0]][key] = dict(zip(("median", "lower", "upper"), real.tolist()))
        for name, source in models.items():
            median, lower, upper = defined_quantiles(source.checked[key], _USUAL).tolist()
            verdict = "reasonable" if lower <= real[2] and upper >= real[1] else "poor"
            verdict = "good" if real[1] <= median <= real[2] else verdict
            checks[name][key] = {
                "median": median,
                "lower": lower,
                "upper": upper,
                "agreement": verdict,
            }
    return checks


def _rarity_of_the_year(observations: Mapping[str, GEVFit], year: int, period: float) -> list[Note]:
    """Return a note on the period of the year's own extreme, which may not be the event's."""
    periods = {}
    for name, fit in observations.items():
        with suppress(InputError):  # the record lacks that year
            chance = risk.exceedance_probability(fit, extreme_of_year(fit, year), {"year": year})
            periods[name] = 1 / max(float(np.median(chance)), 1e-6)
    if not periods:
        return []
    each = listing(f"{float(f'{value:.2g}'):,g} years in {name}" for name, value in periods.items())
    text = (
        f"The figures are for a {period:g}-year event. The extreme that was observed in {year} has "
        f"a return period of about {each}."
    )
    return [
        noted(
            "observed_event",
            text,
            "To attribute it, give the period of the series that you trust most as "
            f"{option('period')}.",
        )
    ]


def _disagreements(checks: Mapping[str, Any], are_left_out: bool) -> list[Note]:
    notes = []
    for key in ("scale", "shape"):
        if poor := [name for name, each in checks.items() if each[key].get("agreement") == "poor"]:
            text = f"The {key} of {listing(poor, 30)} disagrees with the observations. Such models "
            text += "are left out." if are_left_out else "still count here."
            advice = "" if are_left_out else f"{option('passing_only', True)} leaves them out."
            notes.append(noted("model_disagrees", text, advice, parameter=key, models=poor))
    return notes


def _conflict(recipe: Array, weights: Array) -> list[Note]:
    _, lower, upper = recipe[:2].T
    if lower.max() <= upper.min() and 1 / (weights @ weights) >= _FEWEST_EFFECTIVE:
        return []
    text = (
        "The observations and the models disagree on the change. Both syntheses assume that they "
        "measure the same thing, so report the two apart."
    )
    return [noted("sources_conflict", text)]


def _notes_of(fits: Mapping[str, GEVFit], year: int, change: float) -> list[Note]:
    """Return the sources' own notes, those of one kind together."""
    kinds: dict[str, dict[str, Note]] = {}
    for name, fit in fits.items():
        for note in (*fit.notes, *fit.far_from_record({"year": year, "change": change})):
            kinds.setdefault(note.code, {}).setdefault(name, note)
    notes = []
    for by_source in kinds.values():
        (name, note), *others = by_source.items()
        note = replace(note, text=f"For {name}: {note.text}")
        likewise = f"There are notes of this kind on {listing(k for k, _ in others)} too."
        notes.append(note.followed_by(likewise) if others else note)
    return notes


def synthesize(
    observations: Mapping[str, xr.DataTree],
    models: Mapping[str, xr.DataTree],
    year: int | None = None,
    change: float = -1.2,
    period: float = 100,
    *,
    ci_prob: float = 0.95,
    passing_only: bool = False,
) -> pd.DataFrame:
    """Attribute an event from several observed series and climate models together.

    Parameters
    ----------
    observations, models : dict
        By name, fits with one covariate each, such as that source's own global temperature.
    year : int, optional
        The present, by default the last year that the observations share.
    change : float
        The other climate's covariate, less the present one's. The results are the present against
        a cooler past or, if this is positive, a warmer future against the present.
    period : float
        In each source, the event is the one with this return period in the present.
    passing_only : bool
        Leave out the models whose scale or shape disagrees with the observations. A model whose
        change lies far from those of all the others is always left out. Both keep their rows.

    Returns
    -------
    pandas.DataFrame
        `intensity_change` and `probability_ratio`, each also with `_lower` and `_upper`; and
        `percent_change` if the fits are proportional. Each source has a row. The rows
        "observations", "models" and "synthesis" follow World Weather Attribution's recipe, which
        has no answer (NaN) if a ratio is unbounded. "posterior" is the Bayesian synthesis. `report`
        and `plot_synthesis` take the table, and ``attrs["checks"]`` says whether each model's scale
        and shape agree with the observations.

    Warns
    -----
    BayesevWarning
        If a model's scale or shape, or the models' change, disagrees with the observations.

    References
    ----------
    Otto and others (2024), Formally combining different lines of evidence in extreme-event
    attribution, Advances in Statistical Climatology, Meteorology and Oceanography 10.

    Examples
    --------
    >>> table = bev.synthesize({"gauge": trend}, {"model": trend}, year=1987, change=-50)
    >>> list(table.index)
    ['gauge', 'model', 'observations', 'models', 'synthesis', 'posterior']
    """
    sources = find_each_gev(observations, "observations"), find_each_gev(models, "models")
    table, notes = _synthesis_table(*sources, year, change, period, ci_prob, passing_only)
    warn(notes)
    return table


# World Weather Attribution's synthesis (Otto and others, 2024).
#
# Each source is a row of its estimate and the two ends of its interval, on a scale on which errors
# add: a change, or the logarithm of a ratio. `z` is the normal score of those ends.

_SIDES = np.array([-1.0, 1.0])


def _variances(rows: Array, z: float) -> Array:
    """Return each source's variance under and over its estimate."""
    return ((rows[:, 1:] - rows[:, :1]) / z) ** 2


def _row(estimate: float, variances: Array, z: float) -> Array:
    return np.r_[estimate, estimate + _SIDES * z * np.sqrt(variances)]


def of_observations(rows: Array, z: float) -> Array:
    """They describe the same weather, so more of them do not narrow the interval."""
    mean = rows.mean(axis=0)
    between = rows[:, 0].var(ddof=1) if len(rows) > 1 else 0.0
    return _row(mean[0], _variances(mean[None], z)[0] + between, z)


def of_models(rows: Array, z: float) -> Array:
    """Models that differ by more than their noise get a common variance that explains it."""
    from scipy.optimize import brentq  # slow to import

    estimates = rows[:, 0]
    variances = _variances(rows, z)

    def weights(spread: float) -> Array:
        precisions = 1 / (((rows[:, 2] - rows[:, 1]) / (2 * z)) ** 2 + spread)
        return precisions / precisions.sum()

    def excess(spread: float) -> float:
        gaps = estimates - weights(spread) @ estimates
        facing = np.where(gaps > 0, variances[:, 0], variances[:, 1])
        return float(np.sum(gaps**2 / (facing + spread))) - (len(rows) - 1)

    is_scattered = len(rows) > 1 and excess(0.0) > 0
    spread = brentq(excess, 0, 2 * np.ptp(estimates) ** 2) if is_scattered else 0.0
    return _row(float(weights(spread) @ estimates), weights(spread) @ variances + spread, z)


def of_both(rows: Array, z: float) -> Array:
    weights = (rows[:, 2] - rows[:, 1]) ** -2
    weights /= weights.sum()
    return _row(weights @ rows[:, 0], weights @ _variances(rows, z), z)


def combined(observed: Array, modelled: Array, z: float) -> Array:
    """Return the rows of the observations, the models and both; NaN where a source is unbounded."""
    parts = np.array(
        [
            combine(rows, z) if np.isfinite(rows).all() else np.full(3, np.nan)
            for combine, rows in ((of_observations, observed), (of_models, modelled))
        ]
    )
    return np.vstack([parts, of_both(parts, z)])


# The Bayesian synthesis: the real change is one more draw from the models' population.
#
# Each model's change is normal about a common mean, with an unknown spread, and is measured with
# the error of its own fit. The predictive distribution of a further member is the prior of the
# observed change. The fits' own prior on it is flat, or nearly, so their draws need only be
# reweighted.

_SPREADS = 200  # quantiles of the spread's prior, over which it is integrated
_KNOTS = 400


def log_predictive(changes: Array, estimates: Array, errors: Array, scale: float) -> Array:
    """Return the log density of a further member's change, up to a constant.

    The mean has a flat prior, and the spread a half-Cauchy one with this scale.
    """
    # The nodes crowd towards 0, where models that agree closely put the spread.
    shares = ((np.arange(_SPREADS) + 0.5) / _SPREADS) ** 2
    spreads = scale * np.tan(np.pi / 2 * shares)[:, None]
    precisions = 1 / (errors**2 + spreads**2)
    total = precisions.sum(axis=1, keepdims=True)
    means = precisions @ estimates[:, None] / total
    misfit = (precisions * (estimates - means) ** 2 - np.log(precisions)).sum(axis=1, keepdims=True)
    variances = spreads**2 + 1 / total
    log_weights = np.log(shares[:, None] / total / variances) / 2 - misfit / 2
    return np.logaddexp.reduce(log_weights - (changes - means) ** 2 / variances / 2, axis=0)


def side_weights(observed: list[Array], modelled: list[Array]) -> Array:
    """Return the weights of the observed series' draws of the change, laid end to end.

    The series are rival accounts of the same weather, so their posteriors are mixed.
    """
    low, estimates, high = np.transpose([np.quantile(draws, _ONE_SD) for draws in modelled])
    changes = np.concatenate(observed)
    sizes = list(map(len, observed))
    scale = float(np.ptp(np.quantile(changes, _ONE_SD))) / 2
    knots = np.quantile(changes, np.linspace(0, 1, _KNOTS))
    log_prior = np.interp(changes, knots, log_predictive(knots, estimates, (high - low) / 2, scale))
    return softmax(log_prior - np.log(np.repeat(sizes, sizes)))
