"""From an encoded table of classes, counts or survival to its predictor."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float
from scipy.special import gammaln, softmax

from ...._core.precision import computing_in
from ...._core.progress import stages
from ...._core.text import Notices
from ...._core.threads import in_threads, one_blas_thread
from ...._models.gaussian_process.propagation import Cavities
from ...._parts import kernels
from ...._parts.tabular import Tabular
from ...._tables.outcomes import Outcome
from ...._tables.table import Table
from ...._tuning.measures import auc, concordance, misclassification
from .. import uncertainty
from ..conditioning import Clustered
from ..fitting import EXACT_ROWS
from ..held_out_rows import HeldOutRows
from ..learning import as_inputs
from ..training import Training
from ..validation import LEARNING_ROWS, Validation
from .calibration import Calibration, mean_loss
from .fitting import LatentFitter, Process, Scored
from .learning import LatentLearner, LatentValidation
from .mean import LatentMean, Member, Standardised
from .results import NO_BETTER, Classifier, CountRegressor, LatentPredictor, SurvivalRegressor
from .targets import Scores, as_rows

_MEASURED_ROWS = 100_000  # A rare event needs so many to fix a slope.
_PAIRED_ROWS = 10_000  # Concordance compares all pairs.
_CENTRES = (
    500  # Each sweep passes over the table, so the sketch is half the size of a regression's.
)
_ROUGH_ROWS = 2048  # Past this a second fit is slow, and the first has seen enough to be rough.
_ROUGH_SHARES = np.log([1e-9, 1e-9, 0.1, 1e-9, 0.8, 0.1])  # Matérn 1/2, tree-like and additive.
_ROUGH_AMPLITUDE = 20.0  # So large that it nearly interpolates, as a forest does.
_SHARES = np.linspace(0, 1, 11)
_OVERDISPERSIONS = np.geomspace(1e-6, 30, 80)


@dataclass(frozen=True)
class LatentTraining(Training):
    @property
    def outcome(self) -> Outcome:
        assert self.whole.outcome is not None
        return self.whole.outcome

    @cached_property
    def as_numbers(self) -> Training:
        """For two classes, the training of a regressor of 0 and 1."""
        table, notices = replace(self.whole, outcome=None), Notices(self.notices)
        return Training(table, self.given, self.seed, self.dtype, notices, self.choice)

    def _validation(self, sample: Table, folds: np.ndarray) -> Validation:
        return LatentValidation(sample, folds)

    def predictor(self, progress: bool) -> LatentPredictor:
        if not self.table.variables:
            scored = self.rows.order[:_MEASURED_ROWS]
            member, means = self._member(None, scored)
            return self._result(LatentMean((member,)), means, scored, self._no_effects())
        with computing_in(self.dtype), stages("Learning the kernel", progress) as begin:
            fitter, sketch = self._latent_fitter()
            begin("Fitting")
            with one_blas_thread() if (rough := self._rough(fitter)) else nullcontext():
                fits, rows = zip(
                    *in_threads([partial(f.fit, self._loss) for f in (fitter, *rough)]), strict=True
                )
            begin("Measuring the error")
            scored, kernel = rows[0][:_MEASURED_ROWS], fitter.process.kernel
            mean, means = self._averaged(self._as_if_unseen(fits), scored)
            kernel = kernel.inner if isinstance(kernel, Clustered) else kernel
            about = scored, kernel, fits[0].fits, 1 / fits[0].amplitude, sketch
            effects = self._effects(Standardised(mean, self.outcome), 1, *about)
            effects["_design"] = self._latent_design(fitter, fits[0], scored)
        for member in mean.members[1:]:
            effects["choices"]["kernel"] += f", averaged with {member.share:.2f} of a tree-like one"
        return self._result(mean, means, scored, effects)

    def _latent_fitter(self) -> tuple[LatentFitter, str | None]:
        table, given, targets = self.table, self.given, as_rows(self.outcome)
        if given.kernel is None:
            self._note_sample()
            assert self.validated.final is not None
            learner, learned = self.validated.final
            assert isinstance(learner, LatentLearner)
            process, X = learner.process(learned.at(self.validated.trust)), as_inputs(table)
        else:
            process, X = Process(kernels.as_kernel(given.kernel), 1.0, 0.0), table.X
        if given.lam is not None:
            process = process._replace(amplitude=1 / (len(self.rows.order) * given.lam))
        sketch, name, patched = self._sketch(EXACT_ROWS / len(targets.y) ** (1 / 3), _CENTRES)
        # A sketch sees all the rows, which know the amplitude better than a sample of them does.
        adapts = given.lam is None and (given.kernel is not None or sketch is not None)
        options = table.clusters, self.rows, sketch, patched, self.seed
        return LatentFitter(process, adapts, X, targets, *options), name

    def _latent_design(
        self, fitter: LatentFitter, fit: Scored, scored: np.ndarray
    ) -> uncertainty.ProcessDesign | None:
        """Each row's noise is that of its site. With more processes, fewer rows take as long."""
        kept = scored[: int(uncertainty.ROWS / len(fit.variance) ** (1 / 3))]
        scores, targets = fit.scores[kept].T, jax.tree.map(lambda a: a[:, kept], fitter.targets)
        sites = targets.tilted(Cavities._make((scores, 0 * scores + fit.variance[:, None])))[1]
        noise = 1 / np.fmax(np.asarray(sites.precision, float), 1e-12) + fitter.process.noise
        kernel, scale = fitter.process.kernel, fit.amplitude
        return self._design(kernel, fitter.X[kept], noise / scale, scale=scale)

    def _rough(self, fitter: LatentFitter) -> list[LatentFitter]:
        """A short table's evidence favours smooth kernels, yet classes often turn on thresholds."""
        is_free = self.given.kernel is None and self.given.lam is None and fitter.sketch is None
        if not (is_free and self.outcome.classes and len(fitter.X) <= _ROUGH_ROWS):
            return []

        def roughened(part: Any) -> Any:
            if not isinstance(part, Tabular):
                return part
            return eqx.tree_at(lambda k: (k.shares, k.tree), part, (_ROUGH_SHARES, part.tree + 1))

        kernel = jax.tree.map(
            roughened, fitter.process.kernel, is_leaf=lambda k: isinstance(k, Tabular)
        )
        return [replace(fitter, process=Process(kernel, _ROUGH_AMPLITUDE, 0.0))]

    def _member(
        self, fit: Scored | None, rows: np.ndarray
    ) -> tuple[Member, Float[np.ndarray, "rows k"]]:
        """Calibrated on these rows, and with its held-out means of them."""
        outcome, k = self.outcome.on_rows(rows), len(as_rows(self.outcome).y)
        scores, variance = (
            (fit.scores[rows], fit.variance) if fit else (np.zeros((len(rows), k)), np.zeros(k))
        )
        calibration = Calibration.of(scores, variance, outcome)
        return Member(1.0, fit and fit.fits, calibration), calibration(scores)

    def _loss(self, fit: Scored | None, rows: np.ndarray) -> float:
        rows = rows[:_MEASURED_ROWS]
        return mean_loss(self._member(fit, rows)[1], self.outcome.on_rows(rows))

    def _averaged(self, fits: list[Scored], rows: np.ndarray) -> tuple[LatentMean, np.ndarray]:
        """Each share counts by the root of its likelihood, since the rows share their fits."""
        members, means = zip(*(self._member(fit, rows) for fit in fits), strict=True)
        if len(fits) == 1:
            return LatentMean(members), means[0]
        outcome, gap = self.outcome.on_rows(rows), means[1] - means[0]
        losses = np.array([mean_loss(means[0] + share * gap, outcome) for share in _SHARES])
        share = float(softmax(-len(rows) * losses / 2) @ _SHARES)
        members = members[0]._replace(share=1 - share), members[1]._replace(share=share)
        return LatentMean(members), means[0] + share * gap

    def _as_if_unseen(self, fits: Sequence[Scored]) -> list[Scored]:
        """The kernel and the choice of columns have seen each row, and lean toward its target."""
        if self.given.kernel is not None and not (self.choice and self.choice.again):
            return list(fits)
        first = fits[0].scores
        optimism = self._optimism(first) / (first.std() or 1)
        # The rough kernel keeps only about half of what was learned.
        shares = zip(fits, (1, 0.5), strict=False)
        return [f._replace(scores=f.scores - s * optimism * f.scores.std()) for f, s in shares]

    def _optimism(self, scores: Scores) -> Scores:
        """The tested rows show it. The others' goes by the pull of their own targets."""
        found, sample = self.validated, self.rows.order[:LEARNING_ROWS]
        validation = found.validation
        assert isinstance(validation, LatentValidation)
        seen, unseen = (
            validation.cavities(fits, found.blocks, found.trust).mean.T
            for fits in ([found.final] * len(found.fits), found.fits)
        )
        sites = as_rows(self.outcome).tilted(Cavities._make((scores.T, np.ones_like(scores.T))))[1]
        pulls = np.asarray(sites.precision * (sites.mean - scores.T) / (1 + sites.precision)).T
        tested, optimism = sample[validation.tested], np.zeros_like(scores)
        causes = np.stack([each - each.mean(0) for each in (pulls[tested], seen)], 2).reshape(-1, 2)
        optimism[sample] = (
            max(np.linalg.lstsq(causes, (seen - unseen).ravel())[0][0], 0) * pulls[sample]
        )
        if validation.tests.any(0).mean() > 0.5:
            optimism[tested] = seen - unseen
        return optimism

    def _result(
        self, mean: LatentMean, means: np.ndarray, rows: np.ndarray, effects: dict[str, Any]
    ) -> LatentPredictor:
        outcome = self.outcome.on_rows(rows)
        kind = (
            Classifier
            if outcome.classes
            else CountRegressor
            if outcome.event is None
            else SurvivalRegressor
        )
        fields = self._about(len(rows)) | effects | _measures(means, outcome)
        predicted = means if means.shape[1] > 1 else means[:, 0]
        fields["_held_out"] = HeldOutRows.of(self.table, rows, predicted)
        result = kind(
            _mean=mean, _loss=mean_loss(means, outcome), _null_loss=self._loss(None, rows), **fields
        )
        if result._is_no_better_than_the_mean:
            self.notices.add(NO_BETTER)
        return replace(result, notices=tuple(self.notices))


