"""Work that a panel starts, watches and may stop."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from contextlib import suppress


class _Stopped(Exception):
    pass


class Background(ABC):
    """Nothing is drawn from its thread: ask for `done` and `running`."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.error: Exception | None = None
        """What ended it, such as a wrong key."""
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._guarded, name="workbench-lab", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self.running:
            self._thread.join()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    @property
    @abstractmethod
    def done(self) -> int:
        """How much of `total`."""

    @abstractmethod
    def _work(self) -> None:
        """It calls `_check` often."""

    def _guarded(self) -> None:
        try:
            with suppress(_Stopped):
                self._work()
        except Exception as error:
            self.error = error

    def _check(self) -> None:
        if self._stopping.is_set():
            raise _Stopped
