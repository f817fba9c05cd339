"""One agent's run as a file to commit, and such a file as a stored run again.

The file has a heading, a line for each evaluator and a line for each case. It leaves out what
differs between two runs that behaved alike, such as ids, times and costs.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import asdict
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, get_args

from workbench.analysis.selection import FAILURES_ONLY
from workbench.errors import InputError
from workbench.evaluators.question import Question
from workbench.evaluators.verdicts import as_score
from workbench.records import (
    Output,
    Score,
    Status,
    as_record,
    case_from_record,
    digest,
    file_hash,
    to_json,
)
from workbench.secrets import public_name, redact_json
from workbench.spans.trees import NOT_KEPT, new_span
from workbench.store.cases import case_fields, case_hashes, case_records
from workbench.store.files import with_names
from workbench.store.journal import Journal
from workbench.store.runs import CaseRow, Plan, StoredRun, create_run, runs_with_name
from workbench.store.workspace import Workspace
from workbench.tables.git_files import reading_line, records_in, write_records

FORMAT = 1
PURPOSE = "baseline"
_STABLE = ("text", "tool_calls", "data", "messages", "files", "ended", "steps", "finish_reason")
_MISSING = Score(status="error", reason="The baseline's file has no such score for this case.")


class _Result(NamedTuple):
    item: str | None
    status: Status
    error: str | None
    record: str | None
    scores: dict[str, Score]
    spans: str | None


def save_baseline(run: StoredRun, agents: list[str], path: Path) -> Path:
    """`Run.save_baseline`."""
    if len(agents) > 1:
        raise InputError(f'A baseline is one agent\'s. Choose, as in run["{agents[0]}"].')
    if not run.finished or run.scores(agents=agents, status="error"):
        raise InputError(
            "The run is unfinished, or an evaluator or a provider failed on some rows, so later "
            "runs could not be held against it. Resume it first."
        )
    if run.plan.failures_of:
        raise InputError(f"This can't be a baseline: it has {FAILURES_ONLY}.")
    plan, served = run.plan, run.served()
    heading = {"workbench_baseline": FORMAT, "agent": agents[0], "repeats": plan.repeats}
    evaluators = [
        {"evaluator": spec["name"], "spec": spec}
        | {"served": sorted(served.get(("evaluator", spec.get("score_of", spec["name"])), ()))}
        for spec in sorted(plan.evaluators, key=lambda spec: spec["name"])
    ]
    scores: dict[int, dict[str, Any]] = defaultdict(dict)
    usual = asdict(Score())
    for row in run.scores(agents=agents):
        given = asdict(row.as_score()) | {"confidence": None}
        stated = {name: value for name, value in given.items() if value != usual[name]}
        scores[row.row][plan.evaluators[row.evaluator]["name"]] = stated
    outputs, results = run.outputs(), defaultdict(list)
    for each in run.output_rows(agents=agents):
        result: dict[str, Any] = {"scores": dict(sorted(scores[each.row].items()))}
        if output := outputs.get(each.row):
            result |= {"output": _stable(run, output), "item": each.item}
            result |= {"had_spans": True} if output.spans else {}
        else:
            result |= {"status": each.status, "error": each.error}
        results[plan.place(each.row)[1]].append(result)
    records, hashes = case_records(run, range(plan.cases)), case_hashes(run)
    cases = [
        {"id": records[at].pop("id"), "results": results[at], "hash": hashes[at]}
        | {"case": {k: v for k, v in records[at].items() if k != "output"}, "fields": fields}
        for at, fields in enumerate(case_fields(run))
    ]
    cases.sort(key=itemgetter("id"))
    return write_records([heading | {"cluster": plan.cluster}, *evaluators, *cases], path)


def _stable(run: StoredRun, output: Output) -> dict[str, Any]:
    record = with_names(run.workspace, as_record(output))
    if not (output.messages or any("output" in call for call in output.tool_calls)):
        record["tool_calls"] = [{"name": c["name"], "args": c["args"]} for c in output.tool_calls]
    return {name: record[name] for name in _STABLE if record.get(name) not in (None, [])}


def load_baseline(path: Path, workspace: Workspace) -> StoredRun:
    """Return the file as a run that is not listed. It is stored once for each content."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. run.save_baseline(path) writes one.")
    content = file_hash(path)
    for run in runs_with_name(workspace, public_name(path.name), finished_only=True):
        if (run.plan.purpose, run.plan.cases_hash) == (PURPOSE, content):
            return run
    (_, heading), *lines = records_in(path)
    if heading.get("workbench_baseline") != FORMAT:
        raise InputError(
            f"{path.name} is not a baseline that this release can read. Write it with "
            "run.save_baseline(path)."
        )
    specs, served, cases, results = [], {}, [], list[_Result]()
    seen: set[tuple[bool, str]] = set()
    for number, line in lines:
        with reading_line(path, number):
            key = "evaluator" in line, line.get("evaluator") or line["id"]
            if key in seen:
                raise InputError(f'"{key[1]}" is there twice, as when two branches changed it.')
            seen.add(key)
            if "evaluator" in line:
                Question.from_description(spec := line["spec"])
                specs.append(spec)
                served[spec.pop("score_of", spec["name"])] = [(a, b) for a, b in line["served"]]
            else:
                cases.append(_case_row(line))
                results += map(_result, line["results"])
                if len(results) != len(cases) * heading["repeats"]:
                    raise InputError("it does not have one result for each repeat.")
    if not cases:
        raise InputError(f"{path.name} holds no cases.")
    plan = Plan(
        {str(heading.get("agent")): digest(content)},
        specs,
        len(cases),
        content,
        heading["repeats"],
        purpose=PURPOSE,
        cluster=heading.get("cluster"),
    )
    run = create_run(workspace, path.name, plan, cases)
    with Journal(run) as journal:
        for name, models in served.items():
            journal.add_served("evaluator", name, models)
        for row, result in enumerate(results):
            journal.add_output(
                row, result.item, result.status, result.error, result.record, result.spans
            )
            for at, spec in enumerate(specs):
                journal.add_score(row, at, result.scores.get(spec["name"], _MISSING))
        journal.flush(finished=True)
    return run


def _case_row(line: dict[str, Any]) -> CaseRow:
    record = {"id": str(line["id"]), **line["case"]}
    case_from_record(record | {"fields": {**line["fields"]}})
    fields, rest = (redact_json(to_json(each)) for each in (line["fields"], record))
    return record["id"], str(line["hash"]), fields, rest


def _result(given: dict[str, Any]) -> _Result:
    scores = {name: Score(**values) for name, values in given["scores"].items()}
    status: Status = "ok" if "output" in given else given["status"]
    if unknown := {status, *(score.status for score in scores.values())} - {*get_args(Status)}:
        raise InputError(f'"{unknown.pop()}" is not a status.')
    scores |= {name: as_score(score) for name, score in scores.items() if score.status == "ok"}
    record = redact_json(to_json(as_record(Output(**given["output"])))) if status == "ok" else None
    spans = to_json([new_span(NOT_KEPT, "chain")]) if given.get("had_spans") else None
    return _Result(given.get("item"), status, given.get("error"), record, scores, spans)
