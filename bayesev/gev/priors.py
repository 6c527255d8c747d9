"""Priors g(xi) / tau, flat in mu, and the Fisher information from which some are derived."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np
from scipy.special import betaln, digamma, gamma, gammaln, loggamma, rgamma, xlogy

from bayesev.core.arrays import Array, as_floats
from bayesev.core.distributions import is_distribution, read_distribution
from bayesev.core.errors import InputError, option
from bayesev.core.notes import Note
from bayesev.data.observations import Observations
from bayesev.gev.options import Bounds, PriorLike
from bayesev.gev.parameter_priors import read_parameter_priors

_E = 1 - np.euler_gamma
_ZETA2 = np.pi**2 / 6
# Inside the pole at -1/2, and wide enough that dividing by xi^4 costs only three digits.
_CIRCLE = 0.2 * np.exp(2j * np.pi * (np.arange(64) + 0.5) / 64)


def _through_zero(formula: Callable[[Array], Array], xi: Array) -> Array:
    """Evaluate a formula that cancels at xi = 0, there by Cauchy's integral on a circle."""
    near = np.abs(xi) < 0.1
    values = formula(np.where(near, 0.1, xi).ravel())
    kernel = _CIRCLE / (_CIRCLE - xi[near][:, None]) / len(_CIRCLE)
    values[near.ravel()] = np.tensordot(kernel, formula(_CIRCLE), 1).real
    return values.reshape(xi.shape + values.shape[1:])


def _information(xi: Array) -> Array:
    """Return the information matrix at tau = 1, by formulas that cancel near xi = 0."""
    p = (1 + xi) ** 2 * gamma(1 + 2 * xi)
    g = gamma(2 + xi)
    q = g * (digamma(1 + xi) + (1 + xi) / xi)
    mu_tau = -(p - g) / xi
    mu_xi = -(q - p / xi) / xi
    tau_xi = -(_E + (1 - g) / xi - q + p / xi) / xi**2
    xi_xi = (_ZETA2 + (_E + 1 / xi) ** 2 - 2 * q / xi + p / xi**2) / xi**2
    rows = [[p, mu_tau, mu_xi], [mu_tau, (1 - 2 * g + p) / xi**2, tau_xi], [mu_xi, tau_xi, xi_xi]]
    return np.moveaxis(np.array(rows), -1, 0)


def fisher_information(xi: Any, tau: float = 1.0, *, end_point: bool = False) -> Array:
    """Expected information of one GEV observation, in the order (mu, tau, xi).

    Parameters
    ----------
    xi : float or array
        Shape, above -1/2; xi > 0 is a heavy tail.
    tau : float
        Scale.
    end_point : bool
        Give it for (tau, beta, xi), where beta = mu - tau / xi. Then xi cannot be 0.

    Returns
    -------
    ndarray
        Of shape ``xi.shape + (3, 3)``.

    Examples
    --------
    >>> bev.fisher_information(0.0).diagonal().round(4)
    array([1.    , 1.8237, 2.4236])
    """
    xi = as_floats(xi, "xi")
    if not np.all((xi > -0.5) & (xi < 80)):
        raise InputError("the Fisher information needs -1/2 < xi < 80: it is infinite outside")
    if not tau > 0:
        raise InputError(f"tau must be positive, not {tau}")
    scale = np.array([tau, tau, 1.0])
    information = _through_zero(_information, xi) / np.outer(scale, scale)
    if not end_point:
        return information
    if not xi.all():
        raise InputError("at xi = 0 the GEV has no end point")
    jacobian = np.zeros(information.shape)  # of (mu, tau, xi) in (tau, beta, xi)
    jacobian[..., 0, :] = np.stack([1 / xi, np.ones(xi.shape), -tau / xi**2], axis=-1)
    jacobian[..., 1, 0] = jacobian[..., 2, 2] = 1
    return jacobian.mT @ information @ jacobian


# The Schur complements below are the information matrix's, with its term in Gamma(1 + 2 xi),
# which has rank one and swamps the rest near -1/2 and for large xi, cancelled by hand.
def _ratio(xi: Array) -> Array:
    """Return Gamma(1 + xi)^2 / Gamma(1 + 2 xi)."""
    return np.exp(2 * loggamma(1 + xi) - loggamma(1 + 2 * xi))


def _both_unknown(xi: Array) -> Array:
    """Return the information about xi when mu and tau are unknown."""
    ratio = _ratio(xi)
    return (_ZETA2 - (digamma(1 + xi) + np.euler_gamma) ** 2 * ratio / (1 - ratio)) / xi**2


