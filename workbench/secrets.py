"""What a credential is, and keeping each one out of everything that is stored or shown.

A credential is found by its value, because it was given to us or is in the environment, or else by
a pattern or the name before it. There are two levels. In errors we hide whatever might be one. In
data (cases and outputs) we hide only what is unlikely to be ordinary text, since text that was
changed can't be graded later.
"""

from __future__ import annotations

import html
import json
import os
import re
from base64 import b64decode, b64encode, urlsafe_b64encode
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from string import digits
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from workbench.errors import excerpt
from workbench.records import Message, digest, dump_json, to_json

HIDDEN = "[hidden]"
MIN_LENGTH_IN_ERRORS = 8
MIN_LENGTH_IN_DATA = 16
"""A shorter value that reads as words, such as "password", could be an ordinary part of a reply."""
MIN_RANDOM_LENGTH = 6
MIN_WORDS_LENGTH = 12
"""For a value that reads as words, and is found only by the name before it."""
MAX_ERROR_LENGTH = 2000
MAX_SECRET_LENGTH = 10_000

# Names. Whoever has a webhook's address can post to it.
_SECRET_NAME = re.compile(
    r"(key|token|secret|password|passwd|passphrase|pwd|authorization|cookie|auth|sig|credentials?"
    r"|webhook(_url)?)([_-]?\d+|[_-](prod|production|dev|staging|test|live|old|new|backup))*$"
    r"|(api[_-]?keys?|password|secret[_-]key|client[_-]secret|(access|auth|api)[_-]token)([_-]|$)",
    re.I,
)
MAY_NAME_A_SECRET = (
    r"""(?i)(key|token|secret|pass|pwd|auth|cookie|sig|credential|webhook)[^"']*["'] ?:\s*\\*["']"""
)
"""Found in any JSON that has text under such a name. It is a quick first test for large tables."""
_SECRET_VARIABLE = re.compile(r"(^|_)(key|token|secret|pat|dsn)s?(_|$)|.(_pass|_pw)[_\d]*$", re.I)
_METADATA_NAME = re.compile(
    r"[_-](file|path|dir|name|id|type|kind|length|count|limit|policy|hint|reset|required|changed"
    r"|header|mode|method|prefix|pattern|field|column|scope|expiry|at|ttl|status|strength|valid"
    r"|endpoint|(?<!webhook_)url|uri)s?$",
    re.I,
)
_HARMLESS_NAME = re.compile(
    r"(partition|sort|range|row|shard|primary|foreign|cache|routing|idempotency|lookup|group|object"
    r"|issue|project|public|gpg)[_-]?keys?([_-]?\d+)?$|(eos|bos|pad|stop|page|max)[_-]?tokens?$",
    re.I,
)
_SENSITIVE_WORD = re.compile(
    r"api|access|auth|bearer|private|refresh|secret|session|pass|sign|crypt|master|licen[cs]e", re.I
)
_CREDENTIAL_NAME = re.compile(r"(api.?key|pass|pwd|(client|app).?secret|(access|auth|api).?token)$")
_SHELL_FOLDERS = ("PWD", "OLDPWD")

# Values.
_SCHEME = re.compile(r"(bearer|basic|token|bot|key|api-?key) +(?=\S+$)", re.I)
_WORD = re.compile(r"[a-z]{0,15}(?:[A-Z][a-z]{2,14}|Id|At)*|[A-Z]{1,15}|[vqVQ]?\d{1,4}|[^\0-\x7f]+")
_FILE_TYPE = re.compile(r"\.[a-z][a-z\d]{1,6}$")
_PLACEHOLDER = re.compile(
    r"[<{$%\[(*].*|(my|your|the|db)?[_-]?(pass(word|wd)?|pwd?|secret|token|(api[_-]?)?key)"
    r"|your[_-].*|.*(xxxx|\.\.\.|example).*|postgres|root|admin|guest|user|test|changeme",
    re.I,
)
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.I)
# A UUID, or a long run of letters and digits, as in a webhook's or a gateway's address.
_RANDOM = re.compile(_UUID.pattern + r"|(?=[a-z]*\d+[a-z])[a-z\d]{16}", re.I)

