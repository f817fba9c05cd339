"""The version of a user's function, chain or object: a hash of all that it reaches."""

from __future__ import annotations

import hashlib
import inspect
import os
import re
import sys
import uuid
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from enum import Enum
from functools import cached_property, partial, partialmethod
from importlib import import_module
from importlib.util import find_spec, resolve_name
from itertools import takewhile
from pathlib import Path, PurePath
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from workbench.agents.bytecode import ANY, uses
from workbench.agents.effects import (
    Effects,
    attributes,
    cells,
    closure,
    defaults,
    is_filling_method,
)
from workbench.agents.source import canonical_code, is_key, is_library
from workbench.models.backend import Backend
from workbench.records import digest
from workbench.secrets import public_url

STATE = "state"
"""Stands for a counter, a log or a cache."""

_INFRASTRUCTURE = {
    *("_thread", "threading", "asyncio", "_asyncio", "queue", "_queue", "concurrent", "logging"),
    *("multiprocessing", "contextvars", "_contextvars", "weakref", "_weakrefset", "random", "ssl"),
    *("sqlite3", "tqdm", "loguru", "structlog", "ipywidgets", "opentelemetry", "langsmith"),
    *("cachetools", "diskcache", "pydantic_core", "botocore"),
}
"""Packages whose objects, such as locks and loggers, don't affect what a function returns."""
_STATEFUL = {
    *("BaseCheckpointSaver", "BaseCache", "BaseRateLimiter", "BaseChatMessageHistory"),
    *("BaseCallbackHandler", "Generator", "RandomState", "SecretStr"),
}
"""Library classes of that sort."""
_FILLED_ON_USE = re.compile(r"cache|memo(?!r)|^_name$|^_repr$|^_has_warned|approval_identity$")
_RANDOM_ID = re.compile(r"[\da-f]{8}-[\da-f]{4}-[47][\da-f]{3}-[\da-f]{4}-[\da-f]{12}")
_DUNDER = re.compile(r"__(?!doc__|wrapped__|annotations__).*__$|_abc_|_is_protocol")
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "model_post_init", "__setstate__")
_SCALARS = {str, int, float, bool, bytes, complex, type(None)}

_opaque_ids: dict[int, tuple[Any, str]] = {}
"""A random id for each object that can't be inspected, so that no other process matches it."""
_hashed: ContextVar[dict[int, tuple[Any, str]] | None] = ContextVar("hashed", default=None)
"""The code met since the outermost `fingerprint` began. Our agents' settings call it again."""
_MAX_DEPTH, _MAX_OBJECTS = 60, 1_000_000
"""What lies deeper is described afterwards, from the top of the stack, up to that many objects."""


def fingerprint(code: Any) -> str:
    """Return a hash that is the same in every process until `code`, or what it uses, changes."""
    token = _hashed.set(hashed := _hashed.get() or {})
    try:
        if id(code) not in hashed:
            hashed[id(code)] = code, "cycle"
            walk, found = _walked(code)
            files = walk.effects.files_read - walk.effects.files_written
            hashed[id(code)] = code, digest(found, sorted(filter(None, map(_contents, files))))
        return hashed[id(code)][1]
    except BaseException:
        hashed.pop(id(code), None)
        raise
    finally:
        _hashed.reset(token)


def reach(code: Any) -> tuple[list[Any], set[str]]:
    """Return the objects that `code` reaches, and the attributes that the user's part names."""
    walk, _ = _walked(code)
    return [value for value, _ in walk.seen.values()], walk.effects.names


def users_functions(code: Any) -> tuple[list[Any], list[tuple[FunctionType, dict[str, Any]]]]:
    """Return the objects that `code` reaches, and the user's functions with the values they read.

    A value that the code itself sets is left out.
    """
    walk, _ = _walked(code)
    objects, functions = [value for value, _ in walk.seen.values()], []
    for function in objects:
        if type(function) is FunctionType and walk.is_users(function):
            namespace, assigned = function.__globals__, walk.effects.assigned
            names = uses(function.__code__).globals & namespace.keys()
            values = {name: namespace[name] for name in names if name not in assigned(namespace)}
            held = cells(function)
            values |= {k: v for k, v in closure(function).items() if not assigned(held[k])}
            values |= defaults(function)
            functions.append((function, values))
    return objects, functions


