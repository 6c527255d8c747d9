"""An approximation beside the posterior: all that the check and its plots need to know."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.inference.gaussian import Gaussian
from bayesev.normality.marginals import Quantity

LAPLACE = "Laplace"
NESTED = "nested Laplace"


class Estimate(NamedTuple):
    value: float
    error: float


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """What holds for any approximation q. The tree has its `named` and `derived` quantities."""

    label: str = LAPLACE
    proposal_log_ratio: Array  # log(prior x likelihood) less log q, at draws from q
    distance: Estimate | None = None  # where it is known better than the draws can tell
    log_evidence: Estimate | None = None  # where it need not be found from the draws
    effective: float | None = None  # the draws' number, if they are not a Markov chain's
    main: tuple[str, ...] = ()  # the variables that the model's user thinks of as its parameters
    variable_names: frozenset[str] = frozenset()  # of the tree, by which a label is understood
    named: dict[str, Quantity] | None = None  # their elements, if they are not q's own coordinates
    derived: dict[str, Quantity] = field(default_factory=dict)

    @property
    def variables(self) -> dict[str, Quantity]:
        return self.named or {}

    @property
    def free(self) -> Iterable[str]:
        """The model's free variables."""
        raise NotImplementedError

    @property
    def squared_distances(self) -> tuple[Array, int]:
        """The draws' squared Mahalanobis distances under q, and their degrees of freedom."""
        raise NotImplementedError

    @property
    def log_approximate_evidence(self) -> float:
        """The evidence by Laplace's method, if q is built on that."""
        raise NotImplementedError

    def effective_size(self, values: Array) -> Array:
        """Return the effective sample size for the mean of `values`, over (chain, draw, ...)."""
        if self.effective is not None:
            return np.full(values.shape[2:], min(self.effective, values.shape[0] * values.shape[1]))
        from arviz_stats.base import array_stats  # a second to import, which exact fits are spared

        return array_stats.ess(values, chain_axis=0, draw_axis=1, method="mean")

    def _saved(self, arrays: dict[str, Any], attrs: dict[str, Any]) -> xr.Dataset:
        attrs |= {"label": self.label, "variables": "\n".join(self.main)}
        if self.distance is not None:
            attrs |= {"tv_distance": self.distance.value, "tv_mcse": self.distance.error}
        return xr.Dataset(
            arrays | {"proposal_log_ratio": ("proposal", self.proposal_log_ratio)}, attrs=attrs
        )

    @staticmethod
    def _loaded(group: xr.Dataset) -> dict[str, Any]:
        attrs = group.attrs
        fields = {
            "label": attrs.get("label", LAPLACE),
            "main": tuple(attrs.get("variables", "").splitlines()),
        }
        if "tv_distance" in attrs:
            fields["distance"] = Estimate(attrs["tv_distance"], attrs["tv_mcse"])
        if "proposal_log_ratio" in group:
            fields["proposal_log_ratio"] = group["proposal_log_ratio"].to_numpy()
        return fields


