"""The errors that users see, and reading their arguments."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from typing import Any

MAX_LISTED = 50

_is_uncut: ContextVar[bool] = ContextVar("workbench_is_uncut", default=False)


class WorkbenchError(Exception):
    """Something that the user can mend. The message says what, where and how."""

    def _render_traceback_(self) -> list[str]:
        """In a notebook, show the message without our call stack."""
        return [f"\x1b[31m{type(self).__name__}\x1b[0m: {self}"]


class InputError(WorkbenchError, ValueError):
    """A file or an argument can't be used as it is."""


class RunStopped(WorkbenchError):
    """No further call can succeed, as with a wrong key. `run` holds what was done."""

    run: Any = None


def missing_extra(extra: str, purpose: str) -> WorkbenchError:
    """Return the error for a feature whose optional libraries are not installed."""
    return WorkbenchError(
        f'{purpose} needs the "{extra}" extra. In a clone of eval-workbench, run: '
        f'pip install ".[{extra}]"'
    )


def excerpt(text: str, length: int, from_end: bool = False) -> str:
    """Return as much of a text as an error has room for. Within `uncut_errors`, all of it."""
    if _is_uncut.get():
        return text
    return text[-length:] if from_end else text[:length]


@contextmanager
def uncut_errors() -> Iterator[None]:
    """For errors that are yet to be masked: a mask would not know half of a phone number."""
    token = _is_uncut.set(True)
    try:
        yield
    finally:
        _is_uncut.reset(token)


def check_count(name: str, value: Any, most: int) -> None:
    """Raise `InputError` unless the argument `name` is a whole number from 1 to `most`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or not 1 <= value <= most:
        raise InputError(f"{name} is {value!r}. Expected a whole number from 1 to {most:,}.")


def one_or_more(names: str | os.PathLike[str] | Iterable[Any]) -> list[Any]:
    """Return a list of names, from a single name or from several."""
    return [names] if isinstance(names, str | os.PathLike) else list(names)


def choices(wanted: str, known: Iterable[str]) -> str:
    """Return a sentence to follow an unknown name: the likely one, or else those that exist."""
    names = sorted(map(str, known))
    if close := get_close_matches(wanted, names, n=1):
        return f'Did you mean "{close[0]}"?'
    more = f", and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
    return f"Choose from: {', '.join(names[:MAX_LISTED])}{more}." if names else "There are none."
