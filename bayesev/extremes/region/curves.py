"""Each site's frequency curve: its pooled return levels beside its own record."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from bayesev.extremes.design import OFFSET
from bayesev.extremes.law import PARAMETERS, Law, period_variate
from bayesev.extremes.plotting_positions import moved_between, plotting_positions
from bayesev.extremes.region.stored import each_site
from bayesev.extremes.result import GEVFit
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array, quantiles, tails

PERIODS = 1 + np.geomspace(0.1, 499, 12)
_DRAWS = 2000


class Curve(NamedTuple):
    """Rarity is measured by the Gumbel variate."""

    variates: Array
    band: Array  # the lower end, the median and the upper end of the level at each variate
    record_variates: Array
    record: Array


def frequency_curves(fit: GEVFit, climate: Mapping[str, Any], ci_prob: float) -> Iterator[Curve]:
    """With covariates, each value is moved to what it would have been in this climate."""
    (dim,) = fit.varies_over
    law = fit.law(climate).map(lambda draws: trees.flat(draws)[:_DRAWS])
    variates = period_variate(PERIODS)
    bands = np.array([quantiles(law.level(u), tails(ci_prob), 0) for u in variates])
    is_short = fit.short_of_threshold(bands[:, 1], climate)
    medians = _at_the_medians(fit)
    for i, data in enumerate(each_site(fit, dim)):
        if fit.about.centres:
            data = moved_between(data, medians(i, data.covariates), medians(i, climate))
        rows, positions, is_drawn = plotting_positions(data)
        is_shown = is_drawn & (positions > 1 - 1 / PERIODS[0])
        yield Curve(
            variates[~is_short[:, i]],
            bands[~is_short[:, i], :, i].T,
            -np.log(-np.log(positions[is_shown])),
            data.shown(data.stand_ins[rows[is_shown]]),
        )


def _at_the_medians(fit: GEVFit) -> Callable[[int, Mapping[str, Any]], Law]:
    """Return a function of a site's number and of covariates, which gives its typical GEV."""
    about, posterior = fit.about, trees.group(fit.tree, "posterior")
    medians = {
        name: np.median(trees.flat(posterior[name])[:_DRAWS], axis=0)
        for name in (*PARAMETERS, *(f"{part}_slope" for part in about.sloped))
    }

    medians[f"{OFFSET}_slope"] = np.ones((len(medians["xi"]), len(about.centres.get(OFFSET, ()))))

    def law_at(site: int, covariates: Mapping[str, Any]) -> Law:
        shifts = {
            part: medians[f"{part}_slope"][site] @ [covariates[k] - c for k, c in centres.items()]
            for part, centres in about.centres.items()
        }
        mu, tau, xi = (medians[name][site] for name in PARAMETERS)
        return Law(mu, tau, xi, about.direction).shifted(shifts)

    return law_at
