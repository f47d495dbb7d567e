"""Save and load results: a zip of arrays, and a JSON tree that says how they fit together.

The names in `_CLASSES`, and those of their fields, are the file format. To change one, raise
`FORMAT` and translate older trees on loading.
"""

import dataclasses
import json
import math
import os
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import __version__, bases, kernels
from ._core import callables
from ._core.files import replacing
from ._core.text import quoted
from ._models.fit import Fit
from ._models.gradient_learning.basis import Basis
from ._models.gradient_learning.fit import GradientFit
from ._models.kernel_ridge import KernelFit
from ._models.linear.fit import LeastSquaresFit, LinearFit, SparseFit
from ._tables.schema import Schema, Target
from ._tables.variables import Category, Number
from ._tuning.cross_validation import CrossValidation
from ._tuning.leave_one_out import LeaveOneOut
from ._tuning.result import Tuning
from ._tuning.stability import Stability
from ._workflows.expansion import Expansion
from ._workflows.held_out import HeldOut
from ._workflows.metric import Blend, Warp
from ._workflows.regressor import Regressor
from ._workflows.selection import Selection
from ._workflows.uncertainty import Spread

FORMAT = 1
_INDEX, _MAX_INDEX_BYTES = "rkhs_jax.json", 2**28
_RESULTS = (Fit, Tuning, Selection, Regressor)
_KERNELS = "Gaussian Matern12 Matern32 Matern52 Linear Polynomial Sobolev".split()  # noqa: SIM905
_CLASSES: dict[str, Any] = {
    **{f"kernels.{name}": getattr(kernels, name) for name in _KERNELS},
    **{f"kernels.{n}": getattr(kernels, f"_{n}") for n in ("Constant", "Sum", "Product", "Custom")},
    **{f"bases.{name}": getattr(bases, name) for name in bases.__all__},
    **{
        kind.__name__: kind
        for kinds in (
            (LinearFit, LeastSquaresFit, SparseFit, KernelFit, GradientFit, Basis),
            (CrossValidation, LeaveOneOut, Stability),
            (Selection, HeldOut, Regressor, Expansion, Warp, Blend, Spread),
            (Schema, Target, Number, Category),
        )
        for kind in kinds
    },
}
_NAMES = {kind: name for name, kind in _CLASSES.items()}


def save(result: Any, path: str | os.PathLike[str]) -> None:
    """Write a fit, tuning result, selection or regressor. A failure leaves any old file whole.

    Kernel models hold some or all of their training rows, so the file does too.
    """
    if not isinstance(result, _RESULTS):
        got = type(result).__name__
        raise ValueError(f"save(result, path) takes a fit, selection or regressor; got {got}.")
    with replacing(Path(path).expanduser()) as file, zipfile.ZipFile(file, "w") as archive:
        result = result._completed() if isinstance(result, Selection) else result
        tree = _Writer(archive).write(result)
        index = {"format": FORMAT, "written_by": __version__, "result": tree}
        archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index, allow_nan=False))


def load(path: str | os.PathLike[str], *, classes: Iterable[Any] = ()) -> Any:
    """Read what `save` wrote. Nothing in the file is run.

    Args:
        classes: Your own classes or functions that the result uses, such as a kernel.
    """
    path, name = Path(path).expanduser(), quoted(Path(path).name)
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {quoted(path)}.")
    try:
        with zipfile.ZipFile(path) as archive:
            return _Reader(archive, classes).result()
    except _Refusal as refusal:
        raise ValueError(f"{name} {refusal}") from None
    except (zipfile.BadZipFile, *_SIGNS_OF_DAMAGE):
        with path.open("rb") as file:
            started_as_ours = file.read(2) == b"PK"
        problem = "is truncated or damaged." if started_as_ours else _FOREIGN
        raise ValueError(f"{name} {problem}") from None


_FOREIGN = "was not written by rk.save."
_SIGNS_OF_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    EOFError,
    RuntimeError,
    MemoryError,
)


class _Refusal(Exception):
    pass


