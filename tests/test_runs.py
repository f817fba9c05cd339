import _thread
import asyncio
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from helpers import echo, questions, short

import workbench as wb


def test_the_frames_have_the_documented_columns():
    run = wb.evaluate([{"input": "Hi", "script": "roman", "status": "draft"}], echo, [short])
    fields = ["script", "case_status"]
    assert list(run.outputs) == [
        *("agent", "case_id", "repeat", "item", "input", "output", "tool_calls", "latency_s"),
        *("input_tokens", "output_tokens", "cost", "error", "passed", *fields),
    ]
    assert list(run.scores) == [
        *("agent", "case_id", "repeat", "item", "evaluator", "version", "status", "passed"),
        *("value", "reason", *fields),
    ]
    assert list(run.summary(by="status")) == [
        *("agent", "evaluator", "case_status", "n", "passed", "rate", "low", "high", "mean"),
        *("not_applicable", "agent_errors", "errors"),
    ]


def test_the_four_outcomes_are_kept_apart():
    def agent(input):
        return 1 / 0 if input == "crash" else input

    def check(output):
        return {"good": True, "bad": False, "other": None}[output]

    cases = [{"input": text} for text in ["good", "bad", "other", "broken", "crash"]]
    run = wb.evaluate(cases, agent, [check])
    assert list(run.scores["status"]) == ["ok", "ok", "n/a", "error", "agent_error"]
    assert run.outputs["passed"].tolist() == [True, False, pd.NA, pd.NA, False]
    counts = ["n", "passed", "not_applicable", "agent_errors", "errors"]
    assert run.summary().loc[0, counts].tolist() == [3, 1, 1, 1, 1]
    assert run.leaderboard()["rate"][0] == 0.25
    assert list(run.failures()["input"]) == ["bad", "broken", "crash"]


@pytest.mark.parametrize(
    ("ending", "advice"),
    [("cut_off", "Raise max_tokens"), ("filtered", "content filter"), ("failed", "Try again")],
)
def test_an_unfinished_reply_is_never_graded(ending, advice):
    output = wb.Output("The answer is", finish_reason=ending)
    case = wb.Case("q", [{"role": "user", "content": "q"}], output=output)
    run = wb.evaluate([case], {"fresh": lambda input: output, "recorded": None}, [short])
    assert list(run.scores["status"]) == ["agent_error"] * 2
    assert run.scores["reason"].str.contains(advice).all()


def test_a_crash_cannot_raise_a_mean():
    run = wb.evaluate(questions(2), lambda input: str(1 / int(input[-2])), [lambda output: 4])
    assert run.summary()["mean"][0] == 2


def test_a_weighted_mean_is_a_pooled_rate():
    scores = {"0": wb.Score(value=1.0, weight=1), "1": wb.Score(value=0.0, weight=9)}
    run = wb.evaluate(questions(2), echo, [lambda output: scores[output[-2]]])
    assert run.summary()["mean"][0] == pytest.approx(0.1)


def test_groups_keep_cases_with_no_value():
    cases = [{"input": str(n), "script": s} for n, s in enumerate(["roman", "roman", None])]
    run = wb.evaluate(cases, echo, [short])
    assert run.summary(by="script")["n"].tolist() == [2, 1]
    with pytest.raises(wb.InputError, match='Did you mean "script"'):
        run.summary(by="scrip")


def test_repeats_that_agree_add_no_certainty():
    def width(repeats):
        run = wb.evaluate(questions(20), echo, [lambda output: "1" in output], repeats=repeats)
        return (run.summary()["high"] - run.summary()["low"])[0]

    assert width(5) == pytest.approx(width(1))


def test_an_item_follows_the_output_and_not_the_fields():
    def item(output, **case):
        return wb.evaluate([{"input": "Hi", **case}], lambda input: output).outputs["item"][0]

    assert item("a") == item("a", id="x", district="Pune") != item("b")


def test_a_case_is_judged_as_soon_as_its_output_exists():
    judged = threading.Event()

    def agent(input):
        return str("0" in input or judged.wait(20))

    run = wb.evaluate(questions(2), agent, [lambda output: judged.set() or output == "True"])
    assert run.scores["passed"].all()


