"""Labels that are measured, so that they fit the room that they have."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import Formatter, MaxNLocator

from .._core.text import printable

LINE = 1.3  # The height of a line, in ems.
_LETTER = 0.6  # The width of a usual letter, in ems.
_HEADS = 2 / 3, 1 / 3, 1, 0  # The share of a cut name that comes from its start.


def ems(text: str) -> float:
    """The width of its longest line."""
    font = findfont(FontProperties())
    return max(sum(_advance(font, c) for c in line) for line in text.split("\n"))


@cache
def _advance(path: str, character: str) -> float:
    """A character that the font lacks is drawn as a box."""
    font, code = get_font(path), ord(character)
    font.set_size(72, 72)
    return font.load_char(code).linearHoriAdvance / 2**16 / 72 if font.get_char_index(code) else 1.2


def points(size: str) -> float:
    return FontProperties(size=size).get_size_in_points()


def as_label(name: object, width: float = 28, lines: int = 1) -> str:
    """A user's text, in lines of `width` usual letters, and never read as mathematics."""
    return as_labels([name], width, lines)[0]


def as_labels(names: Sequence[object], width: float = 28, lines: int = 1) -> list[str]:
    """Long ones are cut where that leaves most of them distinct."""
    texts, best = [printable(str(name)) for name in names], []
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    shared = len("".join(letters[0] for letters in alike).rstrip("0123456789"))
    endings = [f"…{text[shared:]}" if shared > 1 else text for text in texts]
    for versions, head in [*((texts, head) for head in _HEADS), (endings, 1)]:
        labels = [_fitted(text, width * _LETTER, lines, head) for text in versions]
        best = max(best, labels, key=lambda labels: len(set(labels)))
        if len(set(best)) == len(set(texts)):
            break
    # A legend skips labels that start with an underscore.
    return [" " * label.startswith("_") + label.replace("$", r"\$") for label in best]


def _fitted(text: str, room: float, lines: int, head: float) -> str:
    for kept in range(min(len(text), int(2 * room * lines)), 0, -1):
        start = round(kept * head)
        cut = text if kept == len(text) else f"{text[:start]}…{text[len(text) - kept + start :]}"
        if ems(cut) <= room or (lines > 1 and ems(cut := _in_two_lines(cut)) <= room):
            return cut
    return "…" * bool(text)


def _in_two_lines(text: str) -> str:
    """Broken between words, if there is such a place near the middle."""
    middle = len(text) // 2
    breaks = [i + 1 for i, c in enumerate(text) if c in " _-./…" and abs(i - middle) < middle / 2]
    place = min(breaks, key=lambda i: abs(i - middle), default=middle)
    return f"{text[:place].rstrip()}\n{text[place:]}"


def room(ax: Axes, size: str = "medium") -> tuple[float, float]:
    """The width and height of the axes, in ems."""
    width, height = np.array(ax.bbox.size) * 72 / ax.figure.dpi / points(size)
    return width, height


def label_axes(ax: Axes, x: str, y: str, note: str = "", lost: float = 0) -> None:
    """`note` goes under the first. The ticks' labels will yet take `lost` ems from each side."""
    width, height = (0.9 * (each - lost) / _LETTER for each in room(ax))
    ax.set_xlabel(as_label(x, width, 2) + f"\n{note}" * bool(note))
    ax.set_ylabel(as_label(y, height, 2))


def most_levels(ax: Axes) -> int:
    """How many names fit side by side along the x axis."""
    return max(int(room(ax, "small")[0] / LINE), 2)


def name_levels(ax: Axes, names: Sequence[str], width: int = 22, lost: float = 0) -> None:
    """At 0, 1 and so on along the x axis: level if they fit in two lines, and otherwise upright."""
    slot = (0.95 * (room(ax, "small")[0] - lost) / len(names) - 0.4) / _LETTER
    labels = as_labels(names, slot, 2)
    is_level = slot > width / 2 or all(map(_keeps_its_words, labels, names))
    ax.set_xticks(range(len(names)), labels if is_level else as_labels(names, width))
    ax.tick_params(axis="x", labelsize="small", labelrotation=0 if is_level else 90)
    ax.set_xlim(-0.5, len(names) - 0.5)


def _keeps_its_words(label: str, name: str) -> bool:
    return re.findall(r"[^\W_]+|…", label) == re.findall(r"[^\W_]+|…", name)


def plain_numbers(axis: Axis, integer: bool = False) -> None:
    """Ticks that are written out, with no offset, and only as many as fit."""
    axis.set_major_locator(_Spaced(6, steps=[1, 2, 5, 10], integer=integer))
    axis.set_major_formatter(_Plain())


class _Plain(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.fix_minus(f"{x:g}")

    def format_ticks(self, values: Any) -> list[str]:
        if len(values) < 2 or not (step := abs(values[1] - values[0])):
            return [*map(self, values)]
        largest, last = np.abs(values).max(), int(np.floor(np.log10(step * 1.001)))
        form = f"{',' * bool(largest >= 1e4)}.{max(-last, 0)}f"  # A year takes no comma.
        if last > 7 or largest < 1e-4:
            form = f".{max(int(np.floor(np.log10(largest))) - last, 0)}e"
        texts = (format(value, form) if abs(value) > step / 1e6 else "0" for value in values)
        return [*map(self.fix_minus, texts)]


class _Spaced(MaxNLocator):
    def __call__(self) -> Any:
        axis: Any = self.axis
        ticks = np.asarray(super().__call__())
        is_x, (low, high) = axis.axis_name == "x", sorted(axis.get_view_interval())
        needed = 0.8 + max(map(ems, _Plain().format_ticks(ticks))) if is_x else LINE
        step, ticks = ticks[1] - ticks[0], ticks[(low <= ticks) & (ticks <= high)]
        stride = int(np.ceil(needed / max(room(axis.axes)[not is_x] * step / (high - low), 1e-3)))
        round_ones = ticks[np.round(ticks / step) % stride == 0]
        return round_ones if len(round_ones) > 1 else ticks[::stride]
