"""`wb.notes`: a run's notes as failure modes, which people edit and turn into judges."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Unpack

import pandas as pd

from workbench import markup
from workbench.alignment.load_judge import load_judge
from workbench.analysis.items import items_at
from workbench.annotation.notes import NOTE
from workbench.annotation.opening import labelling
from workbench.annotation.session import Session
from workbench.annotation.tasks import Task, task
from workbench.engine import RunOptions, check_options
from workbench.errors import InputError, check_count, choices, one_or_more
from workbench.evaluators.judge import Judge
from workbench.markup import tag
from workbench.models.choose import as_backend
from workbench.monitoring import mode_judges
from workbench.monitoring.grouping import MAX_MODES, MAX_NAME_LENGTH, NO_REASON, OTHER, Grouper
from workbench.monitoring.mode_figures import ModeState, Saturation
from workbench.monitoring.noted import Sources
from workbench.records import digest, now
from workbench.run import Run, checked_run
from workbench.store.labels import append_labels, read_labels
from workbench.store.modes import Naming, read_modes, revision, save_modes
from workbench.store.versions import judge_versions, save_versions, versions
from workbench.text.names import find_name
from workbench.text.wording import counted, one_line, percent_range
from workbench.text.words import single_spaced

if TYPE_CHECKING:
    from workbench._typing import ModelLike, RunLike

MAX_FAULT_LENGTH = 400
ModeLike = int | str
"""A mode's number in `table`, or its name."""
NotesLike = int | str | Iterable[int | str]
"""One or several: a note's number in `all`, its text, or the id of a case for all its notes."""


def notes(
    run: RunLike,
    *,
    model: ModelLike = None,
    evaluators: str | Sequence[str] | None = None,
    max_modes: int = MAX_MODES,
    by: str | Sequence[str] | None = None,
    **options: Unpack[RunOptions],
) -> Notes:
    """Group people's notes and judges' reasons on a run into failure modes.

    Args:
        run: The run, or its name.
        model: Groups the notes, at a call each, and runs the judges made from modes. By default,
            the one in `WORKBENCH_MODEL`. With none, or a local one, a small embedding model groups
            them if the `local` extra is installed, and else their words do.
        evaluators: Whose reasons for a fail count as notes. By default, the run's judges'.
        max_modes: The most to make. What is left is "Other". People may make more.
        by: The fields in which modes may gather. By default, all that have a few short values.
        **options: Those of `evaluate`, for the model's calls.

    Returns:
        The modes in `.table` and the notes in `.all`. It follows the workspace as notes arrive.

    Example:
        >>> run = wb.evaluate(wb.example("form_filling_replies")[:6], None, progress=False)
        >>> notes = wb.notes(run, model="local-judge")
        >>> reader = notes.reading("asha")
        >>> for text in ["Asks two things at once", "fine", "Asks two things at once"]:
        ...     reader.note(text)
        >>> notes.table["count"].tolist()
        [2]
    """
    run = checked_run(run)
    check_count("max_modes", max_modes, 50)
    check_options(options)
    rated = [*run.reader.evaluator_names[run.reader.gives_verdicts]]
    judges = [spec["name"] for spec in run.stored.plan.evaluators if spec["kind"] == "llm"]
    wanted = [n for n in judges if n in rated] if evaluators is None else one_or_more(evaluators)
    for name in wanted:
        if name not in rated:
            hint = choices(str(name), rated)
            raise InputError(f'The run has no pass/fail evaluator "{name}". {hint}')
    chat = as_backend(model) if model is not None or os.environ.get("WORKBENCH_MODEL") else None
    return Notes(run, Sources(run, wanted), Grouper(run, max_modes, chat, options), model, by)


