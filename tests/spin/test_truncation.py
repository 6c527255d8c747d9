"""Counts that could only be seen within a range, and whether a spin model fits."""

import json
from itertools import product

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import optimize, stats
from scipy.special import gammaln, logsumexp
from support import TAILS, assert_quantiles

import bayesev as bev
from bayesev.cli import main
from bayesev.reporting import spin as page
from bayesev.spin.counts import Groups
from bayesev.spin.frequencies import of_fit, rivals

VOTES = bev.CurieWeissModel(2).rvs(9, 0.35, 0.05, size=400, random_seed=1)[:, 1]
SPLIT = VOTES[(VOTES > 0) & (VOTES < 9)]


def command(tmp_path, *options):
    (tmp_path / "k.csv").write_text("\n".join(["yes", *map(str, SPLIT)]))
    return CliRunner().invoke(main, ["counts", str(tmp_path / "k.csv"), "--n", "9", *options])


@pytest.mark.slow
@pytest.mark.parametrize(("q", "p"), [(0, 2), (2, 3), (3, 2), (4, 3)])
def test_the_posterior_matches_enumeration(q, p):
    model = bev.PottsModel(p, q) if q else bev.CurieWeissModel(p)
    counts = np.vstack([model.rvs(n, 0.4, 0.1, size=60, random_seed=n) for n in (5, 7)])
    own = counts[:, model.field_colour]
    counts, options = counts[(own >= 1) & (own <= 5)], {"truncated": (1, 5), "log_likelihood": True}
    if q:
        tree = bev.fit_potts(counts, p, random_seed=1, **options)
    else:
        tree = bev.fit_curie_weiss(counts[:, 1], counts.sum(axis=1), random_seed=1, **options)

    def energy(c, beta, h):
        n = c.sum()
        power, field = (
            (((c / n) ** p).sum(), c[0] / n) if q else (((m := (c[1] - c[0]) / n) ** p), m)
        )
        return n * (beta * power + h * field) - gammaln(c + 1).sum()

    def loglik(beta, h):
        every = np.array(
            [c for c in product(range(8), repeat=model.q) if 1 <= c[model.field_colour] <= 5]
        )
        z = {
            n: logsumexp([energy(c, beta, h) for c in every[every.sum(1) == n]], 0) for n in (5, 7)
        }
        return sum(energy(c, beta, h) - z[c.sum()] for c in counts)

    draws = [tree.posterior[name].values.ravel() for name in ("beta", "h")]
    axes = [each.mean() + each.std() * np.linspace(-7, 7, 141) for each in draws]
    logs = loglik(axes[0][:, None], axes[1])
    for i, (each, axis) in enumerate(zip(draws, axes)):
        masses = np.exp(logs - logs.max()).sum(axis=1 - i)
        assert_quantiles(
            each, np.interp(TAILS, (masses.cumsum() - masses / 2) / masses.sum(), axis)
        )
    area = np.prod([axis[1] - axis[0] for axis in axes])
    assert tree.log_evidence == pytest.approx(logsumexp(logs, b=area), abs=2e-3)
    assert tree.log_likelihood["counts"][0, 0].sum().item() == pytest.approx(
        loglik(draws[0][0], draws[1][0])
    )


def test_absent_ends_are_asked_about(tmp_path):
    with pytest.raises(bev.InputError, match=r"none or all.*truncated=\(1, 8\)"):
        bev.fit_curie_weiss(SPLIT, 9)
    assert "--truncated 1,8" in command(tmp_path).output
    right, wrong = (
        json.loads(command(tmp_path, "--truncated", t, "--json").stdout) for t in ("1,8", "no")
    )
    assert right["parameters"]["beta"]["lower"] < 0.35 < right["parameters"]["beta"]["upper"]
    assert wrong["parameters"]["beta"]["upper"] < 0.35
    assert wrong["predictive_p"] < 0.01 < right["predictive_p"]
    assert command(tmp_path, "--truncated", "1,8", "--out", str(tmp_path / "a.html")).exit_code == 0


def test_a_count_outside_the_range_is_refused():
    with pytest.raises(bev.InputError, match="outside the range 2 to 8"):
        bev.fit_curie_weiss(SPLIT, 9, truncated=(2, 8))


def test_counts_only_at_the_ends_of_the_range_are_improper():
    with pytest.raises(bev.ImproperPosteriorError):
        bev.fit_curie_weiss([1, 8, 1, 8, 8], 9, truncated=(1, 8))


def test_vast_weights_are_refused():
    with pytest.raises(bev.InputError, match="limit is 1e"):
        bev.fit_curie_weiss([0, 1, 2, 3], 3, weights=[1e15] * 4)


def test_the_predictive_check_seldom_doubts_the_true_model():
    def check(fit):
        return page.check_of_fit({1: of_fit(fit, 1)}, ["no", "yes"])

    model = bev.CurieWeissModel(2)
    samples = (model.rvs(12, 0.3, 0.1, size=150, random_seed=seed)[:, 1] for seed in range(20))
    fits = (bev.fit_curie_weiss(k, 12, h=0.1, draws=50, truncated=False) for k in samples)
    chances = np.array([check(fit)[2]["predictive_p"] for fit in fits])
    assert (chances < 0.05).sum() <= stats.binom.isf(1e-5, 20, 0.05)
    inflated = np.r_[model.rvs(12, 0.0, 0.1, size=150, random_seed=1)[:, 1], [3] * 40]
    assert "does not fit" in (said := check(bev.fit_curie_weiss(inflated, 12))[0])
    assert "count of 3" in said


def test_the_rivals_reach_scipys_maxima():
    counts = np.random.default_rng(1).multinomial(
        20, stats.dirichlet.rvs([2, 3, 4], 80, random_state=1)
    )
    found = rivals(Groups(counts, np.ones(80, int)), 0)
    best = optimize.minimize(
        lambda x: -stats.dirichlet_multinomial.logpmf(counts, np.exp(x), 20).sum(), np.ones(3)
    )
    assert found["Dirichlet-multinomial"] == (pytest.approx(-best.fun), 3)
    assert found["multinomial"][0] == pytest.approx(
        stats.multinomial.logpmf(counts, 20, counts.mean(0) / 20).sum()
    )

    def truncated(x):
        law = stats.betabinom(9, *np.exp(x))
        return -(law.logpmf(SPLIT) - np.log(law.cdf(8) - law.cdf(0))).sum()

    found = rivals(Groups(np.c_[9 - SPLIT, SPLIT], np.ones(len(SPLIT), int), (1, 8)), 1)
    assert found["beta-binomial"][0] == pytest.approx(-optimize.minimize(truncated, [0, 0]).fun)


def test_a_truncated_table_does_not_show_its_size(tmp_path):
    (path := tmp_path / "counts.csv").write_text("k,groups\n0,9\n1,20\n2,31\n3,35\n4,28\n")
    words = ["counts", str(path), "--truncated", "0,4"]
    assert "give --n" in CliRunner().invoke(main, words).output
    assert CliRunner().invoke(main, [*words, "--n", "6"]).exit_code == 0
