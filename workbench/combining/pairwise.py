"""`wb.pairwise` and `wb.win_rates`: which of two runs gives the better replies.

A run of pairs is an ordinary run. Its agent returns both replies, in an order that hides whose
each is, and its evaluators share two verdicts a pair, one for each order.
"""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np
import pandas as pd

from workbench.agents.base import Agent, BadCase
from workbench.analysis.findings import Findings, findings
from workbench.analysis.labels import for_estimates, labels_on
from workbench.analysis.pairing import matched_cases
from workbench.analysis.reader import OK
from workbench.analysis.selection import picked_side
from workbench.combining.replaying import Produced, produced_by
from workbench.engine import EvaluateOptions
from workbench.errors import InputError, check_count
from workbench.evaluators import showing
from workbench.evaluators.attachments import attachments
from workbench.evaluators.base import FILES_IN_WORDS, FROM_OUTPUT, Attempt, Evaluator
from workbench.evaluators.code import as_evaluators
from workbench.evaluators.judge import Judge
from workbench.evaluators.prompts import prompt
from workbench.evaluators.question import Question
from workbench.evaluators.steps import step_name, step_names
from workbench.evaluators.verdict_schema import VerdictSchema
from workbench.media import kinds
from workbench.messages.media import media_in
from workbench.models.backend import Backend, Request
from workbench.records import (
    Case,
    Estimate,
    EvaluatorSpec,
    Message,
    Output,
    Score,
    assistant_message,
    digest,
    file_hash,
    text_of,
    tool_calls_of,
)
from workbench.run import Run, checked_run, evaluate
from workbench.stats.pairwise import BothOrders, both_orders, shares
from workbench.text.wording import counted, percent_range
from workbench.views.items import FIRST_FILES, PAIR, PLACE, files_of_pair

if TYPE_CHECKING:
    from workbench._typing import RunLike


class PairwiseOptions(EvaluateOptions, total=False):
    resume: bool


