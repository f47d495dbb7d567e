"""Carry a user's own kernel, sketch, penalty or basis through jit and vmap."""

import copy
from typing import Any

import equinox as eqx
import jax


class Opaque(eqx.Module):
    """An object that JAX cannot look into, held as static data beside its JAX arrays.

    It is compiled in by identity, so changing it in place afterwards has no effect.
    """

    identity: "_ByIdentity" = eqx.field(static=True)
    arrays: dict[str, Any]

    def __call__(self, *arguments: Any) -> Any:
        return unwrapped(self)(*arguments)


class _ByIdentity:
    def __init__(self, wrapped: Any) -> None:
        self.wrapped = wrapped

    def __hash__(self) -> int:
        return id(self.wrapped)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.wrapped is self.wrapped


def as_pytree(part: Any) -> Any:
    """`part` as a pytree whose leaves are all arrays or numbers, so that a fit can hold it."""
    if all(eqx.is_array_like(leaf) for leaf in jax.tree.leaves(part)):
        return jax.tree.map(_float_as_array, part)
    attributes = getattr(part, "__dict__", {}).items()
    return Opaque(_ByIdentity(part), {name: v for name, v in attributes if _holds_arrays(v)})


def unwrapped(part: Any) -> Any:
    """The object that `as_pytree` was given, with the arrays of the current trace."""
    if not isinstance(part, Opaque):
        return part
    whole = part.identity.wrapped
    if part.arrays:
        whole = copy.copy(whole)
        vars(whole).update(part.arrays)
    return whole


def _holds_arrays(value: Any) -> bool:
    leaves = jax.tree.leaves(value)
    return bool(leaves) and all(isinstance(leaf, jax.Array) for leaf in leaves)


def _float_as_array(leaf: Any) -> Any:
    return jax.numpy.asarray(leaf) if isinstance(leaf, float) else leaf
