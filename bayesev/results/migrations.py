"""Descriptions of trees that earlier releases saved. Their variables need no change."""

import math
from dataclasses import replace
from typing import Any

import xarray as xr

from bayesev.results import tree as trees
from bayesev.results.description import Description, Evidence, GEVPlace, Prior, Spin
from bayesev.results.direction import Direction
from bayesev.results.notes import Note


def from_format_1(tree: xr.DataTree) -> Description:
    """Describe a tree of format 1.

    That kept its facts in root attributes or, for a `gev_model`, in constant data.
    """
    attrs = tree.attrs
    common = Description(
        no_laplace=attrs.get("no_laplace"),
        source=tuple(attrs.get("source", "").splitlines()),
        notes=tuple(map(_note, attrs.get("notes", "").splitlines())),
    )
    if "log_evidence" in attrs:
        evidence = Evidence(attrs["log_evidence"], attrs["log_evidence_error"])
        common = replace(common, method="exact", evidence=evidence)
    if attrs.get("family") in ("curie_weiss", "potts"):
        return _spin(attrs, common)
    if attrs.get("family") == "gev":
        return _gev(attrs, attrs["prior"], attrs, common)
    if trees.constant(tree, "bayesev_format") is not None:
        return _gev_model(tree, common)
    # compute_laplace had the model, and marked the trees whose mu, tau and xi were its GEV's.
    marked = "laplace" in tree.children and tree["laplace"].attrs.get("gev")
    observed = list(tree.children.get("observed_data", ()))
    if marked and len(observed) == 1:
        return replace(common, gevs=(GEVPlace(str(observed[0]), plain=False),))
    return common


def _note(text: str) -> Note:
    """Make a note from its text alone, since format 1 kept no severity.

    The two harmless kinds only repeat what the user asked for.
    """
    harmless = text.startswith(("Counted only as", "Known only to"))
    return Note("saved", "info" if harmless else "warning", text)


def _spin(attrs: Any, common: Description) -> Description:
    known = {name: attrs[f"known_{name}"] for name in ("beta", "h") if f"known_{name}" in attrs}
    sentences = attrs.get("transition", ""), attrs.get("reason", "")
    spin = Spin(int(attrs["p"]), int(attrs["q"]), known, *sentences)
    return replace(common, family=attrs["family"], prior=Prior(attrs["prior"]), spin=spin)


def _gev(settings: Any, prior: str, attrs: Any, common: Description) -> Description:
    return replace(
        common,
        family="gev",
        direction=Direction.of(settings["minima"]),
        prior=Prior(prior, settings["xi_lower"], settings.get("xi_upper", math.inf)),
        quantity=attrs.get("variable"),
        gevs=(GEVPlace("y"),),
        resolution=settings.get("resolution", 0.0),
        missing=int(settings["n_missing"]),
        irregular_mass=attrs.get("irregular_mass"),
    )


def _gev_model(tree: xr.DataTree, common: Description) -> Description:
    data = trees.group(tree, "constant_data")
    settings = {key: data[key].item() for key in ("minima", "xi_lower", "resolution", "n_missing")}
    prior = str(data["prior"].item())
    # Format 1 did not keep the upper bound, but a Beta prior implies one.
    settings["xi_upper"] = 0.5 if prior.startswith("beta") else math.inf
    centres = {
        part: {str(name): mean for name, mean in data[f"{part}_mean"].to_series().items()}
        for part in ("location", "scale")
        if f"{part}_mean" in data
    }
    return replace(_gev(settings, prior, tree.attrs, common), centres=centres)
