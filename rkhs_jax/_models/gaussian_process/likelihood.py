"""The marginal likelihood of Gaussian observations, whose covariance is C = K + noise / weights."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..._core import xp
from ..._core.linalg import sqrt
from ..._core.types import AnyArray
from ..._solvers.shifted import log_det_and_form


class Likelihood(NamedTuple):
    """The density of y under N(b, scale · C), for any scale. Independent blocks add up."""

    rows: AnyArray | float
    misfit: AnyArray  # (y − b)ᵀ C⁻¹ (y − b) at the best b, for each target.
    log_det: AnyArray  # Of C.

    def deviance(self, scale: Any = None) -> AnyArray:
        """−2 log density less rows · log 2πe. By default the scale is the most likely one."""
        if scale is None:
            return self.rows * xp.log(self.misfit / self.rows) + self.log_det
        return self.rows * (xp.log(scale) - 1) + self.misfit / scale + self.log_det

    def log_density(self, scale: Any = None) -> AnyArray:
        return -(self.deviance(scale) + self.rows * float(np.log(2 * np.pi * np.e))) / 2


class Terms(NamedTuple):
    """What a factorisation of C gives, exact or sketched. Rows of weight 0 add nothing."""

    misfit: Float[Array, " t"]
    log_det: Float[Array, ""]  # Of W½ C W½, where W holds the weights.
    intercept_precision: Float[Array, ""]  # 1ᵀ C⁻¹ 1, or 1 if there is no intercept.

    def restricted(self, weights: Float[Array, " n"], intercept: bool) -> Likelihood:
        """With b integrated out under a flat prior (Rasmussen and Williams 2006, equation 2.45)."""
        log_weights = xp.log(xp.where(weights > 0, weights, 1)).sum()
        log_det = self.log_det - log_weights + xp.log(self.intercept_precision)
        return Likelihood((weights > 0).sum(dtype=weights.dtype) - intercept, self.misfit, log_det)

    def profiled(self, weights: Float[Array, " n"], noise: Array) -> Likelihood:
        """At the best b, with each weight as a count of rows, and with C in units of the noise."""
        log_det = self.log_det - (weights > 0).sum(dtype=weights.dtype) * xp.log(noise)
        return Likelihood(weights.sum(), noise * self.misfit, log_det)


def weighted_covariance(
    K: Float[Array, "n n"], weights: Float[Array, " n"], noise: Array | float
) -> Float[Array, "n n"]:
    """W½ C W½. A row of weight 0 has 1 on the diagonal, and so stands apart from the others."""
    scaled = (root := sqrt(weights))[:, None] * K
    scaled *= root  # On the host, new memory would cost more than the arithmetic.
    return xp.with_added_diagonal(scaled, xp.where(weights > 0, noise, xp.ones_like(root)))


def exact_terms(
    K: Float[Array, "n n"],
    y: Float[Array, "n t"],
    weights: Float[Array, " n"],
    noise: Array,
    intercept: bool,
) -> Terms:
    """y should be centred if there is an intercept, to keep the misfit's digits."""
    root = sqrt(weights)[:, None]
    columns = jnp.hstack([root, root * y]) if intercept else root * y
    log_det, form = log_det_and_form(weighted_covariance(K, weights, noise), columns)
    if not intercept:
        return Terms(jnp.diag(form), log_det, jnp.ones_like(log_det))
    return Terms(jnp.diag(form)[1:] - form[0, 1:] ** 2 / form[0, 0], log_det, form[0, 0])
