"""The rows, the target and the kernel that every route starts from."""

from typing import NamedTuple

from jaxtyping import Array, Float

from ..._core import weights, xp
from ..._core.linalg import dot
from ..._parts.kernels import Kernel


class Problem(NamedTuple):
    X: Float[Array, "n p"]
    y: Float[Array, "n t"]  # Less `level`.
    level: Float[Array, " t"]  # The target's mean if there is an intercept, and otherwise 0.
    share: Float[Array, " n"]
    kernel: Kernel
    intercept: bool

    @property
    def y_size(self) -> Float[Array, " t"]:
        return xp.sqrt(dot(self.share, xp.square(self.y)))

    def scaled_gram(self) -> Float[Array, "n n"]:
        """K, scaled on both sides by the roots of the rows' shares."""
        root = xp.sqrt(self.share)
        return root[:, None] * self.kernel.unchecked_gram(self.X, self.X) * root


def pose(
    X: Array, y: Array, sample_weight: weights.Weights, kernel: Kernel, intercept: bool
) -> Problem:
    y, share = y.reshape(len(y), -1), weights.shares(sample_weight, X)
    if not intercept:
        return Problem(X, y, xp.zeros_like(y[0]), share, kernel, False)
    origin = weights.near_mean(y, sample_weight)
    offset = dot(share, y - origin)
    return Problem(X, y - origin - offset, origin + offset, share, kernel, True)
