"""`fit_gev_region`: many sites with a pooled shape."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data.extraction import require_annual, require_direction
from bayesev.data.time import labels
from bayesev.extremes.law import PARAMETERS
from bayesev.extremes.region import dependence as dependences
from bayesev.extremes.region import sites as screening
from bayesev.extremes.region.hierarchy import HIGHEST, LOWEST
from bayesev.extremes.region.pooling import Pooled, pool
from bayesev.extremes.region.sites import Sites, about_site
from bayesev.extremes.screening.suspects import Suspects, require_policy
from bayesev.io.read import Record
from bayesev.io.stations import annual_of
from bayesev.results import storage
from bayesev.results import tree as trees
from bayesev.results.description import Description, GEVPlace, Prior, Region, Variable
from bayesev.results.direction import Direction
from bayesev.results.notes import Note, gathered, warn, warning
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import counted, listing, odds
from bayesev.utils.progress import progress

MAX_SITE_DRAWS = 200_000_000
_APART = 0.05  # the chance that any site of a sound region is named as not belonging


def fit_gev_region(
    table: Any,
    *,
    draws: int = 1000,
    chains: int = 4,
    random_seed: Any = None,
    minima: bool = False,
    censor_below: Any = None,
    censor_above: Any = None,
    floor: float | None = None,
    suspects: Suspects = "refuse",
    dependence: float | None = None,
    skip_bad_sites: bool = False,
) -> xr.DataTree:
    """Fit many sites whose shapes are alike, allowing for the storms that they share. No MCMC.

    Each site has its own mu and tau, under the prior 1 / tau. Their xi are normal about `xi_mean`,
    which has a flat prior, with a standard deviation `xi_spread`, which is half-normal(0.1).

    Parameters
    ----------
    table : DataFrame, dict of Series or Records, DataArray or two-dimensional array
        Annual extremes, with a row for each year and a column for each site. NaNs are gaps.
    censor_below, censor_above
        As in `fit_gev`: one level, or a dict of them by site.
    draws, chains, random_seed, minima, floor, suspects
        As in `fit_gev`.
    dependence : float, optional
        The correlation of two sites' errors in xi; 0 takes them as independent. By default it is
        estimated from the years that they share.
    skip_bad_sites : bool
        Leave out a site that would stop the fit. One with too little data always is.

    Returns
    -------
    xarray.DataTree
        `mu`, `tau` and `xi` over `site`, `xi_mean` and `xi_spread`; and the attributes `dependence`
        and `independent_sites`. Each site's draws hold for that site. They do not carry how the
        errors of mu and tau go together between sites.

    Warns
    -----
    BayesevWarning
        Of sites that were left out, whose shape does not belong, or of which `fit_gev` would warn.

    See Also
    --------
    region_summary, regional_prior, fit_durations

    Examples
    --------
    >>> idata = bev.fit_gev_region(stations, random_seed=1)
    >>> bev.return_level(idata, 100).dims
    ('chain', 'draw', 'site')
    """
    options = {"censor_below": censor_below, "censor_above": censor_above, "floor": floor}
    told: list[Note] = []
    if isinstance(table, Mapping):
        table = {
            name: _of_site(name, own, Direction.of(minima), told) for name, own in table.items()
        }
        table = pd.concat(table, axis=1, sort=True)
    frame, shape = as_table(table, Direction.of(minima)), trees.sample_shape(chains, draws)
    options |= {"minima": minima}
    return fit_table(
        frame, "site", shape, random_seed, options, suspects, dependence, skip_bad_sites, told
    )


def _of_site(name: Any, given: Any, direction: Direction, told: list[Note]) -> pd.Series:
    if isinstance(given, Record):
        found = annual_of(given, direction)
        told += [about_site(name, note) for note in found.notes]
        return found.values
    require_direction(given, direction)
    return pd.Series(given)


def as_table(given: Any, direction: Direction) -> pd.DataFrame:
    if np.ndim(given) != 2:
        raise InputError("give a table with a row for each year and a column for each site")
    require_direction(given, direction)
    attrs = dict(getattr(given, "attrs", {}))
    if isinstance(given, xr.DataArray):
        timed = [dim for dim in given.dims if str(dim).lower() in ("year", "time")]
        attrs, given = {"quantity": given.name} | attrs, given.transpose(*timed, ...).to_pandas()
    table = pd.DataFrame(given)
    if named := [name for name in table if labels.YEAR_NAME.fullmatch(str(name))]:
        table = table.set_index(named[0]).rename_axis("year")
    years = None if table.index.name == "year" else labels.years_of(table.columns)
    if years is not None and (np.diff(years) == 1).all():
        raise InputError("the columns look like years: give a row for each year, by transposing")
    if (times := labels.times_of(table)) is not None:
        table = table.set_axis(pd.Index(require_annual(times, events_too=True), name="year"))
    if not table.columns.is_unique:
        raise InputError(
            f"the site {listing(table.columns[table.columns.duplicated()])} comes twice"
        )
    table = table.copy()
    table.attrs = {key: attrs[key] for key in ("units", "quantity") if attrs.get(key)}
    return table


def fit_table(
    table: pd.DataFrame,
    dim: str,
    shape: tuple[int, int],
    seed: Any,
    options: Mapping[str, Any],
    suspects: Suspects,
    rho: float | None = None,
    skip: bool = False,
    told: Sequence[Note] = (),
) -> xr.DataTree:
    require_policy(suspects)
    if rho is not None and not 0 <= rho <= dependences.MOST:
        raise InputError(f"dependence is a correlation from 0 to {dependences.MOST}, not {rho}")
    if (count := shape[0] * shape[1]) * table.shape[1] > MAX_SITE_DRAWS:
        raise InputError(f"sites times draws is limited to {MAX_SITE_DRAWS:,}: take fewer draws")
    rng, one_gauge = np.random.default_rng(seed), dim == "duration"
    with progress(f"Fitting {counted(table.shape[1], dim)}", 2 * table.shape[1]) as advance:
        sites = screening.screen_sites(table, options, suspects, skip, advance, one_gauge)
        values, censored = screening.by_year(sites, len(table))
        notes = [*told, *sites.notes, *screening.lonely(sites, values)]
        seen = np.where(censored > -np.inf, censored, values)
        pooled = pool(
            sites.records, np.array(sites.logs), seen, rho, count, rng, advance, one_gauge
        )
    notes += _apart(sites, pooled)
    first, floors = sites.records[0], {data.floor for data in sites.records}
    mirror = first.direction.mirror
    pooled.parameters[0] = mirror(pooled.parameters[0])
    names = {dim: pd.Index(sites.names, tupleize_cols=False).to_numpy()}
    posterior = trees.draws_group({"xi_mean": pooled.mean, "xi_spread": pooled.spread}, shape)
    for name, own in zip(PARAMETERS, pooled.parameters):
        posterior[name] = (*trees.SAMPLE_DIMS, dim), own.reshape(*shape, -1)
    coords = names | ({"block": table.index.to_numpy()} if table.index.name == "year" else {})
    groups = {
        "posterior": posterior.assign_coords(names),
        "observed_data": xr.Dataset({"y": ((dim, "block"), mirror(values.T))}, coords),
        "constant_data": xr.Dataset({"censored_at": ((dim, "block"), mirror(censored.T))}, coords),
    }
    worth = dependences.independent_sites(len(sites.names), pooled.dependence)
    about = Description(
        "gev",
        "exact",
        first.direction,
        Prior("regional", LOWEST, HIGHEST),
        region=Region(dim, pooled.dependence, worth),
        quantity=table.attrs.get("quantity"),
        units=table.attrs.get("units"),
        gevs=(GEVPlace("y", record=Variable("observed_data", "y")),),
        floor=floors.pop() if len(floors) == 1 else None,
        no_laplace="a pooled posterior that allows for shared storms has no one likelihood",
        notes=tuple(notes),
        screened=True,
    )
    warn(gathered(notes))
    return storage.build(groups, about)


def _apart(sites: Sites, pooled: Pooled) -> list[Note]:
    return [
        about_site(
            name,
            warning(
                "does_not_belong",
                f"Its shape does not belong with the rest (the chance is {odds(chance)}), "
                "so pooling may mislead for it: check its record, or fit it alone.",
                chance=chance,
            ),
        )
        for name, chance in zip(sites.names, pooled.chances)
        if chance < _APART / len(sites.names)
    ]