def _walked(code: Any) -> tuple[_Walk, Any]:
    walk = _Walk(code)
    # A value may be met before the function that fills it, so walk until nothing more is learnt.
    while True:
        known, names = walk.effects.size(), len(walk.effects.names)
        found = walk.describe_all(code)
        names_matter = walk.depends_on_names and len(walk.effects.names) > names
        if walk.effects.size() == known and not names_matter:
            return walk, found


class _Walk:
    """Describes an object, and all that it reaches, as nested values that can be hashed."""

    def __init__(self, root: Any) -> None:
        while isinstance(root, partial):
            root = root.func
        own = root if inspect.isroutine(root) else type(root)
        # A function counts as the user's even if it was installed, and so does its package.
        installed = inspect.isfunction(root) and _package(own) not in sys.stdlib_module_names
        self.package = _package(own) if installed and _package(own) != "workbench" else None
        self.has_version = hasattr(root, "version") or (
            isinstance(root, FunctionType) and "version" in defaults(root)
        )
        self.effects = Effects(self.is_users)
        self.seen: dict[int, tuple[Any, Any]] = {}
        self.depends_on_names = False
        """Whether it met a module or a class, whose members count once the code names them."""
        self.in_library = False
        """Whether the current value is inside a library's object, where UUIDs are ignored."""
        self._depth = 0
        self._put_off: list[tuple[Any, bool]] = []

    def is_users(self, value: FunctionType | ModuleType | type) -> bool:
        if isinstance(value, FunctionType):
            module, file = value.__globals__.get("__name__"), value.__code__.co_filename
        else:
            module, file = (
                value.__name__ if isinstance(value, ModuleType) else value.__module__,
                "<",
            )
        package = str(module).partition(".")[0]
        if package in ("__main__", self.package):
            return True
        if not file.startswith("<"):
            return not is_library(file)
        if package in sys.stdlib_module_names:
            # A class that `exec` or `make_dataclass` made claims to be from one of these.
            is_made = isinstance(value, type) and module in ("builtins", "abc", "types")
            return is_made and _is_written_in_python(value, sys.modules[package])
        home = attributes(sys.modules.get(package))
        return not is_library(home.get("__file__") or next(iter(home.get("__path__", ())), "<"))

    def describe_all(self, root: Any) -> Any:
        self.seen, self._put_off, self.in_library = {}, [], False
        found = self.describe(root)
        for value, in_library in self._put_off:  # It grows meanwhile.
            if len(self.seen) > _MAX_OBJECTS:  # An edit to the rest would go unseen.
                return found if self.has_version else uuid.uuid4().hex
            self.in_library = in_library
            found = digest(found, self.describe(value))
        return found

    def describe(self, value: Any) -> Any:
        if type(value) in _SCALARS:
            return _RANDOM_ID.sub("", ascii(value)) if self.in_library else ascii(value)
        if id(value) not in self.seen:
            if self._depth == _MAX_DEPTH:
                self._put_off.append((value, self.in_library))
                return f"later {len(self._put_off)}"
            self.seen[id(value)] = value, f"cycle {getattr(type(value), '__name__', '')}"
            outside, depth = self.in_library, self._depth
            self._depth += 1
            try:
                found = self._describe(value)
            except Exception:  # An object that raises when it is inspected.
                found = self._opaque(value)
            self.in_library, self._depth = outside, depth
            self.seen[id(value)] = value, _hash(ascii(found).encode())
        return self.seen[id(value)][1]

    def named(self, owner: Any, values: Mapping[Any, Any], sort: bool = True) -> list[Any]:
        """Describe variables, attributes or items, except API keys and those that the code sets."""
        assigned = self.effects.assigned(owner)
        return [
            (self.describe(name), self.describe(self._without_key(name, values[name])))
            for name in (sorted(values, key=str) if sort else [*values])
            if name not in assigned
        ]

    def _without_key(self, name: Any, value: Any) -> Any:
        return None if is_key(name, value) and value not in self.effects.searched else value

    def _describe(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, partial | partialmethod):
            self.effects.follow(value)
            names = [*inspect.signature(value.func).parameters] if value.args else []
            args = [*map(self._without_key, [*names, *[""] * len(value.args)], value.args)]
            own = {**attributes(value), **value.keywords}
            return self.describe(value.func), self.describe(args), self.named(value, own)
        if is_filling_method(value):
            return STATE
        if isinstance(value, MethodType):
            self.effects.follow(value)
            return self.describe(value.__func__), self.describe(value.__self__)
        if isinstance(value, staticmethod | classmethod):
            return self.describe(value.__func__)
        if isinstance(value, property | cached_property):
            return self.describe(_getter(value))
        if inspect.isbuiltin(value):
            owner = None if inspect.ismodule(value.__self__) else value.__self__
            return value.__name__, self.describe(owner)
        return self._instance(value)

    def _function(self, function: FunctionType, is_called: bool = True) -> Any:
        is_set = [name for name, cell in cells(function).items() if self.effects.assigned(cell)]
        held = {name: value for name, value in closure(function).items() if name not in is_set}
        own = attributes(function)
        if not self.is_users(function):
            if "__wrapped__" not in own:
                return _name(function), self.named(function, held)
            extras = {
                name: own[name] for name in ("__wrapped__", "version", "registry") if name in own
            }
            return self.named(function, extras)
        self.in_library = False
        if is_called:
            self.effects.follow(function)
        found, namespace = uses(function.__code__), function.__globals__
        names = found.globals
        if "globals" in names:  # It looks a tool or a prompt up by name.
            kinds = [k for k, v in namespace.items() if isinstance(v, FunctionType | str)]
            names = names | found.texts | {name for name in kinds if not name.startswith("_")}
        reached = {n: namespace[n] for n in names if n in namespace and not _DUNDER.match(n)}
        reads_environment = {"environ", "getenv"} & (found.globals | found.attributes)
        variables = found.texts | {v for v in reached.values() if isinstance(v, str)}
        return (
            digest(canonical_code(function.__code__)),
            self.named(namespace, reached),
            self.named(None, held),
            self.named(None, defaults(function)),
            self.named(function, own),
            self.named(None, {k: v for k, v in os.environ.items() if k in variables})
            if reads_environment
            else [],
            [self.describe(self._imported(name, namespace)) for name in sorted(found.imports)],
        )

    def _imported(self, name: str, namespace: dict[str, Any]) -> ModuleType | None:
        """A module of the user's that a function imports when it runs."""
        with suppress(ImportError, ValueError):
            name = resolve_name(name, namespace.get("__package__"))
            package = name.partition(".")[0]
            if package not in sys.stdlib_module_names and (spec := find_spec(package)):
                file = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
                if package == self.package or not is_library(file):
                    return import_module(name)
        return None

    def _module(self, module: ModuleType) -> Any:
        if not self.is_users(module):
            return module.__name__
        self.depends_on_names = True
        names, own = self.effects.names, vars(module)
        by_any_name = {"getattr", "vars", "__dict__"} & names
        reached = [n for n in own if (by_any_name or n in names) and not _DUNDER.match(n)]
        return self.named(own, {name: own[name] for name in reached})

    def _class(self, kind: type) -> Any:
        if not self.is_users(kind):
            return _name(kind)
        self.depends_on_names = True
        own, methods = {}, []
        for name, member in sorted(vars(kind).items()):
            if name in _named_tuple_members(kind):
                continue
            function = getattr(member, "__func__", None) or _getter(member)
            if not isinstance(function, FunctionType):
                if not (_DUNDER.match(name) or inspect.ismemberdescriptor(member)):
                    own[name] = member
            elif not name.startswith("__") or self._is_handwritten(function):
                # What a method such as `fit` sets is a setting, unless the code calls that method.
                if name in self.effects.names or name.startswith("__"):
                    self.effects.follow(
                        function, [[kind]] if isinstance(member, classmethod) else []
                    )
                methods.append((name, self._function(function, is_called=False)))
        if issubclass(kind, Enum):
            own = {name: member.value for name, member in kind.__members__.items()}
        is_signature = (kind.__doc__ or "").startswith(f"{kind.__name__}(")  # From `dataclass`.
        own["__doc__"] = "" if is_signature else inspect.cleandoc(kind.__doc__ or "")
        own["__annotations__"] = inspect.get_annotations(kind)
        own["__defaults__"] = _field_defaults(kind)
        return kind.__name__, self.describe(kind.__bases__), methods, self.named(kind, own)

    def _is_handwritten(self, method: FunctionType) -> bool:
        """Whether the user wrote this method. Generated ones differ between Python versions."""
        code = getattr(inspect.unwrap(method), "__code__", method.__code__)
        is_added = code.co_qualname.startswith("__create_fn__") or code.co_name == "__annotate__"
        return not is_added and self.is_users(inspect.unwrap(method))

    def _instance(self, value: Any) -> Any:
        kind = type(value)
        if kind in (list, tuple, dict, set):
            return kind.__name__, self._items(value)
        if isinstance(value, Enum):
            return self.describe(kind), value.name, self.describe(value.value)
        self.in_library = not self.is_users(kind)
        if not self.in_library:
            self._follow_implicit_methods(value)
        elif (known := self._library_object(value)) is not None:
            return known
        own = {
            name: each
            for name, each in attributes(value).items()
            if not _DUNDER.match(name)
            and not isinstance(inspect.getattr_static(kind, name, None), cached_property)
            and not (self.in_library and _FILLED_ON_USE.search(name))
        }
        self.in_library &= not isinstance(value, dict | list | deque)
        if (items := self._items(value)) is None and self.in_library and not attributes(value):
            items = self._pickled(value)
        return self.describe(kind), items, self.named(value, own)

    def _follow_implicit_methods(self, value: Any) -> None:
        """Follow the methods that Python or a base class calls, such as `__call__` and `_run`."""
        kinds = type(value).__mro__
        hooks = {name for kind in kinds if not self.is_users(kind) for name in vars(kind)}
        hooks |= {"ainvoke", "invoke", "forward"}
        for kind in filter(self.is_users, kinds):
            for name, member in vars(kind).items():
                is_implicit = (
                    name in hooks or name.startswith("__") or _getter(member) is not member
                )
                if is_implicit and name not in (*_CONSTRUCTORS, "__setattr__", "__setitem__"):
                    self.effects.follow(_getter(member), [[value]])

    def _items(self, value: Any) -> Any:
        is_filled = ANY in self.effects.assigned(value)
        if isinstance(value, dict | MappingProxyType):
            if isinstance(value, defaultdict) and value.default_factory:
                return STATE if is_filled else self._defaultdict(value)
            return STATE if is_filled else self.named(value, value, sort=False)
        if isinstance(value, set | frozenset):
            return STATE if is_filled else sorted(map(self.describe, value))
        if isinstance(value, list | tuple | deque):
            assigned = self.effects.assigned(value)
            if is_filled:  # A history that grows may begin with its system prompt.
                return [*map(self.describe, takewhile(_is_system_message, value))]
            skipped = {key % len(value) for key in assigned if isinstance(key, int) and value}
            return [self.describe(each) for at, each in enumerate(value) if at not in skipped]
        scalar = next((kind for kind in (str, bytes, int, float) if isinstance(value, kind)), None)
        return scalar and scalar.__repr__(value)

    def _defaultdict(self, value: defaultdict[Any, Any]) -> Any:
        """A mere lookup adds an entry, so those that hold the default are left out."""
        factory: Any = value.default_factory
        is_simple = factory in (int, float, str, list, set, dict) or (
            isinstance(factory, FunctionType) and not factory.__code__.co_names
        )
        blank = self.describe(factory()) if is_simple else None
        entries = [each for each in self.named(value, value, sort=False) if each[1] != blank]
        return self.describe(factory), entries

    def _library_object(self, value: Any) -> Any:
        """Describe an object whose attributes say too much or too little. Else return None."""
        kind, package = type(value), _package(type(value))
        if isinstance(value, Backend):
            return value.identity or self._opaque(value)
        if package == "workbench":
            if isinstance(version := getattr(value, "version", None), str):
                return version
            if callable(getattr(value, "settings", None)):
                return digest(value.settings())
        bases = {base.__name__ for base in kind.__mro__}
        if "BaseChatModel" in bases:
            from workbench.models.choose import as_backend

            return as_backend(value).identity
        if isinstance(value, re.Pattern) or package in ("_regex", "regex"):
            return value.pattern, int(value.flags)
        if isinstance(value, PurePath):
            here = Path.cwd()
            return (value.relative_to(here) if value.is_relative_to(here) else value).as_posix()
        if package in ("numpy", "pandas", "torch") and hasattr(kind, "shape"):
            return self._array(value)
        if package == "typing" or hasattr(kind, "__args__") or hasattr(kind, "__origin__"):
            parts = [
                getattr(value, name, None) for name in ("__origin__", "__args__", "__metadata__")
            ]
            return self.describe(parts) if any(parts) else str(value)
        if "ValueWidget" in bases and not bases & {"IntProgress", "FloatProgress"}:
            return self.named(value, {"value": value.value})
        if "__wrapped__" in attributes(value):
            return self.named(value, {"__wrapped__": value.__wrapped__})
        is_handle = hasattr(kind, "__exit__") or hasattr(kind, "__aexit__")
        is_handle &= not hasattr(kind, "__dataclass_fields__") and package != "workbench"
        is_state = package in _INFRASTRUCTURE or bases & _STATEFUL or value is os.environ
        if is_handle or is_state or isinstance(value, Iterator):
            address = getattr(value, "base_url", None)
            return STATE, address and public_url(str(address))
        return None

    def _array(self, value: Any) -> Any:
        import numpy as np

        if ANY in self.effects.assigned(value):
            return STATE
        if hasattr(value, "columns"):
            columns = {f"{name} {at}": each for at, (name, each) in enumerate(value.items())}
            assigned = {*map(str, self.effects.assigned(value))}
            kept = [(k, v) for k, v in columns.items() if k.rpartition(" ")[0] not in assigned]
            return [(name, self.describe(column)) for name, column in kept]
        if self.effects.assigned(value):
            return STATE
        if hasattr(value, "detach"):
            value = value.detach().cpu()
            value = value.float() if value.is_floating_point() else value
        array = np.asarray(value)
        index = self.describe(value.index) if hasattr(value, "iloc") else None
        if array.dtype.hasobject:
            return array.shape, index, self.describe(array.tolist())
        return array.shape, index, array.dtype.str, _hash(array.tobytes())

    def _pickled(self, value: Any) -> Any:
        """What an object that is written in C would save of itself."""
        if hasattr(value, "__dict__") or hasattr(value, "__slots__"):
            return None
        reduced = value.__reduce_ex__(4)
        return reduced if isinstance(reduced, str) else self.describe([*reduced[1:3]])

    def _opaque(self, value: Any) -> str:
        if self.has_version:
            return _name(type(value))
        return _opaque_ids.setdefault(id(value), (value, uuid.uuid4().hex))[1]


