"""The result of kernel ridge regression."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from ..._core.checks import as_matrix
from ..._core.device import compiled
from ..._core.errors import InputError
from ..._core.frames import in_fitted_order
from ..._core.linalg import divide, dot, einsum, sqrt
from ..._core.tiles import map_tiles
from ..._core.weights import warn_unless_counts
from ..._parts.kernels import Kernel
from ..fit import SHARED, SmootherFit
from ..gaussian_process.posterior import ExactPosterior, SketchedPosterior, posterior_variance


class KernelFit(SmootherFit):
    """f(x) = intercept + Σ alpha_i kernel(x, centres_i).

    A grid puts an axis before every result, and several targets put one after.
    """

    alpha: Float[Array, "..."]
    intercept: Float[Array, "..."]
    _dimension: Float[Array, "*grid"] | None
    centres: Float[Array, "centres p"] = eqx.field(metadata=SHARED)
    kernel: Kernel = eqx.field(metadata=SHARED)
    _weights: Float[Array, "parts size"] | None = eqx.field(metadata=SHARED)  # If not sketched.
    _sketched: SketchedPosterior | None = eqx.field(metadata=SHARED)  # One for each part.
    _has_intercept: bool = eqx.field(static=True)

    @property
    def effective_dimension(self) -> Float[Array, "*grid"]:
        """The trace of K (K + n lam I)⁻¹, for the sketched K if there is a sketch.

        With `parts` it is the mean over them. Conjugate gradients leave it NaN. Without a sketch it
        takes a decomposition each time that it is asked for.
        """
        return _exact_dimension(self) if self._dimension is None else self._dimension

    def predict(self, X: ArrayLike) -> Float[Array, "..."]:
        return _predict(self, self._as_rows(X))

    def gradient(self, X: ArrayLike) -> Float[Array, "..."]:
        """The slope of f in each column, at each row of X."""
        return _gradient(self, self._as_rows(X))

    def posterior_std(self, X: ArrayLike) -> Float[Array, "..."]:
        """The standard deviation of f, not of a new observation, at each row of X.

        It is that of the Gaussian process whose mean is this fit, at its most likely scale. What a
        sketch leaves out keeps its prior variance. With `parts` it is the root of their mean
        variance. Each call takes one factorisation for each lam.
        """
        if self._weights is None and self._sketched is None:
            raise InputError('posterior_std needs a fit made with solver="direct"; fit it again.')
        warn_unless_counts(self._weights, "posterior variances")
        return _posterior_std(self, self._as_rows(X))

    def _columns_to_print(self) -> dict[str, Any]:
        kernel = type(self.kernel).__name__.lstrip("_")
        return {
            "kernel": [kernel] * self.lam.size,
            "centres": [self.centres.shape[-2]] * self.lam.size,
        }

    def _as_rows(self, X: ArrayLike) -> Float[Array, "rows p"]:
        X = as_matrix(
            in_fitted_order(X, self.feature_names), self.centres.shape[-1], self.centres.dtype
        )
        self.kernel.check_rows(X)
        return X

    def _axes(self) -> tuple[str, str]:
        grid = jnp.ndim(self.lam)
        return "l" * grid, "t" * (jnp.ndim(self.intercept) - grid)


@compiled
def _predict(fit: KernelFit, X: Array) -> Array:
    grid, targets = fit._axes()

    def on_tile(rows: Array) -> Array:
        K = fit.kernel.unchecked_gram(rows, fit.centres)
        return einsum(f"nc,{grid}c{targets}->n{grid}{targets}", K, fit.alpha) + fit.intercept

    return jnp.moveaxis(map_tiles(on_tile, X, width=len(fit.centres)), 0, len(grid))


@compiled
def _gradient(fit: KernelFit, X: Array) -> Array:
    grid, targets = fit._axes()
    slopes = jax.vmap(jax.vmap(jax.grad(fit.kernel), (None, 0)), (0, None))

    def on_tile(rows: Array) -> Array:
        subscripts = f"ncp,{grid}c{targets}->n{grid}p{targets}"
        return einsum(subscripts, slopes(rows, fit.centres), fit.alpha)

    return jnp.moveaxis(map_tiles(on_tile, X, width=fit.centres.size), 0, len(grid))


@compiled
def _posterior_std(fit: KernelFit, X: Array) -> Array:
    known = fit._weights if fit._sketched is None else fit._sketched
    assert known is not None
    rows = known.rows if isinstance(known, SketchedPosterior) else known.sum(1)
    parts, intercept = (rows > 0).sum(), fit._has_intercept
    centres = fit.centres.reshape(len(rows), -1, X.shape[1])

    def variance(
        lam: Array, alpha: Array, centres: Array, known: Array | SketchedPosterior
    ) -> Array:
        if isinstance(known, SketchedPosterior):
            posterior = known.at(lam, intercept)
            explained, scale = posterior.explained, posterior.scale()
        else:
            K, n = fit.kernel.unchecked_gram(centres, centres), known.sum()
            explained = ExactPosterior.of(K, known, n * lam, intercept).explained
            y = dot(K, alpha) + divide(n * lam * alpha, known[:, None])  # Less the intercept.
            scale = (y * alpha).sum(0) / n
        return jnp.outer(posterior_variance(explained, fit.kernel, centres, X), scale)

    def at(job: tuple[Array, Array]) -> Array:
        lam, alpha = job
        each = jax.lax.map(lambda part: variance(lam, *part), (parts * alpha, centres, known))
        return sqrt(jnp.where(rows[:, None, None] > 0, each, 0).sum(0) / parts)

    alpha = fit.alpha.reshape(fit.lam.size, *centres.shape[:2], -1)
    std = jax.lax.map(at, (fit.lam.reshape(-1), alpha))
    return std.reshape(*fit.lam.shape, len(X), *fit.intercept.shape[fit.lam.ndim :])


@compiled
def _exact_dimension(fit: KernelFit) -> Array:
    assert fit._weights is not None

    def of_part(part: tuple[Array, Array]) -> Array:
        X, weights = part
        root = jnp.sqrt(divide(weights, weights.sum()))
        d = jnp.maximum(
            jnp.linalg.eigvalsh(root[:, None] * fit.kernel.unchecked_gram(X, X) * root), 0
        )
        return divide(d, d + fit.lam[..., None]).sum(-1)

    each = jax.lax.map(of_part, (fit.centres.reshape(*fit._weights.shape, -1), fit._weights))
    return each.sum(0) / (fit._weights.sum(1) > 0).sum()
