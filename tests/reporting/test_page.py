import base64
import re
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import pytest
from pages import page_of

import bayesev as bev


@pytest.fixture(scope="module")
def page(port_pirie, tmp_path_factory):
    """A page whose quantity and title are full of markup."""
    tree = bev.fit_gev(port_pirie.rename("<script>alert(1)</script> $\\x$ 水位"), random_seed=1)
    return page_of(tree, tmp_path_factory.mktemp("page"), title="A & <b>")


def test_markup_in_names_is_escaped(page):
    assert "<script" not in page
    assert "<h1>A &amp; &lt;b&gt;</h1>" in page


def test_the_page_is_self_contained(page):
    assert not re.search(r'(src|href)="(?!data:)', page)


def test_markup_in_names_is_escaped_in_the_pictures(page):
    pictures = [base64.b64decode(data).decode() for data in re.findall('xml;base64,(.*?)"', page)]
    assert len(pictures) == 5
    assert not any("<script" in picture for picture in pictures)


def test_the_page_says_what_the_normal_approximation_would_cost(page):
    assert "would understate the risk" in page


@pytest.mark.slow
def test_pages_in_threads_are_the_same_and_leave_the_users_style(idata, tmp_path):
    expected = page_of(idata, tmp_path)
    with plt.style.context("dark_background"), ThreadPoolExecutor(3) as pool:
        before = plt.rcParams.copy()
        paths = list(pool.map(lambda i: bev.report(idata, tmp_path / f"{i}.html"), range(3)))
        assert (plt.rcParams.copy(), plt.get_fignums()) == (before, [])
    assert {path.read_text(encoding="utf-8") for path in paths} == {expected}
