"""The default selector's search. Accuracy is the number of columns missed or wrongly kept."""

import numpy as np

from . import Arrays, Call

PEERS = ()


def make(rng: np.random.Generator, n: int, p: int, faint: float = 0) -> Arrays:
    """Three columns matter plainly, and two more through a product of size `faint`."""
    X, order = rng.standard_normal((n, p)), rng.permutation(p)
    f = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + faint * X[:, 3] * X[:, 4]
    return {"X": X[:, order], "y": f + rng.standard_normal(n), "true": order < (5 if faint else 3)}


def accuracy(data: Arrays, answer: Arrays) -> float:
    return float(np.sum(answer["support"] != data["true"]))


def rkhs_jax(data: Arrays) -> Call:
    import rkhs_jax as rk

    return lambda: {"support": rk.select(data["X"], data["y"]).support}
