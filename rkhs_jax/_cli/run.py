"""`rkhs-jax run`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .._core.text import printable

_IMPORTS = "Import the scikit-learn estimators that the config names. That runs their code."


def run(
    config: Annotated[Path, Argument(help="A YAML file; see docs/configs.md.")],
    overrides: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="By default, runs/ and the config's name.")
    ] = None,
    allow_imports: Annotated[bool, Option("--allow-imports", help=_IMPORTS)] = False,
) -> None:
    """Run the experiment in CONFIG, or resume it."""
    from .._runs.runner import run_config  # It draws, and matplotlib is slow to import.

    folder = out or Path("runs") / config.stem
    print(run_config(config, overrides or [], folder, allow_imports=allow_imports))
    print(f"\nResults are in {printable(str(folder))}")
