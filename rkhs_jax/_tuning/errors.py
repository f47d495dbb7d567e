"""What tuners that score by held-out error return."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from .._core.linalg import dot
from .result import Tuning


class HeldOutTuning(Tuning):
    """`score` is the weighted mean squared error of `predictions`, none of which saw its row."""

    predictions: Float[Array, "grid n *targets"]
    _one_se_index: Int[Array, ""]

    @property
    def one_se_lam(self) -> Float[Array, ""]:
        """The largest lam whose score is within one standard error of the best."""
        return self._lam_at(self._one_se_index)

    @property
    def one_se(self) -> Any:
        """The fit on all rows at `one_se_lam`."""
        return self.path[self._one_se_index]


def squared_errors(
    predictions: Float[Array, "grid n *targets"], y: Float[Array, "n *targets"]
) -> Float[Array, "grid n"]:
    return jnp.square(predictions - y).reshape(*predictions.shape[:2], -1).mean(-1)


def summary(
    lam: Float[Array, " grid"],
    errors: Float[Array, "grid parts"],
    share: Float[Array, " parts"],
    ok: Bool[Array, " grid"],
) -> dict[str, Array]:
    """The scores and choices, from the mean error of each fold or row."""
    errors = jnp.where(share > 0, errors, 0)
    score = dot(errors, share)
    ok &= jnp.isfinite(score)
    spread = dot(jnp.square(errors - score[:, None]), share) / ((share > 0).sum() - 1)
    score, score_se = jnp.where(ok, score, jnp.nan), jnp.where(ok, jnp.sqrt(spread), jnp.nan)
    least = jnp.where(ok, score, jnp.inf).min()
    best = jnp.argmax(jnp.where(score == least, lam, -1))  # Of equals, the simplest.
    one_se = jnp.argmax(jnp.where(score <= least + jnp.nan_to_num(score_se[best]), lam, -1))
    choices = {"best_index": best, "_one_se_index": one_se}
    return {"lam": lam, "score": score, "score_se": score_se} | choices
