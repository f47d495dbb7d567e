"""Expectation propagation (Minka 2001): a Gaussian process whose rows are classes or counts.

Each row's likelihood is replaced by a Gaussian site, chosen to give the same mean and variance
beside its cavity, which is what all the other rows say of it. So cavities are also leave-one-out
predictions. Arrays lead with an axis of independent processes, one for each class.
"""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ..._core import xp
from ..._core.control import while_loop
from ..._core.frozen import Frozen
from ..._core.linalg import divide, dot, eps, log_sum_exp
from ..._core.types import AnyArray
from ..._solvers.shifted import log_det_and_form
from .posterior import ExactPosterior

PerRow = Float[Array, "k n"]
_FIRST_STEP = 0.85  # All the sites move at once, and whole steps could oscillate.
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_MODE_STEPS = 12


class Sites(NamedTuple):
    precision: PerRow
    mean: PerRow


class Cavities(NamedTuple):
    mean: PerRow
    variance: PerRow


class LatentRows(Frozen):
    """The targets, whose latent values are `offset` plus the process."""

    y: PerRow
    offset: PerRow

    @abc.abstractmethod
    def tilted(self, cavities: Cavities) -> tuple[PerRow, Sites]:
        """The log density of each target given its cavity, and the site that matches it."""


class Probit(LatentRows):
    """y is 0 or 1."""

    def tilted(self, cavities: Cavities) -> tuple[Array, Sites]:
        (m, v), sign = cavities, 2 * self.y - 1
        spread = xp.sqrt(1 + v)
        z = sign * (m + self.offset) / spread
        log_density = _log_ndtr(z)
        hazard = xp.exp(-(z**2) / 2 - log_density) / (2 * np.pi) ** 0.5
        excess = xp.maximum(hazard + z, 0.02)  # Rounding would spoil it far out in the wrong tail.
        bend = xp.minimum(hazard * excess, 1)
        return log_density, Sites(bend / (1 + v * (1 - bend)), m + sign * spread / excess)


class Counts(LatentRows):
    """Poisson, by Gauss–Hermite quadrature about each row's mode."""

    def tilted(self, cavities: Cavities) -> tuple[Array, Sites]:
        y, m, v = self.y, cavities.mean + self.offset, cavities.variance
        log_y = xp.log(xp.where(y > 0, y, 1))

        def nearer(carry: tuple[Array, Any]) -> tuple[Array, Any]:
            f, rate = carry[0], xp.exp(carry[0])
            return f + (v * (y - rate) + m - f) / (1 + v * rate), carry[1] + 1

        above = xp.minimum(m + v * y, xp.maximum(xp.minimum(m, log_y + 8), log_y))
        mode = while_loop(lambda carry: carry[1] < _MODE_STEPS, nearer, (above, 0))[0]
        width, nodes = xp.sqrt(v / (1 + v * xp.exp(mode))), _NODES.astype(y.dtype)[:, None, None]
        moves = width * nodes
        rates = xp.exp(mode + moves)
        # Relative to the saturated likelihood, which keeps the digits of large counts.
        logs = y * (mode + moves - log_y + 1) - rates - (mode + moves - m) ** 2 / (2 * v)
        logs += (
            nodes**2 / 2
            + np.log(_NODE_WEIGHTS / _NODE_WEIGHTS.sum()).astype(y.dtype)[:, None, None]
        )
        total = log_sum_exp(logs, 0)
        weights = xp.exp(logs - total)
        shift, rate = (weights * moves).sum(0), (weights * rates).sum(0)
        # By Stein's identity the precision is the slope of the rate on f, with no cancellation.
        away = weights * (moves - shift)
        precision = (away * (rates - rate)).sum(0) / (away * moves).sum(0)
        mean = mode + shift - self.offset + (y - rate) / precision
        return total + xp.log(width / xp.sqrt(v)), Sites(precision, mean)


def _log_ndtr(z: Any) -> Array:
    if not xp.on_host(z):
        return jax.scipy.special.log_ndtr(z)
    from scipy.special import log_ndtr  # Slow to import.

    return log_ndtr(z)


class Propagation(NamedTuple):
    sites: Sites
    amplitude: Float[Array, ""]  # Of the kernel.
    cavities: Cavities
    change: Float[Array, ""]  # In the last sweep: about what it added to the log evidence.
    step: Float[Array, ""]  # The share of their moves that the sites make.
    sweeps: Int[Array, ""]


def first_sites(rows: LatentRows) -> Sites:
    zeros = xp.zeros_like(rows.y)
    return _floored(rows.tilted(Cavities(zeros, zeros + 1))[1], zeros)


