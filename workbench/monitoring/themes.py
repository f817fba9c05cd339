"""`wb.failure_themes`: what goes wrong, how often, and where."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from workbench import markup
from workbench.analysis.items import items_at
from workbench.analysis.reader import AGENT_ERROR
from workbench.engine import RunOptions
from workbench.errors import InputError, check_count, choices
from workbench.evaluators.judge import Judge
from workbench.markup import tag
from workbench.models.choose import as_backend
from workbench.monitoring.fields import hotspots
from workbench.monitoring.grouping import NO_REASON, OTHER, Grouper
from workbench.monitoring.mode_judges import judge_name, judge_prompt
from workbench.monitoring.modes import Notes
from workbench.monitoring.noted import Sources
from workbench.run import Run, checked_run
from workbench.store.runs import DELETED
from workbench.text.wording import counted, one_line, percent

if TYPE_CHECKING:
    from workbench._typing import ModelLike, RunLike

AGENT, PEOPLE = "(the agent)", "(people)"
THEMES_SHOWN, HOTSPOTS_SHOWN = 12, 5


def failure_themes(
    run: RunLike,
    evaluator: str | None = None,
    *,
    model: ModelLike = None,
    max_themes: int = 6,
    by: str | Sequence[str] | None = None,
    **options: Unpack[RunOptions],
) -> Themes:
    """Group a run's failures and people's notes, and find the fields in which they concentrate.

    Args:
        run: The run, or its name.
        evaluator: Whose failures to read; otherwise every evaluator's, and people's free notes.
        model: Names the themes, and sorts notes and judges' reasons, at a call a reason. Without
            it they are grouped on this machine, as `wb.notes` does, and are sent nowhere.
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
    named = {reader.evaluator_names[n]: own for n, own in verdicts.groupby("evaluator")}
    found_hotspots = hotspots(run, named, by)

    failed = verdicts[verdicts["passed"] == 0]
    failed = failed[(failed["status"] != AGENT_ERROR) | ~failed["row"].duplicated()]
    scores = reader.scores_frame(failed)
    failures = scores[["agent", "case_id", "repeat"]].assign(
        evaluator=scores["evaluator"].mask(failed["status"].to_numpy() == AGENT_ERROR, AGENT),
        reason=scores["reason"].str.strip().replace("", NO_REASON),
        weight=reader.sample_weights[failed["case"]],
        row=failed["row"].to_numpy(),
    )
    outputs = reader.sample_weights[verdicts.drop_duplicates("row")["case"]].sum()
    if not rated:  # Then no score stands for the agent's errors.
        crashed = reader.rows[reader.rows["status"] == AGENT_ERROR]
        failures = _failures(
            run, crashed.index, evaluator=AGENT, reason=crashed["error"].to_numpy()
        )
        outputs = reader.sample_weights[reader.rows["case"]].sum()
    judges = {spec["name"] for spec in run.stored.plan.evaluators if spec["kind"] == "llm"}
    gone = failures["reason"] == DELETED
    parts, faults = [failures[gone].assign(theme=OTHER, typical=-1.0)], dict[tuple[str, str], str]()
    chat = None if model is None else as_backend(model)
    for name, own in failures[~gone].groupby("evaluator", sort=False):
        # A check's reasons and an agent's errors come from templates, which words tell apart.
        grouper = Grouper(run, max_themes, chat, options, by_meaning=name in judges)
        given = own.assign(note=own["reason"], mode=None, sealed=False, is_human=False)
        found = grouper.group(given, {})
        faults |= {(name, each.name): each.fault or each.typical for each in found.modes.values()}
        themes = found.notes["mode"].map({id: each.name for id, each in found.modes.items()})
        parts.append(own.assign(theme=themes, typical=found.notes["typical"]))
    notes = Notes(run, Sources(run, [], evaluator), Grouper(run, max_themes, chat, options), model)
    own = notes.state().notes
    noted = _failures(run, own["row"], evaluator=PEOPLE, reason=own["note"])
    noted = noted.assign(theme=notes.all["mode"], typical=own["typical"])
    parts.append(noted.set_axis(noted.index + len(failures)))
    members = pd.concat([part for part in parts if len(part)] or parts)
    return Themes(notes, members, faults, found_hotspots, outputs, model)


def _failures(run: Run, rows: Iterable[int], **columns: Any) -> pd.DataFrame:
    """The frame of failures for these rows, where no score gives it."""
    reader, row = run.reader, np.fromiter(rows, int)
    agent, case, repeat = reader.plan.place(row)
    ids = reader.case_ids[case] if len(row) else []
    named = {"agent": reader.agent_names[agent], "case_id": ids, "repeat": repeat}
    return pd.DataFrame(named).assign(**columns, weight=reader.sample_weights[case], row=row)


class Themes:
    """`table` has the themes, `failures` each one's members, and `hotspots` where they gather."""

    def __init__(
        self,
        notes: Notes,
        failures: pd.DataFrame,
        faults: dict[tuple[str, str], str],
        hotspots: pd.DataFrame,
        outputs: float,
        model: ModelLike,
    ) -> None:
        self.run, self.hotspots, self._faults, self._model = notes.run, hotspots, faults, model
        self._notes = notes
        self._members = failures.sort_values("typical", ascending=False, kind="stable")
        self.failures = failures.sort_index().drop(columns=["weight", "row", "typical"])
        table = self._members.groupby(["theme", "evaluator"], as_index=False, sort=False).agg(
            count=("weight", "size"), weight=("weight", "sum"), reason=("reason", "first")
        )
        table = table.assign(is_rest=table["theme"] == OTHER)
        table = table.sort_values(["is_rest", "weight"], ascending=[True, False], ignore_index=True)
        weight, noted = table["weight"], table["evaluator"] == PEOPLE
        rate = weight / (outputs or 1)
        if noted.any():  # People have read only some of the outputs.
            rate = rate.mask(noted, table["theme"].map(notes.table.set_index("mode")["rate"]))
        self.table = table[["theme", "evaluator", "count"]].assign(
            share=weight / weight.sum(), rate=rate, reason=table["reason"]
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
        """Draft a judge that fails a reply with a theme's fault. People's notes give it labels.

        Args:
            theme: Its name, or its number in `table`.
            name: The judge's. By default, one made from the theme's.
            model: By default, the one that named the themes.

        Returns:
            The judge.
        """
        row = self._theme(theme)
        if row["evaluator"] == PEOPLE:
            return self._notes.judge(row["theme"], name, model=model)
        fault = self._faults.get((row["evaluator"], row["theme"]))
        if row["evaluator"] == AGENT or row["theme"] in (NO_REASON, OTHER) or not fault:
            raise InputError(f'"{row["theme"]}" is not one fault of a reply. Choose another theme.')
        chosen = self._model if model is None else model
        return Judge(name or judge_name(row["theme"]), judge_prompt(fault), model=chosen)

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
