"""`check_normality`: finds out what it was given, and hands that to the one check."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import xarray as xr

from bayesev.api.comparisons import PERIODS, At, nested_comparison, normal_comparison
from bayesev.normality import check as checks
from bayesev.normality import convergence
from bayesev.normality.comparison import Comparison
from bayesev.normality.result import NormalityCheck
from bayesev.numerics.threads import one_thread
from bayesev.results import tree as trees
from bayesev.results.description import Description
from bayesev.results.storage import amend, describe
from bayesev.utils.arrays import require_probability
from bayesev.utils.errors import InputError
from bayesev.utils.progress import progress


def check_normality(
    idata: Any = None,
    periods: Sequence[float] = PERIODS,
    ci_prob: float = 0.95,
    at: At = None,
    *,
    model: Any = None,
    approximation: Any = None,
    random_seed: Any = 0,
) -> NormalityCheck:
    """Measure how far an approximation is from the posterior, where, and what would correct it.

    Parameters
    ----------
    idata : model, approximation or xarray.DataTree
        A PyMC or Bambi model, to check its Laplace approximation; the result of
        `pm.fit`, `fit_laplace` or Pathfinder, to check that; or draws of the posterior.
    periods : list of float
        For a GEV, the return levels to compare.
    ci_prob : float
        The probability of the intervals in the tables.
    at : dict, optional
        For a GEV with covariates, their values for those levels. The default is the last block's.
    model : pymc.Model or bambi.Model, optional
        By default the one in context. An exact fit, or a tree after `compute_laplace`, needs none.
    approximation : optional
        One to check in place of Laplace's. "nested" is that of INLA, TMB and lme4, which takes the
        effects as normal given the group-level scales.

    Returns
    -------
    NormalityCheck
        It prints as a short report. For a hierarchy its `nested` is the nested approximation's.

    See Also
    --------
    refine, plot_qq, report

    Examples
    --------
    >>> check = bev.check_normality(idata)
    >>> check.verdict, round(check.tv_distance, 1)
    ('far', 0.2)
    """
    require_probability(ci_prob, "ci_prob")
    with one_thread(), progress("Checking the approximation"):
        if isinstance(approximation, str):
            tree = _nested_tree_for(idata, model, approximation, random_seed)
        else:
            tree = _tree_for(idata, model, approximation, random_seed)
        if at and not describe(tree).covariates:
            raise InputError("at= is for the covariates of fit_gev and its kin, or of gev_model")
        return replace(_check(tree, periods, ci_prob, at), idata=tree)


def _tree_for(subject: Any, model: Any, approximation: Any, random_seed: Any) -> xr.DataTree:
    """Return a tree that holds the posterior and the approximation, computing what it lacks."""
    if isinstance(subject, xr.DataTree) and not trees.approximation_in(subject):
        about = describe(subject)
        # A refined hierarchy holds its nested approximation alone, and a model asks for Laplace's.
        is_asked = model is not None and "laplace" not in subject.children and not about.no_laplace
        if approximation is None and (about.outcome or (has_comparison(subject) and not is_asked)):
            return subject
        from bayesev.modeling.check.laplace import compare_with_draws

        if model is None and approximation is None and distrust(subject):
            return subject
        model = getattr(approximation, "model", None) if model is None else model
        options = "mode", "unconstrained", random_seed
        return compare_with_draws(subject.copy(), model, approximation, *options)
    from bayesev.modeling.check.model_check import checked_tree

    if approximation is None:
        return checked_tree(subject, model, random_seed)
    if isinstance(subject, xr.DataTree):
        raise InputError("the first argument holds draws of an approximation, not of the posterior")
    return checked_tree(approximation, model if subject is None else subject, random_seed)


def has_comparison(tree: xr.DataTree) -> bool:
    """Whether the tree holds an approximation, or the reason why there is none."""
    return bool({"laplace", trees.NESTED} & set(tree.children) or describe(tree).no_laplace)


def _nested_tree_for(subject: Any, model: Any, name: str, random_seed: Any) -> xr.DataTree:
    if name != "nested":
        raise InputError(f'the one approximation that goes by name is "nested", not {name!r}')
    if not isinstance(subject, xr.DataTree):
        from bayesev.modeling.check.model_check import nested_tree

        return nested_tree(model if subject is None else subject, random_seed)
    if trees.NESTED in subject.children:
        return _nested_alone(subject)
    if describe(subject).exact:
        raise InputError("the nested approximation is for PyMC models, and this is an exact fit")
    from bayesev.modeling.check.laplace import compare_nested_with_draws

    return compare_nested_with_draws(subject.copy(), model, random_seed)


def _nested_alone(tree: xr.DataTree) -> xr.DataTree:
    return amend(tree.drop_nodes(["laplace", trees.PUSHED], errors="ignore"), no_laplace=None)


def _check(tree: xr.DataTree, periods: Sequence[float], ci_prob: float, at: At) -> NormalityCheck:
    if outcome := (about := describe(tree)).outcome:
        label, verdict, message, least = outcome
        return NormalityCheck(verdict, message, tv_lower_bound=least, label=label)
    if about.method not in ("importance", "nuts") and (refusal := distrust(tree)):
        return refusal
    nested = None
    if trees.NESTED in tree.children:
        nested = _verdict(tree, nested_comparison(tree, periods, at), ci_prob, None)
        if "laplace" not in tree.children and not about.no_laplace:
            return nested
        nested = replace(nested, idata=_nested_alone(tree)) if nested.comparison else None
    if about.no_laplace:
        return checks.beside_nested(checks.undefined(about.no_laplace), nested)
    return _verdict(tree, normal_comparison(tree, periods, at), ci_prob, nested)


def _verdict(
    tree: xr.DataTree, comparison: Comparison, ci_prob: float, nested: NormalityCheck | None
) -> NormalityCheck:
    about, sizes = describe(tree), tree["posterior"].sizes
    # Near a transition the truth lies at the posterior's edge, which equal tails would cut off.
    ci_kind = "hdi" if about.spin else "eti"
    result = checks.check(comparison, ci_prob, ci_kind, _advice(about), nested)
    total = sizes.get("chain", 1) * sizes.get("draw", 1)
    doubt = convergence.diverged(trees.divergences(tree), total, convergence.MAX_DIVERGENT_IF_CLOSE)
    if doubt and result.verdict == "close":
        return NormalityCheck("unreliable", doubt, label=comparison.label)
    return result


def _advice(about: Description) -> str:
    """Return the sentence that says what to use in place of a poor approximation."""
    if about.family:
        reason = about.spin.reason if about.spin else ""
        return f"{reason} Use the posterior's own intervals.".strip()
    if about.method in ("importance", "nuts"):
        return "Use draws of the posterior itself, such as those of bev.refine."
    return "Use the intervals of the sampler's draws."


def distrust(tree: xr.DataTree) -> NormalityCheck | None:
    """Return the verdict "unreliable" if the draws cannot be trusted, and otherwise None."""
    posterior, about = trees.group(tree, "posterior"), describe(tree)
    if label := trees.approximation_in(tree):
        text = f"These are draws of the {label} approximation: check them with check_normality."
        return NormalityCheck("unreliable", text)
    if "laplace" in tree.children and "draws" in tree["laplace"]:
        laplace = trees.group(tree, "laplace")
        names, draws = list(laplace["parameter"].values), laplace["draws"].to_numpy()
    else:
        names, draws = trees.columns(posterior)
    doubt = convergence.doubts(
        names, draws, trees.divergences(tree), about.method in ("exact", "importance")
    )
    if doubt and about.no_laplace:
        doubt += f" Nor is there a Laplace approximation, because {about.no_laplace}."
    return NormalityCheck("unreliable", doubt) if doubt else None
