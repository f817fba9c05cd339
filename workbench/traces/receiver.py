"""Receives OTLP over HTTP, and saves each span in the workspace before it answers."""

from __future__ import annotations

import asyncio
import gzip
import hmac
import io
import ipaddress
import logging
import os
import re
import secrets
import time
import zlib
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import orjson
from aiohttp import web
from filelock import FileLock
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from workbench.errors import InputError, WorkbenchError
from workbench.loops import in_thread, run_sync
from workbench.records import digest
from workbench.secrets import HIDDEN, is_credential, redact, redact_json, remember
from workbench.store.received import Received, add_received
from workbench.store.workspace import Workspace

DEFAULT_PORT = 4318
MAX_REQUEST_MB = 64
"""As sent, once decompressed, and as stored."""
MAX_SPANS = 20_000
MAX_DEPTH = 100
MAX_AT_ONCE = 4
READ_TIMEOUT_S = 30
TOKEN_VARIABLE = "WORKBENCH_TRACES_TOKEN"
TOKEN_FILE = "traces.token"

PROTOBUF, JSON = "application/x-protobuf", "application/json"
_SMALLER = "Send smaller batches, as with OTEL_BSP_MAX_EXPORT_BATCH_SIZE=64."
_ID_LENGTHS = {"traceId": 32, "spanId": 16, "parentSpanId": 16}

log = logging.getLogger("workbench.trace")


class _Signal(NamedTuple):
    """The names and message types that differ between spans and log records."""

    kind: str
    items: str
    rejected: str
    request: Any
    response: Any


_SIGNALS = {
    "traces": _Signal(
        "Spans",
        "spans",
        "rejectedSpans",
        traces.ExportTraceServiceRequest,
        traces.ExportTraceServiceResponse,
    ),
    "logs": _Signal(
        "Logs",
        "logRecords",
        "rejectedLogRecords",
        logs.ExportLogsServiceRequest,
        logs.ExportLogsServiceResponse,
    ),
}


class _Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