# Patterns. Each is sought in plain text and in JSON alike, where a key may follow `\n`. Each search
# starts from a literal, which is quick even in a long text such as an image in base64.
# Maps letters and digits to "x", joiners to "-" and all else to " ", to find long runs quickly.
_CHARACTER_CLASSES = bytes(
    ord("-" if chr(n) in "_-." else "x" if chr(n).isalnum() else " ") for n in range(256)
)
_LONG_RUN = re.compile(b"-[-x]{16,}")
_MAX_PREFIX_LENGTH = 6
_PREFIXED_KEY = re.compile(
    r"(?:(?<![A-Za-z\d])|(?<=\\[nrt])|(?<=\\u[\da-f]{4})|(?<=%[\dA-F]{2}))"
    r"(?:sk-|sk_|rk_live_|gsk_|xai-|pplx-|nvapi-|tvly-|lsv2_|hf_|r8_|gh[pousr]_|github_pat_|glpat-"
    r"|xox[abeprs]-|xapp-|whsec_|npm_|pypi-|GOCSPX-|ya29\.)([\w-]{16,})",
    re.ASCII,
)
_OTHER_KEYS = {
    "AIza": re.compile(r"AIza[\w-]{20,80}+(?![\w+/=-]{16})", re.ASCII),
    "IA": re.compile(r"A[KS]IA[A-Z\d]{16}(?![\w+/])", re.ASCII),
    ".eyJ": re.compile(r"eyJ[\w-]{10,400}+\.eyJ[\w-]{8,}+\.[\w-]*", re.ASCII),
}
_VALUE = r"([\w.~+/=%!@#$^*-]++)(?![(\[])"
_TUPLE_SEPARATOR = r"""', (?=b?'[^']{16,500}'\))"""
_ASSIGNMENT = (
    r"""(?:[_-]?\d{1,2})?(?:\\*+["']? {0,3}[:=] {0,3}|%3d|"""
    + _TUPLE_SEPARATOR
    + r""")(?:b?\\*+["'])?"""
)
_AFTER_NAME = {
    word: re.compile(f"{word}{more}{_ASSIGNMENT}(?:(?:bearer|basic|token) )?{_VALUE}")
    for word, more in {
        "key": "",
        "token": "",
        "secret": "",
        "pass": "(?:word|wd|phrase)",
        "pwd": "",
        "sig": "(?:nature)?",
        "auth": "(?:orization)?",
    }.items()
}
_NAME_PREFIX = re.compile(r"[?&;]?[\w-]*\Z")
_AFTER_MARKER = {
    "://": re.compile(r"""://[^/\s:@"'\\]{0,200}+:(?!\d{1,5}[/?])([^/\s"'\\]{1,500})@"""),
    "bearer ": re.compile(r"bearer ([\w.~+/=-]{8,})"),
    "cookie": re.compile(r"""cookie\\*+["']?: ?\\*+["']?[\w.-]{1,99}=([^"'\\\n]{8,})"""),
    "hooks": re.compile(r"hooks(?:\.slack\.com/\w+|(?<=/api/webhooks))/([\w/-]{16,})"),
    "private key-----": re.compile(
        r"private key-----(?:\\+[nr]|\s)*+([a-z\d+/=]{16}(?:[a-z\d+/=\s]|\\+[nr/])*+)"
    ),
}
_QUOTED_PASSWORD = re.compile(r"""pass(?:word|wd|phrase)["']? ?[:=] ?["']([^"'\n]{4,200})["']""")
_MASKED_KEY = re.compile(r"\bsk-[\w*-]{16,}")
_URL_WITH_SECRET = re.compile(
    r"://[^/\s@]*:[^/\s@]+@|[?&][\w-]*(key|token|secret|sig|password|passwd|pwd)="
    r"|://hooks\.slack\.com/",
    re.I,
)

