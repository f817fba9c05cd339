"""`wb.refine`: an agent that is told what failed, and tries again."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any

from workbench.agents.base import Agent, BadCase
from workbench.agents.code import as_agent
from workbench.combining.refine.feedback import FEEDBACK, feedback_on, is_safe_to_tell
from workbench.combining.refine.rounds import by_round
from workbench.engine import jobs
from workbench.errors import InputError, check_count, choices
from workbench.evaluators.base import Attempt, Evaluator
from workbench.evaluators.code import as_evaluators
from workbench.evaluators.parts import Composite, as_parts, resampled
from workbench.evaluators.steps import ROUNDS
from workbench.messages.conversations import as_the_agent_had_it
from workbench.models.backend import Backend
from workbench.models.meter import Meter, own_meter
from workbench.records import Case, Output, Score, as_record, text_of
from workbench.run import Run
from workbench.store.files import with_names, with_paths
from workbench.store.journal import current_journal

_REVISION = 1
"""Part of the version. Raise it when the loop could end on another answer."""
_USAGE = ("latency_s", "input_tokens", "output_tokens", "cost")
_ONLY_RATES = '"{}" only rates, so it fails nothing. Give it pass_at, or have it pass or fail.'


def refine(agent: Any, evaluators: Any, rounds: int = 3, *, reveal: Any = ()) -> Refined:
    """An agent that answers up to `rounds` times, until none of these evaluators fails it.

    It is told why it failed, unless the evaluator saw something that the agent did not, such as
    an expected value. `reveal` names the evaluators whose reasons it gets even so, or is True.
    """
    check_count("rounds", rounds, 100)
    return Refined(as_agent(agent), as_parts(evaluators), rounds, reveal)


class Refined(Agent):
    meters_itself = True

    def __init__(self, agent: Agent, evaluators: list[Evaluator], rounds: int, reveal: Any) -> None:
        self.agent, self.evaluators, self.rounds = agent, evaluators, rounds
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

    def tool_names(self) -> set[str]:
        return self.agent.tool_names()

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
        rounds: list[dict[str, Any]] = []
        spent: list[Output] = []
        for number in range(self.rounds):
            with own_meter() as meter:
                output = await jobs.answer(self.agent, asked, resampled(repeat, number), meter)
            spent.append(output)
            # Its own draw, so that no verdict that ended the loop is reused to score the run.
            attempt = Attempt(case, output, resampled(repeat, f"round {number}"))
            scores = await self._scores(attempt, spent)
            failed = [(each, score) for each, score in scores if score.passed is False]
            broken = {each.name: score.reason for each, score in scores if score.status == "error"}
            rounds.append({"output": _kept(output), "failed": [e.name for e, _ in failed]})
            if broken:
                rounds[-1]["errors"] = broken
            if number + 1 == self.rounds or not (failed or broken):
                break
            if not failed:
                name, cause = next(iter(broken.items()))
                raise BadCase(f'"{name}" broke, so it is not known whether to try again. {cause}')
            rounds[-1][FEEDBACK] = self._feedback(attempt, failed)
            asked = self._next(case, asked, output, rounds[-1][FEEDBACK])
        return replace(
            output,
            steps=(output.steps or {}) | {ROUNDS: rounds},
            measures=(output.measures or {}) | {ROUNDS: len(rounds)},
            **_totals(spent),
        )

    def by_round(self, run: Run, evaluators: Any = None, **options: Any) -> Run:
        """A run whose agents are "round 1", "round 2"...: the answers, had it stopped there.

        The evaluators are those that gave feedback, unless you pass others.
        """
        return by_round(run, self.evaluators if evaluators is None else evaluators, **options)

    async def _scores(self, attempt: Attempt, spent: list[Output]) -> list[tuple[Evaluator, Score]]:
        scores = []
        for each in self.evaluators:
            if each.not_applicable(attempt.case) is None:
                with own_meter() as meter:
                    score = await jobs.score(each, attempt, meter)
                spent.append(_usage(meter))
                if score.status == "ok" and score.passed is None:
                    raise BadCase(_ONLY_RATES.format(each.name))
                scores.append((each, score))
        return scores

    def _feedback(self, attempt: Attempt, failed: list[tuple[Evaluator, Score]]) -> str:
        reasons = {}
        for each, score in failed:
            safe = is_safe_to_tell(each, score.reason, attempt, self.agent.needs)
            reasons[each.name] = score.reason if safe or each.name in self.reveal else ""
        return feedback_on(reasons)

    def _next(self, case: Case, asked: Case, output: Output, feedback: str) -> Case:
        """The feedback goes in the agent's parameter, or a new turn, or its one message."""
        if "messages" in self.agent.needs and not self._takes_feedback:
            turns = [*as_the_agent_had_it(output.turns()), {"role": "user", "content": feedback}]
            return replace(asked, messages=asked.messages + turns)
        quoted = f"Your last reply was:\n{output.text}\n\n{feedback}"
        if self._takes_feedback:
            return replace(case, fields=case.fields | {FEEDBACK: quoted})
        message = {"role": "user", "content": f"{text_of(case.messages[-1])}\n\n{quoted}"}
        return replace(case, messages=[message])


def _kept(output: Output) -> dict[str, Any]:
    """A round's output, with its own copies of files that the next round may write over."""
    record = {name: value for name, value in as_record(output).items() if name not in _USAGE}
    if output.files and (journal := current_journal.get()):
        return with_paths(journal.run.workspace, with_names(journal.run.workspace, record))
    return record


def _usage(meter: Meter) -> Output:
    """What an evaluator took. Its cost is unknown only if it called a model with no price."""
    cost = None if meter.unpriced else meter.cost or 0.0
    return Output(
        latency_s=meter.busy_s(),
        input_tokens=meter.input_tokens,
        output_tokens=meter.output_tokens,
        cost=cost,
    )


def _totals(spent: list[Output]) -> dict[str, Any]:
    """Of every round and its evaluators, since a user of the loop would wait and pay for all."""
    totals = {}
    for name in _USAGE:
        known = [value for each in spent if (value := getattr(each, name)) is not None]
        is_unknown = len(known) < len(spent) if name == "cost" else not known
        totals[name] = None if is_unknown else sum(known)
    return totals
