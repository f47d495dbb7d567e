"""The options of every command that reads a file."""

from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from typer import Option

from .._tables.files.read import read_table


def option(help: str, metavar: str | None = None) -> Any:
    return Option(help=help, metavar=metavar)


Decimal = Annotated[str | None, option("The decimal mark, if not a point.", "MARK")]
Thousands = Annotated[str | None, option("The mark that groups digits.", "MARK")]
SkipRows = Annotated[int, option("How many lines stand above the header.")]
NaValues = Annotated[list[str] | None, option("Text that means missing. Repeatable.", "TEXT")]
Encoding = Annotated[str, option("The file's text encoding, such as cp1252 or utf-16.")]


def read(
    file: Path,
    decimal: str | None,
    thousands: str | None,
    skip_rows: int,
    na_values: list[str] | None,
    encoding: str,
    *as_text: str | None,
) -> pd.DataFrame:
    return read_table(
        file,
        decimal=decimal,
        thousands=thousands,
        skip_rows=skip_rows,
        na_values=na_values,
        encoding=encoding,
        categorical=[*filter(None, as_text)],
    )
