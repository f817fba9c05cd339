"""A model that gives a reason and then a verdict."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from workbench.conversations import in_turns, is_answered, naming_turn
from workbench.evaluators import prompts, showing
from workbench.evaluators.base import FILES_IN_WORDS, FROM_OUTPUT, Attempt
from workbench.evaluators.question import NOT_APPLICABLE, VARIABLE, Question, Scale
from workbench.evaluators.self_test import SelfTesting
from workbench.evaluators.steps import as_lines, is_blank, lacking, step_name
from workbench.evaluators.verdicts import WORDS
from workbench.loops import in_thread
from workbench.models.backend import Backend, Request
from workbench.models.choose import as_backend
from workbench.models.structured import ask_json
from workbench.records import Case, Score, digest
from workbench.store.journal import current_journal

if TYPE_CHECKING:
    from workbench.evaluators.senses import Attachment

_FENCED = {*FROM_OUTPUT, "input", "messages"}
_OF_A_DECK = {"output_slides", "illustrated_slides"}


class Judge(Question, SelfTesting):
    """Judges each reply by `prompt`, in which `{{name}}` is filled in from the case.

    It answers pass or fail, or rates on `scale={1: "what 1 means", ...}`. A rating passes at
    `pass_at` or above. It may answer "not applicable" only with `allow_na`.

    It hears a reply that is audio, and the case's own clip if the prompt names `{{audio}}`.
    It sees a reply that is an image or a deck.
    Given a whole conversation, it judges every turn, and names the one that went wrong.
    """

    kind = "llm"
    waits = True

    def __init__(
        self,
        name: str,
        prompt: str,
        *,
        model: Any = None,
        scale: Scale | None = None,
        pass_at: float | None = None,
        allow_na: bool = False,
    ) -> None:
        super().__init__(name, prompt, scale=scale, pass_at=pass_at, allow_na=allow_na)
        self._model = model

    @cached_property
    def backend(self) -> Backend:
        return as_backend(self._model)

    @cached_property
    def version(self) -> str:  # type: ignore[override]
        model = self.backend.identity or self.backend.name
        return digest(self._system, self.prompt, self._question, self.pass_at, model)

    def edit(self, prompt: str | None = None, **changes: Any) -> Judge:
        """A new version of this judge. `changes` are `name` and the other arguments of `Judge`."""
        kept = {"name": self.name, "model": self._model, "scale": self.scale}
        kept |= {"pass_at": self.pass_at, "allow_na": self.allow_na}
        return Judge(prompt=self.prompt if prompt is None else prompt, **(kept | changes))

    def backends(self) -> list[Backend]:
        return [self.backend]

    def check_case(self, case: Case) -> None:
        if not _OF_A_DECK.isdisjoint(self.needs):
            from workbench.files.rendering import require_renderer

            require_renderer()

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"model": self.backend.name}

    def criterion(self, attempt: Attempt) -> str:
        """The prompt, filled in."""
        return VARIABLE.sub(lambda found: self._filled(attempt, found[1]), self.prompt)

    def asking(self, asked: str, attempt: Attempt) -> Request:
        """For a kind of judge that words its own request."""
        system = {"role": "system", "content": self._system}
        messages = [system, {"role": "user", "content": asked}]
        return Request(messages, schema=self._schema, sample=attempt.repeat)

    def request(self, attempt: Attempt) -> Request:
        """Exactly what the model is sent."""
        criterion = self.criterion(attempt)
        attached = self._attached(attempt)
        system, schema, question = self._system, self._schema, self._question
        if attempt.output.ended:
            shown = _whole_conversation(attempt)
            system, schema = prompts.prompt("judge_conversation"), self._schema_with_turn
            question = question.replace("the reply", "the conversation", 1)
        else:
            shown = _one_reply(attempt, [each.stand_in for each in attached])
        asked: Any = f"{shown}\n\nCriterion: {criterion}\n\n{question}"
        if attached:
            if not attempt.output.ended:  # The examples are of text, and would only be copied.
                system = prompts.prompt("judge")
            asked = [{"type": "text", "text": asked}]
            asked += [part for each in attached for part in each.parts()]
        messages = [{"role": "system", "content": system}, {"role": "user", "content": asked}]
        return Request(messages, schema=schema, sample=attempt.repeat)

    async def score(self, attempt: Attempt) -> Score:
        if reason := self.lacks_evidence(attempt):
            return Score(status="n/a", reason=reason)
        if not _OF_A_DECK.isdisjoint(self.needs) and (score := self._without_slides(attempt)):
            return score
        for each in (attached := self._attached(attempt)):
            await each.make_ready()
        senses = dict.fromkeys(each.sense for each in attached)
        request = await in_thread(self.request, attempt) if senses else self.request(attempt)

        async def ask() -> Any:
            for sense in senses:
                await sense.require(self.backend)
            read = partial(self._read_turn, attempt) if attempt.output.ended else self._read
            return await ask_json(self.backend, request, read)

        journal = current_journal.get()
        if journal and self.backend.identity:
            asked = request.messages[-1]["content"]
            frame = request.messages[0] if attempt.output.ended else self._frame_hash
            key = digest(self.backend.identity, frame, asked, request.sample)
            verdict, reason = await journal.once(key, ask)
        else:
            verdict, reason = await ask()

        if verdict == NOT_APPLICABLE:
            return Score(status="n/a", reason=reason)
        if self.scale is None:
            return Score(verdict == "pass", reason=reason)
        return Score(None if self.pass_at is None else verdict >= self.pass_at, verdict, reason)

    def lacks_evidence(self, attempt: Attempt) -> str | None:
        """Why it has nothing to go by. Shown an empty context, a model would find no fault."""
        for name in self._evidence:
            if is_blank(value := self.value(attempt, name)):
                return lacking(name, attempt.output) if value is None else f"{name} is empty"
        return None

    def __repr__(self) -> str:
        return f"<judge {self.name}: {self.prompt}>"

    def _attached(self, attempt: Attempt) -> list[Attachment]:
        if not (attempt.output.files or attempt.case.audio or "output_files" in self.needs):
            return []
        from workbench.evaluators.senses import attachments

        return attachments(attempt, self.needs)

    def _without_slides(self, attempt: Attempt) -> Score | None:
        """Making no deck earns the worst verdict. Using no images earns none."""
        from workbench.files.decks import NO_DECK

        if not self.value(attempt, "output_slides"):
            passed = None if self.scale and self.pass_at is None else False
            return Score(passed, min(self.scale) if self.scale else None, NO_DECK)
        if self.lacks_images(attempt.output):
            return Score(status="n/a", reason="the deck has no images")
        return None

    def _filled(self, attempt: Attempt, name: str) -> str:
        if name in FILES_IN_WORDS:
            return FILES_IN_WORDS[name]
        if name in self._evidence:
            lines = showing.defused("\n".join(as_lines(self.value(attempt, name))))
            return f"<context>\n{lines}\n</context>"
        text = showing.as_text(name, self.value(attempt, name))
        return f"<{name}>{text}</{name}>" if name in _FENCED else text

    def _read(self, found: dict[str, Any]) -> tuple[str | int, str]:
        said = str(found.get("verdict")).strip().lower().removesuffix(".0")
        if said in WORDS:
            said = "pass" if WORDS[said] else "fail"
        for verdict in self._verdicts:
            if said == str(verdict):
                return verdict, str(found.get("reason") or "")
        raise ValueError(f'"verdict" is not one of {self._verdicts}')

    def _read_turn(self, attempt: Attempt, found: dict[str, Any]) -> tuple[str | int, str]:
        """A turn is kept if the verdict finds fault, and the agent did speak in it."""
        verdict, reason = self._read(found)
        turns = enumerate(in_turns(attempt.output.turns()), 1)
        spoken = {str(number): number for number, turn in turns if is_answered(turn)}
        turn = spoken.get(str(found.get("turn")).removesuffix(".0"))
        at_fault = verdict == "fail"
        if self.scale and isinstance(verdict, int):
            at_fault = verdict < (max(self.scale) if self.pass_at is None else self.pass_at)
        return verdict, naming_turn(turn if at_fault else None, reason)

    @cached_property
    def _evidence(self) -> tuple[str, ...]:
        return tuple(filter(step_name, self.needs))

    @cached_property
    def _system(self) -> str:
        # A small model needs examples of a reason. Others would only be billed for them.
        parts = ["judge", "judge_examples"] if self.backend.is_small else ["judge"]
        return "\n\n".join(map(prompts.prompt, parts))

    @cached_property
    def _verdicts(self) -> list[Any]:
        verdicts: list[Any] = [*(self.scale or ["pass", "fail"])]
        return [*verdicts, NOT_APPLICABLE] if self.allow_na else verdicts

    @cached_property
    def _question(self) -> str:
        if self.scale is None:
            question = 'The verdict is "pass" if the reply meets the criterion, and "fail" if not.'
        else:
            levels = "\n".join(f"{n}: {meaning}".rstrip(": ") for n, meaning in self.scale.items())
            question = f"The verdict is the number that best describes the reply:\n{levels}"
        if self.allow_na:
            question += f'\nIt is "{NOT_APPLICABLE}" only if the criterion does not apply here.'
        return question

    @cached_property
    def _schema(self) -> dict[str, Any]:
        # With "n/a" among them the levels are text, since some servers refuse a mixed enum.
        verdict: dict[str, Any] = {"type": "string", "enum": [str(v) for v in self._verdicts]}
        if self.scale and not self.allow_na:
            verdict = {"type": "integer", "enum": self._verdicts}
        return {
            "type": "object",
            "properties": {"reason": {"type": "string"}, "verdict": verdict},
            "required": ["reason", "verdict"],
            "additionalProperties": False,
        }

    @cached_property
    def _schema_with_turn(self) -> dict[str, Any]:
        properties = self._schema["properties"] | {"turn": {"type": "integer"}}
        return self._schema | {"properties": properties, "required": [*properties]}

    @cached_property
    def _frame_hash(self) -> str:
        return digest(self._system, self._schema)


def _whole_conversation(attempt: Attempt) -> str:
    said = showing.turns(attempt.case.messages), showing.numbered_turns(attempt.output.turns())
    return "\n".join(filter(None, ["<conversation>", *said, "</conversation>"]))


def _one_reply(attempt: Attempt, stand_ins: list[str]) -> str:
    said = attempt.output.turns()
    reply = showing.turns(said) if len(said) > 1 else showing.contents(said[0])
    reply = "\n".join(filter(None, [reply, *dict.fromkeys(stand_ins)]))
    shown = f"<reply>\n{reply}\n</reply>" if reply.strip() else "The reply is empty."
    if not attempt.case.messages:
        return shown
    return f"<conversation>\n{showing.turns(attempt.case.messages)}\n</conversation>\n\n{shown}"
