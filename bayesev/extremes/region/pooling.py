"""Draw every site's GEV under the region's fields. docs/methods.md has the model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesev.extremes.region import exact_draws, fields, neighbours, stand_ins, storms
from bayesev.extremes.region.fields import Table, Variation
from bayesev.extremes.region.parameters import MU, XI, Parameters
from bayesev.extremes.region.places import Places
from bayesev.extremes.region.prior import SitePrior
from bayesev.extremes.region.smoothing import Smoothed, smooth
from bayesev.extremes.region.stand_ins import Normals, Refitted, Site
from bayesev.normality.gaussian import Gaussian
from bayesev.numerics.threads import in_threads
from bayesev.utils.arrays import Array
from bayesev.utils.errors import ImproperPosteriorError

_LEAST_FREEDOM = 5
# Each group of draws has its own variation of the fields, which few sites leave less certain.
_FEWEST_GROUPS, _MOST_GROUPS, _SITES_TIMES_GROUPS = 16, 64, 4000
_FEWEST_DRAWS, _TRIAL_DRAWS = 1024, 256  # from which a cavity is found: the last, and the earlier


@dataclass(frozen=True)
class Network:
    """The sites, and all that is known of them before they are pooled."""

    sites: Sequence[Site]
    first: Normals  # the moments of their own posteriors
    places: Places
    values: Array  # (year, site)
    covariates: Mapping[str, Array]  # each like the values
    twins: Mapping[int, int]  # each site that all but repeats another, and that other
    dependence: float | None  # if the user gave it

    @property
    def parameters(self) -> Parameters:
        return self.sites[0].parameters

    @cached_property
    def pooled(self) -> Array:
        """The fields that are pooled. With nothing to tell the sites apart, mu and tau are not."""
        return np.arange(MU if self.places.is_spatial else XI, len(self.parameters))

    @cached_property
    def regressors(self) -> Array:
        """As (site, pooled field, coefficient), with the coefficients by descriptor and field."""
        designs = np.array([self.places.design(field) for field in self.pooled])
        spread = np.einsum("fsj,fg->sfjg", designs, np.eye(len(self.pooled)))
        return spread.reshape(len(self.sites), len(self.pooled), -1)

    @cached_property
    def cover(self) -> list[neighbours.Block]:
        return list(neighbours.blocks(self.places))

    @cached_property
    def subsets(self) -> list[Array]:
        return fields.subsets(self.places, np.delete(np.arange(len(self.sites)), list(self.twins)))

    @cached_property
    def storms(self) -> storms.Storms:
        originals = np.arange(len(self.sites))
        for twin, original in self.twins.items():
            originals[twin] = originals[original]
        correlation = storms.fit_correlation(
            self.values, self.covariates, self.places, self.subsets
        )
        return storms.Storms(
            correlation, self.parameters, self.values, self.covariates, originals, self.dependence
        )

    @cached_property
    def mean_dependence(self) -> float:
        """The mean correlation of two sites' errors in xi."""
        return self.storms.dependence(self.places, self.subsets)

    @property
    def independent_sites(self) -> float:
        return storms.independent_sites(len(self.sites) - len(self.twins), self.mean_dependence)

    def standard_errors(self, draws: int, rng: np.random.Generator) -> Array:
        """Draw them as (site, kind, draw), with the t distribution's allowance for few years.

        How much the sites share is known only from so many years. A GEV's information is about
        twice as variable as a normal variance, so each of them counts as half a degree of freedom.
        """
        errors = self.storms.standard_errors(self.cover, draws, rng)
        years = np.median(np.sum(~np.isnan(self.values), axis=0))
        freedom = max((years - len(self.parameters)) / 2, _LEAST_FREEDOM)
        shared = 1 - self.independent_sites / len(self.sites)
        errors *= (freedom / rng.chisquare(freedom, draws)) ** (shared / 2)
        return errors

    def factors(self, own: Normals) -> Array:
        return self.storms.factors(self.first.mean, own.cov)

    def variations(
        self, own: Normals, subsets: list[Array], typical: Sequence[Variation] = ()
    ) -> list[Table]:
        """Fit each pooled field's, given the `typical` ones of the others, if those are known."""
        evidence = fields.Evidence(own, self.factors(own), self.storms, self.places)

        def fit(field: int) -> Table:
            others = {other: each for other, each in zip(self.pooled, typical) if other != field}
            return fields.fit_variation(field, evidence, subsets, others)

        return list(in_threads(fit, self.pooled))

    def smoothed(
        self, own: Normals, errors: Array, variations: Sequence[Variation], rng: np.random.Generator
    ) -> Smoothed:
        if not self.places.width:
            # An error that all sites share moves their mean, and is no reason to shrink them.
            own = own._replace(cov=own.cov * (1 - min(self.mean_dependence, storms.MOST)))
        return smooth(own, errors, variations, self.pooled, self.regressors, self.cover, rng)

    def refitted(self, own: Normals, smoothed: Normals) -> tuple[Refitted, Normals]:
        """Return the stand-ins after one step of expectation propagation, and their cavities."""
        others = stand_ins.cavities(smoothed, own.of(self.pooled))
        return stand_ins.refit(self.sites, own, self.first, others, self.pooled), others


def _moments(estimates: Array, draws: Array) -> Normals:
    """Of (site, field, draw), whose means are known better than the draws would give them."""
    covs = [centred @ centred.T for centred in map(np.subtract, draws, estimates[..., None])]
    return Normals(estimates, np.array(covs) / draws.shape[2])


