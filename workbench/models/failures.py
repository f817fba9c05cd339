"""Tells from a provider's error whether to retry the call, drop it or stop the run.

An error's message may quote the user or the model, so errors are classified by status and code.
Where a provider gives no code, the fixed words that open its message are used.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from math import isfinite
from typing import Any

import orjson

from workbench.errors import RunStopped, WorkbenchError
from workbench.messages import Unfinished
from workbench.models.backend import (
    QuotaSpent,
    RateLimit,
    Refused,
    SchemaRefused,
    Throttled,
    TimedOut,
    Unavailable,
    Unreachable,
)
from workbench.records import Ending
from workbench.secrets import redact_error, remember_named
from workbench.text.words import single_spaced

MAX_EXPLANATION = 500
MAX_MESSAGE = 4000
MAX_CAUSES = 5
DAY_S = 86400.0

_CAUSES_BY_CODE = {
    "credit": "insufficient_quota insufficient_credits insufficient_balance billing_error "
    "payment_required billing_hard_limit_reached billing_not_active blocked_api_access "
    "insufficient_quota_error billing_disabled",
    "key": "invalid_api_key api_key_invalid authentication_error unauthenticated",
    "account": "failed_precondition unsupported_country_region_territory organization_restricted "
    "model_terms_required detected_unusual_activity service_disabled",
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
_HINTS = {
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

_SECONDS_IN = {"ms": 0.001, "mil": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": DAY_S}
_AMOUNT = r"(\d{1,12}(?:\.\d+)?) ?(ms|mil|s|m|h|d)[a-z]*"
_WAIT = re.compile(rf"(?:retry|try again) (?:in|after) ((?:{_AMOUNT} ?)+)|wait ({_AMOUNT})", re.I)
_PERIOD = re.compile(r"per[ _-]?(sec|min|hour|day)|(da)ily", re.I)
# "tokens per minute (TPM): Limit 6000" (OpenAI, Groq); "20,000 input tokens per minute" (Anthropic)
_SIZE = re.compile(r"\): Limit (\d{1,12})|(\d[\d,]{0,15}) (?:\w+ )?(?:tokens|requests) per ")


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
        said = single_spaced(redact_error(said))[:MAX_EXPLANATION].rstrip(".")
        return f"{said or '(no explanation)'}."

    def cause(self, status: int) -> str | None:
        if status == 403 and self.metadata.keys() & {"reasons", "flagged_input", "patterns"}:
            return "filtered"
        if self.fields.get("failed_generation") == _GROQ_CUT_OFF:
            return "cut_off"
        codes = set(self.codes)
        if "in_flight_budget_exhausted" in codes:
            return "throttled"
        if "quota_exceeded" in codes and status != 429:  # ElevenLabs says so with a 401.
            return "credit"
        for cause, known in _CAUSES_BY_CODE.items():
            if codes.intersection(known.split()):
                return cause
        for cause, opening in _CAUSES_BY_OPENING.items():
            if re.match(opening, self.message):
                return cause
        return "address" if status < 400 else _CAUSES_BY_STATUS.get(status)


def from_response(who: str, status: int, body: Any, headers: Mapping[str, str]) -> WorkbenchError:
    """Return the error for a failed response. `body` is its text, or its parsed JSON."""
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
        return Unavailable(said, _stated_wait_s(error.message, error.details, lower))
    about = f"{error.fields.get('param')} {error.explanation}"
    if cause in (None, "setting") and _ABOUT_SCHEMAS.search(about):
        return SchemaRefused(said)
    return RunStopped(f"{said} {_HINTS[cause]}") if cause else Refused(said)


def throttled(said: str, body: Any, headers: Mapping[str, str]) -> Throttled | QuotaSpent:
    """Return the error for a 429: a wait, or that the day's quota is spent."""
    error = ErrorBody.read(body)
    given = {**_as_dict(error.metadata.get("headers")), **headers}
    lower = {name.lower(): str(value) for name, value in given.items()}
    inner = error.upstream or error
    limit = _stated_limit(inner.message, inner.details, lower)
    wait_s = _stated_wait_s(inner.message, inner.details, lower)
    if limit and limit.period_s == DAY_S:
        size = f" of {limit}" if limit.size is not None else ""
        return QuotaSpent(
            f"The daily quota{size} is spent. Resume when it is renewed, or use another model. "
            + said
        )
    return Throttled(said, _reset_s(lower) if wait_s is None else wait_s, limit)


