"""What a function's bytecode reads, assigns and calls."""

from __future__ import annotations

import dis
import inspect
from dataclasses import dataclass, field, replace
from functools import lru_cache
from types import CodeType
from typing import Any, Literal, NamedTuple

ANY = object()
"""A key that is not known until the function runs."""

_NO_RESULT = ("POP_", "JUMP", "NOP", "NOT_TAKEN", "RESUME", "EXTENDED_ARG", "END_", "DELETE_")
_NO_NEXT = ("JUMP_FORWARD", "JUMP_BACKWARD", "RETURN_VALUE", "RETURN_CONST", "RAISE", "RERAISE")


class Step(NamedTuple):
    key: Any
    is_attribute: bool


@dataclass(frozen=True)
class Ref:
    """An expression such as `self.stats["calls"]`: where it starts, and the steps from there."""

    scope: Literal["global", "local", "constant"]
    root: Any
    steps: tuple[Step, ...] = ()

    def then(self, key: Any, is_attribute: bool = False) -> Ref:
        return replace(self, steps=(*self.steps, Step(key, is_attribute)))


class Call(NamedTuple):
    callee: Ref
    args: list[Ref | None]
    kwargs: dict[str, Ref | None]


@dataclass
class Uses:
    """What a function uses, with the lambdas, comprehensions and functions inside it."""

    globals: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    """Relative ones have their dots."""
    lookups: list[Ref] = field(default_factory=list)
    searched: list[Ref] = field(default_factory=list)
    """What stands to the left of `in`."""
    assigned: list[Ref] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)


