"""Tell wild cells, such as a 9999 among ages, from the long tail of a skewed column."""

import numpy as np
from jaxtyping import Float

_MOST_WILD = 0.02  # Of the cells at each end. More than this are a second population.
_GAP = 2  # Times the range of the rest: about 15 standard deviations of a normal sample.
_MOST_SKEW = 15  # A log-normal sample with σ = 2 has so wide a gap less than once in 200.


def tame_range(X: Float[np.ndarray, "n p"]) -> Float[np.ndarray, "2 p"]:
    """Each column's least and greatest value, leaving out a few that a wide gap sets apart."""
    ordered = np.sort(X, axis=0)
    return np.stack([-_tame_top(-ordered[::-1]), _tame_top(ordered)])


def _tame_top(ordered: Float[np.ndarray, "n p"]) -> Float[np.ndarray, " p"]:
    n = len(ordered)
    few = min(max(2, int(_MOST_WILD * n)), (n - 1) // 5)
    bottom, median, tops = ordered[few], ordered[n // 2], ordered[n - 1 - few :]
    skew = (tops - median) / np.maximum(median - bottom, (tops - median) / _MOST_SKEW + 1e-300)
    widest = _GAP * np.maximum(skew, 1) * (tops - bottom)
    last = (np.diff(tops, axis=0, append=np.inf) > widest) & (widest > 0)
    last[-1] = True
    return np.take_along_axis(tops, last.argmax(0)[None], 0)[0]


def tamed(values: Float[np.ndarray, "n *p"]) -> Float[np.ndarray, "n *p"]:
    """With each wild value moved to the end of its column's `tame_range`."""
    return np.clip(values, *tame_range(values.reshape(len(values), -1)))
