"""`wb.failure_themes`: what goes wrong, how often, and where."""

from __future__ import annotations

import re
from collections.abc import Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from workbench import markup
from workbench.analysis.items import items_at
from workbench.analysis.reader import AGENT_ERROR
from workbench.engine import Evaluation, NewRun, RunOptions
from workbench.errors import InputError, check_count, choices
from workbench.evaluators.judge import Judge
from workbench.evaluators.prompts import filled
from workbench.loops import run_sync
from workbench.markup import tag
from workbench.models.backend import Backend, Request
from workbench.models.choose import as_backend
from workbench.models.structured import TEXT, ask_json, object_schema
from workbench.monitoring.fields import hotspots
from workbench.records import Case, Output
from workbench.run import Run, checked_run
from workbench.stats.topics import topics
from workbench.store.runs import DELETED, note_sources
from workbench.text.wording import counted, one_line, percent

if TYPE_CHECKING:
    from workbench._typing import ModelLike, RunLike

AGENT = "(the agent)"
NO_REASON = "No reason given"
THEMES_SHOWN, HOTSPOTS_SHOWN = 12, 5
_CRITERION = "The reply does not have this kind of fault: "
OTHER = "Other"
MAX_NAME_LENGTH = 70
REASONS_SHOWN = 40
MAX_ASKED = 1000


def failure_themes(
    run: RunLike,
    evaluator: str | None = None,
    *,
    model: ModelLike = None,
    max_themes: int = 6,
    by: str | Sequence[str] | None = None,
    **options: Unpack[RunOptions],
) -> Themes:
    """Group a run's failures by their reasons, and find the fields in which they concentrate.

    Args:
        run: The run, or its name.
        evaluator: Whose failures to read; otherwise every evaluator's.
        model: Names the themes, and sorts the judges' reasons by meaning, at a call a reason.
            Without it they are grouped by their words, and nothing is sent anywhere.
        max_themes: The most for each evaluator. What is left is "Other".
        by: The fields to look in. By default, all that have a few short values.
        **options: Those of `evaluate`, for the model's calls.

    Returns:
        The themes in `.table`, their members in `.failures`, and the fields in `.hotspots`.
    """
    run = checked_run(run)
    reader = run.reader
    check_count("max_themes", max_themes, 50)
    if options and model is None:
        raise InputError(f"{', '.join(options)} is not an argument, or needs a model.")
    rated = [*reader.evaluator_names[reader.gives_verdicts]]
    if evaluator is not None and evaluator not in rated:
        raise InputError(
            f'The run has no pass/fail evaluator "{evaluator}". {choices(str(evaluator), rated)}'
        )
    wanted = [run.evaluators.index(name) for name in ([evaluator] if evaluator else rated)]
    verdicts = reader.coded_scores.dropna(subset="passed")
    verdicts = verdicts[verdicts["evaluator"].isin(wanted)]
    found_hotspots = hotspots(run, verdicts, by)

    failed = verdicts[verdicts["passed"] == 0]
    failed = failed[(failed["status"] != AGENT_ERROR) | ~failed["row"].duplicated()]
    scores = reader.scores_frame(failed)
    failures = scores[["agent", "case_id", "repeat"]].assign(
        evaluator=scores["evaluator"].mask(scores["status"].isin(["agent_error", "paused"]), AGENT),
        reason=scores["reason"].str.strip().replace("", NO_REASON),
        weight=reader.sample_weights[failed["case"]],
        row=failed["row"].to_numpy(),
    )
    judges = {spec["name"] for spec in run.stored.plan.evaluators if spec["kind"] == "llm"}
    gone = failures["reason"] == DELETED
    parts, faults = [failures[gone].assign(theme=OTHER, typical=-1.0)], dict[Any, str]()
    for name, own in failures[~gone].groupby("evaluator", sort=False):
        reasons = _distinct_reasons(own)
        if model is not None and name in judges:
            themes, own_faults = _group_by_model(
                run, reasons, max_themes, as_backend(model), options
            )
        else:
            themes, own_faults = _group_by_wording(reasons, max_themes)
        faults |= {(name, theme): fault for theme, fault in own_faults.items()}
        typical = own["reason"].map(reasons["typical"])
        parts.append(own.assign(theme=own["reason"].map(themes), typical=typical))
    found = pd.concat([part for part in parts if len(part)] or parts)
    outputs = reader.sample_weights[verdicts.drop_duplicates("row")["case"]].sum()
    return Themes(run, found, faults, found_hotspots, outputs, model)