is_grading: ContextVar[bool] = ContextVar("workbench_is_grading", default=False)
"""Set while a user's evaluator runs: a model that it calls is a judge."""

_known_values: dict[str, bool] = {}
"""Each known value, and whether it is hidden in data as well as in errors."""
_data_spellings: tuple[str, ...] = ()
_error_spellings: tuple[str, ...] = ()
_ends: tuple[tuple[str, str], ...] = ()
"""The start and the end of each long, random value, with that value."""
_variables_seen: set[tuple[str, str]] = set()
_variable_count = -1


def remember(*values: str | None) -> None:
    """Hide these values from now on, however they are escaped. In "Bearer abc", hide "abc"."""
    for value in filter(None, values):
        for secret in _secrets_in(value.strip()):
            is_random = _looks_random(secret)
            for_errors = MIN_RANDOM_LENGTH if is_random else MIN_LENGTH_IN_ERRORS
            for_data = MIN_LENGTH_IN_ERRORS if is_random else MIN_LENGTH_IN_DATA
            if len(secret) >= for_errors:
                _add(secret, in_data=len(secret) >= for_data)


def _secrets_in(value: str) -> Iterator[str]:
    """Yield the value, and its parts if it is a list of keys, a key file or an encoded login."""
    if scheme := _SCHEME.match(value):
        value = value[scheme.end() :]
        with suppress(ValueError):
            yield b64decode(value, validate=True).decode().partition(":")[2]
    yield value
    for part in re.split(r"""\\n|[\s,;"']""", value):
        if len(part) >= MIN_LENGTH_IN_DATA and _RANDOM.search(part):
            yield part


def _add(secret: str, in_data: bool) -> None:
    global _data_spellings, _error_spellings, _ends
    if _known_values.get(secret) not in (True, in_data):
        spellings = _spellings(secret)
        _error_spellings = (*_error_spellings, *spellings)
        _data_spellings = (*_data_spellings, *spellings) if in_data else _data_spellings
        if in_data and _RANDOM.search(secret):
            _ends = (
                *_ends,
                (_ascii_lower(secret[:12]), secret),
                (_ascii_lower(secret[-12:]), secret),
            )
        _known_values[secret] = in_data


