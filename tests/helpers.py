import json
import socket

from aiohttp import web


def questions(n):
    return [{"id": f"q{i}", "input": f"Question {i}?"} for i in range(n)]


def verdict(value, reason="Because."):
    return json.dumps({"reason": reason, "verdict": value})


def refusal(status, message, code=None, headers=None):
    error = {"error": {"message": message, "code": code}}
    return web.json_response(error, status=status, headers=headers)


def echo(input):
    return f"You said: {input}"


def short(output):
    return len(output) < 80


def dead_url():
    """The address of a loopback port that we held a moment ago, and that nothing listens on."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{probe.getsockname()[1]}/v1"


def stored_bytes(workspace):
    return b"".join(path.read_bytes() for path in workspace.rglob("*") if path.is_file())
