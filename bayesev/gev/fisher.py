"""The Fisher information of the GEV, and the rules that turn it into priors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import digamma, gamma, gammaln, loggamma, rgamma

from bayesev.core.arrays import Array, as_floats
from bayesev.core.errors import InputError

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
