"""One self-contained HTML page from a result tree.

`import bayesev` loads this file, so it imports nothing heavy until it is called.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import xarray as xr

    from bayesev.report.page import Options, Page

PERIODS = (2, 10, 20, 50, 100, 200, 500, 1000)


def report(
    idata: xr.DataTree,
    path: str | Path,
    *,
    title: str | None = None,
    ci_prob: float = 0.95,
    periods: Sequence[float] = PERIODS,
    at: Mapping[str, float] | None = None,
) -> Path:
    """Write one HTML page that gives the answer and the evidence for it.

    The page needs no other file and no network. An existing file is replaced whole or not at all.

    Parameters
    ----------
    idata : xarray.DataTree
        An exact fit, or a PyMC result after `compute_laplace`.
    path : str or Path
    title : str, optional
    ci_prob : float
        The probability of every interval.
    periods : list of float
        For a GEV, the return periods in the table.
    at : dict, optional
        For a GEV with covariates, their values in the table. The default is the last block's.

    Examples
    --------
    >>> bev.report(idata, tmp_path / "port_pirie.html", title="Port Pirie").name
    'port_pirie.html'
    """
    from bayesev.report.page import Options

    compose(idata, Options(title, ci_prob, periods, at)).write(path)
    return Path(path)


def compose(tree: xr.DataTree, options: Options) -> Page:
    """The page that suits the tree's family."""
    from bayesev.report import gev, normality, spin
    from bayesev.results import tree as trees

    trees.group(tree, "posterior")
    if trees.family(tree) == "gev":
        return gev.compose(tree, options)
    if trees.family(tree) in ("curie_weiss", "potts"):
        return spin.compose(tree, options)
    return normality.compose(tree, options)