class Receiver:
    """A server on the background loop, which listens from when it is made until `stop`."""

    def __init__(self, workspace: Workspace, host: str, port: int | None) -> None:
        self.workspace, self.token = workspace, _token(workspace)
        remember(self.token)
        self._said: set[str] = set()
        self._slots = asyncio.Semaphore(MAX_AT_ONCE)
        self._runner = run_sync(self._start(host, DEFAULT_PORT if port is None else port))
        address, port = self._runner.addresses[0][:2]
        self.is_private = ipaddress.ip_address(address).is_loopback
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}"

    def stop(self) -> None:
        run_sync(self._runner.cleanup())

    async def _start(self, host: str, port: int) -> web.AppRunner:
        app = web.Application(client_max_size=MAX_REQUEST_MB * 2**20)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=5, auto_decompress=False)
        await runner.setup()
        try:
            await web.TCPSite(runner, host or "127.0.0.1", port).start()
        except (OSError, OverflowError) as error:
            await runner.cleanup()
            raise InputError(
                f"Can't listen on {host}, port {port}: {error}. The host must be an address of "
                "this machine, and the port must be free: see --host and --port."
            ) from None
        return runner

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            status, body = 200, await self._receive(request)
        except _Refusal as refusal:
            status = refusal.status
            self._say(f"Refused a request ({status}): {refusal.message}")
            # This has the wire form of the protocol's google.rpc.Status: field 2 is its message.
            body = Status(message=refusal.message)
        if request.content_type == PROTOBUF:
            return web.Response(status=status, body=body.SerializeToString(), content_type=PROTOBUF)
        return web.json_response(MessageToDict(body), status=status)

    async def _receive(self, request: web.Request) -> Any:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        is_ours = hmac.compare_digest(given.strip().encode(errors="replace"), self.token.encode())
        if not (is_ours and scheme.lower() == "bearer"):
            raise _Refusal(
                401,
                "The token is missing or wrong. Set OTEL_EXPORTER_OTLP_HEADERS to "
                "Authorization=Bearer%20 and the token that `workbench serve --traces` names.",
            )
        name = request.path.removeprefix("/v1/")
        if request.method != "POST" or name not in (*_SIGNALS, "metrics"):
            raise _Refusal(404, "Expected a POST to /v1/traces or /v1/logs.")
        if request.content_type not in (PROTOBUF, JSON):
            raise _Refusal(415, f"Expected the content type {PROTOBUF} or {JSON}.")
        if name == "metrics":  # The same two variables send them here, and an error would recur.
            self._say("Metrics are being sent here too. They are not kept.")
            return traces.ExportTraceServiceResponse()
        if (request.content_length or 0) > MAX_REQUEST_MB * 2**20:
            raise _too_large()
        async with self._slots:
            try:
                body = await asyncio.wait_for(request.read(), READ_TIMEOUT_S)
            except web.HTTPRequestEntityTooLarge:
                raise _too_large() from None
            except (TimeoutError, ConnectionError):
                raise _Refusal(408, f"The body did not arrive in {READ_TIMEOUT_S} s.") from None
            encoding = request.headers.get("Content-Encoding", "identity").lower()
            return await in_thread(self._save, _SIGNALS[name], request.content_type, encoding, body)

    def _save(self, signal: _Signal, content_type: str, encoding: str, body: bytes) -> Any:
        rows, rejected, size = [], 0, 0
        try:
            export = _parse(signal, content_type, _decompress(body, encoding))
            for row in _rows(signal, export, ids_are_base64=content_type == PROTOBUF):
                if row is None:
                    rejected += 1
                    continue
                rows.append(row)
                size += len(row.record)
                if size > MAX_REQUEST_MB * 2**20:
                    raise _too_large()
        except (DecodeError, ValueError, TypeError, AttributeError, LookupError):
            raise _Refusal(400, f"The body is not an OTLP export in {content_type}.") from None
        try:
            add_received(self.workspace, rows)
        except WorkbenchError as error:  # Its message names folders, so it stays on this side.
            self._say(str(error))
            raise _Refusal(503, "The workspace can't save just now.") from None
        if not rejected:
            return signal.response()
        why = "A span needs a trace id, a span id and its times."
        if signal.kind == "Logs":
            why = "Of log records, only GenAI events within a span are kept."
        self._say(f"Left out part of a request. {why}")
        response = signal.response(partial_success={"error_message": why})
        count = response.partial_success.DESCRIPTOR.fields_by_camelcase_name[signal.rejected]
        setattr(response.partial_success, count.name, rejected)
        return response

    def _say(self, message: str) -> None:
        """Log each kind of problem once, since an exporter repeats it every few seconds."""
        if message not in self._said:
            self._said.add(message)
            log.warning("%s", message)


def _token(workspace: Workspace) -> str:
    """Return the user's own token, or else one that lasts. It is in no table, and so no export."""
    workspace.check_format()
    if (token := os.environ.get(TOKEN_VARIABLE)) is None:
        path = workspace.folder / TOKEN_FILE
        with workspace.explaining(), FileLock(workspace.folder / "links.lock"):
            path.touch(mode=0o600)
            if not path.stat().st_size:
                path.write_text(secrets.token_hex(24))
            token = path.read_text()
    if not re.fullmatch(r"[\w.~+/=-]{16,}", token := token.strip(), re.ASCII):
        raise InputError(
            f"The token in {TOKEN_VARIABLE} or {TOKEN_FILE} must be 16 or more letters and digits. "
            "Remove it, and one is made for you."
        )
    return token


def _too_large() -> _Refusal:
    return _Refusal(413, f"A request may hold {MAX_REQUEST_MB} MB once decompressed. {_SMALLER}")


def _decompress(body: bytes, encoding: str) -> bytes:
    limit = MAX_REQUEST_MB * 2**20
    try:
        if encoding == "gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
        elif encoding == "deflate":
            stream = zlib.decompressobj()
            body = stream.decompress(body, limit + 1)
            if len(body) <= limit and not stream.eof:
                raise EOFError
        elif encoding != "identity":
            raise _Refusal(415, "Expected gzip, deflate or no compression.")
    except (OSError, EOFError, zlib.error):
        raise _Refusal(400, f"The body is not whole {encoding} data.") from None
    if len(body) > limit:
        raise _too_large()
    return body


