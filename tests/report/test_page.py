import base64
import re
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
from pages import page_of

import bayesev as bev


def test_the_page_is_self_contained_and_keeps_text_as_text(port_pirie, tmp_path):
    name = "<script>alert(1)</script> $\\x$ 水位"
    page = page_of(bev.fit_gev(port_pirie.rename(name), random_seed=1), tmp_path, title="A & <b>")
    assert "<script" not in page
    assert "<h1>A &amp; &lt;b&gt;</h1>" in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    pictures = [base64.b64decode(data).decode() for data in re.findall('xml;base64,(.*?)"', page)]
    assert len(pictures) == 5
    assert not any("<script" in picture for picture in pictures)
    assert "would understate the risk" in page


def test_pages_in_threads_are_the_same_and_leave_the_users_style(idata, tmp_path):
    expected = page_of(idata, tmp_path)
    with plt.style.context("dark_background"), ThreadPoolExecutor(3) as pool:
        before = plt.rcParams.copy()
        paths = list(pool.map(lambda i: bev.report(idata, tmp_path / f"{i}.html"), range(3)))
        assert (plt.rcParams.copy(), plt.get_fignums()) == (before, [])
    assert {path.read_text(encoding="utf-8") for path in paths} == {expected}
