"""`wb.failure_themes`: what goes wrong, how often, and where."""

from __future__ import annotations

import re
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis import markup
from workbench.analysis.items import items_at
from workbench.analysis.reader import AGENT_ERROR
from workbench.engine.core import Options
from workbench.engine.planning import plan_run
from workbench.engine.progress import drive
from workbench.errors import InputError, check_count, choices
from workbench.evaluators.judge import Judge
from workbench.evaluators.prompts import filled
from workbench.loops import run_sync
from workbench.models.backend import Backend, Request
from workbench.models.choose import as_backend
from workbench.models.structured import TEXT, ask_json, object_schema
from workbench.monitoring.fields import hotspots
from workbench.records import Case, Output
from workbench.run import Run, checked_run
from workbench.stats.topics import topics
from workbench.store.runs import DELETED, note_sources
from workbench.text.wording import counted, one_line, percent

AGENT = "(the agent)"
NO_REASON = "No reason given"
THEMES_SHOWN, HOTSPOTS_SHOWN = 12, 5
_CRITERION = "The reply does not have this kind of fault: "
OTHER = "Other"
LONGEST_NAME = 70
REASONS_SHOWN = 40
MAX_ASKED = 1000


def failure_themes(
    run: Run,
    evaluator: str | None = None,
    *,
    model: Any = None,
    max_themes: int = 6,
    by: str | Sequence[str] | None = None,
    **options: Any,
) -> Themes:
    """Group a run's failures by their reasons, and find the fields in which they concentrate.

    Args:
        evaluator: Whose failures to read; otherwise every evaluator's.
        model: Names the themes, and sorts the judges' reasons by meaning, at a call a reason.
            Without it they are grouped by their words, and nothing is sent anywhere.
        max_themes: The most for each evaluator. What is left is "Other".
        by: The fields to look in. By default, all that have a few short values.
        options: Those of `evaluate`, for the model's calls.
    """
    run = checked_run(run)
    tables = run.tables
    check_count("max_themes", max_themes, 50)
    if options and model is None:
        raise InputError(f"{', '.join(options)} is not an argument, or needs a model.")
    rated = [*tables.evaluators[tables.gives_verdicts]]
    if evaluator is not None and evaluator not in rated:
        raise InputError(
            f'The run has no pass/fail evaluator "{evaluator}". {choices(str(evaluator), rated)}'
        )
    wanted = [run.evaluators.index(name) for name in ([evaluator] if evaluator else rated)]
    marks = tables.marks[tables.marks["evaluator"].isin(wanted)].dropna(subset="passed")
    places = hotspots(run, marks, by)

    failed = marks[marks["passed"] == 0]
    failed = failed[(failed["status"] != AGENT_ERROR) | ~failed["row"].duplicated()]
    scores = tables.scores(failed)
    failures = scores[["agent", "case_id", "repeat"]].assign(
        evaluator=scores["evaluator"].mask(scores["status"] == "agent_error", AGENT),
        reason=scores["reason"].str.strip().replace("", NO_REASON),
        weight=tables.sample_weights[failed["case"]],
        row=failed["row"].to_numpy(),
    )
    judges = {spec["name"] for spec in run.stored.plan.evaluators if spec["kind"] == "llm"}
    gone = failures["reason"] == DELETED
    parts, faults = [failures[gone].assign(theme=OTHER, typical=-1.0)], dict[Any, str]()
    for name, own in failures[~gone].groupby("evaluator", sort=False):
        reasons = distinct_reasons(own)
        if model is not None and name in judges:
            themes, asks = by_model(run, reasons, max_themes, as_backend(model), options)
        else:
            themes, asks = by_wording(reasons, max_themes)
        faults |= {(name, theme): ask for theme, ask in asks.items()}
        typical = own["reason"].map(reasons["typical"])
        parts.append(own.assign(theme=own["reason"].map(themes), typical=typical))
    found = pd.concat([part for part in parts if len(part)] or parts)
    outputs = tables.sample_weights[marks.drop_duplicates("row")["case"]].sum()
    return Themes(run, found, faults, places, outputs, model)


