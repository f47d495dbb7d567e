"""The `rkhs-jax` command. Results go to standard output, and all else to standard error."""

import io
import logging
import sys
import warnings
from typing import Annotated

import typer

from .. import __version__
from .._core.errors import InputError
from .._core.text import Notices, printable
from .demo import demo
from .fit import Classify, Regress, Select
from .predict import predict
from .run import run

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in Select, Regress, Classify, predict, run, demo:
    app.command()(command)


@app.callback(invoke_without_command=True)
def _overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Find which columns of a table drive its target, and predict from them."""
    if version or context.invoked_subcommand is None:
        print(__version__ if version else context.get_help())
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    log, handler = logging.getLogger("rkhs_jax"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("note: %(message)s"))
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            notices = Notices()  # A run would else repeat a peer's warning at each fit.
            warnings.showwarning = lambda message, *where: notices.add(printable(str(message)))
            app(arguments, prog_name="rkhs-jax")
    except (InputError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    finally:
        log.removeHandler(handler)
