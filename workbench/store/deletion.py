"""Deleting runs and traces, together with all that was made from their text."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from filelock import Timeout

from workbench.errors import InputError, WorkbenchError
from workbench.records import SAMPLE_WEIGHT, digest, text_of, to_json
from workbench.store._sql import among, connect, listed, transaction
from workbench.store.copies import TRACE_ID, copies_of, phrases
from workbench.store.files import kept_files
from workbench.store.journal import WHOLE_RUN
from workbench.store.lineage import leave_notes
from workbench.store.runs import DELETED, Plan, StoredRun
from workbench.store.workspace import Workspace

WithoutQuotes = Callable[[str, Callable[[], Sequence[str]]], str]
"""Takes a prompt, and a function that gives the deleted texts. Returns what may stay of it."""

_STANDALONE_PURPOSES = ("generation", "self-test", "sealed")
"""The purposes of the unlisted runs that are no step of another job."""
_BY_RUN = ("run_cases", "outputs", "spans", "scores", "answer_uses", "checks", "served_models")
_KEPT_FIELDS = ("at", SAMPLE_WEIGHT)
_KEPT_OF_AN_OUTPUT = ("latency_s", "input_tokens", "output_tokens", "cost", "measures", "ended")
_FILE_NAME = re.compile(r"\b[\da-f]{64}\b")
_NAMES_A_FILE = """(instr(record, '"files":') OR instr(record, '"audio":'))"""


def remove_runs(workspace: Workspace, runs: Iterable[StoredRun]) -> None:
    """Delete runs, but not labels, judges' versions, or anything that another run holds."""
    with _erasing(workspace) as eraser:
        eraser.remove_runs({run.number for run in runs})


def remove_traces(
    workspace: Workspace, ids: list[str], without_quotes: WithoutQuotes, links: re.Pattern[str]
) -> None:
    """Delete traces, and blank their text in every run. Verdicts and labels are kept.

    `links` matches the JSON key of any field that may make several cases one cluster.
    """
    with _erasing(workspace) as eraser:
        eraser.remove_traces(ids, without_quotes, links)


def erase_again(export: Path, ours: sqlite3.Connection, runs_too: bool) -> None:
    """Delete from a scratch copy of an export whatever was deleted here since it was made."""
    traces = [id for (id,) in ours.execute("SELECT id FROM deleted_traces")]
    gone = "SELECT id FROM deleted_runs EXCEPT SELECT id FROM runs"
    runs = {id for (id,) in ours.execute(gone)} if runs_too else set()
    if not (traces or runs):
        return
    with closing(sqlite3.connect(export, isolation_level=None)) as db, transaction(db):
        eraser = _Eraser(db, lambda run: None)
        eraser.remove_runs({number for number, id in eraser.ids.items() if id in runs})
        eraser.remove_traces(traces, lambda prompt, _: prompt, None)
        db.create_function("sha256", 1, lambda content: hashlib.sha256(content).hexdigest())
        db.execute("CREATE TABLE IF NOT EXISTS files (suffix, content)")
        unused, names = among("sha256(CAST(content AS BLOB))", eraser.unused_files())
        db.execute(f"DELETE FROM files WHERE {unused}", (names,))


