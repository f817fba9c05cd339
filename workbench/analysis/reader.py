"""A stored run as DataFrames, each read when it is first wanted."""

from __future__ import annotations

import json
import re
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pandas as pd

from workbench.analysis.clustering import MAY_LINK, cluster_codes
from workbench.messages.conversations import named_turn
from workbench.records import SAMPLE_WEIGHT, Status
from workbench.store.files import with_paths
from workbench.store.runs import StoredRun

STATUSES: tuple[str, ...] = get_args(Status)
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
_TAKEN = {*OUTPUT_COLUMNS, *SCORE_COLUMNS, *SUMMARY_COLUMNS}
_STATUS_CODE = "CASE status " + " ".join(f"WHEN '{s}' THEN {n}" for n, s in enumerate(STATUSES))
_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")


def _parsed(text: str) -> Any:
    """JSON, less half characters, as in a reply cut off mid-emoji: pandas can't hold those."""
    if "\\ud" in text:
        text = _ESCAPE.sub(lambda found: "\ufffd" if found[1] else found[0], text)
    return json.loads(text)


class Tables:
    """`rows`, `marks` and `usage` hold codes and numbers, for sums. The rest are for people."""

    def __init__(self, run: StoredRun, agent: str | None = None) -> None:
        self.run = run
        self.agents = np.array(list(run.plan.agents), object)
        self.evaluators = np.array([each["name"] for each in run.plan.evaluators], object)
        self.agent_numbers = [n for n, name in enumerate(self.agents) if agent in (None, name)]
        self._where = run.plan.rows_of(agent)

    @cached_property
    def marks(self) -> pd.DataFrame:
        """One row a score: row, evaluator, status, passed, value, weight, agent, case, repeat."""
        # Each score is packed into one number, which is four times as quick to read as a tuple.
        width = max(len(self.evaluators), 1)
        key = f"row * {width} + evaluator"
        code = f"(({key}) * 4 + {_STATUS_CODE} END) * 3 + coalesce(passed, 2)"
        query = f"SELECT group_concat({code}) FROM scores WHERE run = ? AND {self._where}"
        ((text,),) = self.run.workspace.read(query, self.run.number)
        keys, outcome = np.divmod(np.sort(np.fromstring(text or "", np.int64, sep=",")), 12)
        valued = f"value IS NOT NULL AND {self._where}"
        found = np.array(self.run.select(f"{key}, value, weight", "scores", valued), float)
        found = found.reshape(-1, 3)
        numbers = pd.DataFrame(found[:, 1:], found[:, 0].astype("int64")).reindex(keys)
        marks = pd.DataFrame(
            {
                "row": keys // width,
                "evaluator": keys % width,
                "status": outcome // 3,
                "passed": np.array([0, 1, np.nan])[outcome % 3],
                "value": numbers[0].to_numpy(),
                "weight": numbers[1].fillna(1.0).to_numpy(),
            }
        )
        marks["agent"], marks["case"], marks["repeat"] = self.run.plan.place(marks["row"].values)
        return marks

    @cached_property
    def due(self) -> pd.DataFrame:
        """`marks`, and an error for each score that a stopped run has yet to give."""
        plan, marks, width = self.run.plan, self.marks, len(self.evaluators)
        if len(marks) == plan.cases * plan.repeats * len(self.agent_numbers) * width:
            return marks
        missing = np.repeat(np.isin(plan.place(np.arange(plan.rows))[0], self.agent_numbers), width)
        missing[marks["row"] * width + marks["evaluator"]] = False
        row, evaluator = np.divmod(np.flatnonzero(missing), width)
        added = pd.DataFrame({"row": row, "evaluator": evaluator, "status": ERROR, "weight": 1.0})
        added["agent"], added["case"], added["repeat"] = plan.place(row)
        return pd.concat([marks, added], ignore_index=True)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """One row an output, by row number: item, status, error, agent, case, repeat."""
        found = self._select(f"row, item, {_STATUS_CODE} END, error", "outputs")
        rows = pd.DataFrame(found, columns=["row", "item", "status", "error"], dtype=object)
        rows = rows.astype({"row": "int64", "status": "int64"}).set_index("row")
        rows["agent"], rows["case"], rows["repeat"] = self.run.plan.place(rows.index.values)
        return rows

    @cached_property
    def usage(self) -> pd.DataFrame:
        names = ["latency_s", "input_tokens", "output_tokens", "cost"]
        columns = ", ".join(f"json_extract(record, '$.{name}')" for name in names)
        found = np.array(self._select(f"row, {columns}", "outputs"), float).reshape(-1, 5)
        usage = pd.DataFrame(found[:, 1:], found[:, 0].astype("int64"), names)
        return usage.reindex(self.rows.index).astype(dict.fromkeys(names[1:3], "Int64"))

    @cached_property
    def measures(self) -> pd.DataFrame:
        """One row an output, and a column for each further figure that any output has."""
        measured = f"""{self._where} AND instr(record, '"measures":')"""
        found = self.run.select("row, record", "outputs", measured)
        given = {row: json.loads(record).get("measures") or {} for row, record in found}
        frame = pd.DataFrame([*given.values()], [*given], dtype=float).reindex(self.rows.index)
        taken = _TAKEN | {*self.fields} if given else set()
        return frame.rename(columns=lambda name: f"output_{name}" if name in taken else name)

    @cached_property
    def has_conversations(self) -> bool:
        ended = """instr(record, '"ended":') AND json_extract(record, '$.ended') IS NOT NULL"""
        query = f"SELECT 1 FROM outputs WHERE run = ? AND {self._where} AND {ended} LIMIT 1"
        return bool(self.run.workspace.read(query, self.run.number))

    @cached_property
    def case_ids(self) -> np.ndarray:
        return np.array([case_id for (case_id,) in self.run.select("id", "cases")], object)

    @cached_property
    def fields(self) -> pd.DataFrame:
        """One row a case. A field with the name of one of our columns is `case_<name>`."""
        fields = pd.DataFrame(_parsed(self._fields_json), index=range(self.run.plan.cases))
        taken = _TAKEN | {*fields}
        for name in _TAKEN & {*fields}:
            new = f"case_{name}"
            while new in taken:
                new = f"case_{new}"
            fields = fields.rename(columns={name: new})
        return fields

    @cached_property
    def _fields_json(self) -> str:
        return f"[{','.join(text for (text,) in self.run.select('fields', 'cases'))}]"

    @cached_property
    def clusters(self) -> np.ndarray:
        """For each case, the number of its cluster: the unit of evidence that it is part of."""
        named = self.run.plan.cluster
        linked = named or MAY_LINK.search(self._fields_json)
        has_history = """instr(record, '"role":"assistant"')"""
        query = f"SELECT 1 FROM cases WHERE run = ? AND {has_history} LIMIT 1"
        continued = self.run.workspace.read(query, self.run.number)
        fields = self.fields if linked else pd.DataFrame()
        return cluster_codes([*self.case_ids], fields, named, self.run.cases() if continued else {})

    @cached_property
    def sample_weights(self) -> np.ndarray:
        """For each case, how many it stands for: 1, unless it was drawn by `wb.sample`."""
        weights = np.ones(self.run.plan.cases)
        weight = f"json_extract(fields, '$.{SAMPLE_WEIGHT}')"
        given = f"instr(fields, '{SAMPLE_WEIGHT}') AND {weight} > 0"
        if found := self.run.select(f"position, {weight}", "cases", given):
            positions, values = zip(*found, strict=True)
            weights[list(positions)] = values
        return weights

    @cached_property
    def gives_verdicts(self) -> np.ndarray:
        """For each evaluator, whether it passes and fails outputs, or only gives numbers."""
        ok = self.marks[self.marks["status"] == OK]
        valued = self.marks["evaluator"][self.marks["value"].notna()]
        count = len(self.evaluators)
        scored = np.isin(np.arange(count), [*ok["evaluator"].unique(), *valued.unique()])
        judged = np.bincount(ok["evaluator"], ok["passed"].notna(), count) > 0
        meant = [not e["scale"] or e["pass_at"] is not None for e in self.run.plan.evaluators]
        return np.where(scored, judged, np.array(meant, bool))

    @cached_property
    def has_rate(self) -> np.ndarray:
        """What only people answer has no rate: its only verdicts are the agent's errors."""
        machine = [spec["kind"] != "human" for spec in self.run.plan.evaluators]
        return self.gives_verdicts & np.array(machine, bool)

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """For each output: has it `passed` every evaluator, and is it `counted` in a rate?

        It is counted once all its verdicts are in, so that a broken judge tilts no rate.
        """
        marks = self.marks[self.has_rate[self.marks["evaluator"].values]]

        def tally(chosen: pd.Series) -> np.ndarray:
            return np.bincount(marks["row"], chosen, self.run.plan.rows)[self.rows.index]

        passes, fails = tally(marks["passed"] == 1), tally(marks["passed"] == 0)
        whole = tally(marks["status"] != ERROR) == self.has_rate.sum()
        failed = (fails > 0) | (self.rows["status"].values == AGENT_ERROR)
        passed = pd.arrays.BooleanArray(~failed, ~failed & ~(whole & (passes > 0)))
        counted = whole & (passes + fails > 0)
        return pd.DataFrame({"passed": passed, "counted": counted}, self.rows.index)

    def verdicts(
        self, evaluator: int | None = None, marks: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """By row, one evaluator's verdict or else that of them all, on each row that is due one.

        `passed_low` and `passed_high` are what it would be if the missing verdicts were fails, or
        passes. `passed` is NaN where they differ. Rows to which nothing applies are left out.
        """
        chosen = (
            self.has_rate if evaluator is None else np.arange(len(self.evaluators)) == evaluator
        )
        marks = self.due if marks is None else marks
        marks = marks[chosen[marks["evaluator"].to_numpy()]]
        passes, fails, errors = (
            np.bincount(marks["row"], each, self.run.plan.rows) > 0
            for each in (marks["passed"] == 1, marks["passed"] == 0, marks["status"] == ERROR)
        )
        agent, case, _ = self.run.plan.place(np.arange(self.run.plan.rows))
        frame = pd.DataFrame({"agent": agent, "case": case}).assign(
            passed=np.where(errors & ~fails, np.nan, ~fails),
            passed_low=(~fails & ~errors).astype(float),
            passed_high=(~fails).astype(float),
        )
        return frame[passes | fails | errors]

    def weights_of(self, by_row: pd.Series) -> np.ndarray:
        """The sample weight of each entry of a Series that is indexed by row."""
        return self.sample_weights[self.run.plan.place(by_row.index.to_numpy())[1]]

    def quantile(self, by_row: pd.Series, share: float) -> float:
        ordered = by_row.dropna().sort_values()
        if not len(ordered) or np.ptp(weights := self.weights_of(ordered)) == 0:
            return ordered.quantile(share)
        return ordered.iloc[np.searchsorted(weights.cumsum(), share * weights.sum())]

    def outputs(self) -> pd.DataFrame:
        rows = self.rows
        asked = [case.input for case in self.run.cases().values()]
        inputs = np.array(_parsed(json.dumps(asked)), object)
        records = dict(self._select("row, record", "outputs"))
        made = _parsed(f"[{','.join(records[row] or '{}' for row in rows.index)}]")
        frame = self._naming(rows).assign(
            item=rows["item"].values,
            input=inputs[rows["case"].values],
            output=[record.get("text") for record in made],
            tool_calls=pd.Series([record.get("tool_calls", []) for record in made], dtype=object),
            **{name: column.array for name, column in self.usage.items()},
            error=rows["error"].values,
            passed=self.outcomes["passed"].array,
        )
        if any("files" in record for record in made):
            paths = (with_paths(self.run.workspace, record).get("files", []) for record in made)
            frame["output_files"] = pd.Series([*paths], dtype=object)
        if any("finish_reason" in record for record in made):
            endings = [record and record.get("finish_reason", "finished") for record in made]
            frame[self._free("finish_reason")] = [ending or None for ending in endings]
        if self.has_conversations:
            frame[self._free("ended")] = [record.get("ended") for record in made]
        frame = pd.concat([frame, self.measures.reset_index(drop=True)], axis=1)
        return self._with_fields(frame, rows)

    def scores(self, marks: pd.DataFrame | None = None) -> pd.DataFrame:
        """The frame of all scores, or of those in `marks`."""
        marks = self.marks if marks is None else marks
        versions = np.array([each["version"] for each in self.run.plan.evaluators], object)
        reasons = dict(self._select(f"row * {len(versions)} + evaluator, reason", "scores"))
        keys = marks["row"].values * len(versions) + marks["evaluator"].values
        frame = self._naming(marks).assign(
            item=self.rows["item"].reindex(marks["row"]).values,
            evaluator=self.evaluators[marks["evaluator"].values],
            version=versions[marks["evaluator"].values],
            status=np.array(STATUSES, object)[marks["status"].values],
            passed=marks["passed"].astype("boolean").array,
            value=marks["value"].values,
            reason=np.array([reasons[key] for key in keys.tolist()], object),
        )
        if self.has_conversations:
            frame[self._free("turn")] = pd.array([*map(named_turn, frame["reason"])], "Int64")
        return self._with_fields(frame, marks)

    def _free(self, name: str) -> str:
        return f"output_{name}" if name in self.fields else name

    def _select(self, columns: str, table: str) -> list[Any]:
        return self.run.select(columns, table, self._where)

    def _naming(self, coded: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "agent": self.agents[coded["agent"].values],
                "case_id": self.case_ids[coded["case"].values],
                "repeat": coded["repeat"].values,
            }
        )

    def _with_fields(self, frame: pd.DataFrame, coded: pd.DataFrame) -> pd.DataFrame:
        fields = self.fields.take(coded["case"].values).reset_index(drop=True)
        return pd.concat([frame, fields], axis=1)