@dataclass(frozen=True, kw_only=True)
class NormalComparison(Comparison):
    """A comparison with one normal distribution for all the parameters."""

    names: list[str]  # of q's own coordinates
    draws: Array  # (chain, draw, parameter)
    q: Gaussian
    log_density: Array  # log(prior x likelihood) at the draws
    log_peak: float = np.nan  # the same at q's centre, if that is a mode
    center: str = "mode"  # or "mle", "given" for another tool's, or "draws" if fitted to its draws
    space: str = "unconstrained"
    curvature: tuple[float, float] = (np.nan, np.nan)
    modes: int = 1
    skew_distance: float = np.nan
    changes: tuple[str, ...] = ()  # sentences on what would leave what distance

    @cached_property
    def parameters(self) -> dict[str, Quantity]:
        return {
            name: Quantity(self.draws[..., i], self.q.mean[i], self.q.sd[i])
            for i, name in enumerate(self.names)
        }

    @property
    def variables(self) -> dict[str, Quantity]:
        return self.parameters if self.named is None else self.named

    @property
    def free(self) -> Iterable[str]:
        return (variable_of(name, self.variable_names) for name in self.names)

    @property
    def squared_distances(self) -> tuple[Array, int]:
        return self.q.squared_distance(self.draws), len(self.names)

    @property
    def log_approximate_evidence(self) -> float:
        return self.log_peak + self.q.log_volume if np.isfinite(self.log_peak) else np.nan

    @cached_property
    def log_ratio(self) -> Array:
        return self.log_density - self.q.logpdf(self.draws)

    def save(self) -> xr.Dataset:
        """Return the comparison as the group `laplace` of a tree."""
        normal = trees.laplace_group(self.names, self.q.mean, self.q.cov)
        arrays = {
            "draws": ((*trees.SAMPLE_DIMS, "parameter"), self.draws),
            "log_density": (trees.SAMPLE_DIMS, self.log_density),
        }
        attrs = {"center": self.center, "space": self.space, "log_peak": self.log_peak}
        attrs |= {"curvature_low": self.curvature[0], "curvature_high": self.curvature[1]}
        attrs |= {"modes": self.modes, "skew_distance": self.skew_distance}
        return self._saved(arrays, attrs | {"changes": "\n".join(self.changes)}).merge(normal)

    @classmethod
    def load(cls, group: xr.Dataset, **rest: Any) -> Self:
        """Read a saved comparison. `rest` has the fields that the group leaves out."""
        attrs = group.attrs
        fields = cls._loaded(group) | {
            key: attrs[key] for key in ("center", "space", "log_peak") if key in attrs
        }
        fields |= {key: group[key].to_numpy() for key in ("draws", "log_density") if key in group}
        fields |= {
            "names": [str(name) for name in group["parameter"].values],
            "q": Gaussian(group["mean"].to_numpy(), group["cov"].to_numpy()),
            "curvature": (attrs.get("curvature_low", np.nan), attrs.get("curvature_high", np.nan)),
            "modes": int(attrs.get("modes", 1)),
            "skew_distance": attrs.get("skew_distance", np.nan),
            "changes": tuple(attrs.get("changes", "").splitlines()),
        }
        return cls(**fields | rest)


@dataclass(frozen=True, kw_only=True)
class NestedComparison(Comparison):
    """A comparison with a normal distribution for the inner parameters, given the outer ones."""

    label: str = NESTED
    outer: tuple[str, ...] = ()  # the variables
    inner: tuple[str, ...] = ()
    inner_size: int
    inner_squares: Array  # at some posterior draws, in the units of the inner normal
    log_nested_evidence: float  # the approximation's own value of the evidence

    @property
    def free(self) -> Iterable[str]:
        return self.outer + self.inner

    @property
    def squared_distances(self) -> tuple[Array, int]:
        return self.inner_squares[None], self.inner_size

    @property
    def log_approximate_evidence(self) -> float:
        return self.log_nested_evidence

    def save(self) -> xr.Dataset:
        """Return the comparison as the group `nested` of a tree."""
        attrs: dict[str, Any] = {"outer": "\n".join(self.outer), "inner": "\n".join(self.inner)}
        attrs |= {"inner_size": self.inner_size, "log_nested_evidence": self.log_nested_evidence}
        if self.log_evidence is not None:
            attrs |= dict(zip(("log_evidence", "log_evidence_error"), self.log_evidence))
        return self._saved({"inner_squares": ("checked_draw", self.inner_squares)}, attrs)

    @classmethod
    def load(cls, group: xr.Dataset, **rest: Any) -> Self:
        attrs = group.attrs
        fields: dict[str, Any] = cls._loaded(group) | {
            "outer": tuple(attrs["outer"].splitlines()),
            "inner": tuple(attrs["inner"].splitlines()),
            "inner_size": int(attrs["inner_size"]),
            "inner_squares": group["inner_squares"].to_numpy(),
            "log_nested_evidence": attrs["log_nested_evidence"],
        }
        if "log_evidence" in attrs:
            fields["log_evidence"] = Estimate(attrs["log_evidence"], attrs["log_evidence_error"])
        return cls(**fields | rest)


