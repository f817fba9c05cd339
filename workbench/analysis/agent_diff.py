"""How the agents of two runs differ."""

from __future__ import annotations

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

from workbench import markup
from workbench.analysis.reader import RunReader
from workbench.records import text_or_json
from workbench.store.agent_specs import AgentSpec, agent_specs
from workbench.text.wording import one_line, shortened

_CODE = "code of "
TEXT_IN_CODE = "text in the code"
_CONTEXT = 120
"""How many characters of an unchanged stretch are shown."""


def word_diff(old: str, new: str) -> list[tuple[str, str]]:
    """Stretches of text, each `same`, `removed` or `added`."""
    before, after = (re.findall(r"\s*\S+", text) for text in (old, new))
    old_keys, new_keys = ([word.lstrip(" ") for word in words] for words in (before, after))
    parts = []
    for kind, i, j, k, m in SequenceMatcher(None, old_keys, new_keys).get_opcodes():
        if kind == "equal":
            parts.append(("same", "".join(after[k:m])))
        else:
            parts += [("removed", "".join(before[i:j])), ("added", "".join(after[k:m]))]
    return [(kind, text) for kind, text in parts if text]


class Change(NamedTuple):
    """A part of an agent, as text on each side. It is empty on a side that lacks it."""

    part: str
    baseline: str
    candidate: str

    @property
    def words(self) -> list[tuple[str, str]]:
        """Its `word_diff`, without the middle of a long stretch that stayed."""
        return [
            (kind, shortened(text, _CONTEXT, " … ") if kind == "same" else text)
            for kind, text in word_diff(self.baseline, self.candidate)
        ]


@dataclass(frozen=True, repr=False)
class AgentDiff:
    """It is true if the agents are different versions."""

    is_same: bool
    changes: list[Change]
    notes: list[str]
    """That they are the same, or what could not be seen."""

    def __bool__(self) -> bool:
        return not self.is_same

    def __repr__(self) -> str:
        marks = {"same": "{}", "removed": "[-{}-]", "added": "[+{}+]"}
        lines = [
            f"{each.part}: " + " ".join(marks[k].format(one_line(t, 2000)) for k, t in each.words)
            for each in self.changes
        ]
        return "\n".join([*lines, *self.notes])

    def as_html(self) -> markup.Html:
        rows = [[each.part, markup.passage(markup.diff(each.words))] for each in self.changes]
        return markup.table(["agent's part", "change"], rows) + markup.note(*self.notes)

    def _repr_html_(self) -> str:
        return markup.without_math(self.as_html())


def agent_diff(baseline: RunReader, candidate: RunReader) -> AgentDiff | None:
    """For two runs of one agent each. None unless both keep their agents."""
    sides = baseline, candidate
    old, new = (agent_specs(run.stored).get(run.agents[0]) for run in sides)
    if not (old and new):
        return None
    if len({run.plan.agents[run.agents[0]] for run in sides}) == 1:
        return AgentDiff(True, [], ["Both sides ran the same version of the agent."])
    before, after = _parts(old), _parts(new)
    parts = (Change(name, before.get(name, ""), after.get(name, "")) for name in before | after)
    changes = [each for each in parts if each.baseline != each.candidate]
    if all(each.kind == "function" and not each.model for each in (old, new)):
        changes = [_as_text_in_code(each) if each.part == "prompt" else each for each in changes]
    notes = [*dict.fromkeys(filter(None, [old.unseen, new.unseen]))]
    # Of code only a hash is kept, which tells a reader nothing.
    if code := [each for each in changes if each.part.startswith(_CODE)]:
        changes = [each for each in changes if each not in code]
        names = ", ".join(each.part.removeprefix(_CODE) for each in code)
        notes.insert(0, f"Functions that were added, changed or removed: {names}.")
    elif not changes:
        notes.insert(0, "The agents differ, in a way that the runs did not record.")
    return AgentDiff(False, changes, notes)


def _as_text_in_code(change: Change) -> Change:
    """With no model in sight, a function's sentences may be no prompt. Keep those that differ."""
    old, new = change.baseline.split("\n\n"), change.candidate.split("\n\n")
    shared = {*old} & {*new} if {*old} != {*new} else set()
    sides = ("\n\n".join(text for text in side if text not in shared) for side in (old, new))
    return Change(TEXT_IN_CODE, *sides)


def _parts(spec: AgentSpec) -> dict[str, str]:
    parts = {"kind": spec.kind, "model": spec.model, "server": spec.server, "prompt": spec.prompt}
    tools = {"tools": f"each case's {spec.tools}"} if isinstance(spec.tools, str) else {}
    for tool in () if isinstance(spec.tools, str) else spec.tools:
        schema = tool.get("function", tool)
        tools[f"tool {schema.get('name', tool.get('type'))}"] = schema
    given = parts | tools | spec.settings | spec.model_settings
    return {name: text_or_json(value) for name, value in given.items() if value is not None}