def _tau_unknown(xi: Array) -> Array:
    """Return the information about xi when tau is unknown and mu is known."""
    ratio = _ratio(xi)
    inverse = rgamma(2 + xi)
    lost = ratio * (1 + digamma(1 + xi) - _E * inverse) ** 2 / (1 - ratio * inverse * (2 - inverse))
    return (_ZETA2 + _E**2 - lost) / xi**2


def _mu_unknown(xi: Array) -> Array:
    """Return the information about xi when mu is unknown and tau is known."""
    lost = _ratio(xi) * (1 + 1 / xi + digamma(1 + xi)) ** 2
    return (_ZETA2 + (_E + 1 / xi) ** 2 - lost) / xi**2


def log_xi_first(xi: Array) -> Array:
    """Return log g of the reference prior. For xi <= -1/2 the end point is as good as known."""
    regular = _through_zero(_both_unknown, np.where(xi > -0.5, xi, 1.0))
    return 0.5 * np.log(np.where(xi > -0.5, regular, _ZETA2 / np.minimum(xi, -0.5) ** 2))


def log_mu_xi_tau(xi: Array) -> Array:
    """Return log g of the reference prior for the order (mu, xi, tau)."""
    return 0.5 * np.log(_through_zero(_tau_unknown, xi))


def log_tau_xi_mu(xi: Array) -> Array:
    """Return log g of the reference prior for the order (tau, xi, mu)."""
    return 0.5 * np.log(_through_zero(_mu_unknown, xi))


def log_xi_last(xi: Array) -> Array:
    """Return log g of the reference prior with xi ordered last."""
    return 0.5 * np.log(fisher_information(xi)[..., 2, 2])


def log_jeffreys(xi: Array) -> Array:
    """Return log g of Jeffreys' prior."""
    rest = _through_zero(lambda x: (1 - _ratio(x)) / x**2, xi)
    return log_xi_first(xi) + np.log1p(xi) + 0.5 * (gammaln(1 + 2 * xi) + np.log(rest))


# Under a flat g, four values leave a tail like xi^-2: beyond this lies 1e-5 of the mass.
XI_MAX = 1e6
LOG_ZERO = -1e12
_SLIVER = 1e-8  # a fixed xi is sampled within this distance of its value


def to_eta(xi: Any) -> Any:
    """Return the tables' coordinate: linear around 0 and logarithmic in the heavy tail."""
    return np.log1p(xi / 2)


def to_xi(eta: Any) -> Any:
    """Invert `to_eta`."""
    return 2 * np.expm1(eta)


class JointPrior(Protocol):
    """A prior on all the parameters. Both methods take a record and its designs by part."""

    @property
    def keeps_g(self) -> bool:
        """Whether its density leaves xi out, and is to be multiplied by g."""

    def for_site(self, data: Observations, designs: Any) -> Callable[[Array], Array]:
        """Return the log density of rows of mu, tau, xi and the slopes, in the user's units."""

    def notes(self, data: Observations, designs: Any, draws: Array) -> list[Note]:
        """Warn if such rows of the posterior contradict the prior."""


