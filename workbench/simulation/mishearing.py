"""Which of a voice simulation's failures came from mishearing."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError
from workbench.messages.conversations import calls_in, noted, said_by
from workbench.records import Message
from workbench.run import Run, checked_run
from workbench.simulation.turns import Conversation, conversations, notes_of
from workbench.speech.diffs import changes
from workbench.speech.languages import language_of
from workbench.speech.normalising import in_references_script, normalise
from workbench.text.json_values import as_text
from workbench.text.scripts import may_be_same_word

if TYPE_CHECKING:
    import pandas as pd

_ORDINAL_ENDING = re.compile(r"(?<=\d)(st|nd|rd|th)\b")
_COLUMNS = ["agent", "case_id", "repeat", "cause", "passes_as_text", "acted_on", "misheard"]


def mishearing(run: Run, text_run: Run | None = None) -> pd.DataFrame:
    """Tell which of a voice simulation's failures came from mishearing.

    Args:
        run: A run from `simulate(..., voice=...)`.
        text_run: The same simulation with no voice, which shows whether the agent fails anyway.

    Returns:
        A frame with a row for each failed conversation: what was `misheard`, and the likely
        `cause`. `acted_on` holds words that the user never said, and that the agent gave to a tool.
    """
    import pandas as pd

    run = checked_run(run)
    held = list(conversations(run, "mishearing"))
    if not any(each.output.files or noted("heard", each.output.messages) for each in held):
        raise InputError("Nothing was spoken in this run. Use wb.simulate(..., voice=...).")
    passed = run.reader.outcomes["passed"]
    failed = {*passed.index[~passed.fillna(True)]}
    in_text = {} if text_run is None else _text_verdicts(run, text_run)
    rows = [
        each.key_columns() | _evidence(each, in_text.get((each.agent, each.case.id)))
        for each in held
        if each.row in failed
    ]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"passes_as_text": "boolean"})


def _text_verdicts(run: Run, text_run: Run) -> dict[tuple[str, str], bool]:
    """Return whether each agent passes each case as text, where its repeats agree."""
    text_run = checked_run(text_run)
    versions = [
        {(e["name"], e["version"]) for e in r.stored.plan.evaluators} for r in (run, text_run)
    ]
    same = (
        versions[0] == versions[1] and run.stored.plan.cases_hash == text_run.stored.plan.cases_hash
    )
    if not same or {*run.agents} - {*text_run.agents} or "output_files" in text_run.outputs:
        raise InputError(
            "text_run must be the same simulation with no voice: the same agents, personas, "
            "scenarios and evaluators."
        )
    shares = text_run.outputs.groupby(["agent", "case_id"])["passed"].mean().dropna()
    return {key: bool(share) for key, share in shares.items() if share in (0, 1)}


def _evidence(held: Conversation, passes_as_text: bool | None) -> dict[str, Any]:
    language = language_of(held.case)

    def words(text: str) -> list[str]:
        return _ORDINAL_ENDING.sub("", normalise(text, language)).split()

    # What was misheard after the first fault can't have caused it.
    first_fault = min(held.faulty_turns, default=None)
    misheard, acted_on = [], []
    said, never_said, is_sure = set[str](), set[str](), False
    for number, turn in enumerate(held.turns[: first_fault or held.last_turn], 1):
        user = notes_of("user", turn)
        agent = {} if number == first_fault else notes_of("assistant", turn)
        for who, notes in (("user", user), ("agent", agent)):
            if notes.get("misheard"):
                misheard.append(f"Turn {number}, {who}: {notes['misheard']}")
                is_sure |= any(_surely_differ(*change) for change in changes(notes["misheard"]))
        meant = said_by("user", turn)
        said.update(words(meant))
        if user.get("misheard"):
            for missed, added in changes(user["misheard"]):
                if _surely_differ(missed, added):
                    new = (word for word in added.split() if _is_new(word, missed))
                    never_said.update(_ORDINAL_ENDING.sub("", word) for word in new)
        never_said -= said
        given = in_references_script(" ".join(sorted(said)), _arguments(turn), language)
        given = in_references_script(" ".join(sorted(said | never_said)), given, language)
        acted_on += [word for word in words(given) if word in never_said]

    if not misheard or passes_as_text is False:
        cause = "other"
    elif acted_on:
        cause = "mishearing"
    else:
        cause = "likely mishearing" if passes_as_text and is_sure else "unclear"
    return {
        "cause": cause,
        "passes_as_text": passes_as_text,
        "acted_on": " ".join(dict.fromkeys(acted_on)),
        "misheard": "\n".join(misheard),
    }


def _surely_differ(missed: str, added: str) -> bool:
    """Whether a change is more than the same words in a script that we can't match them in."""
    if not (missed and added):
        return True
    if may_be_same_word(missed.replace(" ", ""), added.replace(" ", "")):
        return False
    return len(missed.split()) != len(added.split()) or any(
        _is_new(word, missed) for word in added.split()
    )


def _is_new(word: str, missed: str) -> bool:
    return not any(may_be_same_word(word, each) for each in missed.split())


def _arguments(turn: list[Message]) -> str:
    given = (call["args"] for call in calls_in(turn) if isinstance(call["args"], dict))
    return " | ".join(as_text(value) for args in given for value in args.values())
