"""Try an agent at a URL, or a model, and say what is wrong with it."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from typing import Any

import workbench as wb
from workbench.errors import check_count
from workbench.loops import run_sync

URL_OPTIONS = ("kind", "request", "reply", "done")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("target", nargs="?", help="an agent's URL, or a model's name (default: WORKBENCH_MODEL)")
    add("-m", "--model", help="a model's name, as for wb.model")
    add("--base-url", help="an OpenAI-compatible server; its key is read from WORKBENCH_API_KEY")
    add("--context", type=int, metavar="TOKENS", help="the length of prompt to try (default: 5000)")
    add("--max-tokens", type=int, metavar="N", help="the longest reply that the model may give")
    add("--message", help="what to say to an agent (default: Hello)")
    add_url_arguments(parser)


def add_url_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-H", "--header", action="append", default=[], help='for a URL agent: "Name: value"'
    )
    parser.add_argument(
        "--kind",
        choices=["conversation", "general"],
        help='post {"messages": [...]} (the default), or {"input": "..."}',
    )
    add = parser.add_argument
    add("--request", metavar="JSON", help='the body to post, such as \'{"q": "{{input}}"}\'')
    add("--reply", metavar="PATH", help="where the reply's text is, or a JSON object of paths")
    add("--done", metavar="EVENT", help="the name or data of the event that ends a stream")


def url_agent(url: str, options: Namespace, **settings: Any) -> Any:
    reply = options.reply
    if reply and reply.lstrip().startswith("{"):
        try:
            reply = json.loads(reply)
        except ValueError as error:
            raise wb.InputError(f"--reply is not JSON: {error}.") from None
    settings |= {"request": options.request, "reply": reply, "done": options.done}
    return wb.http_agent(url, _headers(options), kind=options.kind or "conversation", **settings)


def _headers(options: Namespace) -> dict[str, str]:
    headers = {}
    for number, header in enumerate(options.header, 1):
        name, colon, value = header.partition(":")
        if not colon:
            raise wb.InputError(f'Header {number} has no colon. Expected -H "Name: value".')
        headers[name.strip()] = value
    return headers


def main(options: Namespace) -> int:
    if options.target and options.model:
        raise wb.InputError("Give one agent or one model. A model's server goes in --base-url.")
    is_agent = "://" in (options.target or "")
    others = ("base_url", "context", "max_tokens") if is_agent else ("message", *URL_OPTIONS)
    for name in others:
        if getattr(options, name) is not None:
            kind = "a model" if is_agent else "an agent at a URL"
            raise wb.InputError(f"--{name.replace('_', '-')} is only for {kind}.")
    if not is_agent:
        return run_sync(_verify_model(options))
    result = url_agent(options.target, options).verify(options.message or "Hello")
    print(result)
    return 0 if result.ok else 2


async def _verify_model(options: Namespace) -> int:
    from workbench.models.choose import named_backend
    from workbench.models.verifying import DEFAULT_CONTEXT, verify_model

    context = DEFAULT_CONTEXT if options.context is None else options.context
    check_count("--context", context, 2_000_000)
    given = {"max_tokens": options.max_tokens, "headers": _headers(options) or None}
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    backend = named_backend(options.target or options.model, options.base_url, **settings)
    failed = False
    async for finding in verify_model(backend, context):
        print(f"{finding.check:8}{finding.status:7} {finding.detail}", flush=True)
        failed |= finding.status == "failed"
    return 2 if failed else 0