@dataclass(frozen=True)
class ShapePrior:
    """The prior g(xi) / tau on lower < xi < upper, flat in mu. xi > 0 is a heavy tail.

    Get one from `shape_prior` or `beta_prior`. Calling it gives g, which is not renormalised.

    Examples
    --------
    >>> round(float(bev.shape_prior("reference")(0.0)), 6)
    1.448437
    """

    name: str
    formula: Callable[[Array], Array]
    lower: float = -1.0
    upper: float = np.inf
    joint: JointPrior | None = None  # takes the place of g / tau, which then only screens the data

    @property
    def fixed(self) -> float | None:
        """The value of xi, if the prior allows only one."""
        is_fixed = self.upper - self.lower < 3 * _SLIVER
        return round((self.lower + self.upper) / 2, 12) if is_fixed else None

    def require_free_shape(self, what: str) -> None:
        if self.fixed is not None:
            raise InputError(
                f"{what} cannot hold xi fixed: widen {option('xi_bounds')}, or use fit_gev"
            )

    def require_only_shape(self, what: str) -> None:
        self.require_free_shape(what)
        if self.joint is not None:
            raise InputError(
                f"{what} takes a prior on xi alone, and this one is on all of one site's "
                "parameters: use fit_gev or fit_peaks, or regional_prior with no place"
            )

    def __call__(self, xi: Any) -> Array:
        return np.exp(self.log_g(xi))

    def log_g(self, xi: Any) -> Array:
        """Return log g, and -inf outside the range."""
        xi = np.asarray(xi, dtype=float)
        inside = (xi > self.lower) & (xi < self.upper)
        values = np.full(xi.shape, -np.inf)
        values[inside] = self.formula(xi[inside])
        return values

    @cached_property
    def tail_index(self) -> float:
        """The power of xi that g follows at infinity: -inf if it falls faster than any."""
        if self.upper < np.inf:
            return -np.inf
        logs = self.log_g([XI_MAX / 1000, XI_MAX / 100, XI_MAX / 10, XI_MAX])
        if logs[-1] == -np.inf:
            return -np.inf
        with np.errstate(invalid="ignore"):
            early, _, late = np.diff(logs) / np.log(10)
            if abs(late - early) < 1:
                return float(late)
            return -np.inf if late < early else np.inf

    @cached_property
    def table(self) -> Array:
        """Rows eta and log(g dxi/deta), on knots so close that lines between them will do."""
        ends = to_eta(np.array([self.lower + 1e-15, min(self.upper * (1 - 1e-15), XI_MAX)]))
        ends[1] -= 1e-15
        bend = np.clip(to_eta(2.0), *ends)
        eta = np.union1d(np.linspace(ends[0], bend, 257), np.linspace(bend, ends[1], 129))
        cusp = to_eta(-0.5) + np.array([-1e-7, 0, 1e-7])  # the reference prior's
        eta = np.union1d(eta, np.clip(cusp, *ends))

        def density(eta: Array) -> Array:
            return np.maximum(self.log_g(to_xi(eta)) + eta + np.log(2), LOG_ZERO)

        values = density(eta)
        # Far below its top a prior matters only against huge samples, so less will do there.
        top = np.quantile(values[values > LOG_ZERO - 1], 0.9)
        unsettled = np.arange(len(eta) - 1)
        top = max(top, values[1:-1].max() - 5)
        while len(unsettled):
            middle = (eta[unsettled] + eta[unsettled + 1]) / 2
            exact = density(middle)
            miss = np.abs(exact - (values[unsettled] + values[unsettled + 1]) / 2)
            split = miss > 5e-5 * (1 + np.abs(top - np.where(exact > LOG_ZERO, exact, top)))
            split &= eta[unsettled + 1] - eta[unsettled] > 4e-15 * (1 + np.abs(middle))
            after = unsettled[split] + 1
            eta = np.insert(eta, after, middle[split])
            values = np.insert(values, after, exact[split])
            new = after + np.arange(len(after))
            unsettled = np.union1d(new - 1, new)
            if len(eta) > 50_000:
                raise InputError("g is too rough to tabulate: give a smoother prior")
        positive = np.flatnonzero(values > LOG_ZERO)
        if len(positive) < 2:
            raise InputError(
                f"g is zero wherever it was tried: give its range as {option('xi_bounds')}"
            )
        return np.array([eta, values])[:, positive[0] : positive[-1] + 1].copy()

    @cached_property
    def buckets(self) -> Array:
        """For each of many even steps along the table, a knot at or before it."""
        knots = self.table[0]
        return np.maximum(np.searchsorted(knots, np.linspace(knots[0], knots[-1], 8193)) - 2, 0)


def beta_prior(a: float = 9.0, b: float = 5.0) -> ShapePrior:
    """Return the prior whose g is the Beta(a, b) density at xi + 1/2. xi > 0 is a heavy tail.

    Examples
    --------
    >>> bev.beta_prior(6, 9).name
    'beta(6, 9)'
    """
    # Below 1/4, a share of the mass lies closer to the bound than floating point can say.
    if not (0.25 <= a < np.inf and 0.25 <= b < np.inf):
        raise InputError(f"a Beta prior needs finite a and b of at least 0.25, not {a} and {b}")

    def formula(xi: Array) -> Array:
        return xlogy(a - 1, 0.5 + xi) + xlogy(b - 1, 0.5 - xi) - betaln(a, b)

    return ShapePrior(f"beta({a:g}, {b:g})", formula, -0.5, 0.5)


