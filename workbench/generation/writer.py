"""The writer: an agent that drafts one case, and redrafts it until the verifiers accept it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any, Unpack

from workbench.agents.base import Agent
from workbench.engine import Evaluation, NewRun, RunOptions, check_options, jobs
from workbench.errors import check_count
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.checks.check import Check, shown
from workbench.generation.duplicates import DuplicateIndex, Fingerprint
from workbench.generation.generated import ACCEPTED, Draft, Generated, accepted_case, drafts_in
from workbench.generation.prompts import prompt
from workbench.generation.verifying import attempt_for
from workbench.models.backend import Backend, GaveUp, Refused, Request
from workbench.models.meter import Meter, current_meter
from workbench.models.structured import TEXT, Unreadable, ask_json
from workbench.records import Case, Output, Score, digest, dump_json
from workbench.run import result_of
from workbench.store.journal import current_journal

Json = dict[str, Any]

MAX_TRIES = 20
CALLS_PER_TRY = 3
SHORT_REPLY_WORDS = 3
MAX_RECENT = 6


class Writer(Agent):
    """An agent that writes cases. Its input is a slot: a case with only the wanted fields.

    Its output's `data` lists the drafts that it wrote, of which only the last can be accepted.
    """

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
        """No draft may repeat a `known` case. The `alike` fields group `RecentMessages`."""
        check_count("tries", tries, MAX_TRIES)
        self.backend, self.users_verifiers, self.tries = backend, verifiers, int(tries)
        self.recent = RecentMessages(alike)
        self._index = DuplicateIndex()
        self._conversations: dict[Any, Case] = {}
        for case in known:
            self.remember(case)

    @abstractmethod
    def request(self, slot: Case) -> tuple[str, Json]:
        """Return the prompt for a slot, and the schema of its answer."""

    @abstractmethod
    def read(self, slot: Case, written: Json) -> Case:
        """Return the case that the model wrote, with no id. Raise `ValueError` if malformed."""

    @abstractmethod
    def own_verifiers(self, slot: Case) -> list[Evaluator]: ...

    @abstractmethod
    def sources(self) -> Any:
        """Return all that the drafts are made from, as JSON values."""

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
        **options: Unpack[RunOptions],
    ) -> Generated:
        """Write a case for each slot, in a run that is stored and can be resumed."""
        checked = check_options(options)
        if checked.max_calls:
            # Else a small budget would go on first drafts, with nothing left to verify them.
            affordable = int(checked.max_calls) // (CALLS_PER_TRY * self.tries)
            options["concurrency"] = min(checked.concurrency, max(1, affordable))
        wanted = NewRun(slots, self, [Accepted()], name, resume=resume)
        evaluation = Evaluation(wanted, options, purpose="generation")
        for output in evaluation.stored.outputs().values():
            if output.data and (case := accepted_case(drafts_in(output))):
                self.remember(case)
        with result_of(evaluation) as run:
            evaluation.run()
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
        """Ask the model for try `number`, showing it any `rejected` draft and its `fault`."""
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
        """Return the known case that a draft repeats, even with other expectations, or None."""
        fingerprint = Fingerprint(draft)
        if same := self._conversations.get(_conversation(fingerprint)):
            return same
        match = self._index.find(fingerprint)
        return match[0] if match else None

    def remember(self, case: Case) -> None:
        """Record an accepted case, so that later drafts do not repeat it."""
        fingerprint = Fingerprint(case)
        self._conversations.setdefault(_conversation(fingerprint), case)
        self._index.add(fingerprint)
        self.recent.add(case)

    async def _verify(self, slot: Case, number: int, draft: Case) -> tuple[str, str]:
        """Return the name and reason of the verifier that rejects a draft, or two empty texts.

        Free checks run first, and judges last.
        """
        named = {each.name: each for each in [*self.own_verifiers(slot), *self.users_verifiers]}
        applying = [each for each in named.values() if not each.not_applicable(draft)]
        faults = [
            (each.name, reason)
            for each in applying
            if not each.waits and (reason := await self._fault(each, draft))
        ]
        faults += self._duplicate(draft)
        if faults:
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
        """Return why a verifier rejects a draft, or "" if it does not."""
        meter = current_meter.get() or Meter()
        score = await jobs.score(verifier, attempt_for(verifier, draft), meter)
        if score.status == "error" or (score.status == "ok" and score.passed is None):
            # The draft is neither good nor bad. As an `error` row, a resume verifies it again.
            cause = score.reason if score.status == "error" else "it gave a number, not a verdict"
            raise GaveUp(f'The verifier "{verifier.name}" broke: {cause}')
        if score.passed is False:
            return score.reason or f'it fails "{verifier.name}"'
        return ""


class RecentMessages:
    """The latest accepted messages of each group, shown to the writer so that it varies them."""

    def __init__(self, fields: Iterable[str]) -> None:
        self._fields = list(fields)
        self._latest: dict[str, list[str]] = {}

    def add(self, case: Case) -> None:
        latest = self._latest.setdefault(self._group(case), [])
        latest[:] = [*latest[1 - MAX_RECENT :], f"- {shown(case.input)}"]

    def for_slot(self, slot: Case) -> str:
        return "\n".join(self._latest.get(self._group(slot), ()))

    def _group(self, case: Case) -> str:
        return repr([case.fields.get(name) for name in self._fields])


def _conversation(fingerprint: Fingerprint) -> Any:
    """Return a key that copies share. Only a short reply, such as "yes", depends on its history."""
    earlier = fingerprint.earlier if fingerprint.last.count(" ") < SHORT_REPLY_WORDS else None
    return earlier, fingerprint.last, fingerprint.case.expected_tool_calls is None


async def _once(ask: Callable[[], Awaitable[Any]], *step: Any) -> Any:
    """Take a step of this run, or recall it, so that a resumed run pays for nothing twice."""
    journal = current_journal.get()
    assert journal, "a writer works only within a run"
    return await journal.once(digest(journal.run.id, *step), ask)


class Accepted(Check):
    """The run's one evaluator, which passes a slot that got a case."""

    version_name = "Accepted"

    def __init__(self) -> None:
        super().__init__(ACCEPTED, ("data",))

    async def score(self, attempt: Attempt) -> Score:
        last = attempt.output.data[-1]
        return Score(not last["verifier"], reason=last["reason"])


def list_schema(item: Json, length: int | None = None) -> Json:
    schema = {"type": "array", "items": item}
    return schema | {"minItems": length, "maxItems": length} if length else schema


def text_at(written: Any, key: str) -> str:
    value = written.get(key) if isinstance(written, dict) else None
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f'"{key}" is not text')
    return str(value).strip()


def list_at(written: Json, key: str) -> list[Any]:
    if not isinstance(value := written.get(key), list):
        raise ValueError(f'"{key}" is not a list')
    return value


def schema_like(example: Any) -> Json:
    if isinstance(example, list):
        return list_schema(schema_like(example[0]) if example else TEXT)
    kinds = {str: "string", bool: "boolean", dict: "object"}
    return {"type": kinds.get(type(example), "number")}
