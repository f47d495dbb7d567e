"""A stored result is a zip of arrays, and a JSON index that says how they fit together."""

import json
import os
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from .. import __version__
from .._core.errors import InputError
from .._core.files import replacing
from .._core.precision import computing_in
from .._core.text import quoted
from .._core.unrounded import rounded, unrounded
from .._models.fit import Fit
from .._models.gaussian_process.learning import LearnedKernel
from .._models.gaussian_process.process import GaussianProcess
from .._parts.kernels import Kernel
from .._tuning.result import Tuning
from .._workflows.directions import Directions
from .._workflows.predictor.result import Predictor
from .._workflows.selection.result import Selection
from .._workflows.significance.result import Significance
from .migrations import FORMAT, STEPS
from .tree import Refusal, built, migrated, parsed, written

_INDEX = "rkhs_jax.json"
_MAX_INDEX_BYTES = 2**28  # Room for the names and levels of the widest table that can be read.
_FOREIGN = "was not written by rk.save."
_SIGNS_OF_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, EOFError, RuntimeError)

_OfTable = Selection | Significance | Predictor | Directions
Result = Fit | Tuning | GaussianProcess | LearnedKernel | Kernel | _OfTable


def save(result: Result, path: str | os.PathLike[str]) -> None:
    """Write any fit, process, kernel, tuning result, selection, predictor or other result.

    A failure leaves any old file whole. Kernel models hold some or all of their training rows, so
    the file does too.
    """
    if not isinstance(result, Result):
        got = type(result).__name__
        raise InputError(f"save(result, path) takes a fit, selection or predictor; got {got}.")
    with replacing(Path(path).expanduser()) as file, zipfile.ZipFile(file, "w") as archive:
        result = result._completed() if isinstance(result, Selection) else unrounded(result)
        index = {"format": FORMAT, "written_by": __version__, "result": written(result, archive)}
        archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index, allow_nan=False))


def load(path: str | os.PathLike[str], *, classes: Iterable[Callable[..., object]] = ()) -> Any:
    """Read what `save` wrote, in this release or an earlier one. Nothing in the file is run.

    Args:
        classes: Your own classes or functions that the result uses, such as a kernel.
    """
    path, name = Path(path).expanduser(), quoted(Path(path).name)
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {quoted(path)}.")
    try:
        with zipfile.ZipFile(path) as archive:
            return _result(archive, {each.__name__: each for each in classes})
    except Refusal as refusal:
        raise InputError(f"{name} {refusal}") from None
    except (zipfile.BadZipFile, MemoryError, *_SIGNS_OF_DAMAGE):
        with path.open("rb") as file:
            started_as_ours = file.read(2) == b"PK"
        problem = "is truncated or damaged." if started_as_ours else _FOREIGN
        raise InputError(f"{name} {problem}") from None


def _result(archive: zipfile.ZipFile, own: dict[str, object]) -> Result:
    if _INDEX not in archive.namelist():
        raise Refusal(_FOREIGN)
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise Refusal("has been recompressed; load the file as rk.save wrote it.")
    if archive.getinfo(_INDEX).file_size > _MAX_INDEX_BYTES:
        raise Refusal("has an index past the limit of 256 MiB.")
    index = json.loads(archive.read(_INDEX))
    if index["format"] > FORMAT:
        raise Refusal(
            f"is in format {int(index['format'])}, which is newer than this release reads "
            f"({FORMAT}). Upgrade rkhs-jax."
        )
    tree = parsed(index["result"], archive)
    for step in STEPS[index["format"] - 1 :]:
        tree = migrated(tree, step)
    # Fits and tuning results have a lam, and belong on the device.
    on_device = "lam" in getattr(tree, "fields", {})
    with computing_in("float64"):
        result = built(tree, own, on_device)
    if not isinstance(result, Result):
        raise TypeError
    return rounded(result) if on_device else result
