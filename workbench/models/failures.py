"""Tells from a provider's refusal whether to retry the call, drop it or stop the run."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

import orjson

from workbench.errors import RunStopped, WorkbenchError
from workbench.models.backend import Refused, Throttled, TimedOut, Unavailable, Unreachable
from workbench.records import to_json
from workbench.secrets import redact_error, remember_named

_NO_CREDIT = re.compile(r"insufficient[_ ](quota|credit|funds|balance)|credit balance", re.I)
_NO_MODEL = re.compile(
    r"model_not_found|not a valid model|(unknown|invalid) model"
    r"|model.{0,100}(not found|does not exist)",
    re.I,
)
_BAD_SETTING = re.compile(r"unsupported[_ ](parameter|value)|unrecognized request argument", re.I)
_MODERATED = re.compile(r"moderat|flagged|content[_ ](filter|policy)", re.I)


def from_response(who: str, status: int, body: str, headers: Mapping[str, str]) -> WorkbenchError:
    said = f"{who} answered {status}: {explanation(body)}"
    if status == 402 or _NO_CREDIT.search(body):
        return RunStopped(f"{said} The account has no credit: add some, or use another model.")
    if status == 429:
        return Throttled(said, retry_after_s(headers))
    if status in (408, 409) or (status >= 500 and status != 501):
        return Unavailable(said)
    if status == 401 or (status == 403 and not _MODERATED.search(body)):
        return RunStopped(
            f"{said} Check the API key: pass api_key= to wb.model, or set WORKBENCH_API_KEY "
            "(with a base_url) or the provider's own variable (without one)."
        )
    if _NO_MODEL.search(body):
        return RunStopped(f"{said} Check the model's name against the server's list of models.")
    if status in (404, 405) or status < 400:
        return RunStopped(f"{said} Check the model's name, and base_url, which often ends in /v1.")
    if _BAD_SETTING.search(body) and "response_format" not in body:
        return RunStopped(f"{said} Change or remove that setting in wb.model(...).")
    return Refused(said)


def from_exception(who: str, error: BaseException) -> WorkbenchError | None:
    """Our reading of an error from a provider's own SDK, or None if it is anything else."""
    for cause in (error, error.__cause__):
        classes = {cls.__name__ for cls in type(cause).__mro__}
        if "APITimeoutError" in classes:
            return TimedOut(f"{who} gave no reply in time.")
        if "APIConnectionError" in classes:
            return Unreachable(f"Could not connect to {who}.")
        status = getattr(cause, "status_code", None) or getattr(cause, "code", None)
        if classes & {"APIError", "GoogleAPIError", "ResponseError"} and isinstance(status, int):
            headers = getattr(getattr(cause, "response", None), "headers", None) or {}
            remember_named(getattr(getattr(cause, "request", None), "headers", None) or {})
            body = getattr(cause, "body", None)
            said = to_json({"error": body.get("error", body)}) if isinstance(body, dict) else cause
            return from_response(who, status, str(said), headers)
    return None


def explanation(body: str) -> str:
    """The server's own words, as one short sentence."""
    with suppress(ValueError, LookupError, TypeError):
        error = orjson.loads(body)["error"]
        body = str(error["message"] if isinstance(error, dict) else error)
    return (" ".join(redact_error(body).split())[:300].rstrip(".") or "(no explanation)") + "."


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
