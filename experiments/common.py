"""The command line and output that every experiment shares."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pandas as pd
from rich.console import Console
from rich.progress import track

import rkhs_jax as rk

Config = TypeVar("Config")
Item = TypeVar("Item")


@dataclass
class Source:
    """An embedded table, or else a file's name and its target."""

    name: str
    target: str | None = None

    def __str__(self) -> str:
        return self.name.split(".")[0]

    def load(self, folder: Path | None) -> tuple[pd.DataFrame, pd.Series]:
        if self.target is None:
            frame, target = rk.datasets.load(self.name)
        else:
            frame, target = rk.read_table((folder or Path()) / self.name), self.target
        return frame.drop(columns=target), frame[target]


def launch(schema: type[Config], run: Callable[[Config, Path], None], about: str | None) -> None:
    """Read `CONFIG [key=value]... [--out DIR]`, and call `run(config, folder)`."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("config", type=Path)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--out", type=Path, help="by default, runs/ and the config's name")
    arguments = parser.parse_intermixed_args()
    try:
        config = rk.read_config(arguments.config, schema, arguments.overrides)
        folder = arguments.out or Path("runs") / arguments.config.stem
        folder.mkdir(parents=True, exist_ok=True)
        run(config, folder)
    except (ValueError, OSError) as error:
        parser.exit(2, f"error: {error}\n")


def require_positive(config: object, *names: str) -> None:
    for name in names:
        value = getattr(config, name)
        if min(value if isinstance(value, list) else [value], default=0) <= 0:
            raise ValueError(f"{name} must be positive; got {value}.")


def with_progress(items: Iterable[Item], label: str) -> Iterable[Item]:
    console = Console(stderr=True)
    return track(
        list(items), label, console=console, transient=True, disable=not console.is_terminal
    )


def save_markdown(table: pd.DataFrame, path: Path) -> str:
    cells = table.map(lambda cell: f"{cell:.3g}" if isinstance(cell, float) else str(cell))
    rows = [map(str, table.columns), ["---"] * table.shape[1], *cells.to_numpy()]
    text = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    path.write_text(text, encoding="utf-8")
    return text


def show(table: pd.DataFrame, path: Path) -> None:
    """Print a table, and save it in Markdown."""
    print(save_markdown(table, path))
