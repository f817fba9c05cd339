"""Evaluating each kind of agent, and paying for less."""

import os
import random

import agent_lab
import combining
import monitoring
from agent_lab import RIGHT
from aiohttp import web
from contenders import SYSTEM
from mock_openai import serving

import workbench as wb
from features.shared import (
    coin,
    command,
    entry,
    instant,
    judges,
    mixed_cases,
    sound,
)


@entry("evaluate", "API", 200)
def evaluate(n):
    """A chat agent and two judges"""
    cases, agent = mixed_cases(n), wb.chat_agent(wb.model(), SYSTEM)
    return lambda: sound(wb.evaluate(cases, agent, judges())).summary()


@entry("evaluate", "CLI", 200)
def run_command(n):
    """`run` with a judge, a gate, a page and JUnit"""
    wb.save_cases(mixed_cases(n), "cases.csv")
    outputs = ["--min-rate=0.9", "--out=run.html", "--junit=gates.xml"]
    return lambda: command("run", "cases.csv", "--system=Help.", "--judge=kind=Is kind.", *outputs)


def _service(handler):
    app = web.Application()
    app.add_routes([web.post("/", handler)])
    return serving(app)


async def _noted(request):
    return web.json_response({"response": "Noted."})


def _at_a_url(n, handler, **options):
    cases = mixed_cases(n)

    def work():
        with _service(handler) as address:
            sound(wb.evaluate(cases, wb.http_agent(address, **options), [coin]))

    return work


@entry("services", "API", 200)
def evaluate_a_url(n):
    """An agent at a URL (with the server's CPU)"""
    return _at_a_url(n, _noted)


@entry("services", "API", 50)
def evaluate_a_stream(n):
    """The same, with a template and a stream of 50 events"""

    async def reply(request):
        events = "".join(f'data: {{"delta": "word{each} "}}\n\n' for each in range(50))
        return web.Response(text=f"{events}data: [DONE]\n\n", content_type="text/event-stream")

    request = {"query": "{{input}}", "session": "{{conversation_id}}", "age": "{{age}}"}
    return _at_a_url(n, reply, request=request, reply="delta")


@entry("services", "CLI", 100)
def url_commands(n):
    """`verify` a URL, and `run` on it (with the server's CPU)"""
    wb.save_cases(agent_lab.cases(n), "cases.csv")

    def work():
        with _service(_noted) as address:
            command("verify", address)
            command("run", "cases.csv", f"--agent={address}", "--evaluator=equals", "--name=url")
        assert len(sound(wb.load_run("url")).scores) == n

    return work


@entry("services", "CLI", 0, tiny=0)
def verify_command(n):
    """`verify` a model"""
    return lambda: command("verify", "mock", "--base-url", os.environ["WORKBENCH_BASE_URL"])


def _graph():
    import spans

    return spans.create_agent(spans.Instant(), [spans.find_order], system_prompt=spans.SYSTEM)


@entry("graphs", "API", 20, tiny=4)
def graph_with_spans(n):
    """A LangGraph agent, a check of its spans, and `run.spans`"""
    cases, graph = mixed_cases(n), _graph()
    two_calls = {"two_calls": lambda spans: sum(each["kind"] == "model" for each in spans) == 2}
    return lambda: sound(wb.evaluate(cases, graph, two_calls)).spans


def _scripted_run(n):
    mocks = {"find_order": {"$sequence": [{"$error": "busy"}, {"status": "lost"}]}}
    turn = {"expected_tool_calls": [{"name": "find_order"}], "expected_state": {"refunds": []}}
    scripts = [
        {"id": f"s{i}", "mocks": mocks, "turns": [turn | {"input": f"Order {i}?"}] * 3}
        for i in range(n)
    ]
    agent = wb.in_world(_graph(), setup=lambda: {"refunds": []}, isolated=True)
    checks = [wb.checks.tool_calls(), wb.checks.end_state()]
    return lambda: sound(wb.evaluate(scripts, agent, checks))


@entry("graphs", "API", 10, "scripts", tiny=2)
def scripts_with_mocks(n):
    """Three turns each, with mocks and a world"""
    evaluate = _scripted_run(n)
    return lambda: evaluate().summary(by="turn")


