"""Draw every site's GEV under the region's fields. docs/methods.md has the model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import chdtrc, ndtri, softmax

from bayesev.core.arrays import Array
from bayesev.core.errors import ImproperPosteriorError
from bayesev.core.formatting import odds, percent
from bayesev.core.notes import Note, about_site, noted
from bayesev.core.threads import in_threads
from bayesev.gev.priors import NAMED
from bayesev.inference.gaussian import Gaussian
from bayesev.region import fields, likelihoods, neighbours, storms
from bayesev.region.fields import Smoothed, Table, Variation, smooth
from bayesev.region.likelihoods import Normals, Refitted, Site
from bayesev.region.parameters import DRAWS, MU, TAU, XI, Parameters, SitePrior, chance_of_record
from bayesev.region.places import Places

_LEAST_FREEDOM = 5
_YEARS_A_DEGREE = 4
# Each group of draws has its own variation of the fields, which few sites leave less certain.
_FEWEST_GROUPS = 16
_MOST_GROUPS = 64
_SITES_TIMES_GROUPS = 4000
# From which a cavity is found: the last, and the earlier.
_FEWEST_DRAWS = 1024
_TRIAL_DRAWS = 256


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
        """The fields that are pooled. With nothing to tell the sites apart, mu is not."""
        return np.arange(MU if self.places.is_spatial else TAU, len(self.parameters))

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

        How much the sites share is known only from so many years. A few great storms carry most of
        that, so several years count as one degree of freedom (see calibration/spatial_study.py).
        """
        errors = self.storms.standard_errors(self.cover, draws, rng)
        years = np.median(np.sum(~np.isnan(self.values), axis=0))
        freedom = max((years - len(self.parameters)) / _YEARS_A_DEGREE, _LEAST_FREEDOM)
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
        others = likelihoods.cavities(smoothed, own.of(self.pooled))
        return likelihoods.refit(self.sites, own, self.first, others, self.pooled), others


def _moments(estimates: Array, draws: Array) -> Normals:
    """Return the moments of (site, field, draw), whose means are known better than by the draws."""
    covs = [centred @ centred.T for centred in map(np.subtract, draws, estimates[..., None])]
    return Normals(estimates, np.array(covs) / draws.shape[2])


def settle(network: Network, rng: np.random.Generator) -> tuple[Refitted, list[Variation]]:
    """Refit the stand-ins twice, against what the other sites say.

    Also return the typical variation of each pooled field.
    """
    own = network.first
    typical = list[Variation]()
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
    """Pool the sites' likelihoods, and return joint draws of their fields."""
    (own, _, _), typical = settle(network, rng)
    tables = network.variations(own, network.subsets, typical)
    pooled, smoothed = _normal_draws(network, own, tables, max(count, _FEWEST_DRAWS), rng)
    refitted, others = network.refitted(own, smoothed)
    kept = _under_the_prior(pooled.means[XI - network.pooled[0]], count, rng)

    def correct(i: int, own_rng: np.random.Generator) -> bool:
        """Replace one site's draws, and say whether that could be done."""
        cavity = Gaussian(others.mean[i], others.cov[i])
        near = Gaussian(refitted.posteriors.mean[i], refitted.posteriors.cov[i])
        prior = SitePrior(network.parameters, network.pooled, cavity)
        try:
            exact = likelihoods.corrected(pooled.fields[i], network.sites[i], prior, near, own_rng)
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


def _under_the_prior(xi_means: Array, count: int, rng: np.random.Generator) -> Array:
    """Choose draws, in random order, so that the region's mean shape has the default prior.

    That matters where the sites are worth few records, as one gauge's durations are.
    """
    shares = softmax(NAMED["typical"].log_g(xi_means)).cumsum()
    return rng.permutation(
        np.searchsorted(shares, (np.arange(count) + rng.random()) / count * shares[-1])
    )


class IrregularSitesError(Exception):
    """The sites of this mask have posteriors that cannot be sampled with confidence."""


