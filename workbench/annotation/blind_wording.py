"""The wording of a criterion that a blind rater reads: one that is older than what it could tell.

A prompt can give away a label or a verdict only if it was written after that existed. So a wording
is chosen by its time, whatever it says.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache, cached_property, partial

from workbench.analysis.items import hash_of
from workbench.evaluators.question import Question
from workbench.store.versions import StoredSpec, first_labelled, first_scored, versions
from workbench.store.workspace import Workspace
from workbench.text.wording import counted, one_line

EXAMPLES_HEADING = "\n\nHow people judged other replies:\n"
"""`wb.align` lists people's labels under this, one a line. They are no part of the criterion."""

_EXAMPLES = re.compile(
    re.escape(EXAMPLES_HEADING.rstrip()) + r'(?:\n- .*)*|\n+.*" People said \S.*'
)
"""That list, and any line of it that an edit has moved."""
_NEVER = "~"
"""Later than any time."""


class BlindWording:
    """Words questions for the items with these ids."""

    def __init__(self, workspace: Workspace, ids: Iterable[str]) -> None:
        self._workspace, self._items = workspace, [*map(hash_of, ids)]
        self._labelled = cache(partial(first_labelled, workspace, self._items))
        self._scored = cache(partial(first_scored, workspace, self._items))
        self._histories: dict[tuple[str, str], list[StoredSpec]] = {}
        self._borrowed: dict[tuple[str, str], list[StoredSpec]] = {}

    def question(self, asked: Question, id: str) -> Question:
        """Return the question as a blind rater of this item reads it."""
        prompt, choices = asked.prompt, asked.choices
        if own := self._stored.get((asked.name, asked.version)):
            chosen, words = self._wording(own, hash_of(id))
            if words != own["prompt"]:  # Otherwise as it was given, with no credential hidden.
                prompt = words
            choices = chosen.get("choices")
        prompt = _EXAMPLES.sub("", prompt)
        shown = Question(
            asked.name, prompt, scale=asked.scale, allow_na=asked.allow_na, choices=choices
        )
        shown.needs += asked.needs
        return shown

    def notices(self, questions: Iterable[Question]) -> list[str]:
        """Tell whoever asks these questions where raters read something else, and what to do."""
        found = []
        for asked in questions:
            own = self._stored.get((asked.name, asked.version))
            if not own or (len(self._history(own)) == 1 and not self._sources(own)):
                continue
            given = _EXAMPLES.sub("", own["prompt"])
            shown: Counter[str] = Counter()
            for chosen, words in map(partial(self._wording, own), self._items):
                prompt, choices = _EXAMPLES.sub("", words), chosen.get("choices")
                if prompt != given:
                    shown[prompt] += 1
                elif choices and choices != own.get("choices"):
                    shown["; ".join(map(_choice, choices.items()))] += 1
            if not shown:
                continue
            cure = (
                "To have the new words read there, give the question a new name."
                if own["kind"] == "human"
                else f'To reword it for raters, ask wb.Question("{asked.name}", "...") instead.'
            )
            quoted = one_line(shown.most_common(1)[0][0], 120)
            stop = "" if quoted.endswith((".", "?", "!", "।")) else "."
            found.append(
                f'"{asked.name}" was reworded after {counted(shown.total(), "item")} had been '
                "labelled or judged. Where that could give an answer away, blind raters "
                f"read an earlier wording: “{quoted}”{stop} {cure}"
            )
        return found

    def _wording(self, asked: StoredSpec, item: str) -> tuple[StoredSpec, str]:
        """Return the version to show on an item, and its prompt."""
        history = self._history(asked)
        blind = [each for each in history if len(history) == 1 or self._is_blind(each, item)]
        if any(_words(each) == _words(asked) for each in blind):
            chosen = asked
        elif blind:
            chosen = blind[-1]
        else:  # The criterion itself came after the labels, as one that is made from notes does.
            chosen = next((each for each in history if each["kind"] == "human"), history[0])
        prompt = chosen["prompt"]
        for source in self._sources(chosen):
            prompt = prompt.replace(source["prompt"], self._wording(source, item)[1])
        return chosen, prompt

    def _is_blind(self, wording: StoredSpec, item: str) -> bool:
        """A judge's prompt is edited with its verdicts in view. A question is written to raters."""
        times = [self._labelled] if wording["kind"] == "human" else [self._labelled, self._scored]
        return all(wording["at"] <= first(wording["name"]).get(item, _NEVER) for first in times)

    @cached_property
    def _stored(self) -> dict[tuple[str, str], StoredSpec]:
        """Every version that has a prompt, the oldest first."""
        found = versions(self._workspace)
        return {(each["name"], each["version"]): each for each in found if each.get("prompt")}

    def _history(self, spec: StoredSpec) -> list[StoredSpec]:
        """Return the versions of this name that take the same answers."""
        if (key := (spec["name"], spec["version"])) not in self._histories:
            self._histories[key] = [
                each for each in self._stored.values() if _criterion(each) == _criterion(spec)
            ]
        return self._histories[key]

    def _sources(self, spec: StoredSpec) -> list[StoredSpec]:
        """Return the earlier judges that a judge is a copy of, or is made of, the longest first."""
        if (key := (spec["name"], spec["version"])) not in self._borrowed:
            found: dict[str, StoredSpec] = {}
            for each in self._stored.values() if spec["kind"] != "human" else ():
                if each is spec:
                    break
                prompt = each["prompt"]
                is_used = prompt in spec["prompt"] if "parts" in spec else prompt == spec["prompt"]
                if is_used and each["kind"] != "human" and _criterion(each) != _criterion(spec):
                    found.setdefault(prompt, each)
            self._borrowed[key] = sorted(found.values(), key=lambda each: -len(each["prompt"]))
        return self._borrowed[key]


def _criterion(spec: StoredSpec) -> tuple[object, ...]:
    return spec["name"], spec["scale"], sorted(spec.get("choices") or ())


def _choice(named: tuple[str, str]) -> str:
    return ": ".join(filter(None, named))


def _words(spec: StoredSpec) -> tuple[object, ...]:
    return spec["prompt"], spec.get("choices")
