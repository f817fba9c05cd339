"""Telling the user's messages from those that an agent writes in the user's role.

A graph's critic or worker may add such a message. A model is sent it as the user's, but it opens
no turn, and is never said again as if the user had.
"""

from __future__ import annotations

from workbench.records import Message

FROM_AGENT = "from_agent"


def as_agents(message: Message) -> Message:
    """Return a message that an agent added, marked if it has the user's role."""
    return message | {FROM_AGENT: True} if message["role"] == "user" else message


def speaker_of(message: Message) -> str:
    """Return a message's role, or "agent" if it only has the user's."""
    return "agent" if message.get(FROM_AGENT) else str(message["role"])


def is_response(message: Message) -> bool:
    """Whether a message came of the agent's turn, and was not put to it."""
    return speaker_of(message) in ("assistant", "tool", "agent")
