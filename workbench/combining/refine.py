"""`wb.refine`: an agent that is told which evaluators it failed, and tries again."""

from __future__ import annotations

from collections.abc import Collection, Sequence, Set
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, Unpack

from workbench.agents.base import Agent, BadCase, Wrapper
from workbench.agents.code import as_agent
from workbench.combining.replaying import Produced, produced_by
from workbench.engine import NamedRunOptions, jobs
from workbench.errors import InputError, check_count, choices
from workbench.evaluators.base import EXPECTATIONS, FROM_OUTPUT, Attempt, Evaluator
from workbench.evaluators.code import as_evaluators
from workbench.evaluators.composite import Composite, as_parts, sample_number
from workbench.evaluators.steps import ABSENT, step_name
from workbench.messages.conversations import messages_as_heard
from workbench.models.backend import Backend
from workbench.models.meter import Meter, step_meter
from workbench.records import Case, Output, Score, as_record, text_of
from workbench.run import Run, checked_run, evaluate
from workbench.spans.totals import FIGURES, total
from workbench.store.files import with_names, with_paths
from workbench.store.journal import current_journal
from workbench.text.words import words_of
from workbench.views.items import ROUNDS

if TYPE_CHECKING:
    from workbench._typing import AgentLike, EvaluatorsLike, RunLike

_REVISION = 1
"""Part of the version. Raise it when the loop could end on another answer."""
_USAGE = ("latency_s", "input_tokens", "output_tokens", "cost")
_ONLY_RATES = '"{}" only rates, so it fails nothing. Give it pass_at, or have it pass or fail.'


def refine(
    agent: AgentLike,
    evaluators: EvaluatorsLike,
    rounds: int = 3,
    *,
    reveal: bool | str | Sequence[str | Evaluator] = (),
) -> Refined:
    """Wrap an agent so that it answers again until none of some evaluators fails it.

    It is told why it failed, unless the evaluator saw something that the agent did not, such as
    an expected value.

    Args:
        agent: A function, a runnable or a chat agent.
        evaluators: The evaluators whose failures it is told of.
        rounds: The most times that it answers.
        reveal: The evaluators whose reasons it gets in any case, or True for all.

    Returns:
        An agent to pass to `evaluate`. Its `by_round(run)` shows each try.
    """
    check_count("rounds", rounds, 100)
    return Refined(as_agent(agent), as_parts(evaluators), rounds, reveal)


class _RoundRecord(TypedDict):
    """One try, as it is kept in the output's step `ROUNDS`."""

    output: dict[str, Any]
    failed: list[str]
    errors: NotRequired[dict[str, str]]
    feedback: NotRequired[str]


