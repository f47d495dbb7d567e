"""Independent jobs side by side, within one budget of memory however they nest."""

from collections.abc import Callable
from contextvars import copy_context
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import PyTree

from . import device
from .types import AnyArray

Result = TypeVar("Result")
_SHARE_OF_MEMORY = 1 / 3  # The rest is for the data, the results and what XLA adds.


def batch_size(entries_each: float, like: AnyArray) -> int:
    """How many jobs of this size fit in what the table `like`, and outer batches, have left."""
    memory, held = device.capacity(like), device.COPIES * like.size * like.dtype.itemsize
    budget = min(_SHARE_OF_MEMORY * memory, memory - held) / device.jobs_abreast.get()
    return max(1, int(min(budget / (entries_each * like.dtype.itemsize), 2**20)))


def jobs_at_once(entries_each: float, like: AnyArray) -> int:
    """`batch_size`, or 1 where a batch gains nothing."""
    return batch_size(entries_each, like) if device.routes(like).side_by_side else 1


def even_batch(count: int, most: int) -> int:
    """The least size that needs no more batches than `most` does."""
    return -(-count // -(-count // most))


def map_jobs(function: Callable[[Any], Result], jobs: PyTree, at_once: int) -> Result:
    """Repeats of the last job fill the last batch, which would else be a program of its own."""
    count = len(jax.tree.leaves(jobs)[0])
    if (size := even_batch(count, at_once)) == 1:
        return jax.lax.map(function, jobs)
    places = jnp.arange(count + -count % size).clip(max=count - 1).reshape(-1, size)
    batches = jax.tree.map(lambda part: jnp.asarray(part)[places], jobs)
    # What is traced here will run `size` times at once, and so has that much less memory.
    context = copy_context()
    context.run(device.jobs_abreast.set, device.jobs_abreast.get() * size)
    results = context.run(jax.lax.map, jax.vmap(function), batches)
    return jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:])[:count], results)
