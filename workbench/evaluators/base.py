"""What every evaluator is, and the names that it may ask for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, ClassVar

from workbench.agents.pauses import ON_PAUSE, PAUSES
from workbench.evaluators.steps import (
    ABSENT,
    BARE,
    SPANS,
    STEP,
    as_asked,
    from_spans,
    lacking,
    step_name,
)
from workbench.media.kinds import FILE_VARIABLES, FileVariable
from workbench.models.backend import Backend
from workbench.records import Case, EvaluatorSpec, Output, Score
from workbench.text.names import in_any_case

EXPECTATIONS = ("expected", "criteria", "key_points", "expected_tool_calls")


def _reader(variable: FileVariable) -> Callable[[Case, Output], Any]:
    return lambda case, output: variable.read(output.files)


FROM_OUTPUT: dict[str, Callable[[Case, Output], Any]] = {
    "output": lambda case, output: output.text,
    "tool_calls": lambda case, output: output.tool_calls,
    "data": lambda case, output: output.data,
    "output_files": lambda case, output: output.files or [],
    **{name: _reader(variable) for name, variable in FILE_VARIABLES.items()},
    "latency_s": lambda case, output: output.latency_s,
    "transcript": lambda case, output: case.messages + output.turns(),
}
"""The names that an evaluator may ask for from any output, and how each is read."""
FILES_IN_WORDS = {
    "audio": "the user's recording",
    "output_files": "the reply",
    **{name: variable.in_words for name, variable in FILE_VARIABLES.items()},
}
"""In a prompt, these names only point to what a judge or a rater hears or sees beside it."""


def is_produced(name: str) -> bool:
    """Whether an agent may supply this, so that a case need not."""
    return name in FROM_OUTPUT or step_name(name) is not None


@dataclass(slots=True)
class Attempt:
    """One output, with the case that it answers."""

    case: Case
    output: Output
    repeat: int = 0
    page: tuple[str, int] | None = None
    """The one file and page that a judge is shown, if it takes them one by one."""

    def __post_init__(self) -> None:
        if self.output.steps:
            self.case = as_asked(self.case, self.output)


def _never_paused(attempt: Attempt) -> bool:
    """Whether an agent replied to a case that answers no pause. A recording may not show one."""
    case, output = attempt.case, attempt.output
    return not (case.output or output.ended or in_any_case(case.fields, ON_PAUSE))


class Evaluator(ABC):
    """Scores attempts. Users' functions and chains are wrapped in one by `as_evaluator`."""

    name: str
    version: str
    """A hash of all that defines the evaluator."""
    needs: tuple[str, ...]
    """The names that it asks for. A row is `n/a` if the case lacks one, `error` if the output."""
    version_name: ClassVar[str]
    """Stands for a built-in's class in its version, so that the class can be renamed."""
    revision: ClassVar[int] = 0
    """Part of a built-in evaluator's version. Raise it when a score could come out otherwise."""
    scale: dict[int, str] | None = None
    ends: tuple[float, float] | None = None
    """The least and the most that its value can be, if that is no rating on a `scale`."""
    pass_at: float | None = None
    lower_is_better: bool = False
    """Its value is a cost, such as seconds or an error rate. A pass is still the good verdict."""
    reason_is_diff: bool = False
    """Its reasons mark words as `[-missed-]` and `{+added+}`, which views show in colour."""
    is_share: bool = False
    """Its value lies between 0 and 1."""
    is_headline: bool = False
    """If it is the run's first evaluator, the leaderboard ranks by its mean before all else."""
    is_summarised: bool = True
    """If false, summaries, the leaderboard and the default gates leave it out."""
    rescore_refusal: str | None = None
    """Why a run that holds it can't be rescored."""
    purpose: str | None = None
    """Marks a run that holds it as internal, such as "self-test", which `list_runs` leaves out."""
    kind: ClassVar[str] = "code"
    minds_unrecorded: bool = False
    """It may fail a trace on the calls that it shows, and never passes one that lacks some."""
    waits: bool = True
    """False if `score` never awaits, so that the engine need not schedule it."""
    is_users_code: bool = False
    """If so it may hang, and the engine times it out."""
    spans_are_a_field: bool = False
    """The run's cases have a column `spans` of their own, as for marking names in a text."""

    @abstractmethod
    async def score(self, attempt: Attempt) -> Score:
        """Score one attempt. Anything raised becomes an `error` row."""

    def worst(self, reason: str) -> Score:
        """A fail, or the lowest rating, for an output that lacks what is asked about."""
        if not self.scale:
            return Score(False, reason=reason)
        return Score(None if self.pass_at is None else False, min(self.scale), reason)

    def on_failure(self, case: Case) -> Score:
        """The score of a case on which the agent failed. With no value, the worst is counted."""
        return Score(False)

    def backends(self) -> list[Backend]:
        """The models that it calls. Asked before a run, so that a missing one is found early."""
        return []

    def notices(self) -> list[str]:
        """What a run that holds it must warn of."""
        return []

    def how_to_supply(self, name: str, cases: Sequence[Case]) -> str | None:
        """What to do about a name that it needs and no case has, if it has advice of its own."""
        return None

    def check_case(self, case: Case) -> None:  # noqa: B027
        """Raise `InputError`, before any call is paid for, if this case can't be scored."""

    def check_cases(self, cases: Sequence[Case]) -> None:  # noqa: B027
        """Raise `InputError` for a fault that shows only in a run's cases as a whole."""

    def read_recorded(
        self,
        source: Any,
        evaluators: Sequence[Evaluator],
        columns: Mapping[str, str] | None = None,
        sheet: str | None = None,
    ) -> tuple[Any, Any] | None:
        """For a run with no agent: the cases and agents in a table, if it reads one its own way."""
        return None

    def check_tools(self, tools: Set[str], cases: Sequence[Case]) -> None:  # noqa: B027
        """Raise `InputError` if it misspells one of the agents' tools, where those are known."""

    def from_case(self, case: Case, name: str) -> Any:
        """A case's value for a name, or None. A field called `<evaluator>/<name>` comes first."""
        if name == "case":
            return case
        if (own := case.fields.get(f"{self.name}/{name}")) is not None:
            return own
        if name in EXPECTATIONS or name in ("input", "audio"):
            return getattr(case, name)
        return (case.messages or None) if name == "messages" else case.fields.get(name)

    def value(self, attempt: Attempt, name: str) -> Any:
        """Return the value for a name: from the output, its steps or spans, or else the case."""
        if read := FROM_OUTPUT.get(name):
            return read(attempt.case, attempt.output)
        if (steps := attempt.output.steps) and (step := step_name(name)) in steps:
            return steps[step]
        found = self.from_spans(attempt, name)
        found = self.from_case(attempt.case, name) if found is ABSENT else found
        return [] if found is None and name == STEP + PAUSES and _never_paused(attempt) else found

    def from_spans(self, attempt: Attempt, name: str) -> Any:
        """Return the value for a name if it comes from the output's spans, and else `ABSENT`."""
        case, output = attempt.case, attempt.output
        if (not output.spans and name != SPANS) or step_name(name) in (output.steps or ()):
            return ABSENT
        if step_name(name) in BARE and self.from_case(case, name) is not None:
            return ABSENT
        return (
            ABSENT if name == SPANS and self.spans_are_a_field else from_spans(case, output, name)
        )

    def lacks(self, attempt: Attempt, name: str) -> str | None:
        """Return an error's reason if nothing supplies this name. A step that is None counts."""
        steps = attempt.output.steps or {}
        if self.value(attempt, name) is not None or step_name(name) in steps:
            return None
        return lacking(name, attempt.output) if self.from_spans(attempt, name) is ABSENT else None

    def reads(self) -> set[str]:
        """Every name that it may be given, and so may repeat in a reason."""
        return {*self.needs}

    def reads_arguments(self, attempt: Attempt) -> bool:
        """Whether the arguments or results of the calls that it is given could change its score."""
        return True

    def left_out(self, case: Case) -> str | None:
        """A reason, if the case names its evaluators and this is not one."""
        named = case.evaluators
        if named is not None and self.name.casefold() not in map(str.casefold, named):
            return "not among the case's evaluators"
        return None

    def not_applicable(self, case: Case) -> str | None:
        """Why it does not apply to a case, or None. What the agent did has no say in this."""
        if reason := self.left_out(case):
            return reason
        for name in self.needs:
            if not self.agent_supplies(case, name) and self.from_case(case, name) is None:
                return f"the case has no {name}"
        return None

    def agent_supplies(self, case: Case, name: str) -> bool:
        """Whether this name is expected from the output, so that its absence is an error."""
        return is_produced(name) and not (name == SPANS and self.spans_are_a_field)

    def describe(self) -> EvaluatorSpec:
        """What a run stores about this evaluator."""
        return {
            "name": self.name,
            "version": self.version,
            "kind": self.kind,
            "needs": list(self.needs),
            "scale": sorted(self.scale.items()) if self.scale else None,
            "pass_at": self.pass_at,
            "lower_is_better": self.lower_is_better,
            "reason_is_diff": self.reason_is_diff,
            "is_share": self.is_share,
            "is_headline": self.is_headline,
            "is_summarised": self.is_summarised,
            "rescore_refusal": self.rescore_refusal,
        }

    def __repr__(self) -> str:
        return f"<evaluator {self.name}>"
