"""Counts that are absent where the fit expects many."""

import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats
from support import DATA, Z, codes_of

import bayesev as bev
from bayesev.cli import main
from bayesev.core.storage import describe
from bayesev.spin.likelihood import Likelihood
from bayesev.spin.posterior import find_mle
from bayesev.spin.undeclared_truncation import check_absent_counts

pytestmark = pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")

SAXONY = pd.read_csv(DATA / "saxony.csv")
MIDDLE = SAXONY[SAXONY["boys"].between(3, 9)]
SPINS, POTTS = bev.CurieWeissModel(2), bev.PottsModel(2, 3)


def fit_saxony(table, **options):
    return bev.fit_curie_weiss(table["boys"], 12, weights=table["families"], **options)


def fit(counts, **options):
    if counts.shape[1] > 2:
        return bev.fit_potts(counts, random_seed=1, **options)
    return bev.fit_curie_weiss(counts[:, 1], counts.sum(axis=1), random_seed=1, **options)


def test_saxony_without_its_tails_is_stopped():
    with pytest.raises(bev.InputError, match=r"less than 3 or more than 9.*truncated=\(3, 9\)"):
        fit_saxony(MIDDLE)


def test_saxony_without_its_tails_has_its_known_estimate_when_truncated():
    beta = fit_saxony(MIDDLE, truncated=(3, 9), random_seed=1).posterior["beta"]
    error = 1.26 * beta.std().item() / np.sqrt(beta.size)
    assert beta.median().item() == pytest.approx(0.068, abs=5e-4 + Z * error)


def test_the_command_gives_its_own_option(tmp_path):
    MIDDLE.to_csv(path := tmp_path / "middle.csv", index=False)
    words = ["counts", str(path), "--n", "12"]
    assert "--truncated 3,9" in CliRunner().invoke(main, words).output
    assert CliRunner().invoke(main, [*words, "--truncated", "3,9"]).exit_code == 0


@pytest.mark.parametrize("known", [{}, {"h": 0.05}])
@pytest.mark.parametrize(
    ("model", "sizes", "window"),
    [
        (SPINS, [12], (4, 12)),
        (SPINS, [12], (0, 8)),
        (SPINS, [200], (100, 125)),
        (SPINS, [8, 10, 14], (2, -2)),
        (SPINS, [8, 10, 14], (0, 7)),
        (POTTS, [12], (2, 6)),
        (POTTS, [8, 12], (3, 12)),
    ],
)
def test_the_advice_recovers_the_range_and_beta(model, sizes, window, known):
    counts = np.vstack([model.rvs(n, 0.2, 0.05, size=2000, random_seed=n) for n in sizes])
    (low, high), seen = window, counts[:, model.field_colour]
    counts = counts[(seen >= low) & (seen <= (high if high > 0 else counts.sum(axis=1) + high))]
    with pytest.raises(bev.InputError, match=re.escape(f"truncated={window}")):
        fit(counts, **known)
    beta = fit(counts, truncated=window, **known).posterior["beta"]
    assert beta.mean().item() == pytest.approx(0.2, abs=Z * beta.std().item())


def test_potts_groups_too_large_to_truncate_are_not_told_to():
    counts = POTTS.rvs(2500, 0.2, 0.0, size=400, random_seed=1)
    with pytest.raises(bev.InputError, match="restore them"):
        fit(counts[counts[:, 0] > 833], beta=0.2)


def test_a_range_that_is_too_wide_draws_a_warning_with_the_right_one():
    (note,) = describe(fit_saxony(MIDDLE, truncated=(1, 11))).notes
    assert (note.code, note.fields["truncated"]) == ("narrower_range", [3, 9])


def test_the_right_range_draws_no_warning():
    assert not codes_of(fit_saxony(MIDDLE, truncated=(3, 9)))


def test_the_user_may_say_that_none_occurred():
    assert not codes_of(fit_saxony(MIDDLE, truncated=False))


@pytest.mark.parametrize("hole", [[1], [6], [4, 5]])
def test_a_hole_is_named(hole):
    (note,) = describe(fit_saxony(SAXONY[~SAXONY["boys"].isin(hole)])).notes
    assert note.code == "absent_counts"
    assert (note.fields["first"], note.fields["last"]) == (hole[0], hole[-1])


def test_a_prior_at_odds_with_the_data_is_not_taken_for_truncation():
    counts = SPINS.rvs(30, 0.0, 0.0, size=200, random_seed=1)
    assert "narrower_range" not in codes_of(fit(counts, h=0.0, bounds=(0.5, 1)))


def test_whole_samples_are_not_stopped_and_seldom_doubted():
    rng, doubted, samples = np.random.default_rng(1), 0, 200
    for _ in range(samples):
        n, groups = rng.choice([5, 12, 100]), rng.choice([5, 30, 500])
        counts = SPINS.rvs(n, rng.uniform(-0.2, 0.6), 0.05, size=groups, random_seed=rng)
        likelihood = Likelihood(SPINS, SPINS.read_groups(counts))
        mle = find_mle(likelihood, [0, 1], np.zeros(2))[0]
        doubted += bool(check_absent_counts(likelihood, [0, 1], mle))
    assert doubted <= stats.binom.isf(1e-5, samples, 0.02)


@pytest.mark.parametrize("groups", [1, 2, 3])
@pytest.mark.parametrize(("beta", "h"), [(0.3, 0.2), (0.7, 0.0)])
def test_a_few_large_groups_are_not_taken_for_a_cut_range(groups, beta, h):
    rng, n, warned = np.random.default_rng(0), 10_000, 0
    for _ in range(10):
        counts = bev.CurieWeissModel(2).rvs(n, beta, h, size=groups, random_seed=rng)[:, 1]
        fit = bev.fit_curie_weiss(counts, n, beta=beta, draws=100, random_seed=rng)
        warned += "truncated" in fit.attrs["notes"]
    assert warned <= stats.binom.isf(1e-3, 10, 1 / 50)  # the warning's own false alarms
