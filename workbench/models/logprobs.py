"""The chance of each verdict, from the log-probabilities that a server sends with its reply."""

from __future__ import annotations

import re
from bisect import bisect_right
from itertools import accumulate
from math import exp, log
from typing import Any

from workbench.models.backend import Weighing

LEAST_CHANCE = 1e-9

_BEFORE_VERDICT = re.compile(r'"verdict"\s*:\s*"?\s*')


def weigh_verdict(logprobs: Any, answers: list[str]) -> Weighing | None:
    """Read the token that opens a JSON reply's verdict. None if it does not settle which."""
    try:
        tokens = logprobs["content"]
        texts = [each["token"] for each in tokens]
        *_, found = _BEFORE_VERDICT.finditer("".join(texts))
        chosen = tokens[bisect_right([*accumulate(map(len, texts))], found.end())]
        drawn = [chosen, *(chosen.get("top_logprobs") or ())]
        chances = {each["token"]: exp(each["logprob"]) for each in drawn}
        opened = {token: _opened_by(token, answers) for token in chances}
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        return None  # The verdict stands without them.
    if len(opened[chosen["token"]]) != 1 or any(len(each) > 1 for each in opened.values()):
        return None
    listed = [sum(chances[t] for t in chances if opened[t] == [answer]) for answer in answers]
    unlisted = max(1 - sum(chances.values()), 0) / max(listed.count(0), 1)
    return Weighing([log(max(chance or unlisted, LEAST_CHANCE)) for chance in listed])


def _opened_by(token: str, answers: list[str]) -> list[str]:
    start = token.lstrip(' \n":').lower()
    word = re.split(r'[",}]', start)[0]
    if word != start:  # The token closes the verdict too.
        return [answer for answer in answers if answer.lower() == word]
    return [answer for answer in answers if word and answer.lower().startswith(word)]
