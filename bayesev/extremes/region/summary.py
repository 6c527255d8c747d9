"""What a region's tree says of each site, and of a further one."""

from typing import Any

import numpy as np
import pandas as pd

from bayesev.data.observations import Observations
from bayesev.extremes import risk
from bayesev.extremes.exact.cells import SMALL, noise
from bayesev.extremes.law import Law
from bayesev.extremes.priors import NAMED, ShapePrior
from bayesev.extremes.region.stored import each_site
from bayesev.extremes.result import GEVFit
from bayesev.extremes.screening.ties import settle_ties
from bayesev.results import tree as trees
from bayesev.results.description import Region
from bayesev.utils.arrays import Array, quantiles, tails
from bayesev.utils.errors import InputError

ENDS = ("_lower", "", "_upper")


def require_region(fit: GEVFit) -> Region:
    """Return the description of the fit's region, or refuse a fit that has none."""
    if fit.about.region is None or fit.varies_over != [fit.about.region.dim]:
        raise InputError("this needs the result of fit_gev_region or fit_durations, with its sites")
    return fit.about.region


def _alone(data: Observations, periods: Array) -> Array:
    """Return rows of xi and the return levels for one site alone, under the default prior."""
    table = settle_ties(data, NAMED["reference"])[1]
    law = Law.of_maxima(table.transport(noise(SMALL, table.n).copy()), data)
    return np.vstack([law.xi, law.return_level(periods[:, None])])


def table(fit: GEVFit, periods: Any, ci_prob: float) -> pd.DataFrame:
    """Return a row for each site, with its levels and xi, both pooled and alone."""
    dim = require_region(fit).dim
    probabilities = tails(ci_prob)
    periods = np.unique(risk.read_periods(periods))
    records = list(each_site(fit, dim))
    xi = fit.draws(fit.place.xi)
    pooled = [xi, *(risk.return_level(fit, period) for period in periods)]
    ends = {
        "pooled": np.array([quantiles(trees.flat(each), probabilities, 0) for each in pooled]),
        "alone": np.transpose(
            [quantiles(_alone(record, periods), probabilities, 1) for record in records]
        ),
    }
    columns: dict[str, Any] = {"years": [round(data.blocks) for data in records]}
    for quantities in ends.values():  # peaks say nothing of a level under their threshold
        quantities[1:] = np.where(
            fit.short_of_threshold(quantities[1:, 1:2]), np.nan, quantities[1:]
        )
    for i, name in enumerate(["xi", *(f"level_{period:.10g}" for period in periods)]):
        for kind, summaries in ends.items():
            columns |= {f"{name}_{kind}{ENDS[j]}": summaries[i, j] for j in (1, 0, 2)}
    column_order = sorted(columns, key=lambda name: (name.startswith("xi"), "alone" in name))
    frame = pd.DataFrame(columns, xi[dim].to_index())[column_order]
    frame = frame.assign(
        **{
            str(k): coordinate.values
            for k, coordinate in xi.coords.items()
            if coordinate.dims == (dim,) and k != dim
        }
    )
    site_notes: dict[Any, list[str]] = {name: [] for name in frame.index}
    for note in fit.about.notes:
        if "site" in note.fields and (
            note.fields["site"] in site_notes or note.code == "site_left_out"
        ):
            site_notes.setdefault(note.fields["site"], []).append(note.text)
    notes = pd.Series({name: " ".join(texts) for name, texts in site_notes.items()})
    return frame.astype({"years": "Int64"}).reindex(notes.index.rename(dim)).assign(notes=notes)


def prior(fit: GEVFit) -> ShapePrior:
    """Return the predictive distribution of a further site's xi, as a prior."""
    posterior = trees.group(fit.tree, "posterior")
    if not fit.about.region or not {"xi_mean", "xi_spread"} <= set(posterior):
        raise InputError("this needs the result of fit_gev_region")
    mean = posterior["xi_mean"].values
    sds = np.hypot(mean.std(), np.quantile(posterior["xi_spread"], (np.arange(40) + 0.5) / 40))

    def formula(xi: Array) -> Array:
        terms = -(((xi[..., None] - mean.mean()) / sds) ** 2) / 2 - np.log(sds * np.sqrt(2 * np.pi))
        return np.logaddexp.reduce(terms, axis=-1) - np.log(len(sds))

    reach = 12 * sds.max()
    return ShapePrior("regional", formula, max(mean.mean() - reach, -1.0), mean.mean() + reach)
