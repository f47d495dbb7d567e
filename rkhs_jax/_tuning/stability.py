"""Choose lam by how well two halves of the rows agree on the columns."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from .._core import grid
from .._core.checks import as_count
from .._core.device import compiled
from .._core.errors import InputError
from .._core.grid import LamLike
from .._models.named import takes_frames
from .._models.shortcuts import Model
from .result import Tuning, report
from .trial import Trial, as_grid, as_trial, tuning_key

_PUBLISHED_SHARE = 0.9


class Stability(Tuning):
    frequency: Float[Array, "grid p"]  # The share of halves that chose each column.


@takes_frames
def stability(
    model: Model,
    X: ArrayLike,
    y: ArrayLike,
    lam: LamLike = None,
    *,
    splits: int = 20,
    key: PRNGKeyArray | None = None,
    relative: bool = False,
    **options: Any,
) -> Stability:
    """The smallest lam whose mean kappa is at least 0.9 of the best (Sun, Wang and Fang 2013).

    The score is Cohen's kappa between the supports found on two random halves of the rows, and −1
    when both choose nothing or everything.

    Args:
        model: A function `(X, y, lam)` whose fit has a `support`. It gets `options` too.
        lam: A grid, or None for the model's default grid on all rows.
        key: Decides the halves and the model's sketches. By default `jax.random.key(0)`.
        relative: Read `lam` as fractions of each half's own lam_max. The result's `lam` and
            `best_lam` are then fractions as well, and `best.lam` is absolute.
    """
    splits = as_count(splits, "splits")
    trial = as_trial(model, X, y, options, min_rows=4)
    for_path, for_rows, for_halves = jax.random.split(tuning_key(key), 3)
    given = as_grid(lam, trial)
    path = trial.fit(grid.Fractions(given) if relative and given is not None else given, for_path)
    if not hasattr(path, "support"):
        raise InputError("stability needs a model whose fit has a `support`, such as rk.lasso.")
    lams: Array = path.lam / path.lam.max() if relative else path.lam
    lams = lams if given is None else given
    rows = jnp.tile(jnp.arange(len(trial.X)), (splits, 1))
    orders = jax.random.permutation(for_rows, rows, axis=1, independent=True)
    keys = jax.random.split(for_halves, (splits, 2))
    supports, ok = fit_halves(trial, grid.Fractions(lams) if relative else lams, orders, keys)
    result = judge(lams, path, supports, ok)
    report(result)
    return result


@compiled
def fit_halves(
    trial: Trial, lam: grid.Lam, orders: Int[Array, "splits n"], keys: PRNGKeyArray
) -> tuple[Bool[Array, "splits 2 grid p"], Bool[Array, "splits 2 grid"]]:
    """The support and `ok` of both halves of each shuffled order. An odd row is left out."""

    def fit_half(job: tuple[Array, PRNGKeyArray]) -> tuple[Array, Array]:
        rows, key = job
        fit = trial.fit(lam, key, rows)
        # With several targets, each target's columns count as columns of their own.
        return fit.support.reshape(len(fit.ok), -1), fit.ok

    half = len(trial.X) // 2
    results = trial.map(fit_half, (orders[:, : 2 * half].reshape(-1, half), keys.reshape(-1)))
    return jax.tree.map(lambda part: part.reshape(-1, 2, *part.shape[1:]), results)


def judge(
    lam: Float[Array, " grid"],
    path: Any,
    supports: Bool[ArrayLike, "splits 2 grid p"],
    ok: Bool[ArrayLike, "splits 2 grid"],
    share: float = _PUBLISHED_SHARE,
) -> Stability:
    """Choose the smallest lam whose mean kappa is at least `share` of the best."""
    score, score_se, best_index, frequency = _score(lam, supports, ok & path.ok, share)
    return Stability(lam, score, score_se, path, best_index, frequency)


@jax.jit
def _score(lam: Array, supports: Array, ok: Array, share: float) -> tuple[Array, ...]:
    supports = supports.astype(lam.dtype)
    kappas = jnp.where(ok.all((0, 1)), _kappa(supports[:, 0], supports[:, 1]), jnp.nan)
    score, score_se = kappas.mean(0), kappas.std(0, ddof=1) / len(kappas) ** 0.5
    best = jnp.nanmax(score)
    near_best = score >= best - (1 - share) * jnp.abs(best)
    return score, score_se, jnp.argmin(jnp.where(near_best, lam, jnp.inf)), supports.mean((0, 1))


def _kappa(a: Float[Array, "... p"], b: Float[Array, "... p"]) -> Float[Array, "..."]:
    p, in_a, in_b = a.shape[-1], a.sum(-1), b.sum(-1)
    by_chance = (in_a * (p - in_b) + in_b * (p - in_a)) / p
    return jnp.where(by_chance > 0, 1 - (a != b).sum(-1) / by_chance, -1)
