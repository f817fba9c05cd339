"""Charges a job for a reply that came from a provider's own SDK, whole or as a stream."""

from __future__ import annotations

from contextlib import suppress
from time import monotonic
from typing import Any

import orjson

from workbench.errors import InputError
from workbench.messages import Usage, read_response, read_usage
from workbench.messages.endings import ending_for
from workbench.messages.streams import texts_in
from workbench.messages.values import as_json, fields_of, first_of
from workbench.models.backend import Reply
from workbench.models.meter import Meter, current_meter
from workbench.models.prices import Pricing
from workbench.spans.totals import FIGURES

_REASON_KEYS = ("finish_reason", "stop_reason", "done_reason")


def charge(meter: Meter, body: Any, model: str, server: str | None = None) -> None:
    """Charge for a whole response, even one whose message can't be read."""
    fields = fields_of(body) if isinstance(body, dict) else {}
    began = monotonic()
    reply = _priced(_usage_in(fields) or {}, model, _model_in(fields), server)
    meter.waited_s += monotonic() - began  # The first reply waits for the price list to be read.
    with suppress(InputError):
        if response := read_response(body):
            reply.text, reply.ending, reply.detail = response.text, response.ending, response.detail
    meter.add(model, reply)


def charge_returned(returned: Any) -> None:
    """Charge for a response that an agent returned, if no call of its was seen."""
    meter = current_meter.get()
    if meter is None or meter.last_reply or isinstance(returned, str):
        return
    if not isinstance(body := as_json(returned), dict):
        return
    fields = fields_of(body)
    model = _model_in(fields) or _model_in(fields.get("response_metadata") or {})
    if (usage := _usage_in(fields)) and (model or "cost" in usage):
        reply = _priced(usage, model or "", None, None)
        if reply.input_tokens is not None or reply.cost is not None:
            meter.add(model or "", reply)


class StreamUsage:
    """Reads server-sent events or lines of JSON. An SDK may stop reading after any of them."""

    def __init__(self, meter: Meter, model: str, server: str) -> None:
        self._meter, self._model, self._server = meter, model, server
        self._unread = bytearray()
        self._not_events = bytearray()
        self._usage: dict[str, Any] = {}
        self._charged = Reply(input_tokens=0, output_tokens=0, cost=0.0)
        self._reported: str | None = None
        self._texts: list[str] = []
        self._ending = Reply()
        self._has_events = False
        self._needs_ending = self._has_ending = False
        self._key = object()
        meter.note_stream(self._key, f"a stream from {model} with no usage", Reply())

    def feed(self, piece: bytes) -> None:
        self._unread += piece
        if b"\n" not in piece:
            return
        *lines, self._unread = self._unread.split(b"\n")
        for line in lines:
            if line.startswith((b"data:", b'{"')):
                with suppress(ValueError, TypeError, LookupError, AttributeError):
                    self._read(fields_of(orjson.loads(line.removeprefix(b"data:"))))
                self._has_ending |= line.rstrip().endswith(b"[DONE]")
            if not self._has_events:
                self._not_events += line

    def end(self) -> None:
        """A response that was opened as a stream may hold one plain reply."""
        if self._has_events:
            self.feed(b"\n")
            if self._needs_ending and not self._has_ending:  # The SDKs don't notice this.
                said = "".join(self._texts)
                self._meter.last_reply = Reply(said, ending="failed", detail="its stream broke off")
            return
        with suppress(ValueError):
            body = orjson.loads(self._not_events + self._unread)
            self._meter.note_stream(self._key, self._model, self._charged)
            self._has_events = True
            self._unread.clear()
            charge(self._meter, body, self._model, self._server)

    def _read(self, event: dict[str, Any]) -> None:
        self._has_events = True
        inner = [*(first_of(event, "choices", "candidates") or ())][:1]
        inner += [event.get(key) for key in ("message", "response", "delta", "x_groq")]
        parts = [event, *(fields_of(each) for each in inner if isinstance(each, dict))]
        self._texts += texts_in(event)
        self._needs_ending |= not event.keys().isdisjoint(("choices", "candidates", "message"))
        for part in parts:
            self._reported = _model_in(part) or self._reported
            incomplete = (part.get("incomplete_details") or {}).get("reason")
            if reason := first_of(part, *_REASON_KEYS) or incomplete:
                self._ending = Reply("".join(self._texts), ending=ending_for(reason), detail=reason)
            self._has_ending |= bool(reason) or part.get("done") is True
            if usage := _usage_in(part):
                self._usage |= {name: count for name, count in usage.items() if count is not None}
                self._charge_more()
        self._meter.last_reply = self._ending

    def _charge_more(self) -> None:
        """Each event's usage is the total so far."""
        total = _priced(self._usage, self._model, self._reported, self._server)
        more = Reply(model=total.model)
        for name in FIGURES:
            if (amount := getattr(total, name)) is not None:
                setattr(more, name, amount - (getattr(self._charged, name) or 0))
        self._charged = total
        self._meter.charge(self._model, more)
        self._meter.note_stream(self._key, self._model, total)


def _usage_in(fields: dict[str, Any]) -> dict[str, Any] | None:
    if "eval_count" in fields:  # Ollama.
        return fields
    usage = first_of(fields, "usage", "usage_metadata")
    return usage if isinstance(usage, dict) else None


def _model_in(fields: dict[str, Any]) -> str | None:
    name = first_of(fields, "model", "model_version", "model_name")
    return name if isinstance(name, str) else None


def _priced(counts: dict[str, Any], model: str, reported: str | None, server: str | None) -> Reply:
    usage: Usage = read_usage(counts)
    if usage.input_tokens is not None and usage.output_tokens is None:  # Embeddings.
        usage.output_tokens = 0
    cost = Pricing(model, server).cost_of(usage, reported)
    return Reply("", [], usage.input_tokens, usage.output_tokens, cost, model=reported)