def _spellings(secret: str) -> set[str]:
    """Return the secret as it would be written in HTML, a URL, JSON, base64 or hex."""
    raw = secret.encode(errors="replace")
    found = {secret, html.escape(secret), html.escape(secret, False), repr(secret)[1:-1]}
    found |= {quote(raw), quote(raw, safe=""), quote_plus(raw), secret.replace("/", "\\/")}
    for _ in range(2):  # A tool call's arguments are JSON within JSON.
        found |= {json.dumps(s, ensure_ascii=a)[1:-1] for s in found for a in (True, False)}
    if len(raw) >= 12:
        # In base64, the letters that depend on nothing around it, wherever in a text it starts.
        for encode in b64encode, urlsafe_b64encode:
            for shift, start in enumerate((0, 2, 3)):
                found.add(encode(bytes(shift) + raw)[start : (shift + len(raw)) * 4 // 3].decode())
        found.add(raw.hex())
    return found


def _reads_as_words(value: str) -> bool:
    """Whether it is made of words, as `customer_account_id` and `reports/2024/q1.csv` are."""
    if _FILE_TYPE.search(value):  # A file's name may hold a long number.
        value = re.sub(r"\d+", "1", value)
    return all(map(_WORD.fullmatch, filter(None, re.split(r"[\s_./:#-]", value[:200]))))


def _looks_random(value: str) -> bool:
    return not (value.isdigit() or _reads_as_words(value))


def remember_named(values: Mapping[str, Any]) -> None:
    """Hide those of these headers or settings whose names say that they are secret."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            remember_named(value)
        elif isinstance(value, str) and is_secret_name(str(name)):
            cookies = re.findall(r"=([^;]+)", value) if str(name).lower() == "cookie" else ()
            remember(value, *cookies)


def remember_environment() -> None:
    """Hide the values of the environment's secret variables from now on."""
    global _variable_count
    variables = {*os.environ.copy().items()}
    for name, value in variables - _variables_seen:
        if name not in _SHELL_FOLDERS:
            _remember_variable(name, value)
    _variables_seen.update(variables)
    _variable_count = len(variables)  # Last, so that another thread never skips ahead of this one.


def _remember_variable(name: str, value: str) -> None:
    for start, end in _find_by_pattern(
        value, in_error=False
    ):  # Such as the password in DATABASE_URL.
        remember(value[start:end], unquote(value[start:end]))
    if _HARMLESS_NAME.search(name) or _METADATA_NAME.search(name):
        return
    if is_secret_name(name):
        may_be_harmless = "key" in name.lower() and not _SENSITIVE_WORD.search(name)
    elif _SECRET_VARIABLE.search(name):
        may_be_harmless = not re.search("secret|_pass|_pw", name, re.I)
    else:
        return
    if value.startswith("/") and os.access(value, os.F_OK):  # The file that holds the key.
        return
    if not (may_be_harmless and _reads_as_words(value)):
        remember(value)
    elif len(value) >= MIN_LENGTH_IN_ERRORS and is_secret_name(name):
        _add(value, in_data=False)


def known(within: str | None = None) -> tuple[str, ...]:
    """Return the remembered secrets: all of them, or those that occur `within` a text."""
    if within is None:
        remember_environment()
    elif redact(within) == within:
        return ()
    return tuple(
        value
        for value, in_data in [*_known_values.items()]
        if within is None or (in_data and any(each in within for each in _spellings(value)))
    )


@lru_cache(4096)
def is_secret_name(name: str) -> bool:
    """Whether a variable, header or field of this name would hold a secret."""
    return bool(_SECRET_NAME.search(name)) and not (
        _METADATA_NAME.search(name) or _HARMLESS_NAME.search(name)
    )


def is_credential(name: str, value: object) -> bool:
    """Whether a value under this name is a secret.

    Under a vague name the value decides: a short `token` may be a place in a queue, and `sheet_key`
    may hold a column's name.
    """
    if not is_secret_name(name):
        return False
    vague = re.search("key|token", name, re.I) and not _SENSITIVE_WORD.search(name)
    return not (vague and (len(str(value)) < MIN_LENGTH_IN_DATA or _reads_as_words(str(value))))


def holds_a_secret(text: str) -> bool:
    return redact_all(text) != text or bool(_URL_WITH_SECRET.search(text))


def public_url(url: str) -> str:
    """Return a URL without the parts that may hold a key, and hide those from now on."""
    parts = urlsplit(url)
    if parts.username or parts.password:
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        remember(password or user, b64encode(f"{user}:{password}".encode()).decode())
    as_sent = re.findall(r"([^&=]+)=([^&]*)", parts.query)
    for query in map(dict, (as_sent, parse_qsl(parts.query))):
        remember(query.get("code"))  # The key of an Azure function.
        remember_named(query)
    path = "/".join(map(_public_segment, parts.path.split("/")))
    if path != parts.path:
        remember(parts.path)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"


def _public_segment(segment: str) -> str:
    """Replace a secret part of a path by its hash, so that two such addresses stay distinct."""
    if not _RANDOM.search(segment) and redact_all(segment) == segment:
        return segment
    if _UUID.fullmatch(segment):  # It may be an id that a reply rightly holds.
        _add(segment, in_data=False)
    else:
        remember(segment, unquote(segment))
    return f"{HIDDEN}-{digest(segment)[:8]}"


def public_name(name: str) -> str:
    """Return an id or a name with any credential hidden. Distinct names stay distinct."""
    clean = redact(name)
    return name if clean == name else f"{clean}-{digest(name)[:8]}"


def redact(text: str, in_error: bool = False) -> str:
    """Return plain text with its credentials hidden. For JSON, use `redact_json`."""
    spans = _find_spans(text, in_error)
    return _hide_spans(text, spans) if spans else text


def redact_start(text: str, length: int) -> str:
    """Return the start of a long text, hiding even a credential that the cut would split."""
    start = text[: length + MAX_SECRET_LENGTH]
    spans = [
        (begin, min(end, length)) for begin, end in _find_spans(start, False) if begin < length
    ]
    return _hide_spans(start[:length], spans)


def credentials_in(value: Any) -> set[str]:
    """Return the texts that would be hidden in these JSON values."""
    text = dump_json(value)
    return {text[start:end] for start, end in _find_spans(text, in_error=False)}


def redact_reason(text: str, quoted: Collection[str] = (), in_error: bool = False) -> str:
    """Redact text that may quote a credential in part or in another letter case, as reasons do.

    `quoted` are the credentials in the output that it is about. A known key is sought by either of
    its ends.
    """
    if len(text) < MIN_LENGTH_IN_ERRORS:
        return text
    spans = _find_spans(text, in_error)
    if quoted or _ends:
        lower = _ascii_lower(text)
        suspects = [*quoted, *(secret for end, secret in _ends if end in lower)]
        size = MIN_LENGTH_IN_ERRORS
        parts = {
            s[n : n + size] for s in map(_ascii_lower, suspects) for n in range(len(s) - size + 1)
        }
        parts.discard("?" * size)
        starts = range(len(lower)) if parts else ()
        spans += [(n, n + size) for n in starts if lower[n : n + size] in parts]
    return _hide_spans(text, spans) if spans else text


def _ascii_lower(text: str) -> str:
    """Return text in lower case and ASCII, with every character in its old position."""
    return text.encode("ascii", "replace").lower().decode()


def _find_spans(text: str, in_error: bool) -> list[tuple[int, int]]:
    """Return the start and end of each credential in a text."""
    if len(os.environ) != _variable_count:
        remember_environment()
    spans = _find_by_pattern(text, in_error)
    for secret in _error_spellings if in_error else _data_spellings:
        if secret in text:
            spans += [found.span() for found in re.finditer(re.escape(secret), text)]
    return spans


def _hide_spans(text: str, spans: list[tuple[int, int]]) -> str:
    kept, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            kept += [text[done:start], HIDDEN]
        done = max(done, end)
    return "".join([*kept, text[done:]])


def _find_by_pattern(text: str, in_error: bool) -> list[tuple[int, int]]:
    """Return the spans of credentials that are found by their form, or by what precedes them."""
    spans: list[tuple[int, int]] = []
    if len(text) < 12:
        return spans
    lower = _ascii_lower(text)
    for run in _LONG_RUN.finditer(lower.encode().translate(_CHARACTER_CLASSES)):
        for found in _PREFIXED_KEY.finditer(text, run.start() - _MAX_PREFIX_LENGTH, run.end()):
            if _looks_random(found[1]) and not _PLACEHOLDER.fullmatch(found[1]):
                spans.append(found.span())
    for word, pattern in _OTHER_KEYS.items():
        if word in text:
            spans += [found.span() for found in pattern.finditer(text)]
    for word, pattern in _AFTER_MARKER.items():
        if word in lower:
            for found in pattern.finditer(lower):
                value = text[slice(*found.span(1))]
                # The password in a URL counts even if it reads as words.
                if not _PLACEHOLDER.fullmatch(value) and (word == "://" or _looks_random(value)):
                    spans.append(found.span(1))
    for word, pattern in _AFTER_NAME.items():
        if word in lower:
            for found in pattern.finditer(lower):
                before = _NAME_PREFIX.search(lower[max(found.start() - 30, 0) : found.start()])
                name = f"{before[0] if before else ''}{word}"
                value, is_quoted = text[slice(*found.span(1))], lower[found.start(1) - 1] in "\"'"
                if _is_named_credential(name, value, is_quoted, in_error):
                    spans.append(found.span(1))
    if in_error:
        spans += [found.span() for found in _MASKED_KEY.finditer(text)]
        spans += [found.span(1) for found in _QUOTED_PASSWORD.finditer(lower)]
    return spans


def _is_named_credential(name: str, value: str, is_quoted: bool, in_error: bool) -> bool:
    """Whether `name=value` gives a secret. A name that begins with `?` or `&` is in a query."""
    if _HARMLESS_NAME.search(name) or _PLACEHOLDER.fullmatch(value):
        return False
    in_query = name[0] in "?&;"
    is_plain = bool(_CREDENTIAL_NAME.search(name))
    if in_error and in_query:
        return len(value) >= MIN_RANDOM_LENGTH
    if not _looks_random(value):
        is_given = in_query or (is_quoted and not value.isupper())
        return is_given and is_plain and len(value) >= MIN_WORDS_LENGTH
    if not (is_quoted or in_query or (in_error and is_plain)) and _is_code(value):
        return False
    if _SENSITIVE_WORD.search(name) or "pwd" in name:
        return len(value) >= (MIN_RANDOM_LENGTH if in_error else MIN_LENGTH_IN_ERRORS)
    return len(value) >= MIN_LENGTH_IN_DATA and (in_query or in_error or not _UUID.fullmatch(value))


def _is_code(value: str) -> bool:
    """Whether a value is an expression, as in `token = self.oauth2_token`."""
    names = re.split(r"[._=+!$-]+", value)
    return len(names) > 1 and all(len(n) < 4 or _reads_as_words(n.rstrip(digits)) for n in names)


def redact_values(value: Any, in_error: bool = False) -> Any:
    """Return JSON values with their credentials hidden."""
    if isinstance(value, str):
        return redact(value, in_error)
    if isinstance(value, dict):
        return {
            redact_values(name, in_error): _redact_item(name, each, in_error)
            for name, each in value.items()
        }
    if isinstance(value, list | tuple):
        return [redact_values(each, in_error) for each in value]
    return HIDDEN if type(value) is int and _known_values.get(str(value)) else value


def _redact_item(name: Any, value: Any, in_error: bool) -> Any:
    if isinstance(value, str) and isinstance(name, str) and len(name) < 80:
        lead = f'{name}: "'  # The name may be all that shows the value to be a credential.
        clean = redact(lead + value, in_error)
        if clean.startswith(lead):
            return clean[len(lead) :]
    return redact_values(value, in_error)


def redact_messages(messages: list[Message]) -> list[Message]:
    """Redact the user turns, in which we quote others, for a judge or another helping model."""

    def clean(content: Any) -> Any:
        if isinstance(content, list):  # An image or a clip is left alone.
            return [redact_values(p) if p.get("type") == "text" else p for p in content]
        return redact_values(content)

    return [m | {"content": clean(m["content"])} if m["role"] == "user" else m for m in messages]


def redact_json(text: str) -> str:
    """Return JSON text with its credentials hidden. It is parsed only if it seems to hold one."""
    if redact(text) == text:
        return text
    values = json.loads(text)
    clean = redact_values(values)
    return text if clean == values else to_json(clean)


def redact_all(value: Any) -> Any:
    """Redact text or JSON values as errors are, hiding anything that might be a key."""
    return redact_values(value, in_error=True)


def redact_error(text: str) -> str:
    """Return an error's text, redacted and short enough to store and show."""
    remember_environment()
    clean = excerpt(redact_reason(text, in_error=True), MAX_ERROR_LENGTH)
    return clean.encode(errors="replace").decode()
