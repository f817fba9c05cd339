"""Which rate limit a provider says was reached, and how long it asks us to wait."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from math import isfinite
from typing import Any

from workbench.models.backend import RateLimit

DAY_S = 86400.0

_SECONDS_IN = {"ms": 0.001, "mil": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": DAY_S}
_AMOUNT = r"(\d{1,12}(?:\.\d+)?) ?(ms|mil|s|m|h|d)[a-z]*"
_WAIT = re.compile(rf"(?:retry|try again) (?:in|after) ((?:{_AMOUNT} ?)+)|wait ({_AMOUNT})", re.I)
_PERIOD = re.compile(r"per[ _-]?(sec|min|hour|day)|(da)ily", re.I)
# "tokens per minute (TPM): Limit 6000" (OpenAI, Groq); "20,000 input tokens per minute" (Anthropic)
_SIZE = re.compile(r"\): Limit (\d{1,12})|(\d[\d,]{0,15}) (?:\w+ )?(?:tokens|requests) per ")


def stated_limit(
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


def stated_wait_s(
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


def reset_s(headers: Mapping[str, str]) -> float | None:
    """The time until every allowance that the headers show as used up is renewed."""
    return max(_resets_s(headers), default=None)


def _resets_s(headers: Mapping[str, str]) -> Iterator[float]:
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