def _parse(signal: _Signal, content_type: str, body: bytes) -> list[dict[str, Any]]:
    """Return the export's resources, as OTLP JSON has them."""
    resources, scopes = f"resource{signal.kind}", f"scope{signal.kind}"
    if content_type == JSON:
        export = orjson.loads(body)
        groups = export[resources] if export else []
        count = sum(len(s.get(signal.items) or ()) for g in groups for s in g.get(scopes) or ())
    else:
        message = signal.request.FromString(body)
        if signal.kind == "Spans":
            count = sum(len(s.spans) for g in message.resource_spans for s in g.scope_spans)
        else:
            count = sum(len(s.log_records) for g in message.resource_logs for s in g.scope_logs)
    if count > MAX_SPANS:
        raise _Refusal(413, f"A request may hold {MAX_SPANS:,} spans or events. {_SMALLER}")
    if content_type == JSON:
        return groups
    return MessageToDict(message, use_integers_for_enums=True).get(resources, [])


def _rows(
    signal: _Signal, groups: list[dict[str, Any]], ids_are_base64: bool
) -> Iterator[Received | None]:
    """Yield a row for each span or event, and None for each that can't be kept."""
    scopes = f"scope{signal.kind}"
    for group in groups:
        resource = _redacted(group.get("resource") or {})
        for within in group.get(scopes) or ():
            scope = _redacted(within.get("scope") or {})
            for item in within.get(signal.items) or ():
                try:
                    for holder in (item, *(item.get("links") or ())):
                        _write_ids_in_hex(holder, ids_are_base64)
                    key, at = _span_key(item) if signal.kind == "Spans" else _event_key(item)
                    trace = item["traceId"]
                    own = [{"scope": scope, signal.items: [_redacted(item)]}]
                    record = orjson.dumps({"resource": resource, scopes: own}).decode()
                except (ValueError, TypeError, AttributeError, LookupError, OverflowError):
                    yield None
                else:
                    yield Received(trace, key, at, record)


def _write_ids_in_hex(holder: dict[str, Any], are_base64: bool) -> None:
    """Ids in JSON should be in hex, but protobuf's own converter gives base64."""
    for name, length in _ID_LENGTHS.items():
        if given := holder.pop(name, None):
            is_hex = len(given) == length and not are_base64
            raw = bytes.fromhex(given) if is_hex else b64decode(given, validate=True)
            if 2 * len(raw) != length:
                raise ValueError(name)
            if any(raw):
                holder[name] = raw.hex()


def _span_key(span: dict[str, Any]) -> tuple[str, float]:
    int(span["endTimeUnixNano"])
    return span["spanId"], int(span["startTimeUnixNano"]) / 1e9


def _event_key(event: dict[str, Any]) -> tuple[str, float]:
    """An application's other logs are no part of a trace, and are not stored."""
    names = [event.get("eventName", ""), *(pair["key"] for pair in event.get("attributes", ()))]
    if not any(name.startswith("gen_ai.") for name in names):
        raise ValueError("not a GenAI event")
    at = int(event.get("timeUnixNano") or 0) or int(event.get("observedTimeUnixNano") or 0)
    return f"{event['spanId']}-{digest(event)}", at / 1e9 or time.time()


def _redacted(value: Any, name: str = "", depth: int = 0) -> Any:
    """Hide credentials. `name` is the attribute's, which may be all that shows one to be there."""
    if isinstance(value, str):
        if is_credential(name, value) and (len(value) >= 8 or "header" in name):
            return HIDDEN
        if value.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                return redact_json(value)
        return redact(value)
    if depth > MAX_DEPTH:
        raise ValueError("too deep")
    if isinstance(value, list):
        return [_redacted(each, name, depth + 1) for each in value]
    if not isinstance(value, dict):
        return value
    if isinstance(key := value.get("key"), str):
        return {"key": redact(key), "value": _redacted(value.get("value") or {}, key, depth + 1)}
    return {
        key: each if _is_number_or_id(key, each) else _redacted(each, name, depth + 1)
        for key, each in value.items()
    }


def _is_number_or_id(key: str, value: Any) -> bool:
    return key in _ID_LENGTHS or (key.endswith(("Nano", "intValue")) and str(value).isdigit())
