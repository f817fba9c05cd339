"""A function's code in a form that comments, layout and the version of Python do not change."""

from __future__ import annotations
import __future__

import ast
import linecache
import re
import site
import sysconfig
import warnings
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType
from typing import Any

from workbench.agents.bytecode import uses
from workbench.secrets import is_credential

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_IGNORED = ("ctx", "kind", "type_comment", "annotation", "returns")
_KEY = re.compile(r"(?:sk-|gsk_|hf_|AIza|Bearer )[\w.~+/=-]{16,}")


@cache
def is_library(filename: str) -> bool:
    """Whether a file is Python's, an installed package's, or ours."""
    if filename.startswith("<"):
        return filename.startswith("<frozen")
    folders: list[str | Path] = [
        *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
        Path(__file__).parents[1],
    ]
    path = Path(filename)
    return bool({"site-packages", "dist-packages"} & {*path.parts}) or any(
        path.is_relative_to(folder) for folder in [*folders, *site.getsitepackages()]
    )


@lru_cache(maxsize=4096)
def canonical_code(code: CodeType) -> Any:
    """Its syntax tree or, where the source is lost or was edited since it ran, its bytecode.

    Its name, decorators and defaults are left out: those are read from the live function.
    """
    keys = _keys_in(code)
    if node := _definition(code):
        names = [getattr(node.args, kind) for kind in node.args._fields if "arg" in kind]
        return type(node).__name__, _tree([names, node.body], keys)
    return _constant(code, keys)


def is_key(name: Any, value: Any) -> bool:
    """Whether a value is an API key, which can change without changing what the code does."""
    return isinstance(value, str) and bool(is_credential(str(name), value) or _KEY.fullmatch(value))


def _keys_in(code: CodeType) -> set[str]:
    found = uses(code)
    named = [(name, ref) for call in found.calls for name, ref in call.kwargs.items()]
    texts = [(name, ref.root) for name, ref in named if ref and ref.scope == "constant"]
    texts += [("", text) for text in found.texts]
    searched = [ref.root for ref in found.searched if ref.scope == "constant"]
    return {text for name, text in texts if is_key(name, text) and text not in searched}


def _definition(code: CodeType) -> Definition | None:
    source = "".join(linecache.getlines(code.co_filename))
    module, compiled = _parsed(source, code.co_flags & __future__.annotations.compiler_flag)
    if code not in compiled:
        return None
    found = [
        node
        for node in ast.walk(module)
        if isinstance(node, Definition)
        and getattr(node, "name", "<lambda>") == code.co_name
        and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
    ]
    if found[1:]:  # Several lambdas on one line.
        spans = {*code.co_positions()}
        found = [
            n for n in found if isinstance(n, ast.Lambda) and {_span(n), _span(n.body)} & spans
        ]
    return found[0] if len(found) == 1 else None


def _span(node: ast.expr) -> tuple[int | None, ...]:
    return node.lineno, node.end_lineno, node.col_offset, node.end_col_offset


@lru_cache(maxsize=32)
def _parsed(source: str, flags: int) -> tuple[ast.Module, set[CodeType]]:
    """A file or a cell, and all the code that it compiles to."""
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
            # A notebook compiles each statement alone, which can give other bytecode.
            units = [module, *(ast.Module([statement], []) for statement in module.body)]
            compiled = [compile(unit, "", "exec", flags, dont_inherit=True) for unit in units]
    except (SyntaxError, ValueError):
        return ast.Module([], []), set()
    return module, {inner for code in compiled for inner in _nested(code)}


def _nested(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _nested(inner)


def _tree(node: Any, keys: set[str]) -> Any:
    if isinstance(node, ast.Constant):
        return _constant(node.value, keys)
    if isinstance(node, ast.AST):
        # Empty fields are left out, since each version of Python adds some.
        fields = [(k, v) for k, v in ast.iter_fields(node) if k not in _IGNORED and v]
        return type(node).__name__, {name: _tree(value, keys) for name, value in fields}
    return [_tree(each, keys) for each in node] if isinstance(node, list) else node


def _constant(value: Any, keys: set[str]) -> Any:
    if isinstance(value, CodeType):
        names = value.co_names, value.co_varnames, value.co_freevars, value.co_argcount
        steps = value.co_code.hex(), value.co_exceptiontable.hex()
        return steps, names, _constant(value.co_consts, keys)
    if isinstance(value, tuple):
        return [_constant(each, keys) for each in value]
    if isinstance(value, frozenset):
        return sorted(map(ascii, value))
    return None if isinstance(value, str) and value in keys else ascii(value)
