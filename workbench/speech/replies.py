"""The transcript in a vendor's JSON reply, whether it was saved in a cell or just returned."""

from __future__ import annotations

import re
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from workbench.agents.base import AgentFailed
from workbench.errors import InputError
from workbench.tables.cells import parse_json
from workbench.tables.column_types import FORMULA_ERRORS
from workbench.text.json_values import as_text
from workbench.text.words import words_of

TextPath = tuple[str | int, ...]
EACH = "*"
"""In a path, every item of a list, such as the stretches of a recording."""
DEEPGRAM = ("results", "channels", EACH, "alternatives", 0, "transcript")

_PATHS: list[TextPath] = [
    ("text",),  # OpenAI, ElevenLabs, Groq, Cartesia and AssemblyAI
    ("transcript",),  # Sarvam
    ("transcription",),  # Smallest
    DEEPGRAM,
    ("results", "transcripts", EACH, "transcript"),  # Amazon
    ("DisplayText",),  # Azure: short audio, in its two formats, then fast and batch transcription
    ("NBest", 0, "Display"),
    ("combinedPhrases", EACH, "text"),
    ("combinedRecognizedPhrases", EACH, "display"),
    ("pipelineResponse", 0, "output", EACH, "source"),  # Bhashini, whose first task is the ASR
    ("output", EACH, "source"),
    ("segments", EACH, "text"),
]
_GOOGLE_DETAILS = {"totalBilledTime", "total_billed_time", "totalBilledDuration"}
_GOOGLE_DETAILS |= {"total_billed_duration"}
_AZURE_SILENCE = ("NoMatch", "InitialSilenceTimeout", "BabbleTimeout", "EndOfDictation")
_HTTP_ERRORS = "|".join(
    rf"{each.value}\W+{each.phrase}" + (rf"|{each.phrase}\W*$" if " " in each.phrase else "")
    for each in HTTPStatus
    if each >= 400
)
_OPENS_ERROR = re.compile(
    rf"\W*([\w.]+(?-i:Error|Exception)(?=[:(])|(error|exception|failed)(?=\W*$|\s*:|\W+(code|\d))"
    r"|(transcription|recognition|request) failed|(?<=<)(html|!doctype)\b"
    rf"|(http\W+)?({_HTTP_ERRORS})|(\w+ )?(timed out|timeout|limit exceeded)(?=\W*$| after))",
    re.I,
)
"""What a script that called the vendor may have saved in place of a transcript."""
_OPENS_PRINTED = re.compile(
    r"""\s*(?:\[?\w+\()?[a-z_]+(?:=.*\b(?:text|transcript)=['"]|=['"]| \{\s+[a-z_]+(?::| \{))"""
)
"""An SDK's reply, as Python, pydantic or protobuf prints it."""
_PRINTED_TEXT = re.compile(r"""\b(?:text|transcript)=('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")""")
_FENCE = re.compile(r"\A\s*```\w*\n|\n```\s*\Z")
_OPENS_REPLY = re.compile(
    r"""\s*(\[\s*)?\{\s*(["'“‘][^"'”’]*["'”’]\s*:|\}\s*\]?\s*$)"""  # An object, or a list of them
    r"""|\s*\[\s*(["'].*["'],?\s*)?\]\s*$""",  # A list of texts
    re.S,
)
_ESCAPED = re.compile(r"(\\u[\da-fA-F]{4})+")
_PLACE = re.compile("start|begin|offset|time|from|final|turn|type|speaker|channel|index|^id$", re.I)
"""A key that says where in a recording a segment is."""


def text_at(path: TextPath, reply: Any) -> str:
    """Return the text at a path. Raises `LookupError` or `TypeError` if there is none."""
    if not path and isinstance(reply, str):
        return reply
    if not path or (path[0] in (EACH, 0) and type(reply) is not list):
        raise TypeError
    if path[0] == EACH:
        return " ".join(text_at(path[1:], each).strip() for each in reply)
    return text_at(path[1:], reply[path[0]])


def without_zero_seconds(cell: str) -> str:
    """Spreadsheets and pandas give a cell in which 10:30 was typed as "10:30:00"."""
    return time[1] if (time := re.fullmatch(r"(\d\d?:\d\d):00", cell)) else cell


