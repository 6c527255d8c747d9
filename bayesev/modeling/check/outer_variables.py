"""Split a model's variables into outer ones, and inner ones that are nearly normal given those.

A variable is outer if it sets how wide others are: it enters the prior of another variable as
anything but its location, or it multiplies other variables, or it is one of the few parameters
beside the linear predictor in a likelihood. The split is a guess from the model's graph, and the
importance weights judge it.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pytensor.graph.basic import Apply
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.shape import Shape, Shape_i

from bayesev.core.arrays import Array
from bayesev.core.formatting import listing
from bayesev.modeling.check.density import Density
from bayesev.modeling.graphs import bare, lowered

# PyTensor's names for the distributions whose last two parameters are a location and a scale.
_LOCATED = {"normal", "multivariate_normal", "t", "cauchy", "laplace", "logistic", "lognormal"}
_PRODUCTS = ("Dot", "Solve", "Einsum")  # as they appear in the names of matrix operations
_LINEAR_TRANSFORMS = {"zerosum"}
_FEW = 6  # parameters beside a likelihood's linear predictor; more are effects themselves

type Names = frozenset[str]


class Split(NamedTuple):
    outer: Array  # the density's columns
    outer_names: list[str]
    inner_names: list[str]
    is_hierarchy: bool  # some outer variable scales inner ones, and not only the data
    funnel: str  # names the priors that narrow without limit, if any do
    owners: Array  # the variable of each column

    @property
    def movable(self) -> Array:
        """The columns of the inner variables that are few enough to become outer ones."""
        small = [name for name in self.inner_names if np.sum(self.owners == name) <= _FEW]
        return np.flatnonzero(np.isin(self.owners, small))

    def with_outer(self, columns: Array) -> "Split":
        """Return the split with the variables of these columns made outer ones."""
        moved = [name for name in self.inner_names if name in self.owners[columns]]
        return self._replace(
            outer=np.flatnonzero(np.isin(self.owners, self.outer_names + moved)),
            outer_names=self.outer_names + moved,
            inner_names=[name for name in self.inner_names if name not in moved],
        )


@lru_cache(maxsize=2)
def find_split(density: Density) -> Split:
    """Return the model's outer and inner variables, by the rules at the top of this module."""
    model = lowered(density.model)
    sizes = {rv.name: int(np.prod(shape)) for rv, shape in zip(model.free_RVs, density.shapes)}
    nodes, sources = _sources(model)
    scales = {rv.name: _prior_scales(rv, sources) for rv in model.free_RVs}
    outer = frozenset[str]().union(*scales.values())
    unconstrained = {
        rv.name
        for rv, transform in model.rvs_to_transforms.items()
        if transform is None or transform.name in _LINEAR_TRANSFORMS
    }

    def size(names: Names) -> int:
        return sum(sizes[name] for name in names)

    def sides(node: Apply) -> tuple[Names, list[Names]]:
        """Return the inner variables of the node's largest input, and what the others add."""
        inputs = [sources.get(each, frozenset()) - outer for each in node.inputs]
        largest = max(inputs, key=lambda names: (size(names & unconstrained), size(names)))
        return largest, [names - largest for names in inputs if names - largest]

    is_hierarchy = bool(outer)
    for node in filter(_is_product, nodes):
        effects, factors = sides(node)
        multiplied = sum(bool(sources.get(each)) for each in node.inputs) > 1
        is_hierarchy |= multiplied and any(sizes[name] > 1 for name in effects)
        outer = outer.union(*factors)
    for observed in model.observed_RVs:
        outer = outer.union(
            *(names for names in sides(bare(observed).owner)[1] if size(names) <= _FEW)
        )

    narrowed = [name for name in sizes if scales[name] and name in unconstrained]
    causes = [name for name in sizes if any(name in scales[each] for each in narrowed)]
    funnel = f"a funnel in {listing(causes, 4)}: the smaller that is, the narrower "
    return Split(
        np.flatnonzero(np.repeat([name in outer for name in sizes], list(sizes.values()))),
        [name for name in sizes if name in outer],
        [name for name in sizes if name not in outer],
        is_hierarchy,
        funnel + listing(narrowed, 4) if narrowed else "",
        np.repeat(list(sizes), list(sizes.values())),
    )


def _sources(model: pm.Model) -> tuple[list[Apply], dict[Tensor, Names]]:
    """Return the nodes of the model's density, and the nearest free variables above each value."""
    sources = {rv: frozenset([rv.name]) for rv in model.free_RVs}
    nodes = list(toposort([*model.free_RVs, *model.observed_RVs, *model.potentials]))
    for node in nodes:
        inputs = [] if isinstance(node.op, Shape | Shape_i) else node.inputs
        names = frozenset[str]().union(*(sources.get(each, ()) for each in inputs))
        for output in node.outputs:
            sources.setdefault(output, frozenset() if output in model.observed_RVs else names)
    return nodes, sources


def _prior_scales(rv: Tensor, sources: dict[Tensor, Names]) -> Names:
    """Return the free variables in this one's prior, other than in its location."""
    node = bare(rv).owner
    inputs = list(node.inputs)
    if getattr(node.op, "name", None) in _LOCATED:
        del inputs[-2]
    return frozenset[str]().union(*(sources.get(each, ()) for each in inputs))


def _is_product(node: Apply) -> bool:
    if isinstance(getattr(node.op, "scalar_op", None), ps.Mul | ps.TrueDiv | ps.Pow):
        return True
    name = type(getattr(node.op, "core_op", node.op)).__name__
    return any(word in name for word in _PRODUCTS)
