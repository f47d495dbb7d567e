"""The result of `gaussian_process`."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from ..._core import xp
from ..._core.checks import as_count, as_key, as_matrix
from ..._core.device import require_memory
from ..._core.errors import InputError
from ..._core.frames import Names, in_fitted_order
from ..._core.linalg import dot, eps, sqrt
from ..._core.padding import by_rows
from ..._core.precision import by_row_in_float64, computing_in
from ..._core.programs import FEW_ROWS, compiled, derived, fetched, is_eager, placed
from ..._core.report import Printable, Report
from ..._core.status import Status
from ..._core.threads import in_threads
from ..._core.tiles import tile_rows
from ..._core.triangular import cholesky
from ..._parts.families import KnownFamily
from ..._parts.kernels import Kernel
from ..targets import as_offset, is_gaussian
from .fitted import Fitted, Patches
from .observations import Normal, expected_target
from .posterior import FeaturePosterior, SketchedPosterior, posterior_variance

_BATCH = 256, 4096  # Rows, at least and at most. With one length, no count of rows compiles anew.


class Link(Protocol):
    """How a tuned predictor turns the posterior means f at the rows X into predictions."""

    def __call__(self, f: Float[Array, "n t"], X: Float[Array, "n p"], /) -> Array: ...


class GaussianProcess(Printable, eqx.Module):
    """The posterior of a latent function f. It is a pytree, and works under jit, vmap and grad.

    Several targets or classes have an f each, and put an axis last in every result. The mean is
    kept. Each call that needs a variance takes one factorisation.

    Attributes:
        kernel, scale: The prior covariance of f is scale · kernel.
        noise: For numbers, the variance of y about f, over `scale`. For the other families, that
            of a random effect for each row.
        log_marginal_likelihood: The log density of y, with f and the intercept integrated out.
            Several targets have one each, and several classes one in all.
        family: The likelihood, as one of `rk.families`.
        status: An `rk.Status`.
        feature_names: Of the columns of X, if it had any. A frame's are then found by name.
    """

    kernel: Kernel
    scale: Float[Array, "*targets"]
    noise: Float[Array, ""]
    log_marginal_likelihood: Float[Array, "*targets"]
    family: KnownFamily
    status: Int[Array, ""]
    _fitted: Fitted
    _has_intercept: bool = eqx.field(static=True)
    _targets: tuple[int, ...] = eqx.field(static=True)  # The shape of f at one row.
    feature_names: Names | None = eqx.field(default=None, static=True)
    _patches: Patches | None = None
    _link: Link | None = None
    _has_offset: bool | None = eqx.field(default=None, static=True)
    # Plain bound methods, which `jax.jit` can hash. equinox's would hash the arrays.
    __getattribute__ = object.__getattribute__

    @property
    def ok(self) -> Bool[Array, ""]:
        """Whether the result is finite and within tolerance. `status` says why not."""
        return derived(lambda status: status == int(Status.OK), self.status)

    def predict(self, X: ArrayLike, offset: ArrayLike | None = None) -> Float[Array, "n *targets"]:
        """The mean of y: a number, a probability or one for each class, a rate, or a hazard.

        The mean is over the posterior of f. With no `offset`, that counts as 0.
        """
        if self._link is not None and offset is not None:
            raise InputError("A tuned predictor's process takes no offset.")

        def at(X: Array) -> Array:
            if self._link is not None:
                return self._linked(X)[1]
            eta = self._means(X)
            eta = eta if offset is None else eta + as_offset(offset, eta.shape, eta)
            if is_gaussian(self.family):
                return eta
            return expected_target(self.family, Normal(eta, self._variances(X) + self.noise))

        return self._in_own_precision(at, X)

    def posterior_mean(self, X: ArrayLike) -> Float[Array, "n *targets"]:
        """The mean of f at each row of X."""
        return self._in_own_precision(self._means, X)

    def posterior_std(self, X: ArrayLike) -> Float[Array, "n *targets"]:
        """The standard deviation of f, without the noise, at each row of X."""
        return self._in_own_precision(lambda X: sqrt(self._variances(X)), X)

    def posterior_cov(self, X: ArrayLike) -> Float[Array, "n n *targets"]:
        """The covariance of f between each pair of rows of X."""
        return self._in_own_precision(lambda X: self._shaped(self._covariances(X)), X, False)

    def sample(self, key: PRNGKeyArray, X: ArrayLike, count: int) -> Float[Array, "count n *t"]:
        """Joint draws of f at the rows of X."""
        key, count = as_key(key, "A sample"), as_count(count, "count")

        def at(X: Array) -> Array:
            return self._means(X) + self._shaped(_draws(key, self._covariances(X), count))

        return self._in_own_precision(at, X, is_by_row=False)

    def leave_one_out(self) -> tuple[Float[Array, "n *targets"], Float[Array, "n *targets"]]:
        """The mean and standard deviation of f at each training row, given all the other rows.

        For numbers it is what refitting would give. For the other families the other rows' sites
        stay as they are, so it is approximate.
        """
        fitted, rows = self._fitted, self._fitted.rows
        if fitted.left_out is None or rows is None:
            raise InputError("This process was stored without its leave-one-out values.")
        mean, variance = (derived(self._shaped, part) for part in fitted.left_out)
        variance = self.scale * variance
        if fitted.sums is not None and rows.X is not None:
            variance += self._in_own_precision(partial(compiled(_omitted), self), rows.X)
        elif fitted.sums is None and (xp.is_traced(rows) or not rows.weights.all()):
            is_absent = self._shaped(xp.equal(rows.weights.T, 0))
            variance = xp.where(is_absent, self.posterior_std(fitted.centres) ** 2, variance)
        return mean, sqrt(variance)

    def _is_printable(self) -> bool:
        return not xp.is_traced(self) and getattr(self.status, "shape", None) == ()

    def _report(self) -> Report:
        kernel, centres = type(self.kernel).__name__.lstrip("_"), len(self._fitted.centres)
        title = f"GaussianProcess ({self.family._name}): a {kernel} kernel on {centres:,} centres"
        evidence = np.sum(np.asarray(self.log_marginal_likelihood))
        numbers = f"noise {self.noise:.4g}, log marginal likelihood {evidence:.6g}"
        return Report([title, f"{numbers}, status {Status(int(self.status)).name}"], {}, [])

    def _in_batches(self, function: Callable[..., Any], X: Float[Any, "n p"]) -> Any:
        """`function(process, rows, their patches)`, for results that need only the mean of f.

        A plain call runs one program on batches of neighbours, so that each meets few patches.
        The rows that fill up a batch have a patch of −1.
        """
        patch = np.zeros(len(X), np.int32)
        if self._patches is not None:
            patch = fetched(self._patches.partition).locate(X)
        process = jax.tree.map(_for_mean, self, is_leaf=lambda part: isinstance(part, Fitted))
        if not (len(X) and is_eager(process, X)):
            return function(process, jnp.asarray(X), patch)
        program = compiled(function, optimised=len(self._fitted.centres) > FEW_ROWS)
        process, order = placed(process), np.argsort(patch, kind="stable")
        size = int(np.clip(tile_rows(4 * X.shape[1]), *_BATCH))

        def batch(first: int) -> Any:
            rows = order.take(places := np.arange(first, first + size), mode="clip")
            return fetched(program(process, X[rows], np.where(places < len(X), patch[rows], -1)))

        parts = in_threads([partial(batch, first) for first in range(0, len(X), size)])
        return jax.tree.map(lambda *each: np.concatenate(each)[np.argsort(order)], *parts)

    def _latent(self, X: Float[Array, "n p"], patch: Int[Array, " n"]) -> Float[Array, "n t"]:
        """The posterior means, with those of any functions that only the link uses."""

        def of(fitted: Fitted, is_wanted: Array) -> Array:
            return fitted.mean(self.kernel, X.astype(fitted.centres.dtype), is_wanted)

        mean = of(self._fitted, patch >= 0)
        return mean if self._patches is None else mean + self._patches.by_block(of, patch, mean)

    def _unlinked(self, X: Float[Any, "n p"]) -> Float[Array, "n t"]:
        """`_latent` at all the rows. Without the link, processes of one shape share a program."""
        return replace(self, _link=None)._in_batches(GaussianProcess._latent, X)

    def _linked(self, X: Float[Any, "n p"]) -> tuple[Array, Array]:
        """`_latent`, and the link's predictions from it, which a plain call makes on the host."""
        f = self._unlinked(X)
        return f, f if self._link is None else fetched(self._link)(f.astype(X.dtype), X)

    def _means(self, X: Float[Array, "n p"]) -> Array:
        return self._shaped(self._unlinked(X))

    def _variances(self, X: Float[Array, "n p"]) -> Array:
        return self._shaped(fetched(by_rows(partial(self._covariances, is_full=False), X)))

    def _covariances(self, X: Float[Array, "n p"], is_full: bool = True) -> Float[Array, "n ... t"]:
        if self._fitted.rows is None:
            raise InputError("This process was stored without its covariance; fit it again.")
        if is_full:
            job = f"The covariance of {len(X):,} rows"
            require_memory(5 * len(X) ** 2 * int(np.prod(self._targets)), X, job, "Use fewer rows.")
        return compiled(_covariances)(self, X, is_full)

    def _shaped(self, values: Float[Array, "... t"]) -> Array:
        return values[..., : self._targets[0]] if self._targets else values[..., 0]

    def _in_own_precision(
        self, function: Callable[[Any], Any], X: ArrayLike, is_by_row: bool = True
    ) -> Array:
        """A float64 process computes in float64, whatever JAX's setting, even under a trace."""
        centres, usual = self._fitted.centres, jax.dtypes.canonicalize_dtype(float)
        is_double = centres.dtype == np.float64 or self._link is not None
        dtype = np.float64 if is_double else centres.dtype
        X, is_constant = in_fitted_order(X, self.feature_names), not xp.is_traced(self)
        if is_by_row and is_constant and is_double and usual != dtype and xp.is_traced(X):
            return by_row_in_float64(partial(self._in_own_precision, function), jnp.asarray(X))
        with computing_in("float64") if is_double else nullcontext():
            X = as_matrix(X, centres.shape[-1], dtype, transfer=False)
            self.kernel.check_rows(X)
            result = function(fetched(X))
            if xp.is_traced(result):
                return result.astype(usual) if is_double else result
            return fetched(result) if xp.on_host(centres) else placed(result, like=centres)


