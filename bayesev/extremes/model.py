"""The second step of every fit: what is assumed, whatever the data and however it is fitted."""

from typing import Any, NamedTuple

from bayesev.data.covariates import NO_COVARIATES, Parts, Terms, terms_of
from bayesev.data.observations import Observations
from bayesev.extremes.level_priors import LevelPriors, read_level_priors
from bayesev.extremes.priors import Bounds, PriorLike, ShapePrior, shape_prior
from bayesev.results.direction import Direction


class Model(NamedTuple):
    prior: ShapePrior
    terms: Terms = NO_COVARIATES
    level_priors: LevelPriors | None = None

    def is_exact_for(self, observations: Observations) -> bool:
        """Whether the posterior can be integrated in a table, with no sampling."""
        is_plain = not self.terms and self.level_priors is None and self.prior.joint is None
        return is_plain and self.prior.fixed is None and observations.fits_the_table


def specify(
    prior: PriorLike,
    xi_bounds: Bounds | None = None,
    parts: Parts = NO_COVARIATES,
    level_prior: Any = None,
    minima: bool = False,
) -> Model:
    """From the arguments that all the fits share."""
    level_priors = read_level_priors(level_prior, Direction.of(minima))
    return Model(shape_prior(prior, xi_bounds), terms_of(parts), level_priors)
