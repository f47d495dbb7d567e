"""Running sums that decay, and that start afresh where the decay is 0."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from . import xp


def running_sums(decay: Float[Array, " n"], x: Float[Array, "q n"]) -> Float[Array, "q n"]:
    """s_i = decay_i · s_(i−1) + x_i along each row. The first decay must be 0."""
    if xp.on_host(decay, x):
        return _by_substitution(decay, x)

    def double(level: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        # What wraps around meets a product that holds the first decay.
        decay, sums = carry
        return decay * jnp.roll(decay, 2**level), sums + decay * jnp.roll(sums, 2**level, 1)

    return jax.lax.fori_loop(0, (len(decay) - 1).bit_length(), double, (decay, x))[1]


def running_sums_back(decay: Float[Array, " n"], x: Float[Array, "q n"]) -> Float[Array, "q n"]:
    """The transpose of `running_sums`."""
    return running_sums(xp.roll(decay[::-1], 1), x[:, ::-1])[:, ::-1]


def _by_substitution(decay: Any, x: Any) -> Any:
    from scipy.linalg import get_lapack_funcs  # Slow to import.

    if (decay[1:] == 1).all():
        return np.cumsum(x, 1)
    solve: Any = get_lapack_funcs("tbtrs", (x,))
    return solve(np.stack([decay, -np.roll(decay, -1)]), x.T, uplo="L", diag="U")[0].T