class Themes:
    """`table` has the themes, `failures` each one's members, and `hotspots` where they gather."""

    def __init__(
        self,
        run: Run,
        failures: pd.DataFrame,
        faults: dict[tuple[str, str], str],
        hotspots: pd.DataFrame,
        outputs: float,
        model: Any,
    ) -> None:
        self.run, self.hotspots, self._faults, self._model = run, hotspots, faults, model
        self._members = failures.sort_values("typical", ascending=False, kind="stable")
        self.failures = failures.sort_index().drop(columns=["weight", "row", "typical"])
        table = self._members.groupby(["theme", "evaluator"], as_index=False, sort=False).agg(
            count=("weight", "size"), weight=("weight", "sum"), reason=("reason", "first")
        )
        table = table.assign(is_rest=table["theme"] == OTHER)
        table = table.sort_values(["is_rest", "weight"], ascending=[True, False], ignore_index=True)
        weight = table["weight"]
        self.table = table[["theme", "evaluator", "count"]].assign(
            share=weight / weight.sum(), rate=weight / outputs, reason=table["reason"]
        )
        """`share` is of failed verdicts, and `rate` of all outputs. `reason` is a typical one."""

    def examples(self, theme: int | str, n: int = 5) -> pd.DataFrame:
        """The most typical failures in a theme, which is a name or a number in `table`."""
        row = self._theme(theme)
        members = self._members
        own = members[
            (members["theme"] == row["theme"]) & (members["evaluator"] == row["evaluator"])
        ]
        own = own.iloc[own.groupby("reason").cumcount().argsort(kind="stable")].head(n)
        positions = self.run.stored.plan.place(own["row"].to_numpy())[1]
        cases = self.run.stored.cases(positions)
        replies = {item.row: item.output.text for item in items_at(self.run.stored, own["row"])}
        return (
            own[["case_id"]]
            .reset_index(drop=True)
            .assign(
                input=[cases[position].input for position in positions],
                output=[replies.get(number) for number in own["row"]],
                reason=own["reason"].to_numpy(),
            )
        )

    def judge(self, theme: int | str, name: str | None = None, *, model: Any = None) -> Judge:
        """A first draft of a judge that fails a reply with this theme's fault."""
        row = self._theme(theme)
        fault = self._faults.get((row["evaluator"], row["theme"]))
        if not fault or row["evaluator"] == AGENT or row["theme"] == NO_REASON:
            raise InputError(f'"{row["theme"]}" is not one fault of a reply. Choose another theme.')
        name = name or "no_" + "_".join(
            re.sub(r"[ -/:-@\[-`{-~…]", " ", row["theme"]).lower().split()[:5]
        )
        # A reason's braces are text, and must not become variables.
        prompt = re.sub(r"\{(?=\{)", "{ ", _CRITERION + one_line(fault, 400))
        return Judge(name, prompt, model=self._model if model is None else model)

    def _theme(self, theme: int | str) -> pd.Series:
        found = self.table[
            (self.table["theme"] if isinstance(theme, str) else self.table.index) == theme
        ]
        if found.empty:
            hint = choices(str(theme), self.table["theme"])
            raise InputError(
                f"There is no theme {theme!r}. Give its number in table, or its name. {hint}"
            )
        return found.iloc[0]

    @property
    def headline(self) -> str:
        if self.table.empty:
            return "Nothing failed"
        themes = (self.table["theme"] != OTHER).sum()
        failed, outputs = len(self.failures), self._members["row"].nunique()
        if outputs < failed:
            on = f"on {counted(outputs, 'output')}"
            return f"{failed:,} failed verdicts {on}, in {counted(themes, 'theme')}"
        return f"{counted(failed, 'failure')} in {counted(themes, 'theme')}"

    @property
    def sentences(self) -> list[str]:
        """Where failures concentrate."""
        said = [
            f"{row.evaluator} fails {percent(row.rate)} of the time where {row.field} is "
            f'"{row.value:.60}" ({row.failed:,} of {row.n:,}), '
            f"and {percent(row.elsewhere)} elsewhere."
            for row in self.hotspots.head(HOTSPOTS_SHOWN).itertuples()
        ]
        return said or ["Failures don't clearly concentrate in any field."] * bool(len(self.table))

    def __repr__(self) -> str:
        lines = [
            f"{row.Index:>2}  {row.share:>4.0%}  {row.evaluator}: {row.theme} ({row.count:,})"
            for row in self.table.itertuples()
        ]
        return "\n".join([self.headline, *lines, *self.sentences])

    def _repr_html_(self) -> str:
        rows = []
        for number, row in self.table.head(THEMES_SHOWN).iterrows():
            example = self.examples(number, 1).iloc[0]
            said = [one_line(text, 110) for text in example[["input", "output"]].dropna()]
            shown = f'<div style="opacity:.7">{escape(" → ".join(said))}</div>'
            theme = f"<b>{escape(row['theme'])}</b>{shown}"
            figures = f"{row['count']:,}", percent(row["share"])
            rows.append([str(number), theme, escape(row["evaluator"]), *figures])
        heads = ["", "theme, with an example", "evaluator", "count", "share"]
        more = [f"table has {len(self.table) - len(rows)} more."] * (len(rows) < len(self.table))
        return markup.card(self.headline, markup.table(heads, rows), more + self.sentences)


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
