"""Read a YAML file into a dataclass, checking all of it before any work starts.

The dataclass's types decide what each value means, not YAML's guesses. So `1e-3` is a number,
`010` is ten, and `no` stays text where text is expected.
"""

import dataclasses
import math
import os
import types
import typing
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, TypeVar

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from .._core.checks import nearest
from .._core.errors import InputError
from .._core.text import printable, quoted

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 2**20, 20, 100_000
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_OVERRIDE = "override"
Config = TypeVar("Config")


def read_config(
    path: str | os.PathLike[str], schema: type[Config], overrides: Iterable[str] = ()
) -> Config:
    """An instance of the dataclass `schema`, filled in from a YAML file.

    Fields may be `bool`, `int`, `float`, `str`, `Path` (relative to the file), a `Literal`, another
    dataclass, a `list` or `dict[str, ...]` of these, or a union such as `int | None`. A mistake
    raises `ValueError` with its line and key, as does a `ValueError` from `__post_init__`.

    Args:
        overrides: Settings like "model.sketch.m=30", which replace the file's.
    """
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"There is no config file {quoted(path)}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{quoted(path.name)} is larger than the limit of 1 MiB for a config.")
    root = _compose(path.read_bytes(), path.name) or _mapping([])
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise InputError(f"An override looks like key=value; got {quoted(override)}.")
        root = _overridden(root, key.strip().split("."), _compose(value or "null", _OVERRIDE))
    return _Reader(path).convert(root, schema, "")


def _compose(source: str | bytes, name: str) -> Any:
    try:
        depth = 0
        for event in yaml.parse(source, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(f"{printable(name)} nests deeper than the limit of {MAX_DEPTH}.")
        loader = yaml.SafeLoader(source)
        loader.name = name
        return loader.get_single_node()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{printable(name)}, line {line}: not valid YAML: {problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{printable(name)} is not text; save it as UTF-8.") from None


def _mapping(pairs: list[tuple[Node, Node]]) -> MappingNode:
    return MappingNode("tag:yaml.org,2002:map", pairs)


def _overridden(node: Node | None, keys: list[str], value: Node) -> Node:
    if not keys:
        return value
    pairs = list(node.value) if isinstance(node, MappingNode) else []
    index = next((i for i, (key, _) in enumerate(pairs) if key.value == keys[0]), len(pairs))
    old = pairs[index][1] if index < len(pairs) else None
    name = ScalarNode("tag:yaml.org,2002:str", keys[0])
    pairs[index : index + 1] = [(name, _overridden(old, keys[1:], value))]
    return _mapping(pairs)


class _Mismatch(InputError):
    """A value is of the wrong kind altogether, so another member of a union may fit."""

    def __init__(self, message: str, node: Node) -> None:
        super().__init__(message)
        self.node = node


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path, self.values = path, 0

    def convert(self, node: Node, kind: Any, key: str) -> Any:
        self.values += 1  # Aliases let a small file stand for a vast one.
        if self.values > MAX_VALUES or key.count(".") + key.count("[") > MAX_DEPTH:
            raise InputError(f"{self.path.name} expands past the limit of {MAX_VALUES:,} values.")
        origin, members = typing.get_origin(kind), typing.get_args(kind)
        if origin in (types.UnionType, typing.Union):
            for member in members:
                try:
                    return self.convert(node, member, key)
                except _Mismatch as mismatch:
                    if mismatch.node is not node:
                        raise
        elif dataclasses.is_dataclass(kind) and isinstance(node, MappingNode):
            return self._dataclass(node, kind, key)
        elif origin is dict and isinstance(node, MappingNode):
            return {
                name: self.convert(value, members[1], _join(key, name))
                for name, (_, value) in self._entries(node, key).items()
            }
        elif origin is list and isinstance(node, SequenceNode):
            return [self.convert(v, members[0], f"{key}[{i}]") for i, v in enumerate(node.value)]
        elif isinstance(node, ScalarNode):
            try:
                return self._scalar(node, kind)
            except (ValueError, KeyError):
                pass
        got = "a list" if isinstance(node, SequenceNode) else "a mapping"
        got = quoted(node.value) if isinstance(node, ScalarNode) else got
        problem = f"{key or 'the config'} must be {_describe(kind)}; got {got}."
        raise _Mismatch(self._at(node, problem), node)

    def _scalar(self, node: ScalarNode, kind: Any) -> Any:
        text = node.value
        if node.tag.endswith(":null") or (text == "None" and node.style is None):
            return {types.NoneType: None}[kind]
        if typing.get_origin(kind) is Literal:
            return {str(choice).casefold(): choice for choice in typing.get_args(kind)}[
                text.casefold()
            ]
        parsers = {
            bool: lambda: _TRUTH[text.casefold()],
            int: lambda: _whole(text),
            float: lambda: _finite(text),
            str: lambda: text,
            Path: lambda: self.path.parent / Path(text).expanduser(),
        }
        return parsers[kind]()

    def _entries(self, node: MappingNode, key: str) -> dict[str, tuple[Node, Node]]:
        entries: dict[str, tuple[Node, Node]] = {}
        for name, value in node.value:
            if not isinstance(name, ScalarNode):
                raise InputError(self._at(name, "a key must be a plain name."))
            if name.value in entries:
                repeated = quoted(_join(key, name.value))
                raise InputError(self._at(name, f"the key {repeated} is repeated."))
            entries[name.value] = name, value
        return entries

    def _dataclass(self, node: MappingNode, schema: Any, key: str) -> Any:
        kinds, entries = typing.get_type_hints(schema), self._entries(node, key)
        # A trailing underscore lets a field be named after a keyword, as `from_` is.
        fields = {field.name.removesuffix("_"): field for field in dataclasses.fields(schema)}
        values = {}
        for name, (name_node, value) in entries.items():
            if name not in fields:
                unknown, meant = _join(key, name), _join(key, nearest(name, fields, 1)[0])
                problem = (
                    f"unknown key {quoted(unknown)}; the nearest valid one is {quoted(meant)}."
                )
                raise InputError(self._at(name_node, problem))
            attribute = fields[name].name
            values[attribute] = self.convert(value, kinds[attribute], _join(key, name))
        for name, field in fields.items():
            required = field.default is field.default_factory is dataclasses.MISSING
            if required and name not in entries:
                raise InputError(self._at(node, f"the key {quoted(_join(key, name))} is missing."))
        try:
            return schema(**values)
        except ValueError as error:
            raise InputError(self._at(node, f"{key}: {error}" if key else str(error))) from None

    def _at(self, node: Node, problem: str) -> str:
        mark: Any = node.start_mark
        if mark is None:  # An empty file, or a mapping that an override rebuilt.
            return f"{printable(self.path.name)}: {problem}"
        if mark.name == _OVERRIDE:
            return f"{printable(self.path.name)}, as overridden: {problem}"
        return f"{printable(self.path.name)}, line {mark.line + 1}: {problem}"


def _join(key: str, name: str) -> str:
    return f"{key}.{name}" if key else name


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _whole(text: str) -> int:
    if text.lstrip("+-").isdecimal():
        return int(text)
    if not (number := _finite(text)).is_integer():
        raise ValueError(text)
    return int(number)


def _describe(kind: Any) -> str:
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return " or ".join(map(_describe, members))
    if origin is Literal:
        return f"one of {', '.join(map(str, members))}"
    names = {bool: "true or false", int: "a whole number", float: "a number", list: "a list"}
    names |= {str: "text", Path: "a path", types.NoneType: "null"}
    return names.get(origin or kind, "a mapping")