class Notes:
    """A run's notes and their failure modes, as `wb.notes` returns them.

    Each edit is stored at once. It fixes the notes of the modes that it touches, which no later
    grouping moves.
    """

    question = NOTE
    """What a note answers, for `wb.add_labels`: a pass is "fine", and a fail's reason the note."""

    def __init__(
        self,
        run: Run,
        sources: Sources,
        grouper: Grouper,
        model: ModelLike = None,
        by: str | Sequence[str] | None = None,
    ) -> None:
        self.run, self._sources, self._grouper = run, sources, grouper
        self._model, self._by, self._workspace = model, by, run.stored.workspace
        self._lock = threading.RLock()  # A panel groups on a thread of its own.
        self._state: ModeState | None = None
        self.on_edit: Callable[[], None] = lambda: None
        """Called after each edit, so that a panel can follow."""

    def state(self) -> ModeState:
        """Group again if a label or an edit has been stored since the last time.

        Returns:
            All that the frames and the panel are made from.
        """
        with self._lock:
            current = revision(self._workspace)
            if self._state is None or self._state.revision != current:
                noted, (names, placed) = self._sources.read(), read_modes(self._workspace)
                fixed = pd.Series([placed.get(key) for key in noted.notes["key"]], dtype=object)
                found = self._grouper.group(noted.notes.assign(mode=fixed), names)
                frame = noted.notes.assign(fixed=fixed, **found.notes)
                self._state = ModeState(
                    self._sources, self._by, current, noted, frame, found.modes, names
                )
            return self._state

    @property
    def table(self) -> pd.DataFrame:
        """One row a mode, the largest first: `mode count rate low high gathers example judge`."""
        return self.state().table.reset_index(drop=True)

    @property
    def all(self) -> pd.DataFrame:
        """One row a note: `mode case_id by note split`."""
        state = self.state()
        found = state.notes.assign(
            mode=[state.modes[id].name for id in state.notes["mode"]],
            split=["sealed" if each else "tune" for each in state.notes["sealed"]],
        )
        return found[["mode", "case_id", "by", "note", "split"]]

    @property
    def hotspots(self) -> pd.DataFrame:
        """Each field's value in which a mode is clearly commoner than elsewhere."""
        return self.state().hotspots.copy()

    @property
    def saturation(self) -> Saturation:
        """Whether new notes have stopped turning up new kinds."""
        return self.state().saturation

    def reading(self, rater: str, queue: str = "random") -> Session:
        """Take notes from code, just as `wb.widgets.notes` does.

        Args:
            rater: The name of the person who reads.
            queue: "random", which gives rates; or "suspicious", with what looks wrong first.

        Returns:
            A session that goes on where the rater stopped: read `.item`, then call `.note(...)`.
        """
        return labelling(self.run, rater, NOTE, queue=queue)

    def task(
        self, raters: Sequence[str], n: int | None = None, overlap: float = 1, name: str = "Notes"
    ) -> Task:
        """Share out a random sample for people to note, by link or by packet.

        Args:
            raters: Their names.
            n: How many conversations to draw. By default, all.
            overlap: How many raters read each.
            name: What raters see as the title.

        Returns:
            The task, to hand out with `.serve()` or `.packets(folder)`.
        """
        return task(self.run, NOTE, raters, n, overlap, name=name)

    def examples(self, mode: ModeLike, n: int = 5) -> pd.DataFrame:
        """Show a mode's most typical conversations. Sealed ones are shown only if all are.

        Args:
            mode: Its name, or its number in `table`.
            n: How many.

        Returns:
            One row a conversation: `case_id input output note`.
        """
        state = self.state()
        own = state.members(self._id(state, mode))
        own = (own if own["sealed"].all() else own[~own["sealed"]]).drop_duplicates("row").head(n)
        items = items_at(self.run.stored, own["row"])
        said = [(each.case.id, each.case.input, each.output.text) for each in items]
        return pd.DataFrame(said, columns=["case_id", "input", "output"]).assign(
            note=[*own["note"]]
        )

    def rename(self, mode: ModeLike, name: str, fault: str = "") -> None:
        """Name a mode.

        Args:
            mode: Its name, or its number in `table`.
            name: Its new name.
            fault: One sentence on what goes wrong, which its judge is told to look for.
        """
        state = self.state()
        id = self._id(state, mode, "renamed")
        self._save(state, {id: self._typed(state, name, fault, [id])}, {})

    def merge(self, *modes: ModeLike, name: str | None = None) -> None:
        """Make several modes one.

        Args:
            *modes: Their names, or their numbers in `table`.
            name: What to call it. By default, as the first.
        """
        state = self.state()
        ids = [*dict.fromkeys(self._id(state, mode, "merged") for mode in modes)]
        if len(ids) < 2:
            raise InputError("Expected two or more different modes, as in merge(0, 3).")
        naming = state.naming(ids[0]) if name is None else self._typed(state, name, "", ids)
        judge = next(filter(None, (state.naming(id).judge for id in ids)), None)
        moved = dict.fromkeys(state.notes.index[state.notes["mode"].isin(ids)], ids[0])
        self._save(state, {ids[0]: naming._replace(judge=judge)}, moved)

    def split(self, mode: ModeLike, notes: NotesLike, name: str | None = None) -> None:
        """Take some of a mode's notes into a new mode.

        Args:
            mode: Its name, or its number in `table`. It may be "Other".
            notes: Their numbers in `all`, their texts, or their cases' ids.
            name: What to call the new mode. By default, as its most typical note.
        """
        state = self.state()
        id = self._id(state, mode)
        chosen = _chosen(state.members(id), notes, f'"{state.modes[id].name}"')
        new = digest(now(), [*state.notes["key"][chosen]])
        naming = Naming() if name is None else self._typed(state, name, "", [])
        self._save(state, {new: naming}, dict.fromkeys(chosen, new))

    def move(self, notes: NotesLike, to: ModeLike) -> None:
        """Move notes to another mode.

        Args:
            notes: Their numbers in `all`, their texts, or their cases' ids.
            to: The mode's name, or its number in `table`. It may be "Other".
        """
        state = self.state()
        id = OTHER if to == OTHER else self._id(state, to)
        self._save(state, {}, dict.fromkeys(_chosen(state.notes, notes, "The run"), id))

    def judge(self, mode: ModeLike, name: str | None = None, *, model: ModelLike = None) -> Judge:
        """Make a judge for a mode, and store the labels that the notes imply for it.

        Its prompt owes nothing to a sealed conversation, and only those score it. Called again, it
        brings the labels up to date, and gives the judge's newest version.

        Args:
            mode: Its name, or its number in `table`.
            name: The judge's. By default, one made from the mode's.
            model: By default, that of `wb.notes`, or else "local-judge".

        Returns:
            The judge, for `wb.widgets.judge_lab`, `wb.Lab`, `wb.align` or `run.rescore`.
        """
        state = self.state()
        id = self._id(state, mode, "a judge")
        found, naming = state.modes[id], state.naming(id)
        if found.name == NO_REASON:
            raise InputError(f'"{NO_REASON}" is not one fault of a reply. Choose another mode.')
        if not (state.noted.readings or state.members(id)["is_human"].any()):
            raise InputError(
                "Nobody has read any of this run, so the judge would have no labels. Note about "
                "twenty conversations first, with wb.widgets.notes(run, rater=...)."
            )
        taken = {each["name"] for each in versions(self._workspace)} - {naming.judge}
        if name in taken:
            raise InputError(
                f'"{name}" is already the name of another evaluator, whose labels mean something '
                "else. Choose another name."
            )
        name = name or naming.judge or mode_judges.judge_name(found.name, taken)
        default = os.environ.get("WORKBENCH_MODEL") or "local-judge"
        chosen = next(each for each in (model, self._model, default) if each is not None)
        if judge_versions(self._workspace, name):
            judge = load_judge(name, model=chosen)
        else:
            fault = mode_judges.fault_of(found, naming)
            mode_judges.check_seal(found, fault, state.notes)
            judge = Judge(name, mode_judges.judge_prompt(fault), model=chosen)
        described = judge.describe()  # It fails on a wrong model, before anything is stored.
        self._save(state, {id: naming._replace(judge=name)}, {})
        save_versions(self._workspace, [described])
        return judge

    @property
    def headline(self) -> str:
        state = self.state()
        read, modes = (
            len({each.item for each in state.noted.readings}),
            len({*state.modes} - {OTHER}),
        )
        people = int(state.notes["is_human"].sum())
        noted = counted(people, "note")
        if judged := len(state.notes) - people:
            noted += f" and {counted(judged, 'reason')} from judges"
        return f"{counted(read, 'conversation')} read, {noted}, {counted(modes, 'failure mode')}"

    @property
    def sentences(self) -> list[str]:
        """How far the figures can be trusted, and how the notes were grouped."""
        state = self.state()
        if state.notes.empty:
            return ["Nothing is noted yet. Read some with wb.widgets.notes(run, rater=...)."]
        drawn = len({each.item for each in state.noted.sample})
        rates = f"Rates are of the {counted(drawn, 'conversation')} read at random."
        if not state.notes["is_human"].all():
            rates += " Counts also take in those that a judge failed, read or not."
        none = "There are no rates, since nothing was read at random."
        said = rates if drawn else none, state.crashes, state.saturation.sentence
        return [*filter(None, said), self._grouper.method]

    def __repr__(self) -> str:
        lines = [
            f"{row.Index:>2}  {row.mode} ({row.count:,})  {_rate(*row[3:6])}  {row.gathers}"
            for row in self.table.itertuples()
        ]
        return "\n".join([self.headline, *map(str.rstrip, lines), *self.sentences])

    def _repr_html_(self) -> str:
        rows = []
        for row in self.table.itertuples():
            example = self.examples(row.Index, 1).iloc[0]
            said = " → ".join(one_line(text, 110) for text in example[["input", "output"]].dropna())
            mode = tag("b", row.mode) + tag("div", said, style="opacity:.7")
            rows.append([str(row.Index), mode, f"{row.count:,}", _rate(*row[3:6]), row.gathers])
        heads = ["", "mode, with an example", "count", "rate", "gathers where"]
        return markup.card(self.headline, markup.table(heads, rows), self.sentences)

    def _id(self, state: ModeState, mode: ModeLike, done: str | None = None) -> str:
        """Return a mode's id. If something is to be `done` to it, it may not be "Other"."""
        ids = dict(zip(state.table["mode"], state.table.index, strict=True))
        if isinstance(mode, str):
            id = mode if mode in state.modes else ids.get(find_name(mode, ids))
        else:
            id = dict(enumerate(ids.values())).get(mode)
        if id is None:
            hint = choices(str(mode), ids)
            raise InputError(f"There is no mode {mode!r}. Give its number or its name. {hint}")
        if done and id == OTHER:
            raise InputError(
                f'"{OTHER}" is not one fault, and can\'t be {done}. Split or move its notes first.'
            )
        return id

    def _typed(self, state: ModeState, name: str, fault: str, own: list[str]) -> Naming:
        """Check a person's words for the modes in `own`, or for a new one."""
        if not (isinstance(name, str) and 0 < len(name := single_spaced(name)) <= MAX_NAME_LENGTH):
            raise InputError(f"A mode's name is text of 1 to {MAX_NAME_LENGTH} characters.")
        if not (isinstance(fault, str) and len(fault) <= MAX_FAULT_LENGTH):
            raise InputError(f"A mode's fault is text of up to {MAX_FAULT_LENGTH} characters.")
        if find_name(name, [OTHER, *(m.name for id, m in state.modes.items() if id not in own)]):
            raise InputError(f'There is a mode called "{name}" already. Merge them, or move notes.')
        before = state.naming(own[0]) if own else Naming()
        kept = before.fault if before.typed else ""
        return Naming(name, single_spaced(fault) or kept, True, before.judge)

    def _save(self, state: ModeState, names: dict[str, Naming], moved: Mapping[int, str]) -> None:
        """Store an edit, with the modes that it touches as they are on show, and their labels."""
        before = state.notes
        mode = before["mode"].copy()
        mode[[*moved]] = [*moved.values()]
        touched = {*names, *moved.values(), *before["mode"][[*moved]]} - {OTHER}
        for id in touched - names.keys():
            naming = state.naming(id)
            gone = before["note"][(before["mode"] == id) & (mode != id)]
            lost_its_name = naming.name in {one_line(text, MAX_NAME_LENGTH) for text in gone}
            names[id] = naming._replace(name="") if lost_its_name and not naming.typed else naming
        fixing = (mode.isin(touched) | before.index.isin([*moved])) & (mode != before["fixed"])
        placed = zip(before["key"][fixing], before["item"][fixing], mode[fixing], strict=True)
        changed = {id: each for id, each in names.items() if each != state.names.get(id)}
        save_modes(self._workspace, changed, placed)
        for id, naming in names.items():
            if naming.judge and (mode == id).any():
                history = read_labels(self._workspace, self.run.stored)
                own = before[mode == id]
                implied = mode_judges.implied_labels(naming.judge, own, state.noted, history)
                append_labels(self._workspace, implied)
        self.on_edit()


def _chosen(among: pd.DataFrame, notes: NotesLike, where: str) -> list[int]:
    """Return the numbers of the notes that are meant."""
    found: list[int] = []
    for each in notes if isinstance(notes, Iterable) and not isinstance(notes, str) else [notes]:
        if isinstance(each, str):
            own = [*among.index[(among[["key", "note", "case_id"]] == each).any(axis=1)]]
        else:
            own = [each] if each in among.index else []
        if not own:
            raise InputError(
                f"{where} has no note {each!r:.80}. Give its number in all, its text or a case id."
            )
        found += own
    if not found:
        raise InputError("No note was chosen.")
    return found


def _rate(rate: float, low: float, high: float) -> str:
    return "" if pd.isna(rate) else percent_range(rate, low, high)
