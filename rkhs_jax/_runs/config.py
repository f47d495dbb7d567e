"""Read a YAML file into a dataclass, checking all of it before any work starts."""

import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from .._core.errors import InputError
from .._core.text import printable, quoted
from .conversion import Mistake, Place, converted, dotted

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 2**20, 20, 100_000
_OVERRIDE, _NULL = "override", ScalarNode("tag:yaml.org,2002:null", "")
_MERGE, _TOO_VAST = "tag:yaml.org,2002:merge", f"expands past the limit of {MAX_VALUES:,} values."
Config = TypeVar("Config")


def read_config(
    path: str | os.PathLike[str], schema: type[Config], overrides: Iterable[str] = ()
) -> Config:
    """An instance of the dataclass `schema`, filled in from a YAML file.

    Fields may be `bool`, `int`, `float`, `str`, `Path` (relative to the file), a `Literal`, another
    dataclass, a `list` or `dict[str, ...]` of these, or a union such as `int | None`. A mistake
    raises `ValueError` with its line and key, as does a `ValueError` from `__post_init__`.

    Args:
        overrides: Settings like "model.sketch.m=30", which replace the file's. One that leads into
            a list of mappings is set in each, unless it picks one, as "data[0].name=a" does.
    """
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"There is no config file {quoted(path)}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{quoted(path.name)} is larger than the limit of 1 MiB for a config.")
    root = _compose(path.read_bytes(), path.name) or _mapping([])
    for override in overrides:
        key, equals, value = override.partition("=")
        if not (equals and key.strip()) or key.count(".") > MAX_DEPTH:
            raise InputError(f"An override looks like key=value; got {quoted(override)}.")
        root = _overridden(root, key.strip(), _compose(value, _OVERRIDE) or _NULL)
    document = _Document(root, path.name)
    try:
        return converted(document.data, schema, path.parent)
    except Mistake as mistake:
        raise document.error(mistake) from None


class _Merging(yaml.SafeLoader):
    """Fills in each `<<: *other` as it is composed, so that overrides and errors see plain keys."""

    copied = 0

    def compose_mapping_node(self, anchor: Any) -> MappingNode:
        node = super().compose_mapping_node(anchor)
        merges = [value for key, value in node.value if key.tag == _MERGE]
        node.value = [(key, value) for key, value in node.value if key.tag != _MERGE]
        lists = (each.value if isinstance(each, SequenceNode) else [each] for each in merges)
        for source in itertools.chain(*lists):
            if not isinstance(source, MappingNode):
                raise yaml.MarkedYAMLError(None, None, "<< takes mappings", source.start_mark)
            own = {key.value for key, _ in node.value if isinstance(key, ScalarNode)}
            is_new = [not isinstance(k, ScalarNode) or k.value not in own for k, _ in source.value]
            node.value += itertools.compress(source.value, is_new)
            self.copied += len(node.value) + len(source.value)
            if self.copied > MAX_VALUES:
                raise InputError(f"{printable(self.name)} {_TOO_VAST}")
        return node


def _compose(source: str | bytes, name: str) -> Node | None:
    try:
        depth = 0
        for event in yaml.parse(source, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(f"{printable(name)} nests deeper than the limit of {MAX_DEPTH}.")
        loader = _Merging(source)
        loader.name = name
        return loader.get_single_node()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{printable(name)}, line {line}: not valid YAML: {problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{printable(name)} is not text; save it as UTF-8.") from None


def _mapping(pairs: list[tuple[Node, Node]], mark: Any = None) -> MappingNode:
    return MappingNode("tag:yaml.org,2002:map", pairs, mark)


def _overridden(node: Node | None, path: str, value: Node) -> Node:
    """With `value` at `path`, which is like "data[1].name"."""
    if not path:
        return value
    if isinstance(node, SequenceNode) and {type(each) for each in node.value} == {MappingNode}:
        if not (only := re.match(r"\[(\d{1,9})\]\.?", path)):
            return SequenceNode(node.tag, [_overridden(each, path, value) for each in node.value])
        if (index := int(only[1])) >= len(items := list(node.value)):
            last = len(items) - 1
            raise InputError(f"An override picks [{index}], and its list ends at [{last}].")
        items[index] = _overridden(items[index], path[only.end() :], value)
        return SequenceNode(node.tag, items)
    pairs = list(node.value) if isinstance(node, MappingNode) else []
    # A key that is there already may hold dots, as a model's label or a sweep's key does.
    starts = [path[: end.start()] for end in re.finditer(r"[.\[]|$", path)]
    keys = [key.value for key, _ in pairs]
    key = next((each for each in starts if each in keys), path.partition(".")[0])
    index = keys.index(key) if key in keys else len(pairs)
    old = pairs[index][1] if key in keys else None
    name = ScalarNode("tag:yaml.org,2002:str", key)
    pairs[index : index + 1] = [(name, _overridden(old, path[len(key) :].removeprefix("."), value))]
    return _mapping(pairs, None if node else value.start_mark)


class _Document:
    """A YAML tree as lists, dicts and text, with the node that each value came from."""

    def __init__(self, root: Node, name: str) -> None:
        self.name, self.nodes = printable(name), dict[Place, Node]()
        self.data = self._plain(root, ())

    def _plain(self, node: Node, place: Place) -> object:
        self.nodes[place] = node  # Aliases let a small file stand for a vast one.
        if len(self.nodes) > MAX_VALUES or len(place) > MAX_DEPTH + 1:
            raise InputError(f"{self.name} {_TOO_VAST}")
        if isinstance(node, ScalarNode):
            is_null = node.tag.endswith(":null") or (node.value == "None" and node.style is None)
            return None if is_null else node.value
        if isinstance(node, SequenceNode):
            return [self._plain(each, (*place, index)) for index, each in enumerate(node.value)]
        entries = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise self._at(key, "a key must be a plain name.")
            if key.value in entries:
                raise self._at(key, f"the key {quoted(dotted(*place, key.value))} is repeated.")
            entries[key.value] = self._plain(value, (*place, key.value))
        return entries

    def error(self, mistake: Mistake) -> InputError:
        place, node = mistake.place, self.nodes[mistake.place]
        if mistake.is_in_key:
            node = next(key for key, _ in self.nodes[place[:-1]].value if key.value == place[-1])
        if mistake.problem:
            return self._at(node, mistake.problem)
        got = {SequenceNode: "a list", MappingNode: "a mapping"}.get(type(node), quoted(node.value))
        wanted = " or ".join(mistake.wanted)
        return self._at(node, f"{dotted(*place) or 'the config'} must be {wanted}; got {got}.")

    def _at(self, node: Node, problem: str) -> InputError:
        mark: yaml.Mark | None = node.start_mark
        if mark is None:  # An empty file, or a mapping that an override rebuilt.
            return InputError(f"{self.name}: {problem}")
        where = "as overridden" if mark.name == _OVERRIDE else f"line {mark.line + 1}"
        return InputError(f"{self.name}, {where}: {problem}")
