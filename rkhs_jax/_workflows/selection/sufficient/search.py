"""The search over sets of columns, on a table short enough for exact kernel matrices."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from . import screens
from .evidence import Evidence, Scorer
from .linear import forward_set
from .prices import Prices
from .scores import Columns, standardised

_ROUNDS = 20  # A guard: a search seldom takes more than five.
_SLACK = 4  # In deviance, for a fit that stopped short of its optimum.
_ALL_AT_ONCE = 128  # Columns. Among more, a kernel on all of them sees nothing.
_TAILS = 3  # How fast the price rises with kurtosis; it keeps the level on heavy-tailed noise.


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
        self._runners_up: list[int] = []

    def cost(self, variables: Columns) -> float:
        return self.scorer[variables].deviance + self._price(len(variables))

    def _price(self, size: int) -> float:
        return self.prices.total(size - len(self.keep))

    def _cheapest(self, sets: list[Columns], start: Evidence | None = None) -> Columns:
        self.scorer.fit(sets, start)
        return min(sets, key=self.cost)

    def run(self) -> Columns:
        best = self._climb()
        if not self.prices.fdr:
            return best
        # If straight lines do as well as the kernel, their tests are the more powerful. They
        # then get most of the level, and the kernel looks for what they have missed.
        level = self.prices.level
        lines, deviance = forward_set(
            self.scores, self.keep, self.prices._replace(level=0.8 * level)
        )
        if (
            lines == self.keep
            or deviance > self.scorer[lines].deviance
            or deviance + self._price(len(lines)) > self.cost(best)
        ):
            return best
        return Search(self.scorer, self.prices._replace(level=0.2 * level), lines)._climb()

    def _climb(self) -> Columns:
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
        units, residuals = self.scores.units, fit.residuals
        found = screens.screen(self.scores.quantiles, units, residuals)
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
            columns += top(screens.given(scorer.scaled(fit), units, residuals), 3)
            V = units[:, ~outside] * residuals[:, None].astype(np.float32)
            products = np.square(V.T @ units) / (np.square(V).T @ np.square(units) + 1e-9)
            columns += top(products.max(0), 2)
        return [*alone, *owners[columns]]

    def _linear(self, best: Columns) -> Columns:
        found, _ = forward_set(self.scores, self.keep, self.prices)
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
        if not best or len(self.scores.owners) > _ALL_AT_ONCE:
            return best
        scorer, every = self.scorer, with_(range(self.scores.count))
        faint = dict.fromkeys(every, -np.log(len(every)) / 2 - 0.5)
        scorer.fit([every], scorer[best]._replace(scales=faint | scorer[best].scales), again=True)
        scales = scorer[every].scales
        wide = with_(best, *sorted(set(every) - set(best), key=lambda each: -scales[each])[:8])
        scorer.fit([wide], scorer[every], again=True)
        return self._narrowed(wide, best)

    def _drops(self, variables: Columns) -> dict[int, Columns]:
        drops = {each: without(variables, each) for each in variables if each not in self.keep}
        self.scorer.fit(drops.values(), self.scorer[variables])
        return drops

    def _pruned(self, best: Columns) -> Columns:
        while (smaller := self._cheapest([best, *self._drops(best).values()])) != best:
            best = smaller
        return best

    def _robust(self, best: Columns) -> Columns:
        """Drop columns whose gain may be an accident of a few extreme rows."""
        while frail := [each for each in self._drops(best).values() if self._is_frail(best, each)]:
            best = min(frail, key=self.cost)
        return best

    def _is_frail(self, larger: Columns, smaller: Columns) -> bool:
        whole, less = self.scorer[larger], self.scorer[smaller]
        # The χ² price assumes normal noise. With long tails, chance gains are larger.
        excess = np.clip(np.mean(standardised(less.residuals) ** 4) - 4, 0, 10)
        price = self._price(len(larger)) - self._price(len(smaller))
        surcharge = price * _TAILS * excess / len(less.residuals) ** 0.5
        if less.deviance - whole.deviance < price + surcharge:
            return True
        # A likelihood also gains by widening its variance on the right rows, so the errors must
        # fall too, and not on two rows alone. With clusters they need not: a row's own cluster
        # predicts it.
        gains = np.sort(less.residuals**2 - whole.residuals**2)[:-2]
        fall = gains.sum() / np.mean(less.residuals**2)
        return self.scores.clusters is None and fall < min(surcharge, price / 2)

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