@entry("graphs", "panel", 5, "scripts", tiny=2)
def scripts_panel(n):
    """Open their results, search, and save the page"""
    run = wb.load_run(_scripted_run(n)().id)
    return lambda: (wb.widgets.results(run).find(text="order"), wb.save_page(run, "run.html"))


@entry("cluster", "API", 30, tiny=4, warm_up=False)
def on_a_cluster(n):
    """Start two Dask workers, and evaluate on them"""
    import cluster

    cases = cluster.made_up_cases(n, 200)

    def work():
        with cluster.two_workers() as client:
            sound(wb.evaluate(cases, None, wb.checks.equals(), executor=client))

    return work


@entry("checks", "API", 500)
def checks(n):
    """Five code checks"""
    cases, check = mixed_cases(n), wb.checks
    chosen = [check.tool_calls(), check.equals(), check.contains("7"), check.regex(r"\d$")]

    async def agent(messages):
        calls = [{"name": "save_form", "args": {"age": random.randrange(18, 48)}}]
        return wb.Output(messages[-1]["content"], tool_calls=calls)

    return lambda: sound(wb.evaluate(cases, agent, [*chosen, check.length(max=30)]))


@entry("combining", "API", 30, tiny=2)
def combinations(n):
    """Built-in judges, jury, rubric, retrieval, pairwise, refine"""
    trials = list(combining.trials(wb.model(), n))
    return lambda: [sound(trial()) for _, trial in trials]


def _categorised(n):
    judge = wb.Judge("kind", "What does it do?", choices=["asks", "tells", "other"])
    cases = [{"input": row["input"], "output": row["output"]} for row in monitoring.made_up(n)]
    return lambda: sound(wb.evaluate(cases, None, judge))


@entry("judges", "API", 200)
def choices(n):
    """A judge with choices, and `run.categories`"""
    evaluate = _categorised(n)
    return lambda: evaluate().categories()


@entry("judges", "panel", 200)
def choices_panels(n):
    """Open its results and its labelling"""
    run = wb.load_run(_categorised(n)().id)
    return lambda: (
        wb.widgets.results(run).find(),
        wb.widgets.label(run, "asha", "kind").sync([], []),
    )


@entry("judges", "API", 100, "calls")
def invoke(n):
    """Load a judge's file, and `invoke` it, one call at a time"""
    judges()[0].save("judge.yaml")
    rows = [{"input": row["input"], "output": row["output"]} for row in monitoring.made_up(n)]

    def work():
        judge = wb.load_judge("judge.yaml", model=wb.model())
        assert all(judge.invoke(row).status == "ok" for row in rows)

    return work


@entry("cost", "API", 1000)
def estimate(n):
    """`estimate`"""
    cases = agent_lab.cases(n)
    return lambda: repr(wb.estimate(cases, wb.chat_agent(wb.model(), SYSTEM), judges()))


@entry("cost", "API", 500)
def reuse(n):
    """`reuse=` with one new case, then `failures_of=`"""
    cases, agent = agent_lab.cases(n + 1), instant(0.9)
    run = wb.evaluate(cases[:n], agent, RIGHT)
    return lambda: (
        sound(wb.evaluate(cases, agent, RIGHT, reuse=run)),
        wb.evaluate(cases, instant(1), RIGHT, failures_of=run),
    )


@entry("cost", "CLI", 200)
def cost_commands(n):
    """`run --estimate`, then `run --reuse`"""
    wb.save_cases(mixed_cases(n), "cases.csv")
    run = ["run", "cases.csv", "--system=Help.", "--judge=kind=Is kind."]
    command(*run, "--name=first")
    return lambda: (command(*run, "--estimate"), command(*run, "--reuse=first"))


@entry("stopping", "API", 200)
def until_clear(n):
    """`until="clear"` on two equal agents, so to the end"""
    cases, agents = agent_lab.cases(n), {"old": instant(0.7), "new": instant(0.7)}
    return lambda: repr(wb.evaluate(cases, agents, RIGHT, until="clear"))


@entry("stopping", "CLI", 1000)
def until_command(n):
    """`run --until clear`, with a gate that is soon settled"""
    wb.save_cases(mixed_cases(n), "cases.csv")
    gate = ["--judge=kind=Is kind.", "--until=clear", "--min-rate=0.8"]
    return lambda: command("run", "cases.csv", "--system=Help.", *gate)
