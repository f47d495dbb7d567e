"""Compile each model's GPU route for a T4, with no device, and check the memory that it reckons.

Each job is given the largest size that its own check of memory allows, and the compiler's peak
must then fit too. This needs the `cuda` extra: `make t4-memory`, or give the start of jobs' names.
"""

import os
import sys
from functools import partial

os.environ |= {"JAX_PLATFORMS": "cpu", "TF_CPP_MIN_LOG_LEVEL": "2"}

import jax
import numpy as np
from jax.experimental.topologies import get_topology_desc
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from rkhs_jax._core import device

CLAIMED = 12e9  # JAX takes three quarters of the card, and reports that as its memory.
T4 = """
platform_name: "CUDA" device_description_str: "Tesla T4"
gpu_device_info {
  cuda_compute_capability { major: 7 minor: 5 } device_memory_size: 16000000000
  core_count: 40 fpus_per_core: 64 clock_rate_ghz: 1.59 memory_bandwidth: 320000000000
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 1024
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 65536 shared_memory_per_core: 65536
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  thread_dim_limit_x: 1024 thread_dim_limit_y: 1024 thread_dim_limit_z: 64 l2_cache_size: 4194304
  registers_per_core_limit: 65536 registers_per_block_limit: 65536 max_blocks_per_multiprocessor: 16
}"""
reckoned, require_memory = [], device.require_memory


def noting(entries, like, job, remedy="", table=0, results=0):
    copies = device.COPIES * table + device.RESULT_COPIES * results
    reckoned.append((entries + copies) * like.dtype.itemsize)
    require_memory(entries, like, job, remedy, table, results)


# Before the models import it.
device.require_memory = noting
device.ROUTES["cpu"], device._capacity = device.ROUTES["accelerator"], lambda _: CLAIMED
import rkhs_jax as rk  # noqa: E402

KEY, GRID, FIVE = jax.random.key(0), np.geomspace(1, 1e-3, 50), rk.families.Multinomial(5)
KERNEL, ROWS = rk.kernels.Gaussian(1.0), (20_000, 1_000_000)
LONG_GRID, TWENTY = np.geomspace(1, 1e-3, 2000), rk.families.Multinomial(20)
TABULAR = rk.kernels.Tabular(np.random.default_rng(0).normal(size=(500, 60)))


def by_columns(model, rows=(2000, *ROWS), **options):
    return [(lambda p, n=n: (n, p, partial(model, **options))) for n in rows]


def by_rows(model, p=8, **options):
    return [lambda n: (n, p, partial(model, **options))]


def by_sketch(model, rows=ROWS, sketch=rk.sketches.Subsample, **options):
    return [
        (lambda m, n=n: (n, 8, partial(model, sketch=sketch(m), key=KEY, **options))) for n in rows
    ]


def tuned(model, tuner=rk.cross_validate):
    return lambda X, y, **options: tuner(model, X, y, **options)


def of_targets(model, count):
    return lambda X, y, **options: model(X, y[:, None] ** np.arange(count), **options)


def kernel_ridge(X, y, lam=0.1, **options):
    return rk.kernel_ridge(X, y, lam, **options)


def centres(m):
    return {"sketch": rk.sketches.Subsample(m), "key": KEY}


def small_sketch(m, **options):
    return partial(kernel_ridge, **centres(m), **options)


