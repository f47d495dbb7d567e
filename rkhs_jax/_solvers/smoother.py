"""Leave-one-out residuals of a ridge fit, from its spectrum."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from .._core.linalg import divide, dot, eps

_LARGEST_ERROR_BOUND = 0.1  # The bound is pessimistic: scores that pass it are within about 1%.

NO_DERIVATIVE = (
    "Leave-one-out error has a derivative in lam only. For the data or a kernel's parameters, "
    "differentiate rk.cross_validate or rk.marginal_likelihood."
)


class LeftOut(NamedTuple):
    residuals: Float[Array, "n grid t"]  # NaN where rounding has spoiled one; 0 at weight 0.
    dof: Float[Array, " grid"]  # The trace of the hat matrix, with the intercept.


class Smoother(NamedTuple):
    """The map b ↦ U diag(d / (d + lam · penalty)) Uᵀ b.

    Rows are scaled by the roots of their shares, and centred if there is an intercept.
    """

    d: Float[Array, " r"]
    penalty: Float[Array, " r"]
    along: Float[Array, "r t"]  # Uᵀ b.
    intercept: bool
    complete: Bool[Array, ""]  # Whether U and the intercept span all the rows.
    equal_shares: bool
    rounding: Float[Array, ""] | None = None  # How far rounding may have moved each d.

    def dof(self, lams: Float[Array, " grid"]) -> Float[Array, " grid"]:
        return divide(self.d, self.d + lams[:, None] * self.penalty).sum(1) + self.intercept

    def left_out(
        self,
        U: Float[Array, "rows r"],
        b: Float[Array, "rows t"],
        share: Float[Array, " rows"],
        lams: Float[Array, " grid"],
    ) -> Float[Array, "rows grid t"]:
        """Each residual over 1 − leverage, both summed from parts that do not cancel."""
        beyond = jnp.where(self.complete, 0, b - dot(U, self.along))
        leverage = jnp.square(U).sum(1)
        outside_span = jnp.where(self.complete, 0, 1 - self.intercept * share - leverage)

        def by_row(factors: Array) -> Float[Array, " rows"]:
            squares = jnp.square(U)
            return dot(squares, factors) if self.equal_shares else (squares * factors).sum(1)

        def at(lam: Array) -> Array:
            # The loss is a mean, so a refit on less weight has less penalty beside its sum.
            rest = 1 - (share[0] if self.equal_shares else share[:, None])
            total = self.d + lam * rest * self.penalty
            unfitted = divide(lam * rest * self.penalty, total)
            if self.equal_shares:
                residual = beyond + dot(U, unfitted[:, None] * self.along)
            else:
                residual = beyond + dot(U * unfitted, self.along)
            one_less_leverage = outside_span + by_row(unfitted)
            accurate = jnp.where(self.complete, 1 - share, one_less_leverage) > eps(U) ** 0.5
            if self.rounding is not None:
                error_bound = by_row(unfitted * divide(self.rounding, jnp.abs(total)))
                accurate &= error_bound <= _LARGEST_ERROR_BOUND * one_less_leverage
            left_out = jnp.where(accurate[:, None], residual, jnp.nan) / one_less_leverage[:, None]
            return jnp.where(share[:, None] > 0, left_out / jnp.sqrt(share)[:, None], 0)

        each = jax.vmap(at)(lams) if self.equal_shares else jax.lax.map(at, lams)
        return each.swapaxes(0, 1)
