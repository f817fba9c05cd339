"""A question's prompt as raters read it: without what people said of any item."""

from __future__ import annotations

import re
from functools import lru_cache

import regex

from workbench.analysis.items import Item
from workbench.evaluators.question import Question
from workbench.records import text_of
from workbench.store.labels import read_labels
from workbench.store.versions import versions
from workbench.store.workspace import Workspace

EXAMPLES_HEADING = "\n\nHow people judged other replies:\n"
"""What `wb.align` puts after this in a prompt is people's labels."""
MIN_QUOTED_WORDS = 3
"""A shorter text may be in a prompt by chance."""

_FIRST_SENTENCE = re.compile(r".*?(?:[.?!।](?=\s)|(?=\n)|$)")
_PASSAGE_START = re.compile(r"(?=\n[ \t\r]*\n|\n[ \t]*(?:[-*•]|\d+[.)]) )")
_ALIGNED_EXAMPLE = re.compile(r'" People said \S')
_WORD = regex.compile(r"\w+")


def blind_prompt(question: Question, item: Item) -> str:
    """Return the prompt without each paragraph or list entry that gives a label away.

    That is an example that `wb.align` wrote, wherever an edit has moved it; a passage that quotes
    this item's request and reply; and one that quotes a rater's reason. The first sentence is the
    question itself, and stays.
    """
    prompt = question.prompt.partition(EXAMPLES_HEADING)[0]
    if not (rest := _FIRST_SENTENCE.sub("", prompt, count=1)):
        return prompt
    asked = [text_of(turn) for turn in item.case.messages if turn["role"] == "user"]
    own = [_words(text) for text in (*asked[-1:], item.output.text)]
    is_telling = len("".join(own).split()) >= MIN_QUOTED_WORDS
    reasons = _quoted_reasons(item.run.workspace, question.name, prompt)

    def is_blind(passage: str) -> bool:
        words = _words(passage)
        return not (
            _ALIGNED_EXAMPLE.search(passage)
            or (is_telling and all(text in words for text in own))
            or any(reason in words for reason in reasons)
        )

    return prompt.removesuffix(rest) + "".join(filter(is_blind, _PASSAGE_START.split(rest)))


@lru_cache(maxsize=64)
def _quoted_reasons(workspace: Workspace, name: str, prompt: str) -> set[str]:
    """Return the reasons that this prompt took from raters, and not raters from a prompt."""
    words = _words(prompt)
    earlier = [(each["at"], _words(each.get("prompt") or "")) for each in versions(workspace, name)]
    given = [(x.at, _words(x.reason)) for x in read_labels(workspace) if x.evaluator == name]
    return {
        reason
        for at, reason in given
        if reason in words
        and len(reason.split()) >= MIN_QUOTED_WORDS
        and not any(written < at and reason in old for written, old in earlier)
    }


def _words(text: str) -> str:
    """Return text in a form in which a quotation is found, whatever its case and punctuation."""
    return f" {' '.join(_WORD.findall(text.casefold()))} "
