"""Learn a kernel's parameters and the noise by the marginal likelihood."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, PyTree

from ..._core import xp
from ..._core.checks import as_count, as_flag, as_parameter, as_positive
from ..._core.control import either, while_loop
from ..._core.device import routes
from ..._core.errors import InputError, warn
from ..._core.linalg import all_finite, dot
from ..._core.programs import compiled, derived, driven, fetched, light, placed, reachable
from ..._core.status import Status, first_failure
from ..._core.types import KernelLike, SketchLike
from ..._core.weights import shares
from ..._parts.families import FamilyLike, Poisson
from ..._parts.kernels import CustomKernel, Kernel, as_kernel
from ..._solvers.lbfgs import LBFGS
from ..named import takes_frames
from ..targets import is_gaussian
from .inference import log_marginal_likelihood
from .model import as_noise
from .observations import Sites
from .parameters import EveryArray, Parameters
from .propagation import first_sites
from .task import BlocksLike, Task, as_task, block_rows

_PATIENCE = 6  # Steps, over which the gain is measured. A line search may waste a few.


class LearnedKernel(eqx.Module):
    """The most likely parameters that were met. Give `kernel` and `noise` to `gaussian_process`.

    Attributes:
        kernel: Of the same class and structure as the one given.
        noise, dispersion: As in `rk.gaussian_process`. The second is None if the family has none.
        log_marginal_likelihood: At those two. With blocks it is the sum of theirs.
        steps: How many were taken.
        status: An `rk.Status`. It is `OK` unless no finite likelihood was found.
    """

    kernel: Any
    noise: Float[Array, ""]
    log_marginal_likelihood: Float[Array, ""]
    steps: Int[Array, ""]
    status: Int[Array, ""]
    dispersion: Float[Array, ""] | None = None
    _move: PyTree = None  # For a `Parameters`, which is learned in stages.

    @property
    def ok(self) -> Bool[Array, ""]:
        return derived(lambda status: status == int(Status.OK), self.status)


@takes_frames
def learn_kernel(
    X: ArrayLike,
    y: ArrayLike,
    *,
    kernel: KernelLike | Parameters,
    noise: ArrayLike | None = None,
    family: FamilyLike = "gaussian",
    optimizer: optax.GradientTransformation | None = None,
    steps: int | None = None,
    tol: ArrayLike = 1e-4,
    intercept: bool = True,
    offset: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    sketch: SketchLike | None = None,
    blocks: BlocksLike | None = None,
    stochastic: bool = False,
    key: PRNGKeyArray | None = None,
) -> LearnedKernel:
    """Maximise the `log_marginal_likelihood` of `rk.gaussian_process`, from the kernel given.

    Every float in the kernel is learned, so write `c * kernel` to learn its variance too. The
    optimiser moves the logarithms of the noise, of such factors, and of the fields that
    `Kernel.positive` names. It works under jit, and under vmap to try several starts.

    Args:
        noise: A number is held fixed. None learns it for numbers and Poisson counts, and is 0 for
            the other families. A family's dispersion is always learned.
        optimizer: Any of optax's, such as `optax.adam(0.05)`. By default L-BFGS.
        steps: The most to take, by default 300.
        tol: Stop once six steps change the log likelihood by less than this.
        family, intercept, offset, sample_weight, sketch, key: As in `rk.gaussian_process`.
        blocks: Treat blocks of rows as independent, so that the cost is linear in the rows. It is
            the most rows in a block of consecutive ones; or a label for each row; or a matrix of
            row numbers with a row for each block, filled up with −1.
        stochastic: Each step sees one of the `blocks`, in turn, so it costs the same for any number
            of rows. It needs an `optimizer`, best with a rate that decays, and takes all the
            `steps`. The result is the last, and its likelihood is estimated from the last steps.
    """
    task = as_task(X, y, family, intercept, offset, sample_weight, sketch, key)
    if optimizer is not None and not isinstance(optimizer, optax.GradientTransformation):
        raise InputError(f"optimizer must be optax's, such as optax.adam(0.05); got {optimizer!r}.")
    if as_flag(stochastic, "stochastic") and (optimizer is None or blocks is None):
        raise InputError("stochastic=True needs blocks, and an optimizer such as optax.adam(0.05).")
    is_plain = not isinstance(kernel, Parameters)
    parameters = kernel if isinstance(kernel, Parameters) else _every_array(task, kernel, noise, X)
    limits = np.int32(as_count(300 if steps is None else steps, "steps", most=2**31 - 2))
    limits = limits, reachable(as_positive(tol, "tol", task.X.dtype))
    parts = task.in_blocks(blocks, matrices=5 + 3 * task.family._width)
    # Blocks may overlap, and then one is a larger share of the rows than of the blocks.
    share = parts.weights.sum(1).mean() / task.weights.sum() if stochastic else 1 / len(parts.X)
    objective = _Objective(parameters, parts, xp.asarray(share, task.X.dtype), limits[1])
    turns = _Turns.of(task, blocks) if stochastic and blocks is not None else None
    move, value, taken = _minimise(objective, optimizer, limits[0], turns)
    status = first_failure((task.valid, Status.BAD_INPUT), (value < np.inf, Status.NOT_FINITE))
    if not xp.is_traced(status) and status:
        warn(f"The kernel was not learned: {Status(int(status)).message}.")
    found, noise = reachable(parameters).model(move)
    if isinstance(found, CustomKernel) and not isinstance(kernel, Kernel):
        found = found.function
    evidence, dispersion = parameters.penalty(move) - value, _at(task, parameters, move).dispersion
    fields = placed((found, noise, evidence, taken, status, dispersion), like=task.X)
    return LearnedKernel(*fields, None if is_plain else move)


def least_noise(dtype: Any) -> float:
    """Beside a kernel near 1, the least that a Cholesky factor of this precision can bear."""
    return 1e-8 if np.dtype(dtype) == np.float64 else 3e-4


def _every_array(task: Task, kernel: Any, noise: ArrayLike | None, X: object) -> EveryArray:
    task.checked_kernel(as_kernel(kernel), X)
    # `as_kernel` would hide the arrays of a module that also holds functions, as a network does.
    is_module = issubclass(type(kernel), eqx.Module) and not issubclass(type(kernel), Kernel)
    own = CustomKernel(kernel) if is_module else as_kernel(kernel)
    own = jax.tree.map(lambda leaf: as_parameter(leaf) if type(leaf) is float else leaf, own)
    one = xp.ones_like(task.weights[0])
    if noise is not None:
        return EveryArray(own, 0 * one, reachable(as_noise(noise, task)))
    if not is_gaussian(task.family):
        return EveryArray(own, 0.1 * one * (type(task.family) is Poisson), 0 * one)
    y, share = task.y.reshape(len(task.y), -1), shares(task.weights, task.y)
    variance = dot(share, xp.square(y - task.intercept * dot(share, y))).mean()
    variance = xp.where(variance > 0, variance, one)
    return EveryArray(own, 0.1 * variance, least_noise(y.dtype) * variance)


def _at(task: Task, parameters: Parameters, move: PyTree) -> Task:
    if task.dispersion is None:
        return task
    return task._replace(dispersion=task.dispersion * parameters.dispersed(move))


class _Objective(NamedTuple):
    """Minus the log likelihood of the blocks, plus the parameters' penalty."""

    parameters: Parameters
    blocks: Task
    share: Float[Array, ""]  # Of the penalty, which each block bears.
    tol: Float[Array, ""]

    def on_blocks(self, places: Int[Array, " few"]) -> "_Objective":
        return self._replace(blocks=self.blocks.with_rows(lambda part: xp.take(part, places, 0)))

    def with_gradient(self, move: PyTree, sites: Sites | None) -> Any:
        """Its value, its gradient, and the sites that the next call should start from."""

        def of_block(block: Task, sites: Sites | None) -> Any:
            return fetched(compiled(_with_gradient)(move, self._replace(blocks=block), sites))

        (values, sites), gradients = self.blocks.map_blocks(of_block, sites)
        return *jax.tree.map(lambda part: part.sum(0), (values, gradients)), sites


