"""Kernel ridge on the whole kernel matrix.

With r the roots of the rows' shares, α = r ∘ u, where (B + lam I) u = r ∘ y and B is K scaled by r
on both sides. An intercept confines u to the directions at right angles to r.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..._core.linalg import all_finite, divide, dot, eps
from ..._core.status import Status, first_failure
from ..._solvers.implicit import implicit_solution
from ..._solvers.shifted import Eigen, Factors, at_each, factorise, refined_solve
from ..._solvers.smoother import LeftOut, Smoother
from ..gaussian_process.problem import Problem
from .solution import Solution, is_accurate


class Exact(NamedTuple):
    problem: Problem
    lam: Float[Array, "*grid"]
    axis: Float[Array, " n"]  # r with an intercept, and otherwise 0.
    edge: Float[Array, " n"]  # B axis.
    centred: Float[Array, "n n"]  # B with `axis` projected out on both sides.
    factors: Factors
    filler: Float[Array, ""]  # On the diagonal for rows of weight 0, so that lam may be 0 too.

    @classmethod
    def of(cls, problem: Problem, lam: Float[Array, "*grid"]) -> "Exact":
        B, axis = problem.scaled_gram(), jnp.sqrt(problem.share) * problem.intercept
        edge = dot(B, axis)
        half = edge - dot(axis, edge) / 2 * axis
        filler = jax.lax.stop_gradient(jnp.abs(jnp.trace(B)) / len(B))
        centred = B - (jnp.outer(axis, half) + jnp.outer(half, axis))
        centred += jnp.diag(filler * (problem.share == 0))
        return cls(problem, lam, axis, edge, centred, factorise(centred, lam), filler)

    def _across(self, v: Float[Array, "n t"]) -> Float[Array, "n t"]:
        return v - jnp.outer(self.axis, dot(self.axis, v))

    def solve(self) -> Solution:
        problem, A, factors = self.problem, self.centred, self.factors
        root = jnp.sqrt(problem.share)[:, None]
        b, finite = root * problem.y, all_finite(self.edge)

        def at(lam: Array) -> tuple[Array, Array, Array]:
            fixed = jax.lax.stop_gradient(lam)
            u, residual = refined_solve(factors, A, b, lam)
            u = implicit_solution(
                lambda u: dot(A, u) + lam * u - b, u, lambda r: factors.inverse(r, fixed)
            )
            # B + lam I is definite if its centred part is, and so is what that leaves over.
            border = self._across(self.edge[:, None])
            corner = dot(self.axis, self.edge) + lam
            left_over = corner - jnp.sum(border * factors.inverse(border, fixed))
            size = jnp.abs(jnp.diag(A)).sum() + jnp.abs(corner - lam)
            # Only a lam that is tiny beside the matrix lets rounding be the cause.
            cause = jnp.where(lam > 100 * eps(size) * size, Status.INDEFINITE, Status.INACCURATE)
            status = first_failure(
                (finite, Status.NOT_FINITE),
                (factors.definite(lam) & (left_over >= -1e-3 * size), cause),
                (is_accurate(jnp.linalg.norm(residual, axis=0), problem), Status.INACCURATE),
            )
            u = self._across(u)
            return root * u, problem.level - dot(self.edge, u), status

        return Solution(problem.X, *at_each(at, self.lam), dimension=None)

    def left_out(self, equal_shares: bool) -> LeftOut:
        assert isinstance(self.factors, Eigen)
        problem, d, U = self.problem, self.factors.d, self._across(self.factors.V)
        b = jnp.sqrt(problem.share)[:, None] * problem.y
        # Centring rounds at B's own size.
        rounding, ones = eps(d) * (d.max() + dot(self.axis, self.edge)), jnp.ones_like(d)
        along, complete = dot(U.T, b), jnp.array(True)
        smoother = Smoother(d, ones, along, problem.intercept, complete, equal_shares, rounding)
        filled = (problem.share == 0).sum() * divide(self.filler, self.filler + self.lam)
        residuals = smoother.left_out(U, b, problem.share, self.lam)
        return LeftOut(residuals, smoother.dof(self.lam) - filled)