class Refined(Wrapper):
    """The agent that `refine` returns."""

    def __init__(self, agent: Agent, evaluators: list[Evaluator], rounds: int, reveal: Any) -> None:
        super().__init__(agent)
        self.evaluators, self.rounds = evaluators, rounds
        self.name = f"{agent.name} (refined)"
        self._takes_feedback = False
        names = [each.name for each in evaluators]
        listed = [reveal] if isinstance(reveal, str) else reveal or ()
        self.reveal = names if reveal is True else [getattr(n, "name", n) for n in listed]
        for name in self.reveal:
            if name not in names:
                raise InputError(f'There is no evaluator "{name}". {choices(str(name), names)}')
        for each in evaluators:
            no_verdicts = isinstance(each, Composite) and not each.gives_verdicts()
            if no_verdicts or (each.scale and each.pass_at is None):
                raise InputError(_ONLY_RATES.format(each.name))
        told = f", with the reasons of {', '.join(self.reveal)} in full" if self.reveal else ""
        self.caveat = (
            f"It had up to {rounds} tries to pass {', '.join(names)}{told}, which flatters it "
            "there. Trust other evaluators or labels. agent.by_round(run) shows each try."
        )

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(n for n in self.agent.needs if not (n == FEEDBACK and self._takes_feedback))

    def settings(self) -> Any:
        versions = [each.version for each in self.evaluators]
        return self.agent.settings(), versions, self.rounds, self.reveal, _REVISION

    def backends(self) -> list[Backend]:
        return self.agent.backends() + [b for each in self.evaluators for b in each.backends()]

    def prepare(self, cases: Sequence[Case]) -> None:
        is_free = all(FEEDBACK not in case.fields for case in cases)
        offered = [replace(case, fields={FEEDBACK: ""} | case.fields) for case in cases]
        self.agent.prepare(offered)
        self._takes_feedback = is_free and FEEDBACK in self.agent.needs
        if not (self._takes_feedback or {"input", "messages"} & {*self.agent.needs}):
            raise InputError(
                f'The agent "{self.agent.name}" could not be told what failed. Give it a parameter '
                f'called "{FEEDBACK}", "input" or "messages".'
            )
        as_evaluators(self.evaluators, cases)

    def refuse_answers(self, read: Set[str]) -> None:
        self.agent.refuse_answers({*read}.union(*(each.reads() for each in self.evaluators)))

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        asked = replace(case, fields=case.fields | {FEEDBACK: ""}) if self._takes_feedback else case
        rounds: list[_RoundRecord] = []
        spent: list[Output] = []
        for number in range(self.rounds):
            with step_meter() as meter:
                output = await jobs.answer(self.agent, asked, sample_number(repeat, number), meter)
            spent.append(output)
            # Its own draw, so that no verdict that ended the loop is reused to score the run.
            attempt = Attempt(case, output, sample_number(repeat, f"round {number}"))
            scores = await self._scores(attempt, spent)
            failed = [(each, score) for each, score in scores if score.passed is False]
            broken = {each.name: score.reason for each, score in scores if score.status == "error"}
            rounds.append({"output": _output_record(output), "failed": [e.name for e, _ in failed]})
            if broken:
                rounds[-1]["errors"] = broken
            if number + 1 == self.rounds or not (failed or broken):
                break
            if not failed:
                name, cause = next(iter(broken.items()))
                raise BadCase(f'"{name}" broke, so it is not known whether to try again. {cause}')
            rounds[-1]["feedback"] = self._feedback(attempt, failed)
            asked = self._next(case, asked, output, rounds[-1]["feedback"])
        return replace(
            output,
            steps=(output.steps or {}) | {ROUNDS: rounds},
            measures=(output.measures or {}) | {ROUNDS: len(rounds)},
            **_totals(spent),
        )

    def by_round(
        self,
        run: RunLike,
        evaluators: EvaluatorsLike | None = None,
        **options: Unpack[NamedRunOptions],
    ) -> Run:
        """Score the answers that the agent would have given, had it stopped after each round.

        Args:
            run: A run of this agent.
            evaluators: By default, those that gave feedback.
            **options: Those of `evaluate`.

        Returns:
            A run whose agents are "round 1", "round 2" and so on.
        """
        return _run_by_round(run, self.evaluators if evaluators is None else evaluators, **options)

    async def _scores(self, attempt: Attempt, spent: list[Output]) -> list[tuple[Evaluator, Score]]:
        scores = []
        for each in self.evaluators:
            if each.not_applicable(attempt.case) is None:
                with step_meter() as meter:
                    score = await jobs.score(each, attempt, meter)
                spent.append(_usage(meter))
                if score.status == "ok" and score.passed is None:
                    raise BadCase(_ONLY_RATES.format(each.name))
                scores.append((each, score))
        return scores

    def _feedback(self, attempt: Attempt, failed: list[tuple[Evaluator, Score]]) -> str:
        reasons = {}
        for each, score in failed:
            safe = _is_safe_to_tell(each, score.reason, attempt, self.agent.needs)
            reasons[each.name] = score.reason if safe or each.name in self.reveal else ""
        return _feedback_text(reasons)

    def _next(self, case: Case, asked: Case, output: Output, feedback: str) -> Case:
        """The feedback goes in the agent's parameter, or a new turn, or its one message."""
        if "messages" in self.agent.needs and not self._takes_feedback:
            turns = [*messages_as_heard(output.turns()), {"role": "user", "content": feedback}]
            return replace(asked, messages=asked.messages + turns)
        quoted = f"Your last reply was:\n{output.text}\n\n{feedback}"
        if self._takes_feedback:
            return replace(case, fields=case.fields | {FEEDBACK: quoted})
        message = {"role": "user", "content": f"{text_of(case.messages[-1])}\n\n{quoted}"}
        return replace(case, messages=[message])


