"""`RunReader`: a stored run as frames and arrays, each read when it is first wanted."""

from __future__ import annotations

import json
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.agents.pauses import is_pause
from workbench.analysis.clustering import MAY_LINK, cluster_codes
from workbench.errors import InputError, choices
from workbench.messages.conversations import turn_in_reason
from workbench.spans.trees import with_calls_seen
from workbench.stats.common_items import balanced, common_items
from workbench.store import columns
from workbench.store.columns import STATUSES
from workbench.store.files import with_paths
from workbench.store.runs import StoredRun
from workbench.store.stops import Stop, Until, stop_of, until_of

OK, AGENT_ERROR, NOT_APPLICABLE, ERROR = range(len(STATUSES))

OUTPUT_COLUMNS = [
    *("agent", "case_id", "repeat", "item", "input", "output", "tool_calls"),
    *("latency_s", "input_tokens", "output_tokens", "cost", "error", "passed"),
]
SCORE_COLUMNS = [
    *("agent", "case_id", "repeat", "item", "evaluator", "version"),
    *("status", "passed", "value", "reason"),
]
SUMMARY_COLUMNS = [
    *("agent", "evaluator", "n", "passed", "rate", "low", "high", "mean"),
    *("not_applicable", "agent_errors", "errors"),
]
_OPTIONAL_SCORE_COLUMNS = {"category": object, "confidence": float}
_TAKEN = {*OUTPUT_COLUMNS, *SCORE_COLUMNS, *SUMMARY_COLUMNS}


