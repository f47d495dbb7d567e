"""Fit and predict with m sampled centres. Accuracy is the RMSE against the true function."""

import numpy as np

from . import Arrays, Call, kernel_grid, squared_distances, to_torch

PEERS = ("sklearn", "torch")
AGREEMENT = 0.05
_LENGTHSCALE = 3.0
_GAMMA = 0.5 / _LENGTHSCALE**2


def make(
    rng: np.random.Generator, n: int, m: int, p: int = 8, dtype: str = "float64", lam: float = 1e-6
) -> Arrays:
    """The rows are in random order, so the first m serve all as centres."""
    X = rng.standard_normal((n, p))
    truth = kernel_grid.truth(X)
    y = truth + 0.3 * rng.standard_normal(n)
    return {"X": X.astype(dtype), "y": y.astype(dtype), "truth": truth, "m": m, "lam": lam}


def accuracy(data: Arrays, answer: Arrays) -> float:
    return float(np.sqrt(np.mean((answer["fitted"] - data["truth"]) ** 2)))


def rkhs_jax(data: Arrays) -> Call:
    import jax

    import rkhs_jax as rk

    X = data["X"]
    jax.config.update("jax_enable_x64", bool(X.dtype == np.float64))
    options = {
        "kernel": rk.kernels.Gaussian(_LENGTHSCALE),
        "sketch": rk.sketches.Rows(np.arange(data["m"])),
    }

    def run() -> Arrays:
        fit = rk.kernel_ridge(X, data["y"], data["lam"], **options)
        return {"fitted": np.asarray(fit.predict(X))}

    return run


def sklearn(data: Arrays) -> Call:
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge

    X, m = data["X"], int(data["m"])

    def run() -> Arrays:
        features = Nystroem(gamma=_GAMMA, n_components=m).fit(X[:m])
        model = Ridge(float(len(X) * data["lam"]), copy_X=False)
        return {
            "fitted": model.fit(features.transform(X), data["y"]).predict(features.transform(X))
        }

    return run


def torch(data: Arrays) -> Call:
    """Whitened features, a tile at a time."""
    import torch

    m = int(data["m"])

    def run() -> Arrays:
        X, y = to_torch(data, "X", "y")

        def kernel(rows: torch.Tensor) -> torch.Tensor:
            return torch.exp(-_GAMMA * squared_distances(rows, X[:m]))

        spectrum, U = torch.linalg.eigh(kernel(X[:m]))
        kept = spectrum > torch.finfo(X.dtype).eps * spectrum.max()
        whiten, tile = U[:, kept] / spectrum[kept].sqrt(), 2**26 // m
        H, b = torch.diag(torch.full_like(whiten[0], len(X) * float(data["lam"]))), 0
        for rows, targets in zip(X.split(tile), (y - y.mean()).split(tile), strict=True):
            features = kernel(rows) @ whiten
            H, b = H + features.T @ features, b + targets @ features
        alpha = whiten @ torch.linalg.solve(H, b)
        fitted = y.mean() + torch.cat([kernel(rows) @ alpha for rows in X.split(tile)])
        return {"fitted": fitted.cpu().numpy()}

    return run
