"""The four distributions as Bambi families, and the GEV of a Bambi model."""

import re
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core import tree as trees
from bayesev.core.description import GEVPlace, Variable
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.core.notes import Note
from bayesev.core.storage import describe
from bayesev.data.scenario import far_from_record
from bayesev.gev.law import Law
from bayesev.gev.result import At, GEVFit
from bayesev.modeling.distributions.gev import GEV
from bayesev.modeling.distributions.gpd import GPD
from bayesev.modeling.distributions.spin import CurieWeiss, CurieWeissPotts
from bayesev.modeling.frontends import frontend
from bayesev.modeling.provenance import ANOTHER, OtherModelError, shifted_by_bambi


class _Fixed:
    """A distribution with some arguments filled in, in the form that Bambi calls."""

    def __init__(self, distribution: Any, **fixed: Any) -> None:
        self.distribution = distribution
        self.fixed = fixed
        self.__name__ = distribution.__name__

    def _arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if self.distribution is CurieWeissPotts:
            arguments["q"] = np.shape(arguments.get("observed", arguments["h"]))[-1]
        return arguments | self.fixed

    def __call__(self, name: str, **arguments: Any) -> Any:
        return self.distribution(name, **self._arguments(arguments))

    def dist(self, **arguments: Any) -> Any:
        return self.distribution.dist(**self._arguments(arguments))


def bambi_family(name: str, *, threshold: float | None = None, p: int = 2) -> Any:
    """Return a family for ``bambi.Model(formula, data, family=...)``.

    Sample a GEV or GPD model with ``bayesev.sample(model)``, which keeps it inside its support.
    Then ``return_level(idata, 100, at={...}, model=model)`` gives a GEV's levels for new rows.

    Parameters
    ----------
    name : {"gev", "gpd", "curie_weiss", "potts"}
        The formula is for the GEV's `mu`, the GPD's log `sigma`, or the spin models' field `h`.
        Their responses are ``p(k, n)`` for Curie-Weiss and ``c(a, b, ...)`` for Potts, whose first
        colour has no field. They predict the field, and with ``kind="response"`` the counts.
        The GEV's scale is called `sigma`, and its priors are
        scaled to the data as Bambi's normal ones are; but not in a formula for `sigma`, so write
        ``scale(year)`` there. By default xi is Normal(0, 0.5), and beta Normal(0, 2).
    threshold : float
        Of the GPD.
    p : int
        The order of a spin model.

    Examples
    --------
    >>> import bambi
    >>> data = port_pirie.reset_index()
    >>> model = bambi.Model("sea_level_m ~ year", data, family=bev.bambi_family("gev"))
    >>> model.family.likelihood.params
    ['mu', 'sigma', 'xi']
    """
    import bambi

    from bayesev.modeling import bambi_classes as classes

    choices: dict[str, Any] = {
        "gev": (classes.GEVFamily, GEV, {}),
        "gpd": (classes.GPDFamily, GPD, {"mu": threshold}),
        "curie_weiss": (classes.CurieWeissFamily, CurieWeiss, {"p": p}),
        "potts": (classes.PottsFamily, CurieWeissPotts, {"p": p}),
    }
    if name not in choices:
        raise InputError(f"the families are {listing(map(repr, choices))}, not {name!r}")
    if (threshold is None) == (name == "gpd"):
        raise InputError("the GPD family needs a threshold, and the others take none")
    kind, distribution, fixed = choices[name]
    links = {key: supported[0] for key, supported in kind.SUPPORTED_LINKS.items()}
    dist = _Fixed(distribution, **fixed)
    family = kind(
        name, bambi.Likelihood(dist.__name__, list(links), next(iter(links)), dist), links
    )
    family.set_default_priors(
        {
            "sigma": bambi.Prior("HalfNormal", sigma=1),  # which Bambi then scales
            "xi": bambi.Prior("Normal", mu=0, sigma=0.5),
            "beta": bambi.Prior("Normal", mu=0, sigma=2),
        }
    )
    return family


_ROWS = "__obs__"
_GROUP = "bayesev_gev"
_NAMES = ("mu", "sigma", "xi")


