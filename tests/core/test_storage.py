import pytest

import bayesev as bev


def test_a_tree_from_a_later_release_is_refused(idata):
    tree = idata.copy()
    tree.attrs = idata.attrs | {"bayesev_format": 99}
    with pytest.raises(ValueError, match="upgrade"):
        bev.return_level(tree, 10)