class RunReader:
    """What analysis reads of a stored run: all of it, or one agent's part.

    Its frames hold codes and numbers, for sums. Their `agent` and `evaluator` columns are positions
    in `agent_names` and `evaluator_names`, `case` is a position in `case_ids`, and `status` one in
    `STATUSES`. `outputs_frame` and `scores_frame` give what users see.
    """

    def __init__(self, stored: StoredRun, agent: str | None = None) -> None:
        self.stored, self.plan, self.workspace = stored, stored.plan, stored.workspace
        self.id, self.name = stored.id, stored.name
        self.agent = agent
        """The one agent to which it is narrowed, if any."""
        self.agents = list(self.plan.agents) if agent is None else [agent]
        self.evaluators = [spec["name"] for spec in self.plan.evaluators]
        self.agent_names = np.array(list(self.plan.agents), object)
        """Every agent of the stored run, even where it is narrowed to one."""
        self.evaluator_names = np.array(self.evaluators, object)
        self.agent_numbers = [n for n, name in enumerate(self.agent_names) if name in self.agents]

    def __getitem__(self, agent: str) -> RunReader:
        """One agent's part."""
        if agent not in self.agents:
            raise InputError(f"The run has no agent {agent!r}. {choices(str(agent), self.agents)}")
        part = RunReader(self.stored, agent)
        part.stop = self.stop
        return part

    @cached_property
    def stop(self) -> Stop | None:
        """Where it stopped early, unless a fault stopped it or it is still going."""
        return stop_of(self.stored)

    @cached_property
    def until(self) -> Until | None:
        return until_of(self.stored)

    @cached_property
    def reached(self) -> np.ndarray:
        """By agent and case, whether the case is in the part on which the figures rest."""
        reached = np.full((len(self.agent_names), self.plan.cases), not self.stop)
        if stop := self.stop:
            for agent, count in enumerate(stop.reached):
                reached[agent, stop.order[:count]] = True
        return reached

    @cached_property
    def is_early(self) -> np.ndarray:
        """For each agent, whether its figures were taken before its last case."""
        is_cut = not self.stop and not self.stored.finished
        return np.asarray(~self.reached.all(axis=1) | is_cut)

    @cached_property
    def heaviest(self) -> float:
        """The weight of the largest cluster's cases."""
        return float(np.bincount(self.clusters, self.sample_weights).max())

    @cached_property
    def coded_scores(self) -> pd.DataFrame:
        """One row a score: row, evaluator, status, passed, value, weight, agent, case, repeat."""
        found = columns.score_columns(self.stored, self.agents)._asdict()
        row, evaluator = np.divmod(found.pop("key"), max(len(self.evaluators), 1))
        scores = pd.DataFrame({"row": row, "evaluator": evaluator, **found})
        scores["agent"], scores["case"], scores["repeat"] = self.plan.place(row)
        return scores

    def scores_of(self, evaluator: str) -> pd.DataFrame:
        """One evaluator's part of `coded_scores`."""
        scores = self.coded_scores
        return scores[scores["evaluator"] == self.evaluators.index(evaluator)]

    def reasons(self, rows: Iterable[int]) -> dict[tuple[int, int], str]:
        """The reasons of the scores in these rows, by row and evaluator's number."""
        return columns.reasons_at(self.stored, rows)

    @cached_property
    def planned_scores(self) -> pd.DataFrame:
        """The `coded_scores` of the part that was `reached`, and an error for each that it lacks.

        The index of an added score is past those of `coded_scores`.
        """
        plan, scores, width = self.plan, self.coded_scores, len(self.evaluators)
        if len(scores) == plan.cases * plan.repeats * len(self.agent_numbers) * width:
            return scores
        agent, case, _ = plan.place(np.arange(plan.rows))
        due = np.isin(agent, self.agent_numbers) & self.reached[agent, case]
        missing = np.repeat(due, width)
        missing[scores["row"] * width + scores["evaluator"]] = False
        row, evaluator = np.divmod(np.flatnonzero(missing), width)
        added = pd.DataFrame({"row": row, "evaluator": evaluator, "status": ERROR, "weight": 1.0})
        added["agent"], added["case"], added["repeat"] = plan.place(row)
        scores = pd.concat([scores, added], ignore_index=True) if len(added) else scores
        return scores[due[scores["row"]]]

    @cached_property
    def rows(self) -> pd.DataFrame:
        """One row an output, by row number: item, status, error, agent, case, repeat."""
        found = columns.output_statuses(self.stored, self.agents)
        rows = pd.DataFrame(found, columns=["row", "item", "status", "error"], dtype=object)
        rows = rows.astype({"row": "int64", "status": "int64"}).set_index("row")
        rows["agent"], rows["case"], rows["repeat"] = self.plan.place(rows.index.values)
        return rows

    @cached_property
    def common_rows(self) -> np.ndarray:
        """The rows, of any agent, whose items are `common_items`."""
        items = columns.output_items(self.stored)
        common = {*common_items(items.values(), len(self.plan.agents))}
        return np.array([row for row, item in items.items() if item in common], int)

    def weights_of_read(self, rows: np.ndarray, picks: np.ndarray | float = 1.0) -> np.ndarray:
        """The weights of rows that people labelled in the random queue."""
        size = self.sample_weights[self.plan.place(rows)[1]]
        total = self.sample_weights[self.rows["case"][self.rows["status"] == OK]].sum()
        return balanced(size * picks, size, np.isin(rows, self.common_rows), total)

    @cached_property
    def paused_rows(self) -> np.ndarray:
        """The rows in which the agent waits for a person. Figures count them as its errors."""
        errors = self.rows["error"][self.rows["status"] == AGENT_ERROR]
        return errors.index[[*map(is_pause, errors)]].to_numpy()

    @cached_property
    def failures(self) -> dict[int, str]:
        """For each row that has no output: "agent_error", "paused" or "error"."""
        statuses = self.rows["status"][self.rows["status"] != OK]
        named = {row: STATUSES[status] for row, status in statuses.items()}
        return named | dict.fromkeys(self.paused_rows.tolist(), "paused")

    def is_paused(self, scores: pd.DataFrame) -> np.ndarray:
        """Which of some coded scores were lost to a pause."""
        lost = scores["status"].to_numpy() == AGENT_ERROR
        return lost & np.isin(scores["row"], self.paused_rows) if lost.any() else lost

    @cached_property
    def usage(self) -> pd.DataFrame:
        """One row an output: latency_s, input_tokens, output_tokens, cost."""
        found = columns.output_usage(self.stored, self.agents)
        usage = pd.DataFrame(found[:, 1:], found[:, 0].astype("int64"), columns.USAGE)
        counts = {"input_tokens": "Int64", "output_tokens": "Int64"}
        return usage.reindex(self.rows.index).astype(counts)

    @cached_property
    def measures(self) -> pd.DataFrame:
        """One row an output, and a column for each further figure that any output has."""
        given = columns.output_measures(self.stored, self.agents)
        frame = pd.DataFrame([*given.values()], [*given], dtype=float).reindex(self.rows.index)
        taken = _TAKEN | {*self.fields} if given else set()
        return frame.rename(columns=lambda name: f"output_{name}" if name in taken else name)

    @cached_property
    def has_conversations(self) -> bool:
        return columns.has_conversations(self.stored, self.agents)

    @cached_property
    def case_ids(self) -> np.ndarray:
        return np.array(columns.case_ids(self.stored), object)

    @cached_property
    def fields(self) -> pd.DataFrame:
        """One row a case. A field with the name of one of our columns is `case_<name>`."""
        fields = pd.DataFrame(
            columns.parse_for_pandas(self._fields_json), index=range(self.plan.cases)
        )
        taken = _TAKEN | {*fields}
        for name in _TAKEN & {*fields}:
            new = f"case_{name}"
            while new in taken:
                new = f"case_{new}"
            fields = fields.rename(columns={name: new})
        return fields

    @cached_property
    def _fields_json(self) -> str:
        return columns.case_fields_json(self.stored)

    @cached_property
    def clusters(self) -> np.ndarray:
        """For each case, the number of its cluster: the unit of evidence that it is part of."""
        named = self.plan.cluster
        linked = named or MAY_LINK.search(self._fields_json)
        fields = self.fields if linked else pd.DataFrame()
        conversations = self.stored.cases() if columns.has_histories(self.stored) else {}
        return cluster_codes([*self.case_ids], fields, named, conversations)

    @cached_property
    def sample_weights(self) -> np.ndarray:
        """For each case, how many it stands for: 1, unless it was drawn by `wb.sample`."""
        weights = np.ones(self.plan.cases)
        if given := columns.sample_weights(self.stored):
            weights[[*given]] = [*given.values()]
        return weights

    @cached_property
    def gives_verdicts(self) -> np.ndarray:
        """For each evaluator, whether it passes and fails outputs, or only gives numbers."""
        ok = self.coded_scores[self.coded_scores["status"] == OK]
        valued = self.coded_scores["evaluator"][self.coded_scores["value"].notna()]
        count = len(self.evaluators)
        scored = np.isin(np.arange(count), [*ok["evaluator"].unique(), *valued.unique()])
        judged = np.bincount(ok["evaluator"], ok["passed"].notna(), count) > 0
        meant = [
            not (e["scale"] or e.get("ends") or e.get("choices"))
            or e["pass_at"] is not None
            or "passing" in e
            for e in self.plan.evaluators
        ]
        return np.where(scored, judged, np.array(meant, bool))

    @cached_property
    def categories(self) -> pd.Series:
        """The category of each of `planned_scores`, where it has one."""
        return self.categories_of(self.planned_scores)

    def categories_of(self, scores: pd.DataFrame) -> pd.Series:
        given = columns.given_by_key(self.stored, self.agents, "category")
        keys = scores["row"] * len(self.evaluators) + scores["evaluator"]
        return keys.map(given) if given else pd.Series(None, scores.index, object)

    @cached_property
    def only_categories(self) -> list[str]:
        """The evaluators that give neither verdicts nor numbers, so that no answer is better."""
        valued = self.coded_scores["evaluator"][self.coded_scores["value"].notna()].unique()
        return [
            spec["name"]
            for n, spec in enumerate(self.plan.evaluators)
            if not (self.gives_verdicts[n] or spec["scale"] or n in valued)
        ]

    @cached_property
    def has_rate(self) -> np.ndarray:
        """For each evaluator, whether it has a pass rate. A question for people has none."""
        machine = [spec["kind"] != "human" for spec in self.plan.evaluators]
        return self.gives_verdicts & np.array(machine, bool)

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """For each output: has it `passed` every evaluator, and is it `counted` in a rate?

        It is counted once all its verdicts are in, so that a broken judge tilts no rate.
        """
        scores = self.coded_scores[self.has_rate[self.coded_scores["evaluator"].values]]

        def tally(chosen: pd.Series) -> np.ndarray:
            return np.bincount(scores["row"], chosen, self.plan.rows)[self.rows.index]

        passes, fails = tally(scores["passed"] == 1), tally(scores["passed"] == 0)
        whole = tally(scores["status"] != ERROR) == self.has_rate.sum()
        failed = (fails > 0) | (self.rows["status"].values == AGENT_ERROR)
        passed = pd.arrays.BooleanArray(~failed, ~failed & ~(whole & (passes > 0)))
        counted = whole & (passes + fails > 0)
        return pd.DataFrame({"passed": passed, "counted": counted}, self.rows.index)

    def verdicts(
        self, evaluator: int | None = None, scores: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """By row, one evaluator's verdict or else that of them all, on each row that is due one.

        `passed_low` and `passed_high` are what it would be if the missing verdicts were fails, or
        passes. `passed` is NaN where they differ. Rows to which nothing applies are left out.
        """
        chosen = (
            self.has_rate if evaluator is None else np.arange(len(self.evaluators)) == evaluator
        )
        scores = self.planned_scores if scores is None else scores
        scores = scores[chosen[scores["evaluator"].to_numpy()]]
        passes, fails, errors = (
            np.bincount(scores["row"], each, self.plan.rows) > 0
            for each in (scores["passed"] == 1, scores["passed"] == 0, scores["status"] == ERROR)
        )
        agent, case, _ = self.plan.place(np.arange(self.plan.rows))
        frame = pd.DataFrame({"agent": agent, "case": case}).assign(
            passed=np.where(errors & ~fails, np.nan, ~fails),
            passed_low=(~fails & ~errors).astype(float),
            passed_high=(~fails).astype(float),
        )
        return frame[passes | fails | errors]

    def weights_of(self, by_row: pd.Series) -> np.ndarray:
        """The sample weight of each entry of a Series that is indexed by row."""
        return self.sample_weights[self.plan.place(by_row.index.to_numpy())[1]]

    def quantile(self, by_row: pd.Series, share: float) -> float:
        """A quantile of a Series that is indexed by row, allowing for sample weights."""
        ordered = by_row.dropna().sort_values()
        if not len(ordered) or np.ptp(weights := self.weights_of(ordered)) == 0:
            return ordered.quantile(share)
        return ordered.iloc[np.searchsorted(weights.cumsum(), share * weights.sum())]

    def outputs_frame(self) -> pd.DataFrame:
        """`Run.outputs`."""
        rows = self.rows
        asked = [case.input for case in self.stored.cases().values()]
        inputs = np.array(columns.parse_for_pandas(json.dumps(asked)), object)
        made = columns.output_dicts(self.stored, self.agents, rows.index)
        calls = {
            row: each.get("tool_calls", []) for row, each in zip(rows.index, made, strict=True)
        }
        for row, spans in self.stored.spans(self.failures).items():  # What ran before it failed.
            calls[row] = columns.parse_for_pandas(json.dumps(with_calls_seen([], spans)))
        frame = self._key_columns(rows).assign(
            item=rows["item"].values,
            input=inputs[rows["case"].values],
            output=[record.get("text") for record in made],
            tool_calls=pd.Series([*calls.values()], dtype=object),
            **{name: column.array for name, column in self.usage.items()},
            error=rows["error"].values,
            passed=self.outcomes["passed"].array,
        )
        if any("files" in record for record in made):
            paths = (with_paths(self.workspace, record).get("files", []) for record in made)
            frame["output_files"] = pd.Series([*paths], dtype=object)
        if any("finish_reason" in record for record in made):
            endings = [record and record.get("finish_reason", "finished") for record in made]
            frame[self._output_column("finish_reason")] = [ending or None for ending in endings]
        if len(self.paused_rows):
            frame[self._output_column("paused")] = rows.index.isin(self.paused_rows)
        if self.has_conversations:
            frame[self._output_column("ended")] = [
                record.get("ended") or self.failures.get(row)
                for row, record in zip(rows.index, made, strict=True)
            ]
        frame = pd.concat([frame, self.measures.reset_index(drop=True)], axis=1)
        return self._with_fields(frame, rows)

    def scores_frame(self, scores: pd.DataFrame | None = None) -> pd.DataFrame:
        """`Run.scores`, or its rows for a part of `coded_scores`."""
        scores = self.coded_scores if scores is None else scores
        versions = np.array([each["version"] for each in self.plan.evaluators], object)
        reasons = columns.reasons_by_key(self.stored, self.agents)
        keys = scores["row"].values * len(versions) + scores["evaluator"].values
        frame = self._key_columns(scores).assign(
            item=self.rows["item"].reindex(scores["row"]).values,
            evaluator=self.evaluator_names[scores["evaluator"].values],
            version=versions[scores["evaluator"].values],
            status=np.where(
                self.is_paused(scores),
                "paused",
                np.array(STATUSES, object)[scores["status"].values],
            ),
            passed=scores["passed"].astype("boolean").array,
            value=scores["value"].values,
            reason=np.array([reasons[key] for key in keys.tolist()], object),
        )
        for name, kind in _OPTIONAL_SCORE_COLUMNS.items():
            if given := columns.given_by_key(self.stored, self.agents, name):
                # A case's own `category` is a common field, and makes way in this frame alone.
                frame[name] = pd.Series([*map(given.get, keys.tolist())], dtype=kind)
        if self.has_conversations:
            frame[self._output_column("turn")] = pd.array(
                [*map(turn_in_reason, frame["reason"])], "Int64"
            )
        return self._with_fields(frame, scores)

    def _output_column(self, name: str) -> str:
        """The name for an optional column, which makes way for a field of the same name."""
        return f"output_{name}" if name in self.fields else name

    def _key_columns(self, coded: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "agent": self.agent_names[coded["agent"].values],
                "case_id": self.case_ids[coded["case"].values],
                "repeat": coded["repeat"].values,
            }
        )

    def _with_fields(self, frame: pd.DataFrame, coded: pd.DataFrame) -> pd.DataFrame:
        fields = self.fields.take(coded["case"].values).reset_index(drop=True)
        taken = {name: f"case_{name}" for name in fields if name in frame}
        return pd.concat([frame, fields.rename(columns=taken)], axis=1)
