"""Sorting one evaluator's failures into named themes, by their words or with a model."""

from __future__ import annotations

from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

from workbench.engine.core import Options
from workbench.engine.planning import plan_run
from workbench.engine.progress import drive
from workbench.evaluators.prompts import filled
from workbench.loops import run_sync
from workbench.models.backend import Backend, Request
from workbench.models.structured import TEXT, ask_json, object_schema
from workbench.records import Case, Output
from workbench.run import Run
from workbench.stats.topics import topics
from workbench.store.runs import note_sources
from workbench.text.wording import one_line

OTHER = "Other"
LONGEST_NAME = 70
REASONS_SHOWN = 40
MAX_ASKED = 1000


def distinct_reasons(failures: pd.DataFrame) -> pd.DataFrame:
    """By reason: its `weight`, `count`, a `case_id`, its `topic` and how `typical` it is."""
    reasons = failures.groupby("reason", sort=False).agg(
        weight=("weight", "sum"), count=("weight", "size"), case_id=("case_id", "first")
    )
    reasons["topic"], reasons["typical"] = topics([*reasons.index], reasons["weight"].to_numpy())
    return reasons.sort_values(["typical", "weight"], ascending=False, kind="stable")


def by_wording(reasons: pd.DataFrame, most: int) -> tuple[pd.Series, dict[str, str]]:
    """Each reason's theme, named by its most typical reason; and each theme's fault."""
    size = reasons.groupby("topic")["count"].transform("sum")
    is_theme = reasons["topic"].between(0, most - 1) & (size > (reasons["count"].sum() > most))
    typical = reasons[is_theme].drop_duplicates("topic")
    names = {topic: one_line(text, LONGEST_NAME) for text, topic in typical["topic"].items()}
    faults = {names[topic]: text for text, topic in typical["topic"].items()}
    return reasons["topic"].map(names).astype(object).where(is_theme, OTHER), faults


def by_model(
    run: Run, reasons: pd.DataFrame, most: int, backend: Backend, options: dict[str, Any]
) -> tuple[pd.Series, dict[str, str]]:
    """The model names themes from a spread of the reasons, and then places each reason.

    Past `MAX_ASKED`, a reason goes where the most typical one with like words went.
    """
    turn = reasons.groupby("topic").cumcount().to_numpy()
    spread = reasons.iloc[np.lexsort((reasons["topic"] % len(reasons), turn))]
    faults = _propose(spread.head(REASONS_SHOWN), most, backend)
    names = [*faults, OTHER]
    kinds = faults | {OTHER: "A fault that is unlike all of those."}
    listed = "\n".join(f"- {name}: {one_line(fault, 300)}" for name, fault in kinds.items())

    def read(found: dict[str, Any]) -> str:
        return names[[name.casefold() for name in names].index(str(found.get("theme")).casefold())]

    async def sorter(input: str) -> Output:
        schema = object_schema(what_went_wrong=TEXT, theme=TEXT | {"enum": names})
        request = _request("choose_theme", schema, reason=input, themes=listed)
        return Output(await ask_json(backend, request, read))

    asked = spread.head(MAX_ASKED)
    cases = [
        Case(f"{case_id}#{number}", [{"role": "user", "content": one_line(reason, 600)}])
        for number, (reason, case_id) in enumerate(asked["case_id"].items())
    ]
    engine = plan_run(
        cases, sorter, (), None, 1, False, Options(purpose="failure themes", **options)
    )
    note_sources(engine.run, [run.stored])
    drive(engine)
    placed = engine.run.outputs()
    said = pd.Series({asked.index[row]: out.text for row, out in placed.items()}, dtype=object)
    themes = said.reindex(reasons.index)
    nearest = themes.groupby(reasons["topic"]).transform("first").where(reasons["topic"] >= 0)
    themes = themes.where(themes.notna(), nearest)
    return themes.where(themes.notna(), OTHER), faults


def _propose(reasons: pd.DataFrame, most: int, backend: Backend) -> dict[str, str]:
    def read(found: dict[str, Any]) -> dict[str, str]:
        try:
            pairs = [(t["name"].strip(), t["fault"].strip()) for t in found["themes"][:most]]
        except (LookupError, TypeError, AttributeError):
            pairs = []
        named = {one_line(n, LONGEST_NAME): c for n, c in pairs if n and c and n.title() != OTHER}
        if not named:
            raise ValueError("no theme with a name and a fault")
        return named

    theme = object_schema(name=TEXT, fault=TEXT)
    schema = object_schema(
        themes={"type": "array", "items": theme, "minItems": 1, "maxItems": most}
    )
    listed = "\n".join(f"- ({n}) {one_line(text, 300)}" for text, n in reasons["count"].items())
    request = _request("propose_themes", schema, reasons=listed, most=str(most))
    return run_sync(ask_json(backend, request, read))


def _request(name: str, schema: dict[str, Any], **values: str) -> Request:
    text = (files(__package__) / "prompts" / f"{name}.txt").read_text(encoding="utf-8").strip()
    return Request([{"role": "user", "content": filled(text, **values)}], schema=schema)
