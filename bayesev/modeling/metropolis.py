"""Random-walk Metropolis with the log-adaptive proposal of Shaby and Wells (2010)."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc.blocking import RaveledVars
from pymc.pytensorf import compile as compile_function
from pymc.pytensorf import join_nonshared_inputs, make_shared_replacements
from pymc.step_methods.arraystep import ArrayStepShared
from pymc.step_methods.compound import StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_value_vars_from_user_vars

from bayesev.core.arrays import Array, require_probability
from bayesev.core.errors import InputError

_GAIN = 4.0
_DECAY = 0.8


def adapt(
    cov: Array, log_scale: float, batches: int, batch: Array, excess_acceptance: float
) -> tuple[Array, float]:
    """Return the proposal's C and log s^2 after one more batch."""
    # Counted from 2, or a first batch without a move would leave no covariance.
    rate = (batches + 2) ** -_DECAY
    seen = np.atleast_2d(np.cov(batch, rowvar=False))
    return cov + rate * (seen - cov), log_scale + _GAIN * rate * excess_acceptance


@dataclass_state
class AdaptiveMetropolisState(StepMethodState):
    tune: bool
    cov: Array
    root: Array
    log_scale: float
    batch: Array
    steps: int
    accepted: int


class AdaptiveMetropolis(ArrayStepShared):
    """A joint normal random walk that learns its covariance and scale while tuning.

    It needs no gradient, and suits continuous models of up to a few dozen parameters. Its draws
    are far more correlated than those of NUTS: take 10,000 or more.

    Parameters
    ----------
    vars : list of variables, optional
        By default all of the model's.
    target_accept : float
    batch_size : int, optional
        Steps between adaptations: 50, or 10 for each parameter if that is more.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model():
    ...     x = pm.Normal("x", 1e6, 1e-3)
    ...     result = pm.sample(step=bev.AdaptiveMetropolis(), cores=1, random_seed=1, quiet=True)
    >>> round(float(result.posterior["x"].std()), 3)
    0.001
    """

    name = "adaptive_metropolis"
    default_blocked = True
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {
        "accepted": (bool, []),
        "lp": (np.float64, []),
        "scaling": (np.float64, []),
    }
    _state_class = AdaptiveMetropolisState

    def __init__(
        self,
        vars: Any = None,
        *,
        target_accept: float = 0.234,
        batch_size: int | None = None,
        model: pm.Model | None = None,
        rng: Any = None,
        initial_point: Any = None,
        compile_kwargs: dict[str, Any] | None = None,
        blocked: bool = True,
    ) -> None:
        require_probability(target_accept, "target_accept")
        model = pm.modelcontext(model)
        values = model.value_vars if vars is None else get_value_vars_from_user_vars(vars, model)
        if discrete := [value.name for value in values if value in model.discrete_value_vars]:
            raise InputError(
                f"{discrete[0]} is discrete: give AdaptiveMetropolis the other variables"
            )
        if batch_size is not None and batch_size < 2:
            raise InputError(f"batch_size must be at least 2, not {batch_size}")
        point = model.initial_point() if initial_point is None else initial_point
        shared = make_shared_replacements(point, values, model)
        (logp,), flat = join_nonshared_inputs(point, [model.logp()], values, shared)
        self.logp = compile_function([flat], logp, **(compile_kwargs or {}))
        self.logp.trust_input = True
        size = sum(point[value.name].size for value in values)
        self.target_accept = target_accept
        self.batch = np.empty((batch_size or max(50, 10 * size), size))
        self.default_tune_steps = 100 * len(self.batch)
        super().__init__(values, shared, blocked=blocked, rng=rng)
        self._reset()

    def _reset(self) -> None:
        size = self.batch.shape[1]
        self.tune = True
        self.steps = 0
        self.accepted = 0
        self.cov = np.eye(size)
        self.root = np.eye(size)
        self.log_scale = np.log(2.38**2 / size)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self._reset()  # one instance serves every chain

    def _set_proposal(self) -> None:
        ridge = 1e-12 * np.diag(self.cov.diagonal())
        self.root = np.exp(self.log_scale / 2) * np.linalg.cholesky(self.cov + ridge)

    def _width(self, x: Array, axis: int) -> float:
        """Return a step along one axis over which the log density bends by about 1.

        It bisects the step's logarithm, and returns 1 if no step suits.
        """
        here = float(self.logp(x))
        step = np.zeros(len(x))
        low = -40.0
        high = 40.0
        for _ in range(10):
            step[axis] = np.exp((low + high) / 2)
            bend = 2 * here - self.logp(x + step) - self.logp(x - step)
            low, high = ((low + high) / 2, high) if bend < 1 else (low, (low + high) / 2)
        return float(np.exp(low)) if low > -39 and high < 39 else 1.0

    def astep(self, q: RaveledVars) -> tuple[RaveledVars, list[dict[str, Any]]]:
        x = q.data
        if self.steps == 0 and self.tune:
            # The batches alone would take very long to learn scales that differ by millions.
            self.cov = np.diag([self._width(x, axis) ** 2 for axis in range(len(x))])
            self._set_proposal()
        proposal = x + self.root @ self.rng.standard_normal(len(x))
        old = float(self.logp(x))
        new = float(self.logp(proposal))
        accepted = bool(new - old > -self.rng.standard_exponential())
        x = proposal if accepted else x
        if self.tune:
            batches, place = divmod(self.steps, len(self.batch))
            self.batch[place] = x
            self.steps += 1
            self.accepted += accepted
            if place == len(self.batch) - 1:
                excess = self.accepted / len(self.batch) - self.target_accept
                self.cov, self.log_scale = adapt(
                    self.cov, self.log_scale, batches, self.batch, excess
                )
                self.accepted = 0
                self._set_proposal()
        stats = {
            "accepted": accepted,
            "lp": new if accepted else old,
            "scaling": np.exp(self.log_scale / 2),
        }
        return RaveledVars(x, q.point_map_info), [stats]
