"""Learn a kernel for a table by marginal likelihood.

Each column gets a lengthscale and a warp, and the kernel is a learned blend of three smoothnesses.
Weak priors keep a short table from overfitting all these.
"""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int

from .._core.linalg import eps
from .._core.threads import one_blas_thread
from .._parts import kernels
from .._solvers.quasi_newton import minimise
from .._solvers.shifted import log_det_and_form

SHAPES = ("Gaussian", "Matern32", "Matern12")
_FEW_ROWS = 1600  # Past this, a factorisation is long enough to share among many cores.
_KNEES = np.geomspace(0.05, 5, 9)
_TOL, _MAX_EVALUATIONS = 0.02, 80


class Blend(kernels.Stationary):
    """A weighted sum of `SHAPES`, on scaled columns. The last has its own reach."""

    shares: Float[Array, " 3"]
    reach: Float[Array, ""]

    def __init__(self, shares: Any, reach: Any) -> None:
        self.lengthscale, self.shares, self.reach = np.ones(()), shares, reach  # pyright: ignore[reportAttributeAccessIssue]

    def _profile(self, r2: Array) -> Array:
        a, b, c = jnp.asarray(self.shares, r2.dtype)
        rough = kernels.matern12(r2 / jnp.asarray(self.reach, r2.dtype) ** 2)
        return a * jnp.exp(-r2 / 2) + b * kernels.matern32(3 * r2) + c * rough


@dataclass(frozen=True)
class Warp:
    """x ↦ stretch · asinh((x − edge) / knee): straight up to the knee, then a logarithm.

    A column with an infinite knee is only stretched.
    """

    edge: Float[np.ndarray, " width"]
    knee: Float[np.ndarray, " width"]
    stretch: Float[np.ndarray, " width"]

    def __call__(self, X: Float[np.ndarray, "n width"]) -> Float[np.ndarray, "n width"]:
        bent = np.arcsinh((X - self.edge) / self.knee)
        return self.stretch * np.where(np.isinf(self.knee), X, bent)

    def slope(self, X: Float[np.ndarray, "n width"]) -> Float[np.ndarray, "n width"]:
        return self.stretch / np.where(np.isinf(self.knee), 1, np.hypot(self.knee, X - self.edge))

    @classmethod
    def identity(cls, width: int) -> "Warp":
        return cls(np.zeros(width), np.full(width, np.inf), np.ones(width))


class Metric(NamedTuple):
    warp: Warp
    kernel: Any
    noise: float  # Its variance, over the kernel's.
    lengthscales: Float[np.ndarray, " variables"] | None

    def padded(self, X: Float[np.ndarray, "n width"]) -> Float[np.ndarray, "n padded"]:
        return _padded(self.warp(X))


def _padded(values: np.ndarray, like: np.ndarray | None = None) -> np.ndarray:
    """Zeros on the last axis, so that tables of nearby widths share their compiled programs."""
    width = (values if like is None else like).shape[-1]
    width += -width % (8 if width <= 8 else 16)
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, width - values.shape[-1])])


class _Parameters(NamedTuple):
    """All in logarithms."""

    relevance: Float[Array, " variables"]
    knee: Float[Array, " width"]
    shares: Float[Array, " 3"]
    reach: Float[Array, ""]
    noise: Float[Array, ""]


class _Sample(NamedTuple):
    X: Float[Any, "n width"]
    y: Float[Any, " n"]
    owners: Int[Any, " width"]
    edge: Float[Any, " width"]
    bends: Bool[Any, " width"]
    live: Bool[Any, " variables"]  # False for padding.
    prior: _Parameters


