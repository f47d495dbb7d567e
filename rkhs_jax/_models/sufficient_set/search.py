"""The stepwise search: moves that add or exchange variables, each followed by backward steps."""

import copy
import math
from collections.abc import Callable

import numpy as np

from ..gaussian_process.lengthscales import MAX_STEPS, NOISE_FLOOR
from .criteria import Criteria, Thresholds
from .design import Variables, with_, without
from .effects import LINE, MARGIN, SHORTLIST, Candidate, Effect, ranked
from .evidence import SLACK, Evidence, Scorer
from .screens import MANY, Screen


class Search(Criteria):
    """Each move takes the best set so far, and returns another or the same."""

    def __init__(self, scorer: Scorer, thresholds: Thresholds, keep: Variables) -> None:
        super().__init__(scorer, thresholds, keep)
        self._screened: dict[Variables, dict[Callable, list[Candidate]]] = {}
        self._parents: set[Variables] = set()  # Sets whose subsets have been started from them.

    def first_set(self) -> Variables:
        """By forward steps alone."""
        best = self._add_lines(self._add_singly(self.keep))
        return best if best != self.keep else self._add_singly(self._add_jointly(best))

    def run(self, start: Variables) -> Variables:
        visited = {best := self._pruned(start)}
        quick = self._add_singly, self._add_lines
        slow = self._add_jointly, self._swap, self._by_likelihood  # For when the quick ones stall.
        for _ in range(MAX_STEPS):
            for move in quick + slow:
                found = move(best)
                if found == best:
                    continue
                if (found := self._pruned(found)) not in visited:
                    visited.add(best := found)
                    break
                if set(best) < set(found):  # The moves go in a circle, and this set lacks nothing.
                    return found
            else:
                break
        return best

    def candidates(self, best: Variables) -> list[Candidate]:
        """All that the screens have shortlisted against this set."""
        return [each for some in self._screened.get(best, {}).values() for each in some]

    def _add_singly(self, best: Variables) -> Variables:
        while (more := self._add_significant(best, Screen.singly)) != best:
            best = more
        return best

    def _add_jointly(self, best: Variables) -> Variables:
        return self._add_significant(best, Screen.jointly)

    def _add_significant(self, best: Variables, shortlist: Callable) -> Variables:
        """Add the variables of the significant effects that this method of `Screen` finds."""
        if len(best) == self.design.count:
            return best
        model, level = copy.copy(self.model(best)), self.log_level(len(best) + 1)
        known = self._screened.setdefault(best, {})
        if shortlist not in known:
            screen = model.screen()
            related = screen.related() if shortlist is Screen.singly else []
            tested = [each._replace(log_p=model.test(each).log_p) for each in related]
            known[shortlist] = shortlist(screen) + tested
        close = [c for c in ranked(known[shortlist], 2 * SHORTLIST) if c.log_p < level + MARGIN]
        effects = [each.effect for each in model.add_significant(close, level)]
        more = with_(best, *self.design.variables(*effects))
        if more != best:
            self.scorer.fit([more], self._start(best, effects), again=True)
        return more

    def _start(self, best: Variables, effects: list[Effect]) -> Evidence:
        """A high degree starts at a short lengthscale, since a fast wave is a second optimum."""
        fit, scales = self.scorer[best], dict[int, float]()
        for effect in reversed(effects):
            scale = math.log(effect.shape.highest / 4)
            scale = min(scale, fit.new_scale) if fit.scales and scale <= 0 else scale
            scales |= dict.fromkeys(self.design.variables(effect), scale)
        variances = fit.variances - [2 * (not best), 0, 0, 0]
        return Evidence(np.inf, scales | fit.scales, variances, fit.residuals)

    def _add_lines(self, best: Variables) -> Variables:
        """Add many small linear effects at once, if they are significant beside the kernel too."""
        thresholds = self.thresholds.share(0.8 if self.thresholds.fdr else 0.3)
        more = with_(best, *self._forward_least_squares(thresholds))
        if more == best:
            return best
        lines = Effect(tuple(self.design.columns(*without(more, *best))), LINE)
        kept = len(self.keep)
        threshold = thresholds.total(len(more) - kept) - thresholds.total(len(best) - kept)
        by_chance = len(lines.columns) - (len(more) - len(best))  # From a category's levels.
        gain = self.model(best).test(Candidate(0, 0, lines)).deviance - by_chance
        return more if gain > threshold / 2 else best

    def _forward_least_squares(self, thresholds: Thresholds) -> Variables:
        """The set on the path of forward selection with the least penalised deviance."""
        X, y, n, forced = self.design.X, self.y, len(self.y), self.design.columns(*self.keep)
        left, basis = np.full(X.shape[1], float(n)), np.zeros((n, 0))
        path, deviance, best = self.keep, 0.0, (np.inf if self.keep else 0.0, self.keep)
        for step in range(min(X.shape[1], n // 4 + len(forced), n - 3)):
            gains = np.square(y @ X) / np.maximum(left, 1e-6 * n)
            column = forced[step] if step < len(forced) else gains.argmax()
            direction = X[:, column] - basis @ (X[:, column] @ basis)
            direction /= max(np.linalg.norm(direction), 1e-3)
            basis, left = np.c_[basis, direction], left - np.square(direction @ X)
            before, y = y @ y + n * NOISE_FLOOR, y - direction * (direction @ y)
            # Counting the degrees of freedom that are left makes each step's gain nearly χ².
            deviance += (n - step - 2.5) * np.log((y @ y + n * NOISE_FLOOR) / before)
            path = with_(path, int(self.design.owners[column]))
            penalised = deviance + thresholds.total(step + 1 - len(forced))
            best = min(best, (penalised, path))
            if penalised > best[0] + 10 * thresholds.at(1):
                break
        return best[1]

    def _by_likelihood(self, best: Variables) -> Variables:
        """Fit the best candidates all together, and let their lengthscales suggest a set."""
        if len(best) == self.design.count:
            return best
        design, candidates, fit = self.design, self.candidates(best), self.scorer[best]
        wide = best
        for new, most in (1, SHORTLIST), (2, 2), (3, 1):
            own = [c for c in candidates if len(design.variables(c.effect) - set(best)) == new]
            wide = with_(wide, *design.variables(*(each.effect for each in ranked(own, most, 1))))
        if best:
            columns = self.model(best).screen().by_kernel(design.scaled(fit.scales))
            wide = with_(wide, *design.owners[columns])
        self.scorer.fit([wide], fit, roughly=True)
        return self._nested(wide, best)

    def _nested(self, wide: Variables, base: Variables) -> Variables:
        """The best set from adding the variables of `wide` to `base`, the most relevant first."""
        fit, best = self.scorer[wide], base
        order = fit.by_relevance(without(wide, *base))
        nested = [with_(base, *order[:size]) for size in range(1, len(order) + 1)]
        for first in range(0, len(nested), 2):
            # No subset fits much better than `wide`, so past some size the penalty is too large.
            rival = self.penalised_deviance(best)
            limit = rival - fit.deviance + SLACK
            sets = [each for each in nested[first : first + 2] if self.penalty(each) < limit]
            self.scorer.fit(sets, fit._replace(deviance=rival))
            if sets and base not in self._parents:
                self._parents.add(base)
                self.scorer.fit([base], self.scorer[sets[0]], again=True)
            best = min([best, *sets], key=self.penalised_deviance)
        return best if best == base or self.fits_better(best, base) else base

    def _swap(self, best: Variables) -> Variables:
        """The best exchange of a variable for one like it."""
        gains = {with_(without(best, a), b): gain for (a, b), gain in self.swaps(best).items()}
        return max([best, *gains], key=lambda each: gains.get(each, 0))

    def _pruned(self, best: Variables) -> Variables:
        """Backward elimination. A large set is not ranked again after every drop."""
        while True:
            before, drops = best, {each: without(best, each) for each in without(best, *self.keep)}
            self.scorer.fit(drops.values(), self.scorer[best], again=best not in self._parents)
            self._parents.add(best)
            for each in sorted(drops, key=lambda each: self.scorer[drops[each]].deviance):
                if not self._is_needed(best, each) and len(best := without(best, each)) < MANY:
                    break
            if best == before:
                return best

    def _is_needed(self, best: Variables, variable: int) -> bool:
        rest, level = without(best, variable), self.log_level(len(best))
        self.scorer.fit([rest], self.scorer[best])
        if self.fits_better(best, rest):
            return True
        # In a large set, an effect that held against still more columns need not be tested again.
        for (given, tested), test in self.tests.items() if len(rest) >= MANY else ():
            holds = tested == variable and test.log_p < level and set(rest) <= set(given)
            if holds and self.design.variables(test.candidate.effect) <= set(best):
                return True
        return self.test(rest, variable).log_p < level
