"""Where the sites are, and the descriptors by which their parameters may differ."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.formatting import counted, listing, plain
from bayesev.core.notes import Note, noted
from bayesev.data.missing_codes import find_code
from bayesev.gev.regression import require_independent
from bayesev.region.parameters import XI

EARTH_RADIUS = 6371.0  # km
_SPARE_SITES = 3  # beyond one for each descriptor
_WIDE = 20  # a descriptor's largest value over its smallest, from which it may be logged
_BETTER = 0.95  # the misfit with the logarithm, over that without
_FAR = 0.25  # of the network's width, or of a descriptor's range, beyond its edge


@dataclass(frozen=True)
class Places:
    """Both tables have a row for each place, and either may have no columns.

    The coordinates are `lon` and `lat`, or any others on a plane or a line.
    """

    coordinates: pd.DataFrame
    descriptors: pd.DataFrame
    is_curve: bool = False  # they are one gauge's durations, along which the GEV has no jumps
    logged: tuple[str, ...] = ()  # descriptors that were taken by their logarithms unasked

    def __len__(self) -> int:
        return len(self.coordinates)

    @property
    def has_coordinates(self) -> bool:
        return bool(self.coordinates.shape[1])

    @property
    def is_spatial(self) -> bool:
        """Whether anything tells the sites apart, so that mu and tau can be pooled too."""
        return self.has_coordinates or bool(self.descriptors.shape[1])

    def take(self, rows: Any) -> Self:
        return type(self)(self.coordinates.iloc[rows], self.descriptors.iloc[rows], self.is_curve)

    def joined(self, others: "Places") -> Self:
        pairs = (self.coordinates, others.coordinates), (self.descriptors, others.descriptors)
        coordinates, descriptors = (pd.concat(pair, ignore_index=True) for pair in pairs)
        return type(self)(coordinates, descriptors, self.is_curve)

    @cached_property
    def points(self) -> Array:
        """Positions in a space whose distances are straight lines, and NaN where unknown.

        On the globe they are in km and three dimensions, so the date line is no edge.
        """
        if not self.has_coordinates:
            return np.full((len(self), 1), np.nan)
        if "lon" not in self.coordinates:
            return self.coordinates.to_numpy(float)
        lon, lat = np.radians(self.coordinates[["lon", "lat"]].to_numpy(float)).T
        ring = np.cos(lat)
        return EARTH_RADIUS * np.column_stack([ring * np.cos(lon), ring * np.sin(lon), np.sin(lat)])

    @cached_property
    def is_placed(self) -> Array:
        return np.isfinite(self.points).all(axis=1)

    @cached_property
    def width(self) -> float:
        """About the greatest distance between two places; 0 if there is none."""
        if not len(points := self.points[self.is_placed]):
            return 0.0
        outermost = points[[np.argmax(cdist(points[:1], points))]]
        return float(cdist(outermost, points).max())

    def distances(self, rows: Array) -> Array:
        """Between these places. One with no coordinates is infinitely far from all others."""
        distances = cdist(self.points[rows], self.points[rows])
        distances[np.isnan(distances)] = np.inf
        np.fill_diagonal(distances, 0.0)
        return distances

    def design(self, field: int) -> Array:
        """Return a column of ones, and the descriptors less their means.

        mu and tau nearly follow a power of the duration. The shape and the slopes follow none, so
        for them a curve's descriptor is 0.
        """
        centred = (self.descriptors - self.descriptors.mean()).to_numpy(float)
        acts = not self.is_curve or field < XI
        return np.column_stack([np.ones(len(self)), acts * centred])


def require_on_the_globe(coordinates: pd.DataFrame) -> None:
    if "lon" not in coordinates:
        return
    lon = coordinates["lon"]
    lat = coordinates["lat"]
    if not (is_off := (lat.abs() > 90) | (lon < -180) | (lon > 360)).any():
        return
    is_swapped = (lon[is_off].abs() <= 90).all() and (lat[is_off].abs() <= 360).all()
    advice = "they look swapped" if is_swapped else "name them x and y if they are not in degrees"
    first = is_off.to_numpy().argmax()
    raise InputError(
        f"the longitude or latitude of {listing(coordinates.index[is_off])} is out of range "
        f"(lon {plain(lon.iloc[first])}, lat {plain(lat.iloc[first])}): {advice}"
    )


def require_no_codes(places: Places) -> None:
    """Refuse a descriptor, or a coordinate on a plane, that holds a code for missing data."""
    plane = places.coordinates.drop(columns=["lon", "lat"], errors="ignore")
    for name, column in (*plane.items(), *places.descriptors.items()):
        if (code := find_code(column.to_numpy(float))) is not None:
            raise InputError(
                f"{name} has {plain(code)}, which looks like a code for missing data: give the "
                "true value, or leave the cell blank"
            )


def with_logarithms(places: Places, log_sizes: Array) -> Places:
    """Take each wide-ranging descriptor by its logarithm, if that explains the sizes better."""

    def misfit(table: pd.DataFrame) -> float:
        design = np.column_stack([np.ones(len(table)), (table - table.mean()) / table.std()])
        return float(np.std(log_sizes - design @ np.linalg.lstsq(design, log_sizes)[0]))

    for name, column in places.descriptors.items():
        if 0 < _WIDE * column.min() < column.max() and f"log({name})" not in places.descriptors:
            logged = places.descriptors.assign(**{str(name): np.log(column)})
            if misfit(logged) < _BETTER * misfit(places.descriptors):
                logged = logged.rename(columns={name: f"log({name})"})
                places = replace(places, descriptors=logged, logged=(*places.logged, str(name)))
    return places


def require_informative(descriptors: pd.DataFrame) -> None:
    """Refuse descriptors whose effects the sites cannot tell apart."""
    if descriptors.shape[1] and len(descriptors) < descriptors.shape[1] + _SPARE_SITES:
        raise InputError(
            f"{counted(descriptors.shape[1], 'descriptor')} need at least "
            f"{descriptors.shape[1] + _SPARE_SITES} sites, and there are {len(descriptors)}"
        )
    names = [str(name) for name in descriptors]
    values = descriptors.to_numpy(float)
    for i, name in enumerate(names):
        if np.ptp(values[:, i]) <= 1e-13 * np.abs(values[:, i]).max():
            raise InputError(f"the descriptor {name!r} is the same at every site: leave it out")
        if i:
            require_independent(names, values[:, : i + 1], f"the descriptor {name!r}")


def notes_on(places: Places) -> list[Note]:
    """Name the logged descriptors, the sites that have no place, and those that share one."""
    text = (
        f"Taken by the logarithm, which explains the sites' sizes better: {listing(places.logged)}."
    )
    notes = [noted("log_descriptor", text, descriptors=places.logged)] if places.logged else []
    if places.has_coordinates and not places.is_placed.all():
        unplaced = list(places.coordinates.index[~places.is_placed])
        text = f"No coordinates are given for {listing(unplaced)}, which so have no neighbours."
        notes.append(noted("no_coordinates", text, sites=unplaced))
    placed = places.coordinates[places.is_placed]
    if places.has_coordinates and (is_shared := placed.duplicated(keep=False)).any():
        groups = placed[is_shared].groupby(list(placed)).groups.values()
        pairs = [" and ".join(map(str, group)) for group in groups]
        text = f"These sites are at one place: {'; '.join(pairs[:30])}. Check their coordinates."
        notes.append(noted("same_place", text, pairs=pairs))
    return notes


def far_from(network: Places, places: Places) -> list[Note]:
    """Warn of places, and of their descriptors, that lie well outside the network."""
    notes = []
    if network.width:
        from scipy.spatial import KDTree

        gauged = KDTree(network.points[network.is_placed])
        # In a sparse network, the gaps between its own sites are no extrapolation.
        reach = max(_FAR * network.width, gauged.query(gauged.data, [2])[0].max())
        if (is_far := (gaps := gauged.query(places.points)[0]) > reach).any():
            text = (
                f"Far outside the network: {_named(places, is_far)}. The nearest site is up to "
                f"{gaps.max() / network.width:.2g} times the network's width away, so the answer "
                "assumes that the region goes on that far."
            )
            notes.append(noted("far_from_network", text, count=int(is_far.sum())))
    for name, known in network.descriptors.items():
        asked = places.descriptors[name].to_numpy()
        beyond = np.maximum(asked - known.max(), known.min() - asked)
        if (is_far := beyond > _FAR * np.ptp(known)).any():
            text = (
                f"{name} = {asked[beyond.argmax()]:.5g} lies far outside the network's "
                f"{known.min():.5g} to {known.max():.5g}, at {_named(places, is_far)}: the answer "
                "assumes that its effect holds there."
            )
            notes.append(noted("extrapolation", text, descriptor=name, count=int(is_far.sum())))
    return notes


def _named(places: Places, mask: Array) -> str:
    index = places.coordinates.index
    return counted(mask.sum(), "place") if index.dtype.kind == "i" else listing(index[mask])
