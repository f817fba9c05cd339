"""Give each rater of a labelling task a link to their own items."""

from __future__ import annotations

import threading
from argparse import ArgumentParser, Namespace

import workbench as wb


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("task", nargs="?", help="a task's name or id (default: the newest)")
    add("--host", default="127.0.0.1", help="this machine's address on the raters' network")
    add("--port", type=int, help="default: 8377, or any other if that is taken")
    add("--url", help="the address that raters use, if there is a proxy or a tunnel between")
    add("--qr", action="store_true", help="draw each link as a QR code")
    add("--revoke", metavar="RATER", help="stop this rater's link, and exit")


def main(options: Namespace) -> int:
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
