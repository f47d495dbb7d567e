"""The most likely lengthscales of a Gaussian kernel, in a handful of steps.

The average information (Gilmour, Thompson and Cullis 1995) stands in for the Hessian, at the cost
of a few thin products.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ..._core.linalg import cross_product, dot
from ..._core.types import AnyArray
from ..._parts import kernels
from ..._solvers.scoring import Evaluation, minimise
from .posterior import ExactPosterior

# Past these a column is absent or makes every row unique, and a variance is nothing or everything.
_LOG_SCALES, _LOG_VARIANCES = (-7, 2), (-11, 5)


class PaddedTarget(NamedTuple):
    y: Float[AnyArray, " n"]
    real: Bool[AnyArray, " n"]
    clusters: Int[AnyArray, " n"] | None


@jax.jit
def most_likely(
    target: PaddedTarget, X: Float[Array, "n width"], slots: Int[Array, " width"], theta: Array
) -> tuple[Float[Array, " width+2"], Float[Array, ""], Float[Array, " n"]]:
    """The best theta from this start, its deviance, and its leave-one-out residuals.

    Column j is scaled by exp(theta[slots[j]]). The last two of theta are the logarithms of the
    noise's and the clusters' variances. There is no intercept.
    """
    low, high = np.array([_LOG_SCALES] * len(slots) + [_LOG_VARIANCES] * 2, theta.dtype).T
    best = minimise(jax.jit(partial(_evaluate, target, X, slots)), theta, low, high)
    return best.theta, best.deviance, best.residuals


def _evaluate(target: PaddedTarget, X: Array, slots: Array, theta: Array) -> Evaluation:
    y, real, clusters = jax.tree.map(jnp.asarray, target)
    A, (noise, shared) = X * jnp.exp(theta[slots]), jnp.exp(theta[-2:])
    K = kernels.Gaussian(1.0).unchecked_gram(A, A)
    same = False if clusters is None else clusters[:, None] == clusters
    posterior = ExactPosterior.of(K + shared * same, real.astype(y.dtype), noise, intercept=False)
    alpha, inverse = posterior.solve(y[:, None])[0], cross_product(posterior.whitener)
    likelihood = posterior.likelihood(y[:, None], alpha)

    # For each parameter, the covariance's derivative times alpha, and its trace with the inverse.
    weighted, by_slot = inverse * K, jax.nn.one_hot(slots, len(slots), dtype=X.dtype)
    of_scales = 2 * A * dot(K, alpha * A) - A**2 * dot(K, alpha) - dot(K, alpha * A**2)
    of_clusters = shared * (same * alpha.T).sum(-1)[:, None] * real[:, None]
    products = jnp.hstack([dot(of_scales, by_slot), noise * alpha, of_clusters])
    traces = 2 * ((A * dot(weighted, A)).sum(0) - dot(weighted.sum(1), A**2))
    of_variances = jnp.array([noise * jnp.trace(inverse), shared * jnp.sum(inverse * same)])

    forms, misfit = dot(alpha[:, 0], products), jnp.asarray(likelihood.misfit)[0]
    precision = posterior.rows / misfit
    slope = jnp.append(dot(traces, by_slot), of_variances) - precision * forms
    information = dot(products.T, dot(inverse, products)) - jnp.outer(forms, forms) / misfit
    residuals = posterior.left_out(alpha)[0][:, 0]
    return Evaluation(
        theta, jnp.asarray(likelihood.deviance())[0], slope, precision * information, residuals
    )
