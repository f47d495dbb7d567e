"""Sketched gradient learning at 30 values of lam. Accuracy is the worst relative duality gap."""

from typing import Any

import numpy as np

from . import Arrays, Call, squared_distances

PEERS = ("adelie",)
TARGET = 1e-6
TOLERANCES = {"adelie": [1e-13, 1e-14, 1e-15]}


def example(rng: np.random.Generator, n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    """Example 2 of Yang, Lv and Wang (2016)."""
    X = rng.standard_normal((n, p))
    return X, (2 * X[:, 0] - 1) * (2 * X[:, 1] - 1) + rng.standard_normal(n)


def make(rng: np.random.Generator, n: int, p: int, m: int, smallest: float = 0.01) -> Arrays:
    """The grid runs from lam_max to `smallest` times that."""
    X, y = example(rng, n, p)
    data = {"X": X, "y": y, "S": rng.standard_normal((m, n)) / np.sqrt(m)}
    W, Z = _weights_and_features(data)
    lam_max = _dual_norm(X, Z, W * (y[:, None] - y))
    return data | {"lam": lam_max * np.geomspace(1, smallest, 30)}


def _weights_and_features(data: Arrays) -> tuple[np.ndarray, np.ndarray]:
    X, n = data["X"], len(data["X"])
    squares = squared_distances(X, X)
    squares /= np.median(squares[np.triu_indices(n, 1)])
    return np.exp(-squares) / (n * (n - 1)), np.exp(-squares / 2) @ data["S"].T


def _dual_norm(X: np.ndarray, Z: np.ndarray, weighted: np.ndarray) -> float:
    return 2 * np.linalg.norm(Z.T @ (weighted.sum(1)[:, None] * X - weighted @ X), axis=0).max()


def gap(W: Any, R: Any, dy: Any, theta: Any, lam: float, dual_norm: float) -> float:
    """From the pairs' weights, residuals and differences in y."""
    loss, shrink = np.sum(W * R**2), min(1, lam / dual_norm)
    dual = 2 * shrink * np.sum(W * R * dy) - shrink**2 * loss
    return (loss + lam * np.linalg.norm(theta, axis=0).sum() - dual) / np.sum(W * dy**2)


def accuracy(data: Arrays, answer: Arrays) -> float:
    X, dy = data["X"], data["y"][:, None] - data["y"]
    W, Z = _weights_and_features(data)
    gaps = []
    for lam, theta in zip(data["lam"], answer["theta"], strict=True):
        G = Z @ theta
        R = dy - (G * X).sum(1)[:, None] + G @ X.T
        gaps.append(gap(W, R, dy, theta, lam, _dual_norm(X, Z, W * R)))
    return max(gaps)


def rkhs_jax(data: Arrays) -> Call:
    import jax

    import rkhs_jax as rk

    jax.config.update("jax_enable_x64", True)
    X, sketch = data["X"], rk.sketches.Matrix(data["S"])

    def run() -> Call:
        path = rk.gradient_learning(X, data["y"], data["lam"], sketch=sketch, tol=TARGET)
        jax.block_until_ready(path)

        def answer() -> Arrays:
            to_theta = np.linalg.pinv(_weights_and_features(data)[1])
            return {"theta": [to_theta @ np.asarray(fit.gradient(X)) for fit in path]}

        return answer

    return run


def adelie(data: Arrays) -> Call:
    import os

    import adelie

    X, y, (m, n) = data["X"], data["y"], data["S"].shape
    p, (i, j) = X.shape[1], np.nonzero(~np.eye(n, dtype=bool))

    def run() -> Arrays:
        W, Z = _weights_and_features(data)
        # adelie minimises half the mean square, so the rows carry twice their count.
        root = np.sqrt(2 * len(i) * W[i, j])
        differences, features = (root[:, None] * (X[i] - X[j])).T.copy(), Z[i].T.copy()
        design = (differences[:, None] * features).reshape(p * m, -1).T
        state = adelie.grpnet(
            design,
            adelie.glm.gaussian(root * (y[i] - y[j])),
            groups=np.arange(0, p * m, m),
            penalty=np.ones(p),
            lmda_path=data["lam"],
            intercept=False,
            early_exit=False,
            tol=float(data["tol"]),
            n_threads=os.cpu_count(),
            progress_bar=False,
        )
        return {"theta": state.betas.toarray().reshape(-1, p, m).transpose(0, 2, 1)}

    return run
