"""Make a network of the screened sites: their places, the form of their fields, their stand-ins."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesev.data.observations import Observations
from bayesev.extremes.design import OFFSET
from bayesev.extremes.posterior import posterior
from bayesev.extremes.region import stand_ins
from bayesev.extremes.region.parameters import MU, Parameters
from bayesev.extremes.region.places import Places, require_informative
from bayesev.extremes.region.pooling import Network
from bayesev.extremes.region.sites import Sites, annual_table
from bayesev.extremes.region.twins import find_twins
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing

_UNLIKE = 3.0  # the largest site over the smallest, from which positive values take ratios
_NOT_POSITIVE = 0.05  # of a site's posterior at mu <= 0, beyond which it has no log mu
_FEW = 0.2  # of the sites, which are left out for that before the region gives up ratios


def assemble(sites: Sites, places: Places, dependence: float | None, is_one_gauge: bool) -> Network:
    """`places` has a row for every site that was given. Some sites may be left out here."""
    for name in list(sites.observations):
        if (is_missing := places.descriptors.loc[name].isna()).any():
            lacking = listing(places.descriptors.columns[is_missing])
            sites.refuse(name, InputError(f"it has no value of the descriptor {lacking}"))
    terms = sites.model.terms
    if OFFSET in terms:  # every site's mu must hold at the same offsets
        offsets = [each.rough.designs[OFFSET].mean for each in sites.posteriors.values()]
        for name, data in sites.observations.items():
            centred = replace(data, offset_centres=np.mean(offsets, axis=0))
            sites.posteriors[name] = posterior(centred, sites.model)
    roughs = {name: each.rough for name, each in sites.posteriors.items()}
    targets = {name: each.target for name, each in sites.posteriors.items()}
    alone = {name: stand_ins.own_posterior(targets[name], roughs[name]) for name in roughs}
    for name in (name for name, (rows, weights) in alone.items() if len(weights) <= 2 * len(rows)):
        sites.leave_out(name, "its likelihood is too irregular to be pooled")
    sites.require_enough()
    is_ratio = _settle_form(sites, alone, places.is_spatial)
    sites.require_enough()

    names = list(sites.observations)
    places = places.take(places.coordinates.index.get_indexer(names))
    if not is_one_gauge:
        require_informative(places.descriptors)
    centres = {
        part: dict(zip(each, np.mean([roughs[name].designs[part].mean for name in names], axis=0)))
        for part, each in terms.items()
    }
    parameters = Parameters(is_ratio, sites.observations[names[0]].direction, centres)
    members = [
        stand_ins.Site(targets[name], roughs[name], parameters, not places.is_spatial)
        for name in names
    ]
    values = annual_table(sites).to_numpy()
    return Network(
        members,
        stand_ins.first_stand_ins(members, [alone[name] for name in names]),
        places,
        values,
        {name: annual_table(sites, name).to_numpy() for _, name in parameters.slopes},
        {} if is_one_gauge else find_twins(values),
        dependence,
    )


def _settle_form(sites: Sites, alone: Mapping[Any, tuple[Array, Array]], is_spatial: bool) -> bool:
    """Return whether the fields take the ratio form, and leave out the few sites that cannot."""
    if not _differ_by_ratios(list(sites.observations.values())):
        return False
    near_zero = [
        name
        for name in sites.observations
        if alone[name][1] @ (alone[name][0][MU] <= 0) > _NOT_POSITIVE
    ]
    if len(near_zero) > is_spatial * _FEW * len(sites.observations):
        return False
    for name in near_zero:
        sites.leave_out(name, "its usual extreme is too near 0 to be compared by ratios")
    return True


def _differ_by_ratios(sites: list[Observations]) -> bool:
    """Whether the values have a floor of 0, or are positive and of quite different sizes."""
    if all(data.floor == 0 for data in sites):
        return True
    values = [data.shown(data.stand_ins[data.informative]) for data in sites]
    sizes = [np.median(each) for each in values]
    return min(each.min() for each in values) >= 0 and max(sizes) > _UNLIKE * min(sizes)
