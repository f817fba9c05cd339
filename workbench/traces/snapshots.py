"""Snapshots and logged JSON, read without their credentials."""

from __future__ import annotations

import json
import re
from typing import Any

from workbench.errors import InputError
from workbench.records import dump_json
from workbench.secrets import HIDDEN, is_secret_name
from workbench.spans.snapshots import hide_named, snapshot
from workbench.tables.cells import json_or_text

_QUOTED_NAME = re.compile(r"""["']([^"'\\]{1,80})\\*["'] ?:""")


def restored(kept: Any) -> Any:
    """Return a snapshot as JSON values, with its credentials hidden."""
    return json.loads(kept, object_hook=_without_secrets) if isinstance(kept, bytes) else kept


def without_secrets(text: str) -> str:
    """Return JSON text with its credentials hidden, and any other text as it is."""
    if text[:1] not in "[{" or not any(map(is_secret_name, _QUOTED_NAME.findall(text))):
        return text
    try:
        value = json_or_text(text)
    except InputError:  # Cut short, so where its key ends is not known.
        return HIDDEN
    hidden = restored(snapshot(value))
    return text if hidden == value else dump_json(hidden)


def _without_secrets(values: dict[str, Any]) -> dict[str, Any]:
    hide_named(values)
    if isinstance(values.get("arguments"), str):  # A tool call's, as OpenAI writes them.
        values["arguments"] = without_secrets(values["arguments"])
    return values
