"""Tells from a provider's refusal whether to retry the call, drop it or stop the run.

An error may quote the user or the model, so it is told by its status and its codes. Where a
provider gives no code, it is told by the fixed words with which its message opens.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from workbench.errors import RunStopped, WorkbenchError
from workbench.messages import Unfinished
from workbench.models import limits
from workbench.models.backend import (
    QuotaSpent,
    Refused,
    SchemaRefused,
    Throttled,
    TimedOut,
    Unavailable,
    Unreachable,
)
from workbench.models.limits import retry_after_s as retry_after_s
from workbench.records import Ending
from workbench.secrets import redact_error, remember_named

MAX_EXPLANATION = 500
MAX_MESSAGE = 4000
MAX_CAUSES = 5

_CAUSES_BY_CODE = {
    "credit": "insufficient_quota insufficient_credits insufficient_balance billing_error "
    "payment_required billing_hard_limit_reached billing_not_active blocked_api_access",
    "key": "invalid_api_key api_key_invalid authentication_error unauthenticated",
    "account": "failed_precondition unsupported_country_region_territory organization_restricted "
    "model_terms_required",
    "model": "model_not_found model_decommissioned deploymentnotfound unknown_model",
    "setting": "unsupported_parameter unsupported_value unknown_parameter",
    "too_long": "context_length_exceeded exceed_context_size_error request_too_large",
    "filtered": "content_filter content_policy_violation responsibleaipolicyviolation",
    "failed": "tool_use_failed json_validate_failed output_parse_failed",
}
_CAUSES_BY_OPENING = {
    "credit": "Your credit balance is too low|You have reached your specified (workspace )?API "
    "usage limits|Your prepayment credits are depleted",
    "key": "API key (not valid|expired)|Please pass a valid API key",
    "model": r"\S+ is not a valid model ID|Model Not Exist",
    "setting": r'Unrecognized request argument|Invalid JSON payload received\. Unknown name "\w+":'
    r'|\S+ does not support tools$|"auto" tool choice requires|tools param requires --jinja',
    "too_long": "Request too large|prompt is too long|This model's maximum context length",
    "cut_off": "Could not finish the message because max_tokens",
    "filtered": "Invalid prompt: your prompt was flagged|Output blocked by content filtering",
    "failed": "error parsing tool call|Failed to parse (input at pos|tool call arguments)",
}
_CURES = {
    "key": "Check the API key: pass api_key= to wb.model, or set WORKBENCH_API_KEY (with a "
    "base_url) or the provider's own variable (without one).",
    "account": "This account or region may not use the model: check it with the provider.",
    "model": "Check the model's name against the server's list of models.",
    "address": "Check the model's name, and base_url, which often ends in /v1.",
    "setting": "Change or remove that setting in wb.model(...), or choose a model that takes it.",
}
_CAUSES_BY_STATUS = {401: "key", 402: "credit", 403: "key", 404: "address", 405: "address"}
_CAUSES_BY_STATUS |= {413: "too_long", 429: "throttled"}
_ENDINGS: tuple[Ending, ...] = ("cut_off", "filtered", "failed")
"""Causes that are how this one reply ended, though they come as errors."""
_GROQ_CUT_OFF = "max completion tokens reached before generating a valid document"
_ABOUT_SCHEMAS = re.compile(r"response[_ ]?(format|schema|mime)|json[_ ](schema|mode)", re.I)
_SDK_ERRORS = {"APIError", "GoogleAPIError", "ResponseError"}


@dataclass(slots=True)
class ErrorBody:
    """The parts of an error's body, in whichever provider's layout it came."""

    message: str
    fields: dict[str, Any]
    metadata: dict[str, Any]
    """OpenRouter's."""
    details: list[dict[str, Any]]
    """Google's."""

    @classmethod
    def read(cls, body: Any) -> ErrorBody:
        if isinstance(body, str):
            try:
                body = orjson.loads(body)
            except ValueError:
                return cls(body[:MAX_MESSAGE], {}, {}, [])
        error = body[0] if isinstance(body, list) and body else body
        if isinstance(error, dict):
            error = error.get("error") or error.get("detail") or error
        fields = _as_dict(error)
        details = fields.get("details")
        return cls(
            str(fields.get("message") or error or "")[:MAX_MESSAGE],
            fields,
            _as_dict(fields.get("metadata")),
            [_as_dict(each) for each in details] if isinstance(details, list) else [],
        )

    @property
    def codes(self) -> list[str]:
        codes = [self.fields.get(name) for name in ("code", "type", "status")]
        codes += [self.metadata.get("error_type"), self.metadata.get("reason")]
        codes += [_as_dict(self.fields.get("innererror")).get("code")]
        codes += [detail.get("reason") for detail in self.details]
        return [code.lower() for code in codes if isinstance(code, str)]

    @property
    def upstream(self) -> ErrorBody | None:
        """The error of the provider behind a gateway."""
        return ErrorBody.read(self.metadata["raw"]) if self.metadata.get("raw") else None

    @property
    def explanation(self) -> str:
        said = f"{self.message} ({inner.message})" if (inner := self.upstream) else self.message
        said = " ".join(redact_error(said).split())[:MAX_EXPLANATION].rstrip(".")
        return f"{said or '(no explanation)'}."

    def cause(self, status: int) -> str | None:
        if status == 403 and self.metadata.keys() & {"reasons", "flagged_input", "patterns"}:
            return "filtered"
        if self.fields.get("failed_generation") == _GROQ_CUT_OFF:
            return "cut_off"
        codes = set(self.codes)
        if "in_flight_budget_exhausted" in codes:
            return "throttled"
        for cause, known in _CAUSES_BY_CODE.items():
            if codes.intersection(known.split()):
                return cause
        for cause, opening in _CAUSES_BY_OPENING.items():
            if re.match(opening, self.message):
                return cause
        return "address" if status < 400 else _CAUSES_BY_STATUS.get(status)