def _with_gradient(move: PyTree, objective: _Objective, sites: Sites | None) -> Any:
    """Of one block."""
    parameters, block, share, tol = objective

    def cost(move: PyTree) -> tuple[Array, Sites | None]:
        task = _at(block, parameters, move)
        value, settled = log_marginal_likelihood(
            task, *parameters.model(move), sites, share * tol / 30
        )
        return share * parameters.penalty(move) - value, settled

    return jax.value_and_grad(cost, has_aux=True)(move)


class _Turns(NamedTuple):
    """Blocks that are seen one at a time. A row brings its site from the last block that had it."""

    rows: Int[Array, "blocks size"]
    first_sites: Sites | None  # With one more at the end, for the rows numbered −1.

    @classmethod
    def of(cls, task: Task, blocks: BlocksLike) -> "_Turns":
        sites = jax.tree.map(lambda part: xp.vstack([part, part[:1]]), _first_sites(task))
        return cls(xp.asarray(block_rows(blocks, len(task.X))), sites)


def _first_sites(task: Task) -> Sites | None:
    if is_gaussian(task.family):
        return None
    return first_sites(task.observations(), task.weights[:, None])


class _Ascent(NamedTuple):
    move: PyTree
    state: PyTree  # The optimiser's.
    sites: Sites | None
    best: tuple[PyTree, Float[Array, ""]]  # A move, with its value.
    recent: Float[Array, " patience"]
    steps: Int[Array, ""]


