"""A random sample of a run, shared out among raters so that their items overlap."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, permutations
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from workbench.analysis.items import questions_for
from workbench.annotation import task_display
from workbench.annotation.queues import Asked, Queue, places, queue_named, why_not_random
from workbench.annotation.session import Session, rater_name
from workbench.errors import InputError, choices, one_or_more
from workbench.evaluators.question import Question
from workbench.records import digest, now
from workbench.run import Run, checked_run
from workbench.store.runs import among, find_run
from workbench.store.tasks import StoredTask, last_active, revoke_link, save_task, stored_tasks
from workbench.store.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

    from workbench.annotation.links import Links


def task(
    run: Run,
    evaluators: Any,
    raters: Sequence[str],
    n: int | None = None,
    overlap: float | None = None,
    *,
    name: str | None = None,
) -> Task:
    """Draw `n` items at random (all, by default), and share them out among raters.

    Args:
        evaluators: What to ask: names, judges or `wb.Question`s. None means the run's judges.
        overlap: How many raters see each item: 2 by default. With 1.2, or 0.2 for short, a fifth
            of the items get a second rater.
        name: What raters see as the title, and what `wb.load_task` finds it by.

    The same call gives the same task, with its progress and its links.
    """
    if n is not None and not (hasattr(n, "__index__") and n > 0):
        raise InputError(f"n is {n!r}. Expected how many items to label, like n=100.")
    run = checked_run(run)
    queue = queue_named("random", run, questions_for(run.stored, evaluators), blind=True)
    return _create(run, queue, raters, [*islice(_asked(queue), n)], overlap, name)


def task_on_rows(
    run: Run,
    evaluators: Any,
    raters: Sequence[str],
    weights: Mapping[int, float],
    overlap: float | None = None,
    *,
    name: str | None = None,
) -> Task:
    """A task on a sample drawn elsewhere. `weights` is each row's inverse chance of that."""
    if not all(0 < weight < math.inf for weight in weights.values()):
        raise InputError("Each weight is the inverse of a chance, so it must be above 0.")
    questions = questions_for(run.stored, evaluators)
    sampled, listed = among("row", weights)
    held = run.stored.select("item, row", "outputs", f"record IS NOT NULL AND {sampled}", listed)
    rows = places(run.stored, questions, held)
    queue = Queue("", run.stored, questions, rows, "random", {i: weights[rows[i]] for i in rows})
    return _create(run, queue, raters, [*_asked(queue)], overlap, name)


def load_task(id_or_name: str | None = None) -> Task:
    """The task with this id, or the newest with this name, or else the newest of all."""
    workspace = Workspace.find()
    if found := stored_tasks(workspace, id_or_name):
        return Task(workspace, found[0])
    if not (known := {each.name or each.id for each in stored_tasks(workspace)}):
        raise InputError(f"There is no task in {workspace.folder}. Make one with wb.task(...).")
    raise InputError(f'No task is called "{id_or_name}". {choices(str(id_or_name), known)}')


def list_tasks() -> pd.DataFrame:
    """The tasks in the workspace, the newest first."""
    import pandas as pd

    rows = [
        (t.id, t.name, t.run, pd.Timestamp(t.at), len(t.plan["items"]), ", ".join(t.plan["raters"]))
        for t in stored_tasks(Workspace.find())
    ]
    return pd.DataFrame(rows, columns=["id", "name", "run", "created", "items", "raters"])


class Task:
    """Who labels what. Raters work through `serve`, `packets` or `wb.widgets.label(task, ...)`."""

    def __init__(self, workspace: Workspace, stored: StoredTask) -> None:
        self.workspace, self.stored = workspace, stored
        self.id, self.name = stored.id, stored.name
        self.raters: list[str] = list(stored.plan["raters"])
        self.questions = [Question.from_description(each) for each in stored.plan["questions"]]

    @cached_property
    def run(self) -> Run:
        return Run(find_run(self.workspace, self.stored.run))

    def labelling(self, rater: str) -> Session:
        """One rater's share, to label from code."""
        plan, rater = self.stored.plan, self._known(rater)
        own = [plan["items"][place] for place in plan["raters"][rater]]
        rows = {item: row for item, row, _ in own}
        weights = {item: weight for item, _, weight in own}
        picked: Any = "chosen" if plan["note"] else "random"
        return Session(
            Queue(self.id, self.run.stored, self.questions, rows, picked, weights, plan["asks"]),
            rater,
        )

    def progress(self) -> pd.DataFrame:
        """One row a rater: `rater assigned done skipped left last_active`."""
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

        `host` is this machine's address on the raters' network. `url` is the address that raters
        use, if it is another, as behind a proxy or a tunnel.
        """
        from workbench.annotation.links import Links
        from workbench.annotation.server import start

        return Links(self, start(self.workspace, host, port, url))

    def revoke(self, rater: str) -> None:
        """Stop a rater's link at once. Their labels stay, and `serve` shows a new link for them."""
        revoke_link(self.workspace, self.id, self._known(rater))

    def packets(self, folder: str | os.PathLike[str]) -> dict[str, Path]:
        """Write one HTML file a rater, which works offline and hands back a file of labels."""
        from workbench.annotation.packets import write_packets

        return write_packets(self, Path(folder).expanduser())

    def _known(self, rater: str) -> str:
        name = rater_name(rater)
        for known in self.raters:
            if known.casefold() == name.casefold():
                return known
        raise InputError(f'"{name}" is not a rater of this task. {choices(name, self.raters)}')

    def __repr__(self) -> str:
        return task_display.as_text(self)

    def _repr_html_(self) -> str:
        return task_display.as_html(self)


def _asked(queue: Queue) -> Iterator[Asked]:
    """The places at which something is asked, in their order."""
    waiting, found = iter(queue.rows), dict[str, Asked]()
    while batch := [*islice(waiting, 500)]:
        found |= {each[0].id: each for each in queue.read(id for id in batch if id not in found)}
        yield from (found[id] for id in batch if found[id][1])


def _create(
    run: Run,
    queue: Queue,
    raters: Sequence[str],
    drawn: list[Asked],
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
    plan = {
        "questions": [question.describe() for question in queue.questions],
        "items": [(item.id, item.row, weights[item.id] / mean) for item, _ in drawn],
        "asks": {
            item.id: sorted(question.name for question in questions)
            for item, questions in drawn
            if len(questions) < len(queue.questions)
        },
        "raters": _shares(len(drawn), names, _raters_an_item(overlap, len(names))),
        "note": why_not_random(run),
    }
    stored = StoredTask(digest(run.id, name, plan)[:12], name, run.id, now(), plan)
    save_task(run.stored.workspace, stored)
    return Task(run.stored.workspace, stored)


def _raters_an_item(overlap: Any, raters: int) -> float:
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


def _shares(items: int, raters: list[str], raters_an_item: float) -> dict[str, list[int]]:
    """Even loads, with the shared items spread over all pairs and all through the order."""
    shares: dict[str, list[int]] = {rater: [] for rater in raters}
    met: Counter[tuple[str, ...]] = Counter()
    sizes = [round((n + 1) * raters_an_item) - round(n * raters_an_item) for n in range(items)]
    for place in sorted(range(items), key=lambda place: -sizes[place]):
        team: list[str] = []
        for _ in range(sizes[place]):
            free = (rater for rater in raters if rater not in team)
            team.append(min(free, key=lambda r: (len(shares[r]), sum(met[r, t] for t in team))))
        met.update(permutations(team, 2))
        for rater in team:
            shares[rater].append(place)
    return {rater: sorted(share) for rater, share in shares.items()}