JOBS = {
    "least_squares": by_columns(rk.least_squares),
    "glm": by_columns(rk.glm, ROWS, family="binomial"),
    "glm, 5 classes": by_columns(rk.glm, ROWS, family=FIVE),
    "ridge": by_columns(rk.ridge),
    "ridge, leaving one out": by_columns(tuned(rk.ridge, rk.leave_one_out), ROWS),
    "ridge, in folds": by_columns(tuned(rk.ridge), ROWS[1:]),
    "ridge, logistic": by_columns(rk.ridge, ROWS, family="binomial"),
    "lasso": by_columns(rk.lasso),
    "lasso, logistic": by_columns(rk.lasso, family="binomial"),
    "lasso, Cox": by_columns(rk.lasso, ROWS, family="cox"),
    "lasso, 5 classes": by_columns(rk.lasso, ROWS, family=FIVE),
    "lasso, in folds": by_columns(tuned(rk.lasso), ROWS),
    "exact": by_rows(kernel_ridge),
    "exact, a grid": by_rows(kernel_ridge, lam=GRID),
    "exact, leaving one out": by_rows(tuned(rk.kernel_ridge, rk.leave_one_out)),
    "exact, posterior_std": by_rows(lambda X, y: kernel_ridge(X, y).posterior_std(X)),
    "exact, logistic": by_rows(kernel_ridge, family="binomial"),
    "exact, in folds": by_rows(tuned(rk.kernel_ridge)),
    "exact, 100 parts": by_rows(kernel_ridge, parts=100, key=KEY),
    "sketch": by_sketch(kernel_ridge),
    "sketch, a grid": by_sketch(kernel_ridge, lam=GRID),
    "sketch, dense": by_sketch(kernel_ridge, sketch=rk.sketches.Gaussian),
    "sketch, leaving one out": by_sketch(tuned(rk.kernel_ridge, rk.leave_one_out)),
    "sketch, logistic": by_sketch(kernel_ridge, family="binomial"),
    "sketch, 20 parts": by_sketch(kernel_ridge, ROWS[1:], parts=20),
    "sketch of 1,000, 20 parts": [lambda _: (10**6, 8, small_sketch(1000, parts=20))],
    "sketch of 500, 20 logistic parts": [
        lambda _: (10**6, 8, small_sketch(500, parts=20, family="binomial"))
    ],
    "sketch, in folds": by_sketch(tuned(rk.kernel_ridge), ROWS[1:]),
    "gaussian_process": by_rows(rk.gaussian_process),
    "gaussian_process, logistic": by_rows(rk.gaussian_process, family="binomial"),
    "gaussian_process, sketch": by_sketch(rk.gaussian_process),
    "gaussian_process, dense": by_sketch(rk.gaussian_process, ROWS[1:], rk.sketches.Gaussian),
    "gaussian_process, Poisson sketch": by_sketch(rk.gaussian_process, ROWS[1:], family="poisson"),
    "gaussian_process, 20 classes": by_sketch(rk.gaussian_process, ROWS[1:], family=TWENTY),
    "learn_kernel": by_rows(rk.learn_kernel, kernel=KERNEL),
    "learn_kernel, sketch": by_sketch(rk.learn_kernel, ROWS[1:], kernel=KERNEL),
    "learn_kernel, 5 classes": by_rows(rk.learn_kernel, kernel=KERNEL, family=FIVE),
    "learn_kernel, logistic sketch": by_sketch(
        rk.learn_kernel, ROWS[1:], kernel=KERNEL, family="binomial"
    ),
    "learn_kernel, sketch of 5 classes": by_sketch(
        rk.learn_kernel, ROWS[1:], kernel=KERNEL, family=FIVE
    ),
    "wide, sketch of 500": by_columns(small_sketch(500), ROWS[1:]),
    "wide, logistic sketch of 500": by_columns(small_sketch(500, family="binomial"), ROWS[1:]),
    "wide, sketch in folds": by_columns(tuned(rk.kernel_ridge), ROWS[1:], **centres(500)),
    "wide, 200 parts": by_columns(kernel_ridge, ROWS[1:], parts=200, key=KEY),
    "wide, exact process": by_columns(rk.gaussian_process, (10_000,)),
    "wide, gradient_learning": by_columns(rk.gradient_learning, ROWS, neighbors=20, **centres(50)),
    "wide, exact": by_columns(kernel_ridge, (10_000,)),
    "wide, process on 500": by_columns(rk.gaussian_process, ROWS[1:], **centres(500)),
    "wide, learning on 500": by_columns(rk.learn_kernel, ROWS[1:], kernel=KERNEL, **centres(500)),
    "tabular, process": by_rows(rk.gaussian_process, 60, kernel=TABULAR),
    "tabular, process on 30": by_rows(rk.gaussian_process, 60, kernel=TABULAR, **centres(30)),
    "tabular, process on a sketch": [
        lambda m: (10**6, 60, partial(rk.gaussian_process, kernel=TABULAR, **centres(m)))
    ],
    "tabular, learning": by_rows(rk.learn_kernel, 60, kernel=TABULAR),
    "targets, 300 by least_squares": by_columns(of_targets(rk.least_squares, 300), ROWS[1:]),
    "targets, 100 by ridge": by_columns(of_targets(rk.ridge, 100), (2000, ROWS[1])),
    "targets, 100 by lasso": by_columns(of_targets(rk.lasso, 100), (2000,)),
    "targets, 1,000 exact": by_rows(of_targets(rk.kernel_ridge, 1000)),
    "targets, 20 in 100 parts": by_rows(of_targets(rk.kernel_ridge, 20), parts=100, key=KEY),
    "targets, 20 in folds": by_rows(of_targets(tuned(rk.kernel_ridge), 20), **centres(100)),
    "targets, 100 by a process": by_sketch(of_targets(rk.gaussian_process, 100), ROWS[1:]),
    "long grid, ridge": by_columns(rk.ridge, ROWS[1:], lam=LONG_GRID),
    "long grid, lasso": by_columns(rk.lasso, (200,), lam=LONG_GRID),
    "gradient_learning, logistic": by_rows(rk.gradient_learning, family="binomial"),
    "gradient_learning": by_rows(rk.gradient_learning),
    "gradient_learning, sketch": by_rows(
        rk.gradient_learning, sketch=rk.sketches.Subsample(50), neighbors=20, key=KEY
    ),
}


