"""All that a user says about one record, as `fit_gev` and `gev_model` both take it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from bayesev.data.covariates import read_covariates
from bayesev.data.extraction import as_extremes, read_observations
from bayesev.data.observations import Observations
from bayesev.extremes.design import Terms
from bayesev.extremes.level_priors import LevelPriors, read_level_priors


class Study(NamedTuple):
    observations: Observations
    terms: Terms
    knowledge: LevelPriors | None

    @property
    def fits_the_table(self) -> bool:
        return not self.terms and self.knowledge is None and self.observations.fits_the_table


def read_study(
    y: Any,
    minima: bool,
    censoring: tuple[Any, Any, Any, Any],
    frames: Mapping[str, Any],
    resolution: float | None,
    floor: float | None,
    level_prior: Any,
) -> Study:
    """`censoring` is censor_below, below, censor_above and above; `frames` has each part's."""
    given, (censor_below, below, censor_above, above) = as_extremes(y, minima), censoring
    covariates: dict[str, Any] = {}
    terms: Terms = {}
    if any(frame is not None for frame in frames.values()):
        given, counts = given.with_years_of(above if minima else below)
        given, below, above = (
            given.with_quiet_rows(minima),
            *((below, counts) if minima else (counts, above)),
        )
        covariates, terms = read_covariates(given.values, **frames)
    options: dict[str, Any] = {"covariates": covariates, "resolution": resolution, "floor": floor}
    data = read_observations(given, minima, censor_below, below, censor_above, above, **options)
    return Study(data, terms, read_level_priors(level_prior, data.direction))