def _is_written_in_python(kind: Any, module: ModuleType) -> bool:
    is_on_heap = kind.__flags__ & 1 << 9
    return bool(is_on_heap) and getattr(module, kind.__name__, None) is not kind


def _named_tuple_members(kind: type) -> tuple[str, ...]:
    fields = vars(kind).get("_fields", ()) if issubclass(kind, tuple) else ()
    return (*fields, "_make", "_replace", "_asdict") if fields else ()


def _field_defaults(kind: type) -> dict[str, Any]:
    """Return the defaults of a dataclass or pydantic model, which are not class attributes."""
    found = {}
    for name, field in vars(kind).get("__dataclass_fields__", {}).items():
        found[name] = field.default_factory if callable(field.default_factory) else None
    for name, field in vars(kind).get("__pydantic_fields__", {}).items():
        found[name] = {k: v for k, v in field.__repr_args__() if k != "annotation"}
    return found


def _is_system_message(value: Any) -> bool:
    if isinstance(value, dict):
        return value.get("role") in ("system", "developer")
    if isinstance(value, tuple):
        return bool(value) and isinstance(value[0], str) and value[0] == "system"
    return type(value).__name__ == "SystemMessage"


def _getter(member: Any) -> Any:
    if isinstance(member, property):
        return member.fget
    return member.func if isinstance(member, cached_property) else member


def _package(value: Any) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def _name(value: Any) -> str:
    """Return the package and name, without the module, which may move between releases."""
    return f"{_package(value)}.{value.__qualname__}"


def _contents(path: Path) -> str | None:
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "blake2b").hexdigest()
    return None


def _hash(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()
