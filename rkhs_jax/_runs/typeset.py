"""A run's results as a table: for the terminal, and a comparison's for Markdown and LaTeX too."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .._core.text import printable
from .comparison import COLUMNS
from .plan import MEASURES

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
_LATEX |= {"[": "{[}", "*": "{*}"}  # At the start of a row, they would extend the \\ before it.
_GREEK = "alpha beta gamma delta varepsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau"
_LATEX |= {a: f"$\\{name}$" for a, name in zip("αβγδεζηθκλμνξπρστ", _GREEK.split(), strict=True)}
_LAST_LATIN = "\u017f"  # Past it, pdfLaTeX knows few characters.


def label(varied: dict[str, Any]) -> str:
    values = {key: f"{v:.4g}" if isinstance(v, float) else v for key, v in varied.items()}
    return printable(", ".join(f"{key.removeprefix('model.')} {v}" for key, v in values.items()))


def means_as_text(results: pd.DataFrame) -> str:
    """A line for each setting of one model: means over the repeats, but the median of lam."""
    fits = results.groupby(["setting", "repeat"], sort=False)
    tests = [f"test_{name}" for name in MEASURES]
    if "lam" not in results:
        how = dict.fromkeys(tests, "first") | {"selected": "sum"}
        table = fits.agg({key: function for key, function in how.items() if key in results})
    elif "best" not in results and len(results) > fits.ngroups:  # The test rows must not choose.
        return "With no tuning, no lam is chosen. results.csv has them all."
    else:
        chosen = results.loc[results["best"].eq(True)] if "best" in results else results
        table = chosen.set_index("setting").filter(["lam", "score", *tests, "nonzero", "exact"])
    how = {name: "median" if name == "lam" else "mean" for name in table}
    means = pd.DataFrame(table.astype(float).groupby("setting", sort=False).agg(how))
    return means.to_string(float_format="{:.4g}".format, max_rows=40, index_names=False)


def names(row: dict[Any, Any]) -> tuple[str, str]:
    """Of a summary row's table and its model, each with what the sweep set in it."""
    swept = {k: v for k, v in row.items() if k not in ("data", "model", *COLUMNS) and pd.notna(v)}
    of_data = {k.removeprefix("data."): v for k, v in swept.items() if k.startswith("data.")}
    prefix = f"models.{row['model']}."
    of_model = {k.removeprefix(prefix): v for k, v in swept.items() if not k.startswith("data.")}
    # A simulation's own name already has its sizes.
    of_data = {k: v for k, v in of_data.items() if label({k: v}) not in row["data"].split(", ")}
    table = ", ".join(filter(None, [printable(row["data"]), label(of_data)]))
    model = ", ".join(filter(None, [printable(row["model"]), label(of_model)]))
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
    tables = ("".join(" & ".join(row) + " \\\\\n" for row in block) for block in blocks)
    body = "\\midrule\n".join(tables)
    engine = ", and XeLaTeX or LuaLaTeX" * (max(body) > _LAST_LATIN)
    columns = "l" * (len(blocks[0][0]) - 3) + "rrr"
    return (
        f"% Needs \\usepackage{{booktabs}}{engine}.\n% {escaped(_caption(summary))}\n"
        f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n{body}\\bottomrule\n\\end{{tabular}}\n"
    )


def _caption(summary: pd.DataFrame) -> str:
    counts = np.unique(summary["repeats"] + summary["failed"])
    plural = "s" if counts[-1] > 1 else ""
    repeats = f"{' or '.join(f'{count:,}' for count in counts)} repeat{plural}"
    return f"Means ± standard errors over {repeats}. Seconds are the median of one fit's."


def _blocks(
    summary: pd.DataFrame, escaped: Callable[[str], str], bold: Callable[[str], str]
) -> list[list[list[str]]]:
    """The cells of the header, and then of each table's rows."""
    measures = [*map(measure_name, dict.fromkeys(summary["measure"]))]
    is_mixed = len(measures) > 1
    blocks: dict[str, list[list[str]]] = {}
    for row in summary.to_dict("records"):
        (table, model), measure = names(row), row["measure"]
        mean = escaped(with_error(row.get(measure, math.nan), row.get(f"{measure}_se", math.nan)))
        difference = escaped(with_error(row["difference"], row["difference_se"], "+"))
        scores = [bold(mean), "best"] if row["best"] else [mean, difference]
        block = blocks.setdefault(table, [])
        # A table and its measure are named in its first row only.
        table, measure = ("", "") if block else (table, measure_name(measure))
        labels = map(escaped, [table, model, measure] if is_mixed else [table, model])
        block.append([*labels, *scores, seconds(row.get("seconds", math.nan))])
    measures = ["measure", "mean"] if is_mixed else measures
    return [[["data", "model", *measures, "difference from best", "seconds"]], *blocks.values()]
