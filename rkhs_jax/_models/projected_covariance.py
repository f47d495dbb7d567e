"""The projected covariance measure (Lundborg, Kim, Shah and Samworth 2024).

One half of the rows estimates h(x), what a group of columns adds to the target's mean. On the
other, h and the target are each regressed on the other columns. If the group does not matter, the
products of the two residuals have mean zero, provided that either regression is good.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from jaxtyping import Float

from .._core.dependence import Dependence
from .._core.threads import in_threads
from .gaussian_process.lengthscales import MAX_STEPS, unit_gram, whitener
from .sufficient_set.conditional import KERNEL_ROWS, Conditional
from .sufficient_set.criteria import Thresholds
from .sufficient_set.design import Design, Indices, Variables, standardised, with_, without
from .sufficient_set.effects import TESTED, ranked
from .sufficient_set.screens import TILE, Screen
from .sufficient_set.selector import Target, searched

_SEARCH_LEVEL = 0.2  # An idle column in a regression costs little, and a missing one biases it.
_LEAST_LEFT = 0.005  # Of the variance of h. Where less is left, that is the regression's own error.
_STRETCH = 4  # Times. Once the drift is taken out, only neighbours' products are correlated.

ByGroup = Float[np.ndarray, "n groups"]


class _Half:
    """Some rows, with the variables that a search on them chooses."""

    def __init__(self, design: Design, y: Target, rows: Indices | slice, keep: Variables) -> None:
        self.design, self.y = design.on_rows(rows), standardised(y[rows])
        thresholds = Thresholds(_SEARCH_LEVEL, design.count - len(keep), fdr=False)
        self.search, self.chosen = searched(self.design, [self.y], thresholds, keep, rescales=False)


def covariances(
    design: Design, y: Target, groups: Sequence[Variables], halves: list[Indices], keep: Variables
) -> Float[np.ndarray, "2 halves groups"]:
    """The sum of the residuals' products on each half for each group, and its standard error.

    Args:
        halves: Row numbers, in which the two halves of each split come one after the other.
        keep: Variables that every regression has.
    """
    jobs = [partial(_Half, design, y, rows, keep) for rows in (slice(None), *halves)]
    whole, *parts = in_threads(jobs)
    relevant = with_(whole.chosen, *(each for part in parts for each in part.chosen))

    # Most groups share one regression. A relevant one is replaced by the columns that predict it.
    by_regression: dict[Variables, list[int]] = {}
    for index, group in enumerate(groups):
        given = without(relevant, *group)
        given = given if given == relevant else with_(given, *design.predictors_of(group))
        by_regression.setdefault(given, []).append(index)
    scorer, found = whole.search.scorer, np.zeros((2, len(halves), len(groups)))
    scorer.fit([relevant], scorer[whole.chosen])
    scorer.fit(by_regression, scorer[relevant])

    def measure(given: Variables, first: int) -> None:
        pair = parts[first : first + 2]
        models = [Conditional(half.design, half.y, scorer[given]) for half in pair]
        indices, step = by_regression[given], max(TILE // len(y), 1)
        for train, test in (0, 1), (1, 0):
            model = models[train]
            h = partial(_contribution, pair[train], model, model.screen(), pair[test].design)
            for some in (indices[at : at + step] for at in range(0, len(indices), step)):
                own = [groups[index] for index in some]
                H = standardised(np.column_stack([h(group) for group in own]))
                found[:, first + test, some] = _covariance(models[test], H, own)

    firsts = range(0, len(halves), 2)
    in_threads([partial(measure, given, first) for given in by_regression for first in firsts])
    return found


def _contribution(
    train: _Half, model: Conditional, screen: Screen, test: Design, group: Variables
) -> Target:
    """h at the rows of `test`: from the Gaussian process, if that needs the group.

    Otherwise it is the mean of the group's best polynomial effects, each weighted by its share of
    the level over its p-value, which is roughly its posterior probability.
    """
    rest = without(train.chosen, *group)
    if rest != train.chosen and train.search.fits_better(train.chosen, rest):
        return _by_kernel(train, test, group)
    candidates = [each for variable in group for each in screen.singly(variable)]
    best, total = ranked(candidates, TESTED * len(group), TESTED), np.zeros(len(test.X))
    for log_p, _, effect in best:
        slopes = model.alpha @ train.design.terms(effect)
        weight = np.exp(best[0].log_p - log_p) / max(np.linalg.norm(slopes), 1e-300)
        total += weight * test.terms(effect) @ slopes
    return total


def _by_kernel(train: _Half, test: Design, group: Variables) -> Target:
    """The posterior mean, less its average over the group's values."""
    fit, rows = train.search.scorer[train.chosen], slice(KERNEL_ROWS)
    A, B = train.design.scaled(fit.scales)[rows], test.scaled(fit.scales)
    W, _ = whitener(unit_gram(A, A), train.design.dependence.on_rows(rows), fit.variances)
    alpha = W.T @ (W @ train.y[rows]) / np.exp(fit.variances[0])
    own = np.isin(test.owners[test.columns(*fit.scales)], group)
    mean = unit_gram(A[:, own], A[:, own]).mean(0)

    def on_tile(T: np.ndarray) -> np.ndarray:
        return unit_gram(T[:, ~own], A[:, ~own]) * (unit_gram(T[:, own], A[:, own]) - mean) @ alpha

    return np.hstack([on_tile(B[at : at + KERNEL_ROWS]) for at in range(0, len(B), KERNEL_ROWS)])


