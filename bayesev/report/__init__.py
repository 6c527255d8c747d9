"""One self-contained HTML page from a result tree.

`import bayesev` loads this file, so it imports nothing heavy until it is called.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr

    from bayesev.report.page import Options, Page

PERIODS = (2, 5, 10, 20, 25, 50, 100, 200, 500, 1000)


def report(
    idata: Any,
    path: str | Path,
    *,
    title: str | None = None,
    station: str | None = None,
    quantity: str | None = None,
    units: str | None = None,
    ci_prob: float = 0.95,
    periods: Sequence[float] = PERIODS,
    at: Mapping[str, float] | None = None,
    versus: Mapping[str, float] | None = None,
    event: float | None = None,
    event_period: float | None = None,
    model: Any = None,
    var_name: str | None = None,
) -> Path:
    """Write one HTML page that gives the answer and the evidence for it.

    The page needs no other file and no network. An existing file is replaced whole or not at all.

    Parameters
    ----------
    idata : xarray.DataTree, or a list or dict of them
        A fit, a GEV model's draws, a grid's result, or a check's `idata`. Several checks are set
        side by side.
    path : str or Path
        One named .csv gets the main table, unrounded.
    title, station, quantity, units : str, optional
        For the page to show, in place of what the record says. Nothing is converted.
    ci_prob : float
        The probability of every interval.
    periods : list of float
        For a GEV, the return periods in the table.
    at : dict, optional
        For a GEV with covariates, their values in the table. The default is the last block's.
    versus, event, event_period : optional
        Another climate, and an event by its level or its period, give a page of attribution.
    model, var_name
        For your own GEV model, as in `return_level`.

    Examples
    --------
    >>> bev.report(idata, tmp_path / "port_pirie.html", title="Port Pirie").name
    'port_pirie.html'
    """
    import xarray as xr

    from bayesev.api.comparisons import several
    from bayesev.extremes.events import Event
    from bayesev.report import normality
    from bayesev.report.page import Options
    from bayesev.results.storage import rename

    named = None if event is None and event_period is None else Event(event, event_period)
    options = Options(title, ci_prob, periods, at, versus, named)
    if isinstance(idata, xr.Dataset):
        from bayesev.report import grid

        grid.compose(idata, options).write(path)
    elif len(given := several(idata)) > 1:
        normality.compose_several(given, options).write(path)
    else:
        tree = next(iter(given.values()))
        if station or quantity or units:
            tree = rename(tree.copy(), station=station, quantity=quantity, units=units)
        compose(tree, options, model, var_name).write(path)
    return Path(path)


def compose(
    tree: xr.DataTree, options: Options, model: Any = None, var_name: str | None = None
) -> Page:
    """The page that suits the tree."""
    from bayesev.api.lookup import find_gev, find_gevs
    from bayesev.report import elements, gev, normality
    from bayesev.results.storage import describe

    if describe(tree).outcome:
        return normality.compose(tree, options)
    if describe(tree).spin:
        from bayesev.report import spin

        return spin.compose(tree, options)
    fits = [find_gev(tree, model, var_name)] if var_name else find_gevs(tree, model)
    if options.versus or options.event:
        from bayesev.report import attribution

        return attribution.compose(find_gev(tree, model, var_name), options)
    if fits and fits[0].about.region and fits[0].varies_over:
        from bayesev.report import region

        return region.compose(fits[0], options)
    if len(fits) == 1 and fits[0].has_record:
        return gev.compose(fits[0], options)
    return elements.compose(tree, fits, options) if fits else normality.compose(tree, options)
