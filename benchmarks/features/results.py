"""Reading, comparing and gating runs, and the agent lab."""

import os

import agent_lab
import combining
import monitoring
import panels
import reports
import stats
from agent_lab import RIGHT

import workbench as wb
from features.shared import (
    coin,
    command,
    entry,
    instant,
    pressed_run,
    with_labels,
)


@entry("results", "API", 1000)
def frames(n):
    """Reopen, summarise, plot and export"""
    name = panels.make_run(n).name

    def work():
        run = wb.load_run(name)
        run._repr_html_(), run.summary(by="script"), run.failures(), run.export("run.csv")
        wb.plots.scores(run, by="script").to_json()

    return work


@entry("results", "panel", 1000)
def results_panel(n):
    """Open, turn a page, filter and search"""
    name = panels.make_run(n).name

    def work():
        panel = wb.widgets.results(wb.load_run(name))
        panel.find(start=50), panel.find(evaluator="short", outcome="failed")
        panel.find(field="script", value="devanagari"), panel.find(text="गर्भवती")

    return work


@entry("results", "page", 1000)
def saved_page(n):
    """`save_page`"""
    name = panels.make_run(n).name
    return lambda: wb.save_page(wb.load_run(name), "run.html")


def two_runs(n):
    cases = [{"input": row["input"]} for row in monitoring.made_up(n)]
    for name in ("old", "new"):
        wb.evaluate(cases, combining.agent(name), [coin], name=name, repeats=2)


@entry("compare", "API", 200)
def compare(n):
    """Compare, plot, pass^k and flaky cases, with two repeats"""
    two_runs(n)

    def work():
        new = wb.load_run("new")
        found = wb.compare(wb.load_run("old"), new)
        found._repr_html_(), found.changed, wb.plots.differences(found), new.pass_k(2), new.flaky()

    return work


@entry("compare", "API", 100)
def compare_all(n):
    """`compare_all` on ten agents"""
    agents = {f"agent {each}": instant(0.7) for each in range(10)}
    wb.evaluate(agent_lab.cases(n), agents, RIGHT, name="grid")
    return lambda: wb.compare_all(wb.load_run("grid"))._repr_html_()


@entry("compare", "panel", 200)
def comparison_panel(n):
    """Open and search"""
    two_runs(n)
    load = wb.load_run
    return lambda: wb.widgets.results(wb.compare(load("old"), load("new"))).find(text="7")


@entry("agent-lab", "API", 50, tiny=40)
def lab_from_code(n):
    """Try five prompts, and list the versions"""
    cases = agent_lab.cases(n)

    def work():
        lab = wb.AgentLab(cases, agent_lab.simulated, RIGHT, prompt="0.7 0 0")
        [lab.run(f"0.7 0 {each}") for each in range(5)], lab.versions

    return work


@entry("agent-lab", "panel", 50, tiny=40)
def agent_lab_panel(n):
    """Open five versions, press Run, and list what broke"""
    given = agent_lab.cases(n), agent_lab.simulated, RIGHT
    lab = wb.AgentLab(*given, prompt="0.7 0 0")
    for each in range(5):
        lab.run(f"0.7 0 {each}")

    def work():
        panel = wb.widgets.agent_lab(*given, prompt="0.7 0 0")
        panel.overview()
        state = pressed_run(panel, "0.7 0 new")
        panel.find([state["number"], state["against"]], outcome="worse")

    return work


@entry("agent-lab", "panel", 3, "versions", tiny=2, warm_up=False)
def long_history(n):
    """Draw an open lab again, as after each Run"""
    panel = wb.widgets.agent_lab(agent_lab.cases(20), agent_lab.simulated, RIGHT, prompt="0.7 0 0")
    for each in range(n):
        panel.lab.run(f"0.7 0 {each}")
    panel.overview()
    return panel.overview


@entry("statistics", "API", 5000, "rows", tiny=500)
def statistics(n):
    """Every interval and test"""
    jobs = stats.jobs(n)
    return lambda: [job() for job in jobs.values()]


@entry("gates", "API", 100)
def gates(n):
    """Gates with a baseline, among ten runs"""
    reports.make_runs(n)
    return lambda: wb.load_run("nightly").gates(min_rate=0.8, never=["short"], baseline="nightly")


@entry("gates", "report", 100)
def regression_report(n):
    """`report regression`, on ten runs"""
    reports.make_runs(n)
    return lambda: command("report", "regression")


def _commit(judge, run):
    wb.save_cases(run.cases, "cases.jsonl", sort=True), run.save_baseline("baseline.jsonl")
    wb.save_labels("labels.jsonl", run, layout="outputs"), judge.save("judge.yaml")


@entry("git", "API", 200)
def committed_files(n):
    """Save the four files, gate on the baseline's, and `diff_cases`"""
    judge, run = with_labels(n)

    def work():
        _commit(judge, run)
        run.gates(baseline="baseline.jsonl"), repr(wb.diff_cases("cases.jsonl", run.cases[9:]))

    return work


@entry("git", "CLI", 200)
def committed_commands(n):
    """`run --baseline`, `check-judge` and `diff`, in a new checkout"""
    judge, run = with_labels(n)
    _commit(judge, run)
    wb.save_cases(run.cases[9:], "edited.jsonl")
    os.environ["WORKBENCH_DIR"] += "-other"
    return lambda: (
        command("run", "cases.jsonl", "--evaluator=judge.yaml", "--baseline=baseline.jsonl"),
        command("check-judge", "judge.yaml", "labels.jsonl", "--min-kappa=0.6"),
        command("diff", "cases.jsonl", "edited.jsonl"),
    )
