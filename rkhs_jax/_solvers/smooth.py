"""Minimise a family's loss plus lam wᵀMw / 2 by Newton's method, with implicit derivatives.

Each step is a weighted least-squares problem. Conjugate gradients solve it, preconditioned by the
same problem with independent rows, so one route serves every family.
"""

import abc
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from .._core import grid, xp
from .._core.frozen import Frozen, static
from .._core.jobs import batch_size, map_jobs
from .._core.linalg import all_finite, divide, einsum, eps
from .._core.status import Status, first_failure
from .._core.tiles import tile_rows
from .conjugate import CG_STEPS, conjugate_gradients
from .curvature import RowCurvature
from .line_search import MAX_NEWTON_STEPS, PATIENCE, backtrack, damped, is_still
from .response import Response

Map = Callable[[Array], Array]
Count = Int[Array, ""] | int
Unknowns = Float[Array, "m+1 k"]  # w, and then the intercept.
_PENALISED_PATIENCE = 30  # A tiny lam has a finite optimum too, only far away.
_FORCING, _MOST_DRIFT = 0.01, 0.3  # After a pilot: of each step's own error, and of the curvatures.


class Space(Frozen):
    """The linear map A from w to the predictors, and the penalty's M.

    Gradients are taken in the inner product uᵀ metric(v), which lets a kernel's α be the unknown.
    """

    is_dual: ClassVar[bool] = False  # Whether `backward` is the identity, and `metric` `forward`.

    @property
    @abc.abstractmethod
    def width(self) -> int: ...

    @abc.abstractmethod
    def forward(self, w: Float[Array, "m k"]) -> Float[Array, "n k"]: ...

    @abc.abstractmethod
    def backward(self, r: Float[Array, "n k"]) -> Float[Array, "m k"]:
        """The adjoint of `forward`."""

    @abc.abstractmethod
    def preconditioner(self, h: Float[Array, " n"], lam: Float[Array, ""]) -> Map:
        """About the inverse of w ↦ backward(h · forward(w)) + lam · penalised(w)."""

    def normal(self, x: Unknowns, W: RowCurvature) -> Unknowns | None:
        """[A 1]ᵀ W [A 1] x, if that is quicker than `forward` and then `backward`."""
        return None

    def penalised(self, w: Float[Array, "m k"]) -> Float[Array, "m k"]:
        return w

    def metric(self, w: Float[Array, "m k"]) -> Float[Array, "m k"]:
        return w

    def variances(self, inverse: Float[Array, "m+1 k m+1 k"]) -> Float[Array, "n k k"]:
        """Each row's block of [A 1] inverse [A 1]ᵀ."""
        raise NotImplementedError


class SmoothSolution(NamedTuple):
    w: Float[Array, "*grid m k"]
    intercept: Float[Array, "*grid k"]  # With the response's level.
    status: Int[Array, "*grid"]


class _Descent(NamedTuple):
    x: Unknowns
    eta: Float[Array, "n k"]
    objective: Float[Array, ""]
    decrement: Float[Array, ""]  # Newton's, over the loss at the start.
    damping: Float[Array, ""]
    steps: Int[Array, ""]
    idle: Int[Array, ""]  # Steps that gained nothing to speak of.
    done: Bool[Array, ""]