def normal_prior(mean: float, sd: float) -> ShapePrior:
    """Return the prior whose g is a normal density, as from a region. xi > 0 is a heavy tail.

    Examples
    --------
    >>> bev.normal_prior(0.1, 0.08).name
    'normal(0.1, 0.08)'
    """
    if not (-1 < mean < 5 and 1e-4 <= sd < np.inf):
        raise InputError(
            f"a normal prior on xi needs a mean from -1 to 5 and a positive sd, not {mean} and {sd}"
        )

    def formula(xi: Array) -> Array:
        return -(((xi - mean) / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi))

    return ShapePrior(
        f"normal({mean:g}, {sd:g})", formula, max(mean - 30 * sd, -1.0), mean + 30 * sd
    )


# The mean and the standard deviation of xi among real records. docs/figures.md has their test.
FROM_RECORDS = {"typical": (0.065, 0.3), "rain": (0.11, 0.1), "temperature": (-0.2, 0.1)}
NAMED = {
    prior.name: prior
    for prior in (
        *(replace(normal_prior(*moments), name=name) for name, moments in FROM_RECORDS.items()),
        ShapePrior("reference", log_xi_first),
        ShapePrior("reference-mu-xi-tau", log_mu_xi_tau, -0.5),
        ShapePrior("reference-tau-xi-mu", log_tau_xi_mu, -0.5),
        ShapePrior("flat", np.zeros_like),
        ShapePrior("mdi", lambda xi: -np.euler_gamma * (1 + xi) - 1),
        replace(beta_prior(), name="beta"),
    )
}
_NEED_A_BOUND = {
    "jeffreys": ShapePrior("jeffreys", log_jeffreys, -0.5),
    "reference-xi-last": ShapePrior("reference-xi-last", log_xi_last, -0.5),
}


def shape_prior(prior: PriorLike = "typical", xi_bounds: Bounds | None = None) -> ShapePrior:
    """Make a prior g(xi) / tau. xi > 0 is a heavy tail.

    Parameters
    ----------
    prior : str, ShapePrior, distribution, callable or dict
        "typical", "rain" or "temperature", whose g is normal and comes from real records;
        "reference", "reference-mu-xi-tau", "reference-tau-xi-mu", "flat", "mdi" or "beta";
        "jeffreys" or "reference-xi-last" with an upper bound; a SciPy, PreliZ or PyMC
        distribution of xi; or your own g, a function of one number (not its logarithm). For one
        record, a dict gives distributions to any of "mu", "tau", "xi", "location_slope",
        "scale_slope" and "proportional_slope", and the others keep their defaults.
    xi_bounds : (lower, upper), optional
        Narrows the prior's range, which is at most xi > -1. None keeps that side. Equal bounds
        fix xi: (0, 0) fits a Gumbel distribution.

    Raises
    ------
    InputError
        If g fails Condition 1 of Zhang and Shaby: it is unbounded on a finite range, or grows
        faster than any power of xi.

    Examples
    --------
    >>> round(bev.shape_prior(lambda xi: 1 / (1 + xi**2)).tail_index)
    -2
    """
    lower, upper = _read_bounds(xi_bounds)
    if lower == upper:
        if isinstance(prior, ShapePrior | Mapping):
            shape_prior(prior).require_only_shape("a fit with xi fixed")
        return ShapePrior("fixed", np.zeros_like, lower - _SLIVER, upper + _SLIVER)
    if isinstance(prior, ShapePrior):
        return _narrowed(prior, lower, upper)
    if isinstance(prior, Mapping):
        joint = read_parameter_priors(prior)
        return replace(shape_prior(prior.get("xi", "typical"), xi_bounds), joint=joint)
    if is_distribution(prior) or callable(prior):
        custom = _narrowed(_own(prior), lower, upper)
        _check_condition_1(custom)
        return custom
    name = str(prior).lower()
    if name in _NEED_A_BOUND and not upper < 80:
        raise InputError(
            f"the {name} prior grows faster than any power of xi, so its posterior is improper "
            f"for every sample: use the reference prior, or bound xi above (under 80) "
            f"with {option('xi_bounds')}"
        )
    if name not in NAMED | _NEED_A_BOUND:
        raise InputError(f"unknown prior {prior!r}: choose {', '.join(NAMED)}, or give a function")
    return _narrowed((NAMED | _NEED_A_BOUND)[name], lower, upper)


def _own(prior: Any) -> ShapePrior:
    if not is_distribution(prior):
        return ShapePrior("own", _logarithm(prior))
    xi = read_distribution(prior, "the prior on xi")
    if not xi.support[1] > -1:
        raise InputError("the prior on xi must allow values over -1")
    return ShapePrior("own", xi.logpdf, max(xi.support[0], -1.0), xi.support[1])