def test_concurrency_is_a_ceiling(server, model):
    server.settings.latency_ms = 100
    judge = wb.Judge("kind", "It is kind.", model=model)
    wb.evaluate(questions(20), wb.chat_agent(model), [judge], concurrency=5)
    assert server.stats.peak_inflight == 5


def test_it_works_under_a_running_loop_and_on_it(model):
    async def notebook():
        loop = asyncio.get_running_loop()

        async def agent(input):
            return str(asyncio.get_running_loop() is loop)

        judge = wb.Judge("kind", "It is kind.", model=model)
        runs = (
            wb.evaluate(questions(1), agent, [judge]),
            await wb.aevaluate(questions(1), agent, [judge]),
        )
        return [(run.outputs["output"][0], run.scores["status"][0]) for run in runs]

    assert asyncio.run(notebook()) == [("False", "ok"), ("True", "ok")]


def test_an_async_agent_may_call_a_model_synchronously(model):
    async def agent(input):
        return model.invoke(input)

    assert wb.evaluate(questions(2), agent).outputs["error"].isna().all()


def test_an_interrupt_keeps_what_is_done(capsys):
    calls, interrupted = [], threading.Event()

    def agent(input):
        calls.append(input)
        if len(calls) == 4:
            _thread.interrupt_main()
            interrupted.wait(60)
        return input

    with pytest.raises(KeyboardInterrupt):
        wb.evaluate(questions(6), agent, [short], name="slow", concurrency=1)
    interrupted.set()
    assert "name='slow', resume=True" in capsys.readouterr().err
    partial = wb.load_run("slow")
    assert (len(partial.scores), partial.finished) == (3, False)
    assert "Unfinished" in str(partial)
    run = wb.evaluate(questions(6), agent, [short], name="slow", resume=True)
    assert (run.id, len(run.scores), len(calls)) == (partial.id, 6, 7)


def test_max_calls_stops_a_run_resumably(server, model):
    server.settings.malformed = 0.2
    server.script = lambda body: (
        None if "response_format" in body else body["messages"][0]["content"]
    )

    def evaluate(**options):
        judge = wb.Judge("kind", "It is kind.", model=model)
        return wb.evaluate(questions(30), wb.chat_agent(model), [judge], name="n", **options)

    assert not evaluate(max_calls=41).finished
    assert server.stats.requests == 41
    assert evaluate(resume=True).summary()["n"][0] == 30
    assert server.stats.served_by_model.total() - server.stats.malformed <= 60


def test_max_calls_counts_a_function_that_calls_out_of_sight():
    assert len(wb.evaluate(questions(30), echo, [short], max_calls=7).scores) == 7


def test_max_cost_is_passed_by_one_call_at_most(server):
    model = wb.model("mock", base_url=server.url, price=(0, 1000))
    run = wb.evaluate(questions(100), wb.chat_agent(model), max_cost=0.1)
    assert 0.1 <= run.cost < 0.1 + run.outputs["cost"].max()
    with pytest.raises(wb.RunStopped, match="price of mock is not known"):
        wb.evaluate(
            questions(100), wb.chat_agent(wb.model("mock", base_url=server.url)), max_cost=1
        )


def test_resume_redoes_errors_only_and_otherwise_starts_anew():
    calls, mended = [], threading.Event()

    def agent(input):
        calls.append(input)
        return input

    def check(output):
        return "?" if not mended.is_set() and "1" in output else True

    def evaluate():
        return wb.evaluate(questions(3), agent, [check], name="nightly", resume=True)

    first = evaluate()
    mended.set()
    second = evaluate()
    assert (second.id, len(calls), second.summary()["errors"][0]) == (first.id, 3, 0)
    assert evaluate().id != first.id
    assert len(calls) == 6


def test_resume_refuses_a_change(model):
    same = {"cases": questions(5), "agent": wb.chat_agent(model, "A"), "evaluators": [short]}
    wb.evaluate(**same, name="n", max_calls=2)
    for change, message in [
        ({"cases": questions(4)}, "the cases changed"),
        ({"agent": wb.chat_agent(model, "B")}, "agent's settings changed"),
        ({"evaluators": {"short": lambda output: True}}, r"evaluators \(short\) changed"),
    ]:
        with pytest.raises(wb.InputError, match=message):
            wb.evaluate(**same | change, name="n", resume=True)
    with pytest.raises(wb.InputError, match="needs the name"):
        wb.evaluate(**same, resume=True)