def _for_mean(part: Any) -> Any:
    return part.for_mean() if isinstance(part, Fitted) else part


def _covariances(process: GaussianProcess, X: Array, is_full: bool) -> Float[Array, "n ... t"]:
    """With patches, the same weighted mean of the covariances as of the means."""

    def of(fitted: Fitted, _: object = None) -> Array:
        rows = X.astype(fitted.centres.dtype)
        return fitted.covariance(process.kernel, rows, process._has_intercept, is_full)

    found, patches = of(process._fitted), process._patches
    if patches is not None and patches.fits.rows is not None:
        found += patches.share * (patches.by_block(of, patches.partition.locate(X), found) - found)
    return process.scale * jnp.broadcast_to(found, (*found.shape[:-1], *(process._targets or [1])))


def _omitted(process: GaussianProcess, X: Array) -> Float[Array, "n *targets"]:
    """The prior variance of the part of f that a sketch cannot represent."""
    fitted = process._fitted
    assert fitted.sums is not None
    known = SketchedPosterior(*(part[0] for part in fitted.sums))
    certain = FeaturePosterior(known, known.cross, 0 * known.covariance, 0 * known.rows)
    variance = posterior_variance(certain, process.kernel, jnp.asarray(fitted.centres), X)
    return process.scale * process._shaped(variance[:, None])


@compiled
def _draws(key: PRNGKeyArray, C: Float[Array, "n n t"], count: int) -> Float[Array, "count n t"]:
    def of_one(job: tuple[Array, Array]) -> Array:
        # A posterior covariance is a difference, which rounding can leave a little indefinite.
        spectrum = jnp.linalg.eigvalsh(jax.lax.stop_gradient(job[0]))
        jitter = 2 * abs(spectrum[0].clip(max=0)) + 10 * eps(C) * spectrum[-1] + eps(C) ** 4
        return dot(cholesky(xp.with_added_diagonal(job[0], jitter)), job[1])

    normal = jax.random.normal(key, (C.shape[2], len(C), count), C.dtype)
    return jax.lax.map(of_one, (C.T, normal)).T
