"""The search over sets of columns, on a table short enough for exact kernel matrices."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from . import screens
from .evidence import Evidence, Scorer
from .prices import Prices
from .scores import Columns, standardised

_ROUNDS, _SLACK = 20, 4
_ALL_AT_ONCE = 128


class Finding(NamedTuple):
    """Gains are in log marginal likelihood."""

    evidence: dict[int, float]  # For each chosen variable, what dropping it would lose.
    stand_ins: dict[int, list[int]]
    near_misses: dict[int, float]


def with_(variables: Iterable[int], *others: int) -> Columns:
    return tuple(sorted({*map(int, variables), *map(int, others)}))


def without(variables: Columns, variable: int) -> Columns:
    return tuple(each for each in variables if each != variable)


class Search:
    def __init__(self, scorer: Scorer, prices: Prices, keep: Columns) -> None:
        self.scorer, self.scores, self.prices, self.keep = scorer, scorer.scores, prices, keep
        self._quantiles, self._units = map(
            scorer.padded, (self.scores.quantiles, self.scores.units)
        )
        self._runners_up: list[int] = []

    def cost(self, variables: Columns) -> float:
        return self.scorer[variables].deviance + self._price(len(variables))

    def _price(self, size: int) -> float:
        return self.prices.total(size - len(self.keep))

    def _cheapest(self, sets: list[Columns], start: Evidence | None = None) -> Columns:
        self.scorer.fit(sets, start)
        return min(sets, key=self.cost)

    def run(self) -> Columns:
        best = self.keep
        for _ in range(_ROUNDS):
            # The dearer moves run only once the cheaper ones have stalled.
            for move in self._screened, self._linear, self._swapped, self._from_all:
                if self.cost(found := self._pruned(move(best))) < self.cost(best):
                    best = found
                    break
            else:
                break
        return self._robust(best)

    def _screened(self, best: Columns) -> Columns:
        wide = with_(best, *self._nominees(best))
        return self._narrowed(wide, best)

    def _narrowed(self, wide: Columns, best: Columns) -> Columns:
        """The cheapest of the nested sets that the scales of `wide` suggest, or else `best`."""
        fit = self.scorer[wide]
        order = sorted(set(wide) - set(self.keep), key=lambda each: -fit.scales[each])
        self._runners_up = [each for each in order if each not in best] + self._runners_up
        smallest = max(len(best) - len(self.keep) - 1, 1)
        nested = [with_(self.keep, *order[:size]) for size in range(smallest, len(order) + 1)]
        if best and order:
            nested.insert(0, with_(best, *[each for each in order if each not in best][:1]))
        for first in range(0, len(nested), 2):
            # No subset fits much better than `wide`, so past some size none can pay its price.
            limit = self.cost(best) - fit.deviance + _SLACK
            hopeful = [s for s in nested[first : first + 2] if self._price(len(s)) < limit]
            best = self._cheapest([best, *hopeful], fit)
        return best

    def _nominees(self, best: Columns) -> list[int]:
        scorer, owners, fit = self.scorer, self.scores.owners, self.scorer[best]
        residuals, real = scorer.padded(fit.residuals), np.arange(scorer.rows) < len(fit.residuals)
        found = screens.screen(self._quantiles, self._units, residuals, real)
        outside = ~np.isin(owners, best)

        def top(score: np.ndarray, count: int) -> list[int]:
            return [j for j in np.argsort(-score * outside, kind="stable")[:count] if outside[j]]

        widths = np.bincount(owners)
        sums = np.array([np.bincount(owners, chi) for chi in np.cumsum(found.waves[:4], axis=0)])
        chances = chdtrc(np.arange(1, 5)[:, None] * widths, sums).min(0)
        alone = np.argsort(np.where(np.isin(np.arange(len(widths)), best), 2, chances))[:4]
        pairs = top(found.pair, 4)
        columns = [*pairs, *found.partner[pairs], *found.triples[found.triple.argmax()]]
        if best:
            scaled = scorer.padded(scorer.scaled(fit))
            columns += top(np.asarray(screens.given(scaled, self._units, residuals)), 3)
            V = self._units[:, ~outside] * residuals[:, None].astype(np.float32)
            products = np.square(V.T @ self._units) / (
                np.square(V).T @ np.square(self._units) + 1e-9
            )
            columns += top(products.max(0), 2)
        return [*alone, *owners[columns]]

    def _linear(self, best: Columns) -> Columns:
        """The best set along forward least squares. Many small effects show only together."""
        X, y, owners = standardised(self.scores.X), self.scores.y, self.scores.owners
        n, forced = len(y), list(self.scores.columns(self.keep))
        left, basis, path = np.full(X.shape[1], float(n)), np.zeros((n, 0)), self.keep
        found, least = self.keep, np.inf
        for step in range(min(X.shape[1], n // 4 + len(forced))):
            gains = np.square(y @ X) / np.maximum(left, 1e-6 * n)
            column = forced[step] if step < len(forced) else gains.argmax()
            direction = X[:, column] - basis @ (X[:, column] @ basis)
            direction /= max(np.linalg.norm(direction), 1e-3)
            basis, path = np.c_[basis, direction], with_(path, owners[column])
            left, y = left - np.square(direction @ X), y - direction * (direction @ y)
            if (cost := n * np.log(y @ y) + self._price(len(path))) < least:
                found, least = path, cost
            if cost > least + 10 * self.prices.of(1):
                break
        if set(found) <= set(best):
            return best
        return self._narrowed(with_(best, *found), self._cheapest([best, found]))

    def _swaps(self, best: Columns) -> dict[tuple[int, int], Columns]:
        swaps = {}
        for old in set(best) - set(self.keep):
            fit = self.scorer[best]
            sets = {new: with_(without(best, old), new) for new in self.scores.alike(old, best)}
            start = fit._replace(scales=fit.scales | dict.fromkeys(sets, fit.scales[old]))
            self.scorer.fit(sets.values(), start)
            swaps |= {(old, new): each for new, each in sets.items()}
        return swaps

    def _swapped(self, best: Columns) -> Columns:
        return self._cheapest([best, *self._swaps(best).values()])

    def _from_all(self, best: Columns) -> Columns:
        """Columns that all interact may show only when all are in the kernel together."""
        return best

    def _drops(self, variables: Columns) -> dict[int, Columns]:
        drops = {each: without(variables, each) for each in variables if each not in self.keep}
        self.scorer.fit(drops.values(), self.scorer[variables])
        return drops

    def _pruned(self, best: Columns) -> Columns:
        while (smaller := self._cheapest([best, *self._drops(best).values()])) != best:
            best = smaller
        return best

    def _robust(self, best: Columns) -> Columns:
        """Drop a column whose whole gain in leave-one-out error rests on two rows."""

        def gain(smaller: Columns) -> float:
            losses = self.scorer[smaller].residuals ** 2 - self.scorer[best].residuals ** 2
            return np.sort(losses)[:-2].sum()

        if self.scores.clusters is not None:  # A row's own cluster predicts it, whatever is in.
            return best
        while (drops := self._drops(best)) and gain(weakest := min(drops.values(), key=gain)) < 0:
            best = weakest
        return best

    def finding(self, best: Columns) -> Finding:
        fit, scorer = self.scorer[best], self.scorer
        price = self.prices.of(len(best) - len(self.keep) + 1)
        others = [each for each in dict.fromkeys(self._runners_up) if each not in best][:2]
        scorer.fit([without(best, each) for each in best], fit)
        scorer.fit([with_(best, each) for each in others], fit)

        def lost(variables: Columns) -> float:
            return (scorer[variables].deviance - fit.deviance) / 2

        stand_ins = {each: [] for each in best}
        for (old, new), swapped in self._swaps(best).items():
            if 2 * lost(swapped) < min(price, lost(without(best, old))):
                stand_ins[old].append(new)
        added = (s for s in scorer.seen if len(s) == len(best) + 1 and set(best) < set(s))
        gains = {(set(s) - set(best)).pop(): -lost(s) for s in added}
        near_misses = {each: gain for each, gain in gains.items() if 2 * gain > price / 2}
        return Finding({each: lost(without(best, each)) for each in best}, stand_ins, near_misses)
