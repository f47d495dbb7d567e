"""What every tuner returns."""

from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float, Int

from .._core import xp
from .._core.checks import is_traced
from .._core.errors import InputError, warn
from .._core.programs import derived
from .._core.report import Printable, Report, by_lam


class Tuning(Printable, eqx.Module):
    """A score for each lam, NaN where any fit failed, and the choice that follows."""

    lam: Float[Array, " grid"]
    score: Float[Array, " grid"]
    score_se: Float[Array, " grid"]
    path: Any  # The fits on all rows, one for each lam.
    best_index: Int[Array, ""]

    @property
    def best_lam(self) -> Float[Array, ""]:
        """NaN if every lam failed, which raises unless it happens under a trace."""
        return self._lam_at(self.best_index)

    @property
    def best(self) -> Any:
        """The fit on all rows at `best_lam`."""
        return self.path[self.best_index]

    def _is_printable(self) -> bool:
        return eqx.is_array(self.lam) and not is_traced(self) and self.lam.ndim == 1

    def _report(self) -> Report:
        best = int(self.best_index)
        columns: dict[str, object] = {
            "lam": self.lam,
            "score": self.score,
            "score_se": self.score_se,
        }
        columns[""] = ["best" * (index == best) for index in range(len(self.lam))]
        return by_lam(f"{type(self).__name__} over {len(self.lam)} values of lam", columns, best)

    def _lam_at(self, index: Int[Array, ""]) -> Float[Array, ""]:
        def chosen(index: Array, *parts: Array) -> Array:
            lam, score = (xp.take_along_axis(part, index[..., None], -1)[..., 0] for part in parts)
            return xp.where(xp.isnan(score), np.nan, lam)

        return derived(chosen, index, self.lam, self.score)


def report(tuning: Tuning) -> None:
    """Outside a trace, speak up about failed fits and a choice at the edge of the grid."""
    if is_traced(tuning.score):
        return
    lam, failed = np.asarray(tuning.lam), np.isnan(tuning.score)
    if failed.all():
        raise InputError(
            "No lam can be chosen: at each one, a fit on all rows or on a subset is not ok. "
            "Fit the model alone, and see its status."
        )
    if (failed & np.asarray(tuning.path.ok)).any():
        warn(f"Tuning ignored {failed.sum()} of {len(lam)} values of lam, where a fit was not ok.")
    best = lam[int(tuning.best_index)]
    if lam.min() < lam.max() and best in (lam.min(), lam.max()):
        side = "smallest" if best == lam.min() else "largest"
        warn(f"The best lam, {best:.3g}, is the {side}, at the edge of the grid; try a wider grid.")
