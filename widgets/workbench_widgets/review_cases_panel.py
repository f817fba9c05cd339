"""The panel for accepting, editing and rejecting cases."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError, one_or_more
from workbench.evaluators.base import EXPECTATIONS
from workbench.generation.generated import Generated
from workbench.generation.review import CaseReview, Decision
from workbench.markup import tag
from workbench.messages.media import with_text
from workbench.records import Case, dump_json, text_of
from workbench.tables.cases import load_cases
from workbench.tables.cells import json_or_text, parse_json
from workbench.tables.column_types import field_reader
from workbench.text.json_values import as_text
from workbench.views.coverage import dimensions_of
from workbench.views.items import item_view
from workbench_widgets.panel import Panel, action

if TYPE_CHECKING:
    from workbench._typing import CasesLike, PathLike

_OPENS_JSON = re.compile(r"""\s*[\[{][\s\[{]*["'“‘]""")


def review_cases(
    cases: CasesLike | Generated, path: PathLike, *, dimensions: Sequence[str] | None = None
) -> ReviewCasesPanel:
    """Accept, edit or reject cases, or write new ones. Each decision is saved as it is made.

    Args:
        cases: What `wb.generate` returned, or anything that `wb.load_cases` reads.
        path: The .jsonl file to which accepted cases are added.
        dimensions: The fields that the heat map can show. By default, those of the generation,
            or else each field that has a few short values.

    Returns:
        The panel. Its `.review` has `.accepted`, `.rejected` and `.pending`.
    """
    names = None if dimensions is None else one_or_more(dimensions)
    if isinstance(cases, Generated):
        names = cases.dimensions if names is None else names
        advice = (
            f'To go on with these cases, load them with wb.load_generated("{cases.run.id}") '
            "instead of generating new ones, then run this cell."
        )
        return ReviewCasesPanel(CaseReview(cases.cases, path), cases.slots, names, advice)
    advice = "Load the same cases, and run this cell again."
    return ReviewCasesPanel(CaseReview(load_cases(cases), path), (), names, advice)


class ReviewCasesPanel(Panel):
    view = "review_cases"

    def __init__(
        self, review: CaseReview, wanted: Sequence[Case], names: Sequence[str] | None, advice: str
    ) -> None:
        self.review = review
        """Does from code what the panel does, and has `.accepted`, `.rejected` and `.pending`."""
        self._asked_of: object = None
        known = [*wanted, *(case for case, _ in review.all().values())]
        self._dimensions = dimensions_of(known, names)
        # The form has a dimension's values as text.
        self._values = {
            name: {as_text(value := case.fields.get(name)): value for case in known}
            for name in self._dimensions
        }
        cells = Counter(tuple(self._cell(case)) for case in wanted)
        super().__init__(
            {
                "file": review.path.name,
                "dimensions": list(self._dimensions.items()),
                "wanted": list(cells.items()),
            },
            f"{advice} Every earlier decision is in {review.path.name}.",
        )

    def revision(self) -> object:
        files = self.review.path, self.review.path.with_suffix(".rejected.jsonl")
        stats = [file.stat() for file in files if file.exists()]
        return [(each.st_ino, each.st_size, each.st_mtime_ns) for each in stats]

    @action
    def rows(self) -> list[dict[str, Any]]:
        return [self._row(*each) for each in self.review.all().values()]

    @action
    def show(self, id: str) -> dict[str, Any]:
        case = self.review.case(id)
        form = {
            "turns": [
                {"role": message["role"], "text": text_of(message), "at": at}
                for at, message in enumerate(case.messages)
            ],
            "expects": {
                name: dump_json(value) if name == "expected_tool_calls" else as_text(value)
                for name in EXPECTATIONS
                if (value := getattr(case, name)) is not None
            },
        }
        fields = [[name, as_text(value)] for name, value in case.fields.items()]
        return {"item": item_view(case, None), "fields": fields, "form": form}

    @action
    def decide(self, id: str, decision: Decision) -> dict[str, Any]:
        actions = {"accepted": self.review.accept, "rejected": self.review.reject}
        actions[decision](id)
        return self._row(self.review.case(id), decision)

    @action
    def save(
        self, id: str | None, turns: list[Any], expects: dict[str, str], cell: list[str]
    ) -> dict[str, Any]:
        """Save the form, as a change to a case or else as a new one."""
        before = self.review.case(id) if id else Case("")
        history = [message for turn in turns if (message := _message(turn, before))]
        columns = {name: _expectation(name, text, before) for name, text in expects.items()}
        self._check_expects_something(before, history, columns)
        for name, text in zip(self._dimensions, cell, strict=True):
            if text != as_text(before.fields.get(name)):
                columns[name] = self._values[name].get(text, text)
        if id:
            return self._row(self.review.edit(id, history=history, **columns), "accepted")
        return self._row(self.review.add(history=history, **columns), "accepted")

    def _check_expects_something(
        self, before: Case, history: list[Any], columns: dict[str, Any]
    ) -> None:
        """Refuse a case that expects nothing the first time, unless it never did."""
        had = {name: getattr(before, name) for name in EXPECTATIONS}
        is_bare, was_bare = (all(v is None for v in own.values()) for own in (had | columns, had))
        if is_bare and not (before.id and was_bare) and self._asked_of != (before.id, history):
            self._asked_of = before.id, history
            raise InputError(
                "Nothing was saved, as this case has no expectation for an evaluator to check. "
                "Fill in one, such as Criteria, or save again to keep it without."
            )

    def _row(self, case: Case, decision: Decision) -> dict[str, Any]:
        return {"id": case.id, "decision": decision, "cell": self._cell(case)}

    def _cell(self, case: Case) -> list[str]:
        return [as_text(case.fields.get(name)) for name in self._dimensions]

    def static_html(self) -> str:
        counts = Counter(decision for _, decision in self.review.all().values())
        done = f"{counts['accepted']} accepted, {counts['rejected']} rejected"
        file = tag("b", self.review.path.name)
        return tag("p", "Review of ", file, f": {done}, {counts['pending']} to review.")


def _message(turn: dict[str, Any], before: Case) -> dict[str, Any] | None:
    """Return a form's turn as a message. What the form can't show, such as a tool call, is kept."""
    was = before.messages[turn["at"]] if "at" in turn else {"role": turn["role"]}
    if "at" in turn and text_of(was) == turn["text"]:
        return was
    text = turn["text"].strip()
    return with_text(was, text) if text or was.get("tool_calls") else None


def _expectation(name: str, text: str, before: Case) -> Any:
    """Return the value typed for an expectation, read as the type that it had before."""
    was = getattr(before, name)
    if not text.strip():
        return None
    if text == as_text(was):
        return was
    is_json = name == "expected_tool_calls" or (name != "criteria" and _OPENS_JSON.match(text))
    if name == "criteria" or (isinstance(was, str) and not is_json):
        return text.strip()
    try:
        if is_json or (name == "key_points" and text.lstrip().startswith("[")):
            return parse_json(text)
        read = field_reader([text.strip()]) if isinstance(was, int | float) else json_or_text
        return read(text.strip())
    except InputError as error:
        raise InputError(f'"{name}" {error}. Nothing was saved.') from None
