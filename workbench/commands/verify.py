"""Send one message to an agent at a URL, and say what is wrong with its reply."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

import workbench as wb


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("url")
    parser.add_argument("--message", default="Hello", help="what to say (default: Hello)")
    add_url_arguments(parser)


def add_url_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-H", "--header", action="append", default=[], help='for a URL agent: "Name: value"'
    )
    parser.add_argument(
        "--kind",
        choices=["conversation", "general"],
        default="conversation",
        help='post {"messages": [...]} (the default), or {"input": "..."}',
    )


def url_agent(url: str, options: Namespace, **settings: Any) -> Any:
    headers = {}
    for number, header in enumerate(options.header, 1):
        name, colon, value = header.partition(":")
        if not colon:
            raise wb.InputError(f'Header {number} has no colon. Expected -H "Name: value".')
        headers[name.strip()] = value
    return wb.http_agent(url, headers, kind=options.kind, **settings)


def main(options: Namespace) -> int:
    result = url_agent(options.url, options).verify(options.message)
    print(result)
    return 0 if result.ok else 2
