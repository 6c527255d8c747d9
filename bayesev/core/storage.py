"""The one writer and reader of a tree's description, its file, and its earlier formats."""

import math
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from bayesev.core import tree as trees
from bayesev.core.description import (
    Description,
    Direction,
    Evidence,
    GEVPlace,
    Prior,
    Spin,
    from_json,
)
from bayesev.core.errors import InputError
from bayesev.core.files import csv_bytes, readable, write_whole
from bayesev.core.notes import Note

FORMAT_VERSION = 4
VERSION = "bayesev_format"
DESCRIPTION = "bayesev_description"


def describe(tree: xr.DataTree) -> Description:
    """Return what made the tree. One that bayesev never touched has an empty description."""
    trees.require_tree(tree)
    places: list[Any] = [dict(tree.attrs)]
    if "posterior" in tree.children:
        places.insert(0, tree.children["posterior"].attrs)
    # Under plain pm.sample, only a model's data reach the tree; and only coordinates hold text.
    if (marker := trees.constant(tree, VERSION)) is not None:
        text = {DESCRIPTION: marker[DESCRIPTION].item()} if DESCRIPTION in marker.coords else {}
        places.append({VERSION: marker.item(), **text})
    version = max(place.get(VERSION, 0) for place in places)
    if version > FORMAT_VERSION:
        raise InputError(
            f"this result has format {version:g} and this bayesev reads up to {FORMAT_VERSION}: "
            "upgrade bayesev"
        )
    for place in places:
        if DESCRIPTION in place:
            return from_json(str(place[DESCRIPTION]))
    return from_format_1(tree) if version == 1 else Description()


def stamp(tree: xr.DataTree, description: Description) -> xr.DataTree:
    """Write the description into the tree, in place."""
    stamps = {VERSION: FORMAT_VERSION, DESCRIPTION: description.to_json()}
    # Selecting groups drops the root's attributes, and replacing the posterior drops its own.
    if "posterior" in tree.children:
        tree.children["posterior"].attrs = tree.children["posterior"].attrs | stamps
    kept = {key: value for key, value in tree.attrs.items() if key != "no_laplace"}
    tree.attrs = kept | _for_people(description) | stamps
    return tree


def amend(tree: xr.DataTree, **changes: Any) -> xr.DataTree:
    return stamp(tree, replace(describe(tree), **changes))


def gather(groups: Mapping[str, xr.Dataset]) -> xr.DataTree:
    tree = xr.DataTree()
    tree.children = {name: xr.DataTree(data) for name, data in groups.items()}  # with no copies
    return tree


@cache
def _installed_version() -> str:
    return metadata.version("bayesev")


def build(groups: Mapping[str, xr.Dataset], description: Description) -> xr.DataTree:
    """Make the tree of one of bayesev's own fits, with the attributes that ArviZ expects."""
    attrs: dict[str, Any] = {
        "inference_library": "bayesev",
        "inference_library_version": _installed_version(),
        "creation_library_language": "Python",
        "sample_dims": list(trees.SAMPLE_DIMS),
    }
    if "log_likelihood" in groups:  # other fits with one seed stay identical
        attrs["created_at"] = datetime.now(UTC).isoformat()
    tree = gather(groups)
    for group in tree.children.values():
        if "draw" in group.dims:
            group.attrs = attrs | group.attrs
    return stamp(tree, description)


def _for_people(about: Description) -> dict[str, Any]:
    """Plain copies of the main facts. bayesev never reads them back."""
    attrs: dict[str, Any] = {
        "no_laplace": about.no_laplace,
        "effective_draws": about.effective_draws,
        "method": None if about.method == "mcmc" else about.method,
    }
    if about.method == "nuts":  # where it cannot be measured, programs still find the attributes
        attrs |= {"log_evidence": math.nan, "log_evidence_error": math.nan}
    if about.family and about.prior:
        attrs |= {
            "family": about.family,
            "prior": about.prior.name,
            "notes": "\n".join(note.text for note in about.notes),
            "source": "\n".join(about.source) or None,
        }
    if evidence := about.independent_evidence or about.evidence:
        attrs |= {"log_evidence": evidence.log, "log_evidence_error": evidence.error}
    if about.family == "gev" and about.prior:
        attrs |= {
            "minima": int(about.direction is Direction.MINIMA),
            "n_missing": about.missing,
            "xi_lower": about.prior.lower,
            "xi_upper": about.prior.upper,
            "irregular_mass": about.irregular_mass,
            "variable": about.quantity,
        }
    if region := about.region:
        attrs |= {"dependence": region.dependence, "independent_sites": region.independent_sites}
    if spin := about.spin:
        attrs |= {"p": spin.p, "q": spin.q, "transition": spin.transition, "reason": spin.reason}
        attrs |= {f"known_{name}": value for name, value in spin.known.items()}
    return {
        key: readable(value) if isinstance(value, str) else value
        for key, value in attrs.items()
        if value is not None
    }


def load(path: str | Path) -> xr.DataTree:
    try:
        with open(path, "rb") as file:
            return xr.load_datatree(file, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path} as a saved result (NetCDF-4): {error}") from error


def save(result: xr.DataTree | xr.Dataset, path: str | Path) -> None:
    # In memory first: HDF5 crashes the process if the disk fills under it.
    result = result.compute()
    # On a dask cluster xarray would ask for its locks, which cannot guard this process's memory.
    dask = sys.modules.get("dask")
    with dask.config.set(scheduler="synchronous") if dask else nullcontext():
        # In memory first: HDF5 crashes the process if the disk fills under it.
        write_whole(path, bytes(result.to_netcdf(engine="h5netcdf")))


def save_any(tree: xr.DataTree, path: Path) -> None:
    """Save a tree in the format of the path's suffix. A CSV file has the draws alone."""
    if path.suffix.lower() != ".csv":
        return save(tree, path)
    names, draws = trees.columns(trees.group(tree, "posterior"))
    rows = pd.MultiIndex.from_product(map(range, draws.shape[:2]), names=trees.SAMPLE_DIMS)
    table = pd.DataFrame(draws.reshape(len(rows), -1), rows, names)
    write_whole(path, csv_bytes(table))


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
