"""Give each rater of a labelling task a link to their own items, or receive traces."""

from __future__ import annotations

import os
import shlex
import signal
import sys
import threading
from argparse import ArgumentParser, Namespace

import workbench as wb


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("task", nargs="?", help="a task's name or id (default: the newest)")
    add("--traces", action="store_true", help="receive OpenTelemetry traces (OTLP over HTTP)")
    add("--host", default="127.0.0.1", help="this machine's address on the others' network")
    add("--port", type=int, help="default: the task's last one, or 8377; 4318 for traces")
    add("--url", help="the address that others use, if there is a proxy or a tunnel between")
    add("--qr", action="store_true", help="draw each link as a QR code")
    add("--revoke", metavar="RATER", help="stop this rater's link, and exit")


def main(options: Namespace) -> int:
    if options.traces:
        return _receive_traces(options)
    task = wb.load_task(options.task)
    if options.revoke:
        task.revoke(options.revoke)
        print(f"The link of {options.revoke} no longer works. Serving the task shows a new one.")
        return 0
    links = task.serve(options.host, options.port, options.url)
    try:
        if options.qr:
            for rater in links:
                print(rater)
                links.qr(rater).terminal(compact=True)
        print(links)
        if links.server.is_private:
            print("These links open on this computer only. For other devices, see --host.")
        print("Press Ctrl+C to stop. The same links work when you start again.", flush=True)
        threading.Event().wait()
    except KeyboardInterrupt:
        links.stop()
    return 0


def _receive_traces(options: Namespace) -> int:
    from workbench.store.workspace import Workspace
    from workbench.traces.receiver import TOKEN_FILE, TOKEN_VARIABLE, Receiver

    if options.task or options.qr or options.revoke:
        raise wb.InputError("--traces takes no task, --qr or --revoke. Serve a task separately.")
    workspace = Workspace.find()
    receiver = Receiver(workspace, options.host, options.port)
    # A service's output is a log, where no key belongs.
    if TOKEN_VARIABLE in os.environ:
        token = f"${TOKEN_VARIABLE}"
    elif sys.stdout.isatty():
        token = receiver.token
    else:
        token = f"$(cat {shlex.quote(str(workspace.folder / TOKEN_FILE))})"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print(f"Receiving traces into {workspace.folder}. Where your application runs, set:\n")
        print(f"export OTEL_EXPORTER_OTLP_ENDPOINT={(options.url or receiver.url).rstrip('/')}")
        print(f'export OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer%20{token}"\n')
        if receiver.is_private:
            print("Only this computer can send them. For other machines, see --host.")
        else:
            print("This is plain HTTP. Beyond a network that you trust, put it behind a TLS proxy.")
        print("wb.load_traces() reads them. Press Ctrl+C to stop.", flush=True)
        threading.Event().wait()
    except KeyboardInterrupt:
        receiver.stop()
    return 0
