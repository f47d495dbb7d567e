"""Sketched kernel ridge: by one pass over the rows for a whole grid, or by conjugate gradients."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..._core.linalg import all_finite, cross_product, dot, eps
from ..._core.sharding import map_shards
from ..._core.status import Status, first_failure
from ..._core.tiles import map_tiles
from ..._core.triangular import cholesky, lower_inverse, solve_lower
from ..._solvers.conjugate import conjugate_gradients
from ..._solvers.descent import Settings
from ..._solvers.implicit import implicit_solution
from ..._solvers.shifted import Eigen, Factors, at_each, factorise, refined_solve
from ..._solvers.smoother import LeftOut, Smoother
from ..gaussian_process.features import FeatureMoments, Features, whitened_norm
from ..gaussian_process.posterior import SketchedPosterior
from .solution import Solution, is_accurate, sketch_checks

# Of 18,000 simulated scores, 800 were over 1% from float64's. These limits pass 7 of those.
_MORE_JITTER, _LARGEST_CHANGE = 3, 0.003


class Sketched(NamedTuple):
    features: Features
    lam: Float[Array, "*grid"]
    whitener: Float[Array, "m m"]
    moments: FeatureMoments
    factors: Factors

    @classmethod
    def of(cls, features: Features, lam: Float[Array, "*grid"]) -> "Sketched":
        whitener = features.whitener()
        moments = features.moments(whitener)
        return cls(features, lam, whitener, moments, factorise(moments.covariance, lam))

    def solve(self, rows: Float[Array, ""]) -> Solution:
        features, _, W, (C, cross, mean), factors = self
        problem, norm = features.problem, whitened_norm(features.gram, W)
        full_mean = (mean + dot(W, features.shift))[:, None]

        def at(lam: Array) -> tuple[Array, Array, Array, Array]:
            fixed = jax.lax.stop_gradient(lam)
            w, residual = refined_solve(factors, C, cross, lam)
            w = implicit_solution(
                lambda w: dot(C, w) + lam * dot(norm, w) - cross,
                w,
                lambda r: factors.inverse(r, fixed),
            )
            error = jnp.sqrt(jnp.abs(residual * factors.inverse(residual, fixed)).sum(0))
            theta = dot(w.T, W).T
            error += features.rounding(theta)
            status = first_failure(
                *sketch_checks(features),
                (all_finite(C), Status.NOT_FINITE),
                (factors.definite(lam) & is_accurate(error, problem), Status.INACCURATE),
            )
            # Undo the centring by Sherman and Morrison's formula.
            solved = factors.inverse(full_mean, fixed)
            uncentred = lam * jnp.square(solved).sum() / (1 + jnp.sum(full_mean * solved))
            dimension = jax.lax.stop_gradient(factors.dimension(lam) + uncentred)
            intercept = problem.level - dot(mean, w) - dot(features.shift, theta)
            return features.alpha(theta), intercept, status, dimension

        posterior = jax.lax.stop_gradient(SketchedPosterior.of(features, W, self.moments, rows))
        return Solution(features.centres, *at_each(at, self.lam))._replace(posterior=posterior)

    def left_out(self, equal_shares: bool) -> LeftOut:
        """In float32 the jitter is a notable penalty of its own, on the sketch's finest directions.

        So a lam counts only where its error stays as it is under more jitter.
        """
        found = self._left_out(equal_shares)
        if self.lam.dtype == jnp.float64:
            return found
        again = self._with_more_jitter()._left_out(equal_shares)
        share = self.features.problem.share[:, None]
        errors, others = (share * jnp.square(each.residuals).sum(2) for each in (found, again))
        # The second term keeps large changes in a few rows from cancelling.
        change = jnp.abs((others - errors).sum(0)) + 3 * jnp.linalg.norm(others - errors, axis=0)
        is_steady = change <= _LARGEST_CHANGE * errors.sum(0)
        return found._replace(residuals=jnp.where(is_steady[:, None], found.residuals, jnp.nan))

    def _with_more_jitter(self) -> "Sketched":
        W, (C, cross, mean) = self.whitener, self.moments
        extra = _MORE_JITTER * self.features.jitter * dot(W, W.T)
        T = lower_inverse(cholesky(jnp.eye(len(W), dtype=W.dtype) + extra))
        moments = FeatureMoments(dot(T, dot(C, T.T)), dot(T, cross), dot(T, mean))
        factors = factorise(moments.covariance, self.lam)
        return Sketched(self.features, self.lam, dot(T, W), moments, factors)

    def _left_out(self, equal_shares: bool) -> LeftOut:
        assert isinstance(self.factors, Eigen)
        features, problem, (d, V) = self.features, self.features.problem, self.factors
        d = jnp.maximum(d, eps(d) * d.max() + jnp.finfo(d.dtype).tiny)
        V = V / jnp.sqrt(d)
        along, centre = dot(V.T, self.moments.cross), dot(self.moments.mean, V)
        to_basis = dot(self.whitener.T, V)
        complete = jnp.array(False)
        smoother = Smoother(d, jnp.ones_like(d), along, problem.intercept, complete, equal_shares)

        def on_tile(share: Array, source: Array, y: Array) -> Array:
            root = jnp.sqrt(share)[:, None]
            U = root * (dot(features.tile(source), to_basis) - centre)
            return smoother.left_out(U, root * y, share, self.lam)

        on_device = partial(map_tiles, on_tile, width=len(d))
        residuals = map_shards(features.mesh, on_device, problem.share, features.source, problem.y)
        return LeftOut(residuals, smoother.dof(self.lam))


def solve_iteratively(features: Features, lam: Float[Array, "*grid"], cg: Settings) -> Solution:
    """For sketches too large to sum an m × m system.

    The centres are a sample of the rows, so their own system preconditions that of all the rows, as
    in Falkon (Rudi, Carratino and Rosasco 2017).
    """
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

    alpha, intercept, status, dimension = jax.lax.map(at, lam) if lam.ndim else at(lam)
    return Solution(features.centres, alpha, intercept, status, dimension)
