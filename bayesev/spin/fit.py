"""`fit_curie_weiss` and `fit_potts`: exact posteriors as result trees."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.description import Evidence
from bayesev.core.errors import ImproperPosteriorError, InputError, option
from bayesev.core.progress import progress
from bayesev.data.alignment import labels_of
from bayesev.spin import result
from bayesev.spin.counts import Groups, from_successes, in_order_of, whole_numbers
from bayesev.spin.family import PARAMETERS
from bayesev.spin.fields import fit_fields
from bayesev.spin.likelihood import Likelihood, read_known
from bayesev.spin.model import CurieWeissModel, PottsModel, SpinModel
from bayesev.spin.posterior import axes_for, draw_posterior, find_mle, laplace_group, make_prior
from bayesev.spin.result import data_groups, description_of, with_checks
from bayesev.spin.truncation import read_window
from bayesev.spin.undeclared_truncation import check_absent_counts


def fit_curie_weiss(
    k: Any,
    n: Any,
    p: int = 2,
    beta: float | None = None,
    h: float | None = None,
    weights: Any = None,
    random_seed: Any = None,
    *,
    prior: Any = None,
    bounds: Any = None,
    truncated: Any = None,
    draws: int = 1000,
    chains: int = 4,
    log_likelihood: bool = False,
    posterior_predictive: bool = False,
) -> xr.DataTree:
    """Draw independently from the exact posterior of a Curie-Weiss model.

    P(k) is proportional to C(n, k) exp(n (beta m^p + h m)), with m = 2k/n - 1. Summarise the result
    by highest-density intervals: near a transition the truth lies at the posterior's edge.

    Parameters
    ----------
    k, n : int or list of int
        The number of +1 spins, and of all spins, in each independent group.
    p : int
        The order of the interaction, from 2 to 50.
    beta, h : float, optional
        A parameter that is given is known; one left as None is estimated.
    weights : list of int, optional
        How often each group was seen. If `k`, `n` and `weights` are pandas or xarray objects, they
        are matched by their labels, and otherwise by position.
    prior : callable, distribution (SciPy, PreliZ or PyMC) or dict, optional
        The density of the estimated parameters, in the order (beta, h); or one for each, by name.
        The default is flat.
    bounds : (lower, upper) or dict, optional
        The range of the estimated parameter, or of each by name.
    truncated : (lowest, highest) or False, optional
        Only groups with k in this range, ends included, could be seen; a highest of -1 is n - 1.
        By default all could, but the fit stops if the lowest or the highest counts are absent where
        it expects many. False says that none occurred.
    draws, chains, random_seed, log_likelihood, posterior_predictive
        As in `fit_gev`.

    Raises
    ------
    ImproperPosteriorError
        If the likelihood does not fall off in some direction, and the prior does not either.

    See Also
    --------
    fit_potts, CurieWeiss, plot_frequencies

    Examples
    --------
    >>> result = bev.fit_curie_weiss(k=934, n=1000, p=3, h=0.2, random_seed=1)
    >>> round(float(result.posterior["beta"].median()), 1)
    0.5
    """
    model = CurieWeissModel(p)
    if np.shape(k) == (2,) and np.ndim(n) == 0 and whole_numbers(k, "k").sum() == n:
        raise InputError(
            "k looks like (minus, plus): give the second alone or, for two groups, n twice"
        )
    reference, name = (n, "n") if labels_of(k) is None else (k, "k")
    n = in_order_of(k, n, "n", "k")
    weights = in_order_of(reference, weights, "weights", name)
    groups = model.read_groups(from_successes(k, n), weights)
    shape = trees.sample_shape(chains, draws)
    rng = np.random.default_rng(random_seed)
    tree = _fit(model, groups, truncated, beta, h, prior, bounds, shape, rng)
    return (
        with_checks(tree, posterior_predictive, rng)
        if log_likelihood or posterior_predictive
        else tree
    )


def fit_potts(
    counts: Any,
    p: int = 2,
    beta: float | None = None,
    h: float | None = None,
    weights: Any = None,
    random_seed: Any = None,
    *,
    fields: str = "first",
    prior: Any = None,
    bounds: Any = None,
    truncated: Any = None,
    draws: int = 1000,
    chains: int = 4,
    log_likelihood: bool = False,
    posterior_predictive: bool = False,
) -> xr.DataTree:
    """Draw from the posterior of a Potts model, with no MCMC.

    With shares x = counts / n, P(counts) is proportional to the multinomial coefficient times
    exp(n (beta sum x^p + h x[0])).

    Parameters
    ----------
    counts : array-like
        The count of each colour, in one row for each independent group.
    fields : {"first", "each"}
        "first" has a field on the first colour, and takes all the others as alike. "each" has one
        on every colour, so that their order does not matter. Its `h` is each one's field less the
        last one's, and it takes no `h`, `prior`, `bounds` or `truncated`.
    p, beta, h, weights, prior, bounds, random_seed, draws, chains
        As in `fit_curie_weiss`.
    log_likelihood, posterior_predictive
        As in `fit_gev`.
    truncated
        As in `fit_curie_weiss`, for the count of the first colour, in groups of up to 2,000.

    Examples
    --------
    >>> result = bev.fit_potts([500, 260, 240], beta=0.5, random_seed=1)
    >>> round(float(result.posterior["h"].median()), 1)
    0.4
    """
    model = PottsModel(p, np.atleast_1d(whole_numbers(counts, "counts")).shape[-1])
    groups = model.read_groups(counts, weights)
    shape = trees.sample_shape(chains, draws)
    rng = np.random.default_rng(random_seed)
    if fields == "first":
        tree = _fit(model, groups, truncated, beta, h, prior, bounds, shape, rng)
    elif fields != "each":
        raise InputError(f'fields is "first" or "each", not {fields!r}')
    elif h is not None or prior is not None or bounds or truncated:
        raise InputError(
            f"{option('h')}, {option('truncated')}, a prior and the bounds go with "
            f"{option('fields', 'first')}"
        )
    else:
        names = list(map(str, getattr(counts, "columns", ())))
        names = names or [f"colour {r + 1}" for r in range(model.q)]
        tree = fit_fields(model, groups, names, beta, shape, rng)
    return (
        with_checks(tree, posterior_predictive, rng)
        if log_likelihood or posterior_predictive
        else tree
    )


@progress("Tabulating the posterior")
def _fit(
    model: SpinModel,
    groups: Groups,
    truncated: Any,
    beta: float | None,
    h: float | None,
    density: Any,
    bounds: Any,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> xr.DataTree:
    """Return the tree of an exact fit. `density` is the user's prior, and `shape` (chain, draw)."""
    groups = replace(groups, window=read_window(truncated, model, groups))
    free = [0, 1]
    point = np.zeros(2)
    if beta is not None or h is not None:
        which, point = read_known(beta, h)
        free = [which]
    likelihood = Likelihood(model, groups)
    prior = make_prior(density, bounds, {"beta": beta, "h": h})
    escapes = likelihood.escapes(prior.box)
    if escapes and not prior.factors:
        raise ImproperPosteriorError(result.why_improper(likelihood, escapes, free))
    mle, reason = find_mle(likelihood, free, point)
    absent = [] if truncated is False else check_absent_counts(likelihood, free, mle)
    axes = axes_for(
        likelihood, prior, free, point if mle is None else mle, mle is not None, bool(escapes)
    )
    draws, log_density, logpdf, evidence, error = draw_posterior(
        likelihood, prior, free, point, axes, shape, rng
    )

    names = [PARAMETERS[i] for i in free]
    lp = log_density + evidence
    tree_groups = {
        "posterior": trees.draws_group(dict(zip(names, draws.T)), shape),
        "sample_stats": trees.draws_group({"lp": lp}, shape),
        **data_groups(groups),
    }
    full = np.tile(point, (len(draws), 1))
    full[:, free] = draws
    known = {PARAMETERS[i]: point[i] for i in {0, 1} - set(free)}
    transition = result.nearest_transition(model, full, int(groups.sizes.max()))
    description = replace(
        description_of(
            model, known, "own" if prior.factors else "flat", *transition, groups.window
        ),
        method="exact",
        evidence=Evidence(evidence, error),
        no_laplace=reason if mle is None else None,
        notes=(*result.caveats(model, groups, full, free, prior.box), *absent),
    )
    if mle is not None:
        laplace = laplace_group(likelihood, prior, free, mle, lambda x: logpdf(x) + evidence, rng)
        tree_groups["laplace"] = laplace
    return storage.build(tree_groups, description)
