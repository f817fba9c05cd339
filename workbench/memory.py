"""Making many small objects quickly."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

RELAXED_THRESHOLD = 20_000


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause the garbage collector, which can take half of a large load. Rows hold no cycles."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def gc_relaxed() -> Iterator[None]:
    """Collect less often. Calls in flight outlive the usual interval, and are walked in vain."""
    young, *older = gc.get_threshold()
    if not 0 < young < RELAXED_THRESHOLD:
        yield
        return
    gc.set_threshold(RELAXED_THRESHOLD, *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)
