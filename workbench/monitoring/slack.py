"""Posting to a Slack webhook. The webhook's address is itself the key."""

from __future__ import annotations

import asyncio
from html import escape

from workbench.errors import InputError, WorkbenchError
from workbench.loops import run_sync
from workbench.models.backend import Throttled, Unavailable
from workbench.models.calls import with_retries
from workbench.models.failures import explanation, retry_after_s
from workbench.models.http import Address
from workbench.secrets import redact, remember

TIMEOUT_S = 20


def post_message(webhook: str, text: str) -> None:
    try:
        address = Address(webhook)
    except (InputError, AttributeError):
        raise InputError(
            "The webhook is not a web address. Expected one like https://hooks.slack.com/services/..."
        ) from None
    remember(str(address.url), address.url.raw_path, address.url.name)
    address.shown = f"the webhook at {address.url.host}"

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
