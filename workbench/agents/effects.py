"""Finds the counters, logs and caches that functions fill, and the files that they read."""

from __future__ import annotations

import inspect
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from types import FunctionType, MemberDescriptorType, MethodType
from typing import Any

from workbench.agents.bytecode import ANY, Call, Ref, Step, parameters, uses

FILLING_METHODS = {
    *("append", "appendleft", "extend", "extendleft", "insert", "add", "update", "subtract"),
    *("setdefault", "__setitem__"),
}
CONTAINERS = list, set, deque, bytearray, MutableMapping

Bindings = dict[str, list[Any]]
"""The objects that each parameter may hold."""


class Effects:
    """What the functions that were followed do to the objects that exist now."""

    def __init__(self, is_users: Callable[[Any], bool]) -> None:
        self.is_users = is_users
        self.names: set[str] = set()
        """The attributes and texts that they mention."""
        self.searched: set[str] = set()
        """The texts that they look for, as a test for leaks does."""
        self.files_read: set[Path] = set()
        self.files_written: set[Path] = set()
        self._assigned: dict[int, set[Any]] = defaultdict(set)
        self._followed: dict[Any, Any] = {}

    def size(self) -> int:
        """Return a count that grows whenever more is known of what is filled or searched for."""
        return len(self.searched) + sum(map(len, self._assigned.values()))

    def assigned(self, owner: Any) -> set[Any]:
        """Return the keys or attributes of `owner` that are set, with `ANY` for unknown ones."""
        return self._assigned.get(id(owner), set())

    def follow(self, callee: Any, args: Any = (), kwargs: Bindings | None = None) -> None:
        """Note a call's effects. For each argument, give a list of what it may be."""
        kwargs = kwargs or {}
        if isinstance(callee, partial):
            preset = {name: [value] for name, value in callee.keywords.items()}
            self.follow(callee.func, [*([arg] for arg in callee.args), *args], preset | kwargs)
        elif isinstance(callee, MethodType):
            self.follow(callee.__func__, [[callee.__self__], *args], kwargs)
        elif isinstance(callee, FunctionType) and self.is_users(callee):
            given = dict(zip(parameters(callee.__code__), args, strict=False)) | kwargs
            self._follow_body(callee, {name: each for name, each in given.items() if each})
        if wrapped := attributes(callee).get("__wrapped__"):
            self.follow(wrapped, args, kwargs)

    def _follow_body(self, function: FunctionType, given: Bindings) -> None:
        key = id(function), *((name, *map(id, values)) for name, values in given.items())
        if key in self._followed:
            return
        self._followed[key] = function, given  # Kept alive, so that no id is used twice.
        found = uses(function.__code__)
        self.names |= found.attributes | found.texts | (found.globals & {"getattr", "vars"})
        known = {name: [value] for name, value in (defaults(function) | closure(function)).items()}
        resolve = partial(self._resolve, function, known | given)
        for target in found.assigned:
            if target.steps:
                self._note_assignment(target, resolve)
            elif target.scope == "global":
                self._assigned[id(function.__globals__)].add(target.root)
            else:
                self._assigned[id(cells(function)[target.root])].add(ANY)
        for ref in found.searched:
            self.searched.update(each for each in resolve(ref) if isinstance(each, str))
        for call in found.calls:
            self._note_call(call, resolve)

    def _note_assignment(self, target: Ref, resolve: Callable[..., list[Any]]) -> None:
        *path, last = target.steps
        if path and path[-1] in [Step(name, True) for name in ("loc", "iloc", "at", "iat")]:
            path, last = path[:-1], Step(ANY, False)
        for owner in resolve(Ref(target.scope, target.root, (*path,)), fills=True):
            self._assigned[id(vars(owner) if inspect.ismodule(owner) else owner)].add(last.key)

    def _note_call(self, call: Call, resolve: Callable[..., list[Any]]) -> None:
        ref = call.callee
        name = str(ref.steps[-1].key if ref.steps else ref.root)
        args = [*map(resolve, call.args)]
        kwargs = {key: resolve(value) for key, value in call.kwargs.items()}
        first = args[0] if args else []
        for callee in resolve(ref, fills=name in FILLING_METHODS):
            if is_filling_method(callee):
                keys: Any = [ANY]
                if name == "update" and not args:
                    keys = kwargs
                elif name == "setdefault" and _is_constant(call.args[0]):
                    keys = first
                self._assigned[id(callee.__self__)].update(keys)
            self.follow(callee, args, kwargs)
        if name in ("heappush", "insort", "shuffle"):
            for owner in first:
                self._assigned[id(owner)].add(ANY)
        elif name == "setattr" and args[1:]:
            for owner, key in product(first, args[1]):
                self._assigned[id(owner)].add(key)
        elif name == "open" or name.startswith(("read_", "write_", "to_")):
            owner = resolve(Ref(ref.scope, ref.root, ref.steps[:-1])) if ref.steps else []
            given = [v for each in (owner, *args[:2], kwargs.get("mode", ())) for v in each]
            self._note_file(name, [value for value in given if isinstance(value, str | Path)])

    def _note_file(self, function: str, given: list[str | Path]) -> None:
        mode = str(given[1]) if function == "open" and given[1:] else ""
        writes = function.startswith(("write_", "to_")) or {*mode} & {*"wax+"}
        (self.files_written if writes else self.files_read).update(map(Path, given[:1]))

    def _resolve(
        self, function: FunctionType, known: Bindings, ref: Ref | None, fills: bool = False
    ) -> list[Any]:
        """The objects that an expression may stand for. None of the user's code is run."""
        if ref is None:
            return []
        found = [ref.root] if ref.scope == "constant" else known.get(ref.root, [])
        if ref.scope == "global":
            found = [function.__globals__[ref.root]] if ref.root in function.__globals__ else []
        for step in ref.steps:
            for owner in found:
                if fills and isinstance(owner, defaultdict) and not step.is_attribute:
                    self._assigned[id(owner)].add(step.key)
            found = [value for owner in found for value in _inside(owner, step)]
        return found


