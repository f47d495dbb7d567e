"""Run by test_mesh.py in processes of its own, since devices are fixed when JAX starts."""

import sys

import jax
import numpy as np

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_disable_most_optimizations", True)
out, devices, address, rank = sys.argv[1:]
jax.config.update("jax_num_cpu_devices", int(devices))
if address:
    jax.distributed.initialize(address, 2, int(rank), coordinator_bind_address=address)

import rkhs_jax as rk  # noqa: E402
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
np.savez(out, **{name: fit.predict(NEW) for name, fit in fits.items()})
