"""A model that gives a reason and then a verdict."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from workbench.errors import InputError
from workbench.evaluators import claims, prompts, showing, weighing
from workbench.evaluators.attachments import (
    VISION,
    Part,
    attachments,
    modality_of,
    scale_examples,
    with_headings,
)
from workbench.evaluators.base import FILES_IN_WORDS, FROM_OUTPUT, Attempt
from workbench.evaluators.fit import Fit
from workbench.evaluators.judge_file import SavableJudge, UnchosenModel
from workbench.evaluators.pages import joined_score
from workbench.evaluators.question import VARIABLE, Choices, Question, Scale, ScaleImages
from workbench.evaluators.redaction import for_a_model
from workbench.evaluators.self_test import SelfTesting
from workbench.evaluators.steps import CONTEXT, as_lines, is_blank, step_name
from workbench.evaluators.verdict_schema import VerdictSchema
from workbench.loops import in_thread
from workbench.media import kinds
from workbench.messages import media_of
from workbench.models.answers import remembered
from workbench.models.backend import Backend, Request
from workbench.models.choose import as_backend
from workbench.models.structured import ask_with_reply
from workbench.records import Case, EvaluatorSpec, Score, digest

if TYPE_CHECKING:
    from workbench._typing import ModelLike

_FENCED = {*FROM_OUTPUT, "input", "messages"}
_MAY_BE_ABSENT = {"data", "latency_s", *kinds.MAY_BE_EMPTY}
_EVIDENCE_REVISION = 1


class JudgeSettings(TypedDict, total=False):
    """The arguments of `Judge` besides its prompt."""

    name: str
    model: ModelLike
    scale: Scale | None
    pass_at: float | None
    allow_na: bool
    choices: Choices | None
    passing: str | Sequence[str] | None
    scale_images: ScaleImages | None


class Judge(Question, SelfTesting, SavableJudge):
    """A model that gives a reason and then a verdict on each reply.

    It hears a reply that is audio, and the case's own clip if the prompt names `{{audio}}`.
    It sees a reply that is an image or a deck, and whatever media the conversation holds.
    Given a whole conversation, it judges every turn, and names the one that went wrong.
    It is also a LangChain runnable: `invoke` scores one reply, with no run and no workspace.

    Args:
        name: Its name in the run's scores.
        prompt: What a good reply does. `{{name}}` is filled in from the case or the output.
        model: The chat model that judges, or its name. None is the one in `WORKBENCH_MODEL`.
        scale: Ratings and their meanings, as `{1: "wrong", 2: "right"}`. Without it, the answer is
            pass or fail.
        pass_at: The lowest rating that passes. Without it, a rating is only a number.
        allow_na: Whether "not applicable" is an answer.
        choices: Categories and their meanings, as `{"billing": "About a bill", "other": ""}`, or
            a list of their names. The answer is then one of them.
        passing: The choices that pass. Without it, a choice is only counted.
        scale_images: For some ratings, the path of an example image, or a list of them.

    Example:
        >>> polite = wb.Judge("polite", "The reply is polite.", model=wb.model())
        >>> run = wb.evaluate([{"input": "Hi", "output": "Hello!"}], None, [polite], progress=False)
        >>> run.scores["evaluator"].tolist()
        ['polite']
    """

    kind = "llm"
    waits = True
    fit: Fit | None = None
    """What `wb.align` has learnt for this prompt and model."""

    def __init__(
        self,
        name: str,
        prompt: str,
        *,
        model: ModelLike = None,
        scale: Scale | None = None,
        pass_at: float | None = None,
        allow_na: bool = False,
        choices: Choices | None = None,
        passing: str | Sequence[str] | None = None,
        scale_images: ScaleImages | None = None,
    ) -> None:
        super().__init__(
            name,
            prompt,
            scale=scale,
            pass_at=pass_at,
            allow_na=allow_na,
            choices=choices,
            passing=passing,
            scale_images=scale_images,
        )
        self._is_by_page = any(map(kinds.is_by_page, self.needs))
        if self._is_by_page and self.choices and not self.passing:
            raise InputError(f'"{name}" has choices for each slide. Say which pass, with passing=.')
        self._model = model

    @cached_property
    def backend(self) -> Backend:
        return as_backend(self._model)

    @cached_property
    def version(self) -> str:  # type: ignore[override]
        model = self.backend.version
        # Only a judge that asks for these depends on how their absence is scored.
        revised: list[Any] = (
            [_EVIDENCE_REVISION] if self.evidence or _MAY_BE_ABSENT & {*self.needs} else []
        )
        revised += [digest(*self.scale_images.items())] if self.scale_images else []
        revised += weighing.version_parts(self)
        passes = self.pass_at if self.passing is None else self.passing
        return digest(
            self.system, self.prompt, self.verdict_schema.question, passes, model, *revised
        )

    @cached_property
    def system(self) -> str:
        # A small model needs examples of a reason. Others would only be billed for them.
        parts = ["judge", "judge_examples"] if self.backend.is_small else ["judge"]
        return "\n\n".join(map(prompts.prompt, parts))

    @cached_property
    def verdict_schema(self) -> VerdictSchema:
        return VerdictSchema(self.scale, self.pass_at, self.allow_na, self.choices, self.passing)

    @cached_property
    def evidence(self) -> tuple[str, ...]:
        """The names of what it holds the reply against, such as retrieved passages."""
        return tuple(filter(step_name, self.needs))

    def agent_supplies(self, case: Case, name: str) -> bool:
        """Beside a recorded output, a column of evidence is a record of what the agent found."""
        return super().agent_supplies(case, name) or bool(case.output and name in self.evidence)

    def is_context(self, name: str) -> bool:
        """Whether this evidence is what was retrieved, so that having none supports no claim."""
        return step_name(name) == CONTEXT

    def edit(self, prompt: str | None = None, **changes: Unpack[JudgeSettings]) -> Judge:
        """Make a new version of this judge.

        Args:
            prompt: The new prompt, or None to keep it.
            **changes: New values for any other argument of `Judge`.

        Returns:
            A new judge. This one is unchanged.
        """
        kept: JudgeSettings = {
            "name": self.name,
            "model": self._model,
            "scale": self.scale,
            "pass_at": self.pass_at,
            "allow_na": self.allow_na,
            "choices": self.choices,
            "passing": self.passing,
            "scale_images": None if "scale" in changes else self.scale_images,
        }
        edited = Judge(prompt=self.prompt if prompt is None else prompt, **(kept | changes))
        if self.fit and self.fit.made_for == weighing.fit_key(edited):
            edited.fit = self.fit
        return edited

    def with_fit(self, fit: Fit | None) -> Judge:
        """Make a new version of this judge, with another fit or none.

        Args:
            fit: One that `wb.align` made. If that was for another prompt or model, it is left out,
                with a warning.

        Returns:
            A new judge. This one is unchanged.
        """
        if fit and fit.made_for != weighing.fit_key(self):
            warnings.warn(
                f'The fit of "{self.name}" was made for another prompt or model, so it is left '
                "out. Run wb.align again.",
                stacklevel=2,
            )
            fit = None
        fitted = self.edit()
        fitted.fit = fit
        return fitted

    def backends(self) -> list[Backend]:
        return [self.backend]

    def check_case(self, case: Case) -> None:
        if isinstance(self.backend, UnchosenModel):
            raise InputError(self.backend.advice)
        if self.backend.weighs == "claims":
            claims.check_prompt(self.prompt)
        kinds.require_tools(self.needs)

    def describe(self) -> EvaluatorSpec:
        described = super().describe() | {"model": self.backend.name}
        return described | {"fit": self.fit.record()} if self.fit else described

    def notices(self) -> list[str]:
        """What a run that holds this judge must warn of."""
        return weighing.notices(self)

    def criterion(self, attempt: Attempt) -> str:
        """The prompt, filled in."""
        return VARIABLE.sub(lambda found: self._filled(attempt, found[1]), self.prompt)

    def request_for(self, asked: str, attempt: Attempt, more: Sequence[Part] = ()) -> Request:
        """Return a request with this text, the conversation's media and `more`, for a subclass."""
        parts = [*scale_examples(self.scale_images), *with_headings(_media(attempt)), *more]
        return _request(self.system, asked, parts, self.verdict_schema.schema, attempt)

    def request(self, attempt: Attempt) -> Request:
        """Exactly what the model is sent."""
        case, output, attached = attempt.case, attempt.output, attachments(attempt, self.needs)
        parts = (
            scale_examples(self.scale_images)
            + with_headings(_media(attempt))
            + [part for each in attached for part in each.parts()]
        )
        if output.ended:
            system, schema = (
                prompts.prompt("judge_conversation"),
                self.verdict_schema.schema_with_turn,
            )
            shown = showing.whole_conversation(case, output)
            question = self.verdict_schema.question_about("the conversation")
        else:
            # The examples are of text, so a judge of files would only copy them.
            system = prompts.prompt("judge") if parts else self.system
            shown = showing.one_reply(case, output, [each.placeholder for each in attached])
            schema, question = self.verdict_schema.schema, self.verdict_schema.question
        asked = f"{shown}\n\nCriterion: {self.criterion(attempt)}\n\n{question}"
        return _request(system, asked, parts, schema, attempt)

    async def score(self, attempt: Attempt) -> Score:
        if reason := self.lacks_evidence(attempt):
            return Score(status="error", reason=reason)
        files = attempt.output.files
        reason = kinds.missing_file(files, self.needs) or kinds.missing_content(files, self.needs)
        if reason:
            return self.worst(reason)
        attached = attachments(attempt, self.needs)
        for each in attached:
            await each.kind.prepare(each.path)
        if self._is_by_page and not attempt.page:
            pages = [
                (each.path, at) for each in attached if each.kind.is_visual for at in each.pages
            ]
            scores = [await self.score(replace(attempt, page=page)) for page in pages]
            return joined_score([(at + 1, s) for (_, at), s in zip(pages, scores, strict=True)])
        modalities = [each.modality for each in attached] + [*map(modality_of, _media(attempt))]
        modalities += [VISION] if self.scale_images else []
        request = await in_thread(self.request, attempt) if modalities else self.request(attempt)
        request = for_a_model(request, self, attempt)
        if self.backend.weighs and (score := await weighing.local_score(self, request, attempt)):
            return score
        form, output = self.verdict_schema, attempt.output
        request.answers = form.words

        async def ask() -> Any:
            for modality in dict.fromkeys(modalities):
                await modality.require(self.backend)
            read = partial(form.read_with_turn, output) if output.ended else form.read
            answer, reply = await ask_with_reply(self.backend, request, read)
            return (*answer, reply.weighing.logits) if reply.weighing else answer

        frame = request.messages[0] if output.ended else self._frame_hash
        key = digest(self.backend.identity, frame, request.messages[-1]["content"], request.sample)
        return weighing.weighed_score(self, *await remembered(self.backend, key, ask))

    def lacks_evidence(self, attempt: Attempt) -> str | None:
        """Return an error's reason if a step or value that the prompt names is absent or empty."""
        for name in (*self.evidence, *(n for n in self.needs if n in ("data", "latency_s"))):
            if reason := self.lacks(attempt, name):
                return reason
        for name in self.evidence:
            if not self.is_context(name) and is_blank(self.value(attempt, name)):
                return (
                    f"{name} is empty, so the judge has nothing to go by. Have the agent say so "
                    "in words, or score this step with a function."
                )
        return None

    def __repr__(self) -> str:
        return f"<judge {self.name}: {self.prompt}>"

    def _definition(self) -> dict[str, Any]:
        answers = ("scale", "pass_at", "choices", "passing", "scale_images")
        given = {name: value for name in answers if (value := getattr(self, name)) is not None}
        given |= ({"allow_na": True} if self.allow_na else {}) | {"prompt": self.prompt}
        return given | {"fit": self.fit.record()} if self.fit else given

    def _filled(self, attempt: Attempt, name: str) -> str:
        if name in FILES_IN_WORDS:
            return FILES_IN_WORDS[name]
        if name in self.evidence:
            if is_blank(value := self.value(attempt, name)):
                return prompts.prompt("empty_context")  # Or else a model would find no fault.
            lines = showing.escape_tags("\n".join(as_lines(value)))
            return f"<context>\n{lines}\n</context>"
        text = showing.as_text(name, self.value(attempt, name))
        return f"<{name}>{text}</{name}>" if name in _FENCED else text

    @cached_property
    def _frame_hash(self) -> str:
        return digest(self.system, self.verdict_schema.schema)


def _media(attempt: Attempt) -> list[Part]:
    return media_of(attempt.case.messages + attempt.output.messages)


def _request(
    system: str, asked: str, parts: list[Part], schema: dict[str, Any], attempt: Attempt
) -> Request:
    content: Any = [{"type": "text", "text": asked}, *parts] if parts else asked
    messages = [{"role": "system", "content": system}, {"role": "user", "content": content}]
    return Request(messages, schema=schema, sample=attempt.repeat)