def _read_bounds(xi_bounds: Any) -> tuple[float, float]:
    """Validate `xi_bounds`, and fill in the sides that are None."""
    try:
        lower, upper = (None, None) if xi_bounds is None else xi_bounds
        lower = -1.0 if lower is None else float(lower)
        upper = np.inf if upper is None else float(upper)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{option('xi_bounds')} must be (lower, upper), not {xi_bounds!r}"
        ) from error
    if lower < -1:
        raise InputError(
            f"{option('xi_bounds')} cannot start under -1, where the likelihood is unbounded"
        )
    if not (lower < upper or -1 < lower == upper < 5):
        raise InputError(f"{option('xi_bounds')} must have lower < upper, not {xi_bounds!r}")
    return lower, upper


@lru_cache(maxsize=32)
def _narrowed(prior: ShapePrior, lower: float, upper: float) -> ShapePrior:
    """Return the prior restricted to these bounds."""
    lower = max(lower, prior.lower)
    upper = min(upper, prior.upper)
    if not lower + 1e-9 < min(upper, XI_MAX):
        raise InputError(
            f"{option('xi_bounds')} leaves nothing of the {prior.name} prior's range, "
            f"{prior.lower:g} to {prior.upper:g}"
        )
    same = (lower, upper) == (prior.lower, prior.upper)
    return prior if same else replace(prior, lower=lower, upper=upper)


def _logarithm(g: Callable[[float], float]) -> Callable[[Array], Array]:
    """Turn a user's scalar g into a vectorised log g that checks its values."""

    def value(xi: float) -> float:
        try:
            return g(xi)
        except (OverflowError, ZeroDivisionError):
            return np.inf

    def formula(xi: Array) -> Array:
        with np.errstate(all="ignore"):
            values = np.vectorize(value, otypes=[float])(xi)
            if not np.all(values >= 0):
                bad = np.argmin(values >= 0)
                raise InputError(
                    f"g({xi[bad]:.4g}) is {values[bad]:.4g}, but g must be a density (not its "
                    f"logarithm) over its whole range: correct it, or narrow {option('xi_bounds')}"
                )
            # Subnormal numbers are too coarse to take the logarithm of.
            return np.log(np.where(values < 1e-300, 0, values))

    return formula


def _check_condition_1(prior: ShapePrior) -> None:
    """Refuse a g that has a pole, or grows faster than any power of xi."""
    if prior.tail_index == np.inf:
        raise InputError(
            "g grows faster than any power of xi, which breaks Condition 1 and makes the posterior "
            f"improper: bound xi above with {option('xi_bounds')}"
        )
    with np.errstate(invalid="ignore"):
        eta, values = prior.table
    # The knots crowd in on a pole, so g there towers over its values a little way off.
    xi = to_xi(eta)
    beside = np.maximum(
        *(np.interp(eta + step, eta, values, LOG_ZERO, LOG_ZERO) for step in (-1e-9, 1e-9))
    )
    poles = ~np.isfinite(values) | ((values > beside + 1) & (values > np.median(values)))
    if poles.any():
        raise InputError(
            f"g is unbounded near xi = {round(xi[poles][0], 6) + 0:g}, which breaks Condition 1: "
            f"correct it, or narrow {option('xi_bounds')}"
        )


def is_named(prior: ShapePrior) -> bool:
    """Say whether the prior's name and bounds are enough to make it again."""
    return prior.name in NAMED and NAMED[prior.name].formula is prior.formula


def tabled_log_g(table: Any, xi: Any) -> Any:
    """Interpolate log g from a prior's `table`."""
    eta = to_eta(np.maximum(xi, -1.5))
    values = np.interp(eta, table[0], table[1], LOG_ZERO, LOG_ZERO)
    return np.where(values > LOG_ZERO / 2, values - eta - np.log(2), -np.inf)


def conflicts(xi: Array, prior: ShapePrior) -> Any:
    """Return 1 where a record pulls xi far over a normal prior, -1 where far under it, and else 0.

    `xi` has draws of the posterior along its last axis. Its mean may stray from the prior's as far
    as the record has narrowed it.
    """
    mean, sd = FROM_RECORDS[prior.name]
    score = (xi.mean(axis=-1) - mean) / np.sqrt(np.maximum(sd**2 - xi.var(axis=-1), sd**2 / 20))
    return 1 * (score > 1.7) - 1 * (score < -2.3)
