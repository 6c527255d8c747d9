"""A hierarchy's other form: non-centred where data say little, and centred where they say much."""

from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Mul
from pytensor.tensor import TensorVariable as Tensor

from bayesev.arrays import Array
from bayesev.digits import listing
from bayesev.modeling.check.density import Density, join
from bayesev.modeling.graphs import Batched, evaluate, like, plain
from bayesev.modeling.internals import location_and_scale
from bayesev.normality.changes import Coordinates, Map

# For free variables by their place, the location and the scale that standardise them.
type Laws = dict[int, list[Tensor]]


class Funnel(NamedTuple):
    coordinates: Coordinates
    columns: Array  # a mask of those that become standard under the prior
    cause: str
    scales: Array  # the columns of the unknown scales


@lru_cache(maxsize=2)
def find_funnel(density: Density) -> Funnel | None:
    """For every free variable whose scale is unknown too."""
    model, laws = density.model, {}
    for i, rv in enumerate(model.free_RVs):
        law = location_and_scale(rv) if model.rvs_to_transforms[rv] is None else None
        if law and _above(model, law[1:]):
            laws[i] = law
    if not laws or density.natural:
        return None
    below, top = _names(model, laws)
    cause = f"a funnel in {top}: the smaller that is, the narrower {below}"
    sizes = [int(np.prod(shape)) for shape in density.shapes]
    columns = np.repeat([i in laws for i in range(len(sizes))], sizes)
    advice = f"The cause is {cause}. Writing {below} in the non-centred form"
    return Funnel(
        Coordinates(*_maps(density, laws), advice), columns, cause, _scales(density, laws)
    )


@lru_cache(maxsize=2)
def find_reverse_funnel(density: Density) -> Funnel | None:
    """For every offset that an unknown scale multiplies."""
    model, laws = density.model, {}
    for product in ancestors([*model.observed_RVs, *model.potentials]):
        node = product.owner
        if not (node and isinstance(getattr(node.op, "scalar_op", None), Mul)):
            continue
        for offset, scale in permutations(node.inputs) if len(node.inputs) == 2 else ():
            fits = offset in model.free_RVs and 0 < offset.ndim == product.ndim
            above = _above(model, [scale]) if fits else []
            if above and offset not in above and (law := location_and_scale(offset)):
                positive = all(model.rvs_to_transforms[rv] is not None for rv in above)
                free = model.rvs_to_transforms[offset] is None and not _above(model, law)
                if positive and free and _same_shape(density, offset, product):
                    laws[model.free_RVs.index(offset)] = [0 * scale, 1 / abs(scale)]
    if not laws or density.natural:
        return None
    below, top = _names(model, laws)
    cause = f"that the data fix {below} times {top}, so that one falls as the other rises"
    advice = f"Writing {below} in the centred form"
    return Funnel(
        Coordinates(*_maps(density, laws), advice),
        np.zeros(len(density.start), bool),
        cause,
        _scales(density, laws),
    )


def _above(model: pm.Model, graphs: list[Tensor]) -> list[Tensor]:
    reached = set(ancestors(graphs, model.free_RVs))
    return [rv for rv in model.free_RVs if rv in reached]


def _same_shape(density: Density, *graphs: Tensor) -> bool:
    own = density.of_x([plain(each) for each in density.model.replace_rvs_by_values(graphs)])
    return len({value.shape for value in evaluate(own, {density.x: density.start})}) == 1


def _scales(density: Density, laws: Laws) -> Array:
    above, sizes = (
        _above(density.model, [law[1] for law in laws.values()]),
        map(np.prod, density.shapes),
    )
    return np.flatnonzero(
        np.repeat([rv in above for rv in density.model.free_RVs], list(map(int, sizes)))
    )


def _names(model: pm.Model, laws: Laws) -> tuple[str, str]:
    scales = _above(model, [law[1] for law in laws.values()])
    return listing([model.free_RVs[i].name for i in laws], 4), listing(
        [rv.name for rv in scales], 4
    )


def _maps(density: Density, given: Laws) -> tuple[Map, Map]:
    model, x = density.model, density.x
    laws = {i: list(map(plain, model.replace_rvs_by_values(given[i]))) for i in sorted(given)}

    def mapping(backward: bool) -> Map:
        parts, own, log_jacobian = list(density.parts), list(density.parts), 0 * x[0]
        for i, law in laws.items():
            values = {value: like(value, part) for value, part in zip(model.value_vars, own)}
            location, scale = graph_replace(law, values, strict=False)
            if backward:
                parts[i] = own[i] = location + scale * parts[i]
            else:
                parts[i] = (parts[i] - location) / scale
            log_jacobian += pt.broadcast_to(pt.log(scale), density.shapes[i]).sum()
        function = Batched(x, [join(parts), log_jacobian])
        return lambda points: tuple(function(points))  # type: ignore[return-value]

    return mapping(False), mapping(True)
