"""Control flow that keeps its savings, and its honesty, under vmap and grad."""

from typing import Any, TypeVar

import jax
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Bool

Tree = TypeVar("Tree")


@custom_vmap
def anywhere(flags: Bool[Array, "..."]) -> Bool[Array, ""]:
    """Whether a flag is set in any mapped problem. A `cond` on this still skips a branch."""
    return flags.any()


@anywhere.def_vmap
def _anywhere_in_batch(size: int, batched: Any, flags: Array) -> tuple[Array, bool]:
    return anywhere(flags), False


def without_derivative(tree: Tree, message: str) -> Tree:
    """`tree`, but differentiating it raises, where `stop_gradient` would give a silent zero."""

    @jax.custom_jvp
    def guard(tree: Any) -> Any:
        return tree

    @guard.defjvp
    def refuse(primals: Any, tangents: Any) -> Any:
        raise NotImplementedError(message)

    return guard(tree)
