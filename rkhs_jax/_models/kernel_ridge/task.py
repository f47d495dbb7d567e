"""The arguments of kernel ridge, checked, and with their defaults filled in."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from ..._core import grid, weights
from ..._core.checks import as_count, as_data, as_flag, as_key, is_traced, one_of
from ..._core.device import require_memory
from ..._core.distances import FEW_COLUMNS, median_distance
from ..._core.draws import Count
from ..._core.errors import InputError
from ..._core.grid import LamLike
from ..._core.linalg import all_finite, dot
from ..._core.padding import padded_size, padded_weights, resized
from ..._core.programs import derived, is_eager
from ..._core.sharding import as_mesh
from ..._core.tiles import tile_entries
from ..._core.types import AnyArray, KernelLike, Labels, Numbers, SketchLike, Tree
from ..._parts import kernels, sketches
from ..._parts.families import GAUSSIAN, FamilyLike, KnownFamily
from ..._solvers.descent import Settings, as_settings
from ..._solvers.response import Response
from ..gaussian_process.features import Features
from ..gaussian_process.problem import Problem
from ..targets import as_target, is_gaussian, predictors_per_row
from .generalized import HELD_ENTRIES

_GRID_SIZE = 50  # Five to a decade.
# Past the first, a few passes over the rows beat one m × m sum; but each lam takes its own.
_LARGEST_DIRECT_SKETCH, _LONGEST_ITERATIVE_GRID = 6000, 4


class KernelTask(NamedTuple):
    X: Float[Array, "n p"]
    y: Float[Array, "n *targets"]  # As from `as_target`.
    sample_weight: weights.Weights
    lam: Float[Array, "*grid"] | None
    kernel: kernels.Kernel | None
    sketch: sketches.Sketch | None
    key: PRNGKeyArray | None
    parts: int
    mesh: Mesh | None
    intercept: bool
    iterative: Settings | None
    workspace: int  # Entries of memory for one part.
    centres: Float[Array, "m p"] | None = None  # Where processes have agreed on them already.
    n: Count | None = None  # If the rows are padded, how many there were.
    equal_shares: bool = False
    family: KnownFamily = GAUSSIAN

    def padded(self) -> "KernelTask":
        """With rows of weight 0, if the call is eager and nothing else is tied to their number."""
        n, size = len(self.X), self.parts * padded_size(-(-len(self.X) // self.parts))
        if self.mesh is not None and self.parts == 1:  # Or each device would get all the rows.
            size += -size % self.mesh.size
        sketch = self.sketch and self.sketch.padded(size)
        if not is_eager(self):
            return self
        task = self._replace(kernel=self.kernel or default_kernel(self.X, self.sample_weight))
        if self.sketch and not sketch:
            return task
        X, y = (resized(array, size, mode="edge") for array in (self.X, self.y))
        given = padded_weights(self.sample_weight, self.y, size)
        return task._replace(X=X, y=y, sample_weight=given, sketch=sketch, n=np.int32(n))

    @property
    def valid(self) -> Bool[Array, ""]:
        return all_finite(self.X, self.y) & weights.are_valid(self.sample_weight)

    def with_defaults(self) -> tuple[kernels.Kernel, Float[Array, "*grid"]]:
        kernel = self.kernel or default_kernel(self.X, self.sample_weight)
        if self.lam is not None:
            return kernel, self.lam
        # From a fit that is nearly flat, to the least lam that this precision can be trusted at.
        X = self.X.reshape(-1, self.X.shape[-1])
        share = weights.shares(self.sample_weight, X).reshape(-1)
        size = jax.lax.stop_gradient(dot(share, jax.vmap(kernel)(X, X).astype(X.dtype)))
        least = 1e-9 if X.dtype == jnp.float64 else 1e-5
        if not is_gaussian(self.family):
            y = self.y.reshape(len(X), -1)
            size *= Response.of(self.family, y, share, centred=True).typical_curvature()
            least = least**0.8  # Less would only drive separable classes further apart.
        steps = np.geomspace(10, least, _GRID_SIZE)
        return kernel, jnp.where(size > 0, size, 1) * steps.astype(X.dtype)

    def features(self, problem: Problem, key: PRNGKeyArray | None, mesh: Mesh | None) -> Features:
        if self.centres is not None:
            return Features.of(problem, self.centres, None, mesh)
        assert self.sketch is not None
        n = None if self.n is None else -(-self.n // self.parts)
        return Features.drawn(problem, self.sketch, key, mesh, n)


def default_kernel(X: AnyArray, sample_weight: AnyArray | None) -> kernels.Kernel:
    return kernels.Gaussian(median_distance(X, sample_weight))


def as_task(
    X: ArrayLike,
    y: ArrayLike,
    lam: LamLike,
    *,
    kernel: KernelLike | None = None,
    sketch: SketchLike | None = None,
    parts: int = 1,
    key: PRNGKeyArray | None = None,
    mesh: Mesh | None = None,
    intercept: bool = True,
    sample_weight: Numbers | None = None,
    solver: str = "auto",
    tol: ArrayLike | None = None,
    max_steps: int = 1000,
    family: FamilyLike = GAUSSIAN,
    offset: ArrayLike | None = None,
    strata: Labels | None = None,
    total_rows: int | None = None,
    leaves_out: bool = False,
) -> KernelTask:
    """`total_rows` counts the rows of every process, where X holds only this one's."""
    mesh = as_mesh(mesh)
    if mesh is not None:  # An array may come sharded over axes that our mesh does not have.
        X, y, sample_weight = _off_mesh(X), _off_mesh(y), _off_mesh(sample_weight)
        offset, strata = _off_mesh(offset), _off_mesh(strata)
    if total_rows and strata is not None:
        raise InputError("strata cannot be used across processes, which number them differently.")
    source, given, (X, y) = X, y, as_data(X, y, many_targets=True, transfer=False)
    sample_weight = weights.as_sample_weight(sample_weight, X)
    family, y = as_target(family, y, given, offset, strata, sample_weight, whole=not total_rows)
    if sample_weight is not None and not total_rows:  # Posterior variances count the rows.
        sample_weight = derived(weights.as_counts, sample_weight)
    if isinstance(lam, grid.Fractions):
        raise InputError("Kernel ridge has no lam_max, so lam cannot be relative to it.")
    lams, n = grid.as_lam(lam, X.dtype), total_rows or len(X)
    kernel = None if kernel is None else kernels.as_kernel(kernel, X)
    if X.shape[1] > FEW_COLUMNS:
        kernels.check_precision(kernel, X, source)
    one_of(solver, "solver", ("auto", "direct", "cg"))
    if (parts := as_count(parts, "parts")) > n:
        raise InputError(f"parts is {parts} but X has {n} rows; choose at most {n}.")
    if parts > 1:
        key = as_key(key, "The split into parts")
        if isinstance(sketch, sketches.Rows | sketches.Matrix):
            raise InputError(f"{type(sketch).__name__} is tied to all the rows, so has no parts.")
    elif sketch is None and mesh is not None:
        raise InputError("A mesh needs sketch= or parts=: the exact system does not divide.")

    size, solves = -(-n // parts), _GRID_SIZE if lams is None else lams.size
    if sketch is None:
        if solver == "cg":
            raise InputError('solver="cg" needs a sketch, such as rk.sketches.Subsample(m).')
        iterative, is_one_solve = False, is_gaussian(family) and not (lams is None or lams.ndim)
        workspace, centres = (3 if is_one_solve else 5) * padded_size(size) ** 2, size
        job = f"Exact kernel ridge on {size:,} rows"
        remedy = "Use sketch=rk.sketches.Subsample(1000) with a key, or parts=."
    else:
        rows = np.broadcast_to(np.zeros((), X.dtype), (n // parts, X.shape[1]))
        sketch = sketches.as_sketch(sketch, key, rows)
        m, centres = sketch.shape_for(key, rows)
        large = m > _LARGEST_DIRECT_SKETCH and solves <= _LONGEST_ITERATIVE_GRID
        iterative = solver == "cg" or (solver == "auto" and large and centres == m)
        workspace = (5 if iterative else 9) * m**2 + 4 * padded_size(size) * m * (centres > m)
        workspace += tile_entries(padded_size(size), padded_size(size) if centres > m else m)
        if not is_gaussian(family):
            workspace += 2 * min(size * m, HELD_ENTRIES) + 20 * size * family._width
        job = f"A sketch of {m:,} by {size:,}"
        remedy = f"Use rk.sketches.Subsample({m if centres > m else m // 2})."
    table, each = X.size + y.size * is_gaussian(family), solves * predictors_per_row(family, y)
    if mesh is not None and parts == 1 and type(sketch) in (sketches.Subsample, sketches.Rows):
        is_even = n % mesh.size == 0 or is_eager(X, y, lams, kernel, sample_weight, key)
        table //= mesh.local_mesh.size if is_even else 1  # Only then are the rows divided.
    require_memory(workspace, X, job, remedy, table, each * (parts * centres + 2 * n * leaves_out))
    workspace += 2 * each * padded_size(centres)  # It is compiled in, so must not vary with n.
    settings = as_settings(tol, max_steps, "auto", X.dtype)
    options = as_flag(intercept, "intercept"), settings if iterative else None, workspace
    task = KernelTask(X, y, sample_weight, lams, kernel, sketch, key, parts, mesh, *options)
    return task._replace(equal_shares=sample_weight is None, family=family)


def _off_mesh(array: Tree) -> Tree | np.ndarray:
    return np.asarray(array) if isinstance(array, jax.Array) and not is_traced(array) else array
