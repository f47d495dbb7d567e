import jax
import numpy as np
from numpy.testing import assert_array_equal

from rkhs_jax._core.splits import stratified


def test_each_part_has_its_share_of_each_label_on_the_host_and_under_jit():
    rng = np.random.default_rng(0)
    labels, parts = rng.integers(0, 3, 60), np.arange(60) % 4
    orders = np.array([rng.permutation(60) for _ in range(2)])
    rows = stratified(orders, labels, parts)
    assert isinstance(rows, np.ndarray)
    assert_array_equal(np.sort(rows), np.sort(orders))
    for part in labels[rows].reshape(8, 15):
        assert np.abs(np.bincount(part, minlength=3) - np.bincount(labels) / 4).max() < 1
    assert_array_equal(jax.jit(lambda *arrays: stratified(*arrays, parts))(orders, labels), rows)
