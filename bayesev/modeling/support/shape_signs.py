"""Join the draws from the two sides of xi = 0, which no sampler can cross in the end-point form."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayesev.modeling.check.density import Density
from bayesev.normality import bridge
from bayesev.results import tree as trees


def mix(sides: list[tuple[xr.DataTree, pm.Model]], seed: Any) -> xr.DataTree:
    """Take each draw from one side or the other, in the ratio of their evidence."""
    rng, evidence = np.random.default_rng(seed), []
    for tree, model in sides:
        density = Density(model)
        points = density.points_of(trees.group(tree, "posterior"))
        evidence.append(bridge.evidence_from_draws(points, density.log_posterior, rng))
    (first, _), (second, _) = sides
    share = np.exp(evidence[0] - np.logaddexp.reduce(evidence))
    posterior = trees.group(first, "posterior")
    shape = [posterior.sizes[dim] for dim in trees.SAMPLE_DIMS]
    chosen = xr.DataArray(rng.random(shape) < share, dims=trees.SAMPLE_DIMS)
    for name in ("posterior", "sample_stats", "log_likelihood"):
        if name in first.children:
            one, other = trees.group(first, name), trees.group(second, name)
            first[name] = one.map(
                lambda v, other=other: v.where(chosen, other[v.name]).astype(v.dtype),
                keep_attrs=True,
            )
    return first
