"""All that the check and its plots need to know of a posterior and an approximation of it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesev.arrays import Array
from bayesev.normality.gaussian import Gaussian
from bayesev.normality.marginals import Quantity

LAPLACE = "Laplace"


class Estimate(NamedTuple):
    value: float
    error: float


@dataclass(frozen=True)
class Comparison:
    names: list[str]  # of q's own coordinates
    draws: Array  # (chain, draw, parameter)
    q: Gaussian
    log_density: Array  # log(prior x likelihood) at the draws
    log_peak: float  # the same at q's centre, if that is a peak
    proposal_log_ratio: Array  # the same minus log q, at draws from q
    curvature: tuple[float, float]
    log_evidence: Estimate | None = None  # where it need not be found from the draws
    effective: float | None = None  # the draws' number, if they are not a Markov chain's
    derived: dict[str, Quantity] = field(default_factory=dict)
    modes: int = 1
    label: str = LAPLACE
    named: dict[str, Quantity] | None = None  # the user's variables, if they are not q's own
    distance: Estimate | None = None  # where it is known better than the draws can tell
    skew_distance: float = np.nan
    changes: tuple[str, ...] = ()  # sentences on what would leave what distance

    @cached_property
    def parameters(self) -> dict[str, Quantity]:
        return {
            name: Quantity(self.draws[..., i], self.q.mean[i], self.q.sd[i])
            for i, name in enumerate(self.names)
        }

    @property
    def variables(self) -> dict[str, Quantity]:
        return self.parameters if self.named is None else self.named

    @cached_property
    def log_ratio(self) -> Array:
        return self.log_density - self.q.logpdf(self.draws)

    def effective_size(self, values: Array) -> Array:
        """Of the mean of `values`, which lie over (chain, draw, ...)."""
        if self.effective is not None:
            return np.full(values.shape[2:], min(self.effective, values.shape[0] * values.shape[1]))
        from arviz_stats.base import array_stats  # a second to import, which exact fits are spared

        return array_stats.ess(values, chain_axis=0, draw_axis=1, method="mean")
