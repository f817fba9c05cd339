"""What everything.py times. An entry makes inputs of a given size, and returns the work to time."""

import json
import os
import random
import re
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import combining
import duplicates
import generation
import judge_lab
import labelling
import monitoring
import pandas as pd
import panels
import reports
import slides
import speech
import speech_rates
import stats
from aiohttp import web
from contenders import CRITERIA, SYSTEM

import workbench as wb
from workbench.media.audio import Sound
from workbench.media.rendering import require_renderer
from workbench.traces import writer

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from mock_openai import MockOpenAI, Settings, serving
from mock_speech import tone

RATERS = ["asha", "ravi", "meera", "john"]


@dataclass
class Entry:
    feature: str
    interface: str
    usual: int
    unit: str
    tiny: int
    warm_up: bool
    prepare: Callable


ENTRIES = []


def entry(feature, interface, usual, unit="cases", tiny=20, warm_up=True):
    def register(prepare):
        in_process = warm_up and interface not in ("CLI", "report")
        ENTRIES.append(Entry(feature, interface, usual, unit, tiny, in_process, prepare))
        return prepare

    return register


def command(*words):
    reports.command("workbench.cli", *words)


def sound(run):
    """A run that broke would be quick, and its time would mean nothing."""
    assert run.finished and set(run.scores["status"]) <= {"ok", "n/a"}, run.failures()
    return run


def judges():
    return [wb.Judge(name, prompt, model=wb.model()) for name, prompt in CRITERIA.items()]


def mixed_row(i):
    """Half are single messages with a reference. Half are conversations with a tool call."""
    fields = {"script": ("latin", "devanagari")[i % 2], "age": 18 + i % 30, "phone": f"09{i:08}"}
    if i % 2:
        return {"input": f"मेरा नंबर {i} है, जी", "expected": f"Noted {i}", **fields}
    history = [
        {"role": "assistant", "content": "How old are you?"},
        {"role": "user", "content": f"I am {fields['age']}, and my number is {i}."},
    ]
    calls = [{"name": "save_form", "args": {"age": fields["age"]}}]
    return {"history": history, "expected_tool_calls": calls, **fields}


def mixed_cases(n):
    return wb.load_cases(
        [mixed_row(i) | {"id": f"c{i}", "part": random.randrange(8)} for i in range(n)]
    )


def coin(output):
    words = random.sample(duplicates.LATIN, 6)
    return wb.Score(random.random() < 0.8, reason=" ".join(word * 2 for word in words))


