"""`wb.Lab`: versions of one judge, each compared with people's labels on one run."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Unpack

import numpy as np
import pandas as pd

from workbench.alignment.judge_runs import Trial
from workbench.alignment.load_judge import find_version
from workbench.analysis.items import Item, clusters_of
from workbench.analysis.labels import Verdict, latest, variants_in, verdicts_on
from workbench.annotation.label_import import add_labels
from workbench.annotation.session import rater_name, reason_text
from workbench.engine import RunOptions
from workbench.errors import InputError, WorkbenchError, choices
from workbench.evaluators.fit import Fit
from workbench.evaluators.judge import Judge
from workbench.evaluators.question import NOT_APPLICABLE, Question
from workbench.records import Label
from workbench.run import Run, checked_run
from workbench.run_analysis import run_or_frame
from workbench.stats.kappa import Match, match
from workbench.stats.panels import require
from workbench.stats.significance import sign_flip_p
from workbench.store.labels import append_labels, canonical_rater
from workbench.store.runs import runs_holding
from workbench.store.versions import NumberedSpec, judge_versions, save_versions, withdraw_version
from workbench.store.workspace import Workspace

if TYPE_CHECKING:
    from workbench._typing import RunLike
    from workbench.annotation.session import Answer

Half = Literal["tune", "sealed"]
Version = int | str | None
"""A version's number or hash. None is the current one."""


@dataclass
class LabelledItem:
    """One item, with what people and each version of the judge said of it."""

    item: Item
    labels: list[Label]
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    human: Any = field(init=False)
    """The most frequent label. A correction in the lab settles a tie, and otherwise it is None."""

    def __post_init__(self) -> None:
        votes = Counter(each.label for each in self.labels if each.label != NOT_APPLICABLE)
        top = [label for label, count in votes.items() if count == max(votes.values())]
        if len(top) > 1:
            top = [*{x.label for x in self.labels if x.picked == "corrected" and x.label in top}]
        self.human = top[0] if len(top) == 1 else None

    @property
    def does_not_apply(self) -> bool:
        """Whether `human` is None because everyone said "n/a", and not for a tie."""
        return all(each.label == NOT_APPLICABLE for each in self.labels)

    def verdict(self, version: str) -> Any:
        return self.verdicts[version]["label"] if version in self.verdicts else None

    def agrees(self, version: str) -> bool | None:
        """Return whether this version agrees with people, or None if either has no answer."""
        said = self.verdict(version)
        return None if said is None or self.human is None else said == self.human

    def is_comparable(self, before: str, after: str) -> bool:
        """Return whether people and `before` gave an answer, and `after` was asked for one."""
        return self.agrees(before) is not None and after in self.verdicts

    def change(self, before: str | None, after: str) -> Literal["mended", "broke"] | None:
        """Return what an edit did to this row. An error or "n/a" after it counts as disagreeing."""
        if before is None or not self.is_comparable(before, after):
            return None
        now = bool(self.agrees(after))
        if self.agrees(before) == now:
            return None
        return "mended" if now else "broke"


class Change(NamedTuple):
    """How many rows an edit brought into agreement and out of it. `p` is McNemar's."""

    mended: int
    broke: int
    p: float


