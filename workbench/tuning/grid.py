"""`wb.grid` and `wb.compare_all`: many agents against one baseline."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from workbench import markup
from workbench.agents.chat import chat_agent
from workbench.analysis import compare_display
from workbench.errors import InputError, choices, one_or_more
from workbench.evaluators.base import Evaluator
from workbench.evaluators.code import listed_evaluators
from workbench.models.choose import as_backend
from workbench.models.choose import model as named_model
from workbench.run import Run, StoppingOptions, checked_run, evaluate
from workbench.run_analysis import RunComparison
from workbench.secrets import public_name
from workbench.text.wording import counted

if TYPE_CHECKING:
    from workbench._typing import AgentLike, CasesLike, EvaluatorsLike, ModelLike, RunLike


class GridOptions(StoppingOptions, total=False):
    """Every keyword argument of `evaluate`."""

    name: str | None
    repeats: int
    concurrency: int
    resume: bool


class Comparisons(Mapping[str, RunComparison]):
    """By agent, its comparison with the baseline. All together, they err at most 5% of the time."""

    def __init__(self, run: Run, baseline: Run, **options: Any) -> None:
        self.run, self.baseline = run, baseline
        self._is_own = baseline.id == run.id
        names = [name for name in run.agents if not (self._is_own and name in baseline.agents)]
        if not names:
            raise InputError("The run has no agent but the baseline, so nothing can be compared.")
        self._each = {
            name: RunComparison(baseline.reader, run[name].reader, among=len(names), **options)
            for name in names
        }

    def __getitem__(self, agent: str) -> RunComparison:
        if agent not in self._each:
            raise KeyError(f"{agent!r} was not compared. {choices(str(agent), self._each)}")
        return self._each[agent]

    def __iter__(self) -> Any:
        return iter(self._each)

    def __len__(self) -> int:
        return len(self._each)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The comparisons' tables, with a first column for the `agent`."""
        tables = {name: each.table for name, each in self.items()}
        return pd.concat(tables, names=["agent"]).reset_index(0).reset_index(drop=True)

    @cached_property
    def winner(self) -> str | None:
        """The highest on the leaderboard, of those that beat the baseline and are nowhere worse."""
        better = [name for name, each in self.items() if has_won(each)]
        ranked = self.run.leaderboard()["agent"] if len(better) > 1 else better
        return next((name for name in ranked if name in better), None)

    @property
    def _title(self) -> str:
        called = self.baseline.agents[0] if self._is_own else self.baseline.name or "the baseline"
        return f"{counted(len(self), 'agent')} against {called}, corrected for their number"

    @property
    def _conclusion(self) -> str:
        if self.winner is None:
            return "None is clearly better than the baseline and nowhere worse."
        return f'"{self.winner}" leads, of those that are clearly better than the baseline.'

    @property
    def _notes(self) -> list[str]:
        """A note that holds for them all is given once."""
        counts = Counter(note for each in self.values() for note in each.notes)
        notes = (
            note if counts[note] == len(self) else f"{name}: {note}"
            for name, each in self.items()
            for note in each.notes
        )
        stop, agents = self.run.reader.stop, [*self.run.stored.plan.agents]
        dropped = [
            f"{name} was dropped once {agents[by]} was clearly ahead of it."
            for name, by in zip(agents, stop.beaten_by if stop else (), strict=False)
            if by is not None
        ]
        return [*dropped, *dict.fromkeys(notes)]

    def __repr__(self) -> str:
        lines = [f"{name}: {line}" for name, each in self.items() for line in each.sentences]
        return "\n".join([self._title, *lines, self._conclusion, *self._notes])

    def _repr_html_(self) -> str:
        heads = ["agent", "evaluator", "verdict", "baseline", "candidate"]
        heads += ["change [interval]", "cases"]
        rows = [
            [row.agent, *compare_display.cells(row, self[row.agent].undirected)]
            for row in self.table.itertuples()
        ]
        return markup.card(self._title, markup.table(heads, rows), [self._conclusion], self._notes)


def has_won(comparison: RunComparison) -> bool:
    """Whether the candidate is clearly better on an evaluator, and worse on none."""
    table = comparison.deciding
    return bool((table["verdict"] == "better").any() and not table["regressed"].any())


