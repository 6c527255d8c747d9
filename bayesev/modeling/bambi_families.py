"""The four distributions as Bambi families."""

from typing import Any

import numpy as np

from bayesev.modeling.distributions.gev import GEV
from bayesev.modeling.distributions.gpd import GPD
from bayesev.modeling.distributions.spin import CurieWeiss, CurieWeissPotts
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing


class _Fixed:
    """A distribution with some arguments filled in, in the form that Bambi calls."""

    def __init__(self, distribution: Any, **fixed: Any) -> None:
        self.distribution, self.fixed, self.__name__ = distribution, fixed, distribution.__name__

    def _arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if "share" in arguments:  # Bambi's name for what the formula gives
            arguments["h"] = arguments.pop("share")
        q = arguments.pop("q", None)
        if self.distribution is CurieWeissPotts:
            arguments["q"] = q or np.shape(arguments.get("observed", arguments["h"]))[-1]
        return arguments | self.fixed

    def __call__(self, name: str, **arguments: Any) -> Any:
        return self.distribution(name, **self._arguments(arguments))

    def dist(self, **arguments: Any) -> Any:
        return self.distribution.dist(**self._arguments(arguments))


def bambi_family(name: str, *, threshold: float | None = None, p: int = 2) -> Any:
    """A family for ``bambi.Model(formula, data, family=...)``.

    Sample a GEV or GPD model with ``bayesev.sample(model)``, which keeps it inside its support.
    Then ``return_level(idata, 100, at={...}, model=model)`` gives a GEV's levels for new rows.

    Parameters
    ----------
    name : {"gev", "gpd", "curie_weiss", "potts"}
        The formula is for the GEV's `mu`, the GPD's log `sigma`, or the spin models' field `h`.
        Their responses are ``p(k, n)`` for Curie-Weiss and ``c(a, b, ...)`` for Potts, whose first
        colour has no field. They predict the expected `share`, for the size of group that a new row
        gives, or else the median one. The GEV's scale is called `sigma`, and its priors are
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
