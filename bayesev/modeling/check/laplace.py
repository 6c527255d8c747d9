"""`compute_laplace`: a verified Laplace approximation of any continuous PyMC model."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.gradient import NullTypeGradError

from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.description import Description, Outcome
from bayesev.core.errors import BayesevWarning, InputError
from bayesev.core.formatting import listing
from bayesev.inference.convergence import MIN_EFFECTIVE, out_of_balance, unlike_weighted
from bayesev.inference.gaussian import Gaussian
from bayesev.inference.modes import NoMode, laplace
from bayesev.modeling.check.density import MAX_DENSE, Density, split
from bayesev.modeling.check.posterior_draws import (
    NESTED_BUDGET,
    NESTED_BUDGET_IF_ASKED,
    NO_DERIVATIVES,
    Explorer,
    PosteriorDraws,
)
from bayesev.modeling.check.recording import (
    Approximation,
    read_approximation,
    record_nested,
    record_normal,
)
from bayesev.modeling.frontends import Frontend, frontend
from bayesev.modeling.gev_draws import record_gevs
from bayesev.modeling.graphs import Draft, evaluate
from bayesev.modeling.provenance import ANOTHER, require_same_model
from bayesev.normality import total_variation
from bayesev.normality.comparison import NESTED

_UNSAMPLED = "its outer parameters could not be sampled"
_SEEN = 8  # draws from which modes are searched for
_NOT_ITS_DRAWS = f"{ANOTHER}, or from an approximation: they do not follow this one"


def compute_laplace(
    idata: xr.DataTree,
    model: Any = None,
    center: str = "mode",
    space: str = "unconstrained",
    *,
    random_seed: Any = 0,
) -> xr.DataTree:
    """Add a model's Laplace approximation to its draws, with all that `check_normality` needs.

    The tree is changed in place, and returned. Afterwards the model is no longer needed. A
    hierarchy gets its nested Laplace approximation too.

    Parameters
    ----------
    model : pymc.Model or bambi.Model, optional
        The model that gave the draws; by default the one in context.
    center : {"mode", "mle"}
        The posterior's mode in the chosen space, Jacobian included (unlike `pm.find_MAP`); or the
        maximum of the likelihood, in which Potentials count.
    space : {"unconstrained", "natural"}
        The sampler's transformed variables, or the variables as you wrote them. In the natural
        space a simplex, or the like, loses its last element.

    Raises
    ------
    InputError
        If the draws have other variables or data than the model, are impossible under it, or are an
        approximation's.

    Warns
    -----
    BayesevWarning
        If there is no approximation. The tree then holds the reason, and the check repeats it.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model():
    ...     rate = pm.Gamma("rate", 3, 1)
    ...     result = bev.compute_laplace(pm.sample(cores=1, random_seed=1, quiet=True))
    >>> round(float(result.laplace["cov"].squeeze()), 4)  # of log(rate)
    0.3333
    """
    if center not in ("mode", "mle") or space not in ("unconstrained", "natural"):
        raise InputError("center is 'mode' or 'mle', and space is 'unconstrained' or 'natural'")
    return compare_with_draws(idata, model, None, center, space, random_seed)


def compare_with_draws(
    tree: xr.DataTree, model: Any, approximation: Any, center: str, space: str, random_seed: Any
) -> xr.DataTree:
    """Add any approximation to a tree of draws, as `compute_laplace` adds Laplace's."""
    front, posterior = _prepared(tree, model)
    rng = np.random.default_rng(random_seed)
    density = front.density()
    try:
        _require_usable(front, posterior)
        seen = _far_apart(density.points_of(posterior))
        explorer = Explorer(density, None, rng, NESTED_BUDGET, seen=seen)
        if space == "natural":
            density = NaturalDensity(density.model, posterior, center == "mle")
        elif center == "mle":
            density = Density(density.model, True)
        candidate = read_approximation(approximation, front)
        drawn = _draws_of(density, posterior)
        at_mode, reason = _mode_of(explorer, density, drawn)
        modes = max(len(explorer.known_modes.noticeable), 1)
        has_normal = at_mode is not None or candidate.label != Approximation().label
        has_nested = density is explorer.density and explorer.has_nested_hierarchy
        if modes == 1 and (has_normal or has_nested):
            _require_its_draws(tree, explorer, density, drawn)
        has_nested = has_nested and bool(
            record_nested(
                tree, front, explorer, drawn, total_variation.AIM, total_variation.NESTED_DRAWS
            )
        )
        if has_normal:
            record_normal(tree, front, density, drawn, candidate, at_mode, modes, rng)
            return storage.amend(tree, no_laplace=None)
        if has_nested:  # which is the one to check, so there is nothing to warn of
            return storage.amend(tree, no_laplace=reason)
    except (NoMode, NullTypeGradError, NotImplementedError) as error:
        reason = str(error) if isinstance(error, NoMode) else NO_DERIVATIVES
    warnings.warn(f"There is no Laplace approximation: {reason}.", BayesevWarning, stacklevel=3)
    return storage.amend(tree, no_laplace=reason)