class Lab:
    """Edit a judge's prompt, and see how far it then agrees with people.

    The rows of the `tune` half can be read. The `sealed` half gives figures and nothing else, so
    that they say how the judge will do on outputs that it was not written for.

    Args:
        judge: The judge to start from.
        run: A run whose outputs people have labelled for that judge, or its name.
        **options: Those of `evaluate`, such as `concurrency`. They hold for each trial.

    Example:
        >>> judge = wb.Judge("concise", "It is concise.", model=wb.model())
        >>> run = wb.evaluate(wb.example("form_filling_replies")[:6], None, judge, progress=False)
        >>> wb.labelling(run, "asha").label(True)
        >>> lab = wb.Lab(judge, run, progress=False)
        >>> lab.run("It has two sentences at most.").prompt
        'It has two sentences at most.'
        >>> lab.version()["number"]
        2
    """

    def __init__(self, judge: Judge, run: RunLike, **options: Unpack[RunOptions]) -> None:
        if not isinstance(judge, Judge):
            raise InputError(
                f"Expected a wb.Judge and then a run, but the first is a {type(judge).__name__}. "
                "wb.load_judge(name) gives a judge that was run earlier."
            )
        self.source, self._options = checked_run(run), options
        self._workspace = self.source.stored.workspace
        self._judges: dict[str, Judge] = {}
        self.trial: Trial | None = None
        """The latest trial that was started in the background."""
        self._replaced: Judge | None = None
        """The version that was current before the latest trial made a new one."""
        self.adopt(judge)
        self.refresh()

    def refresh(self) -> None:
        """Read the labels, versions and verdicts again."""
        if self.trial and self.trial.error:
            self._withdraw(self.trial)
        self._read_versions()
        found = variants_in(self.source.reader, self.judge)
        self.set_aside = len(latest(found.aside))
        """How many labels were given under another scale or other criteria."""

        given: dict[str, list[Label]] = defaultdict(list)
        for label in latest(found.fitting):
            given[label.item].append(label)
        halves: dict[Half, list[LabelledItem]] = {"tune": [], "sealed": []}
        rows = {}
        for id in sorted(given, key=lambda id: found.rows[id][0].row):
            item = replace(found.rows[id][0], id=id)
            rows[id] = LabelledItem(item, given[id])
            sealed = any(each.split == "sealed" for each in found.rows[item.hash])
            halves["sealed" if sealed else "tune"].append(rows[id])
        clusters = {half: clusters_of([row.item for row in own]) for half, own in halves.items()}
        for verdict in verdicts_on(self.source.reader, found):
            if verdict["item"] not in rows:
                continue
            verdicts = rows[verdict["item"]].verdicts
            earlier = verdicts.get(verdict["version"])
            if earlier is None or earlier["status"] != "ok":
                verdicts[verdict["version"]] = verdict
        self._halves, self._clusters = halves, clusters  # Last, as a panel's thread reads them.

    @property
    def tune(self) -> list[LabelledItem]:
        """The rows that may be read, in the run's order."""
        return self._halves["tune"]

    @property
    def sealed(self) -> list[LabelledItem]:
        """For working out figures. Nothing that writes or shows a prompt may read these."""
        return self._halves["sealed"]

    def row(self, item: str) -> LabelledItem:
        """Find a row of the tuning half.

        Args:
            item: Its id, as in `rows()`.

        Returns:
            The item, with people's labels and each version's verdict.
        """
        row = next((row for row in self.tune if row.item.id == item), None)
        if row is None:
            raise InputError(f'"{item}" is not one of the labelled items in the tuning half.')
        return row

    def size(self, half: Half) -> int:
        """Count the labelled items in one half.

        Args:
            half: "tune" or "sealed".

        Returns:
            The count.
        """
        return len(self._half(half))

    def run(self, prompt: str | None = None) -> Judge:
        """Score the labelled items, with a prompt that becomes the current version.

        It stops early if, on the tuning half, a new prompt is clearly worse than the best so far.
        Run it again to score the rest. A prompt that is refused before its first verdict, as with
        a wrong key, makes no version.

        Args:
            prompt: A new prompt. By default, the current one.

        Returns:
            The judge with that prompt, which is also `judge`.
        """
        trial = self._trial(prompt)
        try:
            trial.run()
        except WorkbenchError:
            self._withdraw(trial)
            raise
        finally:
            self.refresh()
        return self.judge

    def start(self, prompt: str | None = None) -> Trial:
        """Do as `run` does, in the background. Call `refresh` when the trial has ended.

        Args:
            prompt: A new prompt. By default, the current one.

        Returns:
            The trial, with `done`, `total`, `running` and `stop()`.
        """
        self.trial = self._trial(prompt)
        self.trial.start()
        return self.trial

    def use(self, version: Version) -> Judge:
        """Go back to a version. One that ran on another model gives its prompt to this model.

        Args:
            version: Its number or hash.

        Returns:
            The judge that is now current.
        """
        found = self.version(version)
        kept: dict[str, Any] = {"pass_at": found["pass_at"], "allow_na": found["allow_na"]}
        kept |= {"choices": found.get("choices"), "passing": found.get("passing")}
        if not (judge := self._judges.get(found["version"])):
            fit = Fit.read(found["fit"]) if "fit" in found else None
            judge = self.judge.edit(found["prompt"], **kept).with_fit(fit)
        self.adopt(judge)
        return self.judge

    def correct(self, item: str, rater: str, label: Answer, reason: str | None = None) -> None:
        """Give a rater's new label to a tuning row. It is not blind, and settles a tie.

        Args:
            item: The row's id, as in `rows()`.
            rater: Who gives the label.
            label: True or False, a rating, a choice, or "n/a".
            reason: Why. By default, the reason that this rater gave before.
        """
        row = self.row(item)
        rater = canonical_rater(self._workspace, rater_name(rater))
        if reason is None:
            reason = next((each.reason for each in row.labels if each.rater == rater), "")
        given = row.item.label(self.judge, rater, label, reason_text(reason), picked="corrected")
        append_labels(self._workspace, [given])
        self.refresh()

    def version(self, version: Version = None) -> NumberedSpec:
        """Describe a version.

        Args:
            version: A version's number or hash. By default, the current one.

        Returns:
            Its `number`, `version` (a hash), `prompt` and `model`.
        """
        return find_version(self.described, self.judge.version if version is None else version)

    def match(self, half: Half, version: Version = None) -> Match:
        """Compare a version with people on one half.

        Args:
            half: "tune" or "sealed".
            version: A version's number or hash. By default, the current one.

        Returns:
            Agreement, kappa, TPR, TNR and the confusion matrix.
        """
        name, rows = self.version(version)["version"], self._half(half)
        level = "ordinal" if self.judge.scale else "nominal"
        people, judge = [row.human for row in rows], [row.verdict(name) for row in rows]
        found = match(people, judge, level, self._clusters[half], half)
        if found.note and (errors := self.left_out(half, version)["error"]) > found.n:
            note = f"the judge gave no usable verdict on {errors:,} of {len(rows):,} labelled items"
            return replace(found, note=note)
        return found

    def left_out(self, half: Half, version: Version = None) -> Counter[str]:
        """Count the rows that `match` leaves out.

        Args:
            half: "tune" or "sealed".
            version: A version's number or hash. By default, the current one.

        Returns:
            The counts by cause: the judge's `unjudged`, `error` or `n/a`; a `tie` among people;
            or `people n/a`.
        """
        name = self.version(version)["version"]
        return Counter(
            row.verdicts.get(name, {}).get("status", "unjudged")
            if row.human is not None
            else ("people n/a" if row.does_not_apply else "tie")
            for row in self._half(half)
            if row.agrees(name) is None
        )

    def change(self, half: Half, before: Version, after: Version = None) -> Change:
        """Compare two versions on one half.

        Args:
            half: "tune" or "sealed".
            before: A version's number or hash.
            after: Another. By default, the current one.

        Returns:
            How many rows were `mended`, how many `broke`, and `p`.
        """
        names = self.version(before)["version"], self.version(after)["version"]
        changes = [row.change(*names) for row in self._half(half)]
        signs = [(change == "mended") - (change == "broke") for change in changes]
        p = sign_flip_p(np.bincount(self._clusters[half], signs))
        return Change(changes.count("mended"), changes.count("broke"), p)

    def earlier(self, version: Version = None) -> int | None:
        """Find the last version before this one that has verdicts.

        Args:
            version: A version's number or hash. By default, the current one.

        Returns:
            Its number, or None.
        """
        number = self.version(version)["number"]
        judged = {name for rows in self._halves.values() for row in rows for name in row.verdicts}
        before = (d["number"] for d in self.described if d["version"] in judged)
        return max((n for n in before if n < number), default=None)

    @property
    def versions(self) -> pd.DataFrame:
        """One row for each version and half. `low` and `high` bound `agreement`."""
        rows = []
        for each in self.described:
            for half in self._halves:
                found = self.match(half, each["number"])
                figures = [np.nan] * 4 if found.note else [*found.agreement, found.kappa.value]
                about = found.note, each["prompt"], each["version"]
                rows.append((each["number"], half, found.n, *figures, *about))
        columns = ["number", "half", "n", "agreement", "low", "high", "kappa", "note"]
        return pd.DataFrame(rows, columns=[*columns, "prompt", "version"])

    def rows(self, version: Version = None, against: Version = None) -> pd.DataFrame:
        """List the tuning rows, with the verdicts of people and of one version.

        Args:
            version: A version's number or hash. By default, the current one.
            against: The version to compare with. By default, `earlier(version)`.

        Returns:
            One row an item. `change` is "mended" or "broke", since `against`.
        """
        name = self.version(version)["version"]
        against = against or self.earlier(version)
        before = self.version(against)["version"] if against else None
        rows = [
            (
                *(row.item.id, row.item.case.id, row.item.case.input, row.item.output.text),
                *(row.human, row.verdict(name), row.agrees(name), row.change(before, name)),
                " ".join(label.reason for label in row.labels if label.reason),
                row.verdicts.get(name, {}).get("reason"),
            )
            for row in self.tune
        ]
        columns = ["item", "case_id", "input", "output", "human", "judge", "agrees", "change"]
        frame = pd.DataFrame(rows, columns=[*columns, "human_reason", "judge_reason"])
        return frame.astype({"agrees": "boolean"})

    def __repr__(self) -> str:
        lines = [f'"{self.judge.name}", version {self.version()["number"]}: {self.judge.prompt}']
        return "\n".join(lines + [f"{half}: {self.match(half)}" for half in self._halves])

    def _half(self, half: Half) -> list[LabelledItem]:
        if half not in self._halves:
            raise InputError(f'There is no half "{half}". {choices(str(half), self._halves)}')
        return self._halves[half]

    def _trial(self, prompt: str | None) -> Trial:
        if self.trial and self.trial.running:
            raise InputError("A trial is still running. Wait for it, or stop it.")
        judge = self.judge if prompt is None else self.judge.edit(prompt)
        self.refresh()
        items = [row.item for row in (*self.tune, *self.sealed)]
        if not items:
            raise InputError(
                f'No item in this run has a label for "{judge.name}". Label some first, with '
                "wb.widgets.label(run, rater=...) or wb.add_labels."
            )
        is_new = all(each["version"] != judge.version for each in self.described)
        trial = Trial(judge, items, self._options, *self._rival(judge))
        self.trial, self._replaced = None, self.judge if is_new else None
        self.adopt(judge)
        return trial

    def _withdraw(self, trial: Trial) -> None:
        """Take back the version that a failed trial made, if it never gave a verdict."""
        before, self._replaced = self._replaced, None
        if not before or trial.has_verdicts or self.judge is not trial.judge:
            return
        if withdraw_version(self._workspace, trial.judge.name, trial.judge.version):
            self.adopt(before)

    def _rival(self, judge: Judge) -> tuple[int | None, dict[int, tuple[Any, bool]]]:
        """The best version so far, and its tuning rows. A version that is run again has none."""
        if any(judge.version in row.verdicts for row in self.tune):
            return None, {}
        best = max(
            self.described, key=lambda each: sum(bool(r.agrees(each["version"])) for r in self.tune)
        )
        return best["number"], {
            at: (row.human, agrees)
            for at, row in enumerate(self.tune)
            if (agrees := row.agrees(best["version"])) is not None
        }

    def adopt(self, judge: Judge) -> None:
        """Make a judge the current version.

        Args:
            judge: One with the same name, and the same scale or choices.
        """
        save_versions(self._workspace, [judge.describe()])
        self.judge = self._judges[judge.version] = judge
        """The current version."""
        self._read_versions()

    def _read_versions(self) -> None:
        self.described = [
            each
            for each in judge_versions(self._workspace, self.judge.name)
            if Question.from_description(each).shares_answers(self.judge)
        ]
        """The versions that share its scale or choices, the oldest first."""