class Themes:
    """`table` has the themes, `failures` each one's members, and `hotspots` where they gather."""

    def __init__(
        self,
        run: Run,
        failures: pd.DataFrame,
        faults: dict[tuple[str, str], str],
        hotspots: pd.DataFrame,
        outputs: float,
        model: ModelLike,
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
        """Show the most typical failures in a theme.

        Args:
            theme: Its name, or its number in `table`.
            n: How many.

        Returns:
            One row a failure: `case_id input output reason`.
        """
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

    def judge(self, theme: int | str, name: str | None = None, *, model: ModelLike = None) -> Judge:
        """Draft a judge that fails a reply with a theme's fault.

        Args:
            theme: Its name, or its number in `table`.
            name: The judge's. By default, one made from the theme's.
            model: By default, the one that named the themes.

        Returns:
            The judge.
        """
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
        if said or self.table.empty:
            return said
        return ["Failures don't clearly concentrate in any field."]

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
            theme = tag("b", row["theme"]) + tag("div", " → ".join(said), style="opacity:.7")
            figures = f"{row['count']:,}", percent(row["share"])
            rows.append([str(number), theme, row["evaluator"], *figures])
        heads = ["", "theme, with an example", "evaluator", "count", "share"]
        hidden = len(self.table) - len(rows)
        more = [f"table has {hidden} more."] if hidden else []
        return markup.card(self.headline, markup.table(heads, rows), more + self.sentences)


def _distinct_reasons(failures: pd.DataFrame) -> pd.DataFrame:
    """By reason: its `weight`, `count`, a `case_id`, its `topic` and how `typical` it is."""
    reasons = failures.groupby("reason", sort=False).agg(
        weight=("weight", "sum"), count=("weight", "size"), case_id=("case_id", "first")
    )
    reasons["topic"], reasons["typical"] = topics([*reasons.index], reasons["weight"].to_numpy())
    return reasons.sort_values(["typical", "weight"], ascending=False, kind="stable")


def _group_by_wording(reasons: pd.DataFrame, max_themes: int) -> tuple[pd.Series, dict[str, str]]:
    """Each reason's theme, named by its most typical reason; and each theme's fault."""
    size = reasons.groupby("topic")["count"].transform("sum")
    # A lone failure makes a theme only where there are so few that each can have its own.
    min_size = 2 if reasons["count"].sum() > max_themes else 1
    is_theme = reasons["topic"].between(0, max_themes - 1) & (size >= min_size)
    typical = reasons[is_theme].drop_duplicates("topic")
    names = {topic: one_line(text, MAX_NAME_LENGTH) for text, topic in typical["topic"].items()}
    faults = {names[topic]: text for text, topic in typical["topic"].items()}
    return reasons["topic"].map(names).astype(object).where(is_theme, OTHER), faults


def _group_by_model(
    run: Run, reasons: pd.DataFrame, max_themes: int, backend: Backend, options: RunOptions
) -> tuple[pd.Series, dict[str, str]]:
    """The model names themes from a spread of the reasons, and then places each reason.

    Past `MAX_ASKED`, a reason goes where the most typical one with like words went.
    """
    turn = reasons.groupby("topic").cumcount().to_numpy()
    spread = reasons.iloc[np.lexsort((reasons["topic"] % len(reasons), turn))]
    faults = _propose(spread.head(REASONS_SHOWN), max_themes, backend)
    names = [*faults, OTHER]
    folded = [name.casefold() for name in names]
    kinds = faults | {OTHER: "A fault that is unlike all of those."}
    listed = "\n".join(f"- {name}: {one_line(fault, 300)}" for name, fault in kinds.items())

    def read(found: dict[str, Any]) -> str:
        return names[folded.index(str(found.get("theme")).casefold())]

    async def sorter(input: str) -> Output:
        schema = object_schema(what_went_wrong=TEXT, theme=TEXT | {"enum": names})
        request = _request("choose_theme", schema, reason=input, themes=listed)
        return Output(await ask_json(backend, request, read))

    asked = spread.head(MAX_ASKED)
    cases = [
        Case(f"{case_id}#{number}", [{"role": "user", "content": one_line(reason, 600)}])
        for number, (reason, case_id) in enumerate(asked["case_id"].items())
    ]
    evaluation = Evaluation(NewRun(cases, sorter), options, purpose="failure themes")
    note_sources(evaluation.stored, [run.stored])
    placed = evaluation.run().outputs()
    said = pd.Series({asked.index[row]: out.text for row, out in placed.items()}, dtype=object)
    themes = said.reindex(reasons.index)
    nearest = themes.groupby(reasons["topic"]).transform("first").where(reasons["topic"] >= 0)
    themes = themes.where(themes.notna(), nearest)
    return themes.where(themes.notna(), OTHER), faults


def _propose(reasons: pd.DataFrame, max_themes: int, backend: Backend) -> dict[str, str]:
    def read(found: dict[str, Any]) -> dict[str, str]:
        try:
            pairs = [(t["name"].strip(), t["fault"].strip()) for t in found["themes"][:max_themes]]
        except (LookupError, TypeError, AttributeError):
            pairs = []
        named = {
            one_line(n, MAX_NAME_LENGTH): c for n, c in pairs if n and c and n.title() != OTHER
        }
        if not named:
            raise ValueError("no theme with a name and a fault")
        return named

    theme = object_schema(name=TEXT, fault=TEXT)
    schema = object_schema(
        themes={"type": "array", "items": theme, "minItems": 1, "maxItems": max_themes}
    )
    listed = "\n".join(f"- ({n}) {one_line(text, 300)}" for text, n in reasons["count"].items())
    request = _request("propose_themes", schema, reasons=listed, most=str(max_themes))
    return run_sync(ask_json(backend, request, read))


def _request(name: str, schema: dict[str, Any], **values: str) -> Request:
    text = (files(__package__) / "prompts" / f"{name}.txt").read_text(encoding="utf-8").strip()
    return Request([{"role": "user", "content": filled(text, **values)}], schema=schema)
