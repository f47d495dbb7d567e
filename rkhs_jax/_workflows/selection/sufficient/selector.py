"""From a table to a finding, by the search that suits its length."""

from dataclasses import dataclass, replace

import numpy as np

from ...._tables.table import Table
from .evidence import Scorer
from .long import LongSearch
from .prices import Prices
from .scores import Columns, as_scores
from .search import Finding, Search, with_

EXACT_ROWS = 600  # Past this, the hundred or so exact fits of a search take too long.


@dataclass(frozen=True)
class Options:
    level: float
    control: str
    keep: Columns
    ranks: bool


def select_sufficient(
    table: Table,
    options: Options,
    seed: int,
    least_rows: int = 0,
) -> Finding:
    """`least_rows` pads a subset to the length of its table, whose programs it then reuses."""
    outcome = table.outcome
    if outcome is None or len(outcome.classes) <= 2:
        return _for_one_target(table, options, seed, least_rows)
    # Each class against the rest, given the columns that the larger classes need.
    classes = np.argsort(-np.bincount(outcome.y.astype(int), minlength=len(outcome.classes)))
    found = Finding({}, {}, {})
    for each in classes:
        own = replace(
            options, level=options.level / len(classes), keep=with_(options.keep, *found.evidence)
        )
        indicator = replace(table, y=1.0 * (outcome.y == each), outcome=None)
        found = _merged(found, _for_one_target(indicator, own, seed, least_rows))
    return found


def _merged(old: Finding, new: Finding) -> Finding:
    """A column has the evidence of the class that needs it most."""

    def largest(a: dict[int, float], b: dict[int, float]) -> dict[int, float]:
        return {key: max(a.get(key, -np.inf), b.get(key, -np.inf)) for key in a | b}

    evidence, near = largest(old.evidence, new.evidence), largest(old.near_misses, new.near_misses)
    stand_ins = {
        key: [each for each in others if each not in evidence]
        for key, others in (new.stand_ins | old.stand_ins).items()
    }
    return Finding(evidence, stand_ins, {key: near[key] for key in near if key not in evidence})


def _for_one_target(table: Table, options: Options, seed: int, least_rows: int) -> Finding:
    n, keep, rng = len(table.y), options.keep, np.random.default_rng(seed)
    if np.ptp(table.y) == 0:
        return Finding(dict.fromkeys(keep, 0.0), {}, {})
    scores = as_scores(table, options.ranks, rng)
    count = len(table.variables)
    keep = with_(keep, *range(count, scores.count))
    prices = Prices(options.level, scores.count - len(keep), options.control == "fdr")
    if n > EXACT_ROWS:
        sample = scores.take(rng.permutation(n)[:EXACT_ROWS]).with_shorter_tails(rng)
        found = LongSearch(scores, sample, prices, keep).run()
    else:
        scorer = Scorer(scores.with_shorter_tails(rng), min(least_rows, EXACT_ROWS))
        search = Search(scorer, prices, keep)
        found = search.finding(search.run())
    return Finding._make({key: v for key, v in part.items() if key < count} for part in found)
