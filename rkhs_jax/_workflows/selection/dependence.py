"""Whether the target depends on the columns at all.

Stability picks the steadiest set of columns even in pure noise, so it needs this gate before it.
"""

import math

import numpy as np
import pandas as pd

from ..._models.gradient_learning.fit import GradientFit, lam_max_for

_BATCH = 200  # Shuffles in one call, which is enough for a level of 0.01.


def independence_p_value(
    fit: GradientFit, y: np.ndarray, level: float, rng: np.random.Generator
) -> float:
    """The share of shuffled targets whose lam_max is as large as that of the fit's own target.

    The target is ranked first. Otherwise one outlier, shuffled to the centre, can hide any effect.
    """
    ranks = np.asarray(pd.Series(y).rank(), fit.lam.dtype)
    batches = []
    for batch in range(math.ceil(2 / level / _BATCH)):
        targets = rng.permuted(np.tile(ranks, (_BATCH, 1)), axis=1)
        if batch == 0:
            targets[0] = ranks
        batches.append(np.asarray(lam_max_for(fit, targets)))
    return float(np.mean(np.concatenate(batches) >= batches[0][0]))