def test_a_run_in_progress_cannot_be_resumed_twice():
    def agent(input):
        return str(wb.evaluate(questions(1), agent, name="n", resume=True))

    assert "still going" in wb.evaluate(questions(1), agent, name="n").outputs["error"][0]


def test_a_rescored_run_is_listed_under_a_name_that_finds_it():
    wb.evaluate([{"input": "Hi"}], echo, [short])
    first = wb.evaluate([{"input": "Hi"}], echo, [short], name="nightly")
    again = first.rescore([short])
    assert wb.list_runs()["name"].tolist() == ["nightly (rescored)", "nightly", None]
    assert wb.load_run("nightly (rescored)").id == again.id
    assert wb.load_run("nightly").id == first.id
    assert wb.delete_runs("nightly (rescored)") == 1
    assert wb.list_runs()["name"].tolist() == ["nightly", None]


def test_runs_reopen_whole():
    run = wb.evaluate([{"input": "नमस्ते", "phone": "007", "tags": ["a"]}], echo, [short], name="n")
    for again in (wb.load_run("n"), wb.load_run(run.id)):
        pd.testing.assert_frame_equal(again.scores, run.scores)
        assert again.outputs.loc[0, ["input", "phone", "tags"]].tolist() == ["नमस्ते", "007", ["a"]]
    assert list(wb.list_runs()["id"]) == [run.id]
    with pytest.raises(wb.InputError, match="No run"):
        wb.load_run("other")


def test_several_runs_write_to_a_new_workspace_at_once():
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: wb.evaluate(questions(50), echo, [short]), range(4)))
    assert [len(run.scores) for run in runs] == [50] * 4


def test_the_workspace_is_at_the_repositorys_root_and_git_ignores_it(tmp_path, monkeypatch):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    monkeypatch.delenv("WORKBENCH_DIR")
    assert wb.evaluate(questions(1), echo).path == tmp_path / ".workbench"
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""


def test_a_newer_workspace_is_refused_untouched(workspace):
    workspace.mkdir()
    db = sqlite3.connect(workspace / "workspace.sqlite")
    db.execute("PRAGMA user_version = 999")
    db.close()
    before = (workspace / "workspace.sqlite").read_bytes()
    with pytest.raises(wb.WorkbenchError, match="newer eval-workbench"):
        wb.evaluate(questions(1), echo)
    assert (workspace / "workspace.sqlite").read_bytes() == before


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_export_keeps_text_as_text(tmp_path, suffix):
    run = wb.evaluate([{"input": "नमस्ते"}], lambda input: "=1+1", [short])
    (case,) = wb.load_cases(run.export(tmp_path / f"results.{suffix}"))
    assert (case.input, case.output.text, case.fields["short: verdict"]) == ("नमस्ते", "=1+1", "pass")


def test_a_run_displays_text_as_text():
    run = wb.evaluate(questions(2), {"<b>x": lambda input: int("<script>")}, [short], name="<i>")
    assert not any(tag in run._repr_html_() for tag in ("<b>x", "<script>", "<i>"))
    assert "0.00 [0.00, 0.66]" in str(run)


def test_a_hung_function_blocks_no_other():
    release = threading.Event()
    run = wb.evaluate(questions(40), lambda input: str(release.wait(60)), timeout=0.2)
    release.set()
    time.sleep(0.05)
    assert run.outputs["error"].str.contains("timed out").all()


def test_a_misspelt_option_is_named():
    with pytest.raises(wb.InputError, match=r'no option "max_call"\. Did you mean "max_calls"'):
        wb.evaluate(questions(1), lambda input: input, max_call=5)


def test_a_step_that_nothing_could_supply_is_refused_before_any_call(server, model):
    with pytest.raises(wb.InputError, match='asks for "context", which no case has'):
        wb.evaluate(questions(2), wb.chat_agent(model), wb.judges.faithfulness(model))
    case = wb.Case("q", [{"role": "user", "content": "q"}], output=wb.Output(steps={"route": "a"}))
    with pytest.raises(wb.InputError, match='Did you mean "step_route"'):
        wb.evaluate([case], None, lambda step_rout: True)
    assert server.stats.requests == 0
