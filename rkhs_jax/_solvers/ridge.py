"""Minimise ‖b − A w‖² + lam wᵀMw in closed form, with implicit derivatives. M = None means I."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .._core import xp
from .._core.control import anywhere
from .._core.linalg import above_rounding, cross_product, divide, dot, eigh, eps, sqrt
from .._core.triangular import cholesky, solve_factored
from .implicit import implicit_solution

PenaltyMatrix = Float[Array, "p p"] | None
Lam = Float[Array, ""] | Float[Array, "grid 1 1"]


class Spectrum(NamedTuple):
    """Directions V that make both terms diagonal: A V = U diag(s), and VᵀMV = diag(penalty)."""

    U: Float[Array, "n r"]
    s: Float[Array, " r"]
    V: Float[Array, "p r"]
    penalty: Float[Array, " r"]

    def solve(self, b: Float[Array, "n t"], lam: Lam) -> Float[Array, "*grid p t"]:
        gains = divide(self.s[:, None], self._diagonal(lam))
        return dot(self.V, gains * dot(self.U.T, b))

    def inverse(self, r: Float[Array, "*grid p t"], lam: Lam) -> Float[Array, "*grid p t"]:
        """(AᵀA + lam M)⁻¹ r."""
        along = dot(self.V.T, r)
        inside = dot(self.V, divide(along, self._diagonal(lam)))
        is_square = len(self.s) == len(self.V)
        return inside if is_square else inside + divide(r - dot(self.V, along), lam)

    def _diagonal(self, lam: Lam) -> Float[Array, "*grid r 1"]:
        return self.s[:, None] ** 2 + lam * self.penalty[:, None]


def decompose(A: Float[Array, "n p"], M: PenaltyMatrix) -> Spectrum:
    """The singular value decomposition of A or, with M, the generalised one."""
    n, p = A.shape
    if M is None:
        svd: Any = np.linalg.svd if xp.on_host(A) else jnp.linalg.svd
        U, s, Vt = svd(A, full_matrices=False)
        keep = above_rounding(s, max(n, p))
        return Spectrum(U * keep, s * keep, Vt.T, xp.ones_like(s))
    eigenvalues, Q = eigh(M)
    root = (Q * sqrt(eigenvalues * above_rounding(eigenvalues, p))).T
    balance = divide(jnp.linalg.norm(A), jnp.linalg.norm(root))
    balance = jnp.where(balance > 0, balance, 1)
    tall = jnp.pad(A, ((0, max(p - n, 0)), (0, 0)))
    both, sizes, Zt = jnp.linalg.svd(jnp.vstack([tall, balance * root]), full_matrices=False)
    seen = above_rounding(sizes, n + p)
    U, s, Wt = jnp.linalg.svd(both[:-p] * seen, full_matrices=False)
    keep = above_rounding(s, n + p)
    penalty = jnp.square(dot(both[-p:] * seen, Wt.T)).sum(0) / balance**2
    V = dot(divide(Zt.T, sizes * seen), Wt.T)
    return Spectrum(U[:n] * keep, s * keep, V, penalty)


def is_semidefinite(M: Float[Array, "p p"]) -> Bool[Array, ""]:
    slack = eps(M) ** 0.5 * jnp.abs(M).max() + jnp.finfo(M.dtype).tiny
    return jnp.isfinite(cholesky(M + slack * jnp.eye(len(M), dtype=M.dtype))).all()


class RidgeSystem(NamedTuple):
    A: Float[Array, "n p"]
    b: Float[Array, "n t"]
    M: PenaltyMatrix

    def solve_grid(
        self, lams: Float[Array, " grid"], spectrum: Spectrum
    ) -> tuple[Float[Array, "grid p t"], Bool[Array, " grid"]]:
        """w at each lam, and whether it is accurate. `spectrum` must carry no derivative."""
        fixed, at = xp.stop_gradient((self, lams[:, None, None]))
        found = w = spectrum.solve(fixed.b, at)
        if not xp.on_host(w):
            w = self._implicit(w, lams[:, None, None], lambda r: spectrum.inverse(r, at))
        return w, fixed._solves(found, at)

    def solve(self, lam: Float[Array, ""]) -> tuple[Float[Array, "p t"], Bool[Array, ""]]:
        """By Cholesky on the smaller side of A, and by decomposition if that is too rough."""
        fixed, at = jax.lax.stop_gradient((self, lam))
        w, inverse, trusted = fixed._by_cholesky(at)
        rough = anywhere(~(trusted & fixed._solves(w, at)))
        spectrum = partial(decompose, fixed.A, fixed.M)
        w = jax.lax.cond(rough, lambda: spectrum().solve(fixed.b, at), lambda: w)

        def either_inverse(r: Array) -> Array:
            return jax.lax.cond(rough, lambda: spectrum().inverse(r, at), lambda: inverse(r))

        return self._implicit(w, lam, either_inverse), fixed._solves(w, at)

    def _by_cholesky(self, lam: Array) -> tuple[Array, Callable[[Array], Array], Array]:
        A, b, M = self
        dual = M is None and len(A) < A.shape[1]
        system = cross_product(A.T if dual else A)
        system += lam * (jnp.eye(len(system), dtype=A.dtype) if M is None else M)
        factor = cholesky(system)
        solve = partial(solve_factored, factor)
        trusted = (jnp.diag(factor) ** 2 > eps(A) ** 0.5 * jnp.diag(system)).all()
        # Forming the system squared the condition number, and one refinement wins that back.
        if dual:
            u = solve(b)
            w = dot(A.T, u + solve(b - dot(A, dot(A.T, u)) - lam * u))
            return w, lambda r: divide(r - dot(A.T, solve(dot(A, r))), lam), trusted
        w = solve(dot(A.T, b))
        return w - solve(self._slope(w, lam)), solve, trusted

    def _slope(self, w: Array, lam: Lam) -> Float[Array, "*grid p t"]:
        penalised = w if self.M is None else dot(self.M, w)
        if w.ndim == 3 and len(w) * w.shape[2] > w.shape[1] < len(self.A):
            # The residuals of all the lams and targets would be larger than A.
            return dot(cross_product(self.A), w) - dot(self.A.T, self.b) + lam * penalised
        residuals = xp.tensordot(w, self.A, (-2, 1)) - self.b.T
        return xp.tensordot(residuals, self.A, 1).mT + lam * penalised

    def _solves(self, w: Array, lam: Lam) -> Bool[Array, "*grid"]:
        """Whether the slope in each coefficient is small beside the terms that make it up."""
        terms = lam * (abs(w) if self.M is None else dot(abs(self.M), abs(w)))
        terms += xp.outer(sqrt(xp.square(self.A).sum(0)), sqrt(xp.square(self.b).sum(0)))
        largest = terms.max(-2, keepdims=True) * (self.A == 0).all(0)[:, None]
        is_small = abs(self._slope(w, lam)) <= 3 * eps(w) ** 0.5 * terms
        return (is_small | (terms <= eps(w) ** 0.5 * largest)).all((-2, -1))

    def _implicit(self, w: Array, lam: Array, inverse: Callable[[Array], Array]) -> Array:
        return implicit_solution(lambda w: self._slope(w, lam), w, inverse)
