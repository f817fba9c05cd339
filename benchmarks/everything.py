"""Time every feature through every interface, at a usual size and at ten times that.

    python benchmarks/everything.py                   # or: make bench
    python benchmarks/everything.py evaluate label    # only these features
    python benchmarks/everything.py --tiny            # only check that each entry works

Each size of each entry in features/ has a process and a workspace of its own. The times leave out
making the inputs and, except for commands and reports, imports. The peak memory includes both: the
first row shows its floor. Growth is the larger size's CPU time over the smaller's, so 10 is linear.
Models are the loopback mock, whose CPU is not counted unless the entry says so.
"""

import argparse
import gc
import multiprocessing
import os
import resource
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module
from io import StringIO

from mock_server import mock_server

import workbench as wb

WHO = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
RSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


def entries():
    """Not imported at the top, because each Dask worker runs this file again."""
    return import_module("features.shared").ENTRIES


def load_libraries():
    """Once, before the processes are forked, which saves minutes."""
    for name in wb.__all__:
        getattr(wb, name)
    for name in ("scipy.stats", "plotly.graph_objects", "anywidget"):
        import_module(name)
    wb.model()


def cpu_time():
    return sum(used.ru_utime + used.ru_stime for used in map(resource.getrusage, WHO))


@contextmanager
def afresh():
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        redirect_stdout(StringIO()),
        redirect_stderr(StringIO()),
    ):
        os.environ["WORKBENCH_DIR"] = f"{folder}/workspace"
        yield


def measure(number, size):
    """CPU seconds, wall seconds and peak MB."""
    entry = entries()[number]
    if entry.warm_up and size > entry.tiny:
        with afresh():
            entry.prepare(entry.tiny)()
    with afresh():
        work = entry.prepare(size)
        gc.freeze()  # Or else one sweep of the loaded libraries would pass for growth.
        cpu, wall = cpu_time(), time.perf_counter()
        work()
        cpu, wall = cpu_time() - cpu, time.perf_counter() - wall
    return cpu, wall, max(resource.getrusage(who).ru_maxrss for who in WHO) / RSS_PER_MB


def figures(number, sizes):
    found = []
    for size in sizes:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            found.append(process.submit(measure, number, size).result())
    cpu, wall, peak = zip(*found, strict=True)
    growth = f"{cpu[1] / cpu[0]:.1f}" if len(cpu) > 1 and cpu[0] > 0.001 else ""
    return [both(cpu, ".2f"), both(wall, ".2f"), both(peak, ".0f"), growth]


def both(values, form):
    return " → ".join(format(value, form) for value in values)


def show(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    known = list(dict.fromkeys(entry.feature for entry in entries()))
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("features", nargs="*", help=f"any of: {', '.join(known)}")
    parser.add_argument("--tiny", action="store_true", help="run each entry once, on a few rows")
    options = parser.parse_args()
    if unknown := set(options.features) - set(known):
        parser.error(f"no feature {', '.join(sorted(unknown))}. Choose from: {', '.join(known)}")

    began, failed = time.perf_counter(), 0
    with mock_server() as server:
        os.environ |= {"WORKBENCH_MODEL": "mock", "WORKBENCH_BASE_URL": server.url}
        os.environ.pop("WORKBENCH_API_KEY", None)
        os.environ["WORKBENCH_EMBEDDING_MODEL"] = "none"
        load_libraries()
        show("Feature", "Interface", "What", "Size", "CPU s", "Wall s", "Peak MB", "Growth")
        show(*["---"] * 8)
        for number, entry in enumerate(entries()):
            if entry.feature not in (options.features or known):
                continue
            sizes = [entry.tiny] if options.tiny else [entry.usual, 10 * entry.usual]
            try:
                cells = figures(number, sizes)
            except Exception:
                traceback.print_exc()
                cells, failed = ["failed", "", "", ""], failed + 1
            size = f"{both(sizes, ',')} {entry.unit}"
            show(entry.feature, entry.interface, entry.prepare.__doc__, size, *cells)
    took, load = time.perf_counter() - began, os.getloadavg()[1]
    print(f"\n{took:.0f} s on {os.cpu_count()} cores, with a load average of {load:.1f}.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
