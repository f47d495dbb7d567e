"""What every tuner returns."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from .._core import xp
from .._core.checks import is_traced
from .._core.errors import InputError, warn
from .._core.frames import DataFrame, data_frame
from .._core.linalg import dot
from .._core.programs import derived
from .._core.report import Printable, Report, by_lam
from .._core.text import printable

Setting = dict[str, Any]
_RIVALS_SHOWN = 5


class Searched(NamedTuple):
    """The scores at every setting that a tuner searched. Each may have a grid of its own.

    Attributes:
        settings: The searched parameters' values, in a dictionary for each setting.
        lam, score, score_se: As in the tuning result, with a row for each setting.
        choices: The index of each setting's best lam.
        best_index: The index of the best setting.
    """

    settings: tuple[Setting, ...]
    lam: Float[np.ndarray, "settings grid"]
    score: Float[np.ndarray, "settings grid"]
    score_se: Float[np.ndarray, "settings grid"]
    choices: tuple[int, ...]
    best_index: int


def described(setting: Setting) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.4g}"
        plain = jax.tree.map(lambda leaf: leaf.tolist() if eqx.is_array(leaf) else leaf, value)
        return printable(" ".join(eqx.tree_pformat(plain).split()), 60)

    return ", ".join(f"{printable(name)}={shown(value)}" for name, value in setting.items())


class Tuning(Printable, eqx.Module):
    """A score for each lam, NaN where any fit failed, and the choice that follows.

    After a search, all but `search` itself is that of the best setting.

    Attributes:
        lam: The grid.
        score, score_se: The score at each lam, and its standard error.
        path: The fits on all rows, one for each lam.
        best_index: The place of `best_lam` in the grid.
        search: The scores at every setting that was searched, or None.
    """

    lam: Float[Array, " grid"]
    score: Float[Array, " grid"]
    score_se: Float[Array, " grid"]
    path: Any
    best_index: Int[Array, ""]
    search: Searched | None = eqx.field(default=None, kw_only=True)

    @property
    def best_lam(self) -> Float[Array, ""]:
        """NaN if every lam failed, which raises unless it happens under a trace."""
        return self._lam_at(self.best_index)

    @property
    def best(self) -> Any:
        """The fit on all rows at `best_lam`."""
        return self.path[self.best_index]

    @property
    def best_setting(self) -> Setting:
        """The searched parameters' values in `best`. It is empty if there was no search."""
        return {} if self.search is None else dict(self.search.settings[self.search.best_index])

    def to_frame(self) -> DataFrame:
        """The scores: a row for each lam, at each setting. `best.to_frame()` has coefficients."""
        if not self._is_printable():
            raise InputError("to_frame needs one tuning result, outside jit and vmap.")
        settings, count = self.search.settings if self.search else ({},), len(self.lam)
        columns: dict[str, Any] = {
            name: [each[name] for each in settings for _ in range(count)] for name in settings[0]
        }
        for name in "lam", "score", "score_se":
            columns[name] = np.ravel(np.asarray(getattr(self.search or self, name)))
        first = count * self.search.best_index if self.search else 0
        for name, index in self._choices().items():
            columns[name] = np.arange(count * len(settings)) == first + index
        return data_frame(columns)

    @property
    def _loss(self) -> float:
        """What a search minimises."""
        score = np.asarray(self.score)[int(self.best_index)]
        return np.inf if np.isnan(score) else self._as_loss(float(score))

    def _as_loss(self, score: Any) -> Any:
        return score

    def _choices(self) -> dict[str, int]:
        return {"best": int(self.best_index)}

    def _conclusions(self) -> list[str]:
        return [f"best: lam = {float(self.best_lam):.4g}"]

    def _rivals(self) -> list[str]:
        """The best few settings, each with the score of its own best lam."""
        if (search := self.search) is None:
            return []
        scores = np.asarray(search.score)[np.arange(len(search.settings)), search.choices]
        order = np.argsort(self._as_loss(scores), kind="stable")[:_RIVALS_SHOWN]
        lines = [f"  {described(search.settings[i])}: {scores[i]:.4g}" for i in order]
        return [f"Scores of the best {len(order)} of {len(scores):,} settings:", *lines]

    def _is_printable(self) -> bool:
        return eqx.is_array(self.lam) and not is_traced(self) and self.lam.ndim == 1

    def _report(self) -> Report:
        choices = self._choices()
        columns = {name: getattr(self, name) for name in ("lam", "score", "score_se")}
        columns[""] = [
            ", ".join(name for name, chosen in choices.items() if chosen == index)
            for index in range(len(self.lam))
        ]
        title = f"{type(self).__name__} over {len(self.lam)} values of lam"
        title += f", at {described(self.best_setting)}" if self.search else ""
        table = by_lam(title, columns, *choices.values())
        return table._replace(below=self._conclusions() + self._rivals())

    def _lam_at(self, index: Int[Array, ""]) -> Float[Array, ""]:
        def chosen(index: Array, *parts: Array) -> Array:
            lam, score = (xp.take_along_axis(part, index[..., None], -1)[..., 0] for part in parts)
            return xp.where(xp.isnan(score), np.nan, lam)

        return derived(chosen, index, self.lam, self.score)


class HeldOutTuning(Tuning):
    """A tuning result whose score is an error on held-out rows.

    Attributes:
        predictions: Of each row at each lam, from a fit without that row.
        measure: The name of the error that `score` is.
    """

    predictions: Float[Array, "grid n *targets"]
    _one_se_index: Int[Array, ""]
    measure: str = eqx.field(static=True)

    @property
    def one_se_lam(self) -> Float[Array, ""]:
        """The largest lam whose score is within one standard error of the best."""
        return self._lam_at(self._one_se_index)

    @property
    def one_se(self) -> Any:
        """The fit on all rows at `one_se_lam`."""
        return self.path[self._one_se_index]

    def _choices(self) -> dict[str, int]:
        return super()._choices() | {"one_se": int(self._one_se_index)}

    def _conclusions(self) -> list[str]:
        lam, score = np.asarray(self.lam), np.asarray(self.score)
        return [
            f"{name}: lam = {lam[index]:.4g}, with {printable(self.measure)} {score[index]:.4g}"
            for name, index in self._choices().items()
        ]


def summary(
    lam: Float[Array, " grid"],
    errors: Float[Array, "grid parts"],
    share: Float[Array, " parts"],
    ok: Bool[Array, " grid"],
) -> dict[str, Array]:
    """The scores and choices, from the mean error of each fold or row."""
    errors = xp.where(share > 0, errors, 0)
    score = dot(errors, share)
    ok = ok & xp.isfinite(score)
    freedom = (share > 0).sum(dtype=share.dtype) - 1
    spread = dot(xp.square(errors - score[:, None]), share) / freedom
    score, score_se = xp.where(ok, score, np.nan), xp.where(ok, xp.sqrt(spread), np.nan)
    least = xp.where(ok, score, np.inf).min()
    best = xp.argmax(xp.where(score == least, lam, -1))  # Of equals, the simplest.
    one_se = xp.argmax(xp.where(score <= least + xp.nan_to_num(score_se[best]), lam, -1))
    choices = {"best_index": best, "_one_se_index": one_se}
    return {"lam": lam, "score": score, "score_se": score_se} | choices


def report(tuning: Tuning) -> None:
    """Outside a trace, speak up about failed fits and a choice at the edge of the grid."""
    if is_traced(tuning.score):
        return
    lam, failed = np.asarray(tuning.lam), np.isnan(np.asarray(tuning.score))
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
