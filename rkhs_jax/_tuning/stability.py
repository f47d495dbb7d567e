"""Choose lam by how well two halves of the rows agree on the columns."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from .._core import grid, xp
from .._core.checks import as_count
from .._core.draws import permutations, split_in_three
from .._core.errors import InputError
from .._core.grid import LamLike
from .._core.programs import derived, driven, light, placed, reachable
from .._core.splits import stratified
from .._core.types import Labels
from .._models.named import takes_frames
from .._models.shortcuts import Model
from .._models.targets import labels_of
from .folds import as_dependence
from .result import Tuning
from .search import SearchLike, best_of
from .trial import Subset, Trial, as_grid, as_trial, tuning_key

_PUBLISHED_SHARE = 0.9


class Stability(Tuning):
    """The result of `stability`. Its `score` is the mean kappa, for which more is better.

    Attributes:
        frequency: The share of halves that chose each column.
    """

    frequency: Float[Array, "grid p"]

    def _as_loss(self, score: Any) -> Any:
        return -score


@takes_frames
def stability(
    model: Model,
    X: ArrayLike,
    y: ArrayLike,
    lam: LamLike = None,
    *,
    splits: int = 20,
    clusters: Labels | None = None,
    time: Labels | bool | None = None,
    key: PRNGKeyArray | None = None,
    relative: bool = False,
    search: SearchLike | None = None,
    **options: Any,
) -> Stability:
    """The smallest lam whose mean kappa is at least 0.9 of the best (Sun, Wang and Fang 2013).

    The score is Cohen's kappa between the supports found on two random halves of the rows, and −1
    when both choose nothing or everything.

    Args:
        model: A function `(X, y, lam)` whose fit has a `support`. It gets `options` too.
        lam: A grid, or None for the model's default grid on all rows.
        clusters: Each row's subject. The halves are then of subjects.
        time: Each row's time, or True for their order. The halves are then of ten stretches.
        key: Decides the halves and the model's sketches. By default `jax.random.key(0)`.
        relative: Read `lam` as fractions of each half's own lam_max. The result's `lam` and
            `best_lam` are then fractions as well, and `best.lam` is absolute.
        search: Values of other parameters to try, as in `rk.cross_validate`. The setting with
            the greatest kappa at its chosen lam is the best.
    """
    tune = partial(
        _tune, model, X, y, lam, as_count(splits, "splits"), key, relative, (clusters, time)
    )
    return best_of(tune, model, options, search)


def _tune(
    model: Model,
    X: ArrayLike,
    y: ArrayLike,
    lam: LamLike,
    splits: int,
    key: PRNGKeyArray | None,
    relative: bool,
    of_rows: tuple[Any, Any],
    options: dict[str, Any],
) -> Stability:
    trial = as_trial(model, X, y, options, min_rows=4)
    for_path, for_rows, for_halves = split_in_three(tuning_key(key))
    given = as_grid(lam, trial)
    path = trial.fit(grid.Fractions(given) if relative and given is not None else given, for_path)
    if not hasattr(path, "support"):
        raise InputError("stability needs a model whose fit has a `support`, such as rk.lasso.")
    lams: Array = derived(lambda lam: lam / lam.max(), path.lam) if relative else path.lam
    lams = lams if given is None else given
    orders = permutations(for_rows, len(trial.y), splits)
    if dependence := as_dependence(*of_rows, len(trial.y)):
        units = dependence.units if dependence.times is None else dependence.stretches(10)
        orders = xp.argsort(orders[:, units], axis=-1, stable=True)
    elif (labels := labels_of(*trial.target(path)[:2])) is not None:
        halves = np.arange(len(labels)) % 2
        halves[len(labels) // 2 * 2 :] = 2  # An odd row comes after both.
        orders = stratified(orders, labels, halves)
    keys = jax.random.split(for_halves, (splits, 2))
    supports, ok = fit_halves(trial, grid.Fractions(lams) if relative else lams, orders, keys)
    return judge(lams, path, supports, ok)


@driven
def fit_halves(
    trial: Trial, lam: grid.Lam, orders: Int[Array, "splits n"], keys: PRNGKeyArray
) -> tuple[Bool[Array, "splits 2 grid p"], Bool[Array, "splits 2 grid"]]:
    """The support and `ok` of both halves of each shuffled order. An odd row is left out."""
    half = len(trial.y) // 2
    halves, keys = orders[:, : 2 * half].reshape(-1, half), keys.reshape(-1)
    results = trial.refit(_support, lam, lambda i: Subset(keys[i], halves[i]), len(halves))
    return jax.tree.map(lambda part: part.reshape(-1, 2, *part.shape[1:]), results)


def _support(fit: Any, _: None) -> tuple[Array, Array]:
    # With several targets, each target's columns count as columns of their own.
    return reachable(fit.support).reshape(len(fit.ok), -1), fit.ok


def judge(
    lam: Float[Array, " grid"],
    path: Any,
    supports: Bool[ArrayLike, "splits 2 grid p"],
    ok: Bool[ArrayLike, "splits 2 grid"],
    share: float = _PUBLISHED_SHARE,
) -> Stability:
    """Choose the smallest lam whose mean kappa is at least `share` of the best."""
    score, score_se, best_index, frequency = placed(_score(lam, supports, ok, path.ok, share), lam)
    return Stability(lam, score, score_se, path, best_index, frequency)


@light
def _score(
    lam: Array, supports: Array, ok: Array, path_ok: Array, share: float
) -> tuple[Array, ...]:
    supports = supports.astype(lam.dtype)
    kappas = xp.where(ok.all((0, 1)) & path_ok, _kappa(supports[:, 0], supports[:, 1]), jnp.nan)
    score = kappas.mean(0)
    score_se = xp.sqrt(xp.square(kappas - score).mean(0) / (len(kappas) - 1))
    best = xp.where(xp.isnan(score), -1, score).max()
    near_best = score >= best - (1 - share) * xp.abs(best)
    return score, score_se, xp.argmin(xp.where(near_best, lam, jnp.inf)), supports.mean((0, 1))


def _kappa(a: Float[Array, "... p"], b: Float[Array, "... p"]) -> Float[Array, "..."]:
    p, in_a, in_b = a.shape[-1], a.sum(-1), b.sum(-1)
    by_chance = (in_a * (p - in_b) + in_b * (p - in_a)) / p
    return xp.where(by_chance > 0, 1 - (a != b).sum(-1) / by_chance, -1)
