"""`gradient_path` with nearest neighbours and sampled centres, for long tables."""

import numpy as np

from . import Arrays, Call, gradient_path, squared_distances

PEERS = ()
TARGET = gradient_path.TARGET


def make(rng: np.random.Generator, n: int, p: int, m: int, neighbors: int) -> Arrays:
    from sklearn.neighbors import NearestNeighbors

    X, y = gradient_path.example(rng, n, p)
    others = NearestNeighbors(n_neighbors=neighbors).fit(X).kneighbors(return_distance=False)
    return {"X": X, "y": y, "m": m, "others": others, "bandwidth": np.sqrt(2 * p)}


def _features(data: Arrays) -> np.ndarray:
    X = data["X"]
    return np.exp(-squared_distances(X, X[: data["m"]]) / (2 * data["bandwidth"] ** 2))


def accuracy(data: Arrays, answer: Arrays) -> float:
    X, y, others, Z = data["X"], data["y"], data["others"], _features(data)
    D, dy = X[:, None] - X[others], y[:, None] - y[others]
    W = np.exp(-np.square(D).sum(2) / data["bandwidth"] ** 2) / (len(y) * (len(y) - 1))
    gaps = []
    for lam, theta in zip(answer["lam"], answer["theta"], strict=True):
        R = dy - np.einsum("ikp,ip->ik", D, Z @ theta)
        dual_norm = 2 * np.linalg.norm(Z.T @ np.einsum("ik,ikp->ip", W * R, D), axis=0).max()
        gaps.append(gradient_path.gap(W, R, dy, theta, lam, dual_norm))
    return max(gaps)


def rkhs_jax(data: Arrays) -> Call:
    import jax

    import rkhs_jax as rk

    jax.config.update("jax_enable_x64", True)
    X, rows = data["X"], 20 * data["m"]
    options = {
        "kernel": rk.kernels.Gaussian(data["bandwidth"]),
        "bandwidth": data["bandwidth"],
        "sketch": rk.sketches.Rows(np.arange(data["m"])),
        "neighbors": data["others"].shape[1],
    }

    def run() -> Call:
        path = jax.block_until_ready(rk.gradient_learning(X, data["y"], **options))

        def answer() -> Arrays:
            to_theta = np.linalg.pinv(_features(data)[:rows])
            return {"lam": path.lam, "theta": to_theta @ np.asarray(path.gradient(X[:rows]))}

        return answer

    return run
