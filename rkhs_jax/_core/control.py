"""Control flow: by Python for the host's values, and true to its savings under vmap and grad."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Bool, PyTree

from . import xp
from .types import Tree


def while_loop(
    unfinished: Callable[[Tree], Any], body: Callable[[Tree], Tree], now: Tree, run: int = 1
) -> Tree:
    """A GPU waits for the host at each test, so a program may make one for a `run` of steps."""
    while not xp.is_traced(now):
        if not unfinished(now):
            return now
        now = body(now)

    def steps(now: Tree) -> Tree:
        return jax.lax.fori_loop(0, run, lambda _, at: either(unfinished(at), body(at), at), now)

    return jax.lax.while_loop(unfinished, body if run == 1 else steps, now)


def cond(condition: Any, if_true: Callable[[], Tree], if_false: Callable[[], Tree]) -> Tree:
    if xp.is_traced(condition):
        return jax.lax.cond(condition, if_true, if_false)
    return if_true() if condition else if_false()


def either(condition: Any, first: Tree, second: Tree) -> Tree:
    if xp.on_host(condition):
        return first if condition else second
    return jax.tree.map(lambda a, b: xp.where(condition, a, b), first, second)


def each(function: Callable[[Any], Tree], items: PyTree, in_turn: bool = False) -> Tree:
    """`function` of each entry along the first axis, with its results stacked."""
    if xp.is_traced(items):
        return jax.lax.map(function, items) if in_turn else jax.vmap(function)(items)
    leaves, structure = jax.tree.flatten(items)
    return stacked([function(structure.unflatten(parts)) for parts in zip(*leaves, strict=True)])


def stacked(trees: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *parts: xp.stack(parts), *trees)


@custom_vmap
def anywhere(flags: Bool[Array, "..."]) -> Bool[Array, ""]:
    """Whether a flag is set in any mapped problem. A `cond` on this still skips a branch."""
    return flags.any()


@anywhere.def_vmap
def _anywhere_in_batch(size: int, batched: Any, flags: Array) -> tuple[Array, bool]:
    return anywhere(flags), False


def without_derivative(tree: Tree, message: str) -> Tree:
    """`tree`, but differentiating it raises, where `stop_gradient` would give a silent zero."""
    if not xp.is_traced(tree):
        return tree

    @jax.custom_jvp
    def guard(tree: Any) -> Any:
        return tree

    @guard.defjvp
    def refuse(primals: Any, tangents: Any) -> Any:
        raise NotImplementedError(message)

    arrays, rest = eqx.partition(tree, eqx.is_array)
    return eqx.combine(guard(arrays), rest)