_SCALES = {"log": "log", "logodds": "logit"}
_TRANSFORMS = ("log_exp_m1", "log_ordered", "cholesky_corr")  # whose names hold an underscore
# A name in which brackets come in simple pairs, and then an index that may hold anything.
_NAME_AND_INDEX = re.compile(r"([^\[]*(?:\[[^\[\]]*\][^\[\]]*)*)(\[.*\])", re.DOTALL)


class Label(NamedTuple):
    """The parts of sigma_log__[a, b] are "sigma", "log" and "[a, b]". The last two may be empty."""

    variable: str
    transform: str
    element: str

    @property
    def value_name(self) -> str:
        """PyMC's name for the variable in the sampler's space, such as sigma_log__."""
        return f"{self.variable}_{self.transform}__" if self.transform else self.variable


def split_label(label: str, variables: Container[Any] = ()) -> Label:
    """Return the parts of a label, for the longest of the names in `variables` that fits it.

    Names and coordinates may both hold brackets, so only `variables` can tell a scalar called
    b[1] from an element of b. If none of them fits, a last bracket is taken for an index.

    >>> split_label("b[1]", ["b[1]"]).variable, split_label("b[1]", ["b"]).variable
    ('b[1]', 'b')
    >>> split_label("a[x]_sd_log__[(0, 1]]", ["a[x]_sd"])
    Label(variable='a[x]_sd', transform='log', element='[(0, 1]]')
    """
    brackets = [i for i, letter in enumerate(label) if letter == "["] if label[-1:] == "]" else []
    for end in (len(label), *reversed(brackets)):
        name = label[:end]
        element = label[end:]
        if name in variables:
            return Label(name, "", element)
        if (parts := _without_transform(name, element)).variable in variables:
            return parts
    match = _NAME_AND_INDEX.fullmatch(label)
    return _without_transform(*match.groups()) if match else _without_transform(label, "")


def _without_transform(name: str, element: str) -> Label:
    if not name.endswith("__") or "_" not in (stem := name[:-2]):
        return Label(name, "", element)
    transform = next((t for t in _TRANSFORMS if stem.endswith(f"_{t}")), stem.rpartition("_")[2])
    return Label(stem[: -len(transform) - 1], transform, element)


def variable_of(name: str, variables: Container[Any] = ()) -> str:
    """sigma for sigma_log__[0]. Give the names of the `variables` wherever they are known."""
    return split_label(name, variables).variable


def plain_name(name: str, bare: bool = False) -> str:
    """Return a label in words, such as "log sigma[0]" for sigma_log__[0].

    `bare` leaves out "log" and "logit".
    """
    variable, transform, element = split_label(name)
    if not transform or (bare and transform in _SCALES):
        return variable + element
    return f"{_SCALES.get(transform, 'unconstrained')} {variable}{element}"


def spoken(text: str) -> str:
    """Return a text with the labels of bayesev's own quantities as a reader would say them.

    >>> spoken("return_level[100]; location_slope[year]; return_level; scale_slope")
    '1-in-100 level; location slope, year; return levels; scale slope'
    """
    text = re.sub(r"\breturn_level\[([\d.e+]+)\]", r"1-in-\1 level", text)
    text = re.sub(r"\b(location|scale|proportional)_slope\[([^]]*)\]", r"\1 slope, \2", text)
    text = re.sub(r"\b(location|scale|proportional)_slope\b", r"\1 slope", text)
    return re.sub(r"\breturn_level\b", "return levels", text)


def spoken_label(name: str) -> str:
    return spoken(plain_name(name))
