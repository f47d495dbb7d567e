"""Subjects and time order are found where they are, and seldom where they are not."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import rankdata

import rkhs_jax as rk
from rkhs_jax._core.dependence import Dependence
from rkhs_jax._core.text import Pending
from rkhs_jax._tables.encode import encode
from rkhs_jax._tables.outcomes import Asked
from rkhs_jax._tables.ranks import quantiles_of, shuffled
from rkhs_jax._workflows.reading import read


def near_copies(rng, n, p):
    X, y, labels = rng.normal(size=(n, p)), rng.normal(size=n), rng.permutation(n) // 3
    return X[labels] + 0.02 * X, y[labels] + 0.3 * y


def traits(rng, n, p):
    (X, y), labels = independent(rng, n, p), rng.permutation(n) // 5
    X[:, :2] = X[labels, :2]
    return X, y[labels] + 0.5 * rng.normal(size=n)


def walks(rng, n, p):
    return rng.normal(size=(n, p)).cumsum(0), rng.normal(size=n).cumsum()


def numbered_walks(rng, n, p):
    X, y = walks(rng, n, p)
    return np.c_[np.arange(n), X], y


def independent(rng, n, p):
    X = rng.normal(size=(n, p))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=n)


def sorted_by_a_column(rng, n, p):
    X, y = independent(rng, n, p)
    return X[order := np.argsort(X[:, 0])], y[order]


def correlated_and_sorted(rng, n, p):
    X = rng.normal(size=(n, p)) + 3 * rng.normal(size=(n, 1))
    X = X[np.argsort(X[:, 0])]
    return X, X[:, 0] + X[:, 1] + rng.normal(size=n)


def sorted_by_the_target(rng, n, p):
    X, y = independent(rng, n, p)
    return X[np.argsort(y)], np.sort(y)


def rounded(rng, n, p):
    X, y = independent(rng, n, p)
    return X.round(), y


def with_regions(rng, n, p):
    (X, y), region = independent(rng, n, p), rng.integers(8, size=n)
    return np.c_[X, region], y + rng.normal(size=8)[region]


def in_batches(rng, n, p):
    """A batch is a mixture that is tested at two ages, and the target is a rough function of it."""
    X = np.c_[rng.normal(size=(n, p))[np.arange(n) // 2], np.arange(n) % 2]
    return X, np.sin(9 * X[:, 0]) + X[:, -1] + 0.1 * rng.normal(size=n)


def found(make, seed, n, p, clusters=None, time=None):
    X, y = make(np.random.default_rng(seed), n, p)
    return read(X, y, Asked("gaussian"), clusters, time, (), None, Pending()).dependence


@pytest.mark.parametrize(("n", "p"), [(240, 3), (400, 20)])
@pytest.mark.parametrize(
    ("make", "kind"),
    [(near_copies, "clusters"), (traits, "clusters"), (walks, "times"), (numbered_walks, "times")],
)
def test_dependent_rows_are_found_unless_that_is_turned_off(make, kind, n, p):
    assert sum(getattr(found(make, seed, n, p), kind) is not None for seed in range(10)) >= 9
    assert not found(make, 0, n, p, False, False)


@pytest.mark.parametrize(("n", "p"), [(60, 2), (120, 3), (400, 20)])
@pytest.mark.parametrize(
    "make",
    [
        independent,
        sorted_by_a_column,
        correlated_and_sorted,
        sorted_by_the_target,
        rounded,
        with_regions,
    ],
)
def test_independent_rows_are_not(make, n, p):
    assert sum(bool(found(make, seed, n, p)) for seed in range(20)) <= 1


def test_a_file_that_is_grouped_is_no_series():
    assert not found(in_batches, 0, 400, 3, clusters=False)
    for name in "ozone", "prostate":  # Their sorted columns are no traits of another's values.
        table, target = rk.datasets.load(name)
        assert not read(table, target, Asked(None), None, False, (), None, Pending()).dependence


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_no_split_parts_a_subject_or_fits_the_future(seed, count):
    labels = np.random.default_rng(seed).permutation(np.arange(60) % 13)
    by_subject = Dependence(labels).held_out(count)
    assert not any(set(labels[fitted]) & set(labels[tested]) for fitted, tested in by_subject)
    assert (sum(tested for _, tested in by_subject) == 1).all()
    in_time = Dependence(None, labels**2.0).held_out(count)
    assert len(in_time) == len(by_subject) == count
    assert all(labels[fitted].max() < labels[tested].min() for fitted, tested in in_time)


@given(st.integers(0, 10**6), st.integers(2, 30))
def test_ranks_are_scipys_and_the_shuffle_forgets_the_order_given(seed, values):
    rng = np.random.default_rng(seed)
    X, y = 1.5 * rng.integers(values, size=(40, 3)), rng.integers(3, size=40)
    assert_allclose(quantiles_of(X), (rankdata(X, axis=0) - 0.5) / 40)
    order = rng.permutation(40)
    one, other = (
        shuffled(encode(*each, (), None, Pending()), 0) for each in [(X, y), (X[order], y[order])]
    )
    assert_allclose(one.X, other.X, atol=1e-12)