def transcript_in_cell(cell: Any, reference: Any) -> str:
    """As `transcript_in`, for a cell that holds a transcript, or a reply as JSON or as printed."""
    if isinstance(cell, str) and cell in FORMULA_ERRORS:
        raise AgentFailed(f"The cell holds {cell}, which a spreadsheet saves for a failed formula.")
    if isinstance(cell, str) and cell.strip().upper() == "N/A":
        raise AgentFailed("The cell holds N/A, and no transcript.")
    error = _OPENS_ERROR.match(cell) if isinstance(cell, str) else None
    # A caller may say "error 404" too.
    if error and {*words_of(error[0])}.isdisjoint(words_of(as_text(reference))):
        raise AgentFailed(f"The cell holds an error: {cell.strip():.200}")
    if isinstance(cell, str) and _OPENS_PRINTED.match(cell):
        texts = _PRINTED_TEXT.findall(cell)
        # Its segments or words have texts too, which the first must hold.
        if not texts or any(each[1:-1].strip() not in texts[0] for each in texts):
            raise InputError(f"is a printed object with no one text, in {cell.strip():.120}")
        return re.sub(r"\\(['\"])", r"\1", texts[0][1:-1])
    cell = _FENCE.sub("", cell) if isinstance(cell, str) else cell
    if not (isinstance(cell, dict | list) or _OPENS_REPLY.match(as_text(cell))):
        text = _ESCAPED.sub(lambda found: parse_json(f'"{found[0]}"'), as_text(cell))
        return without_zero_seconds(text)
    return transcript_in(parse_json(cell.strip()) if isinstance(cell, str) else cell)


def transcript_in(reply: Any) -> str:
    """Return the text of a whole reply, or of a list of segments.

    Raises `AgentFailed` if the vendor says that it failed, and `InputError` if we can't read it.
    """
    if isinstance(reply, str):
        return reply
    if isinstance(reply, list):
        keys = {str(key) for each in reply if isinstance(each, dict) for key in each}
        if reply[1:] and keys & {"confidence", "score"} and not any(map(_PLACE.search, keys)):
            raise InputError(
                "holds texts with confidences and no times, which may be one after another or "
                "alternatives"
            )
        final = [each for each in reply if not _is_interim(each)]
        return " ".join(transcript_in(segment).strip() for segment in final)
    if isinstance(reply, dict):
        text = _text_of(reply)
        if not text and (failure := _failure_in(reply)):
            raise AgentFailed(f"The vendor's reply is an error: {as_text(failure):.200}")
        if text is not None:
            return text
    raise InputError(f"holds no transcript that we can find, in {as_text(reply):.120}")


def _text_of(reply: dict[str, Any]) -> str | None:
    for path in _PATHS:
        with suppress(LookupError, TypeError):
            return text_at(path, reply)
    # Google leaves out whatever is empty, so silence may be no more than its bill.
    if isinstance(results := reply.get("results"), list):
        with suppress(AttributeError, LookupError, TypeError):
            if all("alternatives" in each or _is_google_pause(each) for each in results):
                return " ".join(_best(each) for each in results if not _is_interim(each))
    elif isinstance(reply.get("alternatives"), list):
        with suppress(AttributeError, LookupError, TypeError):
            return _best(reply)
    elif isinstance(reply.get("channel"), dict):  # One message of Deepgram's stream.
        return _text_of(reply["channel"])
    details = reply.get("metadata") if isinstance(reply.get("metadata"), dict) else reply
    is_billed = results is None and _GOOGLE_DETAILS.intersection(details or ())
    return (
        "" if not reply or is_billed or reply.get("RecognitionStatus") in _AZURE_SILENCE else None
    )


def _best(result: dict[str, Any]) -> str:
    best = (result.get("alternatives") or [{}])[0]
    return text_at(("transcript",), best).strip() if best.keys() - {"confidence"} else ""


def _is_google_pause(result: dict[str, Any]) -> bool:
    return all(key.replace("_", "").lower().startswith(("resultend", "language")) for key in result)


def _is_interim(segment: Any) -> bool:
    """A stream's early guess, which a later message repeats."""
    if not isinstance(segment, dict):
        return False
    said = {str(key).lower().replace("_", ""): value for key, value in segment.items()}
    kind = as_text(said.get("messagetype", said.get("type"))).lower()
    return (
        any(said.get(key) is False for key in ("isfinal", "final", "endofturn"))
        or any(said.get(key) is True for key in ("ispartial", "partial"))
        or kind.startswith(("partial", "interim"))
    )


def _failure_in(reply: dict[str, Any]) -> Any:
    status = reply.get("RecognitionStatus", reply.get("status"))
    if as_text(status).lower() in ("error", "failed") and not reply.get("error"):
        return reply
    return next(filter(None, map(reply.get, ("error", "err_msg", "FailureReason"))), None)
