"""Rows that are not independent: repeated measures of subjects, or a series in time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from . import xp

Mask = Bool[np.ndarray, " n"]


@dataclass(frozen=True, eq=False)
class Dependence:
    """It is false for independent rows.

    Attributes:
        clusters: Rows with one label are of one subject.
        times: In units of the usual step from one time to the next.
    """

    clusters: Int[np.ndarray, " n"] | None = None
    times: Float[np.ndarray, " n"] | None = None

    def __bool__(self) -> bool:
        return self.clusters is not None or self.times is not None

    def on_rows(self, rows: np.ndarray | slice) -> "Dependence":
        return Dependence(*(None if v is None else v[rows] for v in (self.clusters, self.times)))

    @property
    def subjects_first(self) -> "Dependence":
        """Subjects who are followed in time count as subjects alone."""
        return self if self.clusters is None else Dependence(self.clusters)

    @property
    def keys(self) -> Float[np.ndarray, "n 2"]:
        """Each row's label and time, as `random_effects` takes them. One that is absent is 0."""
        parts: Any = (0.0 if part is None else part for part in (self.clusters, self.times))
        return np.column_stack(np.broadcast_arrays(*parts)).astype(float)

    @property
    def terms(self) -> Bool[np.ndarray, " 3"]:
        """Which of the sizes of `random_effects` apply."""
        return np.array([self.clusters is not None, self.times is not None, True])

    @property
    def units(self) -> Int[np.ndarray, " n"]:
        """Labels from 0 for the rows that no split may part: those of a time, or of a subject."""
        values: Any = self.clusters if self.times is None else self.times
        return np.unique(values, return_inverse=True)[1]

    def stretches(self, count: int) -> Int[np.ndarray, " n"]:
        """Labels from 0 for stretches of time, each with as many distinct times."""
        units = self.units
        return units * min(count, units.max() + 1) // (units.max() + 1)

    def random_folds(self, count: int, rng: np.random.Generator) -> Int[np.ndarray, " n"]:
        """Whole subjects, or five stretches of time, in each fold."""
        units = self.units if self.times is None else self.stretches(5 * count)
        # By their first rows, so that what the subjects are called does not matter.
        turns = np.argsort(np.argsort(np.unique(units, return_index=True)[1]))
        return (rng.permutation(len(turns)) % count)[turns][units]

    def held_out(self, count: int) -> list[tuple[Mask, Mask]]:
        """So many `splits`, which are always the same."""
        count *= 1 if self.times is None else 2
        return self.splits(self.test_folds(count, np.random.default_rng(0)))

    def test_folds(self, count: int, rng: np.random.Generator) -> Int[np.ndarray, " n"]:
        """For `splits`."""
        return self.random_folds(count, rng) if self.times is None else self.stretches(count)

    def splits(self, folds: Int[np.ndarray, " n"]) -> list[tuple[Mask, Mask]]:
        """The rows to fit and to test. Only the later stretches are tested, each from its past."""
        labels = np.unique(folds)
        if self.times is None:
            return [(folds != each, folds == each) for each in labels]
        return [(folds < each, folds == each) for each in labels[len(labels) // 2 :]]


def random_effects(A: Float[Any, "n 2"], B: Float[Any, "m 2"], sizes: Float[Any, " 3"]) -> Any:
    """The covariances of the subjects' effects and of a drift in time, and the drift's decay.

    A and B hold labels and times. `sizes` are the two variances, and the drift's rate of decay. The
    drift is an Ornstein–Uhlenbeck process: AR(1) at even steps, and a random walk as the rate → 0.
    """
    decay = sizes[2] * abs(A[:, 1:] - B[:, 1])
    return sizes[0] * (A[:, :1] == B[:, 0]), sizes[1] * xp.exp(-decay), decay