@contextmanager
def _erasing(workspace: Workspace) -> Iterator[_Eraser]:
    with closing(connect(workspace)) as db, workspace.explaining(), ExitStack() as locks:

        @cache
        def lock_run(number: int) -> None:
            found = db.execute("SELECT id, name, started FROM runs WHERE number = ?", (number,))
            id, name, started = found.fetchone()
            run = StoredRun(workspace, number, id, name, started, eraser.plans[number])
            try:
                locks.enter_context(run.lock().acquire(blocking=False))
            except Timeout:
                raise InputError(
                    f'The run "{run.name or run.id}" is still going, in another process or cell, '
                    "so nothing was deleted. Wait for it, or stop it."
                ) from None

        db.execute("PRAGMA temp_store = MEMORY")
        db.execute("PRAGMA secure_delete = ON")
        with transaction(db):
            eraser = _Eraser(db, lock_run)
            before = {*eraser.ids.values()}
            yield eraser
            unused = eraser.unused_files()
        for file in kept_files(workspace):
            if file.stem in unused:
                file.unlink(missing_ok=True)
                shutil.rmtree(workspace.folder / "rendered" / file.stem, ignore_errors=True)
        locks.close()
        for id in before - {*eraser.ids.values()}:
            workspace.lock_file(id).unlink(missing_ok=True)
            workspace.starts_file(id).unlink(missing_ok=True)
        # Deleted text lingers in free pages and in the log until both are written afresh.
        db.execute("PRAGMA temp_store = DEFAULT")
        db.execute("VACUUM")
        (busy, *_) = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if busy:
        raise WorkbenchError(
            f"They are deleted, but another program is reading {workspace.path}, so their text "
            "may still be on the disk. Delete again when it has finished."
        )


