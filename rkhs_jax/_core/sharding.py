"""Spread rows or jobs over the devices of a mesh. With no mesh, the same calls run in place."""

from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import AxisType, Mesh, PartitionSpec
from jaxtyping import Array

from .errors import InputError
from .tiles import pad_rows

AXIS = "rows"


def as_mesh(mesh: Mesh | None) -> Mesh | None:
    """The same devices on one automatic axis. JAX's default kind of axis varies by release."""
    if mesh is None:
        return None
    if not isinstance(mesh, Mesh):
        raise InputError(
            f"mesh must be a jax.sharding.Mesh, such as Mesh(jax.devices(), 'rows'); got {mesh!r}."
        )
    devices = sorted(mesh.devices.flat, key=lambda device: (device.process_index, device.id))
    return Mesh(devices, (AXIS,), axis_types=(AxisType.Auto,))


def sum_shards(mesh: Mesh | None, function: Callable[..., Any], share: Array, *rows: Array) -> Any:
    """The sum of `function(share, *rows)` over shards. Rows added as padding have share 0."""
    if mesh is None:
        return function(share, *rows)
    size = len(share) + -len(share) % mesh.size
    padded = pad_rows(share, size, "constant"), *(pad_rows(array, size) for array in rows)
    total = _sharded(mesh, lambda *shard: jax.lax.psum(function(*shard), AXIS), PartitionSpec())
    return total(*padded)


def map_shards(mesh: Mesh | None, function: Callable[..., Any], *rows: Array) -> Any:
    """`function(*rows)`, whose results have an entry for each row."""
    if mesh is None:
        return function(*rows)
    n = len(rows[0])
    padded = (pad_rows(array, n + -n % mesh.size) for array in rows)
    return jax.tree.map(lambda out: out[:n], _sharded(mesh, function, PartitionSpec(AXIS))(*padded))


def _sharded(mesh: Mesh, function: Callable[..., Any], out: PartitionSpec) -> Callable[..., Any]:
    rows = PartitionSpec(AXIS)
    return jax.shard_map(function, mesh=mesh, in_specs=rows, out_specs=out, check_vma=False)
