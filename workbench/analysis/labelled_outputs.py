"""Labels with the outputs that they are about, as a file that needs no workspace.

A line is one label, so that two people who label the same output add different lines.
"""

from __future__ import annotations

import re
import shutil
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from workbench.analysis.items import known_questions
from workbench.analysis.labels import labels_on
from workbench.analysis.reader import RunReader
from workbench.errors import InputError
from workbench.evaluators.question import Question
from workbench.records import Case, Label, as_record, case_from_record, case_hash, digest, item_hash
from workbench.spans.trees import NOT_KEPT, new_span
from workbench.store.files import with_paths
from workbench.store.labels import label_record
from workbench.store.workspace import Workspace
from workbench.tables.git_files import reading_line, records_in, write_records
from workbench.text.verdicts import written_label

CLUSTER = "labelled_case"
"""The field that keeps outputs together which were one unit of evidence in their run."""
_FURTHER = re.compile(r" \(output [0-9a-f]{8}\)$")
_FIRST = ("evaluator", "rater", "label", "reason")


class LabelledOutput(NamedTuple):
    label: Label
    case: Case
    """With the output as its recorded one."""
    answers: list[Any]
    """The ratings or the choices that the rater had. Empty for pass or fail."""


def labelled_in(run: RunReader) -> list[LabelledOutput]:
    """Return every label that fits the run, replaced and withdrawn ones too, the oldest first."""
    history, _, items = labels_on(run)
    questions, found, named = known_questions(run.stored), [], run.stored.plan.cluster
    for label in history:
        if question := questions.get(label.evaluator):
            item = items[label.item][0]
            spans = [new_span(NOT_KEPT, "chain")] if item.output.spans else None
            case = replace(item.case, output=replace(item.output, spans=spans, replay=None))
            if named == CLUSTER:  # The run came from a file, so undo what `cases_of` did.
                case.id = _FURTHER.sub("", case.id)
                case.fields = {k: v for k, v in case.fields.items() if (k, v) != (CLUSTER, case.id)}
            elif named in case.fields:
                case.fields = case.fields | {CLUSTER: f"{named} {case.fields[named]}"}
            answers = [*(question.scale or question.choices or ())]
            found.append(LabelledOutput(replace(label, item=item.hash), case, answers))
    return found


def save_labelled(run: RunReader, path: Path, rater: str | None) -> Path:
    """Add the run's labels to the file. None that it holds is changed or dropped."""
    found = [each for each in labelled_in(run) if rater in (None, each.label.rater)]
    if not found:
        raise InputError(f"There are no labels{f' by {rater}' if rater else ''} to save.")
    kept = read_labelled(path) if path.is_file() and path.stat().st_size else []
    lines = {_key(each.label): each for each in [*found, *kept]}
    ordered = sorted(lines.values(), key=lambda each: (each.case.id, *_key(each.label)))
    write_records(map(_line, ordered), path)
    for case in (each.case for each in found):
        for file in filter(None, [case.audio, *((case.output and case.output.files) or ())]):
            _beside(path).files.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, _beside(path).files / Path(file).name)
    return path


def _key(label: Label) -> tuple[str, ...]:
    return label.item, label.evaluator, label.rubric, label.rater, label.at


def _beside(path: Path) -> Workspace:
    """Clips and other files are kept as in a workspace, in a folder with the file's name."""
    return Workspace(path.resolve().with_suffix(""))


def _line(each: LabelledOutput) -> dict[str, Any]:
    record = label_record(each.label) | {"label": written_label(each.label.label)}
    case = as_record(each.case)
    if each.case.audio:
        case["audio"] = Path(each.case.audio).name
    if files := case["output"].get("files"):
        case["output"]["files"] = [Path(file).name for file in files]
    start = {"case_id": case.pop("id")} | {name: record.pop(name) for name in _FIRST}
    return start | {"case": case} | ({"answers": each.answers} if each.answers else {}) | record


def read_labelled(path: Path) -> list[LabelledOutput]:
    """Return the file's labels, the oldest first."""
    found: dict[tuple[str, ...], LabelledOutput] = {}
    for number, line in records_in(path):
        with reading_line(path, number):
            if "case" not in line:
                raise InputError('it has no output, which wb.save_labels(layout="outputs") adds.')
            each = _from_line(line, _beside(path))
            if found.setdefault(_key(each.label), each).label != each.label:
                raise InputError("an earlier line has another version of the same label.")
    return sorted(found.values(), key=lambda each: each.label.at)


def _from_line(line: dict[str, Any], beside: Workspace) -> LabelledOutput:
    record = with_paths(beside, line.pop("case")) | {"id": str(line.pop("case_id"))}
    case, answers = case_from_record(record), line.pop("answers", [])
    line["saw"], line["weight"] = tuple(line["saw"]), float(line["weight"])
    label = Label(**line)
    datetime.fromisoformat(label.at)
    if not all(isinstance(text, str) for text in (*_key(label), label.reason)):
        raise InputError("its evaluator, rater and reason must be text.")
    try:
        is_same = case.output and item_hash(case_hash(case), case.output) == label.item
    except OSError as error:
        raise InputError(f"{error.filename} can't be read. Commit it too.") from None
    if not is_same:
        raise InputError("its case or output was edited, so the label is about something else.")
    is_rating = all(isinstance(answer, int) for answer in answers)
    scale, choices = (dict.fromkeys(answers, "") or None, None) if is_rating else (None, answers)
    asked = Question(label.evaluator, "?", scale=scale, choices=choices, allow_na=True)
    answer = None if label.label is None else asked.read(label.label)
    return LabelledOutput(replace(label, label=answer), case, answers)


def cases_of(labelled: list[LabelledOutput]) -> list[Case]:
    """Return each output once, as a case. Further outputs to one case get an id of their own."""
    distinct = {digest(as_record(each.case)): each.case for each in labelled}
    cases: dict[str, Case] = {}
    for key, case in sorted(distinct.items(), key=lambda each: (each[1].id, each[0])):
        id = f"{case.id} (output {key[:8]})" if case.id in cases else case.id
        cases[id] = replace(case, id=id, fields={CLUSTER: case.id} | case.fields)
    return [*cases.values()]
