"""The tests' mock model server, in a process of its own so that its CPU is not counted."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

SCRIPT = Path(__file__).resolve().parents[1] / "tests" / "mock_openai.py"


@contextmanager
def mock_server(**settings):
    """Yields its `url`, and `stats()`. The settings are those of its command line."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]

    def stats():
        with urlopen(f"http://127.0.0.1:{port}/stats") as response:
            return json.load(response)

    command = [sys.executable, SCRIPT, f"--port={port}", *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                try:
                    stats()
                    break
                except OSError:
                    time.sleep(0.05)
            yield SimpleNamespace(url=f"http://127.0.0.1:{port}/v1", stats=stats)
        finally:
            process.terminate()
