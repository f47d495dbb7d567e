"""The result of kernel ridge regression."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from ..._core.checks import as_matrix
from ..._core.device import require_memory
from ..._core.errors import InputError
from ..._core.frames import in_fitted_order
from ..._core.linalg import divide, dot, einsum, sqrt
from ..._core.padding import by_rows, padded_size, resized, resized_along
from ..._core.programs import compiled, is_eager, reachable
from ..._core.tiles import map_tiles
from ..._core.unrounded import from_float64
from ..._parts.kernels import Kernel
from ..fit import SHARED, SmootherFit
from ..gaussian_process.posterior import ExactPosterior, SketchedPosterior, posterior_variance
from ..targets import is_gaussian


class KernelFit(SmootherFit):
    """f(x) = intercept + Σ alpha_i kernel(x, centres_i).

    A grid puts an axis before every result, and several targets or classes put one after.

    Attributes:
        alpha: The weight of each centre.
        intercept: b, which is not penalised.
        centres: The training rows or, with a Nyström sketch, those that it chose.
        kernel: The one given, or the default with its lengthscale filled in.
    """

    alpha: Float[Array, "..."]
    intercept: Float[Array, "..."]
    _dimension: Float[Array, "*grid"] | None
    centres: Float[Array, "centres p"] = eqx.field(metadata=SHARED)
    kernel: Kernel = eqx.field(metadata=SHARED)
    _weights: Float[Array, "parts size"] | None = eqx.field(metadata=SHARED)  # If not sketched.
    _sketched: SketchedPosterior | None = eqx.field(metadata=SHARED)  # One for each part.
    _has_intercept: bool = eqx.field(static=True)
    _typical_predictor: Float[Array, "*grid"] | None = None  # For Cox: about the training mean.

    @property
    def effective_dimension(self) -> Float[Array, "*grid"]:
        """The trace of K (K + n lam I)⁻¹, for the sketched K if there is a sketch.

        With `parts` it is the mean over them. Conjugate gradients and families other than the
        Gaussian leave it NaN. Without a sketch it takes a decomposition each time that it is asked
        for.
        """
        return _exact_dimension(self._padded()) if self._dimension is None else self._dimension

    @from_float64
    def _linear_predictor(self, X: ArrayLike) -> Float[Array, "..."]:
        return self._bare()._at_rows(_predict, self._as_rows(X))

    @from_float64
    def gradient(self, X: ArrayLike) -> Float[Array, "..."]:
        """The slope of f, the linear predictor, in each column, at each row of X."""
        return self._bare()._at_rows(_gradient, self._as_rows(X))

    @from_float64
    def posterior_std(self, X: ArrayLike) -> Float[Array, "..."]:
        """The standard deviation of f, not of a new observation, at each row of X.

        It is that of the Gaussian process whose mean is this fit, at its most likely scale. What a
        sketch leaves out keeps its prior variance. With `parts` it is the root of their mean
        variance. Each call takes one factorisation for each lam.
        """
        if not is_gaussian(self.family):
            raise InputError(f"posterior_std needs the Gaussian family, not {self.family._name}.")
        if self._weights is None and self._sketched is None:
            raise InputError('posterior_std needs a fit made with solver="direct"; fit it again.')
        if self._sketched is None and self._weights is not None:
            job = f"The posterior of {(n := self._weights.shape[-1]):,} rows"
            require_memory(5 * n**2, self.alpha, job, "Fit with a sketch, or with parts.")
        return self._at_rows(_posterior_std, self._as_rows(X))

    def _columns_to_print(self) -> dict[str, Any]:
        kernel = type(self.kernel).__name__.lstrip("_")
        return {
            "kernel": [kernel] * self.lam.size,
            "centres": [self.centres.shape[-2]] * self.lam.size,
        }

    def _as_rows(self, X: ArrayLike) -> Float[Array, "rows p"]:
        X = as_matrix(
            in_fitted_order(X, self.feature_names),
            self.centres.shape[-1],
            self.centres.dtype,
            transfer=False,
        )
        self.kernel.check_rows(X)
        return X

    def _at_rows(self, program: Callable[[Self, Array], Array], X: Array) -> Array:
        fit = self._padded() if is_eager(X) else self
        return by_rows(partial(program, fit), X, self.lam.ndim)

    def _bare(self) -> Self:
        """Only what f itself needs."""
        return replace(self, _weights=None, _sketched=None, _dimension=None, _baseline=None)

    def _padded(self) -> Self:
        if not is_eager(self):
            return self
        known = self._sketched.rows if self._sketched else self._weights
        parts, fit = (
            1 if known is None else len(known),
            replace(self, left_out=None, feature_names=None, _baseline=None),
        )
        return fit._with_centres(padded_size(len(self.centres) // parts), parts)

    def _with_centres(self, size: int, parts: int) -> Self:
        """With each part cut to so many centres, or filled up with ones that count for nothing."""
        if len(self.centres) == parts * size:
            return self

        def by_part(array: Array, axis: int, mode: str = "constant") -> Array:
            before, after = array.shape[:axis], array.shape[axis + 1 :]
            split = reachable(array).reshape(*before, parts, -1, *after)
            return resized(split, *before, parts, size, mode=mode).reshape(*before, -1, *after)

        sketched = self._sketched
        return replace(
            self,
            centres=by_part(self.centres, 0, "edge"),
            alpha=by_part(self.alpha, self.lam.ndim),
            _weights=None if self._weights is None else resized(self._weights, parts, size),
            _sketched=sketched
            and sketched._replace(to_features=resized_along(sketched.to_features, -1, size)),
        )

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
            posterior, n = known.at(known.rows * lam, intercept), known.rows
            misfit = (known.y_size**2 - (known.cross * posterior.coefficients).sum(0)) / lam
        else:
            K, n = fit.kernel.unchecked_gram(centres, centres), known.sum()
            posterior = ExactPosterior.of(K, known, n * lam, intercept)
            y = dot(K, alpha) + divide(n * lam * alpha, known[:, None])  # Less the intercept.
            misfit = (y * alpha).sum(0)
        return jnp.outer(posterior_variance(posterior, fit.kernel, centres, X), misfit / n)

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
