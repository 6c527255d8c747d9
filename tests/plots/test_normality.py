import numpy as np
import pytest

import bayesev as bev


def test_qq_plot_centred_on_the_truth(idata):
    truth, information = {"xi": 0.1}, 65 * bev.fisher_information(0.1, 0.2)
    (ax,) = bev.plot_qq(idata, truth=truth, information=information).axes
    x, y = ax.lines[1].get_data()
    expected = (np.median(idata.posterior["xi"]) - 0.1) / np.sqrt(np.linalg.inv(information)[2, 2])
    assert np.interp(0, x, y) == pytest.approx(expected, abs=0.01)


def test_with_little_room_the_worst_come_first(idata):
    titles = [ax.get_title() for ax in bev.plot_qq(idata, max_panels=2).axes]
    assert titles == list(bev.check_normality(idata).summary["cdf_gap"].nlargest(2).index)


def test_a_tilde_leaves_a_variable_out(idata):
    assert [ax.get_title() for ax in bev.plot_qq(idata, "~tau").axes] == ["mu", "xi"]


def test_an_unknown_variable_is_refused_with_the_choices(idata):
    with pytest.raises(ValueError, match="choose from mu, tau, xi, return_level"):
        bev.plot_qq(idata, "sigma")
