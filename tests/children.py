"""Child processes, which can be killed, or given little memory or disk."""

import multiprocessing
import os
from contextlib import contextmanager, suppress

# Each is forked from a server that has already imported the slow libraries.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        "pytest",
        "pandas",
        "aiohttp.web",
        "workbench.annotation.session",
        "workbench.evaluate_",
    ]
)


class Child:
    def __init__(self, process, line):
        self.process, self.line = process, line

    def hear(self):
        return self.line.recv()

    def hear_all(self):
        heard = []
        with suppress(EOFError):
            while True:
                heard.append(self.hear())
        self.process.join()
        return heard


def _start(environment, function, line, *arguments):
    os.environ.clear()
    os.environ.update(environment)
    function(line, *arguments)


@contextmanager
def child(function, *arguments):
    """Call `function(line, *arguments)`. It can `line.send(...)`, and is killed after the block."""
    ours, theirs = CONTEXT.Pipe()
    process = CONTEXT.Process(target=_start, args=(dict(os.environ), function, theirs, *arguments))
    process.start()
    theirs.close()
    try:
        yield Child(process, ours)
    finally:
        process.kill()
        process.join()
        ours.close()


def said_by(function, *arguments):
    """All that a child sends, which must then end without an error."""
    with child(function, *arguments) as started:
        said = started.hear_all()
        assert started.process.exitcode == 0, said
    return said
