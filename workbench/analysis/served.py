"""Notices when one name was answered by several models, within a run or between two."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from workbench.analysis.reader import RunReader
from workbench.errors import InputError

Served = set[tuple[str, str]]
"""Each model that was asked for, with one that the server said answered."""


def mixed_model_notes(run: RunReader) -> list[str]:
    """A note for each agent or evaluator whose model changed during the run."""
    return [
        f"The {kind} {name} asked for {asked}, and was answered by {_listed(models)}, so its rows "
        "are not all one model's."
        for (kind, name), served in sorted(run.stored.served().items())
        if kind != "agent" or name in run.agents
        for asked, models in _by_asked(served).items()
        if len(models) > 1
    ]


def changed_model_notes(baseline: RunReader, candidate: RunReader) -> list[str]:
    """What a reader of a comparison must know of the models behind its two sides."""
    old, new = (
        run.stored.served().get(("agent", run.agents[0]), set()) for run in (baseline, candidate)
    )
    notes = [f"The agent's model changed behind its name: {each}." for each in _changes(old, new)]
    return [*dict.fromkeys(notes + mixed_model_notes(baseline) + mixed_model_notes(candidate))]


def check_same_judges(baseline: RunReader, candidate: RunReader, names: Iterable[str]) -> None:
    """An evaluator that another model answered for is another version of it."""
    old, new = baseline.stored.served(), candidate.stored.served()
    for name in names:
        key = "evaluator", name
        if changes := _changes(old.get(key, set()), new.get(key, set())):
            raise InputError(
                f"The model behind {name} changed ({changes[0]}), so a difference could be the "
                "evaluator's and not the agent's. Score both runs with the model as it is now: "
                "wb.compare(baseline.rescore(evaluators), candidate.rescore(evaluators)). Or "
                "choose others with evaluators=[...]."
            )


def _changes(old: Served, new: Served) -> list[str]:
    before, after = _by_asked(old), _by_asked(new)
    return [
        f"{asked} was {_listed(models)}, and is {_listed(after[asked])}"
        for asked, models in before.items()
        if after.get(asked, models) != models
    ]


def _by_asked(served: Served) -> dict[str, list[str]]:
    models = defaultdict(list)
    for asked, reported in sorted(served):
        models[asked].append(reported)
    return models


def _listed(models: list[str]) -> str:
    more = f" and {len(models) - 3:,} more" if len(models) > 3 else ""
    return " and ".join(models[:3]) + more