def propagate(
    condition: Callable[[Sites, Array], Cavities],
    rows: LatentRows,
    present: Bool[AnyArray, " n"],
    sites: Sites,
    amplitude: Any = 1.0,
    *,
    adapts: bool = False,
    most: int = 30,
    tol: float = 0.003,
) -> Propagation:
    """`condition` gets a precision of 0 for absent rows. `adapts` seeks the likeliest amplitude."""

    def sweep(now: Propagation) -> Propagation:
        old = Sites(now.sites.precision * present, now.sites.mean)
        m, v = condition(old, now.amplitude)
        cavities = Cavities(m, xp.maximum(v, eps(v) ** 0.5))
        new = _floored(rows.tilted(cavities)[1], m)
        (pull, share), (new_pull, new_share) = (_effect(s, cavities) for s in (old, new))
        change = (
            present * (v * (new_pull - pull) ** 2 / (1 - share) + (new_share - share) ** 2)
        ).sum()
        growth = 1.0
        if adapts:  # MacKay's fixed point: the norm of the fit, over its degrees of freedom.
            growth = xp.clip(divide((pull * (m + v * pull)).sum(), share.sum()), 0.2, 5)
            change += share.sum() * xp.log(growth) ** 2 / 100
        step = xp.where(change > 0.7 * now.change, xp.maximum(0.7 * now.step, 0.3), now.step)
        kept, taken = (1 - step) * now.sites.precision, step * new.precision
        mixed = Sites(kept + taken, (kept * old.mean + taken * new.mean) / (kept + taken))
        return Propagation(mixed, now.amplitude * growth, cavities, change, step, now.sweeps + 1)

    zero = xp.zeros_like(sites.mean[0, 0])
    start = Propagation(
        sites,
        zero + amplitude,
        Cavities(*sites),
        zero + np.inf,
        zero + _FIRST_STEP,
        zero.astype(np.int32),
    )
    return while_loop(lambda now: (now.change > tol) & (now.sweeps < most), sweep, start)


def _floored(sites: Sites, m: PerRow) -> Sites:
    """A cavity's variance is a difference, so a site needs some precision. It keeps its pull."""
    precision = xp.maximum(sites.precision, eps(m) ** 0.4)
    return Sites(precision, m + (sites.mean - m) * sites.precision / precision)


def _effect(sites: Sites, cavities: Cavities) -> tuple[PerRow, PerRow]:
    """Each row's coefficient α, and its leverage."""
    ratio = sites.precision * cavities.variance
    return sites.precision * (sites.mean - cavities.mean) / (1 + ratio), ratio / (1 + ratio)


def exact_cavities(K: Float[Array, "n n"], sites: Sites) -> tuple[Cavities, PerRow]:
    """With the mean's coefficients. An absent row gets the others' mean, and no variance."""

    def of_one(site: Sites) -> tuple[Cavities, Array]:
        posterior = ExactPosterior.of(K, site.precision, jnp.ones((), K.dtype), intercept=False)
        alpha = posterior.solve(site.mean[:, None])[0]
        residual, variance = posterior.left_out(alpha)
        mean = jnp.where(site.precision > 0, site.mean - residual[:, 0], dot(K, alpha[:, 0]))
        return Cavities(mean, variance - divide(1.0, site.precision)), alpha[:, 0]

    return jax.lax.map(of_one, sites)


def log_evidence(
    K: Float[Array, "n n"], rows: LatentRows, present: Bool[Array, " n"], sites: Sites
) -> tuple[Float[Array, ""], Propagation]:
    """From these sites on. At their fixed point, holding them still leaves the right derivative."""
    fixed = jax.lax.stop_gradient(K)
    found = propagate(lambda sites, _: exact_cavities(fixed, sites)[0], rows, present, sites)
    (m, v), precision, z = found.cavities, found.sites.precision * present, found.sites.mean

    def of_sites(site: tuple[Array, Array]) -> Array:
        root, mean = jnp.sqrt(site[0])[:, None], site[1][:, None]
        log_det, form = log_det_and_form(
            root * K * root.T + jnp.eye(len(K), dtype=K.dtype), root * mean
        )
        return log_det + form[0, 0]

    of_cavities = jnp.log1p(precision * v) + precision * (z - m) ** 2 / (1 + precision * v)
    total = jnp.where(present, rows.tilted(found.cavities)[0] + of_cavities / 2, 0).sum()
    return total - jax.lax.map(of_sites, (precision, z)).sum() / 2, found
