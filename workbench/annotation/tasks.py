"""A random sample of a run, shared out among raters so that their items overlap."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, permutations
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from workbench.analysis.items import questions_for
from workbench.annotation import task_display
from workbench.annotation.blind_wording import BlindWording
from workbench.annotation.continuing import continued, first_run
from workbench.annotation.packets import write_packets
from workbench.annotation.queues import (
    ItemQuestions,
    Queue,
    queue_named,
    shuffled_rows,
    why_not_random,
)
from workbench.annotation.session import Session, rater_name, task_rater, task_session
from workbench.errors import InputError, choices, one_or_more
from workbench.evaluators.question import Question
from workbench.records import digest, now
from workbench.run import Run, checked_run
from workbench.store.runs import find_run
from workbench.store.tasks import (
    StoredTask,
    TaskPlan,
    last_active,
    revoke_link,
    save_task,
    stored_tasks,
)
from workbench.store.workspace import Workspace
from workbench.text.names import find_name

if TYPE_CHECKING:
    import pandas as pd

    from workbench._typing import PathLike, RunLike
    from workbench.annotation.queues import QuestionsLike
    from workbench.annotation.server import Links

_HASHED_SPEC_KEYS = {
    *("name", "version", "kind", "needs", "scale", "pass_at"),
    *("lower_is_better", "reason_is_diff", "prompt", "allow_na"),
}


def task(
    run: RunLike,
    evaluators: QuestionsLike,
    raters: Sequence[str],
    n: int | None = None,
    overlap: float | None = None,
    *,
    name: str | None = None,
) -> Task:
    """Draw items of a run at random, and share them out among raters.

    The same call gives the same task, with its progress and its links. A task with a name also
    goes on after its run is evaluated again, and takes in more raters, items or overlap.

    Args:
        run: The run to label, or its name.
        evaluators: What to ask: names, judges or `wb.Question`s. None means the run's judges.
        raters: Their names.
        n: How many items to draw. By default, all.
        overlap: How many raters see each item: 2 by default. With 1.2, or 0.2 for short, a fifth
            of the items get a second rater.
        name: What raters see as the title, and what `wb.load_task` finds it by.

    Returns:
        The task, to hand out with `.serve()` or `.packets(folder)`.

    Example:
        >>> run = wb.evaluate(wb.example("form_filling_replies")[:6], None, progress=False)
        >>> task = wb.task(run, wb.Question("polite", "It is polite."), ["asha", "ravi"], n=4)
        >>> task.progress()["assigned"].tolist()
        [4, 4]
    """
    if n is not None and not (hasattr(n, "__index__") and n > 0):
        raise InputError(f"n is {n!r}. Expected how many items to label, like n=100.")
    run = checked_run(run)
    questions = questions_for(run.stored, evaluators)
    run = first_run(run, name, questions)
    queue = queue_named("random", run, questions, blind=True)
    return _create(run, queue, raters, [*islice(_items_to_ask(queue), n)], overlap, name)


def task_on_rows(
    run: Run,
    evaluators: QuestionsLike,
    raters: Sequence[str],
    weights: Mapping[int, float],
    overlap: float | None = None,
    *,
    name: str | None = None,
) -> Task:
    """Make a task of a sample drawn elsewhere. `weights` is each row's inverse chance of that."""
    if not all(0 < weight < math.inf for weight in weights.values()):
        raise InputError("Each weight is the inverse of a chance, so it must be above 0.")
    questions = questions_for(run.stored, evaluators)
    outputs = run.stored.output_rows(weights, with_output=True)
    rows = shuffled_rows(run.stored, questions, [(o.item, o.row) for o in outputs if o.item])
    queue = Queue("", run.stored, questions, rows, "random", {i: weights[rows[i]] for i in rows})
    return _create(run, queue, raters, [*_items_to_ask(queue)], overlap, name)