def from_response(who: str, status: int, body: Any, headers: Mapping[str, str]) -> WorkbenchError:
    """What a response other than a reply means. `body` is its text, or its parsed JSON."""
    error = ErrorBody.read(body)
    said = f"{who} answered {status}: {error.explanation}"
    cause = error.cause(status)
    if cause == "throttled":
        return throttled(said, body, headers)
    if cause == "credit":
        return QuotaSpent(f"{said} The account has no credit: add some, or use another model.")
    for ending in _ENDINGS:
        if cause == ending:
            return Unfinished(ending, who, error.explanation.rstrip("."))
    if cause == "too_long":
        return Refused(f"{said} Shorten the prompt, or lower max_tokens.")
    if not cause and (status in (408, 409, 498, 499) or (status >= 500 and status != 501)):
        lower = {name.lower(): value for name, value in headers.items()}
        return Unavailable(said, limits.stated_wait_s(error.message, error.details, lower))
    about = f"{error.fields.get('param')} {error.explanation}"
    if cause in (None, "setting") and _ABOUT_SCHEMAS.search(about):
        return SchemaRefused(said)
    return RunStopped(f"{said} {_CURES[cause]}") if cause else Refused(said)


def throttled(said: str, body: Any, headers: Mapping[str, str]) -> Throttled | QuotaSpent:
    """What a 429 means: a wait, or that the day's quota is spent."""
    error = ErrorBody.read(body)
    given = {**_as_dict(error.metadata.get("headers")), **headers}
    lower = {name.lower(): str(value) for name, value in given.items()}
    inner = error.upstream or error
    limit = limits.stated_limit(inner.message, inner.details, lower)
    wait_s = limits.stated_wait_s(inner.message, inner.details, lower)
    if limit and limit.period_s == limits.DAY_S:
        size = f" of {limit}" if limit.size is not None else ""
        return QuotaSpent(
            f"The daily quota{size} is spent. Resume when it is renewed, or use another model. "
            + said
        )
    return Throttled(said, limits.reset_s(lower) if wait_s is None else wait_s, limit)


def from_reply(who: str, error: Any, headers: Mapping[str, str]) -> WorkbenchError:
    """What an error inside a 200 means. A gateway gives the status as its code."""
    code = str(_as_dict(error).get("code"))
    status = int(code) if re.fullmatch(r"[45]\d\d", code) else 502
    return from_response(who, status, {"error": error}, headers)


def from_exception(who: str, error: BaseException) -> WorkbenchError | None:
    """Our reading of an error from a provider's own SDK, or None if it is anything else."""
    cause: BaseException | None = error
    for _ in range(MAX_CAUSES):  # Frameworks wrap the SDK's error in their own.
        if cause is None:
            break
        if failure := _from_sdk(who, cause):
            return failure
        cause = cause.__cause__
    return None


def _from_sdk(who: str, error: Any) -> WorkbenchError | None:
    classes = {cls.__name__ for cls in type(error).__mro__}
    if "APITimeoutError" in classes:
        return TimedOut(f"{who} gave no reply in time.")
    no_ollama = "ConnectionError" in classes and str(error).startswith(
        "Failed to connect to Ollama"
    )
    if no_ollama or "APIConnectionError" in classes:
        return Unreachable(f"Could not connect to {who}.")
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    if not (classes & _SDK_ERRORS and isinstance(status, int)):
        return None
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    remember_named(getattr(getattr(error, "request", None), "headers", None) or {})
    bodies = (getattr(error, name, None) for name in ("body", "details", "error"))
    body = next((each for each in bodies if each and isinstance(each, dict | list | str)), None)
    # An error in the middle of a stream has the stream's own status, or none.
    return from_response(who, status if status >= 300 else 502, body or str(error), headers)


def explanation(body: str) -> str:
    """The server's own words, as one short sentence."""
    return ErrorBody.read(body).explanation


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