def is_filling_method(value: Any) -> bool:
    return (
        inspect.isroutine(value)
        and isinstance(getattr(value, "__self__", None), CONTAINERS)
        and value.__name__ in FILLING_METHODS
    )


def _is_constant(ref: Ref | None) -> bool:
    return ref is not None and ref.scope == "constant"


def _inside(owner: Any, step: Step) -> Iterator[Any]:
    if type(owner) in (str, int, float):
        return
    if step.is_attribute:
        own, static = attributes(owner), inspect.getattr_static(owner, step.key, None)
        if step.key == "__class__":
            yield type(owner)
        elif step.key in own and not isinstance(owner, type):
            yield own[step.key]
        elif isinstance(static, FunctionType | classmethod | staticmethod) or (
            isinstance(owner, CONTAINERS) and step.key in FILLING_METHODS and static
        ):
            yield getattr(owner, step.key)
        elif static is not None:
            yield static
    elif isinstance(owner, dict):
        keys = [*owner] if step.key is ANY else [step.key]
        yield from (dict.get(owner, key) for key in keys if key in owner)
    elif isinstance(owner, list | tuple):
        with suppress(IndexError, TypeError):
            yield from owner if step.key is ANY else [owner[step.key]]


def attributes(value: Any) -> Mapping[str, Any]:
    """What an object holds in its `__dict__` and its slots."""
    try:
        found = object.__getattribute__(value, "__dict__")
    except AttributeError:
        found = {}
    slots = {}
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(slot, MemberDescriptorType):
                with suppress(AttributeError):
                    slots[name] = slot.__get__(value)
    for name in ("__pydantic_private__", "__pydantic_extra__"):
        slots |= slots.pop(name, None) or {}
    return {**found, **slots} if slots else found


def cells(function: FunctionType) -> dict[str, Any]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def closure(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in cells(function).items():
        with suppress(ValueError):  # It was never set.
            found[name] = cell.cell_contents
    return found


def defaults(function: FunctionType) -> dict[str, Any]:
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    given = zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False)
    return dict(given) | (function.__kwdefaults__ or {})