@lru_cache(maxsize=4096)
def uses(code: CodeType) -> Uses:
    found = Uses()
    names = (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
    given = [name for name in names if name in code.co_freevars or name in parameters(code)]
    _Reader(code, found, {name: Ref("local", name) for name in given}, code.co_freevars).read()
    return found


def parameters(code: CodeType) -> tuple[str, ...]:
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def keys_read(function: Any) -> list[str]:
    """The keys that it takes from its first argument, as in `lambda x: x["input"]`."""
    if not inspect.isfunction(function) or not function.__code__.co_argcount:
        return []
    first = Ref("local", function.__code__.co_varnames[0])
    keys = [
        ref.steps[0].key
        for ref in uses(function.__code__).lookups
        if ref == first.then(ref.steps[0].key) and isinstance(ref.steps[0].key, str)
    ]
    return list(dict.fromkeys(keys))


class _Reader:
    """Steps once through the instructions, with a `Ref` or None for each value on the stack."""

    def __init__(
        self, code: CodeType, found: Uses, variables: dict[str, Any], outer: tuple[str, ...]
    ) -> None:
        self.code, self.found, self.variables, self.outer = code, found, variables, outer
        self.stack: list[Ref | None] = []
        self.keywords: tuple[str, ...] = ()

    def read(self) -> None:
        at_target: dict[int, list[Ref | None]] = {}
        for each in dis.get_instructions(self.code):
            self.stack = self.stack or at_target.get(each.offset, [])
            if each.opcode in dis.hasjrel:
                effect = dis.stack_effect(each.opcode, each.arg, jump=True)
                padded = [*self.stack, *[None] * effect]
                at_target[each.argval] = padded[: max(len(self.stack) + effect, 0)]
            self.step(each, dis.stack_effect(each.opcode, each.arg, jump=False))
            if each.opname.startswith(_NO_NEXT):
                self.stack = []
        for inner in filter(inspect.iscode, self.code.co_consts):
            shared = {name: self.variables.get(name) for name in inner.co_freevars}
            outer = tuple(name for name in self.outer if name in shared)
            _Reader(inner, self.found, shared, outer).read()

    def pop(self, count: int = 1) -> list[Ref | None]:
        """The top values, the deepest first. Those below an exception handler are not known."""
        return [self.stack.pop() if self.stack else None for _ in range(count)][::-1]

    def step(self, each: dis.Instruction, effect: int) -> None:
        op, value, found = each.opname, each.argval, self.found
        if op in ("LOAD_CONST", "LOAD_SMALL_INT"):
            found.texts.update([value] if isinstance(value, str) else ())
            self.stack.append(Ref("constant", value))
        elif op in ("LOAD_GLOBAL", "LOAD_NAME"):
            found.globals.add(value)
            self.stack += [*[None] * (effect - 1), Ref("global", value)]
        elif op.startswith(("LOAD_FAST", "LOAD_DEREF", "STORE_FAST", "STORE_DEREF")):
            # One instruction may stand for two, as STORE_FAST_LOAD_FAST does.
            verbs = [word for word in op.split("_") if word in ("LOAD", "STORE")]
            for verb, name in zip(verbs, value if verbs[1:] else [value], strict=True):
                self.variable(verb, name)
        elif op in ("LOAD_ATTR", "LOAD_METHOD"):
            found.attributes.add(value)
            (owner,) = self.pop()
            self.stack += [*[None] * effect, owner and owner.then(value, True)]
        elif op == "BINARY_SUBSCR" or (op == "BINARY_OP" and each.argrepr == "[]"):
            item = _item(*self.pop(2))
            found.lookups += [item] if item else []
            self.stack.append(item)
        elif op == "CONTAINS_OP":
            found.searched += filter(None, self.pop(2)[:1])
            self.stack.append(None)
        elif op == "STORE_GLOBAL":
            self.assign(Ref("global", value))
        elif op == "STORE_ATTR":
            (owner,) = self.pop()
            self.assign(owner and owner.then(value, True))
        elif op == "STORE_SUBSCR":
            self.assign(_item(*self.pop(2)))
        elif op in ("COPY", "SWAP"):
            top = self.pop(value)
            if op == "SWAP":
                top[0], top[-1] = top[-1], top[0]
            self.stack += [*top, *top[:effect]]
        elif op == "FOR_ITER":
            (iterated,) = self.pop()
            self.stack += [iterated, iterated and iterated.then(ANY)]
        elif op == "KW_NAMES":
            self.keywords = self.code.co_consts[each.arg or 0]
        elif op in ("CALL", "CALL_KW"):
            if op == "CALL_KW" and (names := self.pop()[0]):
                self.keywords = names.root
            self.call(value)
        elif op == "IMPORT_NAME":
            level, _ = self.pop(2)
            found.imports.add("." * (level.root if level else 0) + value)
            self.stack.append(None)
        elif op not in ("PRECALL", "GET_ITER"):
            found.attributes.update([value] if op == "IMPORT_FROM" else ())
            results = 0 if op.startswith(_NO_RESULT) else 1
            self.pop(max(results - effect, 0))
            self.stack += [None] * max(results, effect)

    def variable(self, verb: str, name: str) -> None:
        if verb == "LOAD":
            self.stack.append(self.variables.get(name))
        elif name in self.outer:
            self.assign(Ref("local", name))
        else:
            (self.variables[name],) = self.pop()

    def assign(self, target: Ref | None) -> None:
        self.pop()
        if target:
            self.found.assigned.append(target)

    def call(self, count: int) -> None:
        below, above, *args = self.pop(count + 2)
        split = len(args) - len(self.keywords)
        args, kwargs = args[:split], dict(zip(self.keywords, args[split:], strict=True))
        self.keywords, result = (), None
        if callee := below or above:
            self.found.calls.append(Call(callee, args, kwargs))
            name = callee.steps[-1].key if callee.steps else callee.root
            if name in ("get", "setdefault") and args and callee.steps:
                result = _item(replace(callee, steps=callee.steps[:-1]), args[0])
            elif name == "Path" and len(args) == 1:
                result = args[0]
            elif name == "type" and len(args) == 1:
                result = args[0] and args[0].then("__class__", True)
        self.stack.append(result)


def _item(container: Ref | None, key: Ref | None) -> Ref | None:
    is_known = key and key.scope == "constant" and not key.steps and type(key.root) in (str, int)
    return container and container.then(key.root if key and is_known else ANY)
