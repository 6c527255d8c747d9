import json
import warnings

import numpy as np
import pymc as pm
import pytest
from entry_points import ENTRIES, Y, command, status
from sampling import QUICK
from scipy import stats
from support import assert_quantiles, codes_of

import bayesev as bev

# The values; the censoring level asked for, and the one that applies; perception thresholds.
KINDS = {
    "plain": (Y, None, -np.inf, {}),
    "censored": (Y.mask(Y < 10, 1e-4 * Y), 9.9, 9.9, {}),
    "tied": (np.maximum(Y, 10), None, (10 + Y[Y > 10].min()) / 2, {}),
    "history": (Y, 9.0, 9.0, {15.0: 20, 40.0: 5}),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sign", [1, -1])
def test_every_entry_point_agrees(kind, sign, tmp_path):
    values, censor, level, thresholds = KINDS[kind]
    y, side, options = sign * values, "below" if sign > 0 else "above", {"minima": sign < 0}
    if censor:
        options[f"censor_{side}"] = sign * censor
    if thresholds:
        options[side] = {sign * c: count for c, count in thresholds.items()}

    def pointwise(mu, tau, xi):
        distribution = stats.genextreme(-xi, sign * mu, tau)
        gauged = np.where(values < level, distribution.logcdf(level), distribution.logpdf(values))
        return np.r_[
            gauged, distribution.logcdf(np.repeat(list(thresholds), list(thresholds.values()) or 0))
        ]

    with warnings.catch_warnings(record=True, action="always") as caught:
        tree = bev.fit_gev(y, draws=2500, random_seed=1, log_likelihood=True, **options)
        best, model = bev.gev_mle(y, **options), bev.gev_model(y, **options)
    messages = [str(each.message) for each in caught if each.category is bev.BayesevWarning]
    assert messages == messages[:1] * 3 * (kind == "tied")
    mle = [best.mu, best.tau, best.xi]
    assert (mle, best.loglik) == (list(tree.laplace["mean"]), pytest.approx(pointwise(*mle).sum()))
    assert all(
        pointwise(*(mle + step)).sum() < best.loglik for step in np.r_[np.eye(3), -np.eye(3)] / 1e4
    )

    walk = pm.sample(3, tune=0, step=bev.AdaptiveMetropolis(model=model), model=model, **QUICK)
    pm.compute_log_likelihood(walk, model=model, progressbar=False)
    for each in (tree, walk):
        mu, tau, xi = (each.posterior[name].values[0, 0] for name in ("mu", "tau", "xi"))
        stored = [each.log_likelihood[n][0, 0] for n in ("y", "unseen") if n in each.log_likelihood]
        np.testing.assert_allclose(np.concatenate(stored), pointwise(mu, tau, xi), atol=1e-9)
        expected = sign * stats.genextreme.isf(0.01, -xi, sign * mu, tau)
        assert bev.return_level(each, 100)[0, 0] == pytest.approx(expected)
        assert codes_of(each) == codes_of(tree)

    levels, figures = (
        bev.return_level(tree, 100),
        json.loads(command(y, tmp_path, **options).stdout),
    )
    assert_quantiles(levels, list(figures["return_levels"]["100"].values()), 8000)
    assert set(codes_of(tree)) <= {note["code"] for note in figures["note_details"]}
    if not thresholds:  # which a grid does not take
        meaning, cell = status(y, **options)
        assert meaning == ("ties_censored" if kind == "tied" else "good")
        np.testing.assert_allclose([cell.mu_mle, cell.tau_mle, cell.xi_mle], mle, 1e-7)
        assert_quantiles(levels, cell["return_level"].values.ravel(), 3000)


@pytest.fixture(params=[False, True], ids=["maxima", "minima"])
def minima(request):
    return request.param


@pytest.fixture(params=[[9999], [99.9], [0], [-999] * 20, [-999, 9999, 99999, 99.9], [1e20]])
def bad(request, minima):
    return [8 if minima and value == 0 else value for value in request.param]


@pytest.fixture
def clean(minima, port_pirie):
    return 8 - port_pirie.to_numpy() if minima else port_pirie.to_numpy()


@pytest.fixture
def y(clean, bad):
    return np.r_[clean[:30], bad, clean[30:]]


def test_implausible_values_stop_every_entry_point(y, bad, minima):
    for entry in ENTRIES[: 3 if minima else None]:
        with pytest.raises(bev.SuspectValuesError, match='suspects="keep"') as error:
            entry(y, **{"minima": True} if minima else {})
        assert all(f"{value:g}" in str(error.value) for value in bad)
    meaning, cell = status(y, minima=minima)
    assert (meaning, cell["return_level"].isnull().all()) == ("suspect_values", True)


def test_dropping_implausible_values_gives_the_clean_fit(y, clean, minima):
    with pytest.warns(bev.BayesevWarning, match="Left out, as you asked"):
        dropped = bev.fit_gev(y, minima=minima, suspects="drop", random_seed=1)
    assert dropped.posterior.equals(bev.fit_gev(clean, minima=minima, random_seed=1).posterior)
    meaning, cell = status(y, minima=minima, suspects="drop")
    assert meaning == "suspects_dropped"
    assert cell["return_level"].equals(status(clean, minima=minima)[1]["return_level"])


def test_the_censoring_that_a_refusal_suggests_is_a_remedy(port_pirie):
    y = np.r_[port_pirie, 0]
    with pytest.raises(bev.SuspectValuesError, match=r"censor_below=3\.57"):
        bev.fit_gev(y)
    assert bev.gev_mle(y, censor_below=3.57).xi == pytest.approx(-0.05, abs=0.05)


def test_a_cell_whose_suspects_are_kept_has_numbers(port_pirie):
    y = np.r_[port_pirie, 0]
    meaning, cell = status(y, suspects="keep")
    assert (meaning, cell["xi"].notnull().all()) == ("suspects_kept", True)
