"""Expectation propagation (Minka 2001; Rasmussen and Williams 2006, section 3.6).

Each row's likelihood is replaced by a Gaussian site. A row's cavity is the posterior of its f given
all the other sites, and so is also a leave-one-out prediction. The site is chosen so that the
cavity times the site has the mean and variance of the cavity times the likelihood. A row of weight
w has w copies of its site.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from ..._core import xp
from ..._core.control import either, while_loop
from ..._core.linalg import divide, eps
from .observations import ByRow, Normal, Observations, Sites

MAX_SWEEPS = 30  # Most fits take under 10.
_PASSES = 8  # In `recentred`. Each costs a few products with a vector.
_FIRST_STEP = 0.85  # All the sites move at once, and whole steps could oscillate.

Weights = Float[Array, "n 1"]


class Propagation(NamedTuple):
    sites: Sites
    scale: Float[Array, ""]  # Of the kernel.
    left_out: Normal  # Each row's linear predictor less its offset, given all the other rows.
    change: Float[Array, ""]  # In the last sweep: about what it added to the log evidence.
    step: Float[Array, ""]  # The share of their moves that the sites make.
    sweeps: Int[Array, ""]

    @classmethod
    def at(cls, sites: Sites, scale: Any) -> "Propagation":
        zero = xp.zeros_like(sites.mean[0, 0])
        progress = zero + np.inf, zero + _FIRST_STEP, zero.astype(np.int32)
        return cls(sites, zero + scale, Normal(*sites), *progress)


def first_sites(observations: Observations, weights: Weights) -> Sites:
    prior = Normal(xp.zeros_like(observations.y), observations.unit + 0 * observations.y)
    return _matched(observations.given(prior, weights), prior)


def sweep(
    observations: Observations, weights: Weights, now: Propagation, learns_scale: bool
) -> Propagation:
    """Move every site toward the one that matches its cavity, given `now.left_out`."""
    old, (m, v) = _weighted(now.sites, weights), (left_out := now.left_out)
    new, _ = _proposed(observations, weights, now.sites, left_out)
    alpha, leverage = _influence(old, left_out)
    new_alpha, new_leverage = _influence(_weighted(new, weights), left_out)
    change = (v * (new_alpha - alpha) ** 2 / (1 - leverage) + (new_leverage - leverage) ** 2).sum()
    growth = 1.0
    if learns_scale:  # MacKay's fixed point: the norm of the fit, over its degrees of freedom.
        growth = xp.clip(divide((alpha * (m + v * alpha)).sum(), leverage.sum()), 0.2, 5)
        change += leverage.sum() * xp.log(growth) ** 2 / 100
    step = xp.where(change > 0.7 * now.change, xp.maximum(0.7 * now.step, 0.3), now.step)
    kept, taken = (1 - step) * now.sites.precision, step * new.precision
    mixed = Sites(kept + taken, (kept * old.mean + taken * new.mean) / (kept + taken))
    return Propagation(mixed, now.scale * growth, left_out, change, step, now.sweeps + 1)


def recentred(
    observations: Observations,
    weights: Weights,
    sites: Sites,
    left_out: Callable[[ByRow], Normal],
) -> Sites:
    """Sites of the same precision, which pull on their cavities as the matched ones would.

    `left_out` of their means needs no new factorisation, and this halves the sweeps that do. Where
    a matched site is stiffer the pull would overshoot, so the mean goes only part of the way.
    """

    def advance(now: tuple[Any, ...]) -> tuple[Any, ...]:
        best, mean, least, passes = now
        new, (m, v) = _proposed(observations, weights, Sites(sites.precision, mean), left_out(mean))
        stiffer = (v + 1 / sites.precision) / (v + 1 / new.precision)
        move = (m - mean + stiffer * (new.mean - m)) / xp.maximum(stiffer, 1)
        size = (weights * move**2 / (v + 1 / sites.precision)).sum()
        undone = best, best, least, 0 * passes  # The last move made matters worse, so it ends.
        return either(size < least, (mean, mean + move, size, passes - 1), undone)

    start = sites.mean, sites.mean, np.inf + 0 * sites.mean[0, 0], np.int32(_PASSES)
    return sites._replace(mean=while_loop(lambda now: now[3] > 0, advance, start)[1])


def log_site_constants(observations: Observations, weights: Weights, end: Propagation) -> Array:
    """The log evidence, less the log of the integral of the prior times exp(−τ (f − z)² / 2)."""
    cavity = _cavity(end.left_out, end.sites, weights)
    posterior = end.left_out.times(_weighted(end.sites, weights))
    log_density = observations.given(posterior, weights).tilted(cavity)[0]
    precision, z = _weighted(end.sites, xp.minimum(weights, 1))
    gain = precision * cavity.variance
    of_site = xp.log1p(gain) + precision * (z - cavity.mean) ** 2 / (1 + gain)
    terms = weights * log_density + xp.maximum(weights, 1) * of_site / 2
    return xp.where(weights > 0, terms, 0).sum()


def _weighted(sites: Sites, weights: Weights) -> Sites:
    return Sites(sites.precision * weights, sites.mean)


def _cavity(left_out: Normal, sites: Sites, weights: Weights) -> Normal:
    """That of one copy of a row, which its other copies inform."""
    return left_out.times(_weighted(sites, xp.maximum(weights - 1, 0)))


def _proposed(
    observations: Observations, weights: Weights, sites: Sites, left_out: Normal
) -> tuple[Sites, Normal]:
    """The sites that match the cavities, and those."""
    cavity, posterior = _cavity(left_out, sites, weights), left_out.times(_weighted(sites, weights))
    return _matched(observations.given(posterior, weights), cavity), cavity


def _matched(observations: Observations, cavity: Normal) -> Sites:
    """A cavity's variance is a difference, so a site needs some precision. Its slope at m stays."""
    sites, m = observations.tilted(cavity)[1], cavity.mean
    precision = xp.maximum(sites.precision, eps(m) ** 0.4 / observations.unit)
    return Sites(precision, m + (sites.mean - m) * sites.precision / precision)


def _influence(sites: Sites, left_out: Normal) -> tuple[ByRow, ByRow]:
    """Each row's coefficient α in the posterior mean, and its leverage."""
    gain = sites.precision * left_out.variance
    return sites.precision * (sites.mean - left_out.mean) / (1 + gain), gain / (1 + gain)