@dataclass(frozen=True)
class BambiFit(GEVFit):
    """A GEV fit whose parameters Bambi computes at whichever rows are asked for."""

    model: Any

    def law(self, at: At = None) -> Law:
        if at is None:
            return super().law()
        parameters = _predicted(self.tree, self.model, at)
        return Law(parameters["mu"], parameters["sigma"], parameters["xi"])

    def far_from_record(self, *climates: At) -> list[Note]:
        data = self.model.data[frontend(self.model).predictors].select_dtypes("number")
        # Numbers that label groups have no range.
        groups = re.findall(r"\|([^)]*)\)", str(self.model.formula))
        data = data.drop(columns=re.findall(r"\w+", " ".join(groups)), errors="ignore")
        asked = [self.scenario.stated(at) for at in climates]
        return [
            note
            for name, column in data.items()
            if (values := [np.ravel(at[name]) for at in asked if name in at])
            for note in far_from_record(name, column.to_numpy(float), np.concatenate(values))
        ]


def bambi_fit(tree: xr.DataTree, model: Any) -> BambiFit:
    """Return the GEV of a Bambi model, after checking that the draws are that model's."""
    front = frontend(model)
    posterior = trees.group(tree, "posterior")
    free = {rv.name.removesuffix("_offset") for rv in front.model.free_RVs}
    if odd := (set(map(str, posterior)) - set(front.model.named_vars)) | (free - set(posterior)):
        raise OtherModelError(f"{ANOTHER}: only one of the two has {listing(sorted(odd))}")
    if not shifted_by_bambi(posterior):  # Bambi's predict takes the intercept in its own form
        tree = tree.copy()
        tree["posterior"] = front.shown(posterior.assign(front.sampled(posterior)))
    with_draws = tree.copy()
    parameters = _predicted(tree, model, None)
    for recorded in describe(tree).gevs:  # which may have a row for each group, and not each value
        if recorded.mu.group in tree.children:
            recorded_mu = GEVFit(tree, describe(tree), recorded).draws(recorded.mu)
            one, other = [
                each.isel(chain=0, draw=0).quantile([0, 1])
                for each in (recorded_mu, parameters["mu"])
            ]
            if not np.allclose(one, other, 1e-5, 1e-5 * float(parameters["sigma"].min())):
                raise OtherModelError(f"{ANOTHER}, or from other data: it gave another mu")
    with_draws[_GROUP] = parameters
    mu, tau, xi = (Variable(_GROUP, name) for name in _NAMES)
    place = GEVPlace(model.response_term.name, mu, tau, xi)
    return BambiFit(with_draws, replace(describe(tree), gevs=(place,)), place, model)


def _predicted(tree: xr.DataTree, model: Any, at: Any) -> xr.Dataset:
    """Return the draws of mu, sigma and xi at the rows `at`, or at the model's own rows."""
    single = isinstance(at, dict) and not any(map(np.ndim, at.values()))
    rows = None if at is None else pd.DataFrame([at] if single else at)
    needed = frontend(model).predictors
    if rows is not None and (lacking := set(needed) - set(rows)):
        raise InputError(f"the model depends on {listing(sorted(lacking))}: give its value in at=")
    if rows is not None and (unknown := set(rows) - set(model.data)):
        raise InputError(f"at= has {listing(unknown)}, and the covariates are {listing(needed)}")
    if rows is not None and rows[needed].isna().any(axis=None):
        raise InputError("at= has a missing value")
    predictions = xr.DataTree(children={"posterior": xr.DataTree(trees.group(tree, "posterior"))})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'sample_new_groups' is deprecated")
        model.predict(predictions, data=rows, sample_new_groups=True, random_seed=0)
    posterior = trees.group(predictions, "posterior")
    parameters = {}
    for name in _NAMES:
        part = model.parameters[name]
        parameters[name] = posterior.get(part.alias or name, getattr(part, "prior", None))
    arrays = xr.Dataset(parameters).broadcast_like(posterior[list(trees.SAMPLE_DIMS)])
    if rows is not None:
        labels = {str(key): (_ROWS, np.asarray(column)) for key, column in rows.items()}
        arrays = arrays.assign_coords(labels)
    if single or not needed:
        arrays = arrays.isel({_ROWS: 0}, drop=True)
    return arrays.transpose(*trees.SAMPLE_DIMS, ...)
