"""Random draws for n rows, in arrays with room for more. The room does not change a draw.

JAX's generator gives each entry the bits of its place in the flattened array, so these are the
numbers that `jax.random` draws at the exact shape.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, Shaped

from .padding import padded_size, resized
from .programs import compiled, fetched, is_eager

Count = Int[Array, ""] | np.integer | int
# Past each of these sizes, `jax.random.permutation` sorts by 32 more bits, to keep ties rare.
_ROUNDS_PAST = 1, 1625, 2_642_245
_BRIEF_SORT = 10_000  # So many entries take milliseconds, even if not optimised.


def in_rows(
    draw: Callable[[tuple[int, ...]], Array], rows: int, size: int, n: Count, filler: int = 0
) -> Shaped[Array, "rows size"]:
    """`draw((rows, n))`, and then columns of `filler`."""
    if isinstance(n, int) and n == size:
        return draw((rows, size))
    flat, columns = draw((rows * size,)), jnp.arange(size)
    entries = flat[jnp.arange(rows)[:, None] * n + columns]
    return jnp.where(columns < n, entries, np.asarray(filler, flat.dtype))


def shuffled(key: PRNGKeyArray, size: int, n: Count, count: int = 1) -> Int[Array, "count size"]:
    """Independent orders of 0 to n − 1, each followed by n to size − 1."""

    def sort_again(_: Array, carry: tuple[PRNGKeyArray, Array]) -> tuple[PRNGKeyArray, Array]:
        key, own = jax.random.split(carry[0])
        bits = in_rows(
            lambda shape: jax.random.bits(own, shape, jnp.uint32), count, size, n, 2**32 - 1
        )
        return key, jax.lax.sort_key_val(bits, carry[1])[1]

    rounds = sum(1 * (n > limit // count) for limit in _ROUNDS_PAST)
    in_order = jnp.tile(jnp.arange(size, dtype=jnp.int32), (count, 1))
    return jax.lax.fori_loop(0, rounds, sort_again, (key, in_order))[1]


def permutations(key: PRNGKeyArray, n: int, count: int = 1) -> Int[Array, "count n"]:
    """On the host, if the call is eager."""
    program = compiled(shuffled, optimised=n * count > _BRIEF_SORT)
    if not is_eager(key):
        return program(key, n, n, count)
    return resized(fetched(program(key, padded_size(n), np.int32(n), count)), count, n)


def split_in_three(key: PRNGKeyArray) -> tuple[PRNGKeyArray, ...]:
    """In one brief program, where splitting and unpacking would optimise two."""
    return compiled(_three, optimised=False)(key)


def _three(key: PRNGKeyArray) -> tuple[PRNGKeyArray, ...]:
    return tuple(jax.random.split(key, 3))
