"""From a kernel and its rows to the posterior and the marginal likelihood, for every family.

Numbers take one pass. The other families take one for each sweep of expectation propagation.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from ..._core import xp
from ..._core.control import each, while_loop
from ..._core.linalg import all_finite, eps
from ..._core.programs import FEW_ROWS, compiled, driven, fetched, light, reachable
from ..._parts.kernels import Kernel
from ..targets import is_gaussian
from .conditioning import Conditioned, Rows, SketchedRows, prepare
from .likelihood import Terms
from .observations import ByRow, Normal, Observations, Sites
from .propagation import MAX_SWEEPS, Propagation, first_sites, log_site_constants, recentred, sweep
from .task import Task

_TOL = 0.003  # In log evidence. It leaves a probability within about 0.001 of the fixed point's.


class Inference(NamedTuple):
    centres: Float[Array, "centres p"]
    found: Conditioned  # On Gaussian observations with these weights and this noise.
    weights: Float[Array, "k n"]
    noise: Float[Array, ""]
    scale: Float[Any, "*t"]
    log_marginal_likelihood: Float[Any, "*t"]
    is_finite: Bool[Array, ""]  # Whether the kernel is.
    has_settled: Bool[Array, ""] | bool = True


@driven
def infer(task: Task, kernel: Kernel, noise: Array, scale: Array | None) -> Inference:
    """With no `scale`, the kernel gets the most likely one."""
    rows = prepare(task, kernel)
    is_finite = all_finite(reachable(rows.gram))
    program: Any = light  # LAPACK inverts a factor in under half XLA's time.
    if isinstance(rows, SketchedRows):  # Features that are held need little but products.
        program = partial(compiled, optimised=rows.features.kernel is not None)
    if is_gaussian(task.family):
        found = reachable(program(_in_one_pass)(rows, task.y, task.weights, noise))
        likelihood = found.terms.restricted(task.weights, task.intercept)
        best = likelihood.misfit / likelihood.rows if scale is None else reachable(scale)
        evidence = likelihood.log_density(best).reshape(task.y.shape[1:])
        return Inference(rows.centres, found, task.weights[None], noise, best, evidence, is_finite)
    model = _Latent.of(task, rows, noise, scale)
    if xp.is_traced(model):
        arrays, rest = eqx.partition(model, eqx.is_array)
        end = _fixed_point(rest, arrays, model.settled(model.first_sites()))
        last, found = model.condition(end)
    else:  # The host keeps the last sweep's posterior, which a program must work out again.
        end = model.start(model.first_sites())
        recentres = task.sketch is None and len(task.X) > FEW_ROWS
        while True:
            last, found = fetched(program(_Latent.condition)(model, end, recentres))
            end = sweep(model.observations, model.weights, last, scale is None)
            if not model.is_moving(end):
                break
    evidence = model.log_evidence(last, found.terms)
    posterior = rows.centres, found, model.site_weights(last).T, xp.ones_like(last.scale)
    return Inference(*posterior, last.scale, evidence, is_finite, model.has_settled(end))


def log_marginal_likelihood(
    task: Task, kernel: Kernel, noise: Array, sites: Sites | None, tol: Array
) -> tuple[Float[Array, ""], Sites | None]:
    """The same value as `infer` gives, by less work, and with the sites to start from next time."""
    rows = prepare(task, kernel)
    if sites is None:
        terms = rows.terms(task.y.reshape(len(task.y), -1), task.weights, noise)
        return terms.restricted(task.weights, task.intercept).log_density(noise**0).sum(), None
    model = _Latent.of(task, rows, noise, jnp.ones_like(noise))
    model = model._replace(tol=jnp.maximum(model.tol, tol))
    # The evidence is stationary in the sites at their fixed point, so they need no derivative.
    end = model.settled(sites)
    columns = end.sites.mean.T[..., None], model.site_weights(end).T
    terms = jax.lax.map(lambda column: rows.terms(column[0], column[1], end.scale), columns)
    # Separable classes invite a variance so large that rounding would decide the sites.
    largest = eps(noise) ** -0.3 * model.observations.unit
    is_sound = model.has_settled(end) & (jnp.diag(rows.gram).mean() < largest)
    value = jnp.where(is_sound, model.log_evidence(end, terms), jnp.nan)
    return value, jax.tree.map(partial(jnp.where, jnp.isfinite(value)), end.sites, sites)


def _in_one_pass(rows: Rows, y: Array, weights: Array, noise: Array) -> Conditioned:
    found = rows.solver(weights, noise)(y.reshape(len(y), -1))
    return found._replace(sums=jax.tree.map(lambda part: part[None], found.sums))


class _Latent(NamedTuple):
    """A linear predictor of f + ε + offset, where f ~ GP(b, scale · k) and ε ~ N(0, noise)."""

    rows: Rows
    observations: Observations
    weights: Float[Array, "n 1"]
    noise: Float[Array, ""]
    scale: Float[Array, ""] | None
    intercept: bool
    tol: Any  # In log evidence.

    @classmethod
    def of(cls, task: Task, rows: Rows, noise: Array, scale: Array | None) -> "_Latent":
        observations, weights = task.observations(), task.weights[:, None]
        tol = _TOL + 1e-5 * len(task.X) * (task.sketch is not None)  # Many rows' changes add up.
        return cls(rows, observations, weights, *reachable((noise, scale)), task.intercept, tol)

    def first_sites(self) -> Sites:
        return first_sites(self.observations, self.weights)

    def start(self, sites: Sites) -> Propagation:
        return Propagation.at(sites, 1 if self.scale is None else self.scale)

    def site_weights(self, now: Propagation) -> ByRow:
        """The precision of each site about f, in units of the kernel's scale."""
        precision = now.sites.precision * self.weights
        return now.scale * precision / (1 + self.noise * precision)

    def condition(
        self, now: Propagation, recentres: bool = False
    ) -> tuple[Propagation, Conditioned]:
        """`now` with its left-out values, and the posterior, whose terms and sums lead with k."""

        def of_one(column: Any) -> tuple[Any, Conditioned]:
            y, offset, sites, weights = jax.tree.map(lambda part: part[:, None], column)
            solve = self.rows.solver(weights[:, 0], xp.ones_like(self.noise))

            def left_out(mean: ByRow) -> Normal:
                return self._left_out(solve(mean), now.scale)

            if recentres:
                seen = replace(self.observations, y=y, offset=offset)
                sites = recentred(seen, self.weights, sites, left_out)
            return sites, solve(sites.mean)

        columns = self.observations.y, self.observations.offset, now.sites, self.site_weights(now)
        sites, found = each(of_one, jax.tree.map(xp.transpose, columns), in_turn=True)
        sites, first = jax.tree.map(lambda part: part[..., 0].T, (sites, found[:4]))
        found = Conditioned._make((*first, *found[4:]))
        return now._replace(sites=sites, left_out=self._left_out(found, now.scale)), found

    def _left_out(self, found: Conditioned, scale: Array) -> Normal:
        variance = scale * found.left_out_variance + self.noise
        return Normal(
            found.left_out_mean, xp.maximum(variance, eps(variance) ** 0.5 * self.observations.unit)
        )

    def sweep(self, now: Propagation) -> Propagation:
        now = self.condition(now)[0]
        return sweep(self.observations, self.weights, now, learns_scale=self.scale is None)

    def is_moving(self, now: Propagation) -> Bool[Array, ""]:
        return (now.change > self.tol) & (now.sweeps < MAX_SWEEPS)

    def has_settled(self, end: Propagation) -> Bool[Array, ""]:
        """Rounding may keep the sites from reaching `tol` itself."""
        return end.change < 100 * self.tol

    def settled(self, sites: Sites) -> Propagation:
        """The fixed point from these sites on, with no derivative."""
        model, sites = xp.stop_gradient((self, sites))
        return while_loop(model.is_moving, model.sweep, model.start(sites))

    def log_evidence(self, end: Propagation, terms: Terms) -> Float[Array, ""]:
        """Rasmussen and Williams (2006), equation 3.65, summed over the latent functions."""
        deviance = xp.log1p(self.noise * end.sites.precision * self.weights).sum()
        deviance += terms.log_det.sum() + terms.misfit.sum() / end.scale
        if self.intercept:
            deviance += xp.log(terms.intercept_precision / (2 * np.pi * end.scale)).sum()
        return log_site_constants(self.observations, self.weights, end) - deviance / 2


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _fixed_point(rest: _Latent, arrays: _Latent, end: Propagation) -> Propagation:
    """`end`, with the derivative in the model's arrays that more sweeps from it would have."""
    return end


@_fixed_point.defjvp
def _through_sweeps(rest: _Latent, primals: Any, tangents: Any) -> tuple[Propagation, Propagation]:
    arrays, end = primals

    def swept(arrays: _Latent) -> Propagation:
        model = eqx.combine(arrays, rest)
        # An infinite change keeps the step as it is.
        again = jax.checkpoint(lambda now: model.sweep(now._replace(change=end.change + np.inf)))
        start = end if model.scale is None else end._replace(scale=model.scale)
        return jax.lax.fori_loop(0, MAX_SWEEPS, lambda _, now: again(now), start)

    return end, jax.jvp(swept, (arrays,), (tangents[0],))[1]