@driven
def _minimise(
    objective: _Objective,
    optimizer: optax.GradientTransformation | None,
    most: Array,
    turns: _Turns | None,
) -> tuple[PyTree, Array, Array]:
    """The best move, its value, and the count of steps."""
    evaluate = _Objective.with_gradient
    if routes(objective).side_by_side:
        evaluate = compiled(evaluate)
    # Only a line search of optax's own needs the objective.
    program, given = (compiled, (optimizer, objective)) if optimizer else (light, (LBFGS, None))
    update = program(_update)

    def advance(now: _Ascent) -> _Ascent:
        value, gradient, sites = fetched(evaluate(objective, now.move, now.sites))
        value = xp.where(all_finite(value, *jax.tree.leaves(gradient)), value, np.nan)
        best = either(value < now.best[1], (now.move, value), now.best)
        move, state = update(*given, given[1] and sites, now.move, now.state, value, gradient)
        recent = xp.append(now.recent[1:], best[1] if optimizer is None else value)
        return _Ascent(fetched(move), state, sites, best, recent, now.steps + 1)

    def advance_on_one(now: _Ascent) -> _Ascent:
        assert turns is not None
        place = (now.steps % len(turns.rows))[None]
        one, rows = objective.on_blocks(place), xp.take(turns.rows, place, 0)
        sites = jax.tree.map(lambda part: xp.take(part, rows, 0), now.sites)
        value, gradient, sites = fetched(evaluate(one, now.move, sites))
        kept = jax.tree.map(lambda old, new: xp.with_rows(old, rows, new), now.sites, sites)
        is_finite = all_finite(value, *jax.tree.leaves(gradient))
        gradient = either(is_finite, gradient, now.move)  # Or else back toward the start.
        move, state = update(optimizer, one, sites, now.move, now.state, value, gradient)
        recent = xp.where(is_finite, xp.append(now.recent[1:], value / one.share), now.recent)
        last = recent.sum(where=recent < np.inf) / (recent < np.inf).sum(dtype=recent.dtype)
        best = either(is_finite, (now.move, last), now.best)
        return _Ascent(fetched(move), state, kept, best, recent, now.steps + 1)

    def is_gaining(now: _Ascent) -> Array:
        is_early = (turns is not None) | (now.steps < _PATIENCE)
        return (now.steps < most) & (is_early | (xp.ptp(now.recent) > objective.tol))

    move, unknown = objective.parameters.zeros(), np.inf * xp.ones_like(objective.tol)
    state, recent = program(given[0].init)(move), xp.tile(unknown, _PATIENCE)
    sites = turns.first_sites if turns else objective.blocks.map_blocks(_first_sites)
    start = _Ascent(move, state, sites, (move, unknown), recent, 0 * most)
    end = while_loop(is_gaining, advance_on_one if turns else advance, start)
    return *end.best, end.steps


def _update(
    optimizer: optax.GradientTransformation,
    objective: _Objective | None,
    sites: Sites | None,
    move: PyTree,
    state: PyTree,
    value: Array,
    gradient: PyTree,
) -> tuple[PyTree, PyTree]:
    def value_fn(move: PyTree) -> Array:
        """With the gradient that was found beside it, which needs no second derivative."""
        assert objective is not None
        fixed = jax.lax.stop_gradient(move)
        value, gradient, _ = objective.with_gradient(fixed, sites)
        return value + optax.tree.vdot(gradient, optax.tree.sub(move, fixed))

    extras = {"value": value, "grad": gradient, "value_fn": value_fn}
    updates, new = optax.with_extra_args_support(optimizer).update(gradient, state, move, **extras)
    # A loop's state must keep its types, and optax makes some of them JAX's default float.
    new = jax.tree.map(lambda now, before: xp.asarray(now, before.dtype), new, state)
    return jax.tree.map(lambda a, b: xp.asarray(a + b, a.dtype), move, updates), new
