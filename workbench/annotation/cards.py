"""What a rater's browser is sent about an item. A blind card is made from the item alone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from workbench.analysis.items import Item, known_questions
from workbench.annotation.blind_wording import BlindWording
from workbench.annotation.formatting import add_formatting
from workbench.evaluators.base import FILES_IN_WORDS, Attempt
from workbench.evaluators.question import NOT_APPLICABLE, VARIABLE, Question
from workbench.evaluators.steps import as_lines, step_name
from workbench.media.kinds import render_together
from workbench.records import text_or_json
from workbench.store.labels import read_labels
from workbench.store.runs import StoredRun
from workbench.views.items import item_view, step_view

Render = Callable[[Item], Any]

_SHOWN_ELSEWHERE = {
    "input": "the user's message",
    "messages": "the conversation",
    "transcript": "the conversation",
    "output": "the reply",
    "data": "the reply",
    **FILES_IN_WORDS,
    "tool_calls": "the tool calls",
    "case": "the case",
}


def cards_for(
    items: list[Item],
    questions: Callable[[Item], list[Question]],
    render: Render | None,
    whole: bool = True,
    blind: bool = True,
) -> list[dict[str, Any]]:
    """Return the items' cards. With `whole` they hold their files, and otherwise name them.

    Every page and sheet gets its cards here, so that none can skip the blind wording.
    """
    if whole:
        render_together(file for item in items for file in item.output.files or ())
    if not (blind and items):
        return [_card(item, questions(item), render, whole) for item in items]
    wording = BlindWording(items[0].run.workspace, (item.id for item in items))
    return [
        _card(item, [wording.question(each, item.id) for each in questions(item)], render, whole)
        for item in items
    ]


def _card(
    item: Item, questions: list[Question], render: Render | None, whole: bool
) -> dict[str, Any]:
    """Return the JSON from which a browser draws an item and its questions."""
    # Criteria are shown where a question names them, since only then does a label record them.
    case = replace(item.case, criteria=None, key_points=None)
    view = item_view(case, item.output, whole=whole)
    add_formatting(view)
    # Only the steps that a question names: a refined agent's others would give verdicts away.
    view["steps"] = _named_steps(questions, item)
    return {
        "id": item.id,
        "view": view,
        "questions": [_question(question, item) for question in questions],
        **(_rendered(item, render) if render else {}),
    }


def _named_steps(questions: list[Question], item: Item) -> list[dict[str, Any]]:
    views = {}
    for question in questions:
        for name in filter(step_name, question.variables):
            value = question.value(Attempt(item.case, item.output), name)
            title = _step_title(question, item, name)
            views[title] = step_view(title, value) | {"open": True}
    return [*views.values()]


def _step_title(question: Question, item: Item, name: str) -> str:
    own = f"{question.name}/{name}"
    return own if own in item.case.fields else str(step_name(name))


def _question(question: Question, item: Item) -> dict[str, Any]:
    pieces = VARIABLE.split(question.prompt)  # Text and variables' names, in turn.
    for name in question.variables:  # A check has no prompt in which to show them.
        if name not in (*pieces[1::2], "expected", "expected_tool_calls"):
            pieces[-1] += f"\n{name}: "
            pieces += [name, ""]
    pieces[1::2] = [_variable(question, item, name) for name in pieces[1::2]]
    options: list[list[Any]] = [[True, "Pass"], [False, "Fail"]]
    if meanings := question.scale or question.choices:
        options = [list(answer) for answer in meanings.items()]
    if question.allow_na:
        options.append([NOT_APPLICABLE, "Does not apply"])
    return {"name": question.name, "prompt": pieces, "options": options}


def _variable(question: Question, item: Item, name: str) -> str:
    """Return what stands for a variable in a question's prompt."""
    if name == "latency_s":
        return text_or_json(item.output.latency_s)
    if name in _SHOWN_ELSEWHERE:
        return _SHOWN_ELSEWHERE[name]
    if step_name(name):
        return f'see "{_step_title(question, item, name)}", under the reply'
    value = question.from_case(item.case, name)
    if value is None:  # As when an earlier wording names a field that the cases no longer have.
        return f"({name}: not given)"
    if name == "key_points":
        return "".join(f"\n• {p}" for p in as_lines(value))
    return text_or_json(value)


def _rendered(item: Item, render: Render) -> dict[str, str]:
    try:
        own = render(item)
        if hasattr(own, "_repr_html_"):
            return {"html": own._repr_html_()}
        return {} if own is None else {"text": text_or_json(own)}
    except Exception as error:
        return {"problem": f"render raised {type(error).__name__}: {error}"}


def add_opinions(
    cards: list[dict[str, Any]], run: StoredRun, items: list[Item], rater: str
) -> None:
    """Add the evaluators' verdicts and others' labels to cards, for a rater who is not blind."""
    ids = {item.row: item.id for item in items}
    said: dict[tuple[str, str], dict[str, Any]] = {}
    for score in run.scores(ids, status="ok"):
        spec = run.plan.evaluators[score.evaluator]
        verdict: Any = score.value if spec["scale"] or score.passed is None else bool(score.passed)
        if spec.get("choices"):
            verdict = score.category
        who = "The judge" if spec["kind"] == "llm" else "The check"
        said[ids[score.row], spec["name"]] = {who: (verdict, score.reason)}
    questions = known_questions(run)
    for label in read_labels(run.workspace, run):
        if label.rater != rater and (asked := questions.get(label.evaluator)):
            for item in items:
                if item.hash == label.item and item.fits(label, asked):
                    others = said.setdefault((item.id, label.evaluator), {})
                    others[label.rater] = label.label, label.reason
    for each in cards:
        for question in each["questions"]:
            opinions = said.get((each["id"], question["name"]), {}).items()
            question["opinions"] = [
                [who, *words] for who, words in opinions if words[0] is not None
            ]
