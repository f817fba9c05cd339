"""A rater's card as cells of text, so that a sheet shows what the panel does."""

from __future__ import annotations

from typing import Any

from workbench.analysis.items import Item
from workbench.annotation.cards import card
from workbench.evaluators.question import Question

SHOWN = ("conversation", "reply", "reference", "question", "answers")


def shown_cells(item: Item, question: Question) -> dict[str, str]:
    """Files are named by their kind, as a cell can't hold them."""
    drawn = card(item, [question], None, whole=False)
    view, (asked,) = drawn["view"], drawn["questions"]
    reply = _sections(view["pair"]) if "pair" in view else _turns(view["output"])
    answers = (
        f"{answer}: {meaning}" if question.scale else spelt(answer)
        for answer, meaning in asked["options"]
    )
    cells = (
        _turns(view["turns"]),
        f"{reply}\n{_sections(view['steps'])}".strip(),
        _sections(view["expected"]),
        "".join(asked["prompt"]),
        "\n".join(answers),
    )
    return dict(zip(SHOWN, cells, strict=True))


def spelt(label: Any) -> Any:
    return ("pass" if label else "fail") if isinstance(label, bool) else label


def _sections(sections: list[dict[str, Any]]) -> str:
    return "\n".join(
        f"{each['title']}: {_turns(each['output']) if 'output' in each else _parts(each['parts'])}"
        for each in sections
    )


def _turns(turns: list[dict[str, Any]]) -> str:
    return "\n".join(f"{turn['role']}: {_parts(turn['parts'])}" for turn in turns)


def _parts(parts: list[dict[str, Any]]) -> str:
    return "\n".join(map(_part, parts))


def _part(part: dict[str, Any]) -> str:
    if part["type"] == "call":
        arguments = ", ".join(f"{name}={value}" for name, value in part["args"])
        return f"{part['name']}({arguments}) {part['note'] or ''}".strip()
    if part["type"] in ("text", "data"):
        return part["text"]
    return f"[{part.get('label', part['type'])}{': ' * ('text' in part)}{part.get('text', '')}]"
