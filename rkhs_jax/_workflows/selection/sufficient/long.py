"""The search on a long table.

A sample of the rows gives the strong columns and their scales. From there every row counts: the
screens nominate terms for what is left, and each column must pay its price on the whole table.
"""

import itertools
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ...._models.gaussian_process.likelihood import Likelihood
from ...threads import in_threads
from . import screens
from .evidence import Scorer
from .prices import Prices
from .scores import Columns, Scores
from .search import Finding, Search, with_, without
from .terms import CENTRES, Sums, Term, regressed_on

_ROUNDS, _NOMINEES = 6, 20  # They bound the work; a search settles in two or three rounds.
_FAMILIES = 3  # Single columns, pairs and triples, which share the level.
_REFINEMENT = 10.0  # The price of a term whose columns are all in already.


class _Candidate(NamedTuple):
    cost: float
    deviance: float
    variables: Columns
    kernel: Columns  # Those of them that are in the kernel.
    terms: list[Term]
    ridge: float
    near_misses: dict[int, float]


class LongSearch:
    def __init__(self, scores: Scores, sample: Scores, prices: Prices, keep: Columns) -> None:
        # The sample and the screens each get half of the level.
        self.scores, self.keep = scores, keep
        self.prices = prices._replace(level=prices.level / 2)
        self.on_sample = Search(Scorer(sample), self.prices, keep)
        self.inflation: dict[Term, float] = {}  # Of each nominated term's χ², by uneven noise.
        self._sums: dict[Columns, Sums] = {}

    def run(self) -> Finding:
        best = self._fit(self.on_sample.run())
        for _ in range(_ROUNDS):
            self._nominate(best)
            before, best = best, self._fit(best.kernel)
            if best.variables != best.kernel:
                best = min(best, self._fit(best.variables), key=lambda model: model.cost)
            if best.variables == before.variables:
                break
        out: Columns = ()
        while True:
            drops, swaps = self._drops(best, out), self._swaps(best, out)
            best = self._fit(best.kernel, out)
            rivals = [(model, old) for old, model in drops.items()]
            rivals += [(model, old) for (old, _), model in swaps.items()]
            rivals = [rival for rival in rivals if rival[1] not in self.keep]
            rival, old = min(rivals, key=lambda rival: rival[0].cost, default=(best, 0))
            if rival.cost >= best.cost:
                break
            best, out = rival, with_(out, old)
        evidence = {each: (model.deviance - best.deviance) / 2 for each, model in drops.items()}
        stand_ins = {each: [] for each in evidence}
        for (old, new), model in swaps.items():
            if new in model.variables and model.cost < best.cost + self.prices.of(1):
                stand_ins[old].append(new)
        return Finding(evidence, stand_ins, best.near_misses)

    def _drops(self, best: _Candidate, out: Columns) -> dict[int, _Candidate]:
        kernels = {v: without(best.kernel, v) for v in best.variables}
        in_threads([partial(self._summed, kernel) for kernel in set(kernels.values())])
        return {v: self._fit(kernel, with_(out, v)) for v, kernel in kernels.items()}

    def _swaps(self, best: _Candidate, out: Columns) -> dict[tuple[int, int], _Candidate]:
        swaps = {}
        for old in set(best.variables) - set(self.keep):
            for new in self.scores.alike(old, with_(best.variables, *out)):
                kernel = with_(without(best.kernel, old), *[new] * (old in best.kernel))
                was, now = (int(self.scores.columns((each,))[0]) for each in (old, new))
                for term in best.terms:
                    twin = Term(with_(now if c == was else c for c in term.columns), term.wave)
                    self.inflation.setdefault(twin, self.inflation[term])
                swaps[old, new] = self._fit(kernel, with_(out, old))
        return swaps

    def _summed(self, kernel: Columns) -> Sums:
        if kernel not in self._sums or self._sums[kernel].terms != list(self.inflation):
            scorer = self.on_sample.scorer
            scaled, centres = (scorer.scaled(scorer[kernel], s) for s in (self.scores, None))
            self._sums[kernel] = Sums(self.scores, scaled, centres[:CENTRES], list(self.inflation))
        return self._sums[kernel]

    def _fit(self, kernel: Columns, out: Columns = ()) -> _Candidate:
        """This kernel, with the nominated terms that pay their price and use no variable `out`."""
        sums = self._summed(kernel)
        first = self._forward(sums, kernel, out, sums.best_ridge([]))
        ridge = sums.best_ridge([sums.terms.index(term) for term in first.terms])
        return min(first, self._forward(sums, kernel, out, ridge), key=lambda model: model.cost)

    def _forward(self, sums: Sums, kernel: Columns, out: Columns, ridge: float) -> _Candidate:
        n, (left, log_det) = len(self.scores.y), sums.beyond_kernel(ridge)
        owners = [set(self.scores.owners[list(term.columns)].tolist()) for term in sums.terms]
        allowed = np.array([each.isdisjoint(out) for each in owners], bool)
        inflation = np.array([self.inflation[term] for term in sums.terms])
        inside, chosen, paid = set(kernel), [], self.prices.total(len(set(kernel) - set(self.keep)))
        while True:
            spread = np.diag(left)[:-2]
            explained = left[:-2, -1] ** 2 / np.maximum(spread, 1e-6 * n) / left[-1, -1]
            gains = -n * np.log1p(-np.minimum(explained, 1 - 1e-12)) * allowed
            prices = inflation * [
                _REFINEMENT if each <= inside else self._price(term, len(inside) + 1)
                for term, each in zip(sums.terms, owners, strict=True)
            ]
            # Columns that are in go first, or a column like them could take their leftovers.
            margins = gains - prices
            refines = np.array([each <= inside for each in owners], bool) & (margins > 0)
            if not (margins > 0).any():
                break
            index = int(np.argmax(np.where(refines | ~refines.any(), margins, -1)))
            left, inside, paid = (
                regressed_on(left, index),
                inside | owners[index],
                paid + prices[index],
            )
            chosen.append(sums.terms[index])
        near = (i for i in np.argsort(gains) if margins[i] > -4 and gains[i] > 0)
        near_misses = {each: float(gains[i] / 2) for i in near for each in owners[i] - inside}
        deviance = float(Likelihood(n, left[-1, -1], np.asarray(log_det)).deviance())
        return _Candidate(
            deviance + paid, deviance, with_(inside), kernel, chosen, ridge, near_misses
        )

    def _price(self, term: Term, rank: int) -> float:
        width, size = len(self.scores.owners), len(term.columns)
        # Waves share their family's level as 1 / wave², the slowest getting most.
        within = 3 * max(term.wave, 1) ** 2 if size == 1 else 1
        return self.prices.of(rank, _FAMILIES * within * math.comb(width, size))

    def _nominate(self, best: _Candidate) -> None:
        scores, sums = self.scores, self._summed(best.kernel)
        r = sums.residuals([sums.terms.index(term) for term in best.terms], best.ridge)
        found = screens.screen(scores.quantiles, scores.units, r)

        def top(chi: np.ndarray, count: int) -> np.ndarray:
            order = np.argsort(-chi, kind="stable")[:count]
            return order[chi[order] > 6]

        slow = found.waves / np.arange(1, len(found.waves) + 1)[:, None] ** 0.5
        waves, columns = np.unravel_index(top(slow.ravel(), 2 * _NOMINEES), slow.shape)
        terms = [Term((int(c),), int(k) + 1) for k, c in zip(waves, columns, strict=True)]
        terms += [Term((int(c),)) for c in columns[waves == 0]]
        terms += [Term(with_([c], int(found.partner[c]))) for c in top(found.pair, _NOMINEES)]
        terms += [Term(with_(found.triples[i])) for i in top(found.triple, 3)]
        # Whatever form a newcomer takes, the columns that are in and like it may take it first.
        active = scores.columns(best.variables)
        if len(active):
            likeness = np.abs(scores.units[:, active].T @ scores.units) / len(r)
            nearest = active[likeness.argmax(0)]
            terms += [
                Term(with_(nearest[list(t.columns)]), t.wave)
                for t in terms
                if likeness.max(0)[list(t.columns)].min() > 0.2
            ]
        terms += [Term(with_(pair)) for pair in itertools.combinations(active[:8], 2)]
        self.inflation = {term: self._inflation(term, r) for term in [*best.terms, *terms]}

    def _inflation(self, term: Term, residuals: np.ndarray) -> float:
        """The variance of the term's score, over what independent and even noise would give."""
        values = term.values(self.scores).astype(float)
        values -= values.mean()
        contributions = values * residuals
        if self.scores.clusters is not None:
            contributions = np.bincount(self.scores.clusters, contributions - contributions.mean())
        return max(
            1,
            float(contributions @ contributions / max(residuals.var() * (values @ values), 1e-30)),
        )