def _output_record(output: Output) -> dict[str, Any]:
    """A round's output, with its own copies of files that the next round may write over."""
    record = {name: value for name, value in as_record(output).items() if name not in _USAGE}
    record.pop("spans", None)  # Rounds are steps, and so part of the item.
    if output.files and (journal := current_journal.get()):
        return with_paths(journal.run.workspace, with_names(journal.run.workspace, record))
    return record


def _usage(meter: Meter) -> Output:
    """What an evaluator took. One that called no model spent nothing."""
    spent = meter.totals() if meter.last_reply or meter.unpriced else dict.fromkeys(FIGURES, 0)
    return Output(latency_s=meter.busy_s(), **spent)


def _totals(spent: list[Output]) -> dict[str, Any]:
    """Of every round and its evaluators, since a user of the loop would wait and pay for all."""
    return {name: total([getattr(each, name) for each in spent]) for name in _USAGE}


FEEDBACK = "feedback"


def _feedback_text(reasons: dict[str, str]) -> str:
    failed = [f"- {name}: {reason}" if reason else f"- {name}" for name, reason in reasons.items()]
    again = "Write the whole reply again, with that mended. Do not mention this feedback."
    return "\n".join(["That reply failed these checks:", *failed, again])


def _is_safe_to_tell(
    evaluator: Evaluator, reason: str, attempt: Attempt, agent_needs: Collection[str]
) -> bool:
    """Whether the evaluator saw only what the agent saw or made, and quotes nothing expected."""
    case, steps = attempt.case, attempt.output.steps or {}
    for name in evaluator.reads():
        if name in FROM_OUTPUT or name in ("input", "messages") or step_name(name) in steps:
            continue
        if evaluator.from_spans(attempt, name) is not ABSENT:
            continue
        has_own = any(field.endswith(f"/{name}") for field in case.fields)
        if has_own or (name not in agent_needs and evaluator.from_case(case, name) is not None):
            return False
    # A function may look the answer up for itself. What the agent has said is no secret.
    told, known = _spaced(reason), _spaced(attempt.output.text)
    secrets = map(_spaced, _leaves([getattr(case, name) for name in EXPECTATIONS]))
    return not any(each.strip() and each in told and each not in known for each in secrets)


def _spaced(text: str) -> str:
    return f" {' '.join(words_of(text))} "


def _leaves(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return [leaf for part in parts for leaf in _leaves(part)]
    return [] if value is None else [str(value)]


def _run_by_round(
    run: RunLike, evaluators: EvaluatorsLike, **options: Unpack[NamedRunOptions]
) -> Run:
    run = checked_run(run)
    parts = {name: produced_by(run[name]) for name in run.agents}
    most = {
        name: max(map(len, map(_rounds, part.values())), default=0) for name, part in parts.items()
    }
    if len(refined := [name for name in parts if most[name]]) != 1:
        gaps = (made for part in parts.values() for made in part.values())
        why = "" if refined else next((f" {g}" for g in gaps if isinstance(g, BadCase)), "")
        raise InputError(
            f"The run has {len(refined)} refined agents with outputs. Expected one, as in "
            f'by_round(run["agent name"]).{why}'
        )
    (name,) = refined
    agents = {f"round {n + 1}": _Round(parts[name], n, run.id) for n in range(most[name])}
    if len(agents) > 1:
        agents["round 2"].caveat = (
            "Only answers that failed were tried again, so the evaluators that gave feedback can "
            "rise by chance alone. Trust other evaluators or labels."
        )
    return evaluate(run.cases, agents, evaluators, repeats=run.stored.plan.repeats, **options)


def _rounds(made: object) -> list[_RoundRecord]:
    return (made.steps or {}).get(ROUNDS, []) if isinstance(made, Output) else []


class _Round(Agent):
    needs = ()
    meters_itself = True

    def __init__(self, produced: Produced, number: int, source: str) -> None:
        self._produced, self._number, self.name = produced, number, source

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        if not isinstance(made := self._produced[case.id, repeat], Output):
            raise type(made)(*made.args)
        return Output(**_rounds(made)[: self._number + 1][-1]["output"])
