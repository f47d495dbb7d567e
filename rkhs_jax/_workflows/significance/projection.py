"""The projected covariance measure (Lundborg, Kim, Shah and Samworth 2024).

One half of the rows learns what a group of columns adds to the target's mean. On the other, that
contribution and the target are each regressed on the other columns. If the group does not matter,
the products of the two residuals have mean zero, provided that either regression is good.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from ..._core.threads import in_threads
from ..._core.triangular import whitening
from ..._models.gaussian_process.lengthscales import covariance, unit_gram
from ..selection.sufficient.conditional import Conditional
from ..selection.sufficient.design import Columns, Design, standardised, with_, without
from ..selection.sufficient.effects import ranked
from ..selection.sufficient.prices import Prices
from ..selection.sufficient.screens import Screen
from ..selection.sufficient.stages import searched
from .adjustment import adjusted_for_others, predictors_of

_SEARCH_LEVEL = 0.2  # An idle column in a regression costs little, and a missing one biases it.
_EFFECTS = 8  # For each column, so many of its likeliest are averaged.
_KERNEL_ROWS = 1024  # A contribution is learned from at most so many.
_SIDE_BY_SIDE = 2**22  # Entries in the contributions that are worked on at once.
# Of a contribution's variance. Where less is left of it, that is the regression's own error.
_LEAST_LEFT = 0.005

Rows = Int[np.ndarray, " rows"]


class Covariances(NamedTuple):
    """For each half and group, a sum of products. Those of several targets add up."""

    products: Float[np.ndarray, "halves groups"]
    errors: Float[np.ndarray, "halves groups"]  # Their standard errors.


class _Half:
    def __init__(self, design: Design, y: np.ndarray, rows: Rows | slice, keep: Columns) -> None:
        self.design, self.y = design.on_rows(rows), standardised(y[rows])
        prices = Prices(_SEARCH_LEVEL, design.count - len(keep), fdr=False)
        self.search, self.chosen = searched(self.design, [self.y], prices, keep, rescales=False)


def covariances(
    design: Design,
    y: Float[np.ndarray, " n"],
    groups: Sequence[Columns],
    splits: Sequence[tuple[Rows, Rows]],
    keep: Columns,
) -> Covariances:
    parts = [slice(None), *(rows for split in splits for rows in split)]
    whole, *halves = in_threads([partial(_Half, design, y, rows, keep) for rows in parts])
    relevant = with_(whole.chosen, *(each for half in halves for each in half.chosen))

    # Most groups share one regression. A relevant one is replaced by the columns that predict it.
    by_regression: dict[Columns, list[int]] = {}
    for index, group in enumerate(groups):
        given = without(relevant, *group)
        given = given if given == relevant else with_(given, *predictors_of(design, group))
        by_regression.setdefault(given, []).append(index)
    scorer = whole.search.scorer
    scorer.fit([relevant], scorer[whole.chosen])
    scorer.fit(by_regression, scorer[relevant])

    found = Covariances(*np.zeros((2, len(halves), len(groups))))

    def measure(given: Columns, first: int) -> None:
        pair = halves[first : first + 2]
        models = [Conditional(half.design, half.y, scorer[given]) for half in pair]
        indices, step = by_regression[given], max(_SIDE_BY_SIDE // len(y), 1)
        for train, test in (0, 1), (1, 0):
            screen = models[train].screen()
            for some in (indices[at : at + step] for at in range(0, len(indices), step)):
                own = [groups[index] for index in some]
                learned = partial(
                    _contribution, pair[train], models[train], screen, pair[test].design
                )
                H = standardised(np.column_stack([*map(learned, own)]))
                place = first + test, some
                found.products[place], found.errors[place] = _covariance(models[test], H, own)

    in_threads(
        [
            partial(measure, given, first)
            for given in by_regression
            for first in range(0, len(halves), 2)
        ]
    )
    return found


def _contribution(
    train: _Half, model: Conditional, screen: Screen, test: Design, group: Columns
) -> Float[np.ndarray, " rows"]:
    """At the rows of `test`: the kernel's if it needs the group, or else the best effects'."""
    rest = without(train.chosen, *group)
    if rest != train.chosen and train.search.pays(train.chosen, rest):
        return _by_kernel(train, test, group)
    nominees = [each for one in group for each in screen.singly(train.design.columns((one,)))]
    nominees, total = ranked(nominees, _EFFECTS * len(group), _EFFECTS), np.zeros(len(test.X))
    for log_p, _, effect in nominees:
        slopes = model.alpha @ effect.terms(train.design)
        # Its share of the level over its p-value stands in for an effect's posterior chance.
        weight = np.exp(nominees[0].log_p - log_p) / max(np.linalg.norm(slopes), 1e-300)
        total += weight * effect.terms(test) @ slopes
    return total


def _by_kernel(train: _Half, test: Design, group: Columns) -> Float[np.ndarray, " rows"]:
    """The fit, less its mean over the group's values."""
    fit, rows = train.search.scorer[train.chosen], slice(_KERNEL_ROWS)
    A, B = train.design.scaled(fit.scales)[rows], test.scaled(fit.scales)
    labels = train.design.clusters
    same = None if labels is None else labels[rows, None] == labels[rows]
    W, _ = whitening(covariance(unit_gram(A, A), same, fit.variances))
    alpha = W.T @ (W @ train.y[rows]) / np.exp(fit.variances[0])
    own = np.isin(test.owners[test.columns(tuple(fit.scales))], group)
    mean = unit_gram(A[:, own], A[:, own]).mean(0)

    def on_tile(T: np.ndarray) -> np.ndarray:
        return unit_gram(T[:, ~own], A[:, ~own]) * (unit_gram(T[:, own], A[:, own]) - mean) @ alpha

    return np.hstack([on_tile(B[at : at + _KERNEL_ROWS]) for at in range(0, len(B), _KERNEL_ROWS)])


def _covariance(
    model: Conditional, H: Float[np.ndarray, "rows groups"], groups: list[Columns]
) -> tuple[np.ndarray, np.ndarray]:
    """Each column of H is a group's contribution, with variance 1 or 0."""
    of_target, left = adjusted_for_others(model, H, groups)
    products, clusters = of_target * left, model.design.clusters
    centred = products - products.mean(0)
    if clusters is None:
        # Dividing by one less the leverage undoes the fit's shrinking of its own residuals.
        variance = (1 / np.maximum(model.precisions, 1e-3)) @ np.square(centred)
    else:
        labels = np.unique(clusters, return_inverse=True)[1]
        sums = np.array([np.bincount(labels, column) for column in centred.T])
        variance = sums.var(1, ddof=1) * sums.shape[1]
    least = _LEAST_LEFT * np.square(model.precisions) @ np.square(of_target)
    return products.sum(0), np.sqrt(variance + least)
