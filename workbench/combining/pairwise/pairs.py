"""`wb.pairwise`: two runs' replies to each case, held against each other."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from workbench.agents.base import Agent, BadCase
from workbench.analysis.pairing import matched_cases
from workbench.combining.media import media_in
from workbench.combining.pairwise.judging import NO_REPLY, pair_evaluators
from workbench.combining.replaying import Produced, produced_by
from workbench.errors import InputError, check_count
from workbench.evaluators import showing
from workbench.evaluators.base import FROM_OUTPUT
from workbench.evaluators.code import as_evaluators
from workbench.evaluators.judge import Judge
from workbench.evaluators.question import Question
from workbench.evaluators.steps import PAIR, PLACE, step_name
from workbench.records import (
    Case,
    Message,
    Output,
    assistant_message,
    digest,
    text_of,
    tool_calls_of,
)
from workbench.run import Run, checked_run, evaluate
from workbench.text.wording import counted


def pairwise(
    run_a: Run,
    run_b: Run | None = None,
    judge: Any = None,
    *,
    name: str | None = None,
    concurrency: int = 32,
    **options: Any,
) -> Run:
    """A run of pairs, whose `win_rate` is how often `run_b` beats `run_a`, a tie counting half.

    The judge sees each pair in both orders, and a pair on which it changes its mind is a tie.
    People who label the run see the replies in a random order, with no names.

    Args:
        run_a, run_b: Runs of one agent each. One run of two agents may stand for both.
        judge: A `Judge`, whose prompt says what a good reply does, or a `Question` for people.
        options: Those of `evaluate`, such as `resume` and `max_cost`.
    """
    if judge is None and not isinstance(run_b, Run):
        run_b, judge = None, run_b
    check_count("concurrency", concurrency, 10_000)
    sides = _two_sides(run_a, run_b)
    if not isinstance(judge, Question):
        raise InputError(
            'pairwise needs a judge, like wb.Judge("helpful", "The reply helps.", model=model), or '
            f"a wb.Question for people, but got {judge!r:.60}."
        )
    produced = [produced_by(side) for side in sides]
    _check_comparable(judge, produced)

    matched = matched_cases(*sides, [judge.describe()])
    kept = matched[(matched["baseline"] >= 0) & (matched["candidate"] >= 0) & ~matched["edited"]]
    if kept.empty:
        raise InputError("No case is the same in both runs, so no two replies can be compared.")
    names = _names(*sides)
    evaluators = pair_evaluators(judge, names, concurrency)
    cases = [_for_pairs(sides[0].cases[id], judge, evaluators[-1].name) for id in kept["case_id"]]
    as_evaluators([judge], cases)  # A missing name is then reported as the judge's.
    pairs = _Pairs(names, produced, [side.stored.origin for side in sides])
    if isinstance(judge, Judge):
        pairs.caveat = (
            f'win_rate is how often "{names[1]}" beats "{names[0]}", with a tie as half. A pair is '
            "a tie unless the judge is consistent in both orders. picks_first is 0.5 for a judge "
            "with no position bias. "
        )
    if left_out := len(matched) - len(kept):
        pairs.caveat += f"Left out: {counted(left_out, 'case')} not the same in both runs."
    return evaluate(
        cases,
        pairs,
        evaluators,
        name=name,
        repeats=min(side.stored.plan.repeats for side in sides),
        # A pair's evaluators wait on the same calls, and those have their own ceiling.
        concurrency=min(concurrency * len(evaluators), 10_000),
        **options,
    )


def _two_sides(run_a: Any, run_b: Any) -> tuple[Run, Run]:
    run = checked_run(run_a)
    sides = [run[each] for each in run.agents] if run_b is None else [run, checked_run(run_b)]
    if len(sides) != 2 or any(len(side.agents) > 1 for side in sides):
        raise InputError(
            "pairwise needs two runs of one agent each, or one run of two agents. Choose from a "
            'larger run, as in wb.pairwise(run["old"], run["new"], judge).'
        )
    return sides[0], sides[1]


def _names(a: Run, b: Run) -> list[str]:
    for names in ([a.agents[0], b.agents[0]], [a.name, b.name]):
        if all(names) and names[0] != names[1]:
            return [*map(str, names)]
    return ["run_a", "run_b"]


def _check_comparable(judge: Question, produced: list[Produced]) -> None:
    outputs = [made for side in produced for made in side.values() if isinstance(made, Output)]
    if any(output.files or any(map(media_in, output.messages)) for output in outputs):
        raise InputError(
            "pairwise compares text and tool calls, but these outputs hold files, such as images "
            "or speech. Score each run with the judge, and use wb.compare."
        )
    steps = {name for output in outputs for name in output.steps or ()}
    for name in judge.needs:
        if name != "transcript" and (name in (*FROM_OUTPUT, "audio") or step_name(name) in steps):
            raise InputError(
                f'"{judge.name}" asks for "{name}", but a judge of pairs gets only the two replies '
                "and the case's values. Leave it out, or score each run and use wb.compare."
            )


def _for_pairs(case: Case, judge: Question, asker: str) -> Case:
    own = {name: case.fields.get(f"{judge.name}/{name}") for name in judge.variables}
    fields = {f"{asker}/{name}": value for name, value in own.items() if value is not None}
    return replace(case, output=None, evaluators=None, fields=case.fields | fields)


class _Pairs(Agent):
    """Its output holds both replies. Nothing that a rater is shown says whose each is."""

    needs = ()
    meters_itself = True

    def __init__(self, names: list[str], produced: list[Produced], origins: list[str]) -> None:
        self.name = f"{names[1]} against {names[0]}"
        self._names, self._produced, self._origins = names, produced, origins

    def settings(self) -> Any:
        return self._origins, self._names

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        replies = []
        for name, side in zip(self._names, self._produced, strict=True):
            made = side[case.id, repeat]
            if isinstance(made, BadCase):
                raise BadCase(f'"{name}" has no reply to compare. {made}')
            replies.append([*map(_bare, made.turns())] if isinstance(made, Output) else NO_REPLY)
        # A hash is a coin that falls the same way whenever these two meet, on either side.
        keys = [digest(reply) for reply in replies]
        swapped = digest(case.id, *keys) < digest(case.id, *keys[::-1])
        first, second = replies[::-1] if swapped else replies
        text = f"First reply:\n{_as_text(first)}\n\nSecond reply:\n{_as_text(second)}"
        return Output(text, steps={PAIR: [first, second]}, measures={PLACE: 1 if swapped else 2})


def _bare(message: Message) -> Message:
    """Without ids or notes, which could tell whose it is."""
    calls = [{"name": call["name"], "args": call["args"]} for call in tool_calls_of(message)]
    return assistant_message(text_of(message), calls) | {"role": message["role"]}


def _as_text(reply: list[Message]) -> str:
    plain = len(reply) == 1 and "tool_calls" not in reply[0]
    return text_of(reply[0]) if plain else showing.turns(reply)