class SmoothProblem(Frozen):
    space: Space
    response: Response
    intercept: bool = static()
    # A fit to a sample, where passes over the rows are dear. The work starts from it, keeps its
    # preconditioner for as long as that suits, and ends as soon as it is within tolerance.
    pilot: Unknowns | None = None

    def solve(self, lam: Float[Array, "*grid"], max_steps: Array | None = None) -> SmoothSolution:
        """A grid is solved from the largest lam down, each from the solution before."""
        fixed, valid = xp.stop_gradient(self), grid.is_valid(lam).reshape(-1)
        lams = jnp.where(valid, lam.reshape(-1), 1)
        cg_steps = CG_STEPS if max_steps is None else max_steps
        order, level = jnp.argsort(-jax.lax.stop_gradient(lams)), self.response.level

        def at(start: Unknowns, lam: Array) -> tuple[Unknowns, tuple[Unknowns, Array]]:
            x, status = fixed._descend(start, jax.lax.stop_gradient(lam), cg_steps)
            return jnp.where(status == 0, x, start), (self._implicit(x, lam), status)

        zero = jnp.zeros_like(level, shape=(self.space.width + 1, len(level)))
        first = zero if fixed.pilot is None else fixed.pilot
        x, status = (part[jnp.argsort(order)] for part in jax.lax.scan(at, first, lams[order])[1])
        status = jnp.where(valid & self.response.valid, status, Status.BAD_INPUT)
        x = jnp.where((status == Status.BAD_INPUT)[:, None, None], jnp.nan, x)
        found = SmoothSolution(x[:, :-1], x[:, -1] + level, status.astype(jnp.int32))
        return jax.tree.map(lambda part: part.reshape(lam.shape + part.shape[1:]), found)

    def unknowns(self, w: Float[Array, "m k"], intercept: Float[Array, " k"]) -> Unknowns:
        return jnp.vstack([w, intercept - self.response.level])

    def predictors(self, x: Unknowns) -> Float[Array, "n k"]:
        eta = self.space.forward(x[:-1]) + x[-1]
        return jnp.where(self.response.share[:, None] > 0, eta, 0)

    def hessian(self, W: RowCurvature, lam: Array) -> Float[Array, "size size"]:
        """With 1 on the diagonal for any unknown that the loss ignores."""
        n, k = W.diagonal.shape
        shape, count = (self.space.width + 1, k), (self.space.width + 1) * k
        basis = jnp.eye(count, dtype=lam.dtype).reshape(count, *shape)
        at_once = min(256, 32 * tile_rows(n * k), batch_size(4 * n * k, lam))
        columns = map_jobs(self._hessian(W, lam), basis, at_once)
        H = columns.reshape(count, count).T
        return H + jnp.diag(jnp.diag(H) == 0)

    def inverted(self, H: Float[Array, "size size"]) -> Float[Array, "m+1 k m+1 k"]:
        """A Hessian's inverse, with zeros for an absent intercept."""
        shape = self.space.width + 1, len(self.response.level)
        real = jnp.repeat(jnp.arange(shape[0]) < self.space.width + self.intercept, shape[1])
        return (jnp.linalg.inv(H) * real * real[:, None]).reshape(*shape, *shape)

    def left_out(self, x: Unknowns, lam: Array) -> tuple[Float[Array, "n k"], Float[Array, ""]]:
        """The predictors after one Newton step without each row, and the degrees of freedom."""
        eta = self.predictors(x)
        (gradient, W), identity = self.response.slopes(eta), jnp.eye(x.shape[1], dtype=x.dtype)
        variances = self.space.variances(self.inverted(self.hessian(W, lam)))
        blocks = jax.vmap(lambda e: W.times(jnp.broadcast_to(e, eta.shape)), out_axes=2)(identity)
        hat = einsum("nab,nbc->nac", variances, blocks)
        pull = einsum("nab,nb->na", variances, gradient)
        move = jnp.linalg.solve(identity - hat, pull[..., None])[..., 0]
        return eta + move + self.response.level, jnp.trace(hat, axis1=1, axis2=2).sum()

    def _descend(self, start: Unknowns, lam: Array, max_steps: Count) -> tuple[Unknowns, Array]:
        # The step that shows a small decrement goes on to cut it by the square of the forcing.
        response = self.response
        tol = eps(lam) ** 0.75 if self.pilot is None else max(eps(lam) ** 0.5, 1e-6)
        at_zero = response.at_start()
        size, unit = response.size(at_zero), response.unit(at_zero)
        patience = jnp.where(lam > 0, _PENALISED_PATIENCE, PATIENCE)

        def cost(u: Unknowns, v: Unknowns) -> Array:
            return lam * jnp.sum(u[:-1] * self.space.metric(self.space.penalised(v[:-1]))) / 2

        def advance(precondition: Map, now: _Descent) -> _Descent:
            gradient, W = response.slopes(now.eta, now.damping)
            residual = -self._pulled_back(gradient, now.x, lam)
            forcing = jnp.clip(jnp.sqrt(now.decrement), eps(lam) ** 0.5, 0.03)
            forcing = forcing if self.pilot is None else _FORCING
            move = self._solved(residual, W, lam, precondition, forcing, max_steps)
            decrement = divide(jnp.abs(jnp.sum(residual * self._metric(move))), size)
            change, held = self.predictors(move), cost(now.x, now.x)
            cross, square = cost(move, now.x), cost(move, move)

            def objective(t: Array) -> Array:
                return response.value(now.eta + t * change) + held + t * (2 * cross + t * square)

            length, after = backtrack(objective, response.value(now.eta) + held, size)
            x = now.x + jnp.where(length > 0, length * move, 0)
            eta = now.eta + jnp.where(length > 0, length * change, 0)
            is_small = decrement <= tol
            if self.pilot is not None:  # The next would be smaller by at least the same factor.
                is_small |= (now.steps > 0) & (decrement**2 <= tol * now.decrement / 10)
            done = is_small & (self.pilot is not None or is_still(change, eta, unit))
            counts = now.steps + 1, jnp.where(is_small, now.idle + 1, 0)
            return _Descent(x, eta, after, decrement, damped(now.damping, length), *counts, done)

        def unfinished(now: _Descent) -> Array:
            has_time = (now.steps < MAX_NEWTON_STEPS) & (now.idle < patience)
            return has_time & ~now.done & all_finite(now.decrement, now.objective) & response.valid

        def with_one_preconditioner(start: _Descent) -> _Descent:
            W = response.slopes(start.eta, start.damping).curvature
            step = partial(advance, self._preconditioner(W, lam))

            def suits(now: _Descent) -> Array:
                drift = response.slopes(now.eta, now.damping).curvature.diagonal - W.diagonal
                is_near = abs(drift).sum() < _MOST_DRIFT * W.diagonal.sum()
                return unfinished(now) & (is_near | (now.steps == start.steps))

            return step(start) if self.pilot is None else jax.lax.while_loop(suits, step, start)

        one, none = jnp.ones_like(lam), jnp.int32(0)
        first = _Descent(start, self.predictors(start), one, one, one, none, none, none > 0)
        end = jax.lax.while_loop(unfinished, with_one_preconditioner, first)
        return end.x, first_failure(
            (all_finite(end.decrement, end.objective), Status.NOT_FINITE),
            (end.idle > 0, Status.MAX_STEPS),
            (end.done | (lam > 0), Status.SEPARABLE),
        )

    def _pulled_back(self, r: Float[Array, "n k"], x: Unknowns, lam: Array) -> Unknowns:
        return self._with_penalty(jnp.vstack([self.space.backward(r), r.sum(0)]), x, lam)

    def _with_penalty(self, of_loss: Unknowns, x: Unknowns, lam: Array) -> Unknowns:
        of_w = of_loss[:-1] + lam * self.space.penalised(x[:-1])
        return self.response.identified(jnp.vstack([of_w, of_loss[-1] * self.intercept]))

    def _metric(self, x: Unknowns) -> Unknowns:
        return jnp.vstack([self.space.metric(x[:-1]), x[-1]])

    def _hessian(self, W: RowCurvature, lam: Array) -> Map:
        def multiply(v: Unknowns) -> Unknowns:
            ignored = W.diagonal.sum() * (v - self.response.identified(v))
            if (product := self.space.normal(v, W)) is not None:
                return self._with_penalty(product, v, lam) + ignored
            return self._pulled_back(W.times(self.predictors(v)), v, lam) + ignored

        return multiply

    def _preconditioner(self, W: RowCurvature, lam: Array) -> Map:
        h = W.diagonal.mean(1)
        h += eps(h) * h.sum() * self.response.share
        of_w = self.space.preconditioner(h, lam)
        return lambda r: jnp.vstack([of_w(r[:-1]), divide(r[-1], h.sum()) * self.intercept])

    def _solved(
        self, b: Unknowns, W: RowCurvature, lam: Array, precondition: Map, tol: Any, most: Count
    ) -> Unknowns:
        scale = jnp.abs(b).max()  # Squares of large counts would overflow float32.
        system = self._hessian(W, lam), precondition, divide(b, scale)
        return scale * conjugate_gradients(*system, tol, most, self._metric, axis=None)[0]

    def _implicit(self, x: Unknowns, lam: Array) -> Unknowns:
        """x, with the derivatives of the root of the gradient."""
        fixed, at = xp.stop_gradient((self, lam))
        tol = eps(x) ** 0.75

        def curvature() -> RowCurvature:
            return fixed.response.slopes(fixed.predictors(x)).curvature

        def solve(_: Map, b: Unknowns) -> Unknowns:
            W = curvature()
            return fixed._solved(b, W, at, fixed._preconditioner(W, at), tol, CG_STEPS)

        def solve_transposed(_: Map, b: Unknowns) -> Unknowns:
            if not self.space.is_dual:
                return solve(_, b)
            # The Hessian is W K + lam, and (K W + lam)⁻¹ = (1 − K (W K + lam)⁻¹ W) / lam.
            first = b.at[-1].set(0) / at
            rest = fixed._pulled_back(curvature().times(first[:-1]), 0 * b, at)
            return first + fixed._metric(solve(_, b.at[:-1].set(0) - rest))

        def gradient(x: Unknowns) -> Unknowns:
            return self._pulled_back(self.response.slopes(self.predictors(x)).gradient, x, lam)

        def tangent_solve(linear: Map, b: Unknowns) -> Unknowns:
            return jax.lax.custom_linear_solve(linear, b, solve, solve_transposed)

        return jax.lax.custom_root(gradient, x, lambda _, known: known, tangent_solve)