def sandwich_units(dependence: Dependence) -> Indices:
    """Labels for the rows whose products are summed before they count as independent."""
    return dependence.subjects_first.units // (_STRETCH if dependence.clusters is None else 1)


def _covariance(model: Conditional, H: ByGroup, groups: list[Variables]) -> tuple[np.ndarray, ...]:
    """Each column of H is a group's h, with variance 1 or 0. The error is a sandwich estimate."""
    of_target, of_h = _residuals(model, H, groups)
    products, dependence = of_target * of_h, model.design.dependence
    centred = products - products.mean(0)
    if not dependence:
        # Dividing by one less the leverage undoes the fit's shrinking of its own residuals.
        variance = (1 / np.maximum(model.precisions, 1e-3)) @ np.square(centred)
    else:
        labels = sandwich_units(dependence)
        sums = np.array([np.bincount(labels, column) for column in centred.T])
        variance = sums.var(1, ddof=1) * sums.shape[1]
    least = _LEAST_LEFT * np.square(model.precisions) @ np.square(of_target)
    return products.sum(0), np.sqrt(variance + least)


def _residuals(model: Conditional, H: ByGroup, groups: list[Variables]) -> tuple[ByGroup, ByGroup]:
    """For each group, the residuals of the target and of its h, on the same regressors.

    Those are the model's, and the polynomials in other columns that forward selection finds to
    predict h. Without them, an effect too weak for the model could be credited to the group.
    """
    design, n = model.design, len(H)
    P = design.low_polynomials()
    terms, owners = model.unit_residuals(P.reshape(-1, n).T), np.tile(design.owners, len(P))
    terms /= np.where((left := np.linalg.norm(terms, axis=0)) > 1e-4, left, np.inf)
    allowed = np.array([~np.isin(owners, group) for group in groups])
    H, Y = model.unexplained(model.whiten(H)).T, np.tile(model.residuals, (len(groups), 1))

    active, taken = np.arange(len(groups)), np.zeros((len(groups), 0, n))
    for _ in range(min(design.max_terms, MAX_STEPS)):
        gains = np.square(H[active] @ terms) * allowed[active]
        # About what the best of so many unrelated terms would gain.
        goes_on = n * gains.max(1) > 2 * np.log(len(owners) + 1) * np.square(H[active]).sum(1)
        active, taken, new = active[goes_on], taken[goes_on], terms.T[gains.argmax(1)[goes_on]]
        if not len(active):
            break
        new -= np.einsum("gk,gkn->gn", np.einsum("gkn,gn->gk", taken, new), taken)
        new /= np.maximum(np.linalg.norm(new, axis=1, keepdims=True), 1e-12)
        taken = np.concatenate([taken, new[:, None]], 1)
        for residuals in H, Y:
            residuals[active] -= new * (new * residuals[active]).sum(1, keepdims=True)
    return model.whiten(Y.T, transposed=True), model.whiten(H.T, transposed=True)
