"""The result of `select`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from rich.cells import cell_len, set_cell_size

from .._core.text import listed, printable

_BAR, _NAME_WIDTH = 20, 40


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Selection:
    """Which columns drive the target. Each array has one entry for every column given.

    Attributes:
        names: The names of all the columns; `selected` has those of the chosen ones.
        support: Whether each column is chosen.
        importance: The root mean square of the fitted gradient, in standard deviations of the
            target per standard deviation of the column. It is 0 for a column that is not chosen.
        frequency: The share of half samples that chose each column, or NaN if none was fitted.
        rows: How many rows were used.
        choices: The settings that the method ended up with.
        set_aside: The reason for each column that was not considered.
        notices: What was decided on the way, as it was logged.
    """

    names: tuple[str, ...]
    support: Bool[np.ndarray, " p"]
    importance: Float[np.ndarray, " p"]
    frequency: Float[np.ndarray, " p"]
    target: str
    rows: int
    method: str
    choices: dict[str, Any]
    set_aside: dict[str, str]
    notices: tuple[str, ...]

    @property
    def selected(self) -> list[str]:
        """The chosen columns' names, the most important first."""
        return [self.names[i] for i in self._ranking() if self.support[i]]

    def to_frame(self) -> pd.DataFrame:
        """One row per column, in the order given."""
        return pd.DataFrame(
            {"selected": self.support, "importance": self.importance, "frequency": self.frequency},
            index=pd.Index(self.names, name="column"),
        )

    def _ranking(self) -> np.ndarray:
        return np.lexsort((-np.nan_to_num(self.frequency), -self.importance, ~self.support))

    def __repr__(self) -> str:
        ranking = [i for i in self._ranking() if self.names[i] not in self.set_aside]
        chosen = [i for i in ranking if self.support[i]]
        lines = [
            f"{len(chosen) or 'None'} of {len(ranking):,} columns chosen for "
            f"{printable(self.target, _NAME_WIDTH)}, by {self.method} learning "
            f"on {self.rows:,} rows."
        ]
        if chosen:
            lines += ["", *self._table(chosen)]
        if others := [printable(self.names[i], _NAME_WIDTH) for i in ranking[len(chosen) :]]:
            lines += ["", f"Not chosen: {listed(others)}"]
        return "\n".join(lines)

    def _table(self, chosen: list[int]) -> list[str]:
        names = [printable(self.names[i], _NAME_WIDTH) for i in chosen]
        width = max(map(cell_len, ["column", *names]))
        lines = [f"{'column':<{width}}  importance  {'':<{_BAR}}  in half samples"]
        for name, i in zip(names, chosen, strict=True):
            bar = "#" * round(_BAR * self.importance[i] / self.importance.max())
            share = "-" if np.isnan(self.frequency[i]) else f"{self.frequency[i]:.0%}"
            name = set_cell_size(name, width)
            lines.append(f"{name}  {self.importance[i]:>10.3f}  {bar:<{_BAR}}  {share:>15}")
        return lines
