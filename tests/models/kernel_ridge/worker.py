"""Run by test_mesh.py in processes of its own, since devices are fixed when JAX starts."""

import sys
from unittest import mock

import equinox as eqx
import jax
import numpy as np

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_disable_most_optimizations", True)
out, devices, address, rank = sys.argv[1:]
jax.config.update("jax_num_cpu_devices", int(devices))
if address:
    jax.distributed.initialize(address, 2, int(rank), coordinator_bind_address=address)

import rkhs_jax as rk  # noqa: E402
from rkhs_jax._core.device import COPIES  # noqa: E402
from rkhs_jax._models.kernel_ridge import model, task  # noqa: E402
from tests.models.kernel_ridge.data import KEY, LAMS, NEW, X, y  # noqa: E402

CASES = {
    "rows": {"sketch": rk.sketches.Subsample(12)},
    "cg": {"sketch": rk.sketches.Subsample(12), "solver": "cg", "tol": 1e-10},
    "parts": {"parts": 2 if address else 5},
}
if not address:
    CASES["dense"] = {"sketch": rk.sketches.Gaussian(12)}
mine = [slice(25), slice(25, None)][int(rank)] if address else slice(None)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (-1, 2)), ("a", "b"))
fits = {
    name: rk.kernel_ridge(X[mine], y[mine], LAMS, key=KEY, mesh=mesh, **options)
    for name, options in CASES.items()
}
options = {"family": "binomial", "key": KEY, "mesh": mesh} | CASES["rows"]
fits["classes"] = rk.kernel_ridge(X[mine], y[mine] > np.median(y), LAMS, **options)
found = {name: fit.predict(NEW) for name, fit in fits.items()}


def held_and_reckoned(rows, **options):
    """A device's memory for a wide table, over the table's: as compiled, and as checked."""
    wide = np.random.default_rng(0).normal(size=(rows, 400))
    with mock.patch.object(task, "require_memory") as check:
        posed = task.as_task(wide, wide[:, 0], 0.1, key=KEY, mesh=mesh, **options).padded()
    arrays, rest = eqx.partition(posed, eqx.is_array)
    program = jax.jit(lambda arrays: model._fit(eqx.combine(arrays, rest), False).alpha)
    used = program.lower(arrays).compile().memory_analysis()
    held = (used.argument_size_in_bytes + used.temp_size_in_bytes) / wide.nbytes
    entries, *_, table, _ = check.call_args.args
    return held, (entries + COPIES * table) / wide.size


if not address:
    found["memory of rows"] = held_and_reckoned(4001, **CASES["rows"])
    found["memory of parts"] = held_and_reckoned(4001, parts=100)
np.savez(out, **found)