def labelled_run(n):
    """A judge, its run and a sheet in which four people label a fifth of the run."""
    judge = judges()[0]
    cases = [{"input": row["input"], "output": row["output"]} for row in monitoring.made_up(n)]
    run = wb.evaluate(cases, None, [judge])
    sheet = pd.DataFrame({"id": random.sample([case.id for case in run.cases], max(n // 5, 20))})
    for rater in RATERS:
        sheet[rater] = [random.random() < 0.7 for _ in sheet.index]
    return judge, run, sheet


def with_labels(n):
    judge, run, sheet = labelled_run(n)
    wb.add_labels(sheet, run=run, raters=RATERS)
    return judge, run


def two_runs(n):
    cases = [{"input": row["input"]} for row in monitoring.made_up(n)]
    for name in ("old", "new"):
        wb.evaluate(cases, combining.agent(name), [coin], name=name, repeats=2)


def traffic(n):
    return wb.evaluate(wb.sample(pd.DataFrame(monitoring.made_up(n)), 1), None, [coin], name="live")


@entry("floor", "API", 0, tiny=0)
def nothing(n):
    """Nothing, with the libraries loaded"""
    return lambda: None


def _saving_and_loading(ending):
    def prepare(n):
        cases = mixed_cases(n)
        return lambda: wb.load_cases(wb.save_cases(cases, f"cases.{ending}"))

    prepare.__doc__ = f"Save and load .{ending}"
    return prepare


for _ending in ("csv", "xlsx", "jsonl"):
    entry("files", "API", 1000)(_saving_and_loading(_ending))


@entry("import", "API", 500)
def importers(n):
    """Load a Calibrate config and a BFCL file"""
    said = [[{"role": "user", "content": f"Find order {i}"}] for i in range(n)]
    wants = {"type": "response", "criteria": "Finds it."}
    tests = [{"id": str(i), "history": said[i], "evaluation": wants} for i in range(n)]
    Path("config.json").write_text(json.dumps({"system_prompt": SYSTEM, "test_cases": tests}))
    schema = {"type": "dict", "properties": {"order": {"type": "integer"}}}
    tool = {"name": "find", "description": "Finds an order.", "parameters": schema}
    rows = (
        {"id": f"simple_{i}", "question": [said[i]], "function": [tool]}
        | {"ground_truth": [{"find": {"order": [i]}}]}
        for i in range(n)
    )
    Path("bfcl.json").write_text("\n".join(map(json.dumps, rows)))
    return lambda: (
        wb.load_calibrate("config.json", model=wb.model(), judge_model=wb.model()),
        wb.load_bfcl("bfcl.json", "bfcl.json"),
    )


@entry("evaluate", "API", 200)
def evaluate(n):
    """A chat agent and two judges"""
    cases, agent = mixed_cases(n), wb.chat_agent(wb.model(), SYSTEM)
    return lambda: sound(wb.evaluate(cases, agent, judges())).summary()


@entry("evaluate", "API", 200)
def evaluate_a_url(n):
    """An agent at a URL (with the server's CPU)"""

    async def reply(request):
        return web.json_response({"response": "Noted."})

    cases, app = mixed_cases(n), web.Application()
    app.add_routes([web.post("/", reply)])

    def work():
        with serving(app) as address:
            sound(wb.evaluate(cases, wb.http_agent(address), [coin]))

    return work


@entry("evaluate", "CLI", 200)
def run_command(n):
    """`run` with a judge, a gate, a page and JUnit"""
    wb.save_cases(mixed_cases(n), "cases.csv")
    outputs = ["--min-rate=0.9", "--out=run.html", "--junit=gates.xml"]
    return lambda: command("run", "cases.csv", "--system=Help.", "--judge=kind=Is kind.", *outputs)


@entry("cluster", "API", 30, tiny=4, warm_up=False)
def on_a_cluster(n):
    """Start two Dask workers, and evaluate on them"""
    import cluster

    cases = cluster.made_up_cases(n, 200)

    def work():
        with cluster.two_workers() as client:
            sound(wb.evaluate(cases, None, wb.checks.equals(), executor=client))

    return work


@entry("checks", "API", 1000)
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


@entry("compare", "API", 500)
def compare(n):
    """Compare, plot, pass^k and flaky cases, with two repeats"""
    two_runs(n)

    def work():
        new = wb.load_run("new")
        found = wb.compare(wb.load_run("old"), new)
        found._repr_html_(), found.changed, wb.plots.differences(found), new.pass_k(2), new.flaky()

    return work


@entry("compare", "panel", 500)
def comparison_panel(n):
    """Open and search"""
    two_runs(n)
    load = wb.load_run
    return lambda: wb.widgets.results(wb.compare(load("old"), load("new"))).find(text="7")


@entry("statistics", "API", 5000, "rows", tiny=500)
def statistics(n):
    """Every interval and test"""
    jobs = stats.jobs(n)
    return lambda: [job() for job in jobs.values()]


@entry("gates", "API", 200)
def gates(n):
    """Gates with a baseline, among ten runs"""
    reports.make_runs(n)
    return lambda: wb.load_run("nightly").gates(min_rate=0.8, never=["short"], baseline="nightly")


@entry("gates", "report", 200)
def regression_report(n):
    """`report regression`, on ten runs"""
    reports.make_runs(n)
    return lambda: command("report", "regression")


@entry("label", "API", 100, "labels")
def label_from_code(n):
    """Label a tenth of a run"""
    run = labelling.run_to_label(10 * n)

    def work():
        session = wb.labelling(run, "asha")
        for _ in range(n):
            session.label(True)

    return work


@entry("label", "panel", 1000)
def label_panel(n):
    """Open the random and the doubtful queue"""
    run = labelling.run_to_label(n)
    return lambda: [
        wb.widgets.label(run, "asha", asked, queue=queue).sync([], [])
        for queue, asked in [("random", "polite"), ("doubtful", "short")]
    ]


def _task(n):
    return wb.task(labelling.run_to_label(n), None, RATERS, n=n)


def _label_everything(task, links):
    with ThreadPoolExecutor() as pool:
        sent = sum(map(len, pool.map(labelling.work, links)))
    assert task.progress()["done"].sum() == sent > 0


@entry("label", "link server", 50, "items")
def link_server(n):
    """Four raters at once (with their CPU)"""
    task = _task(n)

    def work():
        links = task.serve(port=0)
        _label_everything(task, links.values())
        links.stop()

    return work


@entry("label", "CLI", 50, "items")
def serve_command(n):
    """`serve`, with four raters at once"""
    task = _task(n)

    def work():
        serve = [sys.executable, "-m", "workbench.cli", "serve", "--port=0"]
        with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
            try:
                said = ""
                while "Ctrl+C" not in said and (line := server.stdout.readline()):
                    said += line
                _label_everything(task, re.findall(r"http://\S+", said))
            finally:
                server.terminate()

    return work


@entry("label", "page", 100, "items")
def packets(n):
    """Four raters' packets"""
    task = _task(n)
    return lambda: task.packets("packets")


@entry("agreement", "API", 500)
def agreement(n):
    """Import labels, agreement, alt-test, export labels"""
    _, run, sheet = labelled_run(n)
    sheet.to_csv("sheet.csv", index=False)

    def work():
        wb.add_labels("sheet.csv", run=run, raters=RATERS)
        wb.agreement(run).disagreements, wb.alt_test(run, 0.1), wb.save_labels("labels.csv", run)

    return work


@entry("agreement", "panel", 500)
def agreement_panel(n):
    """Open every part"""
    _, run = with_labels(n)

    def work():
        panel = wb.widgets.agreement(run)
        panel.over_time(), panel.contested()

    return work


@entry("align", "API", 400, tiny=300)
def align(n):
    """`align`, with a fifth of the cases labelled"""
    judge, run = with_labels(n)
    return lambda: repr(wb.align(judge, run, max_calls=10 * n))


@entry("align", "panel", 300)
def lab_panel(n):
    """Open the judge lab, and try a prompt"""
    judge, run = with_labels(n)
    return lambda: judge_lab.opened_lab(judge, run).lab.run("The reply is kind.")


@entry("audit", "API", 30)
def audit(n):
    """Audit a judge on every case"""
    judge, run = with_labels(n)
    return lambda: repr(wb.audit(judge, run, n=n, max_calls=50 * n))


@entry("workspace", "API", 500)
def move_a_workspace(n):
    """Export, and merge into another"""
    with_labels(n)

    def work():
        wb.export_workspace("work.wb")
        os.environ["WORKBENCH_DIR"] += "-other"
        wb.merge_workspace("work.wb")

    return work


def _generating(script, n, make):
    mock = MockOpenAI(Settings())
    mock.script = script

    def work():
        with serving(mock.application()) as address:
            assert len(make(wb.model("mock", base_url=f"{address}/v1")).cases) > n / 2

    return work


@entry("generate", "API", 50)
def generate(n):
    """From seeds (with the mock's CPU)"""
    seeds, grid = wb.example().where(task="reply")[:5], {"topic": [*"abcd"], "field": [*"xyz"]}
    return _generating(
        generation.write, n, lambda model: wb.generate(seeds, grid, n=n, model=model)
    )


@entry("generate", "API", 50)
def generate_from_documents(n):
    """From documents (with the mock's CPU)"""
    draw, fact = random.Random(), "Registration is free for every mother in the district."

    def words(count):
        return " ".join(duplicates.name(draw) for _ in range(count))

    def script(request):
        written = {"quote": fact, "question": f"What is the fee at {words(6)}?", "answer": "None."}
        return json.dumps(written) if "You write" in request["messages"][0]["content"] else None

    Path("guide.md").write_text("".join(f"# {words(1)}\n{fact} {words(90)}.\n" for _ in range(n)))
    return _generating(
        script, n, lambda model: wb.generate_from_documents("guide.md", n=n, model=model)
    )


@entry("generate", "API", 200)
def vary(n):
    """`vary` with typos and speech noise, and `near_duplicates`"""
    cases = duplicates.planted(duplicates.form, n)
    return lambda: wb.near_duplicates(wb.vary(cases, ["typos", "speech_noise"]).cases)


@entry("generate", "panel", 200)
def review_panel(n):
    """Open the review, and accept a tenth"""
    cases = mixed_cases(n)

    def work():
        panel = wb.widgets.review_cases(cases, "accepted.jsonl")
        for row in panel.rows()[::10]:
            panel.show(row["id"]), panel.decide(row["id"], "accepted")

    return work


def _simulating(n, **options):
    model, goals = wb.model(), [f"Find order {number}" for number in range(n // 2)]
    agent = wb.tool_agent(model, "Help.", [{"name": "find_order", "parameters": {}}])
    evaluators = [wb.Judge("met", "{{goal}}", model=model), wb.checks.no_loop(), wb.checks.stops()]
    cast = (["A farmer", "A nurse"], goals)
    return lambda: wb.turns(
        sound(wb.simulate(agent, *cast, evaluators, user_model=model, max_turns=5, **options))
    )


@entry("simulate", "API", 20, "conversations", tiny=2)
def simulate(n):
    """Five turns each, judged"""
    return _simulating(n)


def _voice(text):
    return Sound(tone(2, random.uniform(200, 900)), 16000).wav()


def _recogniser(audio):
    return random.choice(speech.TEXTS)


@entry("simulate", "API", 4, "conversations", tiny=2)
def simulate_by_phone(n):
    """The same, over a noisy telephone line"""
    return _simulating(n, voice=wb.voice_line(_voice, _recogniser, snr_db=10, telephone=True))


@entry("speech", "API", 2000, "pairs")
def error_rates(n):
    """Error rates in Hindi"""
    said, heard = zip(*speech_rates.pairs("hindi", n), strict=True)
    return lambda: wb.speech.error_rates(said, heard).rows


@entry("speech", "API", 10, "clips", tiny=2)
def recognisers(n):
    """Add noise, and compare an instant recogniser"""
    speech.write_clips(Path.cwd(), n)

    def work():
        clips = wb.speech.degrade(wb.speech.load_clips(Path.cwd()), [10])
        sound(wb.speech.compare_stt(clips, _recogniser)).leaderboard()

    return work


@entry("speech", "API", 20, "texts", tiny=2)
def voices(n):
    """Compare an instant voice, and save the page"""
    texts = [f"{random.choice(speech.TEXTS)} {number}" for number in range(n)]
    return lambda: wb.save_page(
        sound(wb.speech.compare_tts(texts, _voice, recogniser=_recogniser, language="en")), "a.html"
    )


@entry("slides", "API", 10, "slides", tiny=1, warm_up=False)
def decks(n):
    """Every check, and the page"""
    require_renderer()
    slides.deck(n, f" {random.random():.5f}").save(path := Path("deck.pptx").resolve())
    return lambda: wb.save_page(slides.evaluate({"deck": path}, wb.slides.all_checks()), "a.html")


@entry("monitoring", "API", 2000, "calls", warm_up=False)
def tracing(n):
    """Trace calls, and save them"""
    agent = wb.trace(lambda input, district: monitoring.REPLY)
    rows = list(monitoring.made_up(n))
    return lambda: ([agent(row["input"], row["district"]) for row in rows], writer.flush())


@entry("monitoring", "API", 10_000, "traces", tiny=1000)
def sampling(n):
    """Load a log, and sample it"""
    Path("log.jsonl").write_text("\n".join(map(json.dumps, monitoring.made_up(n))))
    return lambda: wb.sample(wb.load_traces("log.jsonl"), 0.12, 0.02, by=["district", "length"])


@entry("monitoring", "API", 1000, "traces", tiny=100)
def drift_and_themes(n):
    """Drift and failure themes, with their plots"""
    run = traffic(n)
    return lambda: (wb.plots.drift(wb.drift(run)), wb.plots.themes(wb.failure_themes(run)))


@entry("monitoring", "report", 1000, "traces", tiny=100)
def monitoring_report(n):
    """`report monitoring`"""
    traffic(n)
    return lambda: command("report", "monitoring")
