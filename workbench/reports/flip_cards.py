"""A report's cards of the cases that changed, each drawn so that the difference can be seen."""

from __future__ import annotations

import pandas as pd

from workbench import markup
from workbench.analysis.agent_diff import word_diff
from workbench.analysis.compare import Comparison
from workbench.analysis.compare_display import TONES
from workbench.analysis.display import number
from workbench.markup import Html, tag
from workbench.records import Case, Output, dump_json, text_of, text_or_json, tool_calls_of
from workbench.store.runs import ScoreRow
from workbench.text.diffs import stretches
from workbench.text.wording import counted, shortened
from workbench.views.flips import flip_words

CARDS_OPEN, CARDS_SHOWN, TURNS_OPEN = 4, 50, 3
CONTEXT = 200
"""How many characters of a stretch that both outputs share are shown."""
MAX_COMPARED = 50_000
_SPEAKERS = {"user": "User", "assistant": "Agent", "tool": "Tool result"}


def flip_cards(comparison: Comparison, flips: pd.DataFrame) -> Html:
    """Return a card for each case and change among `shown_flips`."""
    decided = flips["case_id"][flips["change"] != "moved"]
    flips = flips[(flips["change"] != "moved") | ~flips["case_id"].isin(decided)]
    place = flips.groupby(["change", "case_id"], sort=False).ngroup()
    cards = [_card(comparison, own) for _, own in flips[place < CARDS_SHOWN].groupby(place)]
    beyond = place.nunique() - len(cards)
    note = markup.note(f"{beyond:,} others are not listed.") if beyond else Html()
    return markup.stack(markup.first_of(cards, CARDS_OPEN), note)


def _card(comparison: Comparison, flips: pd.DataFrame) -> Html:
    first = flips.iloc[0]
    rows = [(run, int(first[f"{side}_row"])) for side, run in comparison.sides.items()]
    texts = [_output_text(run.stored.outputs([row]).get(row)) for run, row in rows]
    sides = [
        (label, said, *_scores(comparison, side, row, {*flips["evaluator"]}))
        for label, said, side, (_, row) in zip(
            ("Baseline", "This run"), _marked(*texts), comparison.sides, rows, strict=True
        )
    ]
    words, (run, row) = flip_words(comparison, flips), rows[1]
    (case,) = run.stored.cases([run.plan.place(row)[1]]).values()
    return markup.box(
        markup.badge(first["change"], TONES.get(first["change"], markup.NEUTRAL)),
        f"{case.id} · {', '.join(words[:2])}" + f" and {len(words) - 2} more" * (len(words) > 2),
        _asked(case),
        sides,
    )


def _asked(case: Case) -> Html:
    """Return the conversation and what was expected. All but its last turns are folded away."""

    def line(label: str, text: str) -> Html:
        return markup.passage(tag("span", f"{label}: ", style="opacity:.72") + markup.cut(text))

    turns = [
        line(_SPEAKERS[m["role"]], _output_text(Output(text_of(m), tool_calls=tool_calls_of(m))))
        for m in case.messages
        if m["role"] in _SPEAKERS
    ]
    if early := turns[:-TURNS_OPEN]:
        turns[:-TURNS_OPEN] = [
            markup.folded(counted(len(early), "earlier turn"), markup.join(early))
        ]
    wanted = {"Expected": case.expected, "Expected tool calls": case.expected_tool_calls}
    turns += [line(name, text_or_json(each)) for name, each in wanted.items() if each is not None]
    return tag("div", turns) if turns else Html()


def _marked(old: str, new: str) -> list[str]:
    """Return both outputs. If they are mostly alike, the words that differ are marked."""
    if old == new:
        return [old, markup.note("The same as the baseline's.")]
    parts = word_diff(old, new) if max(len(old), len(new)) <= MAX_COMPARED else []
    if 2 * sum(len(text) for kind, text in parts if kind == "same") <= min(len(old), len(new)):
        return [old, new]
    near = [(k, shortened(text, CONTEXT, " … ") if k == "same" else text) for k, text in parts]
    sides = []
    for whole, other in (old, "added"), (new, "removed"):
        shown = markup.diff((kind, markup.cut(text)) for kind, text in near if kind != other)
        sides.append(shown + (markup.folded("In full", markup.cut(whole)) if near != parts else ""))
    return [*sides]


def _scores(comparison: Comparison, side: str, row: int, evaluators: set[str]) -> list[Html]:
    """Return a line for each of these evaluators. A reason that several give is shown once."""
    run, lines, reasons = comparison.sides[side], [], set()
    for score in run.stored.scores([row]):
        if (spec := run.plan.evaluators[score.evaluator])["name"] in evaluators:
            score = comparison.with_labels(side, score)
            shown = score._replace(reason="") if score.reason in reasons else score
            lines.append(_score(spec["name"], shown, bool(spec.get("reason_is_diff"))))
            reasons.add(score.reason)
    return lines


def _score(name: str, score: ScoreRow, is_diff: bool) -> Html:
    found = [] if score.passed is None else ["passed" if score.passed else "failed"]
    found += [] if score.value is None else [number(score.value)]
    said = tag("b", f"{name}: {', '.join(found) or score.status}")
    if not score.reason:
        return said
    reason = markup.diff(stretches(score.reason)) if is_diff else markup.cut(score.reason)
    return said + " · " + reason


def _output_text(output: Output | None) -> str:
    if output is None:
        return "(no answer)"
    calls = [f"{c['name']}({dump_json(c['args'])})" for c in output.tool_calls]
    return "\n".join(filter(None, [output.text, *calls])) or "(empty)"
