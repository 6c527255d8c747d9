"""What every fit allows for by default: persistence, and low values that steer the upper tail.

docs/methods.md describes both. A grid's batch uses the same tests on arrays.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.errors import either, option
from bayesev.core.formatting import number, spans
from bayesev.core.notes import Note, noted
from bayesev.data.censoring import with_floor
from bayesev.data.covariates import Terms
from bayesev.data.observations import MIN_DISTINCT, Observations
from bayesev.gev.exact.nodes import make_nodes
from bayesev.gev.posterior import Model
from bayesev.gev.priors import ShapePrior, tabled_log_g
from bayesev.gev.regression import residuals, rough_fit
from bayesev.gev.screening.ties import settle_ties
from bayesev.gev.screening.trend import independent_shares

# The gain in log density from which the low values are censored. A true GEV's passes it in about
# one record of thirty.
MARGIN = 2.15
QUARTER, HALF = 0.25, 0.5
DRAWS = 128  # evenly spread, on which the test is made
_JOINING = 0.65
_SPREAD = 3.0  # of the points that are tried, over the posterior's own
_FEWEST_ABOVE = 6  # distinct values in the upper half


def allowed_for(given: Observations, model: Model) -> tuple[Observations, list[Note]]:
    """Return observations with the allowances that they call for under a model, and notes.

    Any allowances that were made for another model are taken back first.
    """
    if given.kind != "blocks":  # events keep the persistence of their years
        return given, []
    data = uncensored(given) if given.allowances.low_values else given
    power, notes = persistence_of(data, model.terms)
    data = data.with_power(power)
    if not data.allowances.low_values or model.prior.fixed is not None:
        return data, notes
    censored = with_lowest_censored(data, model.terms, _share_to_censor(data, model))
    return censored, notes + low_value_notes(data, censored)


def persistence_of(annual: Observations, terms: Terms) -> tuple[float, list[Note]]:
    """Return the power on the likelihood that allows for persistence, and a note if it is not 1."""
    if not annual.allowances.persistence or annual.years is None:
        return 1.0, []
    gauged = residuals(annual, terms).whole_gauged_years()
    order = np.argsort(gauged.years)  # type: ignore[arg-type]
    years = gauged.years[order]  # type: ignore[index]
    if not len(years) or not np.diff(years).all():  # the members of an ensemble share their years
        return 1.0, []
    shifting = {name for part in ("location", "proportional") for name in terms.get(part, ())}
    columns = np.reshape([gauged.covariates[name][order] for name in shifting], (-1, len(years)))
    (power,), (correlation,) = independent_shares(gauged.values[None, order], years, columns.T)
    if power == 1:
        return 1.0, []
    text = (
        f"Each year tends to follow the last, with a correlation of about {correlation:.1f}. So "
        f"the {len(years):,} years count as {max(power * len(years), MIN_DISTINCT):,.0f} "
        "independent ones, which widens the intervals."
    )
    advice = f"{option('persistence', False)} takes the years as independent."
    return power, [noted("persistence", text, advice, correlation=correlation, share=power)]


def lowest_levels(ordered: Array, share: float) -> Array:
    """Return the level that about this share of each sorted row lies under, between two values.

    It is -inf where too few distinct values would be left.
    """
    counts = np.sum(~np.isnan(ordered), axis=1, keepdims=True)
    rises = ordered[:, 1:] > ordered[:, :-1]
    misses = np.abs(np.arange(1, ordered.shape[1]) - share * counts + 0.1)
    below = np.where(rises, misses, np.inf).argmin(axis=1, keepdims=True)
    levels = np.take_along_axis(ordered, below + np.arange(2), axis=1).mean(axis=1)
    above = (rises & (ordered[:, 1:] > levels[:, None])).sum(axis=1)
    return np.where(above >= _FEWEST_ABOVE, levels, -np.inf)


def with_lowest_censored(data: Observations, terms: Terms, share: float) -> Observations:
    """Return the observations with this share of the gauge's values counted only as being low."""
    if not share or len(data.whole_gauged_years()) <= _FEWEST_ABOVE:
        return data
    rough = rough_fit(data, terms)
    (level,) = lowest_levels(np.sort(rough.residuals.whole_gauged_years().values)[None], share)
    return data.censored_below(level if rough.moved is None else rough.moved(level))


def uncensored(data: Observations) -> Observations:
    """Return the observations with each censored value that was recorded taken as exact."""
    if not (is_low := data.under & (data.values < data.upper)).any():
        return data
    lower, upper = np.where(is_low, data.values, [data.lower, data.upper])
    return with_floor(replace(data, lower=lower, upper=upper), data.floor)


@np.errstate(all="ignore")
def gains(draws: Array, prior: ShapePrior, loglik: Callable[..., Array]) -> Array:
    """Return how much better another GEV near the posterior explains the upper half of a record.

    `draws` has mu, tau and xi along its first axis and even draws along its last. `loglik` is that
    of the record with its lower half censored. The draws are spread out, and the best of those
    points is compared with the median draw.
    """
    mu, tau, xi = draws
    points = np.array([mu, np.log(tau), xi])
    centre = points.mean(axis=-1, keepdims=True)
    others = centre + _SPREAD * (points - centre)
    # An honest record that strains against the prior must not gain by leaving it. Joining it counts
    # in part for a heavy tail, which low values are apt to cause.
    costs = tabled_log_g(prior.table, centre[2]) - tabled_log_g(prior.table, others[2])
    scores = loglik(others[0], np.exp(others[1]), others[2]) - np.maximum(
        costs, _JOINING * (centre[2] > 0) * costs
    )
    return np.fmax.reduce(scores, axis=-1) - np.median(loglik(mu, tau, xi), axis=-1)


def _share_to_censor(data: Observations, model: Model) -> float:
    """Return the least share of low values without which the fit explains the upper half."""
    # Allowing for persistence would weaken the test, and low values steer the tail just as much.
    steady = residuals(data.with_power(1.0), model.terms)
    if (upper_half := with_lowest_censored(steady, {}, HALF)) is steady:
        return 0.0
    loglik = make_nodes(*upper_half.tempered).loglik
    for share in (0.0, QUARTER):
        table = settle_ties(with_lowest_censored(steady, {}, share), model.prior)[1]
        if not gains(np.array(table.even_draws)[:, ::4], model.prior, loglik) > MARGIN:
            return share
    return HALF


def low_value_notes(before: Observations, after: Observations) -> list[Note]:
    """Return a note that names the values which were censored, and says why."""
    if after is before:
        return []
    is_low = after.under & (after.values < after.upper)
    mild, tail = after.direction.pick(("lowest", "upper"), ("highest", "lower"))
    level = float(after.shown(np.median(after.upper[is_low])))
    years = "" if after.years is None else f", of {spans(after.years[is_low])},"
    text = (
        f"The {is_low.sum():,} {mild} values{years} would steer the {tail} tail, which they do not "
        f"resemble. So they count only as being {after.direction.pick('under', 'over')} "
        f"{'about ' * bool(after.covariates)}{number(level, np.ptp(after.values) / 100)}."
    )
    keep = after.direction.pick(
        either("censor_below=-np.inf", "--censor-below=-inf"),
        either("censor_above=np.inf", "--censor-above=inf"),
    )
    return [noted("low_values", text, f"{keep} keeps them exact.", level=level, count=is_low.sum())]
