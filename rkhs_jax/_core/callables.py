"""Carry a user's own kernel, sketch, penalty or basis through jit and vmap."""

from typing import Any

import equinox as eqx
import jax


class _Opaque(eqx.Module):
    """An object that JAX cannot look into, held as static data.

    It is compiled in by identity, so changing it in place afterwards has no effect.
    """

    identity: "_ByIdentity" = eqx.field(static=True)

    def __call__(self, *arguments: Any) -> Any:
        return self.identity.wrapped(*arguments)


class _ByIdentity:
    def __init__(self, wrapped: Any) -> None:
        self.wrapped = wrapped

    def __hash__(self) -> int:
        return id(self.wrapped)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.wrapped is self.wrapped


def as_pytree(function: Any) -> Any:
    """`function` as a pytree whose leaves are all arrays or numbers, so that a fit can hold it."""
    if all(eqx.is_array_like(leaf) for leaf in jax.tree.leaves(function)):
        return jax.tree.map(_float_as_array, function)
    return _Opaque(_ByIdentity(function))


def _float_as_array(leaf: Any) -> Any:
    return jax.numpy.asarray(leaf) if isinstance(leaf, float) else leaf