def largest(job, card):
    """The largest size that is not refused, to within a tenth, and the job's trace at that size."""
    for size in np.geomspace(10**6, 10, 122).astype(int).tolist():
        reckoned.clear()
        try:
            n, p, call = job(size)
            shapes = (n, p), (n, 2) if call.keywords.get("family") == "cox" else (n,)
            arrays = [jax.ShapeDtypeStruct(shape, float, sharding=card) for shape in shapes]
            return n, p, call, jax.jit(lambda X, y, f=call: arrays_of(f(X, y))).trace(*arrays)
        except rk.InputError as error:
            refusal = error
    raise refusal


def arrays_of(result):
    return [leaf for leaf in jax.tree.leaves(result) if isinstance(leaf, jax.Array)]


def main(names):
    jax.config.update("jax_enable_x64", True)
    t4 = get_topology_desc("t4", "cuda", target_config=T4, topology="1x1x1").devices
    card, worst = NamedSharding(Mesh(t4, "card"), PartitionSpec()), 0
    print("| job | rows | columns | sketch | reckoned GB | compiled GB |\n" + "| --- " * 6 + "|")
    for name in [job for job in JOBS if job.startswith(tuple(names or [""]))]:
        for job in JOBS[name]:
            n, p, call, traced = largest(job, card)
            used = traced.lower().compile().memory_analysis()
            peak = used.argument_size_in_bytes + used.output_size_in_bytes + used.temp_size_in_bytes
            m, worst = getattr(call.keywords.get("sketch"), "m", 0), max(worst, peak)
            sizes = f"{n:,} | {p:,} | {f'{m:,}' if m else ''}"
            print(
                f"| {name} | {sizes} | {max(reckoned) / 1e9:.1f} | {peak / 1e9:.1f} |", flush=True
            )
    return f"A peak is above the {CLAIMED / 1e9:g} GB that JAX claims." if worst > CLAIMED else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