def compare_all(
    run: RunLike,
    baseline: RunLike | None = None,
    *,
    evaluators: str | Sequence[str] | None = None,
    lower_is_better: str | Sequence[str] = (),
) -> Comparisons:
    """Compare each agent of a run with a baseline, with verdicts corrected for their number.

    Args:
        run: A run or its name.
        baseline: The name of one of its agents, or another run. By default, its first agent.
        evaluators, lower_is_better: As for `compare`.

    Returns:
        A comparison for each agent's name, with one `table` of them all, and the `winner` or None.

    Example:
        >>> cases = [{"input": f"Question {n}"} for n in range(20)]
        >>> agents = {say: lambda input, say=say: say for say in ("No", "Maybe", "Yes")}
        >>> run = wb.evaluate(cases, agents, {"agrees": lambda output: output == "Yes"})
        >>> wb.compare_all(run).winner
        'Yes'
    """
    found = checked_run(run)
    if baseline is None or baseline in found.agents:
        side = found[str(baseline or found.agents[0])]
    else:
        side = _other_run(baseline, found.agents)
    return Comparisons(found, side, evaluators=evaluators, lower_is_better=lower_is_better)


def _other_run(baseline: RunLike, agents: Sequence[str]) -> Run:
    try:
        side = checked_run(baseline)
    except InputError as error:
        hint = choices(str(baseline), agents)
        raise InputError(f"{error} Nor is it one of the agents. {hint}") from None
    if len(side.agents) > 1:
        raise InputError(f'A baseline is one agent\'s. Choose, as in run["{side.agents[0]}"].')
    return side


def grid(
    cases: CasesLike,
    prompts: str | Sequence[str] | Mapping[str, str],
    models: ModelLike | Sequence[ModelLike] | Mapping[str, ModelLike],
    evaluators: EvaluatorsLike,
    *,
    agent: Callable[[Any, str], AgentLike] = chat_agent,
    **options: Unpack[GridOptions],
) -> Comparisons:
    """Run every prompt on every model, and compare them all with a baseline.

    Args:
        cases, evaluators: As for `evaluate`.
        prompts: A list of system prompts, or a dict that names them.
        models: A list of models or their names, or a dict that names them.
        agent: Makes an agent from a model and a prompt, as `partial(wb.tool_agent, tools=...)`.
        options: Those of `evaluate`, such as `until="clear"`. `baseline` is a cell, as in
            "short / small", or an earlier run. By default, it is the first prompt on the first
            model.

    Returns:
        What `compare_all` does. Its `run` has an agent for each cell, called "PROMPT / MODEL".

    Example:
        >>> prompts = {"plain": "Answer.", "short": "Answer in one word."}
        >>> found = wb.grid([{"input": "Hi"}], prompts, [wb.model()], wb.checks.length(max=9))
        >>> found.table["verdict"].tolist()
        ['unclear']
    """
    texts = _named(prompts, "prompts", lambda number, _: f"prompt {number}")
    chosen = _named(models, "models", lambda _, each: as_backend(each).name)
    chosen = {k: named_model(v) if isinstance(v, str | None) else v for k, v in chosen.items()}
    agents = {
        public_name(f"{prompt} / {model}"): agent(chosen[model], texts[prompt])
        for prompt in texts
        for model in chosen
    }
    # All is checked before a call is paid for.
    if not (listed := listed_evaluators(evaluators)):
        raise InputError("A grid needs an evaluator, by which its agents are compared.")
    baseline = options.pop("baseline", None)
    if baseline is not None and baseline not in [*agents]:
        baseline = _other_run(baseline, [*agents])
        if options.get("until"):
            options["baseline"] = baseline
    elif len(agents) < 2:
        raise InputError("A grid needs two prompts, two models, or an earlier run as baseline=.")
    costs = checked_costs(options.get("lower_is_better") or (), listed)
    if not options.get("until"):
        options.pop("lower_is_better", None)
    run = evaluate(cases, agents, listed, **options)
    return compare_all(run, baseline, lower_is_better=costs)


def checked_costs(given: Any, evaluators: Sequence[Evaluator]) -> list[str]:
    """The names in `lower_is_better`. Each is an evaluator's, or one of its named scores."""
    costs, names = [*one_or_more(given)], [each.name for each in evaluators]
    for cost in costs:
        if not f"{cost}.".startswith(tuple(f"{name}." for name in names)):
            raise InputError(f'No evaluator scores "{cost}". {choices(str(cost), names)}')
    return costs


def _named(given: Any, what: str, name_of: Callable[[int, Any], str]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        listed = given if isinstance(given, list | tuple) else [given]
        given = {name_of(number, each): each for number, each in enumerate(listed, 1)}
        if len(given) < len(listed):
            raise InputError(
                f'Two of the {what} have one name. Name them in a dict, such as {{"cold": ..., '
                '"warm": ...}.'
            )
    if not given:
        raise InputError(f"There are no {what}.")
    return {str(name): each for name, each in given.items()}
