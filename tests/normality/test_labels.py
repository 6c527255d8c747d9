import numpy as np
import pymc as pm
import pytest
import xarray as xr
from sampling import as_from_fit_laplace
from scipy import stats
from support import Z

import bayesev as bev
from bayesev.normality import verdict
from bayesev.normality.comparison import plain_name, split_label
from bayesev.normality.marginals import Quantity, table
from bayesev.plots.style import select

VALUES = np.random.default_rng(1).normal(size=40)


NAMES = ["b", "b[1]", "a[x]_sd", "C(g)[T.b]"]


@pytest.mark.parametrize("variable", NAMES)
@pytest.mark.parametrize("transform", ["", "log", "log_exp_m1"])
@pytest.mark.parametrize("element", ["", "[0]", "[u[0], v]", "[(0, 1], [1, 2)]", "[x]]", "[a__]"])
def test_a_label_is_split_by_the_models_names(variable, transform, element):
    label = (f"{variable}_{transform}__" if transform else variable) + element
    assert split_label(label, NAMES) == (variable, transform, element)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("a[x]_sd_log__", "log a[x]_sd"),
        ("p[1]_logodds__[u[0]]", "logit p[1][u[0]]"),
        ("sd_log__[[0, 1)]", "log sd[[0, 1)]"),
        ("sd_log__[(0, 1], a]", "log sd[(0, 1], a]"),
        ("C(g)[T.b]", "C(g)[T.b]"),
    ],
)
def test_plain_names_keep_their_brackets(label, expected):
    assert plain_name(label) == expected


def test_fit_laplace_of_names_and_coordinates_with_brackets():
    coords = {"k": ["u[0]", "v, w"], "j": ["(0, 1]"]}
    with pm.Model(coords=coords) as model:
        pm.Normal("b", [1, 2], dims="k")
        pm.Normal("b[1]", 3)
        pm.LogNormal("a[x]_sd", 4)
        pm.Normal("C(g)[T.b]", [[5], [6]], dims=("k", "j"))
    rows = ["a[x]_sd_log__", "b[1]", "b[u[0]]", "b[v, w]"]
    rows += ["C(g)[T.b][u[0],(0, 1]]", "C(g)[T.b][v, w,(0, 1]]"]
    mean = [4, 3.6, 1, 2, 5, 6]
    x = np.random.default_rng(1).normal(mean, size=(1, 100, 6))
    draws = {"a[x]_sd": np.exp(x[..., 0]), "b[1]": x[..., 1], "b": x[..., 2:4]}
    draws["C(g)[T.b]"] = x[..., 4:, None]
    dims = {"b": ["k"], "C(g)[T.b]": ["k", "j"]}
    tree = as_from_fit_laplace(draws, rows, mean, np.ones(6), coords=coords, dims=dims)
    check = bev.check_normality(tree, model=model)
    assert check.tv_distance == pytest.approx(2 * stats.norm.cdf(0.3) - 1, abs=Z * check.tv_mcse)


def test_fit_laplace_with_one_label_for_two_things_is_refused():
    with pm.Model() as model:
        pm.Normal("b", shape=2)
        pm.Normal("b[1]")
    draws = {"b": np.zeros((1, 100, 2)), "b[1]": np.zeros((1, 100))}
    tree = as_from_fit_laplace(draws, ["b[0]", "b[1]", "b[1]"], np.zeros(3), np.ones(3))
    with pytest.raises(bev.InputError, match=r"b\[1\] names both a variable and an element"):
        bev.check_normality(tree, model=model)


def test_the_message_tells_apart_variables_that_share_a_stem():
    scores = stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
    rows = table({"b[1]": Quantity(scores + 1, 0, 1), "b[2]": Quantity(scores, 0, 1)}, 0.95, "eti")
    words = verdict.sentences(
        rows, verdict.well_approximated(rows, 0.95, 1000), 0.95, ["b[1]", "b[2]"]
    )
    assert words[-1] == "Fine to read off it: b[2]."


@pytest.mark.parametrize(
    ("var_names", "coords", "expected"),
    [
        ("b", None, ["b[v, w, (0, 1]]", "b[v, w, x]", "b[u[0], (0, 1]]", "b[u[0], x]"]),
        ("~b", None, ["b[1]", "a[x]_sd_log__[v, w]", "a[x]_sd_log__[u[0]]"]),
        ("b", {"j": "(0, 1]"}, ["b[v, w, (0, 1]]", "b[u[0], (0, 1]]"]),
        (["b", "b[1]"], {"k": "v, w", "j": "x"}, ["b[v, w, x]", "b[1]"]),
        ("a[x]_sd", {"k": "u[0]"}, ["a[x]_sd_log__[u[0]]"]),
    ],
)
def test_plots_select_names_and_coordinates_with_brackets(var_names, coords, expected):
    dims = {"b": ["k", "j"], "b[1]": [], "a[x]_sd": ["k"]}
    posterior = xr.Dataset(
        {k: (["chain", "draw", *v], np.zeros((1, 1, *[2] * len(v)))) for k, v in dims.items()},
        {"k": ["v, w", "u[0]"], "j": ["(0, 1]", "x"]},
    )
    names = [f"b[{k}, {j}]" for k in ("v, w", "u[0]") for j in ("(0, 1]", "x")]
    names += ["b[1]", "a[x]_sd_log__[v, w]", "a[x]_sd_log__[u[0]]"]
    quantities = dict.fromkeys(names, Quantity(VALUES, 0, 1))
    assert list(select(posterior, quantities, names, var_names, coords, 10)) == expected
