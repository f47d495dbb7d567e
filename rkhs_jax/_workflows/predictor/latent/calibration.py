"""From latent scores to probabilities, rates or hazards that held-out rows bear out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.special import log_ndtr, ndtri

from ...._core import xp
from ...._parts.families import KnownFamily
from ...._tables.outcomes import Outcome
from .targets import Scores, as_response, as_rows, family_of

_SLOPE_SPREAD, _STEEPEST = 0.5, 4  # A slope is expected to be near 1, with Cauchy's tails.
_INTERCEPT_SD = 5
_FLOORS = np.r_[0, np.geomspace(1e-3, 0.2, 12)]
_ROUNDS = 4


@dataclass(frozen=True)
class Calibration:
    """The linear predictor is slope · evidence + intercept.

    For events the evidence is the score itself. For a class it is the log probability, or of two
    the log odds, that its own process gives.
    """

    family: KnownFamily
    base: Float[np.ndarray, " k"]  # The mean of all the rows.
    spread: Float[np.ndarray, " k"] | None  # For classes, the sd of a row about its score.
    slope: float
    intercept: Float[np.ndarray, " k"]
    floor: float = 0.0  # The share of rows whose class ignores the columns.

    @classmethod
    def of(
        cls, scores: Scores, variance: Float[np.ndarray, " k"], outcome: Outcome
    ) -> "Calibration":
        """The scores must be of rows that their fit did not see, and `variance` a typical one's."""
        spread, base = np.sqrt(1 + variance) if outcome.classes else None, _base(outcome)
        found = cls(family_of(outcome), base, spread, 1.0, 0 * base)._fitted(scores, outcome)
        for _ in range(_ROUNDS if outcome.classes else 0):
            # Expectation-maximisation: a row counts by the chance that it is not of the floor.
            own, chance = (of_own_class(p, outcome) for p in (found._pure(scores), base))
            mixed = own + _FLOORS[:, None] * (chance - own)
            best = np.argmax(np.log(mixed + 1e-300).sum(1) + np.log(_FLOORS + 1e-4) / 2)
            weights = (1 - _FLOORS[best]) * own / (mixed[best] + 1e-300)
            found = replace(found._fitted(scores, outcome, weights), floor=float(_FLOORS[best]))
        return found

    def __call__(self, scores: Scores) -> Float[np.ndarray, "n k"]:
        """Of two classes, only the second's probability. A count is for an exposure of 1."""
        pure = self._pure(scores)
        return pure + self.floor * (self.base - pure)

    def slopes(self, scores: Scores) -> Float[np.ndarray, "k n k"]:
        """Of each mean, in each score."""
        pure, rises = self._pure(scores), self.slope * (1 - self.floor) * self._evidence(scores)[1]
        rivals = 0 * pure if self.spread is None else pure
        return pure.T[:, :, None] * (np.eye(len(self.base))[:, None] - rivals) * rises

    def _evidence(self, scores: Scores) -> tuple[Scores, Scores]:
        """With its derivative."""
        if self.spread is None:
            return scores, np.ones_like(scores)
        z = (scores + ndtri(self.base)) / self.spread
        logs = log_ndtr(np.array([z, -z][: 1 + (z.shape[1] == 1)]))
        hazards = np.exp(-(z**2) / 2 - logs) / (2 * np.pi) ** 0.5
        return logs[0] - logs[1:].sum(0), hazards.sum(0) / self.spread

    def _pure(self, scores: Scores) -> np.ndarray:
        eta: Any = self.slope * self._evidence(scores)[0] + self.intercept
        return np.asarray(self.family.mean(eta))

    def _fitted(self, scores: Scores, outcome: Outcome, weights: Any = None) -> "Calibration":
        from scipy.optimize import minimize  # Slow to import.

        response, base, evidence = (
            as_response(outcome, weights),
            self.base,
            self._evidence(scores)[0],
        )
        level = np.log(base / (1 - base) if outcome.family == "binomial" else base)
        centred, rows = evidence - evidence.mean(0), float(response.rows)
        if (
            outcome.family == "poisson"
        ):  # Counts that vary more say less than their number suggests.
            rows /= max(1, 2 * float(response.value(xp.add(level, evidence))))

        def cost(theta: np.ndarray) -> tuple[float, np.ndarray]:
            eta, away = theta[0] * centred + level + theta[1:], (theta[0] - 1) / _SLOPE_SPREAD
            slopes, shifts = (
                rows * np.asarray(response.slopes(eta).gradient),
                theta[1:] / _INTERCEPT_SD,
            )
            value = rows * response.value(eta) + np.log1p(away**2) + shifts @ shifts / 2
            of_slope = (slopes * centred).sum() + 2 * away / (1 + away**2) / _SLOPE_SPREAD
            return float(value), np.r_[of_slope, slopes.sum(0) + shifts / _INTERCEPT_SD]

        options = {"method": "L-BFGS-B", "bounds": [(0, _STEEPEST)] + [(None, None)] * len(base)}
        with np.errstate(over="ignore", invalid="ignore"):
            slope, *shifts = minimize(cost, np.r_[1, 0 * base], jac=True, **options).x
        return replace(
            self, slope=float(slope), intercept=level + shifts - slope * evidence.mean(0)
        )


def mean_loss(means: Float[np.ndarray, "n k"], outcome: Outcome) -> float:
    """The log loss of classes, and otherwise the deviance, for each row."""
    if outcome.classes:
        return float(-np.log(of_own_class(means, outcome) + 1e-300).mean())
    eta: Any = np.log(means)
    return 2 * float(as_response(outcome).value(eta))


def _base(outcome: Outcome) -> Float[np.ndarray, " k"]:
    if outcome.classes:
        y = np.asarray(as_rows(outcome).y)
        return (y.sum(1) + 0.01) / (y.shape[1] + 0.01 * len(outcome.classes))
    total = len(outcome.y) if outcome.exposure is None else outcome.exposure.sum()
    return np.array([1.0 if outcome.event is not None else max(outcome.y.sum(), 0.01) / total])


def of_own_class(p: np.ndarray, outcome: Outcome) -> Float[np.ndarray, " n"]:
    p = np.broadcast_to(p, (len(outcome.y), p.shape[-1]))
    return with_first_class(p)[np.arange(len(p)), outcome.y.astype(int)]


def with_first_class(p: Float[np.ndarray, "n k"]) -> Float[np.ndarray, "n classes"]:
    return p if p.shape[1] > 1 else np.c_[1 - p, p]
