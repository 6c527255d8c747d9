"""What is assumed of a record, whatever its values and however it is fitted."""

from typing import NamedTuple

from bayesev.data.covariates import NO_COVARIATES, Parts, Terms, terms_of
from bayesev.data.observations import Observations
from bayesev.extremes.level_priors import LevelPriors, read_level_priors
from bayesev.extremes.options import COVARIATES, FitOptions, picked
from bayesev.extremes.priors import ShapePrior, shape_prior
from bayesev.extremes.rivals.families import Family
from bayesev.results.direction import Direction


class Model(NamedTuple):
    prior: ShapePrior
    terms: Terms = NO_COVARIATES
    level_priors: LevelPriors | None = None
    family: Family | None = None  # another distribution, in place of the GEV

    def is_exact_for(self, observations: Observations) -> bool:
        """Say whether the posterior can be integrated in a table, with no sampling."""
        is_plain = not self.terms and self.level_priors is None and self.family is None
        is_g_alone = self.prior.joint is None and self.prior.fixed is None
        return is_plain and is_g_alone and observations.fits_the_table


def covariates_in(options: FitOptions) -> Parts:
    """Return the covariates of each part of a regression, as the user gave them."""
    return picked(options, COVARIATES)


def specify(options: FitOptions) -> Model:
    """Return the model that the options ask for."""
    level_priors = read_level_priors(options["level_prior"], Direction.of(options["minima"]))
    prior = shape_prior(options["prior"], options["xi_bounds"])
    return Model(prior, terms_of(covariates_in(options)), level_priors)
