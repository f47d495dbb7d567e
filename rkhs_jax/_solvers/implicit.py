"""Derivatives of a linear system's solution that do not go through how it was solved."""

from collections.abc import Callable

import jax
from jaxtyping import Array


def implicit_solution(
    residual: Callable[[Array], Array], solution: Array, inverse: Callable[[Array], Array]
) -> Array:
    """`solution`, with the derivatives of the root of `residual`, an affine symmetric map.

    A decomposition's own derivatives are NaN at repeated eigenvalues. These are not.
    """

    def tangent_solve(linear: Callable[[Array], Array], r: Array) -> Array:
        return jax.lax.custom_linear_solve(linear, r, lambda _, r: inverse(r), symmetric=True)

    return jax.lax.custom_root(residual, solution, lambda _, known: known, tangent_solve)
