"""How a reply ended, from each provider's word for it."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from workbench.errors import WorkbenchError, excerpt
from workbench.records import Ending, Message

STILL_THINKING = "still thinking"
"""Our own reason, for a reply that holds thinking and no answer."""

_REASONS: dict[Ending, str] = {
    "finished": """finished stop stop_sequence stopped end end_turn end_of_turn eos eos_token eot
        complete completed done tool_call tool_calls tool_use function_call normal success none
        null unknown finish_reason_unspecified""",
    "cut_off": """cut_off length max_length model_length max_tokens max_output_tokens token_limit
        max_messages error_limit context_length_exceeded model_context_window_exceeded incomplete
        in_progress queued pause_turn compaction continuation steered reasoning_deadline_exceeded
        still_thinking""",
    "filtered": """filtered content_filter content_filtered guardrail_intervened safety recitation
        language blocklist prohibited_content spii image_safety image_prohibited_content
        image_recitation model_armor jailbreak sensitive error_toxic blocked""",
    "refused": "refused refusal",
}
_ENDINGS = {
    reason.replace("_", ""): ending
    for ending, reasons in _REASONS.items()
    for reason in reasons.split()
}

_ADVICE = {
    "cut_off": (
        "was cut off before it finished{detail}. Raise max_tokens, which thinking counts against "
        "too, or ask for less thinking or a shorter reply."
    ),
    "filtered": (
        "was stopped by the provider's content filter{detail}. Reword the case, or change the "
        "provider's safety settings."
    ),
    "refused": "was a refusal{detail}. Reword the prompt, or choose another model.",
    "failed": (
        "failed before it finished{detail}. Try again, and if it recurs, look up that reason in "
        "the provider's docs."
    ),
}


class Unfinished(WorkbenchError):
    """A reply that must not be graded as a finished one. `text` is as much of it as came."""

    def __init__(
        self, ending: Ending, who: str = "The model", detail: str | None = None, text: str = ""
    ) -> None:
        super().__init__(ending, who, detail, text)
        self.ending, self.who, self.detail, self.text = ending, who, detail, text

    def __str__(self) -> str:
        said = self.detail
        detail = f" ({excerpt(said, 200)})" if said and said != self.ending else ""
        return f"{self.who}'s reply {_ADVICE[self.ending].format(detail=detail)}"


def require_finished(
    ending: Ending | None, who: str = "The model", detail: str | None = None, text: str = ""
) -> None:
    """Raise `Unfinished`, unless the reply is whole. A refusal is whole, and can be scored."""
    if ending not in (None, "finished", "refused"):
        raise Unfinished(ending_for(ending), who, detail, text)


def ending_of(message: Message) -> Ending:
    return ending_for(message.get("finish_reason"))


def ending_for(reason: Any) -> Ending:
    """Return the ending for a provider's reason. An unknown one is "failed": it may be partial."""
    return _ending_for(str(reason)) if reason else "finished"


@lru_cache(256)
def _ending_for(reason: str) -> Ending:
    # As in "content_filter: SAFETY", "FinishReason.STOP" and "endTurn".
    word = re.sub("[^a-z]", "", reason[:100].partition(":")[0].rpartition(".")[2].lower())
    once = word[: (word + word).find(word, 1)]  # LangChain joins a stream's reasons: "stopstop".
    return _ENDINGS.get(once, "failed")
