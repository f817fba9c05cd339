"""The writer: an agent that drafts one case, and redrafts it until the verifiers accept it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any

from workbench.agents.base import Agent
from workbench.engine import jobs
from workbench.engine.core import Options
from workbench.engine.planning import plan_run
from workbench.engine.progress import drive
from workbench.errors import check_count
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import Check, shown
from workbench.generation.briefs import Taken
from workbench.generation.duplicates import Originals, Wording
from workbench.generation.generated import ACCEPTED, Draft, Generated, drafts_in
from workbench.generation.prompts import prompt
from workbench.generation.schemas import Json
from workbench.generation.verifying import attempt_for
from workbench.models.backend import Backend, GaveUp, Refused, Request
from workbench.models.meter import Meter, current_meter
from workbench.models.structured import Unreadable, ask_json
from workbench.records import Case, Output, Score, digest, dump_json
from workbench.run import result_of
from workbench.store.journal import current_journal

MAX_TRIES = 20
CALLS_A_TRY = 3
SHORT_REPLY_WORDS = 3


class Writer(Agent):
    """Answers a slot, a case with only the wanted fields, with the drafts that it wrote for it."""

    name = "writer"
    needs = ()

    def __init__(
        self,
        backend: Backend | None,
        verifiers: list[Evaluator],
        tries: int,
        known: Iterable[Case],
        alike: Iterable[str],
    ) -> None:
        """No draft may repeat a `known` case. Slots that share the `alike` fields risk repeats."""
        check_count("tries", tries, MAX_TRIES)
        self.backend, self.users_verifiers, self.tries = backend, verifiers, int(tries)
        self.taken = Taken(alike)
        self._originals = Originals()
        self._conversations: dict[Any, Case] = {}
        for case in known:
            self.remember(case)

    @abstractmethod
    def request(self, slot: Case) -> tuple[str, Json]:
        """What to ask the model for a slot, and the schema of its answer."""

    @abstractmethod
    def read(self, slot: Case, written: Json) -> Case:
        """The case that the model wrote, without an id. A `ValueError` if it is malformed."""

    @abstractmethod
    def own_verifiers(self, slot: Case) -> list[Evaluator]: ...

    @abstractmethod
    def sources(self) -> Any:
        """All that the drafts are made from, as JSON values."""

    def author(self, slot: Case) -> str:
        return self.backend.name if self.backend else "code"

    def settings(self) -> Any:
        model = self.backend and self.backend.version
        verifiers = [(each.name, each.version) for each in self.users_verifiers]
        return model, self.tries, verifiers, self.sources()

    def fill(
        self,
        slots: Sequence[Case],
        name: str | None = None,
        resume: bool = False,
        concurrency: int = 32,
        **options: Any,
    ) -> Generated:
        """Run the engine over the slots."""
        if limit := Options(concurrency, purpose="generation", **options).max_calls:
            # Else a small budget would go on first drafts, with nothing left to verify them.
            concurrency = min(concurrency, max(1, int(limit) // (CALLS_A_TRY * self.tries)))
        settings = Options(concurrency, purpose="generation", **options)
        engine = plan_run(slots, self, [Accepted()], name, 1, resume, settings)
        for output in engine.run.outputs().values():
            if output.data and (last := drafts_in(output)[-1]).case and not last.verifier:
                self.remember(last.case)
        with result_of(engine) as run:
            drive(engine)
        return Generated(run)

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        slot, drafts = case, list[Draft]()
        written = None
        for number in range(self.tries):
            fault = drafts[-1].reason if drafts else ""
            try:
                write = partial(self.write, slot, number, written, fault)
                written = await _once(write, slot.id, number)
            except (Unreadable, Refused) as error:
                drafts.append(Draft(None, "format", str(error)))
                break
            draft = self.read(slot, written)
            draft.fields |= slot.fields | {"written_by": self.author(slot)}
            draft.id = "gen-" + digest(draft.messages, draft.fields)[:14]
            drafts.append(Draft(draft, *await self._verify(slot, number, draft)))
            if not drafts[-1].verifier:
                self.remember(draft)
                break
        last = drafts[-1].case
        return Output((last and last.input) or "", data=[draft.as_json() for draft in drafts])

    async def write(self, slot: Case, number: int, rejected: Json | None, fault: str) -> Json:
        assert self.backend, "a writer with no model overrides this"
        asked, schema = self.request(slot)
        messages = [{"role": "user", "content": asked}]
        if rejected is not None:
            messages += [
                {"role": "assistant", "content": dump_json(rejected)},
                {"role": "user", "content": prompt("rewrite", reason=fault)},
            ]

        def readable(written: Json) -> Json:
            self.read(slot, written)
            return written

        sample = int(digest(slot.id, number)[:5], 16)
        return await ask_json(self.backend, Request(messages, None, schema, None, sample), readable)

    def repeated(self, draft: Case) -> Case | None:
        """The known case that a draft repeats. New expectations don't make a copy new."""
        wording = Wording(draft)
        if same := self._conversations.get(_conversation(wording)):
            return same
        match = self._originals.find(wording)
        return match[0] if match else None

    def remember(self, case: Case) -> None:
        wording = Wording(case)
        self._conversations.setdefault(_conversation(wording), case)
        self._originals.add(wording)
        self.taken.add(case)

    async def _verify(self, slot: Case, number: int, draft: Case) -> tuple[str, str]:
        """The verifier that rejects a draft, and why. Free ones come first, and judges last."""
        named = {each.name: each for each in [*self.own_verifiers(slot), *self.users_verifiers]}
        applying = [each for each in named.values() if not each.not_applicable(draft)]
        faults = [
            (each.name, reason)
            for each in applying
            if not each.waits and (reason := await self._fault(each, draft))
        ]
        if faults := faults + self._duplicate(draft):
            return faults[0][0], "; ".join(reason for _, reason in faults)
        for each in sorted((e for e in applying if e.waits), key=lambda e: e.kind == "llm"):
            if reason := await _once(partial(self._fault, each, draft), slot.id, number, each.name):
                return each.name, reason
        # Its twin may have been accepted while this one was being judged.
        return next(iter(self._duplicate(draft)), ("", ""))

    def _duplicate(self, draft: Case) -> list[tuple[str, str]]:
        original = self.repeated(draft)
        if original is None:
            return []
        return [("duplicate", f"it repeats the case {original.id}, {shown(original.input)}")]

    async def _fault(self, verifier: Evaluator, draft: Case) -> str:
        meter = current_meter.get() or Meter()
        score = await jobs.score(verifier, attempt_for(verifier, draft), meter)
        if score.status == "error" or (score.status == "ok" and score.passed is None):
            # The draft is neither good nor bad. As an `error` row, a resume verifies it again.
            cause = score.reason if score.status == "error" else "it gave a number, not a verdict"
            raise GaveUp(f'The verifier "{verifier.name}" broke: {cause}')
        return score.reason or f'it fails "{verifier.name}"' if score.passed is False else ""


def _conversation(wording: Wording) -> Any:
    """Another history makes a plain "yes" a new case, but not a copied sentence."""
    earlier = wording.earlier if wording.last.count(" ") < SHORT_REPLY_WORDS else None
    return earlier, wording.last, wording.case.expected_tool_calls is None


async def _once(ask: Callable[[], Awaitable[Any]], *step: Any) -> Any:
    """Take a step of this run, or recall it, so that a resumed run pays for nothing twice."""
    journal = current_journal.get()
    assert journal, "a writer works only within a run"
    return await journal.once(digest(journal.run.id, *step), ask)


class Accepted(Check):
    """The run's one evaluator: did the slot get a case?"""

    def __init__(self) -> None:
        super().__init__(ACCEPTED, ("data",))

    async def score(self, attempt: Attempt) -> Score:
        last = attempt.output.data[-1]
        return Score(not last["verifier"], reason=last["reason"])