def load_task(id_or_name: str | None = None) -> Task:
    """Reopen a task.

    Args:
        id_or_name: Its id, or a name, which finds the newest task with it. By default, the newest.

    Returns:
        The task, with its raters' progress.
    """
    workspace = Workspace.find()
    if found := stored_tasks(workspace, id_or_name):
        return Task(workspace, found[0])
    if not (known := {each.name or each.id for each in stored_tasks(workspace)}):
        raise InputError(f"There is no task in {workspace.folder}. Make one with wb.task(...).")
    raise InputError(f'No task is called "{id_or_name}". {choices(str(id_or_name), known)}')


def list_tasks() -> pd.DataFrame:
    """List the tasks in the workspace.

    Returns:
        One row a task, the newest first: `id name run created items raters`.
    """
    import pandas as pd

    rows = [
        (t.id, t.name, t.run, pd.Timestamp(t.at), len(t.plan["items"]), ", ".join(t.raters))
        for t in stored_tasks(Workspace.find())
    ]
    return pd.DataFrame(rows, columns=["id", "name", "run", "created", "items", "raters"])


class Task:
    """Who labels what. Raters work through `serve`, `packets` or `wb.widgets.label(task, ...)`."""

    def __init__(self, workspace: Workspace, stored: StoredTask) -> None:
        self.workspace, self.stored = workspace, stored
        self.id, self.name = stored.id, stored.name
        self.raters: list[str] = stored.raters
        self.questions = [Question.from_description(each) for each in stored.plan["questions"]]

    @cached_property
    def run(self) -> Run:
        return Run(find_run(self.workspace, self.stored.run))

    def labelling(self, rater: str) -> Session:
        """Label one rater's share from code.

        Args:
            rater: One of the task's raters.

        Returns:
            A session, as `wb.labelling` gives.
        """
        return task_session(self.run.stored, self.stored, rater)

    def progress(self) -> pd.DataFrame:
        """Count what each rater has done.

        Returns:
            One row a rater: `rater assigned done skipped left last_active`.
        """
        import pandas as pd

        active = {r.casefold(): at for r, at in last_active(self.workspace, self.id).items()}
        frame = pd.DataFrame([{"rater": r} | self.labelling(r).progress() for r in self.raters])
        return frame.assign(
            assigned=frame["total"],
            left=frame["total"] - frame["done"],
            last_active=pd.to_datetime([active.get(r.casefold()) for r in self.raters], utc=True),
        )[["rater", "assigned", "done", "skipped", "left", "last_active"]]

    def serve(
        self, host: str = "127.0.0.1", port: int | None = None, url: str | None = None
    ) -> Links:
        """Start a server in the background, and give each rater a link to their own items.

        Args:
            host: This machine's address on the raters' network.
            port: By default the one that this task had last; at first 8377, or any free one.
            url: The address that raters use, if it is another, as behind a proxy or a tunnel.

        Returns:
            The links, by rater. `.stop()` stops them.
        """
        from workbench.annotation.server import Links, start  # aiohttp is slow to import.

        return Links(self.stored, start(self.workspace, self.id, host, port, url))

    def revoke(self, rater: str) -> None:
        """Stop a rater's link at once. Their labels stay, and `serve` shows a new link for them.

        Their links to other tasks with this title stop too.

        Args:
            rater: One of the task's raters.
        """
        name = task_rater(self.stored, rater)
        for each in stored_tasks(self.workspace):
            is_namesake = each.id == self.id or each.title == self.stored.title
            if is_namesake and (known := find_name(name, each.raters)):
                revoke_link(self.workspace, each.id, known)

    def packets(self, folder: PathLike) -> dict[str, Path]:
        """Write one HTML file a rater, which works offline and hands back a file of labels.

        Args:
            folder: Where to write them.

        Returns:
            The files' paths, by rater.
        """
        return write_packets(self.run.stored, self.stored, Path(folder).expanduser())

    def __repr__(self) -> str:
        return task_display.as_text(self.stored, self.run.name or self.run.id, self.progress())

    def _repr_html_(self) -> str:
        return task_display.as_html(self.stored, self.run.name or self.run.id, self.progress())


