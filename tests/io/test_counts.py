import numpy as np
import pytest

import bayesev as bev


@pytest.mark.parametrize(
    ("text", "total"),
    [
        ("yes,no\n3,1\n2,5\n", [5, 6]),
        ("k,n\n3,4\n2,7\n", [5, 6]),
        ("families,boys\n1,0\n4,1\n5,2\n1,3\n", [17, 16]),
        ("a,b,c,term\n1,0,1,1994\n1,,0,1995\n", [3, 2]),
        ("boys,families\n0,3\n2,10\n3,8\n4,1\n", [48, 40]),
        ("yes,no,total\n3,1,4\n2,5,7\n", [5, 6]),
        ("district,yes,no\n1,3,1\n2,2,5\n3,0,1\n4,4,4\n", [9, 11]),
        ("place,yes,no\nA,3,1\nB,2,5\nTotal,5,6\n", [5, 6]),
        ("area,x,y,z\ntown,3,2,0\ncity,1,1,3\n", [4, 3, 3]),
    ],
)
def test_each_layout_gives_the_right_totals(text, total, tmp_path):
    (tmp_path / "counts.csv").write_text(text)
    counts = bev.read_counts(tmp_path / "counts.csv")
    weights = np.ones(len(counts.values)) if counts.weights is None else counts.weights
    assert list(weights @ counts.values) == total


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("dead,litter\n1,8\n3,12\n0,5\n2,9\n", "litter could be a category, or the size"),
        ("district,deaths\n1,8\n2,3\n3,0\n4,5\n", "district could number the rows"),
        ("yes,no\n3,1\n2,5\n1,1\n6,7\n", "line 5 is the sum"),
    ],
)
def test_counts_that_could_be_read_in_two_ways_are_refused(text, cause, tmp_path):
    (tmp_path / "counts.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        bev.read_counts(tmp_path / "counts.csv")