def _normal_draws(
    network: Network, own: Normals, tables: Sequence[Table], count: int, rng: np.random.Generator
) -> tuple[Pooled, Normals]:
    """Return at least `count` joint draws from the stand-ins, and the pooled fields' moments."""
    groups = int(np.clip(_SITES_TIMES_GROUPS / len(network.sites), _FEWEST_GROUPS, _MOST_GROUPS))
    groups = min(groups, count // 64) if network.places.width else _FEWEST_GROUPS
    size = -(-count // groups)
    drawn = [table.draw(groups, size, rng) for table in tables]
    draws = network.standard_errors(groups * size, rng)
    factors = network.factors(own)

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
    return result, _moments(np.mean(estimates, axis=0), draws).of(network.pooled)


def _mixture(parts: Sequence[Normals]) -> Normals:
    means = np.stack([part.mean for part in parts], axis=2)
    between = _moments(means.mean(axis=2), means)
    return Normals(between.mean, between.cov + np.mean([part.cov for part in parts], axis=0))


def _regional_means(network: Network, draws: Array, intercepts: Array) -> Array:
    """Return each pooled field's intercept or, on a map, its average over the sites.

    A smooth part of long range leaves the intercept vague, though the region itself is well known.
    """
    parameters = network.parameters
    pooled = network.pooled
    on_a_map = network.places.width > 0
    means = draws.mean(axis=0)[pooled] if on_a_map else intercepts.copy()
    for row in parameters.rows_of("location") if parameters.is_ratio else ():
        mu = np.exp(parameters.signs[MU] * draws[:, MU])
        means[row - pooled[0]] = np.mean(
            mu * (draws[:, row] if on_a_map else means[row - pooled[0]]), axis=0
        )
    return means


VALIDATION = "validation"  # the tree's group
_APART = 0.05  # the chance that any site of a sound region is named as not belonging
# Years.
_COMMON = 2
_RARE = 100
_POOR_COVERAGE = 0.88


def validate(network: Network, pooled: Pooled, names: dict[str, Array]) -> xr.Dataset:
    """Predict each site from the rest. The fields' spreads and ranges are not refitted."""
    own = pooled.stand_ins
    fields = network.pooled
    surprises = pooled.surprises
    # How all of a site's fields move with the pooled ones, by its own record.
    follows = own.cov[:, :, fields] @ np.linalg.inv(own.of(fields).cov)
    predicted = own.mean - (follows @ surprises.mean[..., None])[..., 0]

    def level(values: Array, period: float) -> Array:
        return network.parameters.law(values.T).return_level(period)

    def score(period: float) -> Array:
        steps = (
            1e-3
            * np.sqrt(np.einsum("sff->fs", own.cov))[:, :, None]
            * np.eye(len(own.cov[0]))[:, None]
        )
        slopes = [
            (level(predicted + step, period) - level(predicted, period)) / step.sum(axis=1)
            for step in steps
        ]
        along = np.einsum("fs,sfp->sp", slopes, follows)
        variance = np.einsum("sp,spq,sq->s", along, surprises.cov, along)
        return np.einsum("sp,sp->s", along, surprises.mean) / np.sqrt(variance.clip(1e-300))

    sds = np.sqrt(np.einsum("sff->sf", surprises.cov)).clip(1e-150)
    standard = surprises.mean / sds
    correlations = surprises.cov / sds[:, None] / sds[..., None]
    squares = np.einsum("sp,spq,sq->s", standard, np.linalg.pinv(correlations), standard)
    own_records = [
        chance_of_record(site.target.data, site.target.designs, site.rows_of(draws[:, :DRAWS]))
        for site, draws in zip(network.sites, pooled.fields)
    ]
    columns = {
        "left_out_z_100": score(_RARE),
        "left_out_chance": np.minimum(chdtrc(len(fields), squares), own_records),
        "stand_in_distance": pooled.distances,
    }
    attrs = {"coverage_100": _covered(columns["left_out_z_100"])}
    if network.places.is_spatial:
        recorded = level(network.first.mean, _COMMON)
        expected = level(predicted, _COMMON)
        columns |= {
            "own_median": recorded,
            "left_out_median": expected,
            "left_out_z_2": score(_COMMON),
        }
        attrs["coverage_2"] = _covered(columns["left_out_z_2"])
        attrs["median_rmse"] = float(np.sqrt(np.mean((recorded - expected) ** 2)))
        if min(recorded.min(), expected.min()) > 0:
            attrs["factorial_error"] = float(
                np.exp(np.sqrt(np.mean(np.log(recorded / expected) ** 2)))
            )
    (dim,) = names
    return xr.Dataset({name: (dim, column) for name, column in columns.items()}, names, attrs)


def _covered(scores: Array) -> float:
    return float(np.mean(np.abs(scores) < ndtri(0.975)))


def notes_from(checks: xr.Dataset, names: list[Any]) -> list[Note]:
    """Name the sites that do not belong, and warn if the predictions are too sure."""
    what = "Its GEV does" if "own_median" in checks else "Its shape does"
    notes = [
        about_site(
            name,
            noted(
                "does_not_belong",
                f"{what} not belong with the rest (the chance is {odds(chance)}), "
                "so pooling may mislead for it: check its record, or fit it alone.",
                chance=chance,
            ),
        )
        for name, chance in zip(names, checks["left_out_chance"].values)
        if chance < _APART / len(names)
    ]
    covered = min(checks.attrs.get(f"coverage_{period}", 1) for period in (_COMMON, _RARE))
    if covered < min(_POOR_COVERAGE, 0.95 - 3.5 * np.sqrt(0.05 * 0.95 / len(names))):
        text = (
            f"The 95% predictions of sites that were left out hold only {percent(covered)} of "
            "them, so the intervals may be too narrow: add descriptors, or split the region."
        )
        notes.append(noted("poor_validation", text, coverage=covered))
    return notes
