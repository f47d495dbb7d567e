"""Sketched kernel ridge by conjugate gradients, for sketches too large to sum an m × m system.

The centres are a sample of the rows, so their own system preconditions that of all the rows, as in
Falkon (Rudi, Carratino and Rosasco 2017).
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..._core.linalg import all_finite, cross_product, dot, eps
from ..._core.status import Status, first_failure
from ..._core.triangular import solve_lower
from ..._solvers.conjugate import conjugate_gradients
from ..._solvers.descent import Settings
from ..._solvers.implicit import implicit_solution
from ..._solvers.shifted import factorise
from ..gaussian_process.features import Features
from .solution import Solution, is_accurate, sketch_checks


def solve_iteratively(features: Features, lam: Float[Array, "*grid"], cg: Settings) -> Solution:
    problem, L = features.problem, features.lower
    sample = L - L.mean(0) * problem.intercept  # The rows of L are the centres' features.
    sample_system = cross_product(sample) / len(L)
    cross, mean = features.sum(lambda s, tile, y: (dot(y.T * s, tile).T, dot(s, tile)))
    cross, mean = solve_lower(L, cross), mean * problem.intercept

    def to_theta(w: Array) -> Array:
        return solve_lower(L, w, transposed=True)

    def multiply(w: Array, lam: Array) -> Array:
        theta = to_theta(w)
        level = dot(mean, theta)
        product = features.sum(lambda s, tile, _: dot((dot(tile, theta) - level).T * s, tile).T)
        # This term is zero, but the norm's derivative in the kernel's parameters is not.
        drift = dot(features.gram - jax.lax.stop_gradient(features.gram), theta)
        return solve_lower(L, product + lam * drift) + lam * w

    def at(lam: Array) -> tuple[Array, Array, Array, Array]:
        fixed = jax.lax.stop_gradient(lam)
        shift = fixed + 10 * eps(L) * jnp.trace(sample_system)
        factors = factorise(sample_system, shift)

        def product(w: Array) -> Array:
            return jax.lax.stop_gradient(multiply(w, fixed))

        def precondition(r: Array) -> Array:
            return factors.inverse(r, shift)

        def solve(b: Array) -> tuple[Array, Array, Array]:
            return conjugate_gradients(product, precondition, b, cg.tol, cg.max_steps)

        w, error, _ = solve(jax.lax.stop_gradient(cross))
        residual = product(w) - jax.lax.stop_gradient(cross)
        true_error = jnp.sqrt(jnp.abs(residual * precondition(residual)).sum(0))
        unexplained = true_error - 2 * cg.tol * problem.y_size
        unexplained += features.rounding(to_theta(w))
        status = first_failure(
            *sketch_checks(features),
            (all_finite(w, error), Status.NOT_FINITE),
            (error <= cg.tol, Status.MAX_STEPS),
            (is_accurate(unexplained, problem), Status.INACCURATE),
        )
        w = implicit_solution(lambda w: multiply(w, lam) - cross, w, lambda r: solve(r)[0])
        theta = to_theta(w)
        intercept = problem.level - dot(mean + features.shift, theta)
        return features.alpha(theta), intercept, status, jnp.full_like(lam, jnp.nan)

    return Solution(features.centres, *(jax.lax.map(at, lam) if lam.ndim else at(lam)))
