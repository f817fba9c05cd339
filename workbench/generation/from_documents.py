"""`wb.generate_from_documents`: questions, each with its passage and a reference answer."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from workbench.engine import NamedRunOptions
from workbench.errors import InputError, check_count
from workbench.evaluators.base import Evaluator
from workbench.evaluators.showing import escape_tags
from workbench.generation.generated import Generated
from workbench.generation.grid import MAX_CASES, Dimensions, Exclusions, Grid
from workbench.generation.passages import DocumentsLike, Passage, read_passages
from workbench.generation.prompts import prompt
from workbench.generation.verifying import (
    DraftJudge,
    Rule,
    as_verifiers,
    dimension_checks,
    judge_model,
)
from workbench.generation.writer import Json, Writer, text_at
from workbench.models.backend import Backend
from workbench.models.choose import as_backend
from workbench.models.structured import TEXT, object_schema
from workbench.records import Case, digest
from workbench.text.words import words_of

if TYPE_CHECKING:
    from workbench._typing import EvaluatorsLike, ModelLike


_OWN_FIELDS = ("source", "section", "passage", "quote")
_POINTS_AT_THE_PASSAGE = re.compile(
    r"\b(?:(?:the|this) (?:passage|excerpt)|(?:in|to) (?:the|this) text|text above)\b(?! of| mess)",
    re.IGNORECASE,
)


def generate_from_documents(
    documents: DocumentsLike,
    dimensions: Dimensions | None = None,
    *,
    n: int,
    model: ModelLike = None,
    verify: EvaluatorsLike = (),
    exclude: Exclusions = (),
    passage_size: int = 1200,
    judge: ModelLike | bool = True,
    tries: int = 3,
    **options: Unpack[NamedRunOptions],
) -> Generated:
    """Write questions spread evenly over the passages of some documents, and verify each.

    Args:
        documents: Text or Markdown files, folders of them, or LangChain documents.
        dimensions: Each name with its values, or with a dict of what each value means.
        n: How many questions.
        exclude: Combinations to leave out: dicts of values, or functions of the dimensions.
        passage_size: The most characters in a passage.
        model: The writer.
        verify: Evaluators that each case must pass, besides the built-in ones.
        judge: The model that judges the drafts. True is the writer, and False is none.
        tries: The most drafts for one case.
        options: `name`, `resume`, `concurrency`, `max_calls` and `max_cost`, as in `evaluate`.

    Returns:
        The accepted `cases`, with the `rejected` drafts, the `coverage` and any `shortfall`. Each
        case has the reference answer as `expected`, and the fields `source`, `section`, `passage`
        and `quote`.
    """
    check_count("n", n, MAX_CASES)
    check_count("passage_size", passage_size, 100_000)
    grid = Grid(dimensions or {}, exclude)
    if taken := [name for name in _OWN_FIELDS if name in grid.values]:
        raise InputError(f'A dimension can\'t be called "{taken[0]}". Give it another name.')
    cells, passages = grid.cells(n), read_passages(documents, passage_size)
    count = min(len(cells), len(passages))
    spread = [passages[(2 * at + 1) * len(passages) // (2 * count)] for at in range(count)]
    slots = []
    for number, cell in enumerate(cells):
        # A passage comes several times in a row, so that it meets different cells.
        passage = spread[number * count // len(cells)]
        fields = {"source": passage.source, **cell, "seed": _passage_id(passage)}
        slots.append(Case(str(number), fields=fields))

    blank = dict.fromkeys((*_OWN_FIELDS, "written_by"), "")
    asked = [{"role": "user", "content": "?"}]
    examples = [Case(slot.id, asked, "?", fields=blank | slot.fields) for slot in slots]
    backend = as_backend(model)
    verifiers = as_verifiers(verify, examples)
    writer = QuestionWriter(backend, verifiers, tries, spread, grid, judge_model(judge, backend))
    return writer.fill(slots, **options)


def _passage_id(passage: Passage) -> str:
    return "passage-" + digest(passage.text)[:10]


class QuestionWriter(Writer):
    def __init__(
        self,
        backend: Backend,
        verifiers: list[Evaluator],
        tries: int,
        passages: list[Passage],
        grid: Grid,
        judge: Any,
    ) -> None:
        super().__init__(backend, verifiers, tries, (), alike=["seed"])
        self._passages = {_passage_id(passage): passage for passage in passages}
        self._grid = grid
        names = ["answer_is_supported", *(["fits_dimensions"] if grid.values else [])]
        self._judges = [DraftJudge(n, judge, self._for_judges) for n in names if judge is not None]

    def sources(self) -> Any:
        return repr(self._grid.meanings), [judge.version for judge in self._judges]

    def request(self, slot: Case) -> tuple[str, Json]:
        asked = prompt(
            "write_question",
            passage=escape_tags(self._with_headings(slot)),
            taken=self.recent.for_slot(slot),
            requirements=self._grid.requirements(slot.fields),
        )
        return asked, object_schema(quote=TEXT, question=TEXT, answer=TEXT)

    def read(self, slot: Case, written: Json) -> Case:
        passage = self._passages[slot.fields["seed"]]
        fields = {"source": passage.source, "section": passage.section or None}
        fields |= {"passage": passage.text, "quote": text_at(written, "quote")}
        asked = [{"role": "user", "content": text_at(written, "question")}]
        given = {name: value for name, value in fields.items() if value is not None}
        return Case("", asked, text_at(written, "answer"), fields=given)

    def own_verifiers(self, slot: Case) -> list[Evaluator]:
        rules = [Rule("format", _malformed), Rule("quote_in_passage", _misquoted)]
        return [*rules, *dimension_checks(slot.fields), *self._judges]

    # A reference answer can be put in many ways, so here the question alone makes a duplicate.
    def repeated(self, draft: Case) -> Case | None:
        return super().repeated(replace(draft, expected=None))

    def remember(self, case: Case) -> None:
        super().remember(replace(case, expected=None))

    def _with_headings(self, case: Case) -> str:
        passage = self._passages[case.fields["seed"]]
        return f"{passage.section}\n\n{passage.text}".strip()

    def _for_judges(self, draft: Case) -> dict[str, Any]:
        return {
            "passage": self._with_headings(draft),
            "answer": draft.expected,
            "requirements": self._grid.requirements(draft.fields),
        }


def _malformed(draft: Case) -> list[str]:
    if not draft.input or not draft.expected:
        return ["the question or the answer is empty"]
    if found := _POINTS_AT_THE_PASSAGE.search(draft.input):
        return [f'the question says "{found[0]}", which the person who asks has not seen']
    return ["the answer only repeats the question"] if draft.input == draft.expected else []


def _misquoted(draft: Case) -> list[str]:
    quote, passage = (" ".join(words_of(draft.fields[name])) for name in ("quote", "passage"))
    return [] if quote and quote in passage else ["the quote is not in the passage, word for word"]
