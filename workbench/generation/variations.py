"""`wb.vary`: the same cases, said differently."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import TYPE_CHECKING, Any, Unpack

from workbench.engine import NamedRunOptions
from workbench.errors import InputError, check_count, one_or_more
from workbench.evaluators import checks
from workbench.evaluators.base import Evaluator
from workbench.evaluators.checks.check import shown
from workbench.evaluators.checks.scripts import is_script
from workbench.evaluators.checks.stated import StatedValues, values_in_conversation
from workbench.evaluators.showing import turns
from workbench.generation.generated import Generated
from workbench.generation.grid import MAX_CASES, in_script
from workbench.generation.noise import NOISES
from workbench.generation.prompts import prompt
from workbench.generation.verifying import DraftJudge, Rule, as_verifiers, judge_model
from workbench.generation.writer import Json, Writer, list_at, list_schema
from workbench.messages.media import with_text
from workbench.models.backend import Backend
from workbench.models.choose import as_backend
from workbench.models.structured import TEXT, object_schema
from workbench.records import Case, as_record, digest, dump_json, text_of
from workbench.tables.cases import Cases, load_cases
from workbench.text.words import words_of

if TYPE_CHECKING:
    from workbench._typing import CasesLike, EvaluatorsLike, ModelLike


PARAPHRASE = "paraphrase"
SHARE_IN_SCRIPT = 0.5
"""Lower than usual, since names may stay in the script in which they are expected."""


def vary(
    cases: CasesLike,
    how: str | Sequence[str] = (PARAPHRASE, *NOISES),
    *,
    each: int = 1,
    model: ModelLike = None,
    verify: EvaluatorsLike = (),
    judge: ModelLike | bool = True,
    tries: int = 3,
    **options: Unpack[NamedRunOptions],
) -> Generated:
    """Make variations of cases, each with the same expectation as its original.

    Args:
        cases: The originals.
        how: One or more of "paraphrase", "typos", "speech_noise" and the name of a script. Typos
            and noise are made by code, and need no model.
        each: How many variations of every case to make in every way.
        model: The writer.
        verify: Evaluators that each case must pass, besides the built-in ones.
        judge: The model that judges the drafts. True is the writer, and False is none.
        tries: The most drafts for one case.
        options: `name`, `resume`, `concurrency`, `max_calls` and `max_cost`, as in `evaluate`.

    Returns:
        The accepted `cases`, with the `rejected` drafts, the `coverage` and any `shortfall`. Each
        case has the fields `variation` and `seed`.

    Example:
        >>> cases = [{"input": "Please book another appointment for tomorrow."}]
        >>> wb.vary(cases, "typos", progress=False).cases[0].fields["variation"]
        'typos'
    """
    check_count("each", each, 100)
    ways = list(dict.fromkeys(one_or_more(how)))
    for way in ways:
        if not (isinstance(way, str) and (way in (PARAPHRASE, *NOISES) or is_script(way))):
            raise InputError(
                f'{way!r} is not a variation. Expected "paraphrase", "typos", "speech_noise", or '
                'a script such as "devanagari" or "romanised".'
            )
    cases = load_cases(cases)
    if (count := len(cases) * len(ways) * each) > MAX_CASES:
        raise InputError(
            f"That is {count:,} variations, and the limit is {MAX_CASES:,}. Vary fewer cases."
        )
    for case in cases:
        if not case.input:
            raise InputError(f'The case "{case.id}" has no message from the user to vary.')
    wanted = [
        {"variation": way, "seed": case.id}
        for case in cases
        for way in ways * each
        if way.lower() != str(case.fields.get("script")).lower()
    ]
    if not wanted:
        raise InputError("There is nothing to vary: no case, or all are in that script already.")
    slots = [Case(str(number), fields=fields) for number, fields in enumerate(wanted)]
    examples = [
        replace(case, fields=case.fields | {"variation": "", "seed": "", "written_by": ""})
        for case in cases
    ]
    backend = as_backend(model) if model is not None or {*ways} - {*NOISES} else None
    verifiers = as_verifiers(verify, examples)
    writer = VariationWriter(backend, verifiers, tries, cases, judge_model(judge, backend))
    return writer.fill(slots, **options)


class VariationWriter(Writer):
    def __init__(
        self,
        backend: Backend | None,
        verifiers: list[Evaluator],
        tries: int,
        cases: Cases,
        judge: Any,
    ) -> None:
        self._cases = cases
        self._wordings: dict[str, Case] = {}
        super().__init__(backend, verifiers, tries, (), alike=["seed", "variation"])
        self._judges = (
            [] if judge is None else [DraftJudge("same_meaning", judge, self._for_judges)]
        )

    def sources(self) -> Any:
        cases = digest([as_record(case) for case in self._cases])
        return cases, [judge.version for judge in self._judges]

    def author(self, slot: Case) -> str:
        return "code" if slot.fields["variation"] in NOISES else super().author(slot)

    async def write(self, slot: Case, number: int, rejected: Json | None, fault: str) -> Json:
        case, way = self._original_and_way(slot)
        if way not in NOISES:
            return await super().write(slot, number, rejected, fault)
        named = [*values_in_conversation(case), case.criteria, case.key_points]
        safe = set(words_of(" ".join(str(value) for value in named if value is not None)))
        random = Random(f"{case.id} {slot.id} {number}")
        texts = [text_of(case.messages[at]) for at in _changed_messages(case, way)]
        return {"messages": [NOISES[way](text, safe, random) for text in texts]}

    def request(self, slot: Case) -> tuple[str, Json]:
        case, way = self._original_and_way(slot)
        texts = [text_of(case.messages[at]) for at in _changed_messages(case, way)]
        how = "Say each in other words, in the same language and script."
        asked = prompt(
            "write_variation",
            conversation=turns(case.messages),
            messages=dump_json(texts),
            how=how if way == PARAPHRASE else f"Write each {in_script(way)}.",
            values=", ".join(map(dump_json, values_in_conversation(case))),
            taken=self.recent.for_slot(slot),
        )
        return asked, object_schema(messages=list_schema(TEXT, len(texts)))

    def read(self, slot: Case, written: Json) -> Case:
        case, way = self._original_and_way(slot)
        places, texts = _changed_messages(case, way), list_at(written, "messages")
        if len(texts) != len(places) or not all(isinstance(text, str) for text in texts):
            raise ValueError(f'"messages" is not a list of {len(places)} texts')
        messages = list(case.messages)
        for at, text in zip(places, texts, strict=True):
            messages[at] = with_text(messages[at], text)
        # A person's review was of the original, and a recorded output answered it.
        fields = {name: value for name, value in case.fields.items() if name != "review"}
        if _is_new_script(way):
            fields["script"] = way
        return replace(case, messages=messages, output=None, audio=None, fields=fields)

    def own_verifiers(self, slot: Case) -> list[Evaluator]:
        case, way = self._original_and_way(slot)
        found: list[Evaluator] = [Rule("keeps_values", partial(_lost_values, case, way))]
        if _is_new_script(way):
            found.append(checks.script(way, of="user", min_share=SHARE_IN_SCRIPT))
        elif way == PARAPHRASE and is_script(script := case.fields.get("script", "")):
            found.append(checks.script(script, of="user", min_share=SHARE_IN_SCRIPT))
        return [*found, *self._judges]

    # A variation is a near-copy by design, so only the same wording makes it a duplicate.
    def repeated(self, draft: Case) -> Case | None:
        case, way = self._original_and_way(draft)
        if _wording(draft, way) == _wording(case, way):
            return case
        return self._wordings.get(digest(case.id, _wording(draft, way)))

    def remember(self, case: Case) -> None:
        original, way = self._original_and_way(case)
        self._wordings[digest(original.id, _wording(case, way))] = case
        self.recent.add(case)

    def _original_and_way(self, slot: Case) -> tuple[Case, str]:
        return self._cases[slot.fields["seed"]], slot.fields["variation"]

    def _for_judges(self, draft: Case) -> dict[str, Any]:
        said = self._original_and_way(draft)[0].messages
        return {"original": "\n".join(f"{m['role']}: {text_of(m)}" for m in said)}


def _is_new_script(way: str) -> bool:
    return way != PARAPHRASE and way not in NOISES


def _changed_messages(case: Case, way: str) -> list[int]:
    """Return the indices of the user's messages, and for another script the assistant's too."""
    roles = ("user", "assistant") if _is_new_script(way) else ("user",)
    return [at for at, m in enumerate(case.messages) if m["role"] in roles and text_of(m)]


def _wording(case: Case, way: str) -> list[Any]:
    texts = [text_of(message) for message in case.messages]
    return texts if way in NOISES else [words_of(text) for text in texts]


def _lost_values(original: Case, way: str, draft: Case) -> list[str]:
    if not all(text_of(draft.messages[at]) for at in _changed_messages(original, way)):
        return ["a message is empty"]
    spoken = " ".join(text_of(m) for m in original.messages if m["role"] == "user")
    written = {word for word in words_of(spoken) if word.isdigit()}
    figures = [
        word.text
        for word in StatedValues(original.messages).words
        if any(digits in word.text for digits in written)
    ]
    values = values_in_conversation(original)
    said = StatedValues(draft.messages, values)
    lost = [value for value in values if said.holds(value) is False]
    lost += [figure for figure in figures if said.mentions(figure) is False]
    return [f"{shown(value)} is no longer said" for value in dict.fromkeys(lost)]