def from_reply(who: str, error: Any, headers: Mapping[str, str]) -> WorkbenchError:
    """Return the error for a failure inside a 200. A gateway gives the status as its code."""
    code = str(_as_dict(error).get("code"))
    status = int(code) if re.fullmatch(r"[45]\d\d", code) else 502
    return from_response(who, status, {"error": error}, headers)


def from_exception(who: str, error: BaseException) -> WorkbenchError | None:
    """Return our error for one from a provider's own SDK, or None for any other."""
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
    """Return the server's own explanation, as one short sentence."""
    return ErrorBody.read(body).explanation


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _stated_limit(
    message: str, details: list[dict[str, Any]], headers: Mapping[str, str]
) -> RateLimit | None:
    """The limit that a 429 names. Of several, the one that takes longest to renew."""
    quotas = [
        _limit(str(violation.get("quotaId")), violation.get("quotaValue"))
        for detail in details
        for violation in detail.get("violations") or ()
        if isinstance(violation, dict)
    ]
    if named := [quota for quota in quotas if quota]:
        return max(named, key=lambda quota: quota.period_s or 0)
    sizes = _SIZE.findall(message)
    if len({(m[1] or m[2]).lower()[:2] for m in _PERIOD.finditer(message)}) > 1:
        return None  # It doesn't say which of them was reached.
    return _limit(message, "".join(sizes[0]) if sizes else headers.get("x-ratelimit-limit"))


def _limit(name: str, size: Any) -> RateLimit | None:
    if not (period := _PERIOD.search(name)):
        return None
    period_s = _SECONDS_IN[(period[1] or period[2])[0].lower()]
    digits = str(size).replace(",", "")
    unit: Any = "tokens" if "token" in name[: period.end()].lower() else "requests"
    return RateLimit(unit, period_s, int(digits) if digits.isdecimal() else None)


def _stated_wait_s(
    message: str, details: list[dict[str, Any]], headers: Mapping[str, str]
) -> float | None:
    """The longest wait that is asked for. Gemini rounds down the one in its details."""
    waits = [retry_after_s(headers)]
    waits += [_duration_s(str(each["retryDelay"])) for each in details if "retryDelay" in each]
    if said := _WAIT.search(message):
        waits.append(_duration_s(said[0]))
    return max((wait for wait in waits if wait is not None), default=None)


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    for name, unit_s in ("retry-after-ms", 0.001), ("retry-after", 1.0):
        with suppress(KeyError, ValueError):
            if isfinite(wait_s := float(headers[name]) * unit_s):
                return max(wait_s, 0.0)
    with suppress(KeyError, ValueError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0.0)
    return None


def _reset_s(headers: Mapping[str, str]) -> float | None:
    """The time until every allowance that the headers show as used up is renewed."""
    return max(_reset_times_s(headers), default=None)


def _reset_times_s(headers: Mapping[str, str]) -> Iterator[float]:
    for name, value in headers.items():
        if "ratelimit" not in name or "reset" not in name:
            continue
        if headers.get(name.replace("reset", "remaining"), "0") == "0":
            with suppress(ValueError):
                if isfinite(wait_s := _until_s(value)):
                    yield max(wait_s, 0.0)


def _until_s(reset: str) -> float:
    """From "6m0s" (OpenAI, Groq), a date (Anthropic), seconds, or a Unix time (OpenRouter)."""
    if (duration_s := _duration_s(reset)) is not None:
        return duration_s
    if "T" in reset:
        return datetime.fromisoformat(reset).timestamp() - time.time()
    number = float(reset)
    if number < 1e9:
        return number
    return (number / 1000 if number > 1e12 else number) - time.time()


def _duration_s(text: str) -> float | None:
    amounts = re.findall(_AMOUNT, text.lower())
    return sum(float(n) * _SECONDS_IN[unit] for n, unit in amounts) if amounts else None
