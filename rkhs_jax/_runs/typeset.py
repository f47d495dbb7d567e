"""A comparison's summary as a table for the terminal, for Markdown and for LaTeX."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._core.text import printable
from .comparison import label_columns
from .plan import MEASURES
from .summary import label

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
_LATEX |= {"[": "{[}", "*": "{*}"}  # At the start of a row, they would extend the \\ before it.
_GREEK = "alpha beta gamma delta varepsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau"
_LATEX |= {a: f"$\\{name}$" for a, name in zip("αβγδεζηθκλμνξπρστ", _GREEK.split(), strict=True)}
_LAST_LATIN = "\u017f"  # Past it, pdfLaTeX knows few characters.


class Line(NamedTuple):
    table: str
    model: str
    measure: str
    mean: str
    difference: str
    seconds: str
    is_best: bool


def names(row: dict[str, Any], summary: pd.DataFrame) -> tuple[str, str]:
    """Of a row's table and its model, each with what the sweep set in it."""
    swept = {key: row[key] for key in label_columns(summary)[2:] if not pd.isna(row[key])}
    of_data = {k.removeprefix("data."): v for k, v in swept.items() if k.startswith("data.")}
    prefix = f"models.{row['model']}."
    of_model = {k.removeprefix(prefix): v for k, v in swept.items() if not k.startswith("data.")}
    # A simulation's own name already has its sizes.
    of_data = {k: v for k, v in of_data.items() if label({k: v}) not in row["data"].split(", ")}
    table, model = (
        ", ".join(filter(None, [printable(row[key]), label(varied)]))
        for key, varied in (("data", of_data), ("model", of_model))
    )
    return table, model + f" ({row['failed']} failed)" * bool(row["failed"])


def measure_name(column: str) -> str:
    return "exact selections" if column == "exact" else f"test {MEASURES[column[5:]]}"


def with_error(value: float, error: float, sign: str = "") -> str:
    """Rounded where the error has two digits."""
    if not math.isfinite(value):
        return ""
    if not 0 < error < math.inf:
        return f"{value:{sign}.4g}" + " ± 0" * (error == 0)
    places = 1 - math.floor(math.log10(error))
    if -9 <= places <= 7:
        value, error, places = round(value, places), round(error, places), max(places, 0)
        return f"{value:{sign},.{places}f} ± {error:,.{places}f}"
    unit = 10.0 ** (1 - places)
    return f"({value / unit:{sign}.1f} ± {error / unit:.1f})e{1 - places}"


def seconds(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.0f}" if value >= 10 else f"{value:.2g}"


def as_text(summary: pd.DataFrame) -> str:
    rows = [row for block in _blocks(summary, str, str) for row in block]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust] * (len(widths) - 3) + [str.rjust] * 3
    lines = ("  ".join(f(c, w) for f, c, w in zip(pads, row, widths, strict=True)) for row in rows)
    return "\n".join([*map(str.rstrip, lines), "", _caption(summary)])


def as_markdown(summary: pd.DataFrame) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    (header,), *blocks = _blocks(summary, escaped, "**{}**".format)
    rule = ["---"] * (len(header) - 3) + ["---:"] * 3
    rows = header, rule, *(row for block in blocks for row in block)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{_caption(summary)}\n"


def as_latex(summary: pd.DataFrame) -> str:
    def escaped(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    blocks = _blocks(summary, escaped, "\\textbf{{{}}}".format)
    body = "\\midrule\n".join(
        "".join(" & ".join(row) + " \\\\\n" for row in block) for block in blocks
    )
    engine = ", and XeLaTeX or LuaLaTeX" * (max(body) > _LAST_LATIN)
    columns = "l" * (len(blocks[0][0]) - 3) + "rrr"
    return (
        f"% Needs \\usepackage{{booktabs}}{engine}.\n% {escaped(_caption(summary))}\n"
        f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n{body}\\bottomrule\n\\end{{tabular}}\n"
    )


def _caption(summary: pd.DataFrame) -> str:
    counts = np.unique(summary["repeats"] + summary["failed"])
    repeats = (
        " or ".join(f"{count:,}" for count in counts) + " repeat" + "s" * (int(counts[-1]) > 1)
    )
    return f"Means ± standard errors over {repeats}. Seconds are the median of one fit's."


def _blocks(
    summary: pd.DataFrame, escaped: Callable[[str], str], bold: Callable[[str], str]
) -> list[list[list[str]]]:
    """The cells of the header, and then of each table's rows."""
    lines = [_line(row, summary) for row in summary.to_dict("records")]
    is_mixed = len({line.measure for line in lines}) > 1
    measure = ["measure", "mean"] if is_mixed else [lines[0].measure]
    blocks: dict[str, list[list[str]]] = {}
    for line in lines:
        block = blocks.setdefault(line.table, [])
        table, model, name, mean, *rest = (escaped(cell) for cell in line[:6])
        mean = bold(mean) if line.is_best else mean
        block.append([table * (not block), model, *[name * (not block)] * is_mixed, mean, *rest])
    return [[["data", "model", *measure, "difference from best", "seconds"]], *blocks.values()]


def _line(row: dict[Any, Any], summary: pd.DataFrame) -> Line:
    measure = row["measure"]
    mean = with_error(row.get(measure, math.nan), row.get(f"{measure}_se", math.nan))
    difference = "best" if row["best"] else with_error(row["difference"], row["difference_se"], "+")
    time = seconds(row.get("seconds", math.nan))
    return Line(*names(row, summary), measure_name(measure), mean, difference, time, row["best"])
