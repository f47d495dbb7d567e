"""A fixed number of dense gradient-learning steps, beside their matrix products alone.

The peer's time over ours is the share of the device's product rate that the whole call reaches.
"""

import numpy as np

from . import Arrays, Call, gradient_path

PEERS = ("products",)


def make(rng: np.random.Generator, n: int, p: int, m: int, lams: int, steps: int) -> Arrays:
    X, y = gradient_path.example(rng, n, p)
    return {"X": X, "y": y, "m": m, "lams": lams, "steps": steps}


def rkhs_jax(data: Arrays) -> Call:
    import jax

    import rkhs_jax as rk

    jax.config.update("jax_enable_x64", True)
    sketch, steps = rk.sketches.Gaussian(int(data["m"])), int(data["steps"])
    options = {"sketch": sketch, "key": jax.random.key(0), "driver": "parallel", "tol": 1e-300}
    fit = jax.jit(lambda *given: rk.gradient_learning(*given, max_steps=steps, **options))
    lam = fit(data["X"], data["y"], 1e9).lam_max * np.geomspace(0.1, 0.01, data["lams"])

    def run() -> Arrays:
        if np.max(fit(data["X"], data["y"], lam).steps) < steps:
            raise ValueError("The fit ended early; ask for fewer steps.")
        return {}

    return run


def products(data: Arrays) -> Call:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    X = data["X"] / np.linalg.norm(data["X"], 2)

    @jax.jit
    def multiply(X: jax.Array) -> jax.Array:
        G = jnp.tile(X, (int(data["lams"]), 1))
        return jax.lax.fori_loop(0, int(data["steps"]), lambda _, G: (G @ X.T) @ X, G).sum()

    return lambda: {"sum": np.asarray(multiply(X))}