class _Eraser:
    """Deletes within one transaction. It calls `lock_run`, which may raise, before each change."""

    def __init__(self, db: sqlite3.Connection, lock_run: Callable[[int], None]) -> None:
        self.db, self._lock_run = db, lock_run
        runs = db.execute("SELECT number, id, plan FROM runs ORDER BY started").fetchall()
        self.ids = {number: id for number, id, _ in runs}
        self.plans = {number: Plan.from_json(plan) for number, _, plan in runs}
        self._files: set[str] = set()
        self._salt = os.urandom(16).hex()

    def remove_runs(self, numbers: set[int]) -> None:
        if not numbers:
            return
        steps = {n for n, plan in self.plans.items() if _is_step(plan)} - numbers
        # A step that holds an output which now leaves the workspace was made from these runs.
        holding = f"""SELECT DISTINCT run FROM outputs WHERE run IN {listed(steps)} AND item IN (
            SELECT item FROM outputs WHERE run IN {listed(numbers)} EXCEPT
            SELECT item FROM outputs WHERE run NOT IN {listed(numbers | steps)})"""
        numbers = numbers | {run for (run,) in self.db.execute(holding)}
        numbers |= self._steps_quoting(numbers)
        leave_notes(self.db, [(n, self.ids[n], self.plans[n]) for n in numbers])
        self._drop(numbers, shared_answers_too=False)

    def remove_traces(
        self, ids: list[str], without_quotes: WithoutQuotes, links: re.Pattern[str] | None
    ) -> None:
        db = self.db
        records, held = copies_of(db, ids)
        db.executemany("INSERT OR IGNORE INTO deleted_traces VALUES (?)", zip(held))
        named, values = among("id", ids)
        db.execute(f"DELETE FROM traces WHERE {named}", (values,))
        named, values = among("trace", {id.partition("-")[0] for id in ids})
        db.execute(f"DELETE FROM received WHERE {named}", (values,))

        positions = defaultdict(list)
        named, values = among("number", records)
        for run, at in db.execute(f"SELECT run, position FROM run_cases WHERE {named}", (values,)):
            positions[run].append(at)
        if not positions:
            return
        scratch = self._steps_quoting({*positions}) | {
            run for run in positions if _is_scratch(self.plans[run])
        }
        self._remove_quotes(records, positions, without_quotes)
        self._forget_unowned_answers(positions)
        for run in positions.keys() - scratch:
            self._blank_rows(run, positions[run])
        self._blank_cases(records, {self.plans[run].cluster for run in positions}, links)
        self._drop(scratch, shared_answers_too=True)

    def unused_files(self) -> set[str]:
        """Return the hashes of the files that deleted rows named, and that no other row names."""
        for table in ("case_records", "outputs", "spans") if self._files else ():
            for (record,) in self.db.execute(f"SELECT record FROM {table} WHERE {_NAMES_A_FILE}"):
                self._files.difference_update(_FILE_NAME.findall(record))
        return self._files

    def _steps_quoting(self, numbers: set[int]) -> set[int]:
        """The scratch runs that were made from these runs, or from each other."""
        ids = {self.ids[number] for number in numbers}
        any_is_old = any(self.plans[number].sources is None for number in numbers)
        found = set()
        for number, plan in self.plans.items():
            unknown = plan.sources is None
            if _is_scratch(plan) and (any_is_old if unknown else ids & {*(plan.sources or ())}):
                found.add(number)
                ids.add(self.ids[number])
        return found

    def _drop(self, numbers: set[int], shared_answers_too: bool) -> None:
        db, runs = self.db, listed(numbers)
        for number in numbers:
            self._lock_run(number)
            plan, id = self.plans[number], self.ids[number]
            recorded = plan.cases_hash if plan.is_recorded else None
            db.execute("REPLACE INTO deleted_runs VALUES (?, ?, ?)", (id, number, recorded))
            db.execute("DELETE FROM tasks WHERE run = ?", (id,))
        self._forget_unowned_answers(numbers)
        keys = f"SELECT key FROM answer_uses WHERE run IN {runs}"
        if not shared_answers_too:
            keys += f" EXCEPT SELECT key FROM answer_uses WHERE run NOT IN {runs}"
        db.execute(f"DELETE FROM answers WHERE key IN ({keys})")
        for table in ("outputs", "spans"):  # A crashed call's recordings are named in its spans.
            self._note_files(table, f"run IN {runs}")
        for table in _BY_RUN:
            db.execute(f"DELETE FROM {table} WHERE run IN {runs}")
        db.execute(f"DELETE FROM runs WHERE number IN {runs}")
        unused = "number NOT IN (SELECT number FROM run_cases)"
        self._note_files("case_records", unused)
        db.execute(f"DELETE FROM case_records WHERE {unused}")
        for number in numbers:
            del self.plans[number], self.ids[number]

    def _forget_unowned_answers(self, runs: Iterable[int]) -> None:
        """If a run is from format 1, which tied no answer to a row, delete all such answers."""
        if any(self.plans[run].sources is None for run in runs):
            self.db.execute("DELETE FROM answers WHERE key NOT IN (SELECT key FROM answer_uses)")

    def _note_files(self, table: str, where: str, *values: Any) -> None:
        query = f"SELECT record FROM {table} WHERE {where} AND {_NAMES_A_FILE}"
        for (record,) in self.db.execute(query, values):
            self._files.update(_FILE_NAME.findall(record))

    def _rows(self, run: int, positions: list[int]) -> tuple[str, str]:
        plan = self.plans[run]
        where, values = among(f"row / {plan.repeats * len(plan.agents)}", positions)
        return f"run = {run} AND {where}", values

    def _blank_rows(self, run: int, positions: list[int]) -> None:
        self._lock_run(run)
        db, (own, values) = self.db, self._rows(run, positions)
        used = f"SELECT key FROM answer_uses WHERE ({own}) OR (run = {run} AND row = {WHOLE_RUN})"
        db.execute(f"DELETE FROM answers WHERE key IN ({used})", (values,))
        own_words = f"{own} AND reason NOT IN ('', 'for people to label')"
        db.execute(f"UPDATE scores SET reason = '{DELETED}' WHERE {own_words}", (values,))
        self._note_files("spans", own, values)
        db.execute(f"DELETE FROM spans WHERE {own}", (values,))
        # A mode that no person named may be named after one of those reasons.
        items = f"SELECT item FROM outputs WHERE {own}"
        modes = f"mode IN (SELECT mode FROM mode_notes WHERE item IN ({items}))"
        unnamed = f"UPDATE mode_names SET name = '', fault = '' WHERE NOT typed AND {modes}"
        db.execute(unnamed, (values,))
        self._note_files("outputs", own, values)
        found = db.execute(f"SELECT row, error, record FROM outputs WHERE {own}", (values,))
        db.executemany(
            f"UPDATE outputs SET error = ?, record = ? WHERE run = {run} AND row = ?",
            [
                (error and DELETED, record and to_json(_blank_output(record)), row)
                for row, error, record in found
            ],
        )

    def _blank_cases(
        self, numbers: Iterable[int], clusters: set[Any], links: re.Pattern[str] | None
    ) -> None:
        named, values = among("number", numbers)
        self._note_files("case_records", named, values)
        rows = []
        query = f"SELECT number, id, fields FROM case_records WHERE {named}"
        for number, id, text in self.db.execute(query, (values,)):
            fields = json.loads(text)
            kept = {name: fields[name] for name in _KEPT_FIELDS if name in fields}
            # Cases that were one cluster stay one, under a salted hash of the field's value.
            for name, value in fields.items():
                if name in clusters or (links and links.search(f'{name}":')):
                    is_an_id = isinstance(value, str) and TRACE_ID.fullmatch(value)
                    kept.setdefault(name, value if is_an_id else digest(self._salt, value)[:12])
            record = {"id": id, "messages": [{"role": "user", "content": DELETED}]}
            rows.append((to_json(kept), to_json(record), number))
        self.db.executemany("UPDATE case_records SET fields = ?, record = ? WHERE number = ?", rows)

    def _remove_quotes(
        self, records: set[int], positions: dict[int, list[int]], without_quotes: WithoutQuotes
    ) -> None:
        """Take the quotations of these cases from the prompts of judges that were aligned."""

        @cache
        def texts() -> list[str]:
            named, values = among("number", records)
            cases = self.db.execute(f"SELECT record FROM case_records WHERE {named}", (values,))
            found = {text_of(m) for (case,) in cases for m in json.loads(case)["messages"]}
            for run, own in positions.items():
                where, values = self._rows(run, own)
                query = f"SELECT json_extract(record, '$.text') FROM outputs WHERE {where}"
                found.update(text for (text,) in self.db.execute(query, (values,)) if text)
            return [*found]

        cleaned, removed = cache(lambda prompt: without_quotes(prompt, texts)), list[str]()

        def clean_prompt(values: dict[str, Any]) -> dict[str, Any]:
            if not isinstance(prompt := values.get("prompt"), str):
                return values
            removed.extend({*prompt.split("\n")} - {*cleaned(prompt).split("\n")})
            return values | {"prompt": cleaned(prompt)}

        for table, column in ("evaluators", "spec"), ("runs", "plan"), ("tasks", "plan"):
            for key, text in self.db.execute(f"SELECT rowid, {column} FROM {table}").fetchall():
                removed.clear()
                clean = to_json(json.loads(text, object_hook=clean_prompt))
                if removed:
                    self.db.execute(
                        f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (clean, key)
                    )
                if removed and table == "runs":
                    self._blank_quoting_reasons(key, removed)

    def _blank_quoting_reasons(self, run: int, lines: list[str]) -> None:
        """Blank the reasons that quote these lines, which were removed from a judge's prompt."""
        self._lock_run(run)
        quotable = {phrase for line in lines for phrase in phrases(line)}
        query = "SELECT run, row, evaluator, reason FROM scores WHERE run = ?"
        quoting = [
            at for *at, reason in self.db.execute(query, (run,)) if phrases(reason) & quotable
        ]
        blanked = f"UPDATE scores SET reason = '{DELETED}' WHERE (run, row, evaluator) = (?, ?, ?)"
        self.db.executemany(blanked, quoting)
        used = "SELECT key FROM answer_uses WHERE run = ?"
        self.db.execute(f"DELETE FROM answers WHERE key IN ({used})", (run,))


def _blank_output(record: str) -> dict[str, Any]:
    values = json.loads(record)
    return {"text": DELETED} | {name: values[name] for name in _KEPT_OF_AN_OUTPUT if name in values}


def _is_step(plan: Plan) -> bool:
    return plan.purpose not in (None, *_STANDALONE_PURPOSES)


def _is_scratch(plan: Plan) -> bool:
    """Whether a run is a step that is never read again. The lab reads those that have judges."""
    return _is_step(plan) and all(each["kind"] == "code" for each in plan.evaluators)
