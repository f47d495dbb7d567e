"""Divide and conquer: the mean of fits to the parts of a random split."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, PRNGKeyArray

from ..._core.draws import Count, shuffled
from ..._core.jobs import map_jobs
from ..._core.linalg import einsum
from ..._core.sharding import map_shards
from ..._core.splits import stratified
from ..._core.types import AnyArray
from .solution import Solution

Split = tuple[
    Float[Array, "parts size p"], Float[Array, "parts size ..."], Float[Array, "parts size"]
]


def split(
    X: AnyArray,
    y: AnyArray,
    weights: AnyArray | None,
    n: Count,
    parts: int,
    key: PRNGKeyArray,
    labels: AnyArray | None = None,
) -> Split:
    """Of the first n rows. Parts that come up short repeat their first row, with weight 0.

    Each gets its share of the rows of each label.
    """
    places = np.arange(len(X) + -len(X) % parts, dtype=np.int32).reshape(-1, parts).T
    order = shuffled(key, len(X), n)[0]
    if labels is not None:
        order = stratified(order, jnp.where(jnp.arange(len(X)) < n, labels, jnp.inf))
    rows = order[jnp.where(places < n, places, places[:, :1])]
    real = jnp.asarray(places < n, X.dtype)
    real *= 1 if weights is None else jnp.asarray(weights)[rows]
    return jnp.asarray(X)[rows], jnp.asarray(y)[rows], real


def average(
    solve: Callable[[Array, Array, Array, PRNGKeyArray], Solution],
    data: Split,
    keys: PRNGKeyArray,
    together: int,
    mesh: Mesh | None,
) -> Solution:
    """One kernel expansion over every part's centres. A part with no weight does not count."""
    X, y, weights = data
    counts = weights.sum(1) > 0

    def on_device(*jobs: Array) -> Solution:
        def solve_one(job: tuple[Array, ...]) -> Solution:
            X, y, weights, bits = job
            return solve(X, y, weights, jax.random.wrap_key_data(bits))

        return map_jobs(solve_one, jobs, together)

    usable = jnp.where(counts[:, None], weights, 1)
    each: Solution = map_shards(mesh, on_device, X, y, usable, jax.random.key_data(keys))
    weight = counts / counts.sum().astype(X.dtype)
    alpha = einsum("k,k...ct->...kct", weight, each.alpha)
    return Solution(
        each.centres.reshape(-1, X.shape[-1]),
        alpha.reshape(*alpha.shape[:-3], -1, alpha.shape[-1]),
        einsum("k,k...->...", weight, each.intercept),
        (each.status.T * counts).max(-1),
        None if each.dimension is None else einsum("k,k...->...", weight, each.dimension),
        each.posterior and each.posterior._replace(rows=weights.sum(1)),
    )