def _items_to_ask(queue: Queue) -> Iterator[ItemQuestions]:
    """Yield the items about which something is asked, in the queue's order."""
    waiting, found = iter(queue.rows), dict[str, ItemQuestions]()
    while batch := [*islice(waiting, 500)]:
        found |= {each[0].id: each for each in queue.read(id for id in batch if id not in found)}
        yield from (found[id] for id in batch if found[id][1])


def _create(
    run: Run,
    queue: Queue,
    raters: Sequence[str],
    drawn: list[ItemQuestions],
    overlap: float | None,
    name: str | None,
) -> Task:
    names = [rater_name(each) for each in one_or_more(raters)]
    if not names or len({each.casefold() for each in names}) < len(names):
        raise InputError(
            f'The raters are {names}. Expected different names, like ["asha", "ravi"].'
        )
    if not drawn:
        raise InputError("None of these evaluators applies to any item of the run.")
    # With a mean of 1, equal chances give equal weights in tasks of any size and in the panel.
    weights = {item.id: queue.weights.get(item.id, 1.0) for item, _ in drawn}
    mean = fmean(weights.values())
    plan: TaskPlan = {
        "questions": [question.describe() for question in queue.questions],
        "items": [(item.id, item.row, weights[item.id] / mean) for item, _ in drawn],
        "asks": {
            item.id: sorted(question.name for question in questions)
            for item, questions in drawn
            if len(questions) < len(queue.questions)
        },
        "raters": _assign(len(drawn), names, _raters_per_item(overlap, len(names))),
        "note": why_not_random(run),
    }
    asked = StoredTask(_task_id(run.id, name, plan), name, run.id, now(), plan)
    stored = continued(run.stored, asked)
    save_task(run.stored.workspace, stored)
    for notice in BlindWording(run.stored.workspace, weights).notices(queue.questions):
        warnings.warn(notice, stacklevel=3)
    return Task(run.stored.workspace, stored)


def _task_id(run_id: str, name: str | None, plan: TaskPlan) -> str:
    """Hash a task. Raters' links and progress hang on the result, so it must never change."""
    questions = [
        {key: value for key, value in spec.items() if key in _HASHED_SPEC_KEYS}
        for spec in plan["questions"]
    ]
    return digest(run_id, name, {**plan, "questions": questions})[:12]


def _raters_per_item(overlap: Any, raters: int) -> float:
    if overlap is None:
        return min(2, raters)
    try:
        each = overlap + 1 if 0 <= overlap < 1 else overlap
        if 1 <= each <= raters:
            return each
    except TypeError:
        pass
    raise InputError(
        f"overlap is {overlap!r}. Expected how many raters see each item, from 1 to the {raters} "
        "that you named, or a share below 1 of the items that get a second rater."
    )


def _assign(items: int, raters: list[str], raters_per_item: float) -> dict[str, list[int]]:
    """Return each rater's items: even loads, with shared items spread over pairs and positions."""
    shares: dict[str, list[int]] = {rater: [] for rater in raters}
    times_paired: Counter[tuple[str, ...]] = Counter()
    sizes = [round((n + 1) * raters_per_item) - round(n * raters_per_item) for n in range(items)]
    for index in sorted(range(items), key=lambda index: -sizes[index]):
        team: list[str] = []
        for _ in range(sizes[index]):
            free = (rater for rater in raters if rater not in team)
            # The least loaded rater and, of those, the one who has least often met this team.
            loads = {r: (len(shares[r]), sum(times_paired[r, t] for t in team)) for r in free}
            team.append(min(loads, key=loads.__getitem__))
        times_paired.update(permutations(team, 2))
        for rater in team:
            shares[rater].append(index)
    return {rater: sorted(share) for rater, share in shares.items()}
