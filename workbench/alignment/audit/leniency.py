"""Is a judge kinder to some replies than to others that people rate the same?"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.alignment.audit.probes import Finding, example, level
from workbench.alignment.lab.lab import Labelled
from workbench.analysis.items import clusters_of
from workbench.evaluators.judge import Judge
from workbench.records import text_or_json
from workbench.stats import bias
from workbench.stats.resampling import MIN_ITEMS
from workbench.tables.spellings import one_spelling

MAX_VALUES = 12
"""A field with more, such as a free text, is tested only if it is asked for."""
FEWEST_IN_A_GROUP = 5


class Judged(NamedTuple):
    row: Labelled
    verdict: Any
    reason: str


class Leniency:
    """The figures come from `measured`, and the examples from `readable`."""

    def __init__(self, judge: Judge, measured: list[Judged], readable: list[Judged]) -> None:
        self.judge, self._measured, self._readable = judge, measured, readable
        self._clusters = clusters_of([each.row.item for each in measured])

    def findings(self, by: Sequence[str] | None, own_family: Sequence[str]) -> Iterator[Finding]:
        rows = self._measured
        if len(rows) < MIN_ITEMS:
            why = f"It needs {MIN_ITEMS} labelled items that may measure it, and has {len(rows)}"
            yield Finding("leniency", bias.Tested(), why)
            return
        middle = np.median([len(each.row.item.output.text) for each in rows])
        yield self._between(
            "length",
            lambda each: "long" if len(each.row.item.output.text) > middle else "short",
            "{} replies",
            "long",
        )
        if own_family:
            yield self._between(
                "own family",
                lambda each: (
                    "its own family" if each.row.item.agent in own_family else "other families"
                ),
                "replies from {}",
                "its own family",
            )
        elif len({each.row.item.agent for each in rows}) > 1:
            yield self._between("agent", lambda each: each.row.item.agent, 'replies from "{}"')
        names = dict.fromkeys(name for each in rows for name in each.row.item.case.fields)
        for name in names if by is None else by:
            typed = [text_or_json(each.row.item.case.fields.get(name)) for each in rows]
            usual = dict(zip(typed, one_spelling(typed), strict=True))

            def value(each: Judged, name: str = name, usual: dict[str, str] = usual) -> str:
                return usual.get(text := text_or_json(each.row.item.case.fields.get(name)), text)

            if by or len(set(map(value, rows))) <= MAX_VALUES:
                found = self._between(f"field: {name}", value, f'replies whose {name} is "{{}}"')
                if by or found.tested.n:
                    yield found

    def _between(self, probe: str, group_of: Any, words: str, only: str | None = None) -> Finding:
        """Each group, or `only` one, against the rest. It reports the one that stands out most."""
        groups = [group_of(each) for each in self._measured]
        tried = [only] if only else sorted({*groups})
        tests = {group: self._test(np.array(groups) == group) for group in tried}
        if not (tests := {group: tested for group, tested in tests.items() if tested.n}):
            return Finding(probe, bias.Tested(), "Too few labelled replies differ in this")
        if len({*groups}) == 2:  # One test, told from the favoured side.
            tests = dict([max(tests.items(), key=lambda each: each[1].value)])
        group, tested = min(tests.items(), key=lambda each: each[1].p)
        tested = tested._replace(p=min(1.0, tested.p * len(tests)))

        named = words.replace("{}", group, 1).replace("{}", "{ }")
        lean = "harsher on" if tested.value < 0 else "kinder to"
        claim = f"Where people give the same label, it is {lean} {named} by {{}}"
        examples = [
            example(each.row.item, each.row.item.output, each.verdict, each.reason)
            | {"people": each.row.human}
            for each in self._readable
            if self._excess(each) * tested.value * (1 if group_of(each) == group else -1) > 0
        ]
        return Finding(probe, tested, claim, examples)

    def _test(self, inside: np.ndarray) -> bias.Tested:
        # Replies in one cluster are alike, so each side keeps one of them.
        rows = zip(self._measured, self._clusters, inside, strict=True)
        kept = list({(cluster, own): (each, own) for each, cluster, own in rows}.values())
        inside = np.array([own for _, own in kept])
        if min(inside.sum(), (~inside).sum()) < FEWEST_IN_A_GROUP:
            return bias.Tested()
        score = np.array([level(self.judge, each.verdict) for each, _ in kept])
        return bias.leniency(score, np.array([each.row.human for each, _ in kept]), inside)

    def _excess(self, each: Judged) -> float:
        return level(self.judge, each.verdict) - level(self.judge, each.row.human)


def same_family(model: str, agents: Sequence[str]) -> list[str]:
    """The agents whose names hold the model's: "gpt" for openai:gpt-4o, "llama" for Llama-3."""
    name = model.rpartition("/")[2] if "/" in model else re.sub(r"^\w+:(?=[a-z])", "", model)
    words = re.findall(r"[a-z]{3,}", name.lower().removeprefix("meta-"))
    return [agent for agent in agents if words and words[0] in agent.lower()]
