"""What can be told about a user's function without calling it."""

from __future__ import annotations

import dis
import inspect
from collections import defaultdict
from functools import partial
from itertools import pairwise
from typing import Any

from workbench.models.choose import as_backend
from workbench.secrets import is_credential

_CHANGES_IN_PLACE = ("append", "add", "extend", "update", "setdefault", "pop")


def definition(function: Any) -> Any:
    """A function's code and the constants that it reads, the same in every process."""
    if isinstance(function, partial):
        return definition(function.func), presets(function)
    owner = getattr(function, "__self__", None)
    function = inspect.unwrap(function)
    if not hasattr(function, "__code__"):
        call = function.__call__
        return definition(call) if hasattr(call, "__code__") else type(function).__name__

    steps = list(dis.get_instructions(function.__code__))
    in_place = {a.argval for a, b in pairwise(steps) if b.argval in _CHANGES_IN_PLACE}
    changed = in_place | {step.argval for step in steps if "STORE" in step.opname}
    # A list or dict may be a cache or a log. It is a constant only if its name says so.
    tables = not any(step.opname == "STORE_SUBSCR" for step in steps)
    outside = inspect.getclosurevars(function)
    constants = {
        name: _constant(value, tables and name.isupper())
        for name, value in {**outside.globals, **outside.nonlocals}.items()
        if name not in changed
    }
    read = {step.argval for step in steps if step.opname == "LOAD_ATTR"} - in_place
    read -= {step.argval for step in steps if step.opname == "STORE_ATTR"}
    for name in read & _made_with(owner):
        constants[f"self.{name}"] = _constant(vars(owner)[name], tables)
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    return _code(function.__code__), constants, _constant(defaults)


def _made_with(owner: Any) -> set[str]:
    """The attributes that hold its constructor's arguments. Others may be counters or clients."""
    made = type(owner).__init__
    if not inspect.isfunction(made):
        return set()
    given = {*inspect.signature(made).parameters, *getattr(type(owner), "model_fields", ())}
    given.discard(made.__code__.co_varnames[0])
    lines: dict[Any, list[dis.Instruction]] = defaultdict(list)
    for step in dis.get_instructions(made):
        lines[step.positions and step.positions.lineno].append(step)
    for steps in lines.values():  # Such as `self.pattern = re.compile(words)`.
        loaded = {name for s in steps if "LOAD_FAST" in s.opname for name in s.argrepr.split(", ")}
        if loaded & given:
            given |= {step.argval for step in steps if step.opname == "STORE_ATTR"}
    own = getattr(owner, "__dict__", {})
    return {name for name in own if name in given and not is_credential(name, own[name])}


def presets(function: Any) -> list[Any]:
    """The constants and models that `functools.partial` fixed. A key may be changed."""
    if not isinstance(function, partial):
        return []
    named = [value for name, value in function.keywords.items() if not is_credential(name, value)]
    return [
        as_backend(value).identity if hasattr(type(value), "bind_tools") else _constant(value)
        for value in (*function.args, *named)
    ]


def keys_read(function: Any) -> list[str]:
    """The keys that it takes from its first argument, as in `lambda x: x["input"]`."""
    if not inspect.isfunction(function) or not function.__code__.co_argcount:
        return []
    steps = list(dis.get_instructions(function))
    keys = [
        key.argval
        for given, key, use in zip(steps, steps[1:], steps[2:], strict=False)
        if given.opname.startswith(("LOAD_FAST", "LOAD_DEREF"))
        and given.argrepr.rpartition(" ")[2] == function.__code__.co_varnames[0]
        and key.opname == "LOAD_CONST"
        and isinstance(key.argval, str)
        and (use.opname == "BINARY_SUBSCR" or use.argrepr == "[]")
    ]
    return list(dict.fromkeys(keys))


def _code(code: Any) -> Any:
    constants = [_code(c) if inspect.iscode(c) else _constant(c) for c in code.co_consts]
    return code.co_code.hex(), code.co_names, code.co_varnames, constants


def _constant(value: Any, tables: bool = False) -> Any:
    if tables and isinstance(value, dict):
        value = tuple(value.items())
    if isinstance(value, tuple) or (tables and isinstance(value, list)):
        return [_constant(part, tables) for part in value]
    if isinstance(value, frozenset) or (tables and isinstance(value, set)):
        return sorted(map(repr, value))
    value = getattr(value, "pattern", value) if type(value).__name__ == "Pattern" else value
    return value if isinstance(value, str | int | float) else None