def compare_nested_with_draws(tree: xr.DataTree, model: Any, random_seed: Any) -> xr.DataTree:
    """Return the tree with the nested approximation alone, or one that says why there is none."""
    front, posterior = _prepared(tree, model)
    rng = np.random.default_rng(random_seed)
    explorer = Explorer(front.density(), None, rng, NESTED_BUDGET_IF_ASKED)
    try:
        _require_usable(front, posterior)
        drawn = _draws_of(explorer.density, posterior)
        _require_its_draws(tree, explorer, explorer.density, drawn)
        if record_nested(
            tree, front, explorer, drawn, total_variation.AIM, total_variation.NESTED_DRAWS
        ):
            return storage.amend(tree, no_laplace=None)
        reason = _UNSAMPLED if isinstance(explorer.nested, tuple) else str(explorer.nested)
    except NoMode as error:
        reason = str(error)
    outcome = Outcome(NESTED, "undefined", f"There is none, because {reason}.")
    return storage.stamp(xr.DataTree(), Description(outcome=outcome))


def _prepared(tree: xr.DataTree, model: Any) -> tuple[Frontend, xr.Dataset]:
    """Clear the tree of earlier comparisons, and return the model and its PyMC draws."""
    if storage.describe(tree).exact:
        raise InputError("an exact fit needs no compute_laplace: call check_normality on it")
    if label := trees.approximation_in(tree):
        raise InputError(
            f"these are draws of the {label} approximation, not of the posterior: give them to "
            "check_normality, with model="
        )
    front = frontend(model, tree, "compute_laplace")
    posterior = front.sampled(trees.group(tree, "posterior"))
    density = front.density()
    require_same_model(tree, posterior, density.model, density.variables.example)
    if not storage.describe(tree).family and front.bambi is None:
        record_gevs(tree, density.model)
    for name in {"laplace", trees.PUSHED, trees.NESTED, trees.NESTED_DRAWS} & set(tree.children):
        del tree[name]
    return front, posterior


def _require_usable(front: Frontend, posterior: xr.Dataset) -> None:
    if discrete := [value.name for value in front.model.discrete_value_vars]:
        raise NoMode(f"{listing(discrete)} is discrete, and must be summed out first")
    if posterior.sizes["chain"] * posterior.sizes["draw"] < MIN_EFFECTIVE:
        raise NoMode("there are too few draws to start from")


def _draws_of(density: Density, posterior: xr.Dataset) -> PosteriorDraws:
    points = density.points_of(posterior)
    shape = [posterior.sizes[d] for d in trees.SAMPLE_DIMS]
    log_densities = density.log_posterior(points)
    if impossible := np.sum(log_densities == -np.inf):
        raise InputError(f"{ANOTHER}: {impossible} of them are impossible under this one")
    return PosteriorDraws("mcmc", points.reshape(*shape, -1), log_densities.reshape(shape))


def _far_apart(points: Array) -> Array:
    """Return a few draws, each as far as possible from the earlier ones, to reach every mode."""
    scaled = points / (points.std(axis=0) + 1e-300)
    distances = np.full(len(points), np.inf)
    chosen = [0]
    while len(chosen) < _SEEN:
        distances = np.minimum(distances, np.linalg.norm(scaled - scaled[chosen[-1]], axis=1))
        chosen.append(int(np.argmax(distances)))
    return points[chosen]


def _require_its_draws(
    tree: xr.DataTree, explorer: Explorer, density: Density, drawn: PosteriorDraws
) -> None:
    """Raise `NoMode` if the draws do not follow the model's density.

    Draws without a sampler's statistics could be an approximation's, and get a second test.
    """
    if len(density.start) > MAX_DENSE:
        return
    arguments = drawn.points, drawn.log_densities, density.log_posterior, explorer.rng
    if out_of_balance(*arguments):
        raise NoMode(_NOT_ITS_DRAWS)
    # One proposal for all of a hierarchy's parameters would itself miss part of the posterior.
    is_testable = not trees.has_statistics(tree) and not explorer.split.is_hierarchy
    if is_testable and unlike_weighted(*arguments):
        raise NoMode(_NOT_ITS_DRAWS)


