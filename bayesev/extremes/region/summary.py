"""What a region's tree says of each site."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesev.data.observations import Observations
from bayesev.extremes import risk
from bayesev.extremes.design import rough_fit
from bayesev.extremes.exact.cells import SMALL, noise
from bayesev.extremes.law import Law
from bayesev.extremes.model import specify
from bayesev.extremes.region.stored import each_site
from bayesev.extremes.region.validation import VALIDATION
from bayesev.extremes.result import At, GEVFit
from bayesev.extremes.sampled import posterior as sampling
from bayesev.extremes.sampled.target import Target
from bayesev.extremes.screening.policy import screen_ties
from bayesev.extremes.screening.ties import settle_ties
from bayesev.extremes.writing import law_at
from bayesev.results import tree as trees
from bayesev.results.description import Region, Variable
from bayesev.utils.arrays import Array, quantiles, tails
from bayesev.utils.errors import InputError

ENDS = ("_lower", "", "_upper")
_ALONE_DRAWS = 2000


def require_region(fit: GEVFit) -> Region:
    """Return the description of the fit's region, or refuse a fit that has none."""
    if fit.about.region is None or fit.varies_over != [fit.about.region.dim]:
        raise InputError("this needs the result of fit_gev_region or fit_durations, with its sites")
    return fit.about.region


def _alone(data: Observations, fit: GEVFit, periods: Array, climate: Mapping[str, Any]) -> Array:
    """Return rows of xi and the return levels for one site alone, under the default prior."""
    model = specify("reference")._replace(terms={p: list(c) for p, c in fit.about.centres.items()})
    if model.is_exact_for(data):
        table = settle_ties(data, model.prior)[1]
        law = Law.of_maxima(table.transport(noise(SMALL, table.n).copy()), data)
        return np.vstack([law.xi, law.return_level(periods[:, None])])
    rough = rough_fit(data, model.terms)
    target = Target(data, rough.designs, model.prior, screen_ties(data, model.prior)[1])
    try:
        draws = sampling.draw(target, rough, _ALONE_DRAWS, np.random.default_rng(0))
    except InputError:  # a record may be too short to stand alone
        return np.full((1 + len(periods), 1), np.nan)
    centred = {
        part: np.array([[climate[name] for name in design.names]]) - design.mean
        for part, design in rough.designs.items()
    }
    law = law_at(target.shown(draws.theta), data, rough.designs, centred)
    return np.vstack([law.xi.T, law.return_level(periods).T])


def table(fit: GEVFit, periods: Any, ci_prob: float, at: At = None) -> pd.DataFrame:
    """Return a row for each site, with its levels and xi, both pooled and alone.

    Levels hold at the covariates `at`, or else at those of the last year.
    """
    dim, climate = require_region(fit).dim, fit.latest(at)
    if any(np.size(value) > 1 for value in climate.values()):
        raise InputError("a region's table is for one value of each covariate")
    probabilities = tails(ci_prob)
    periods = np.unique(risk.read_periods(periods))
    records = list(each_site(fit, dim))
    xi = fit.draws(fit.place.xi)
    pooled = [xi, *(risk.return_level(fit, period, climate) for period in periods)]
    ends = {
        "pooled": np.array([quantiles(trees.flat(each), probabilities, 0) for each in pooled]),
        "alone": np.transpose(
            [
                quantiles(_alone(record, fit, periods, climate), probabilities, 1)
                for record in records
            ]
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
    frame = frame.assign(**_slopes(fit, dim, probabilities), **_validation(fit, dim))
    site_notes: dict[Any, list[str]] = {name: [] for name in frame.index}
    for note in fit.about.notes:
        if "site" in note.fields and (
            note.fields["site"] in site_notes or note.code == "site_left_out"
        ):
            site_notes.setdefault(note.fields["site"], []).append(note.text)
    notes = pd.Series({name: " ".join(texts) for name, texts in site_notes.items()})
    return frame.astype({"years": "Int64"}).reindex(notes.index.rename(dim)).assign(notes=notes)


def _slopes(fit: GEVFit, dim: str, probabilities: Any) -> dict[str, Array]:
    """Return columns such as `location_slope_year_upper`."""
    columns = {}
    for part, names in fit.about.centres.items():
        slopes = fit.draws(Variable("posterior", f"{part}_slope"))
        for name in names:
            ends = quantiles(trees.flat(slopes.sel({f"{part}_covariate": name})), probabilities, 0)
            columns |= {f"{part}_slope_{name}{ENDS[j]}": ends[j] for j in (1, 0, 2)}
    return columns


def _validation(fit: GEVFit, dim: str) -> dict[str, Array]:
    """Trees of format 2 have none."""
    if VALIDATION not in fit.tree.children:
        return {}
    checks = trees.group(fit.tree, VALIDATION).sel({dim: fit.draws(fit.place.xi)[dim].values})
    return {str(name): column.values for name, column in checks.items()}