def settle(network: Network, rng: np.random.Generator) -> tuple[Refitted, list[Variation]]:
    """Refit the stand-ins twice, against what the other sites say.

    Also return the typical variation of each pooled field.
    """
    own, typical = network.first, list[Variation]()
    standard = network.standard_errors(_TRIAL_DRAWS, rng)
    for _ in range(2):
        typical = [table.typical for table in network.variations(own, network.subsets[:1], typical)]
        trial = network.smoothed(own, network.factors(own) @ standard, typical, rng).fields
        smoothed = _moments(trial[..., 0], trial[..., 1:]).of(network.pooled)
        refitted = network.refitted(own, smoothed)[0]
        own = refitted.stand_ins
    return refitted, typical


class Pooled(NamedTuple):
    """Draws lie along the last axis."""

    fields: Array  # (site, field, draw)
    means: Array  # (pooled field, draw) over the region, with any location slope in its own units
    coefficients: Array  # (intercept or descriptor, pooled field, draw)
    variations: Array  # (spread, range or nugget; pooled field; draw)
    stand_ins: Normals
    distances: Array  # of each site's likelihood from its stand-in
    surprises: Normals  # of each stand-in, beside the other sites' prediction of it


def pool(
    network: Network, count: int, rng: np.random.Generator, advance: Callable[[], Any]
) -> Pooled:
    (own, _, _), typical = settle(network, rng)
    tables = network.variations(own, network.subsets, typical)
    pooled, smoothed = _normal_draws(network, own, tables, max(count, _FEWEST_DRAWS), rng)
    refitted, others = network.refitted(own, smoothed)
    kept = rng.permutation(pooled.fields.shape[2])[:count]  # mixes the groups

    def correct(i: int, own_rng: np.random.Generator) -> bool:
        """Replace one site's draws, and say whether that could be done."""
        cavity = Gaussian(others.mean[i], others.cov[i])
        near = Gaussian(refitted.posteriors.mean[i], refitted.posteriors.cov[i])
        prior = SitePrior(network.parameters, network.pooled, cavity)
        try:
            exact = exact_draws.corrected(pooled.fields[i], network.sites[i], prior, near, own_rng)
        except ImproperPosteriorError:
            return False
        pooled.fields[i, :, :count] = exact[:, kept]
        advance()
        return True

    sites = range(len(network.sites))
    is_done = np.array(list(in_threads(correct, sites, rng.spawn(len(sites)))))
    if not is_done.all():
        raise IrregularSitesError(~is_done)
    shared = (draws[..., kept] for draws in pooled[1:4])
    return Pooled(pooled.fields[..., :count], *shared, own, refitted.distances, pooled.surprises)  # type: ignore[arg-type, call-arg]


class IrregularSitesError(Exception):
    """The sites of this mask have posteriors that cannot be sampled with confidence."""


def _normal_draws(
    network: Network, own: Normals, tables: Sequence[Table], count: int, rng: np.random.Generator
) -> tuple[Pooled, Normals]:
    """Return at least `count` joint draws from the stand-ins, and the pooled fields' moments."""
    groups = int(np.clip(_SITES_TIMES_GROUPS / len(network.sites), _FEWEST_GROUPS, _MOST_GROUPS))
    groups = min(groups, count // 64) if network.places.width else _FEWEST_GROUPS
    size, pooled = -(-count // groups), network.pooled
    drawn = [table.draw(groups, size, rng) for table in tables]
    draws, factors = network.standard_errors(groups * size, rng), network.factors(own)

    def of_group(group: int, own_rng: np.random.Generator) -> tuple[Array, Normals, Array]:
        """Replace a group's errors by its draws; return its estimate, surprises, coefficients."""
        columns = slice(group * size, (group + 1) * size)
        variations = [
            Variation(
                np.sqrt(np.mean(each.spread[group] ** 2)), each.range[group], each.nugget[group]
            )
            for each in drawn
        ]
        smoothed = network.smoothed(own, factors @ draws[..., columns], variations, own_rng)
        draws[..., columns] = smoothed.fields[..., 1:]
        surprises = _moments(smoothed.surprises[..., 0].copy(), smoothed.surprises[..., 1:])
        return smoothed.fields[..., 0].copy(), surprises, smoothed.coefficients[..., 1:]

    estimates, surprises, coefficients = zip(
        *in_threads(of_group, range(groups), rng.spawn(groups))
    )
    of_draws = np.array(
        [[each.spread.ravel(), each.range.repeat(size), each.nugget.repeat(size)] for each in drawn]
    ).swapaxes(0, 1)
    effects = np.concatenate(coefficients, axis=2)
    means = _regional_means(network, draws, effects[0])
    result = Pooled(draws, means, effects, of_draws, own, np.empty(0), _mixture(surprises))
    return result, _moments(np.mean(estimates, axis=0), draws).of(pooled)


def _mixture(parts: Sequence[Normals]) -> Normals:
    means = np.stack([part.mean for part in parts], axis=2)
    between = _moments(means.mean(axis=2), means)
    return Normals(between.mean, between.cov + np.mean([part.cov for part in parts], axis=0))


def _regional_means(network: Network, draws: Array, intercepts: Array) -> Array:
    """Return each pooled field's intercept or, on a map, its average over the sites.

    A smooth part of long range leaves the intercept vague, though the region itself is well known.
    """
    parameters, pooled, on_a_map = network.parameters, network.pooled, network.places.width > 0
    means = draws.mean(axis=0)[pooled] if on_a_map else intercepts.copy()
    for row in parameters.rows_of("location") if parameters.is_ratio else ():
        mu = np.exp(parameters.signs[MU] * draws[:, MU])
        means[row - pooled[0]] = np.mean(
            mu * (draws[:, row] if on_a_map else means[row - pooled[0]]), axis=0
        )
    return means