class MetricLearner:
    """Fits to any subset of one sample's rows share a compiled program."""

    def __init__(self, X: np.ndarray, y: np.ndarray, owners: np.ndarray) -> None:
        edge = np.where(_skew(X) >= 0, X.min(0), X.max(0))
        skews = [np.abs(_skew(np.arcsinh((X - edge) / knee))) for knee in _KNEES]
        bends = (np.diff(np.sort(X, axis=0), axis=0) > 0).sum(0) >= 4
        count = owners.max() + 1
        start: Any = (
            _padded(np.full(count, -np.log(2 * count) / 2), X),
            _padded(np.log(_KNEES[np.argmin(skews, axis=0)])),
            np.array([0.0, 0.0, -1.5]),
            np.zeros(()),
            np.array(-2.0),
        )
        self._sample = _Sample(
            _padded(X),
            y,
            _padded(owners),
            _padded(edge),
            _padded(bends),
            _padded(np.ones(count, bool), X),
            _Parameters(*start),
        )
        self._X, self._owners = X, owners
        self._last = self._sample.prior

    def learn(self, rows: Bool[np.ndarray, " n"], *, warm: bool = False) -> Metric:
        """`warm` starts from the fit before, which must not have seen rows that this one tests."""
        sample = self._sample
        with one_blas_thread() if len(rows) <= _FEW_ROWS else nullcontext():
            found = jax.device_get(_optimise(sample, rows, self._last if warm else sample.prior))
        self._last = found
        width = len(self._owners)
        bends, edge = sample.bends[:width], sample.edge[:width]
        knee = np.where(bends, np.exp(found.knee[:width]), np.inf)
        spread = Warp(edge, knee, np.ones(width))(self._X).std(0)
        relevance = np.exp(found.relevance[sample.live])
        warp = Warp(edge, knee, relevance[self._owners] / np.where(bends, spread, 1))
        return Metric(
            warp, Blend(*jax.device_get(_blend(found))), float(_noise(found)), 1 / relevance
        )


def _skew(X: np.ndarray) -> np.ndarray:
    X = X - X.mean(0)
    return (X * X * X).mean(0) / np.maximum(X.std(0) ** 3, 1e-30)


@jax.jit
def _blend(parameters: _Parameters) -> tuple[Array, Array]:
    return jax.nn.softmax(parameters.shares), jnp.exp(parameters.reach)


@jax.jit
def _noise(parameters: _Parameters) -> Array:
    return jnp.exp(parameters.noise) + 10 * eps(parameters.noise) ** 0.6


@jax.jit
def _optimise(sample: _Sample, rows: Bool[Array, " n"], start: _Parameters) -> _Parameters:
    flat, unflatten = ravel_pytree(start)
    cost = jax.value_and_grad(lambda flat: _cost(unflatten(flat), sample, rows))
    return unflatten(minimise(cost, flat, tol=_TOL, max_evaluations=_MAX_EVALUATIONS)[0])


def _cost(parameters: _Parameters, sample: _Sample, rows: Bool[Array, " n"]) -> Float[Array, ""]:
    """Minus the log posterior, at the likeliest mean and scale."""
    bent = jnp.arcsinh((sample.X - sample.edge) / jnp.exp(parameters.knee))
    spread = jnp.sqrt(jnp.where(sample.bends, bent.var(0), 1))
    Z = jnp.where(sample.bends, bent / spread, sample.X)
    Z *= jnp.exp(parameters.relevance)[sample.owners]
    K = jnp.where(rows[:, None] & rows, Blend(*_blend(parameters)).unchecked_gram(Z, Z), 0)
    K += jnp.diag(jnp.where(rows, _noise(parameters), 1))
    log_det, form = log_det_and_form(K, jnp.stack([rows, rows * sample.y], axis=1))
    misfit = form[1, 1] - form[0, 1] ** 2 / form[0, 0]
    evidence = (rows.sum() - 1) * jnp.log(misfit + eps(K)) + log_det + jnp.log(form[0, 0])

    away = jax.tree.map(jnp.subtract, parameters, sample.prior)
    # Relevances are drawn toward one another, with heavy tails so that a column can still drop out.
    typical = jnp.log(jnp.mean(jnp.exp(away.relevance), where=sample.live))
    prior = 2 * jnp.log1p(jnp.square(away.relevance - typical)).sum(where=sample.live) + jnp.square(
        typical / 2
    )
    prior += jnp.square(away.knee / 1.5).sum() + jnp.square(away.shares / 3).sum()
    prior += jnp.square(away.reach / 2) + jnp.square(away.noise / 6)
    return (evidence + prior) / 2
