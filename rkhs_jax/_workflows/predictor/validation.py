"""Learn the kernel again without some rows, to see how much of it is chance.

That tells how far to trust the differences between variables, and by how much leave-one-out
errors flatter a kernel that has seen every row.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import softmax

from ..._core.threads import in_threads, one_blas_thread
from ..._parts.kernels import Kernel
from ..._tables.table import Table
from .learning import Learned, Learner, dealt
from .rows import folds_to_test

LEARNING_ROWS = 4608  # Twelve blocks. More change a kernel little.
_TESTED_ROWS = 180  # Two kernels are compared on the same rows, so few are needed.
_TRUSTS = np.array([0, 0.35, 0.7, 1])  # With rows to spare, the first two seldom win.
_CAUTION = 10  # With as many variables as rows, full trust must gain this in log likelihood.

Attempt = tuple[Learner, Learned] | None  # None where there is nothing to learn from.


@dataclass(frozen=True)
class Validation:
    """`table` is shuffled, and has the target on the scale that the kernel is learned for."""

    table: Table
    folds: Int[np.ndarray, " n"]

    @property
    def tests(self) -> Bool[np.ndarray, "tested n"]:
        return folds_to_test(self.folds, _TESTED_ROWS if self.table.is_short else _TESTED_ROWS // 3)

    def learn(
        self, chosen: Bool[np.ndarray, " variables"], known: Bool[np.ndarray, " n"]
    ) -> Attempt:
        if not (chosen.any() and known.any()):
            return None
        learner = self.learner(self.table.keeping(chosen))
        return learner, learner.learn(known)

    def learner(self, table: Table) -> Learner:
        return Learner(table)

    def misfits(self, mean_errors: np.ndarray) -> np.ndarray:
        """Minus the log likelihood of a row, less a constant."""
        return np.log(mean_errors + 1e-30) / 2

    def errors(
        self, fits: list[Attempt], blocks: list[np.ndarray], trust: float
    ) -> Float[np.ndarray, " tested"]:
        """Squared, in variances of the target, from one fit for each of `tests`."""
        y = (self.table.y - self.table.y.mean()) / (self.table.y.std() or 1)
        residuals = [
            y[test] if fit is None else fit[0].residuals(fit[1].at(trust), blocks, test)
            for fit, test in zip(fits, self.tests, strict=True)
        ]
        return np.square(np.hstack(residuals))

    def at_best_trust(
        self, fits: list[Attempt], blocks: list[np.ndarray]
    ) -> tuple[float, Float[np.ndarray, " tested"]]:
        trusts = _TRUSTS if self.table.is_short else _TRUSTS[2:]
        errors = np.array(in_threads([partial(self.errors, fits, blocks, t) for t in trusts]))
        tested = errors.shape[1] * self.table.units / len(self.folds)
        # Each trust counts by its likelihood, and less the more variables there are for each row.
        misfits = np.nan_to_num(self.misfits(errors.mean(1)), nan=np.inf) * tested
        costs = misfits + _CAUTION * trusts * len(self.table.variables) / self.table.units
        weights = softmax(-np.minimum(costs, 1e300))
        return float(weights @ trusts), weights @ np.nan_to_num(errors)


@dataclass(frozen=True)
class Validated:
    validation: Validation
    final: Attempt
    fits: list[Attempt]  # One without each of the tests.
    blocks: list[np.ndarray]
    trust: float
    errors: Float[np.ndarray, " tested"]
    optimism: float  # The error on unseen rows, over that on seen ones.

    @property
    def kernel(self) -> tuple[Kernel, float]:
        assert self.final is not None
        return self.final[0].kernel(self.final[1].at(self.trust))

    @property
    def first_kernel(self) -> Kernel:
        """That which has learned nothing from the target."""
        assert self.final is not None
        return self.final[0].prior.start

    def errors_with_all_variables(self) -> Float[np.ndarray, " tested"]:
        validation = self.validation
        every = np.ones(len(validation.table.variables), bool)
        with one_blas_thread():
            fits = in_threads(
                [partial(validation.learn, every, ~test) for test in validation.tests]
            )
            return validation.at_best_trust(fits, self.blocks)[1]


def learn_and_validate(
    validation: Validation,
    chosen: Bool[np.ndarray, " variables"],
    choices: list[Bool[np.ndarray, " variables"]],
) -> Validated:
    """`choices` has the variables that were chosen without each of the tests."""
    rows, tests = np.arange(len(validation.folds)), validation.tests
    jobs = zip([chosen, *choices], [rows >= 0, *~tests], strict=True)
    with one_blas_thread():
        final, *fits = in_threads([partial(validation.learn, *job) for job in jobs])
        blocks = dealt(rows) if final is None else final[0].neighbours(final[1].full, rows)
        trust, unseen = validation.at_best_trust(fits, blocks)
        seen = validation.errors([final] * len(tests), blocks, trust)
    # By absolute errors, or one hard row could decide it.
    optimism = max(1, float(np.sqrt(unseen).mean() / max(np.sqrt(seen).mean(), 1e-30)))
    return Validated(validation, final, fits, blocks, trust, unseen, optimism)
