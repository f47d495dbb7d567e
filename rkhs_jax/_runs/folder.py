"""A run's folder: what it belongs to, the results so far, and the results in the end."""

import dataclasses
import hashlib
import importlib.metadata
import json
import platform
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import jax
import pandas as pd
import yaml

from .. import __version__
from .._core.errors import InputError
from .._core.files import UNFINISHED, replacing
from .._core.text import Notices, as_csv_text, quoted
from .plan import Plan
from .schema import PeerConfig

FORMAT = 2  # Runs of format 1 split their rows at random, and resume so.
_PACKAGES = "jax", "jaxlib", "optax", "equinox", "numpy", "pandas"
_ELSEWHERE = "another folder with --out."


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self._parts = path, path / "unfinished"
        self.format = FORMAT

    @property
    def finished(self) -> bool:
        return (self.path / "results.csv").is_file()

    def write(self, name: str, text: str) -> None:
        with replacing(self.path / name) as file:
            file.write(text.encode())

    def write_csv(self, name: str, table: pd.DataFrame) -> None:
        self.write(name, table.map(as_csv_text).to_csv(index=False, lineterminator="\n"))

    def done(self) -> dict[int, pd.DataFrame]:
        """The results of each fit that an earlier attempt completed."""
        parts = (json.loads(file.read_bytes()) for file in self._parts.glob("*.json"))
        return {int(fit): pd.DataFrame(table) for part in parts for fit, table in part.items()}

    def keep(self, results: dict[int, pd.DataFrame]) -> None:
        self._parts.mkdir(exist_ok=True)
        document = {fit: table.to_dict("list") for fit, table in results.items()}
        self.write(f"{self._parts.name}/{min(results)}.json", json.dumps(document))

    def finish(self, results: pd.DataFrame) -> None:
        self.write_csv("results.csv", results)
        shutil.rmtree(self._parts)


@contextmanager
def claimed(path: Path, plan: Plan, files: set[Path]) -> Iterator[Folder]:
    """`path` for this run alone, unless it holds anything else or another run is at work in it."""
    # Data files count by content, so that a project can move and an edited table cannot hide.
    content = [_plain(plan, lambda file: file.name), sorted(map(_digest, files))]
    fingerprint = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    # Fits are kept by their number, which follows the order of keys. The fingerprint does not.
    order = [*plan.sweep, *(plan.models or ())]
    _own_record(path, fingerprint, order)  # Before the lock too, so a refused folder gets none.
    path.mkdir(parents=True, exist_ok=True)
    folder, lock = Folder(path), filelock.FileLock(path / f"{UNFINISHED}lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        advice = f"Wait for it, or choose {_ELSEWHERE}"
        raise InputError(f"Another run is at work in {quoted(path)}. {advice}") from None
    try:
        record, environment = _own_record(path, fingerprint, order), _environment(plan)
        if record is None:
            document = {"format": FORMAT, "fingerprint": fingerprint, "order": order}
            folder.write("run.json", json.dumps(document | environment, indent=2))
        elif not folder.finished and record | environment != record:
            Notices().add("This run began with other versions or another device; see run.json.")
        folder.format = (record or {}).get("format", FORMAT)
        config = _plain(plan, lambda file: str(file.resolve()))
        folder.write("config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
        yield folder
    finally:
        lock.release()
        if folder.finished:  # Sooner, two runs could each lock a file of this name.
            Path(lock.lock_file).unlink(missing_ok=True)


def _own_record(path: Path, fingerprint: str, order: list[str]) -> dict[str, Any] | None:
    """What run.json holds, or None for a new folder. Any folder of another run is refused."""
    if not (file := path / "run.json").is_file():
        if path.exists() and any(not each.name.startswith(UNFINISHED) for each in path.iterdir()):
            raise InputError(f"{quoted(path)} holds other files. Choose {_ELSEWHERE}")
        return None
    try:
        record = dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError):
        record = {}
    if record.get("fingerprint") != fingerprint or record.get("order", order) != order:
        held = "the results of another config, or of other data"
        raise InputError(f"{quoted(path)} holds {held}. Choose {_ELSEWHERE}")
    return record


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _plain(value: Any, spell: Callable[[Path], str]) -> Any:
    """A config as YAML and JSON can hold it."""
    if dataclasses.is_dataclass(value):
        value = {k.removesuffix("_"): v for k, v in vars(value).items() if v is not None}
        value |= value.pop("keywords", {})  # An estimator's stand beside its name.
    if isinstance(value, dict):
        return {key: _plain(each, spell) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each, spell) for each in value]
    return spell(value) if isinstance(value, Path) else value


def _environment(plan: Plan) -> dict[str, Any]:
    versions = {"python": platform.python_version(), "rkhs-jax": __version__}
    versions |= {name: importlib.metadata.version(name) for name in _PACKAGES}
    for peer in (each for each in (plan.models or {}).values() if isinstance(each, PeerConfig)):
        package = peer.name.partition(".")[0]
        versions[package] = str(getattr(sys.modules.get(package), "__version__", "unknown"))
    return {"versions": versions, "device": jax.devices()[0].device_kind}
