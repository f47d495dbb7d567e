"""The posterior of f ~ GP(b, k) given y = f + ε, where ε ~ N(0, noise / weight): exact or sketched.

An intercept b has a flat prior. A row of weight 0 is absent.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..._core import xp
from ..._core.linalg import divide, dot, einsum, sqrt
from ..._core.tiles import map_tiles
from ..._core.triangular import cholesky, lower_inverse, times_lower_transposed, whitening
from ..._parts.kernels import Kernel
from ..._solvers.shifted import log_det_and_form
from .features import FeatureMoments, Features
from .likelihood import Terms, weighted_covariance

# A and B, where the posterior covariance of some new rows is their prior one − A Aᵀ + B Bᵀ.
Factors = tuple[Float[Array, "rows _"], Float[Array, "rows _"]]


class ExactPosterior(NamedTuple):
    """The one exact solve. It works on the host's arrays too."""

    whitener: Float[Array, "n n"]  # W, where WᵀW is the inverse of the rows' covariance.
    constant: Float[Array, " n"]  # W 1 with an intercept, and otherwise 0.
    log_det: Float[Array, ""]  # As in `Terms`.

    @classmethod
    def of(
        cls,
        K: Float[Array, "n n"],
        weights: Float[Array, " n"],
        noise: Array | float,
        intercept: bool,
    ) -> "ExactPosterior":
        W, log_det = whitening(weighted_covariance(K, weights, noise))
        W *= sqrt(weights)
        return cls(W, W.sum(1) * intercept, log_det)

    def solve(self, y: Float[Array, "n t"]) -> tuple[Array, Float[Array, " t"], Terms]:
        """α and b, where the posterior mean is b + Σ α_i k(x, x_i), and the likelihood's terms."""
        white, precision = dot(self.whitener, y), dot(self.constant, self.constant)
        level = divide(dot(self.constant, white), precision)
        white -= xp.outer(self.constant, level)
        terms = Terms(xp.square(white).sum(0), self.log_det, precision + (precision == 0))
        return dot(white.T, self.whitener).T, level, terms

    def left_out_variance(self) -> Float[Array, " n"]:
        """Of each y given all the others, or 0 if it is absent. Its residual is α times this.

        See Rasmussen and Williams (2006), equation 5.12.
        """
        W, constant, _ = self
        by_intercept = divide(xp.square(dot(constant, W)), dot(constant, constant))
        return divide(1.0, einsum("ij,ij->j", W, W) - by_intercept)

    def factors(self, K: Float[Array, "rows n"]) -> Factors:
        white, constant = times_lower_transposed(K, self.whitener), self.constant
        return white, divide(1 - dot(white, constant), sqrt(dot(constant, constant)))[:, None]


class SketchedPosterior(NamedTuple):
    """Weighted means over the rows of a sketch's features, which serve for any noise.

    The part of f that the features cannot represent keeps its prior.
    """

    to_features: Float[Array, "m centres"]
    mean: Float[Array, " m"]  # Of the features, and 0 with no intercept.
    covariance: Float[Array, "m m"]
    cross: Float[Array, "m t"]
    y_size: Float[Array, " t"]
    rows: Float[Array, ""]  # The sum of the weights.

    @classmethod
    def of(
        cls, features: Features, whitener: Array, moments: FeatureMoments, rows: Array
    ) -> "SketchedPosterior":
        mean = moments.mean + dot(whitener, features.shift)
        to_features, y_size = features.alpha(whitener.T).T, features.problem.y_size
        return cls(to_features, mean, moments.covariance, moments.cross, y_size, rows)

    def terms(self, noise: Array, count: Array, intercept: bool) -> Terms:
        """By the matrix determinant lemma and Woodbury's identity, for `count` present rows."""
        columns = jnp.hstack([self.mean[:, None], self.cross])
        log_det, form = log_det_and_form(self._precision(noise), columns)
        form *= self.rows / noise
        misfit = (self.y_size**2 - jnp.diag(form)[1:]) * self.rows / noise
        log_det += jnp.log1p(form[0, 0]) + count * jnp.log(noise)  # The first undoes the centring.
        return Terms(misfit, log_det, (self.rows / noise / (1 + form[0, 0])) ** intercept)

    def at(self, noise: Array, intercept: bool) -> "FeaturePosterior":
        whitener = lower_inverse(cholesky(self._precision(noise)))
        coefficients = dot(whitener.T, dot(whitener, self.cross)) * (self.rows / noise)
        return FeaturePosterior(self, coefficients, whitener, noise / self.rows * intercept)

    def _precision(self, noise: Array) -> Float[Array, "m m"]:
        """Of the features' coefficients, whose prior is standard normal."""
        return xp.with_added_diagonal(self.covariance * (self.rows / noise), 1)


class FeaturePosterior(NamedTuple):
    sums: SketchedPosterior
    coefficients: Float[Array, "m t"]  # Of the centred features.
    whitener: Float[Array, "m m"]  # W, where WᵀW is the coefficients' covariance.
    level_variance: Float[Array, ""]  # Of f at the mean of the features.

    def factors(self, K: Float[Array, "rows centres"]) -> Factors:
        features = dot(K, self.sums.to_features.T)
        white = times_lower_transposed(features - self.sums.mean, self.whitener)
        return features, jnp.hstack([white, jnp.full_like(K[:, :1], sqrt(self.level_variance))])


def posterior_variance(
    posterior: ExactPosterior | FeaturePosterior,
    kernel: Kernel,
    centres: Float[Array, "centres p"],
    X: Float[Array, "n p"],
) -> Float[Array, " n"]:
    def on_tile(rows: Array) -> Array:
        A, B = posterior.factors(kernel.unchecked_gram(rows, centres))
        prior = jax.vmap(kernel)(rows, rows).astype(rows.dtype)
        return jnp.maximum(prior - jnp.square(A).sum(1) + jnp.square(B).sum(1), 0)

    return map_tiles(on_tile, X, width=len(centres))


def posterior_covariance(
    posterior: ExactPosterior | FeaturePosterior,
    kernel: Kernel,
    centres: Float[Array, "centres p"],
    X: Float[Array, "n p"],
) -> Float[Array, "n n"]:
    A, B = posterior.factors(kernel.unchecked_gram(X, centres))
    return kernel.unchecked_gram(X, X) - dot(A, A.T) + dot(B, B.T)
