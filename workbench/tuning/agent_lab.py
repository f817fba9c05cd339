"""`wb.AgentLab`: versions of one agent's prompt, each held against the best so far."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, reduce
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from workbench import markup
from workbench.agents.chat import ChatAgent
from workbench.agents.code import as_agent
from workbench.alignment.judge_lab import Half
from workbench.alignment.judge_runs import Background, check_workspace
from workbench.analysis import display
from workbench.analysis.compare_display import table_cells
from workbench.analysis.correcting import BY_LABELS
from workbench.analysis.gates.limits import Limits
from workbench.analysis.order import Shuffle
from workbench.analysis.stopping import referee_for
from workbench.engine import Budget, Evaluation, NewRun, RunOptions, check_options
from workbench.errors import InputError, check_count, choices
from workbench.evaluators.code import as_evaluators
from workbench.records import digest
from workbench.run import Run, chosen_work
from workbench.run_analysis import RunComparison
from workbench.secrets import public_name
from workbench.store.changes import marks
from workbench.store.runs import case_row
from workbench.store.workspace import Workspace
from workbench.tables.cases import load_cases
from workbench.tuning.grid import checked_costs, has_won
from workbench.tuning.history import SEALED, History, Version, halves_of
from workbench.tuning.loading import load_agent

if TYPE_CHECKING:
    from workbench._typing import AgentLike, CasesLike, EvaluatorsLike

HALF_NAMES: dict[Half, str] = {"tune": "tuning", "sealed": "sealed"}


class LabOptions(RunOptions, total=False):
    """The keyword arguments of `AgentLab`."""

    name: str
    prompt: str | None
    repeats: int
    lower_is_better: str | Sequence[str]


class AgentLab:
    """Edit an agent's prompt, and see whether that made it better.

    The cases of the `tune` half can be read. The `sealed` half gives figures and nothing else, and
    it alone decides which version is the `best`.

    Args:
        cases, evaluators, repeats: As for `evaluate`.
        agent: A `chat_agent` or a `tool_agent`. Or a function that makes an agent from a prompt.
        name: A lab of the same name and evaluators, on mostly the same cases, goes on with this
            one's history.
        prompt: The prompt to start from. Such a function needs one.
        lower_is_better: As for `compare`.
        options: Those of `evaluate`. `max_calls` and `max_cost` hold for each call of `run`.

    Example:
        >>> cases = [{"input": f"Question {n}"} for n in range(40)]
        >>> def make(prompt):
        ...     return lambda input: prompt
        >>> agrees = {"agrees": lambda output: output == "Yes"}
        >>> lab = wb.AgentLab(cases, make, agrees, prompt="No", progress=False)
        >>> lab.run("Yes").best.prompt
        'Yes'
    """

    def __init__(
        self,
        cases: CasesLike,
        agent: ChatAgent | Callable[[str], AgentLike],
        evaluators: EvaluatorsLike,
        *,
        name: str = "agent",
        prompt: str | None = None,
        repeats: int = 1,
        lower_is_better: str | Sequence[str] = (),
        **options: Unpack[RunOptions],
    ) -> None:
        if isinstance(agent, ChatAgent):
            prompt = agent.system if prompt is None else prompt
            agent = agent.edit
        elif prompt is None or not callable(agent):
            raise InputError(
                "The lab must know where the prompt goes. Pass a wb.chat_agent or a wb.tool_agent, "
                'or else a function that makes your agent from a prompt, with prompt="...".'
            )
        if not (isinstance(name, str) and name.strip()):
            raise InputError(f"name is {name!r}. Expected text.")
        check_count("repeats", repeats, 10_000)
        self.name, self._make, self._repeats = public_name(name), agent, repeats
        self._options, self._checked = options, check_options(options)
        self._workspace = Workspace.find()
        if not (listed := list(load_cases(cases))):
            raise InputError("There are no cases to evaluate.")
        self._evaluators = as_evaluators(evaluators, listed)
        if not self._evaluators:
            raise InputError("A lab needs an evaluator, by which its versions are compared.")
        self._costs = checked_costs(lower_is_better, self._evaluators)
        self._cases = halves_of(listed, self._checked.cluster)
        self.sizes = {half: len(own) for half, own in self._cases.items()}
        """How many cases each half has."""
        self._rows = {
            half: [case_row(case, self._workspace) for case in own]
            for half, own in self._cases.items()
        }
        self._setup = digest(
            [(each.name, each.version) for each in self._evaluators],
            repeats,
            self._checked.cluster,
        )
        self._agents: dict[str, AgentLike] = {}
        self._first_prompt = self.prompt = prompt
        """The prompt that `run` takes by default."""
        self.trial: AgentTrial | None = None
        """The latest trial."""
        self.current: Version | None = None
        """The version that was last run or used."""
        self.refresh()
        self.current = self.history.find(self._made(prompt)[1]) or self.best

    def refresh(self) -> None:
        """Read the history again."""
        self._check_idle()
        self.history = History(self._workspace, self.name, self._setup, self._rows)
        # Keyed by the latest label too, since people outrank the evaluators.
        self._comparisons = cache(lambda mark, *sides: self._comparison(*sides))
        self._summaries = cache(lambda mark, run: run.summary())
        self.current = (self.current and self.history.find(self.current.version)) or self.best

    def run(self, prompt: str | None = None) -> AgentLab:
        """Hold a prompt against the best version so far.

        The tuning half runs until the answer is clear. Then the sealed half runs whole, unless the
        prompt is clearly worse. Run the same prompt again to do the rest.

        Args:
            prompt: By default, the current one.

        Returns:
            The lab, which shows the result.
        """
        self._new_trial(prompt).run()
        return self

    def start(self, prompt: str | None = None) -> AgentTrial:
        """Do as `run` does, in the background.

        Args:
            prompt: By default, the current one.

        Returns:
            The trial, with `stage`, `done`, `total`, `running`, `error` and `stop()`.
        """
        trial = self._new_trial(prompt)
        trial.start()
        return trial

    def version(self, number: int | None = None) -> Version:
        """Find a version.

        Args:
            number: By default, that of the current one.

        Returns:
            Its `number` and `prompt`.
        """
        known = {each.number: each for each in self.history.versions}
        if not self.current:
            raise InputError("The lab has no version yet. Run it first.")
        if number is not None and number not in known:
            raise InputError(f"There is no version {number!r}. The lab has {[*known]}.")
        return self.current if number is None else known[number]

    def use(self, number: int) -> None:
        """Go back to a version, whose prompt becomes the current one.

        Args:
            number: As in `versions`.
        """
        self._check_idle()
        self.current = self.version(number)
        self.prompt = self.current.prompt

    @property
    def best(self) -> Version | None:
        """The last version to beat the best before it on the sealed half. Or else the first."""
        return self._best_of(self.history.versions)

    def rival(self, number: int | None = None) -> Version | None:
        """Find the version that one had to beat.

        Args:
            number: By default, that of the current one.

        Returns:
            The best of those before it, or None for the first.
        """
        versions = self.history.versions
        return self._best_of(versions[: versions.index(self.version(number))])

    @property
    def rivals(self) -> dict[int, int | None]:
        """For each version's number, that of its `rival`."""
        versions = self.history.versions
        bests = [best.number for best in accumulate(versions[:-1], self._winner)]
        return {each.number: best for each, best in zip(versions, [None, *bests], strict=False)}

    def agent(self, number: int | None = None) -> AgentLike:
        """Make a version's agent. One that ran on another model comes as from `load_agent`.

        Args:
            number: By default, that of the `best`.

        Returns:
            The agent.
        """
        version = self.best if number is None and self.best else self.version(number)
        if self.is_own(version):
            return self._made(version.prompt)[0]
        return load_agent(version.runs["tune"])

    def is_own(self, version: Version) -> bool:
        """Tell whether a version's prompt, on this lab's agent, is that same version.

        Args:
            version: From `version`.

        Returns:
            False if the model, the tools or the code have changed since.
        """
        return self._made(version.prompt)[1] == version.version

    def results(self, number: int | None = None) -> Run:
        """Get a version's outputs and scores on the tuning half.

        Args:
            number: By default, that of the current one.

        Returns:
            The run, which `load_run` and `load_agent` know as "NAME vNUMBER".
        """
        return self.version(number).runs["tune"]

    def compare(self, number: int | None = None, against: int | None = None) -> RunComparison:
        """Compare two versions on the tuning half.

        Args:
            number: By default, that of the current one.
            against: By default, that of its `rival`.

        Returns:
            What `wb.compare` does. Its `changed` has the cases that were mended and broken.
        """
        old = self.version(against) if against else self.rival(number)
        if not old:
            raise InputError("This is the first version. Run another prompt, or pass against=.")
        return self._compared(old.runs["tune"], self.results(number), 0)

    def figures(
        self, half: Half, number: int | None = None, against: int | None = None
    ) -> pd.DataFrame:
        """Give a version's figures on one half, and their change.

        Args:
            half: "tune" or "sealed".
            number: By default, that of the current one.
            against: By default, that of its `rival`.

        Returns:
            A row an evaluator: its `figure` from `low` to `high` on `n` scores, the `verdict`, the
            `change`, and how many cases were `mended` and `broke`. It is empty until the half has
            run, which for the sealed half means whole.
        """
        if half not in self.sizes:
            raise InputError(f'There is no half "{half}". {choices(str(half), self.sizes)}')
        new, rows = self.version(number), []
        old = self.version(against) if against else self.rival(number)
        found = self._change(half, old, new) if old else None
        changes = {row.evaluator: row for row in found.table.itertuples()} if found else {}
        mark, amounts = marks(self._workspace).labels, found.amounts if found else []
        shown = (
            self._summaries(mark, new.runs[half]).itertuples() if _has_figures(new, half) else ()
        )
        for row in shown:
            figure, low, high = display.bar(row) or (row.mean, row.low, row.high)
            cells = {"evaluator": row.evaluator, "n": row.n, "is_rate": bool(display.bar(row))}
            cells |= {"figure": figure, "low": low, "high": high}
            cells |= {"result": display.result_text(row), "note": display.other_outcomes_text(row)}
            rows.append(cells | _change_cells(changes.get(row.evaluator), amounts))
        return pd.DataFrame(rows, columns=_COLUMNS)

    @property
    def versions(self) -> pd.DataFrame:
        """The history: each version's `figures` on each half, against its `rival`."""
        rows = [
            {"number": number, "half": half, **row, "prompt": self.version(number).prompt}
            for number, rival in self.rivals.items()
            for half in self.sizes
            for row in self.figures(half, number, rival).to_dict("records")
        ]
        return pd.DataFrame(rows, columns=["number", "half", *_COLUMNS, "prompt"])

    @property
    def conclusion(self) -> str:
        """Where the current version stands, in words."""
        if not (new := self.current) or not (best := self.best):
            return "Nothing has been run yet."
        old, name = self.rival(), f"v{new.number}"
        try:
            if old and (fell := _worse(self.compare())):
                return f"{name} is worse than v{old.number} on the tuning half: {fell}."
        except InputError as error:
            return f"{name} can't be compared with the best before it. {error}"
        if new.outdated:
            return f"The cases have changed since {name} ran. Run it again to do only those."
        if not new.is_tested:
            return f"{name} stopped before its end. Run it again to go on."
        if not (old and (found := self._change("sealed", old, new))):
            return f"v{best.number} is the version to beat."
        if has_won(found) and self._is_doubted(found, old, new):
            return (
                f"{name} scores better than v{old.number} on the sealed half, but with people's "
                f"labels it is not clearly better on the tuning half. The best is v{best.number}."
            )
        fell = _worse(found)
        said = "worse" if fell else "better" if has_won(found) else "not clearly better"
        where = f"on the sealed half{fell and ': '}{fell}"
        return f"{name} is {said} than v{old.number} {where}. The best is v{best.number}."

    def __repr__(self) -> str:
        lines = self._lines()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n".join([*table, self.conclusion])

    def _repr_html_(self) -> str:
        heads = ["version", "half", "evaluator", "result", "against the best before it", "", ""]
        table = markup.table(heads, self._lines())
        return markup.card(f"Agent lab: {self.name}", table, [self.conclusion], [])

    def _lines(self) -> list[list[str]]:
        rows = self.versions.itertuples()
        return [
            [f"v{r.number}", HALF_NAMES[r.half], r.evaluator, r.result, r.verdict, r.change, r.note]
            for r in rows
        ]

    def _made(self, prompt: str) -> tuple[AgentLike, str]:
        """The agent with this prompt, and its hash, which changes if a helper of it is edited."""
        if not isinstance(prompt, str):
            raise InputError(f"The prompt is a {type(prompt).__name__}. Expected text.")
        if prompt not in self._agents:
            self._agents[prompt] = self._make(prompt)
        agent = self._agents[prompt]
        return agent, digest(prompt, as_agent(agent).settings())

    def _best_of(self, versions: Sequence[Version]) -> Version | None:
        return reduce(self._winner, versions) if versions else None

    def _winner(self, best: Version, new: Version) -> Version:
        if not best.is_tested:
            return new if new.is_tested else best
        found = self._change("sealed", best, new)
        is_won = found and has_won(found) and not self._is_doubted(found, best, new)
        return new if is_won and not _worse(self._change("tune", best, new)) else best

    def _is_doubted(self, sealed: RunComparison, old: Version, new: Version) -> bool:
        """Whether each sealed gain is an evaluator's alone, and tuning labels don't bear it out."""
        mark, gains = marks(self._workspace).labels, sealed.deciding.query("verdict == 'better'")
        summaries = pd.concat([self._summaries(mark, each.runs["tune"]) for each in (old, new)])
        if "corrected" not in summaries or (gains["basis"] == BY_LABELS).any():
            return False
        doubted = {*summaries.dropna(subset="corrected")["evaluator"]}
        if tuning := self._change("tune", old, new):
            doubted -= {*tuning.table.query("verdict == 'better'")["evaluator"]}
        return {*gains["evaluator"]} <= doubted

    def _change(self, half: Half, old: Version, new: Version) -> RunComparison | None:
        if old is new or not (_has_figures(old, half) and _has_figures(new, half)):
            return None
        test = max(old.test, new.test) if half == "sealed" else 0
        try:
            return self._compared(old.runs[half], new.runs[half], test)
        except InputError:  # `conclusion` gives the reason.
            return None

    def _compared(self, old: Run, new: Run, test: int) -> RunComparison:
        return self._comparisons(marks(self._workspace).labels, old, new, test)

    def _comparison(self, old: Run, new: Run, test: int) -> RunComparison:
        """The sealed half's kth test is at 5% / (1 + ... + k).

        A false "better" takes half of that, and the halves add up to 5% however many follow.
        """
        among = max(1, test * (test + 1) // 2)
        return RunComparison(old.reader, new.reader, lower_is_better=self._costs, among=among)

    def _check_idle(self) -> None:
        if self.trial and self.trial.running:
            raise InputError("A trial is still running. Wait for it, or stop it.")

    def _new_trial(self, prompt: str | None) -> AgentTrial:
        check_workspace(self._workspace)
        self._check_idle()
        prompt = self.prompt if prompt is None else prompt
        self._made(prompt)
        if History(self._workspace, self.name, self._setup, self._rows).state != self.history.state:
            self.refresh()
        self.prompt, budget = prompt, Budget(self._checked.max_calls, self._checked.max_cost)
        self.trial = AgentTrial(lambda trial: self._try(prompt, trial), budget)
        return self.trial

    def _try(self, prompt: str, trial: AgentTrial) -> None:
        if not self.history.versions and prompt != self._first_prompt:
            self._try(self._first_prompt, trial)
        hash, rival = self._made(prompt)[1], self.best
        if rival and rival.version != hash and any(map(rival.has_work, self.sizes)):
            self._complete(rival, trial)
        new = self.history.find(hash) or self.history.new(prompt, hash)
        tune = new.runs.get("tune")
        is_settled = tune and (tune.finished or tune.stopped == "clear")
        if rival is new or is_settled:
            rival = None
        try:
            self._do(new, "tune", trial, rival)
        finally:
            self.current = self.history.find(hash) or self.current
        if not (rival and _worse(self._change("tune", rival, new))):
            self._do(new, "sealed", trial)

    def _complete(self, version: Version, trial: AgentTrial) -> None:
        """A version must be whole before another can stop early against it."""
        if self.is_own(version):
            for half in self.sizes:
                self._do(version, half, trial)

    def _do(
        self, version: Version, half: Half, trial: AgentTrial, rival: Version | None = None
    ) -> None:
        """Do what a half lacks. With a rival, do so until it is clear which is the better."""
        if trial.out_of_budget or not version.has_work(half):
            return
        earlier = version.runs.get(half)
        reused, earlier = (earlier, None) if half in version.outdated else (None, earlier)
        agent = {f"v{version.number}": self._made(version.prompt)[0]}
        name = earlier.id if earlier else self.history.run_name(version, half)
        work = NewRun(
            self._cases[half], agent, self._evaluators, name, self._repeats, bool(earlier)
        )
        fresh = replace(work, order=Shuffle())
        how: dict[str, Any] = {"purpose": SEALED if half == "sealed" else None}
        how["budget"] = trial.budget
        ways = [fresh]
        if reused:  # It is refused if the cases that remain were picked by their scores.
            ways += [replace(fresh, reuse=chosen_work(work, {"reuse": reused})[0].reuse)]
        if rival:  # It may be no baseline, as when it mostly crashed.
            limits = Limits.of(baseline=rival.runs["tune"], lower_is_better=self._costs)
            ways += [replace(ways[-1], referee=referee_for(agent, limits))]
        evaluation = None
        for way in ways[:0:-1]:
            with suppress(InputError):
                evaluation = evaluation or Evaluation(way, self._options, **how)
        evaluation = evaluation or Evaluation(fresh, self._options, **how)
        if not earlier:
            self.history.record(version, half, evaluation.stored)
        try:
            trial.carry_out(evaluation, f"v{version.number}, {HALF_NAMES[half]} half")
        finally:
            self.history.update(version, half, evaluation.stored)
            self.current = self.current or version


class AgentTrial(Background):
    """The runs that one prompt needs, on one budget. `done` and `total` are the `stage`'s."""

    def __init__(self, steps: Callable[[AgentTrial], None], budget: Budget) -> None:
        super().__init__(1)
        self._steps, self.budget = steps, budget
        self.stage, self.out_of_budget, self._share = "Starting", False, 0.0

    def run(self) -> None:
        """Run to the end on this thread, with progress bars."""
        self._steps(self)

    def carry_out(self, evaluation: Evaluation, stage: str) -> None:
        self.stage, self.total, self._share = stage, evaluation.stored.plan.rows, 0.0
        evaluation.run(self._note if self.running else None)
        self.out_of_budget = evaluation.out_of_budget

    @property
    def done(self) -> int:
        return round(self._share * self.total)

    def _note(self, share: float) -> None:
        self._share = share
        self._raise_if_stopped()

    def _work(self) -> None:
        self._steps(self)


_COLUMNS = [
    *("evaluator", "n", "figure", "low", "high", "verdict", "change", "mended", "broke"),
    *("is_rate", "result", "note"),
]


def _has_figures(version: Version, half: Half) -> bool:
    return version.is_tested if half == "sealed" else "tune" in version.runs


def _worse(comparison: RunComparison | None) -> str:
    """The names of the evaluators on which the candidate is clearly worse."""
    rows = comparison.deciding.itertuples() if comparison else ()
    return ", ".join(row.evaluator for row in rows if row.verdict == "worse")


def _change_cells(row: Any, amounts: list[str]) -> dict[str, Any]:
    if row is None:
        return {"verdict": "", "change": ""}
    mended, broke = (row.down, row.up) if row.lower_is_better else (row.up, row.down)
    verdict, _, _, change, _ = table_cells(row, amounts)
    if row.evaluator in amounts:
        mended = broke = None
    return {"verdict": verdict, "change": change, "mended": mended, "broke": broke}