def _mode_of(
    explorer: Explorer, density: Density, drawn: PosteriorDraws
) -> tuple[Gaussian | None, str]:
    """Return the Laplace approximation at the draws' mode, or None and the reason."""
    if len(density.start) > MAX_DENSE:
        return None, explorer.modes.reason
    points = drawn.points.reshape(drawn.log_densities.size, -1)
    what = "the likelihood" if density.likelihood_only else "the posterior"
    try:
        return laplace(density, points, drawn.log_densities.ravel(), what), ""
    except NoMode as reason:
        if explorer.split.funnel and not density.natural:
            return None, f"{what} has no peak, but {explorer.split.funnel}"
        # A hierarchy's mode may lie so far from the draws that they cannot show its shape.
        is_far = density is explorer.density and explorer.split.is_hierarchy
        return explorer.laplace if is_far else None, str(reason)


class NaturalDensity(Density):
    """A model's density over its untransformed variables.

    The draws show which elements, as of a simplex, follow from the others.
    """

    natural = True

    def __init__(self, model: pm.Model, posterior: xr.Dataset, likelihood_only: bool) -> None:
        super().__init__(model, likelihood_only)
        first = {rv.name: trees.flat(posterior[rv.name])[0] for rv in model.free_RVs}
        values = self.free_values(posterior)
        shapes = [value.shape for value in first.values()]
        self.unconstrain = Density(model).unconstrain
        self._offset = 0.0
        self._kept = self._drop_redundant(values, shapes, self.shapes, list(first))
        draft = Draft(model, first)
        draft.free = dict.fromkeys(draft.free)
        self.inner, self.start = draft.build(), values[0, self._kept]
        whole = len(self._kept) == values.shape[1]
        self.parts = split(self.x if whole else self._complete(self.x), shapes)
        names = [
            n for name, s in zip(first, shapes) for n in trees.labels(name, s, posterior[name])
        ]
        self.names = [names[i] for i in self._kept]

    def _drop_redundant(
        self, values: Array, shapes: list[Any], free_shapes: list[Any], names: list[str]
    ) -> Array:
        """Return the columns to keep: the first elements of a simplex, or the like, that fix the
        rest.

        Least squares on the draws finds them. It also sets `_basis` and `_origin`, the affine map
        back to all the elements, and `_offset`, the change in log density.
        """
        kept: list[int] = []
        mean = values.mean(axis=0)
        start = 0
        centered = values - mean
        for name, shape, free_shape in zip(names, shapes, free_shapes):
            size = int(np.prod(shape))
            freedom = int(np.prod(free_shape))
            columns = np.arange(start, start + size)
            if size > freedom:
                block: Array = centered[:, columns]
                independent: list[int] = []
                for i in range(size):
                    rest = (
                        block[:, i]
                        - block[:, independent]
                        @ np.linalg.lstsq(block[:, independent], block[:, i])[0]
                    )
                    if rest.std() > 1e-7 * block.std():
                        independent.append(i)
                if len(independent) != freedom:
                    raise InputError(f"{name} lies on a curved surface: use space='unconstrained'")
                columns = columns[independent]
            kept = kept + list(columns)
            start = start + size
        self._basis = np.eye(values.shape[1])[kept]
        self._origin = np.zeros(values.shape[1])
        if len(kept) < values.shape[1]:
            scale = centered[:, kept].std(axis=0)
            fitted = np.linalg.lstsq(centered[:, kept] / scale, centered)[0] / scale[:, None]
            self._basis = np.round(fitted, 9)
            self._origin = np.round(mean - mean[kept] @ self._basis, 9)
            self._origin[kept] = 0
            self._offset = self._change_of_measure(values[0, kept], scale)
        return np.array(kept)

    def _complete(self, x: Any) -> Any:
        return self._origin + x @ self._basis

    def _change_of_measure(self, point: Array, scale: Array) -> float:
        """Return the constant between PyMC's density on such a set and on the kept elements."""

        def forward(points: Array) -> Array:
            return self.unconstrain(self._complete(points))

        steps = np.diag(1e-6 * scale)
        jacobian = (forward(point + steps) - forward(point - steps)) / (2e-6 * scale[:, None])
        parts = split(pt.as_tensor(forward(point[None])[0]), self.shapes)
        difference = self.model.logp(jacobian=True) - self.model.logp(jacobian=False)
        (log_jacobian,) = evaluate(
            [difference], dict(zip(self.model.value_vars, evaluate(parts, {})))
        )
        return float(log_jacobian + np.linalg.slogdet(jacobian)[1])

    def points_of(self, posterior: xr.Dataset) -> Array:
        return self.free_values(posterior)[:, self._kept]

    def _allowed(self, points: Array) -> Array:
        """Return which points the transforms allow. An ordering, for one, rules some out."""
        return np.isfinite(self.unconstrain(self._complete(points))).all(axis=1)

    def log_posterior(self, points: Array) -> Array:
        return np.where(
            self._allowed(points), super().log_posterior(points) + self._offset, -np.inf
        )

    def gradients(self, points: Array) -> tuple[Array, Array]:
        values, slopes = super().gradients(points)
        allowed = self._allowed(points)
        return np.where(allowed, values, -np.inf), slopes * allowed[:, None]
