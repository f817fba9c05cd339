"""`workbench demo`: a real agent, a real judge and code checks, on a model that needs no key."""

from __future__ import annotations

import os
import shutil
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.agents.base import Agent
from workbench.agents.chat import chat_agent
from workbench.errors import InputError
from workbench.evaluators import checks, judges
from workbench.models.backend import Backend
from workbench.models.choose import as_backend, named_backend
from workbench.records import Case, Output
from workbench.run import Run, evaluate
from workbench.tables.examples import FormCases, example
from workbench.text.wording import one_line
from workbench.views.page import save_page

CASES = (
    *("reply-eng-01", "reply-eng-02", "reply-eng-07", "reply-dev-01", "reply-rom-02"),
    *("extract-eng-01", "extract-eng-05", "extract-eng-09"),
)
# Four good replies and four bad ones.
KNOWN_REPLIES = (
    *("reply-eng-01a", "reply-eng-06a", "reply-dev-02a", "reply-rom-04a"),
    *("reply-eng-02b", "reply-eng-08b", "reply-dev-05b", "reply-rom-07b"),
)
EVALUATORS = {"reply": ["correctness", "short"], "extract": ["tool_calls"]}
LOCAL_MAX_TOKENS = 160
"""A small model can ramble for minutes."""


class FormAssistant(Agent):
    """Gives each case to the agent that replies or to the one that extracts, by its `task`."""

    name = "form assistant"
    needs = ("messages", "task")

    def __init__(self, backend: Backend, form: FormCases) -> None:
        self.backend = backend
        model: Any = backend  # `chat_agent` also takes a backend, which users never hold.
        self.agents = {
            "reply": chat_agent(model, form.reply_prompt),
            "extract": chat_agent(model, form.extract_prompt, form.tools),
        }

    async def answer(self, case: Case, repeat: int = 0) -> Output:
        return await self.agents[case.fields["task"]].answer(case, repeat)

    def settings(self) -> Any:
        return [agent.settings() for agent in self.agents.values()]

    def backends(self) -> list[Backend]:
        return [self.backend]


def run_demo(model: Any = "local", page: str | os.PathLike[str] = "workbench-demo.html") -> Run:
    """Evaluate a form-filling assistant, test its judge, print both and write a page."""
    page = Path(page).expanduser().resolve()
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir() or not page.parent.is_dir():
        raise InputError(f"{page} can't be the page. Name an .html file in an existing folder.")
    is_local = isinstance(model, str) and model.partition(":")[0] == "local"
    backend = named_backend(model, max_tokens=LOCAL_MAX_TOKENS) if is_local else as_backend(model)
    judge = judges.correctness("local-judge" if model == "local" else model)

    _say(
        "A phone assistant registers mothers for a health programme, in English and Hindi. "
        f"The assistant is {backend.name}, and its judge is {judge.backend.name}."
    )
    if model == "local":
        _say(
            "Both run on this machine and need no key. The first run downloads them from "
            "Hugging Face (6 GB); nothing else is fetched, and nothing is sent."
        )

    _heading(f"1. Evaluating the assistant on {len(CASES)} cases")
    form = example("form_filling")
    cases = [
        replace(c, evaluators=EVALUATORS[c.fields["task"]]) for c in map(form.__getitem__, CASES)
    ]
    evaluators = [judge, checks.length(max=20, unit="words", name="short"), checks.tool_calls()]
    run = evaluate(cases, FormAssistant(backend, form), evaluators, name="demo")
    print(run)
    _show_failures(run)
    save_page(run, page)

    _heading("2. Can the judge be trusted?")
    recorded = example("form_filling_replies")
    known = [recorded[case_id] for case_id in KNOWN_REPLIES]
    _show_judge_record(evaluate(known, None, [judge], name="demo-judge"))

    _heading("3. Where to go next")
    print(f"A chart and every row:  {page}")
    print("The same, step by step: notebooks/01_first_evaluation.ipynb")
    return run


def _show_failures(run: Run) -> None:
    failures = run.failures()
    _heading("What failed, and why" if len(failures) else "Nothing failed", rule=False)
    for number, (case_id, rows) in enumerate(failures.groupby("case_id", sort=False)):
        case, first = run.cases[case_id], rows.iloc[0]
        print(f"\n{case_id}" if number else case_id)
        _say(case.messages[-2]["content"], "asked")
        _say(first.input, "caller")
        _say(first.output or first.tool_calls or "(nothing)", "assistant")
        if case.criteria:
            _say(case.criteria, "criteria")
        for row in rows.itertuples():
            _say(f"[{row.evaluator}] {row.reason}", "error" if row.status == "error" else "failed")


def _show_judge_record(run: Run) -> None:
    scores = run.scores
    judged = scores[scores.status == "ok"]
    right = judged.passed == judged.known_correct
    _say(
        f"On {len(scores)} recorded replies whose verdict is known (model-labelled), "
        f"the judge was right {right.sum()} times. A coin would be right about {len(scores) // 2}."
    )
    for kind, verb, known in [("good", "passed", True), ("bad", "caught", False)]:
        total = (scores.known_correct == known).sum()
        print(
            f"  It {verb} {right[judged.known_correct == known].sum()} of {total} {kind} replies."
        )
    if unread := len(scores) - len(judged):
        print(f"  It gave no verdict on {unread}.")
    for row in judged[~right].head(1).itertuples():
        case = run.cases[row.case_id]
        print(f"\nFor example, it {'passed' if row.passed else 'failed'} this one:")
        _say(case.input, "caller")
        _say(case.output and case.output.text, "assistant")
        _say(case.criteria, "criteria")
        _say(row.correct_reason, "in fact")
    print()
    _say(
        'The checks are exact, but "correctness" is only as good as its judge, and so few replies '
        "prove little. Compare a judge with people's labels before you rely on it."
    )


def _heading(title: str, rule: bool = True) -> None:
    print(f"\n{title}\n{'=' * len(title)}" if rule else f"\n{title}:\n", flush=True)


def _say(text: object, label: str = "") -> None:
    lead = f"  {label:<11}" if label else ""
    width = min(max(shutil.get_terminal_size().columns, 40), 100)
    wrapper = textwrap.TextWrapper(width, lead, " " * len(lead), max_lines=4, placeholder=" …")
    print(wrapper.fill(one_line(text, 1000)), flush=True)