def _field_names(kind: Any) -> list[str] | None:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(kind._fields) if hasattr(kind, "_fields") else None


class _Writer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive

    def write(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, np.ndarray | jax.Array):
            member = f"{len(self.archive.filelist)}.npy"
            with self.archive.open(zipfile.ZipInfo(member), "w", force_zip64=True) as file:
                np.lib.format.write_array(file, np.asarray(value), allow_pickle=False)
            return {"jax" if isinstance(value, jax.Array) else "numpy": member}
        if isinstance(value, np.generic):
            return self.write(value.item())
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if kind in (list, tuple):
            return {kind.__name__: [self.write(each) for each in value]}
        if kind is dict:
            return {"dict": [[self.write(key), self.write(each)] for key, each in value.items()]}
        if kind is callables._Opaque:
            return {"opaque": self.write(callables.unwrapped(value))}
        if callable(value) and hasattr(value, "__qualname__"):
            return {"function": value.__name__}
        if (names := _field_names(kind)) is None and not hasattr(value, "__dict__"):
            raise ValueError(f"Cannot save a {kind.__name__}: it is not made of arrays and text.")
        fields = {
            n: self.write(getattr(value, n)) for n in (vars(value) if names is None else names)
        }
        return (
            {"class": [_NAMES[kind], fields]}
            if kind in _NAMES
            else {"own": [kind.__name__, fields]}
        )


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, classes: Iterable[Any]) -> None:
        self.archive, self.own = archive, {each.__name__: each for each in classes}
        self.on_device = True

    def result(self) -> Any:
        members = self.archive.infolist()
        if _INDEX not in self.archive.namelist():
            raise _Refusal(_FOREIGN)
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise _Refusal("has been recompressed; load the file as rk.save wrote it.")
        if self.archive.getinfo(_INDEX).file_size > _MAX_INDEX_BYTES:
            raise _Refusal("has an index past the limit of 256 MiB.")
        index = json.loads(self.archive.read(_INDEX))
        if index["format"] > FORMAT:
            raise _Refusal(
                f"is in format {int(index['format'])}, which is newer than this release reads "
                f"({FORMAT}). Upgrade rkhs-jax."
            )
        kind, fields = index["result"]["class"]
        self.on_device = _CLASSES[kind] not in (Selection, Regressor)
        if (
            self.on_device
            and self._array(*fields["lam"].values()).dtype != jnp.zeros(()).dtype == "float32"
        ):
            raise _Refusal(
                "holds a float64 fit, which JAX would silently round. "
                'First call jax.config.update("jax_enable_x64", True).'
            )
        if not isinstance(result := self.read(index["result"]), _RESULTS):
            raise TypeError
        return result

    def _array(self, member: str) -> np.ndarray:
        with self.archive.open(member) as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
            file.read()  # The checksum is tested at the end of the member.
        return array

    def read(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        match tag:
            case "jax" if self.on_device:
                return jnp.asarray(self._array(content))
            case "jax" | "numpy":
                return self._array(content)
            case "float":
                return float(content)
            case "list" | "tuple":
                return (list if tag == "list" else tuple)(map(self.read, content))
            case "dict":
                return {self.read(key): self.read(each) for key, each in content}
            case "opaque":
                return callables.as_pytree(self.read(content))
            case "function":
                return self._given(content)
            case "class" | "own":
                kind = _CLASSES[content[0]] if tag == "class" else self._given(content[0])
                return _built(kind, {name: self.read(each) for name, each in content[1].items()})
        raise KeyError(tag)

    def _given(self, name: str) -> Any:
        if name not in self.own:
            raise _Refusal(
                f"uses your own {quoted(name)}. Pass it in: rk.load(path, classes=[...])."
            )
        return self.own[name]


def _built(kind: Any, fields: dict[str, Any]) -> Any:
    if (names := _field_names(kind)) is not None and set(names) != set(fields):
        raise TypeError
    if issubclass(kind, tuple):
        return kind(**fields)
    built = object.__new__(kind)
    vars(built).update(fields)
    return built