def pairwise(
    run_a: RunLike,
    run_b: RunLike | Question | None = None,
    judge: Question | None = None,
    *,
    name: str | None = None,
    concurrency: int = 32,
    **options: Unpack[PairwiseOptions],
) -> Run:
    """Judge two runs' replies to each case against each other.

    The judge sees each pair in both orders, and a pair on which it changes its mind is a tie.
    People who label the run see the replies in a random order, with no names.

    Args:
        run_a: A run of one agent, or one run of two agents that stands for both.
        run_b: The other run of one agent.
        judge: A `Judge`, whose prompt says what a good reply does, or a `Question` for people.
        name: The new run's name.
        concurrency: The most calls in flight.
        **options: Those of `evaluate`, such as `resume` and `max_cost`.

    Returns:
        A run of pairs, whose `win_rate` is how often `run_b` beats `run_a`, a tie counting half.
    """
    if judge is None and not isinstance(run_b, Run):
        run_b, judge = None, cast("Question", run_b)  # It is checked below.
    check_count("concurrency", concurrency, 10_000)
    sides = _two_sides(run_a, run_b)
    if not isinstance(judge, Question):
        raise InputError(
            'pairwise needs a judge, like wb.Judge("helpful", "The reply helps.", model=model), or '
            f"a wb.Question for people, but got {judge!r:.60}."
        )
    if judge.choices:
        raise InputError(f'"{judge.name}" has choices, which don\'t say which reply is better.')
    produced = [produced_by(side) for side in sides]
    _check_comparable(judge, produced)

    matched = matched_cases(sides[0].reader, sides[1].reader, [judge.describe()])
    kept = matched[(matched["baseline"] >= 0) & (matched["candidate"] >= 0) & ~matched["edited"]]
    if kept.empty:
        raise InputError("No case is the same in both runs, so no two replies can be compared.")
    seem_picked = False
    for side, own, other in zip(("baseline", "candidate"), sides, sides[::-1], strict=True):
        paired = pd.RangeIndex(own.stored.plan.cases).isin(kept[side])
        if (picked := picked_side(own.reader, paired, other.reader)) and picked.is_sure:
            raise InputError(
                "The shared cases seem picked by their scores in one run, whose replies to them "
                "had their share of luck. Run both agents afresh on those cases, and pair that."
            )
        seem_picked |= picked is not None
    names = _names(*sides)
    evaluators = _pair_evaluators(judge, names, concurrency)
    cases = [_for_pairs(sides[0].cases[id], judge, evaluators[-1].name) for id in kept["case_id"]]
    as_evaluators([judge], cases)  # A missing name is then reported as the judge's.
    pairs = _PairAgent(names, produced, [side.stored.origin for side in sides])
    if isinstance(judge, Judge):
        pairs.caveat = (
            f'win_rate is how often "{names[1]}" beats "{names[0]}", with a tie as half. A pair is '
            "a tie unless the judge is consistent in both orders. picks_first is 0.5 for a judge "
            "with no position bias. "
        )
    if seem_picked:
        pairs.caveat += (
            "These cases may have been picked by their scores in one run. If so, its replies had "
            "their share of luck, and win_rate would be off a half even for the same agent. "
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
    files = (file for output in outputs for file in output.files or ())
    if not all(map(kinds.kind_of, files)) or any(any(map(media_in, o.messages)) for o in outputs):
        raise InputError(
            f"pairwise compares text, tool calls, {kinds.JUDGED_KINDS}, but these outputs hold "
            "other files, or media within a turn. Score each run, and use wb.compare."
        )
    steps = {name for output in outputs for name in step_names(output)}
    for name in judge.needs:
        is_shown = name == "transcript" or (name in FILES_IN_WORDS and not kinds.is_by_page(name))
        if not is_shown and (name in FROM_OUTPUT or step_name(name) in steps):
            raise InputError(
                f'"{judge.name}" asks for "{name}", but a judge of pairs gets only the two replies '
                "and the case's values. Leave it out, or score each run and use wb.compare."
            )


def _for_pairs(case: Case, judge: Question, asker: str) -> Case:
    own = {name: case.fields.get(f"{judge.name}/{name}") for name in judge.variables}
    fields = {f"{asker}/{name}": value for name, value in own.items() if value is not None}
    return replace(case, output=None, evaluators=None, fields=case.fields | fields)


class _PairAgent(Agent):
    """Its output holds both replies. Nothing that a rater is shown says whose each is."""

    needs = ()
    meters_itself = True

    def __init__(self, names: list[str], produced: list[Produced], origins: list[str]) -> None:
        self.name = f"{names[1]} against {names[0]}"
        self._names, self._produced, self._origins = names, produced, origins

    def settings(self) -> Any:
        return self._origins, self._names

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        replies, files = [], []
        for name, side in zip(self._names, self._produced, strict=True):
            made = side[case.id, repeat]
            if isinstance(made, BadCase):
                raise BadCase(f'"{name}" has no reply to compare. {made}')
            replies.append(
                [*map(_anonymous, made.turns())] if isinstance(made, Output) else NO_REPLY
            )
            files.append(made.files or [] if isinstance(made, Output) else [])
        # By a hash, so that two replies always get the same order, whichever run has which.
        keys = [
            digest(reply, *map(file_hash, own)) for reply, own in zip(replies, files, strict=True)
        ]
        swapped = digest(case.id, *keys) < digest(case.id, *keys[::-1])
        order = slice(None, None, -1 if swapped else 1)
        return replace(_pair(replies[order], files[order]), measures={PLACE: 1 if swapped else 2})


def _pair(replies: Sequence[list[Message]], files: Sequence[list[str]]) -> Output:
    text = f"First reply:\n{_as_text(replies[0])}\n\nSecond reply:\n{_as_text(replies[1])}"
    if not any(files):
        return Output(text, steps={PAIR: [*replies]})
    steps = {PAIR: [*replies], FIRST_FILES: len(files[0])}
    return Output(text, files=files[0] + files[1], steps=steps)


def _anonymous(message: Message) -> Message:
    """Without ids or notes, which could tell whose it is."""
    calls = [{"name": call["name"], "args": call["args"]} for call in tool_calls_of(message)]
    return assistant_message(text_of(message), calls) | {"role": message["role"]}


def _as_text(reply: list[Message]) -> str:
    plain = len(reply) == 1 and "tool_calls" not in reply[0]
    return text_of(reply[0]) if plain else showing.turns(reply)


NO_REPLY: list[Message] = [{"role": "assistant", "content": "(No reply: the agent failed.)"}]
SCALE = {1: "The first is better", 2: "A tie", 3: "The second is better"}


def _credit(rating: Any, place: Any) -> Any:
    """What a rating on `SCALE` gives to the reply in this place: 1, 0.5 or 0."""
    return 0.5 + (rating - 2) * (place - 1.5)


def _pair_evaluators(judge: Question, names: list[str], concurrency: int) -> list[Evaluator]:
    """The three figures, and last the question that people answer too."""
    if not isinstance(judge, Judge):
        return [_Choice(judge, names)]
    choice = _JudgedChoice(judge, names, concurrency)
    return [*(_PairMetric(name, choice) for name in BothOrders._fields), choice]


def _replies(attempt: Attempt) -> list[list[Message]]:
    return (attempt.output.steps or {})[PAIR]


class _PlaceSchema(VerdictSchema):
    """The model names a place, which is read as a rating on `SCALE`."""

    def __init__(self) -> None:
        super().__init__(SCALE)
        self.verdicts = ["first", "second", "tie"]

    def read(self, found: dict[str, Any]) -> tuple[int, str]:
        verdict, reason = super().read(found)
        return {"first": 1, "tie": 2, "second": 3}[str(verdict)], reason


class _OneOrder(Judge):
    verdict_schema = _PlaceSchema()

    @cached_property
    def system(self) -> str:
        return prompt("judge_pair")

    def request(self, attempt: Attempt) -> Request:
        asked = [showing.conversation(attempt.case.messages)] if attempt.case.messages else []
        asks_clip = [*{"audio"} & {*self.needs}]
        parts = [
            part for clip in attachments(_with(attempt, []), asks_clip) for part in clip.parts()
        ]
        sides = zip(
            ("first", "second"), _replies(attempt), files_of_pair(attempt.output), strict=True
        )
        for place, reply, files in sides:
            attached = attachments(
                _with(attempt, files), [n for n in self.needs if n in kinds.FILE_VARIABLES]
            )
            said = [showing.reply(reply), *dict.fromkeys(each.placeholder for each in attached)]
            shown = "\n".join(filter(None, said))
            asked.append(f'<reply place="{place}">\n{shown}\n</reply>')
            parts += [
                p
                for each in attached
                for p in replace(each, title=f"the {place} reply's file").parts()
            ]
        asked.append(f"Criterion: {self.criterion(attempt)}")
        asked.append('The verdict is the reply that does better, "first" or "second", or "tie".')
        return self.request_for("\n\n".join(asked), attempt, parts)


def _with(attempt: Attempt, files: list[str]) -> Attempt:
    return replace(attempt, output=replace(attempt.output, files=files))


class _Choice(Question):
    """Which is better, by place and not by side, so that a label can be given blind."""

    is_summarised = False  # The replies are in a random order, so a mean of places says nothing.
    rescore_refusal = (
        "A run of pairs can't be rescored, since each of its outputs holds two replies. "
        "Rescore the runs that were paired, or call wb.pairwise with another judge."
    )

    def __init__(self, judge: Question, names: list[str]) -> None:
        self.criterion = judge.prompt
        if judge.scale:
            levels = (f"{n}: {meaning}" for n, meaning in judge.scale.items())
            self.criterion = "\n".join([judge.prompt, "Higher is better:", *levels])
        self.names = names
        asked = f"Which reply does better by this? {self.criterion}"
        super().__init__(f"{judge.name}_pair", asked, scale=SCALE)

    def describe(self) -> EvaluatorSpec:
        return super().describe() | {"sides": self.names}


@dataclass
class _SharedVerdicts:
    """One pair's verdicts, kept until each of its evaluators has had them."""

    readers: int = len(BothOrders._fields) + 1
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    found: list[Score] | Exception | None = None


class _JudgedChoice(_Choice):
    kind = "llm"
    waits = True

    def __init__(self, judge: Judge, names: list[str], concurrency: int) -> None:
        super().__init__(judge, names)
        self._judge = _OneOrder(
            self.name,
            self.criterion,
            model=judge.backend,  # type: ignore[arg-type]
            scale=SCALE,
        )
        self._judge.scale_images = judge.scale_images
        self.version = self._judge.version
        self._pairs: dict[tuple[str, int], _SharedVerdicts] = {}
        self._calling = asyncio.Semaphore(concurrency)

    def backends(self) -> list[Backend]:
        return self._judge.backends()

    def check_case(self, case: Case) -> None:
        self._judge.check_case(case)

    def describe(self) -> EvaluatorSpec:
        return super().describe() | {"model": self._judge.backend.name}

    async def score(self, attempt: Attempt) -> Score:
        shown, *swapped = await self.verdicts(attempt)
        if not swapped:
            return shown
        agrees = _credit(shown.value, 1) == _credit(swapped[0].value, 2)
        lines = [
            f"{order}: {SCALE[int(each.value or 0)].lower()}. {each.reason}"
            for order, each in [("In this order", shown), ("Swapped", swapped[0])]
        ]
        return Score(value=shown.value if agrees else 2, reason="\n".join(lines))

    async def verdicts(self, attempt: Attempt) -> list[Score]:
        """In the order shown and then swapped, or only one where no judge is needed."""
        key = attempt.case.id, attempt.repeat
        shared = self._pairs.get(key) or self._pairs.setdefault(key, _SharedVerdicts())
        async with shared.lock:
            if shared.found is None:
                try:
                    shared.found = await self._ask(attempt)
                except Exception as error:
                    shared.found = error
        shared.readers -= 1
        if not shared.readers:
            del self._pairs[key]
        if isinstance(shared.found, Exception):
            raise shared.found
        return shared.found

    async def _ask(self, attempt: Attempt) -> list[Score]:
        first, second = _replies(attempt)
        if reason := self._judge.lacks_evidence(attempt):
            return [Score(status="error", reason=reason)]
        files = files_of_pair(attempt.output)
        if first == second and files[0] == files[1]:
            return [Score(value=2, reason="Both are the same.")]
        if NO_REPLY in (first, second):
            return [Score(value=3 if first == NO_REPLY else 1, reason="The other agent failed.")]
        swapped = replace(attempt, output=_pair([second, first], files[::-1]))
        async with self._calling:
            return [await self._judge.score(attempt), await self._judge.score(swapped)]


class _PairMetric(Evaluator):
    """One of the fields of `BothOrders`, from a pair's two verdicts."""

    is_share = True

    def __init__(self, name: str, choice: _JudgedChoice) -> None:
        self.name, self.needs, self._choice = name, choice.needs, choice
        self.version = digest(name, choice.version)

    def from_case(self, case: Case, name: str) -> Any:
        return self._choice.from_case(case, name)

    async def score(self, attempt: Attempt) -> Score:
        shown, *swapped = await self._choice.verdicts(attempt)
        place = (attempt.output.measures or {})[PLACE]
        if shown.status != "ok":
            return shown
        if not swapped and self.name != "win_rate":
            return Score(status="n/a", reason="the judge was not asked")
        # The candidate's credit where it stood first, and where it stood second.
        as_shown = _credit(shown.value, place)
        as_swapped = _credit(swapped[0].value, 3 - place) if swapped else as_shown
        credits = (as_shown, as_swapped) if place == 1 else (as_swapped, as_shown)
        value = getattr(both_orders(*credits), self.name)
        if self.name != "win_rate":
            return Score(value=value)
        won = "A tie" if value == 0.5 else f'"{self._choice.names[int(value)]}" wins'
        if credits[0] != credits[1]:
            won += ", since the judge changed its mind with the order"
        return Score(value=value, reason=f"{won}.")


COLUMNS = ["rater", "kind", "n", "wins", "ties", "losses", "win_rate", "low", "high"]


def win_rates(run: RunLike) -> Findings:
    """Find who won a run of pairs, by its judge and by each person who labelled it blind.

    Args:
        run: A run from `pairwise`.

    Returns:
        One row a rater, with wins, ties, losses and the win rate's interval. A tie is half a win.
    """
    run = checked_run(run)
    specs = run.stored.plan.evaluators
    if not (specs and "sides" in (choice := specs[-1])):
        raise InputError("win_rates needs a run from wb.pairwise(run_a, run_b, judge).")
    reader, (a, b) = run.reader, choice["sides"]

    ratings: dict[tuple[str, str], dict[int, Any]] = defaultdict(dict)
    scores = reader.coded_scores
    judged = scores[(scores["evaluator"] == len(specs) - 1) & (scores["status"] == OK)]
    for score in judged.itertuples():
        ratings[choice["model"], "llm"][score.row] = score.value
    history, _, items = labels_on(run.reader)
    for label in for_estimates(run.reader, history):
        if label.evaluator == choice["name"]:
            ratings[label.rater, "human"] |= {item.row: label.label for item in items[label.item]}

    rows, said = [], []
    for (rater, kind), given in ratings.items():
        case = reader.rows["case"].loc[[*given]].to_numpy()
        won = _credit(np.array([*given.values()], float), reader.measures[PLACE].loc[[*given]])
        weight = reader.sample_weights[case]
        if kind == "human":  # Rows that hold one pair were labelled as one.
            weight = reader.weights_of_read(np.array([*given]))
            case = pd.factorize(reader.rows["item"].loc[[*given]])[0]
        found = shares(np.zeros(len(won), int), case, won, weight, 1)
        rate = Estimate(*(float(figure[0]) for figure in found))
        rows.append((rater, kind, len(won), *(int((won == n).sum()) for n in (1, 0.5, 0)), *rate))
        better = f'"{b}"' if rate.low > 0.5 else f'"{a}"' if rate.high < 0.5 else None
        verdict = f"{better} is better" if better else "neither is clearly better"
        said.append(
            f'{rater} finds that {verdict}. The win rate of "{b}" is {percent_range(*rate)}.'
        )
    nothing = "No pair has a verdict yet. Label some with wb.widgets.label(run, rater=...)."
    return findings(pd.DataFrame(rows, columns=COLUMNS), said + _bias(run) if said else [nothing])


def _bias(run: Run) -> list[str]:
    summary = run.summary().set_index("evaluator")
    if "picks_first" not in summary.index or not summary.at["picks_first", "n"]:
        return []
    first = Estimate(*summary.loc["picks_first", ["mean", "low", "high"]])
    place = "first" if first.low > 0.5 else "second" if first.high < 0.5 else None
    bias = f"It favours the {place} place" if place else "It shows no clear position bias"
    return [
        f"The judge is consistent on {summary.at['consistent', 'mean']:.0%} of the pairs that it "
        f"saw. {bias}: its share of first replies is {percent_range(*first)}."
    ]
