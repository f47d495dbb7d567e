"""Two shapes of problem, shared so that the tests compile little."""

import numpy as np


def problem(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1))) * rng.uniform(0.5, 2, p) + 1
    y = X[:, :3] @ [2, -1, 0.5] + rng.normal(size=n) + 3
    return X, y, rng.integers(0, 4, n).astype(float)


TALL, WIDE = problem(40, 8), problem(20, 30)
GROUPS = np.array([7, 2, 7, 40, 2, 2, 9, 7])
LAMS = np.array([0.03, 1.0, 0.2])


def correlated(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    return X, X[:, :10] @ rng.normal(size=10) + rng.normal(size=n)
