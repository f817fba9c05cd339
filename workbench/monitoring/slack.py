"""A drift summary for a Slack webhook. The webhook's address is itself the key."""

from __future__ import annotations

import asyncio
from html import escape
from typing import TYPE_CHECKING

from workbench.analysis.items import items_at
from workbench.errors import InputError, WorkbenchError, check_count
from workbench.loops import run_sync
from workbench.models.backend import Throttled, Unavailable
from workbench.models.calls import with_retries
from workbench.models.failures import explanation, retry_after_s
from workbench.models.http import Address
from workbench.secrets import redact, remember
from workbench.text.wording import one_line

if TYPE_CHECKING:
    from workbench.monitoring.drift import Drift

TIMEOUT_S = 20
MAX_ALARMS = 10
MAX_EXAMPLES = 10


def post_summary(drift: Drift, webhook: str, examples: int, title: str | None) -> None:
    if examples:
        check_count("examples", examples, MAX_EXAMPLES)
    try:
        address = Address(webhook)
    except (InputError, AttributeError):
        raise InputError(
            "The webhook is not a web address. Expected one like https://hooks.slack.com/services/..."
        ) from None
    remember(str(address.url), address.url.raw_path, address.url.name)
    address.shown = f"the webhook at {address.url.host}"

    alarms = drift.sentences[::-1]
    lines = [*alarms[:MAX_ALARMS], *drift.standings, *drift.notes, *_examples(drift, examples)]
    if len(alarms) > MAX_ALARMS:
        lines.insert(MAX_ALARMS, f"And {len(alarms) - MAX_ALARMS} earlier.")
    heading = f"{title}: {drift.headline}" if title else drift.headline
    text = "\n".join([heading, *(f"• {line}" for line in lines)])
    # As plain, escaped text, nobody's words can mention a channel or disguise a link.
    message = {"text": escape(redact(text), quote=False), "mrkdwn": False}
    message |= {"unfurl_links": False, "unfurl_media": False}

    async def send() -> None:
        try:
            async with asyncio.timeout(TIMEOUT_S):
                response = await address.post(message)
        except TimeoutError:  # Not tried again, as it may have been posted.
            raise WorkbenchError(f"No reply came from {address.shown} in {TIMEOUT_S} s.") from None
        said = f"The webhook answered {response.status}: {explanation(response.text)}"
        if response.status == 429:
            raise Throttled(said, retry_after_s(response.headers))
        if response.status >= 500:
            raise Unavailable(said)
        if response.status >= 300:
            raise WorkbenchError(f"{said} Check that its address is whole, and still in use.")

    run_sync(with_retries(address.shown, send))


def _examples(drift: Drift, count: int) -> list[str]:
    verdicts = drift.verdicts
    failed = verdicts[(verdicts["passed"] == 0) & ~verdicts["crashed"]]
    newest = failed.sort_values("day", kind="stable").drop_duplicates("item", keep="last")
    return [
        f'Failed {row.evaluator}: "{one_line(item.case.input or "", 200)}" got '
        f'"{one_line(item.output.text, 200)}"'
        for row in newest.tail(count).itertuples()
        for item in items_at(drift.runs[row.run].stored, [row.row])
    ]