Halves = tuple[list[LabelledItem], list[LabelledItem]]
"""The tuning rows, and the sealed ones."""


def labelled_halves(judge: Judge, labels: Any) -> Halves:
    """Return the labelled items of a run, or of a table of labels, in their two halves."""
    if isinstance(judge, Judge) and isinstance(labels := run_or_frame(labels), pd.DataFrame):
        return _halves_of_frame(judge, labels)
    lab = Lab(judge, labels)
    return lab.tune, lab.sealed


def _halves_of_frame(judge: Judge, frame: pd.DataFrame) -> Halves:
    """Store the frame's labels, so that tuning on them is on record, and return their items."""
    require(frame, "The labels", ["item", "rater", "label"])
    for column, wanted in {"kind": "human", "evaluator": judge.name}.items():
        frame = frame[frame[column] == wanted] if column in frame else frame
    if frame.empty:
        raise InputError(f'The frame has no person\'s label for "{judge.name}".')
    add_labels(frame, evaluator=judge.name)
    raters = defaultdict(set)
    for item, rater in zip(frame["item"], frame["rater"], strict=True):
        raters[item].add(str(rater).casefold())

    found: Halves = [], []
    for stored in runs_holding(Workspace.find(), raters):
        if raters and stored.plan.purpose is None:
            for half, rows in zip(found, labelled_halves(judge, Run(stored)), strict=True):
                for row in rows:
                    listed = raters.get(row.item.hash, ())
                    if given := [each for each in row.labels if each.rater.casefold() in listed]:
                        half.append(LabelledItem(row.item, given))
            for row in (*found[0], *found[1]):
                raters.pop(row.item.hash, None)
    return found
