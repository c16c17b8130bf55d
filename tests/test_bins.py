import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cobaya_smica import Bins, InputError


@given(st.lists(st.integers(2, 400), min_size=2, max_size=20, unique=True))
def test_windows_are_mode_weighted_means(edges):
    bins = Bins.from_edges(sorted(edges))
    dl = np.sqrt(np.arange(max(edges)))
    for binned, modes, low, high in zip(
        bins.window() @ dl, bins.modes, bins.lmin, bins.lmax, strict=True
    ):
        ell = np.arange(low, high)
        assert modes == sum(2 * ell + 1)
        assert binned == pytest.approx(np.average(dl[ell], weights=2 * ell + 1))


def test_only_whole_bins_are_kept():
    assert Bins.linear(100, 144, 15).lmax.tolist() == [115, 130]
    assert Bins.linear(100, 145, 15).within(101, 145).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((100, 110, 15), "no whole bin"),
        ((0, 100, 10), "from l = 2"),
        ((2, 100, 0), "at least 1"),
        ((2, 10**12, 1), "beyond the limits"),
    ],
)
def test_bad_bins(arguments, message):
    with pytest.raises(InputError, match=message):
        Bins.linear(*arguments)
