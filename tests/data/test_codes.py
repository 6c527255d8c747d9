import pytest

import bayesev as bev


def test_a_code_that_fills_a_spell_is_refused(daily):
    with pytest.raises(bev.InputError, match="code for missing"):
        bev.block_maxima((6 * daily).mask(daily.index.year == 2003, 99.99))
