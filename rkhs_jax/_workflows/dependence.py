"""Whether the target depends on the columns at all.

Stability picks the steadiest set of columns even in pure noise, so it needs this gate before it.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from .._core.device import compiled
from .._core.linalg import centred
from .._models.gradient_learning import GradientFit
from .._models.gradient_learning.pairs import weighted_pairs
from .._models.gradient_learning.problem import pair_slope

_BATCH = 200


def independence_p_value(fit: GradientFit, level: float, rng: np.random.Generator) -> float:
    """The share of shuffled targets whose lam_max is as large as that of the fit's own target.

    The target is ranked first. Otherwise one outlier, shuffled to the centre, can hide any effect.
    """
    ranks = np.asarray(pd.Series(np.asarray(fit._y)).rank(), fit._y.dtype)
    batches = []
    for batch in range(math.ceil(2 / level / _BATCH)):
        targets = rng.permuted(np.tile(ranks, (_BATCH, 1)), axis=1)
        if batch == 0:
            targets[0] = ranks
        batches.append(np.asarray(_lam_max(fit, targets)))
    return float(np.mean(np.concatenate(batches) >= batches[0][0]))


@compiled
def _lam_max(fit: GradientFit, targets: Float[np.ndarray, "batch n"]) -> Float[Array, " batch"]:
    pairs, basis = weighted_pairs(centred(fit._X), fit.bandwidth, fit.neighbors), fit._basis

    def for_target(y: Array) -> Array:
        return jnp.linalg.norm(pair_slope(pairs, y, basis.U) * basis.s, axis=1).max()

    return jax.lax.map(for_target, targets)
