"""Tune lam at each setting of a model's other parameters, and keep the best."""

import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from .._core.checks import is_traced, nearest
from .._core.errors import InputError, quietly, warn
from .._core.text import listed, quoted
from .._models.shortcuts import Model
from .._parts import kernels
from .result import Searched, Setting, Tuning, described, report

SearchLike = Mapping[str, Iterable[Any]]
AnyTuning = TypeVar("AnyTuning", bound=Tuning)
MAX_SETTINGS = 1000
_PARTS = "kernel", "basis", "penalty", "sketch"
# These define the score, so that scores at two of their values could not be compared.
_OF_THE_SCORE = "family", "sample_weight", "offset", "strata"


def best_of(
    tune: Callable[[dict[str, Any]], AnyTuning],
    model: Model,
    options: dict[str, Any],
    search: SearchLike | None,
) -> AnyTuning:
    """`tune(options)`, at the best setting if there is a search, and reported on."""
    if search is not None and "search" in parameters_of(model):
        options, search = options | {"search": search}, None  # It is the model's own option.
    if search is None:
        with _naming_mistakes(model, options, ()):
            report(result := tune(options))
        return result
    settings = _settings(search)
    candidates = [_with_setting(model, options, setting) for setting in settings]
    best, index, curves, choices = None, 0, [], []
    for place, candidate in enumerate(candidates):
        # The data would draw the same warnings at every setting.
        with quietly(bool(place)), _naming_mistakes(model, options, search):
            found = tune(candidate)
        if is_traced(found.score):
            raise InputError("search cannot be used under jit or vmap; vmap over the parameter.")
        curves.append([np.asarray(part) for part in (found.lam, found.score, found.score_se)])
        choices.append(int(found.best_index))
        if best is None or found._loss < best._loss:
            best, index = found, place
    assert best is not None
    lam, score, score_se = map(np.stack, zip(*curves, strict=True))
    best = replace(best, search=Searched(settings, lam, score, score_se, tuple(choices), index))
    report(best)
    if failed := [described(settings[i]) for i in np.flatnonzero(np.isnan(score).all(1))]:
        warn(f"The search ignored settings at which no fit was ok: {listed(failed)}.")
    return best


def _settings(search: SearchLike) -> tuple[Setting, ...]:
    """Every combination, with the last name's values changing fastest."""
    if not (isinstance(search, Mapping) and search and all(isinstance(n, str) for n in search)):
        raise InputError(
            f'search must give names and their values, as {{"l1_ratio": [0.5, 1]}}; got {search!r}.'
        )
    lists = [_values(name, values) for name, values in search.items()]
    if (count := math.prod(map(len, lists))) > MAX_SETTINGS:
        raise InputError(f"search has {count:,} settings, past the limit of {MAX_SETTINGS:,}.")
    return tuple(dict(zip(search, each, strict=True)) for each in itertools.product(*lists))


def _values(name: str, given: Any) -> list[Any]:
    if hasattr(given, "__array__"):
        given = np.asarray(given).tolist()
    if isinstance(given, str) or not isinstance(given, Iterable) or not (values := list(given)):
        raise InputError(f"search needs a list of values for {quoted(name)}; got {given!r}.")
    return values


def _with_setting(model: Model, options: dict[str, Any], setting: Setting) -> dict[str, Any]:
    """A name is one of the model's options, or else an argument of its kernel or other part."""
    own, chosen = parameters_of(model), dict(options)
    for name in sorted(setting, key=lambda name: name not in own):  # A part, then its arguments.
        if name in ("lam", "key", *_OF_THE_SCORE):
            reason = "the scores could not be compared" if name in _OF_THE_SCORE else "pass it once"
            raise InputError(f"search cannot vary {name}: {reason}.")
        if name in options:
            raise InputError(f"{name} is both given and searched; leave one out.")
        parts = _parts(model, chosen)
        owners = [kind for kind, part in parts.items() if name in parameters_of(type(part))]
        if name not in own and owners:
            chosen[owners[0]] = _rebuilt(parts[owners[0]], name, setting[name])
        else:
            chosen[name] = setting[name]
    return chosen


@contextmanager
def _naming_mistakes(model: Model, options: dict[str, Any], names: Iterable[str]) -> Iterator[None]:
    """Only a call shows which names a model takes, since it may pass its keywords on."""
    try:
        yield
    except TypeError as error:
        wrong = [name for name in names if f"keyword argument '{name}'" in str(error)]
        if not wrong:
            if any(f"keyword argument '{name}'" in str(error) for name in options):
                error.add_note("A tuner passes keywords that are not its own to the model.")
            raise
        takers = model, *map(type, _parts(model, options).values())
        taken = (each for taker in takers for each in parameters_of(taker).values())
        known = [each.name for each in taken if each.kind is not each.VAR_KEYWORD]
        raise InputError(
            f"search names {quoted(wrong[0])}, which neither the model nor its kernel, basis, "
            f"penalty or sketch takes. The nearest is {quoted(nearest(wrong[0], known)[0])}."
        ) from None


def _parts(model: Model, options: dict[str, Any]) -> dict[str, Any]:
    given = (model.keywords if isinstance(model, functools.partial) else {}) | options
    default = {"kernel": kernels.Gaussian(1.0)} if "kernel" in parameters_of(model) else {}
    return default | {kind: given[kind] for kind in _PARTS if given.get(kind) is not None}


def _rebuilt(part: Any, name: str, value: Any) -> Any:
    """Through its constructor, which checks the value."""
    others = [each for each in parameters_of(type(part)) if each != name]
    if not all(hasattr(part, each) for each in others):
        raise InputError(f"search cannot set {name} in a {type(part).__name__}; list whole ones.")
    return type(part)(**{each: getattr(part, each) for each in others}, **{name: value})


def parameters_of(function: Any) -> Mapping[str, inspect.Parameter]:
    of_class = isinstance(function, type)
    try:
        found = inspect.signature(function.__init__ if of_class else function).parameters
    except (TypeError, ValueError):
        return {}
    return dict(list(found.items())[of_class:])