def _measures(means: Float[np.ndarray, "n k"], outcome: Outcome) -> dict[str, Any]:
    y: Any = outcome.y
    mean: Any = means if means.shape[1] > 1 else means[:, 0]
    if outcome.classes:
        return {
            "held_out_accuracy": 1 - float(misclassification(y, mean)),
            "held_out_auc": float(auc(y, mean)),
            "base_accuracy": float(np.bincount(y.astype(int)).max() / len(y)),
            "_classes": outcome.classes,
        }
    if outcome.event is not None:
        times: Any = np.c_[y, outcome.event][:_PAIRED_ROWS]
        found = float(concordance(times, mean[:_PAIRED_ROWS]))
        return {"held_out_concordance": found, "events": int(outcome.event.sum())}
    mean = mean * (1 if outcome.exposure is None else outcome.exposure)
    shapes = 1 / _OVERDISPERSIONS
    likelihoods = [
        (gammaln(y + r) - gammaln(r) - r * np.log1p(mean / r) - y * np.log1p(r / mean)).sum()
        for r in shapes
    ]
    return {
        "held_out_rmse": float(np.sqrt(np.mean((y - mean) ** 2))),
        "mean_rmse": float(np.sqrt(np.mean((y - outcome.expected()) ** 2))),
        "overdispersion": float(_OVERDISPERSIONS[np.argmax(likelihoods)]),
        "_exposure": outcome.exposure_name,
    }
