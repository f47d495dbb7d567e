"""Compile the predictor's programs on a spare core, while the columns are still being chosen."""

import threading

import numpy as np

from ..._core.precision import computing_in
from ..._tables.table import Table
from .expansion import Expansion
from .learning import Learner
from .validation import LEARNING_ROWS


def compile_ahead(table: Table, dtype: str) -> None:
    """Any ten or so columns have the same padded shapes, so the first stands in for the chosen."""

    def work() -> None:
        sample = table.on_rows(np.arange(min(len(table.y), LEARNING_ROWS)))
        with computing_in(dtype):
            learner = Learner(sample.keeping(np.arange(len(table.variables)) == 0))
            rows, theta = np.arange(min(len(sample.y), learner.size)), np.zeros(learner.prior.size)
            learner.cost([rows])(theta)
            kernel, noise = learner.kernel(theta)
            fit = learner.fit(kernel, noise, rows, rows >= 0)
            if len(rows) == len(table.y):
                Expansion(kernel, *fit[:3])(fit.centres[:1])

    threading.Thread(target=work).start()
