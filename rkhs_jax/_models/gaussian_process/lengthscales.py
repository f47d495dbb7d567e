"""Maximum-likelihood lengthscales of a Gaussian kernel on independent blocks of rows, in NumPy.

In each block y ~ N(0, σ² C), with C = I + (K + Z) / r. K is the kernel matrix, Z is the covariance
of any `random_effects`, and r is the variance of the noise, all over the kernel's variance.
The method is Fisher's scoring with the average information (Gilmour, Thompson and Cullis 1995).
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from ..._core.dependence import Dependence, random_effects
from ..._core.triangular import whitening
from ..._core.xp import with_added_diagonal
from .likelihood import Likelihood

# The least σ², for y of variance 1. With no noise, any column could absorb the kernel's misfit.
NOISE_FLOOR = 1e-5
MAX_STEPS = 30  # A guard for this and for the stepwise searches, which seldom take more than five.
_LOG_SCALES = -7, 2.5  # Past these a column is absent, or makes every row unique.
_MOST_LOG_VARIANCE = 5  # Past this the kernel is nothing beside it.
_OF_THE_EXCESS = 0.03  # A fit that is far behind its rival needs no more precision than this.
_LONGEST_MOVE = 2  # A factor of 7, beyond which the quadratic model says little.

Rows = tuple[Float[np.ndarray, "n width"], Float[np.ndarray, " n"], Dependence]  # X and y first.
Variances = Float[np.ndarray, " 4"]  # The logarithms of r, and of the sizes of `random_effects`.


class Evaluation(NamedTuple):
    theta: Float[np.ndarray, " parameters"]
    deviance: float
    slope: Float[np.ndarray, " parameters"]
    information: Float[np.ndarray, "parameters parameters"]
    residuals: Float[np.ndarray, " rows"]  # Leave-one-out, in one block after another.


def unit_gram(A: Float[np.ndarray, "n p"], B: Float[np.ndarray, "m p"]) -> Float[np.ndarray, "n m"]:
    """exp(−‖a − b‖² / 2) for centred rows, by one product."""
    a, b = (-np.square(rows).sum(1)[:, None] / 2 for rows in (A, B))
    return np.exp(np.hstack([A, a, np.ones_like(a)]) @ np.hstack([B, np.ones_like(b), b]).T)


def whitener(
    K: Float[np.ndarray, "n n"], dependence: Dependence, variances: Variances
) -> tuple[Any, Any]:
    """W with WᵀW = C⁻¹, and log det C."""
    K = sum(_shared(dependence, variances)[:2], K) if dependence else K
    return whitening(with_added_diagonal(K / np.exp(variances[0]), 1))


def _shared(dependence: Dependence, variances: Variances) -> tuple[np.ndarray, ...]:
    """The derivatives of Z in the logarithms of its sizes. The first two add up to Z."""
    keys = dependence.keys
    of_subjects, drift, decay = random_effects(keys, keys, np.exp(variances[1:]) * dependence.terms)
    return of_subjects, drift, -decay * drift


def most_likely(
    blocks: list[Rows], slots: np.ndarray, theta: np.ndarray, tol: float, rival: float
) -> Evaluation:
    """Minimise the deviance from the start `theta`, with σ² at its best value.

    Args:
        slots: Column j is multiplied by exp(theta[slots[j]]). theta ends with the `Variances`.
        tol: Stop once a step would lower the deviance by less.
        rival: The deviance that the result will be compared with, or infinity.
    """
    variances = np.log(np.finfo(float).eps) / 2, _MOST_LOG_VARIANCE
    low, high = np.array([_LOG_SCALES] * (len(theta) - 4) + [variances] * 4).T
    y = np.hstack([block[1] for block in blocks])
    best = Evaluation(theta, np.inf, 0 * theta, np.diag(0 * theta), y)
    proposal, caution = np.clip(theta, low, high), 1.0
    for _ in range(MAX_STEPS):
        with np.errstate(all="ignore"):
            tried = _evaluate(blocks, slots, proposal)
        caution = max(caution / 2, 0.5) if tried.deviance < best.deviance else 4 * caution
        best = tried if tried.deviance < best.deviance else best
        pinned = np.where(best.slope > 0, best.theta <= low, best.theta >= high)
        # Damping each parameter by its own slope bounds its step, however flat the cost is in it.
        damping = np.where(pinned, 1e12, caution * (np.abs(best.slope) + 0.01))
        move = np.linalg.solve(best.information + np.diag(damping), -best.slope)
        proposal = np.clip(best.theta + np.clip(move, -_LONGEST_MOVE, _LONGEST_MOVE), low, high)
        expected_fall = abs(best.slope @ (best.theta - proposal))
        if not expected_fall > max(tol, _OF_THE_EXCESS * (best.deviance - rival)):
            break
    return best


def _evaluate(blocks: list[Rows], slots: np.ndarray, theta: np.ndarray) -> Evaluation:
    by_block, *terms = zip(*(_on_block(*block, slots, theta) for block in blocks), strict=True)
    misfit, log_det, traces, forms, information = (np.array(term).sum(0) for term in terms)
    residuals = np.hstack(by_block)
    noise: Any = max(misfit / len(residuals), NOISE_FLOOR)
    if noise > NOISE_FLOOR:  # Estimating σ² takes some of the information.
        information -= np.outer(forms, forms) / misfit
    deviance = float(Likelihood(len(residuals), misfit, log_det).deviance(noise))
    return Evaluation(theta, deviance, traces - forms / noise, information / noise, residuals)


def _on_block(
    X: np.ndarray, y: np.ndarray, dependence: Dependence, slots: np.ndarray, theta: np.ndarray
) -> tuple[Any, ...]:
    """The residuals, yᵀα, log det C, tr C⁻¹Ċ, αᵀĊα and (Ċα)ᵀC⁻¹(Ċα).

    α = C⁻¹y, and Ċ is the derivative of C in each parameter.
    """
    A, noise = X * np.exp(theta[slots]), np.exp(theta[-4])
    K = unit_gram(A, A)
    W, log_det = whitener(K, dependence, theta[-4:])
    inverse = W.T @ W
    alpha, weighted = inverse @ y, inverse * K

    moments = K @ (alpha[:, None] * np.hstack([np.ones((len(y), 1)), A, A**2]))
    smoothed, of_A, of_squares = np.split(moments, [1, 1 + len(slots)], axis=1)
    products = (2 * A * of_A - A**2 * smoothed - of_squares) / noise
    traces = 2 * ((A * (weighted @ A)).sum(0) - weighted.sum(1) @ A**2) / noise
    of_shared, traces_of_shared = np.zeros((len(y), 3)), np.zeros(3)
    for place, part in enumerate(_shared(dependence, theta[-4:]) if dependence else ()):
        of_shared[:, place], traces_of_shared[place] = part @ alpha, np.vdot(inverse, part)

    by_slot = np.eye(len(theta) - 4)[slots]
    products = np.c_[products @ by_slot, alpha - y, of_shared / noise]  # In log r, Ċ = I − C.
    traces = np.r_[traces @ by_slot, np.trace(inverse) - len(y), traces_of_shared / noise]
    white = W @ products
    return alpha / np.diag(inverse), y @ alpha, log_det, traces, alpha @ products, white.T @ white
