"""What a region says of one site, as a prior for the exact likelihood of that site."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from bayesev.data.observations import Observations
from bayesev.extremes.conflict import chance_of_record
from bayesev.extremes.design import Design
from bayesev.extremes.priors import ShapePrior, normal_prior
from bayesev.extremes.region.parameters import MU, TAU, XI, Parameters
from bayesev.normality.gaussian import Gaussian
from bayesev.results.notes import Note, warning
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing

_CONFLICT = 0.002  # the chance of a record so far from the prior, under which it is warned of


@np.errstate(all="ignore")
def log_prior_of_free_scale(rows: Array, data: Observations) -> Array | float:
    """Beside one that is flat in mu and log tau. That of peaks is flat in their own log scale."""
    if data.kind != "peaks":
        return 0.0
    return -np.log(rows[TAU] + rows[XI] * (data.threshold - data.direction.mirror(rows[MU])))


@dataclass(frozen=True, eq=False)
class SitePrior:
    """A normal distribution of the pooled fields. It is flat in the others."""

    keeps_g = False

    parameters: Parameters
    pooled: Array
    normal: Gaussian

    def as_prior(self) -> ShapePrior:
        """With its distribution of xi, by which a record is screened."""
        xi = list(self.pooled).index(XI)
        shape = normal_prior(self.normal.mean[xi], self.normal.sd[xi])
        return replace(shape, name="regional", joint=self)

    def _offsets(self, designs: Mapping[str, Design]) -> Array:
        return self.parameters.offsets({part: design.mean for part, design in designs.items()})

    def notes(self, data: Observations, designs: Mapping[str, Design], draws: Array) -> list[Note]:
        fields = self.parameters.to_fields(self.parameters.moved(draws, self._offsets(designs)))
        white = self.normal.whiten(fields[self.pooled].T)
        # The posterior's mean may stray from the prior's as far as the record has narrowed it.
        narrowed, axes = np.linalg.eigh(np.eye(len(self.pooled)) - np.cov(white.T, ddof=0))
        surprise = np.sum((white.mean(axis=0) @ axes) ** 2 / narrowed.clip(0.1))
        if (
            min(chdtrc(len(self.pooled), surprise), chance_of_record(data, designs, draws))
            > _CONFLICT
        ):
            return []
        text = (
            "The record contradicts what the region predicts for it: check its units, coordinates "
            "and descriptors, or fit it alone."
        )
        return [warning("prior_conflict", text)]

    def for_site(
        self, data: Observations, designs: Mapping[str, Design]
    ) -> Callable[[Array], Array]:
        """Return the log density of rows of mu, tau, xi and the slopes, in the user's units."""
        parameters = self.parameters
        if data.direction is not parameters.direction:
            raise InputError(f"this prior is of a region's {parameters.direction}: fit those too")
        slopes = [(part, name) for part, design in designs.items() for name in design.names]
        if slopes != parameters.slopes:
            theirs = listing(f"{part}={name!r}" for part, name in parameters.slopes)
            raise InputError(
                f"this prior is of a region with {theirs or 'no covariates'}: give the fit the same"
            )
        offsets = self._offsets(designs)

        def log_density(rows: Array) -> Array:
            fields = parameters.to_fields(parameters.moved(rows, offsets))
            with np.errstate(invalid="ignore"):  # NaN outside the range of xi, and so no density
                jacobian = parameters.log_jacobian(rows, offsets)
                logs = self.normal.logpdf(fields[self.pooled].T) + jacobian
            return logs if MU in self.pooled else logs + log_prior_of_free_scale(rows, data)

        return log_density
