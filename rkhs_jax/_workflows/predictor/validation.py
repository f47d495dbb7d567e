"""Learn the kernel again without some rows, to see how much of it is chance.

That tells how far to trust the differences between variables, and by how much leave-one-out
errors flatter a kernel that has seen every row.
"""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import softmax

from ..._core.threads import in_threads, one_blas_thread
from ..._models.gaussian_process.observations import Normal
from ..._tables.outcomes import AMOUNTS
from ..._tables.table import Table
from .data import Dataset, Hyperparameters
from .learning import Blocks, Learned, Learner, random_blocks
from .rows import TESTED_AMONG

_TRUSTS = np.array([0, 0.35, 0.7, 1])  # With rows to spare, the first two seldom win.
_CAUTION = 10  # With as many variables as rows, full trust must gain this in log likelihood.

Attempt = tuple[Learner, Learned] | None  # None where there is nothing to learn from.
Support = Bool[np.ndarray, " variables"]


class Validation:
    """One kernel from all the rows of a shuffled table, and one without each of the tests.

    A long table has only the first, which then serves for the tests too.
    """

    def __init__(
        self,
        table: Table,
        tests: Bool[np.ndarray, "tests n"],
        support: Support,
        supports_without: Sequence[Support],
    ) -> None:
        """`supports_without` has the variables to use without each of the tests."""
        y, rows = (table.y - table.y.mean()) / (table.y.std() or 1), np.arange(len(table.y))
        self.table, self.data = table, Dataset.of(table, y[:, None], is_padded=False)
        self._is_long = table.units > TESTED_AMONG and not table.is_short
        self.tests = tests & (rows < TESTED_AMONG)
        self.tested, every = np.nonzero(self.tests)[1], np.ones(len(y), bool)
        if self._is_long:
            final = self._learn([support], [every])[0]
            self.retrained = [final] * len(tests)
        elif support.any() and not tests.all() and np.array_equal(supports_without, [support]):
            final, *self.retrained = self._forked(support, ~tests[0])
        else:
            final, *self.retrained = self._learn([support, *supports_without], [every, *~tests])
        self.final: Attempt = final
        self._known = [every] * len(tests) if self._is_long else list(~tests)
        # A subject's other rows may judge the kernel, but they would flatter its error.
        self._apart = table.dependence.clusters is not None

    @property
    def trust(self) -> float:
        """The share of each variable's own parameters to keep, beside the shared ones."""
        return 1 if self._is_long else self._tested[0]

    @property
    def errors(self) -> Float[np.ndarray, " tested"]:
        """Of the tested rows, under kernels that did not see them."""
        return self._tested[1]

    @property
    def hyperparameters(self) -> Hyperparameters:
        assert self.final is not None
        return self.final[0].hyperparameters(self.final[1].at(self.trust))

    def error_ratio(self) -> float:
        """The error on unseen rows, over that on seen ones, if it is more.

        It is that of absolute errors, or one hard row could decide it.
        """
        if self._is_long:
            return 1
        seen = self.data.losses(self.tested, self._seen)
        return max(1, float(np.sqrt(self.errors).mean() / max(np.sqrt(seen).mean(), 1e-30)))

    def dispersion_left(self) -> float:
        """Pearson's dispersion about the tested rows' held-out means, over that about one mean."""
        seen, f = self.data.observations(self.tested), self._left_out(self.retrained, self.trust)
        slopes = (seen.derivatives(eta) for eta in (f.mean + f.variance / 2, 0 * f.mean))
        left, whole = (np.square(slope).sum() / bend.sum() for slope, bend in slopes)
        return float(min(left / whole, 1))

    def optimism(self, pulls: Float[np.ndarray, "n k"]) -> Float[np.ndarray, "n k"]:
        """How far each row's latent mean leans toward its target, by the kernel's having seen it.

        The tested rows show it. The others' is taken to be in proportion to their `pulls`, which
        are the slopes of their log likelihoods.
        """
        if self._is_long:
            return 0 * pulls
        seen = self._seen.mean
        lean = seen - self._left_out(self.retrained, self.trust).mean
        causes = np.stack([each - each.mean(0) for each in (pulls[self.tested], seen)], 2)
        optimism = max(np.linalg.lstsq(causes.reshape(-1, 2), lean.ravel())[0][0], 0) * pulls
        # Where the classes lie far apart, the pulls differ by orders of magnitude.
        optimism = np.clip(optimism, -abs(lean).max(), abs(lean).max())
        if self.tests.any(0).mean() > 0.5:
            optimism[self.tested] = lean
        return optimism

    def errors_with_all_variables(self) -> Float[np.ndarray, " tested"]:
        every = np.ones((len(self.tests), len(self.table.variables)), bool)
        return self._at_best_trust(self._learn(list(every), self._known))[1]

    @cached_property
    def _blocks(self) -> Blocks:
        rows, final = np.arange(len(self.table.y))[:TESTED_AMONG], self.final
        return final[0].neighbours(final[1].full, rows) if final else random_blocks(rows)

    @cached_property
    def _tested(self) -> tuple[float, Float[np.ndarray, " tested"]]:
        return self._at_best_trust(self.retrained)

    @cached_property
    def _seen(self) -> Normal:
        return self._left_out([self.final] * len(self.tests), self.trust)

    def _learn(self, supports: list[Support], rows: list[np.ndarray]) -> list[Attempt]:
        def learn(support: Support, known: np.ndarray) -> Attempt:
            if not (support.any() and known.any()):
                return None
            return (learner := Learner(self.table.keeping(support), known)), learner.learn()

        with one_blas_thread():
            return in_threads([partial(learn, *job) for job in zip(supports, rows, strict=True)])

    def _forked(self, support: Support, known: np.ndarray) -> list[Attempt]:
        """With all the rows and with the known ones. The tested rows join for the last round."""
        learner = Learner(self.table.keeping(support), known | True)
        with one_blas_thread():
            begun = learner.begun(some := np.flatnonzero(known))
            ends = in_threads(
                [partial(learner.finished, begun, rows) for rows in (learner.rows, some)]
            )
        return [(learner, learned) for learned in ends]

    def _left_out(self, attempts: list[Attempt], trust: float, apart: bool = True) -> Normal:
        """Of the tested rows, from one attempt for each test."""

        def of_test(attempt: Attempt, test: np.ndarray) -> np.ndarray:
            if attempt is None:
                return np.zeros((2, test.sum(), self.data.family._width))
            return attempt[0].left_out(
                attempt[1].at(trust), self._blocks, test, apart and self._apart
            )

        with one_blas_thread():
            jobs = [partial(of_test, *job) for job in zip(attempts, self.tests, strict=True)]
            return Normal(*np.concatenate(in_threads(jobs), 1))

    def _at_best_trust(self, attempts: list[Attempt]) -> tuple[float, Float[np.ndarray, " tested"]]:
        """Each trust counts by its likelihood, and less the more variables each row has."""
        table, trusts = self.table, _TRUSTS if self.table.is_short else _TRUSTS[2 + self._is_long :]
        jobs = [partial(self._left_out, attempts, trust, False) for trust in trusts]
        errors = np.array([self.data.losses(self.tested, f) for f in in_threads(jobs)])
        misfits = errors.mean(1)  # To become minus the log likelihood of a row, less a constant.
        if table.outcome is None:
            misfits = np.log(misfits + 1e-30) / 2
        elif not table.outcome.classes:
            misfits = misfits / 2 / max(table.outcome.family not in AMOUNTS, np.nanmin(misfits))
        costs = np.nan_to_num(misfits, nan=np.inf) * len(self.tested)
        costs += _CAUTION * trusts * len(table.variables) / len(table.y)
        weights = softmax(-np.minimum(costs, 1e300))
        trust = float(weights @ trusts)
        if self._apart:
            return trust, self.data.losses(self.tested, self._left_out(attempts, trust))
        return trust, weights @ np.nan_to_num(errors)
