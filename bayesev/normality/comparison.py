"""All that the check and its plots need to know of a posterior."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesev.arrays import Array
from bayesev.normality.gaussian import Gaussian


class Quantity(NamedTuple):
    """One number: its draws over (chain, draw), and its mean and deviation under q."""

    draws: Array
    mean: float
    sd: float


@dataclass(frozen=True)
class Comparison:
    names: list[str]
    draws: Array  # (chain, draw, parameter)
    q: Gaussian
    log_density: Array  # log(prior x likelihood) at the draws
    log_peak: float  # the same at q's centre
    proposal_log_ratio: Array  # the same minus log q, at draws from q
    curvature: tuple[float, float]
    log_evidence: float | None  # known for exact fits, whose draws are independent too
    derived: dict[str, Quantity] = field(default_factory=dict)
    modes: int = 1  # that the draws visit

    @property
    def exact(self) -> bool:
        return self.log_evidence is not None

    @cached_property
    def parameters(self) -> dict[str, Quantity]:
        return {
            name: Quantity(self.draws[..., i], self.q.mean[i], self.q.sd[i])
            for i, name in enumerate(self.names)
        }

    @cached_property
    def log_ratio(self) -> Array:
        return self.log_density - self.q.logpdf(self.draws)

    def effective_size(self, values: Array) -> Array:
        """Of the mean of `values`, which lie over (chain, draw, ...)."""
        if self.exact:
            return np.full(values.shape[2:], values.shape[0] * values.shape[1])
        from arviz_stats.base import array_stats  # a second to import, which exact fits are spared

        return array_stats.ess(values, chain_axis=0, draw_axis=1, method="mean")
