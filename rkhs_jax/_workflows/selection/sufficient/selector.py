"""From a table to a finding, by the search that suits its length."""

from dataclasses import dataclass

import numpy as np

from ...._tables.table import Table
from .evidence import Scorer
from .long import LongSearch
from .prices import Prices
from .scores import Columns, as_scores
from .search import Finding, Search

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
    n, keep, rng = len(table.y), options.keep, np.random.default_rng(seed)
    if np.ptp(table.y) == 0:
        return Finding(dict.fromkeys(keep, 0.0), {}, {})
    scores = as_scores(table, options.ranks, rng)
    prices = Prices(options.level, scores.count - len(keep), options.control == "fdr")
    if n > EXACT_ROWS:
        return LongSearch(
            scores,
            scores.take(rng.permutation(n)[:EXACT_ROWS]).with_shorter_tails(rng),
            prices,
            keep,
        ).run()
    search = Search(
        Scorer(scores.with_shorter_tails(rng), min(least_rows, EXACT_ROWS)), prices, keep
    )
    return search.finding(search.run())
