"""The whole search for one target or for several classes, and what it can say of each variable."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri

from .criteria import Thresholds
from .design import Design, Indices, Variables, excess_kurtosis, standardised, with_, without
from .effects import MARGIN, SHORTLIST, ranked
from .evidence import BLOCK_ROWS, Scorer
from .search import Search

Target = Float[np.ndarray, " n"]


class Finding(NamedTuple):
    """By variable. Evidence is in log likelihood."""

    evidence: dict[int, float]  # For each that is chosen, what dropping it would lose.
    stand_ins: dict[int, list[int]]  # For each that is chosen, those that would do nearly as well.
    near_misses: dict[int, float]  # What those significant at ten times the level would gain.


def sufficient_set(
    design: Design, y: Target, thresholds: Thresholds, keep: Variables, quantiles: Target | None
) -> Finding:
    """Given the `quantiles` of y, it and the columns may be replaced by scores of their ranks."""
    if np.ptp(y) == 0:
        return Finding(dict.fromkeys(keep, 0.0), {}, {})
    targets = [standardised(y)]
    if quantiles is not None and len(np.unique(y)) > 2:
        targets.insert(excess_kurtosis(y) < 0, standardised(ndtri(quantiles)))
    return _finding(*searched(design, targets, thresholds, keep, rescales=quantiles is not None))


def sufficient_set_for_classes(
    design: Design, labels: Indices, count: int, thresholds: Thresholds, keep: Variables
) -> Finding:
    """One search for each of `count` classes against the rest, at 1 / `count` of the level.

    The commonest class goes first, and each search keeps the variables that earlier ones chose.
    A variable's evidence is its largest over the classes.
    """
    evidence, stand_ins, near = Finding({}, {}, {})
    for each in np.argsort(-np.bincount(labels, minlength=count)):
        given = with_(keep, *evidence)
        own = thresholds.share(1 / count)._replace(candidates=design.count - len(given))
        found = sufficient_set(design, 1.0 * (labels == each), own, given, None)
        for largest, new in (evidence, found.evidence), (near, found.near_misses):
            largest |= {key: max(gain, largest.get(key, gain)) for key, gain in new.items()}
        stand_ins = found.stand_ins | stand_ins
    stand_ins = {key: list(without(tuple(others), *evidence)) for key, others in stand_ins.items()}
    return Finding(evidence, stand_ins, {key: near[key] for key in near if key not in evidence})


def searched(
    design: Design, targets: list[Target], thresholds: Thresholds, keep: Variables, rescales: bool
) -> tuple[Search, Variables]:
    """The finished search and its set. A quick first set settles the scales and the blocks.

    Args:
        targets: Increasing transformations of one target, the default first.
        rescales: Whether to try the columns as they were given, and as ranks.
    """
    search = Search(Scorer(design, targets[0]), thresholds, keep)
    if first := search.first_set():
        scorer = _likeliest(search.scorer, [Scorer(design, y) for y in targets[1:]], first)
        designs = design.rescaled(first) if rescales else []
        scorer = _likeliest(scorer, [Scorer(each, scorer.y) for each in designs], first)
        if len(design.X) > BLOCK_ROWS and not design.dependence:
            # A kernel learns from near rows, and random blocks part most of them.
            fit = scorer[first]
            scorer = Scorer(scorer.design, scorer.y, fit)
            scorer.fit([first], fit._replace(deviance=np.inf))
        search = search if scorer is search.scorer else Search(scorer, thresholds, keep)
    return search, search.run(first)


def _likeliest(default: Scorer, others: list[Scorer], variables: Variables) -> Scorer:
    """A poor scale leaves misfit, which hides weak effects and which other columns may explain."""
    decisive = 4 * MARGIN  # In deviance, for two margins in log likelihood.
    fit, gains = default[variables], {default: float(decisive)}
    for other in others:
        level = fit.deviance + 2 * default.rows * _log_jacobian(default.y, other.y)
        other.fit([variables], fit._replace(deviance=level - decisive))
        gains[other] = level - other[variables].deviance
    return max(gains, key=gains.__getitem__)


def _log_jacobian(old: Target, new: Target) -> float:
    """The mean log slope of the rising map from one to the other, over √n values at a time."""
    before, first, counts = np.unique(old, return_index=True, return_counts=True)
    places, reach = np.arange(len(before)), max(int(len(before) ** 0.5 / 2), 1)
    low, high = np.maximum(places - reach, 0), np.minimum(places + reach, len(before) - 1)
    slopes = (new[first][high] - new[first][low]) / (before[high] - before[low])
    return float(np.log(np.maximum(slopes, 1e-300)) @ counts / len(old))


def _finding(search: Search, best: Variables) -> Finding:
    fit, scorer, found = search.scorer[best], search.scorer, Finding({}, {}, {})
    scorer.fit([without(best, each) for each in best], fit)
    for each in best:
        rest, found.stand_ins[each] = without(best, each), []
        lost = (scorer[rest].deviance - fit.deviance) / 2
        if each in search.keep or search.fits_better(best, rest):
            found.evidence[each] = lost * len(search.y) / scorer.rows  # The blocks are a sample.
        else:
            found.evidence[each] = max(lost, search.test(rest, each).deviance / 2)
    for (old, new), gain in search.swaps(best).items():
        if -gain < min(search.thresholds.at(len(best)), found.evidence[old]):
            found.stand_ins[old].append(new)
    level, near = search.log_level(len(best) + 1) + math.log(10), found.near_misses
    for close in ranked(search.candidates(best), SHORTLIST):
        if close.log_p < level + MARGIN and (test := search.model(best).test(close)).log_p < level:
            for each in search.design.variables(close.effect) - set(best):
                near[each] = max(near.get(each, 0), test.deviance / 2)
    return found
