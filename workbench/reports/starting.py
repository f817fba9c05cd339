"""Starting a report's kernel, in this Python and this workspace."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync

from workbench.store.workspace import Workspace


@contextmanager
def own_kernel(template: str | None) -> Iterator[AsyncKernelManager]:
    """Returns at once, so that the caller can work while the kernel gets ready.

    Meanwhile a template's kernel imports its sections, so that its first cell need not.
    """
    arguments = ["--ext=workbench.reports.kernel", "--HistoryManager.hist_file=:memory:"]
    if template:
        arguments.append(f"--IPKernelApp.code_to_run=import workbench.reports.{template}")
    # With no folder to search, "python3" is this interpreter, whatever else is installed.
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    environment = os.environ | {
        "WORKBENCH_DIR": str(Workspace.find().folder),
        "PLOTLY_RENDERER": "plotly_mimetype",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
    }
    run_sync(kernel.start_kernel)(
        extra_arguments=arguments,
        env=environment,
        # The kernel echoes what its subprocesses print, which would reach the log with its keys.
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        yield kernel
    finally:
        if run_sync(kernel.is_alive)():
            run_sync(kernel.shutdown_kernel)(now=True)
