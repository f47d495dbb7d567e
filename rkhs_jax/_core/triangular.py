"""Cholesky factors, and what is done with them."""

import itertools
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import sequential_vmap
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from . import xp
from .device import routes
from .linalg import cross_product, dot, eps

_LARGE = 500  # Below this side, skipping zeros saves less than the extra calls cost.


def _in_turn(function: Callable[..., Array]) -> Callable[..., Array]:
    """On a CPU, vmap runs this one problem at a time.

    A batched LAPACK call holds a thread while it waits for the others. With as many such calls at
    once as there are cores, they all wait for ever.
    """
    return sequential_vmap(function) if routes().host_lapack else function


@jax.custom_jvp
def cholesky(A: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """The lower factor of a matrix that is known to be symmetric. NaN if it is not definite."""
    # The transpose is already in LAPACK's order, so XLA copies nothing to get there and back.
    return _in_turn(lambda A: jax.lax.linalg.cholesky(A.T, symmetrize_input=False))(A)


@cholesky.defjvp
def _cholesky_slope(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    L = cholesky(*primals)
    inner = solve_lower(L, solve_lower(L, (tangents[0] + tangents[0].T) / 2).T)
    return L, dot(L, jnp.tril(inner) - inner * jnp.eye(len(L), dtype=L.dtype) / 2)


def solve_lower(
    L: Float[Array, "n n"], B: Float[Array, "n ..."], transposed: bool = False
) -> Array:
    """L⁻¹B, or L⁻ᵀB."""
    if xp.on_host(L, B):
        from scipy.linalg import get_lapack_funcs  # Slow to import.

        return cast(Any, get_lapack_funcs("trtrs", (L, B)))(L, B, lower=1, trans=transposed)[0]

    def solver(trans: bool) -> Callable[[Any, Array], Array]:
        solve = _in_turn(lambda L, B: solve_triangular(L, B, trans=int(trans), lower=True))
        return lambda _, B: solve(jax.lax.stop_gradient(L), B)

    def multiply(X: Array) -> Array:
        return dot(L.T if transposed else L, X)

    return jax.lax.custom_linear_solve(multiply, B, solver(transposed), solver(not transposed))


def solve_factored(L: Float[Array, "n n"], B: Float[Array, "n ..."]) -> Array:
    """(L Lᵀ)⁻¹B."""
    return solve_lower(L, solve_lower(L, B), transposed=True)


def solve_among(
    chosen: Bool[Array, " n"], A: Float[Array, "n n"], diagonal: Float[Array, " n"], b: Array
) -> Float[Array, " n"]:
    """Solve (A + diag(diagonal)) x = b in the chosen rows and columns, and leave the others 0.

    NaN unless that part is definite. The host cuts the others out, and a program masks them.
    """
    if not xp.on_host(chosen, A, diagonal, b):
        system = jnp.where(chosen[:, None] & chosen, A, 0) + jnp.diag(
            jnp.where(chosen, diagonal, 1)
        )
        return solve_factored(cholesky(system), jnp.where(chosen, b, 0))
    from scipy.linalg import get_lapack_funcs  # Slow to import.

    x: Any = np.zeros_like(b)
    places = np.flatnonzero(chosen)
    if len(places):
        system = np.asarray(A)[places].take(places, 1)
        system.flat[:: len(places) + 1] += diagonal[places]
        solve: Any = get_lapack_funcs("posv", (system,))
        _, solved, failed = solve(system.T, b[places], lower=True, overwrite_a=True)
        x[places] = np.nan if failed else solved
    return x


def lower_inverse(L: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """By halves on a CPU, which skips the zeros that one triangular solve would work through."""
    n, half = len(L), len(L) // 2
    if not routes(L).host_lapack or n <= _LARGE:
        return solve_lower(L, jnp.eye(n, dtype=L.dtype))
    top, bottom = lower_inverse(L[:half, :half]), lower_inverse(L[half:, half:])
    corner = -dot(bottom, dot(L[half:, :half], top))
    return jnp.vstack([jnp.pad(top, ((0, 0), (0, n - half))), jnp.hstack([corner, bottom])])


def whitening(A: Float[Array, "n n"]) -> tuple[Float[Array, "n n"], Float[Array, ""]]:
    """The inverse of A's Cholesky factor, and log det A. Both are NaN unless A is definite.

    On the host it takes A's place.
    """
    if not xp.on_host(A):
        lower = cholesky(A)
        return lower_inverse(lower), 2 * jnp.log(jnp.diag(lower)).sum()
    from scipy.linalg import get_lapack_funcs  # Slow to import.

    factorise, invert = cast(Any, get_lapack_funcs(("potrf", "trtri"), (A,)))
    lower, failed = factorise(A.T, lower=True, overwrite_a=True)
    if failed:
        lower.fill(np.nan)
    log_det = 2 * np.log(np.diag(lower)).sum()
    return invert(lower, lower=True, overwrite_c=True)[0], log_det


def inverse_from_cholesky(L: Float[Array, "n n"]) -> Float[Array, "n n"]:
    return cross_product(lower_inverse(L))


def times_lower_transposed(A: Float[Array, "n m"], L: Float[Array, "m m"]) -> Float[Array, "n m"]:
    """A Lᵀ. On a CPU a large one skips the zeros of L."""
    if not routes(L).host_lapack or len(L) < _LARGE:
        return dot(A, L.T)
    edges = itertools.pairwise(np.linspace(0, len(L), 5).astype(int))
    return jnp.hstack([dot(A[:, :b], L[a:b, :b].T) for a, b in edges])


def jittered_cholesky(gram: Float[Array, "m m"]) -> tuple[Float[Array, ""], Float[Array, "m m"]]:
    """The least addition to the diagonal that outweighs rounding, and the factor with it.

    That is NaN if no small one does.
    """
    size = jnp.abs(gram).sum(1).max()
    size = jnp.where(size == 0, 1, size)

    def attempt(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        jitter = 4 * carry[0]
        return jitter, cholesky(gram + jitter * jnp.eye(len(gram), dtype=gram.dtype))

    def failed(carry: tuple[Array, Array]) -> Array:
        jitter, lower = carry
        return ~(jnp.diag(lower) ** 2 > jitter / 2).all() & (jitter < 1000 * eps(gram) * size)

    least = eps(gram) * jnp.sqrt(size * jnp.abs(gram).max()) + jnp.finfo(gram.dtype).tiny ** 0.5
    start = least / 4, jnp.full_like(gram, jnp.nan)
    return jax.lax.while_loop(failed, attempt, start)
