"""Leave-one-out for a PyMC model, with refits where reweighting its draws would fail."""

import math
import warnings
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.tensor import TensorVariable as Tensor

from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.errors import BayesevWarning, InputError
from bayesev.core.storage import describe
from bayesev.core.threads import one_thread
from bayesev.inference.left_out import Terms, left_out
from bayesev.inference.modes import frame_of
from bayesev.modeling.adjustment import clusters_of
from bayesev.modeling.check.density import Density, join
from bayesev.modeling.check.model_check import for_draws, refine
from bayesev.modeling.check.posterior_draws import Explorer, NoDraws, PosteriorDraws
from bayesev.modeling.distributions.formulas import RoundedGEVRV
from bayesev.modeling.frontends import frontend
from bayesev.modeling.graphs import evaluate, lowered
from bayesev.modeling.provenance import require_same_model
from bayesev.modeling.rows import observed_extremes
from bayesev.modeling.sample import is_confined

_STRETCHES = (1.1, 1.5)  # of the draws about their mean
_REFIT = (1, 4000)  # the shape of a refit's draws


class PartialDensity(Density):
    """A model's density with only those terms of its likelihood that are `kept`."""

    def __init__(self, model: pm.Model) -> None:
        super().__init__(model)
        self.terms = self.of_x(model.logp(model.observed_RVs, sum=False))
        self.term_shapes = [each.shape for each in evaluate(self.terms, {self.x: self.start})]
        self.kept = pytensor.shared(np.ones(sum(map(math.prod, self.term_shapes)), bool))

    @cached_property
    def log_density(self) -> Tensor:
        rest = self.of_x(self.model.varlogp + self.model.potentiallogp)
        return rest + pt.switch(self.kept, join(self.terms), 0.0).sum()

    @cached_property
    def _pointwise(self) -> Any:
        return pm.compile([self.x], join(self.terms), on_unused_input="ignore")

    def pointwise(self, points: Array) -> Array:
        """Return the log-likelihood over (point, term)."""
        return np.fmax([self._pointwise(point) for point in points], -np.inf)


def scores_of(tree: xr.DataTree | None, model: Any, cluster: Any) -> tuple[Array, Array]:
    """Return the log density of each term or cluster given the rest, and what was observed.

    The second has a column for each value: that value, and the width of what it stands for.
    """
    tree = refine(model=model, random_seed=0) if tree is None else tree
    front = frontend(model, tree, "compare_fits")
    _require_refittable(tree, front.model)
    density = PartialDensity(front.density().model)
    posterior = front.sampled(trees.group(tree, "posterior"))
    require_same_model(tree, posterior, front.model, front.density().variables.example)
    points = front.density().points_of(posterior)
    terms = density.pointwise(points)
    units = (
        np.arange(terms.shape[1])
        if cluster is None
        else clusters_of(front, cluster, density.term_shapes)
    )
    rng = np.random.default_rng(0)

    def drawn_without(unit: int) -> PosteriorDraws:
        density.kept.set_value(units != unit)
        explorer = Explorer(density, frame_of(points), rng)
        try:
            return explorer.draws(for_draws(_REFIT, explorer.is_hierarchy))
        except NoDraws as reason:
            raise InputError(f"a refit without some observations failed. {reason}") from None

    def refit(unit: int) -> Terms:
        drawn = drawn_without(unit)
        return _evenly(
            density.pointwise(drawn.points[0])[:, units == unit].sum(axis=1), lambda: drawn
        )

    observed = _observed(lowered(front.model))
    # The values that decide where a GEV or a GPD ends have the most variable terms.
    ends = [observed[0].argmin(), observed[0].argmax()] if observed.shape[1] == len(units) else []
    edges = (
        units[[*ends, *terms.std(axis=0).argsort()[-2:]]] if observed_extremes(front.model) else ()
    )
    with one_thread():
        by_unit = np.transpose(
            [terms[:, units == unit].sum(axis=1) for unit in range(units.max() + 1)]
        )
        return left_out(
            _evenly(by_unit, cache(partial(drawn_without, -1))),
            refit,
            {*edges, *_bounding(density, points, units)},
        ), observed


def _require_refittable(tree: xr.DataTree, model: pm.Model) -> None:
    if describe(tree).adjusted:
        raise InputError("these draws are adjusted: give those that were sampled, and cluster=")
    if is_confined(model):
        raise InputError(
            "gev_model and gev_prior keep every value inside the support, so none can be left out: "
            "give the result of fit_gev, or write the model with priors of its own"
        )
    if model.potentials:
        text = "A Potential counts as part of the prior, so any data in it are not scored."
        warnings.warn(text, BayesevWarning, stacklevel=2)


def _bounding(density: PartialDensity, points: Array, units: Array) -> set[int]:
    """Return the units that alone rule out some point just outside the posterior."""
    centre = points.mean(axis=0)
    probes = np.vstack([centre + stretch * (points - centre) for stretch in _STRETCHES])
    against = [np.unique(units[terms == -np.inf]) for terms in density.pointwise(probes)]
    return {int(each[0]) for each in against if len(each) == 1}


def _evenly(values: Array, drawn: Callable[[], PosteriorDraws]) -> Terms:
    def log_evidence() -> float:
        if (evidence := drawn().log_evidence) is None:
            raise InputError("some observations move the posterior too far to be scored")
        return evidence.value

    return Terms(values, np.full(len(values), 1 / len(values)), log_evidence)


def _observed(model: pm.Model) -> Array:
    """Return rows of the observed values, and of the width of what each one stands for."""
    columns = []
    for rv in model.observed_RVs:
        (values,) = evaluate([model.rvs_to_values[rv]], {})
        kind = f"{type(rv.owner.op).__name__} {rv.owner.op}".lower()
        widths = np.full(values.shape, np.inf if values.dtype.kind in "iub" else 0.0)
        inner = rv.owner.inputs[0] if "censored" in kind else rv
        if isinstance(inner.owner.op, RoundedGEVRV):
            widths += evaluate([inner.owner.inputs[-1]], {})[0]
        if "censored" in kind:
            lower, upper = evaluate([pt.as_tensor(each) for each in rv.owner.inputs[1:3]], {})
            widths[(values <= lower) | (values >= upper)] = np.inf
        columns.append([values.ravel(), widths.ravel()])
    return np.hstack(columns)
