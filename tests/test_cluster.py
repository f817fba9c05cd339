"""The workers are processes on 127.0.0.1. Functions are made inside the tests, as in a notebook."""

import _thread
import os
import signal
import threading
import time
from pathlib import Path

import pandas as pd
import pytest
from helpers import questions, refusal, stored_bytes, verdict

import workbench as wb
from workbench import InputError, RunStopped

distributed = pytest.importorskip("distributed", reason='the "dask" extra is not installed')

pytestmark = pytest.mark.slow

WORKERS_KEY = "only-the-workers-know-this-key"


@pytest.fixture(scope="module")
def workers_workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("elsewhere") / "workspace"


@pytest.fixture(scope="module")
def client(tmp_path_factory, workers_workspace):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=4,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
            env={"BOT_API_KEY": WORKERS_KEY, "WORKBENCH_DIR": str(workers_workspace)},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def pids(client):
    return set(client.run(os.getpid).values())


def test_the_frames_equal_a_single_processs(client, model):
    def agent(input):
        if "3" in input:
            raise KeyError("no such form")
        return model.invoke(input).content + input

    def fussy(output):
        return "perhaps" if "6" in output else wb.Score(True, 1 / ("5" not in output), "Seen.")

    evaluators = [fussy, wb.Judge("polite", "It is polite.", model=model)]
    here = wb.evaluate(questions(8), agent, evaluators, repeats=2)
    there = wb.evaluate(questions(8), agent, evaluators, repeats=2, executor=client)

    assert set(here.scores["status"]) == {"ok", "error", "agent_error"}
    assert here.outputs["input_tokens"].sum() > 0
    pd.testing.assert_frame_equal(there.scores, here.scores)
    pd.testing.assert_frame_equal(*(r.outputs.drop(columns="latency_s") for r in (there, here)))


def test_functions_run_on_the_workers_when_rescoring_too(client):
    def slow_pid(input):
        time.sleep(0.1)
        return str(os.getpid())

    run = wb.evaluate(questions(24), slow_pid, executor=client)
    again = run.rescore({"pid": lambda output: os.getpid()}, executor=client)

    assert set(run.outputs["output"].astype(int)) == pids(client)
    assert set(again.scores["value"]) <= pids(client)


def test_a_judge_in_a_rubric_is_cached_while_its_function_is_sent_out(client, server, model):
    caller = os.getpid()

    def elsewhere(output):
        return os.getpid() != caller

    server.script = lambda sent: verdict("pass")
    rubric = wb.Rubric("good", [elsewhere, wb.Judge("polite", "It is polite.", model=model)])
    for _ in range(2):
        run = wb.evaluate(questions(3), lambda input: input, rubric, executor=client)
        assert run.scores["value"].tolist() == [1, 1, 1]
    assert server.stats.requests == 3


def test_files_travel_as_bytes(client, tmp_path, workspace, workers_workspace):
    image = pytest.importorskip("PIL.Image")
    (clip := tmp_path / "hello.wav").write_bytes(b"a clip")

    def draw(audio):
        assert Path(audio) != clip and Path(audio).name == "hello.wav"
        return image.new("RGB", (len(Path(audio).read_bytes()), 4))

    def width(output_files):
        assert workspace not in Path(output_files[0]).parents
        return image.open(output_files[0]).width

    run = wb.evaluate([wb.Case("a", audio=str(clip))], draw, [width], executor=client)

    assert run.scores["value"].tolist() == [6]
    assert Path(run.outputs["output_files"][0][0]).parent == workspace / "files"
    assert not workers_workspace.exists()
    left = client.run(lambda dask_worker: [*Path(dask_worker.local_directory).rglob("*.png")])
    assert not any(left.values())


def test_speech_is_made_and_heard_on_the_workers(client):
    pytest.importorskip("av")
    from mock_speech import encoded, tone

    from workbench.speech.voices import as_voice

    audio, caller = encoded(tone()), os.getpid()
    heard = wb.speech.round_trip(lambda audio: "hello" if os.getpid() != caller else "here")
    voice = as_voice(lambda text: audio if os.getpid() != caller else b"")
    run = wb.evaluate([{"input": "hello"}], voice, [heard], executor=client)

    assert run.scores[["status", "value"]].values.tolist() == [["ok", 0]]


def test_slides_are_rendered_on_the_workers(client, server, model, workspace):
    from decks import OFFICE, Presentation

    if not OFFICE:
        pytest.skip("LibreOffice Impress is not installed")

    def agent(input):
        deck = Presentation()
        deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = input
        return deck

    words = "purple elephant window banana"
    server.script = lambda sent: verdict("pass") if "response_format" in sent else words
    evaluators = [wb.slides.no_overflow(), wb.Judge("neat", "It is neat.", model=model)]
    run = wb.evaluate(questions(1), agent, evaluators, executor=client)

    assert run.scores["passed"].tolist() == [True, True]
    assert len([*workspace.rglob("*.pdf")]) <= 1  # The blank deck that tries LibreOffice out.


def test_two_workers_that_write_one_path_stop_the_run(client, tmp_path):
    def careless(input):
        time.sleep(0.2)
        (tmp_path / "out.txt").write_text(input)
        return tmp_path / "out.txt"

    with pytest.raises(RunStopped, match="Two cases wrote"):
        wb.evaluate(questions(8), careless, concurrency=2, executor=client)


def test_max_calls_is_exact_and_the_run_resumes(client, server, model):
    def thrice(input):
        return [model.invoke(f"{input} {n}").content for n in range(3)][-1]

    options = {"name": "nightly", "executor": client}
    assert not wb.evaluate(questions(6), thrice, max_calls=10, **options).finished
    assert server.stats.requests == 10
    run = wb.evaluate(questions(6), thrice, resume=True, **options)
    assert run.finished and len(run.outputs) == 6


def test_a_comparison_stops_where_it_would_have_stopped_here(client):
    agents = {"old": lambda input: "yes", "new": lambda input: "no" if "1" in input else "yes"}
    there, here = (
        wb.evaluate(questions(200), agents, [wb.checks.contains("yes")], until="clear", **options)
        for options in ({"executor": client}, {})
    )
    assert there.stopped == "clear" and len(there.outputs) < 200
    assert wb.compare(there).table.equals(wb.compare(here).table)


def test_max_cost_counts_what_workers_spend(client, server):
    priced = wb.model("mock", base_url=server.url, price=(0, 1000))
    run = wb.evaluate(
        questions(40),
        lambda input: priced.invoke(input).content,
        max_cost=0.05,
        executor=client,
    )
    each = run.outputs["cost"][0]
    assert 0.05 <= run.cost < 0.05 + each
    assert run.cost == pytest.approx(each * server.stats.requests)


def test_workers_and_the_caller_share_one_rate_limit(client, server, model):
    server.settings.max_inflight, server.settings.latency_ms = 2, 150
    server.settings.retry_after = 0
    judge = wb.Judge("polite", "It is polite.", model=model)
    run = wb.evaluate(
        questions(24),
        lambda input: model.invoke(input).content + input,
        judge,
        executor=client,
    )

    assert run.scores["status"].tolist() == ["ok"] * 24
    assert 0 < server.stats.rejected.total() < 36


def test_a_429_to_one_worker_slows_them_all(client, server, model):
    def agent(input):
        return model.invoke(input).content

    server.script = lambda sent: refusal(429, "Slow down") if server.stats.requests == 1 else None
    wb.evaluate(questions(1), agent, executor=client)
    server.settings.latency_ms = 300
    wb.evaluate(questions(6), agent, executor=client)

    assert server.stats.peak_inflight <= 3  # From one call at a time, a little more each round.


def test_a_providers_429_inside_a_function_is_tried_again(client, server):
    url = server.url

    def own_client(output):
        import openai

        asking = openai.OpenAI(base_url=url, api_key="none", max_retries=0).chat.completions
        return bool(asking.create(model="m", messages=[{"role": "user", "content": output}]))

    server.script = lambda sent: refusal(429, "Slow down") if server.stats.requests == 1 else None
    rubric = wb.Rubric("good", [own_client, wb.checks.length(max=99)])
    run = wb.evaluate(questions(1), lambda input: input, rubric, executor=client)

    assert run.scores["status"].tolist() == ["ok"] and server.stats.requests == 2


def test_concurrency_is_still_the_ceiling(client, server, model):
    server.settings.latency_ms = 100
    wb.evaluate(
        questions(9),
        lambda input: model.invoke(input).content,
        concurrency=3,
        executor=client,
    )
    assert server.stats.peak_inflight <= 3


def test_time_in_the_queue_is_neither_timed_out_nor_latency(client):
    def agent(input):
        time.sleep(60 if input == "Question 0?" else 0.4)
        return "Done."

    outputs = wb.evaluate(questions(32), agent, timeout=1, executor=client).outputs

    assert outputs["error"].dropna().tolist() == ["It timed out: no answer in 1 s."]
    assert outputs["latency_s"].dropna().between(0.4, 1).all()


def test_no_key_of_the_callers_or_a_workers_is_stored(client, workspace, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", own := "only-the-caller-knows-this-key")

    def leaky(input):
        said = f"{own} {os.environ['BOT_API_KEY']}"
        if "0" in input:
            raise ValueError(said)
        return said

    def tells(output):
        return wb.Score(True, reason=os.environ["BOT_API_KEY"])

    run = wb.evaluate(questions(2), leaky, [tells], executor=client)

    assert run.scores["reason"].tolist() == [
        "ValueError: [hidden] [hidden]",
        "[hidden]",
    ]
    assert run.outputs["output"][1] == "[hidden] [hidden]"
    assert b"-this-key" not in stored_bytes(workspace)


def test_an_interrupt_frees_the_workers_and_keeps_what_is_done(client, tmp_path):
    def agent(input):
        if input != "Question 0?" and not (tmp_path / "mended").exists():
            (tmp_path / "hanging").touch()
            time.sleep(60)
        return input

    def interrupt():
        wait_until((tmp_path / "hanging").exists)
        _thread.interrupt_main()

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        wb.evaluate(questions(4), agent, name="n", concurrency=1, executor=client)

    assert len(wb.load_run("n").outputs) == 1
    wait_until(lambda: not any(client.run(lambda dask_worker: dask_worker.active_keys).values()))
    (tmp_path / "mended").touch()
    assert wb.evaluate(questions(4), agent, name="n", resume=True, executor=client).finished


def test_what_cannot_be_sent_is_refused_before_any_call(client, server, model):
    lock = threading.Lock()

    def locked(input):
        with lock:
            return input

    with pytest.raises(InputError, match=r'"locked" can\'t be sent to the workers.*lock'):
        wb.evaluate(questions(2), {"a": wb.chat_agent(model), "b": locked}, executor=client)
    assert server.stats.requests == 0 and wb.list_runs().empty


def test_an_executor_must_be_a_dask_client():
    with pytest.raises(InputError, match=r"Expected a distributed\.Client"):
        wb.evaluate(questions(1), lambda input: input, executor=4)


def test_a_module_that_workers_lack_stops_the_run(client, tmp_path, monkeypatch):
    (tmp_path / "my_own_bot.py").write_text("def answer(input):\n    return input\n")
    monkeypatch.syspath_prepend(tmp_path)
    import my_own_bot

    with pytest.raises(RunStopped, match=r"No module named 'my_own_bot'.*upload_file"):
        wb.evaluate(questions(2), my_own_bot.answer, executor=client)
    client.upload_file(str(tmp_path / "my_own_bot.py"))
    assert wb.evaluate(questions(2), my_own_bot.answer, executor=client).finished


@pytest.mark.local_model
def test_a_local_judge_runs_on_a_worker_and_is_cached_on_the_caller(client):
    pytest.importorskip("transformers")
    small = wb.model("local:HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens=30)
    judge = wb.Judge("polite", "It is polite.", model=small)
    cases = [{"input": "Hello", "output": "Hello to you!"}]
    run = wb.evaluate(cases, None, judge, executor=client)

    assert run.scores["status"].tolist() == ["ok"]
    assert any(client.run(lambda: "torch" in __import__("sys").modules).values())
    assert run.rescore(judge).scores["reason"].tolist() == run.scores["reason"].tolist()


def test_a_client_that_closes_stops_the_run(client, tmp_path):
    def agent(input):
        (tmp_path / "started").touch()
        time.sleep(60)

    def close():
        wait_until((tmp_path / "started").exists)
        other.close()

    other = distributed.Client(client.scheduler.address, set_as_default=False)
    threading.Thread(target=close).start()
    with pytest.raises(RunStopped, match=r"(?s)The cluster can't do the work.*resume=True"):
        wb.evaluate(questions(2), agent, executor=other)


def test_killing_a_worker_loses_and_doubles_nothing(client, server, model):
    server.settings.latency_ms = 100
    victim = min(pids(client))

    def agent(input):
        model.invoke(input)
        return f"{input} {os.getpid()}"

    def kill():
        wait_until(lambda: server.stats.requests >= 16)
        os.kill(victim, signal.SIGKILL)

    (killer := threading.Thread(target=kill)).start()
    run = wb.evaluate(questions(60), agent, {"ok": lambda output: True}, executor=client)
    killer.join()

    assert victim not in pids(client) and run.finished
    assert run.outputs["output"].str.rpartition()[0].tolist() == run.outputs["input"].tolist()
    assert run.scores["case_id"].tolist() == [f"q{n}" for n in range(60)]
    assert run.scores["passed"].all()
    assert server.stats.requests <= 60 + 8  # Only what that worker had in hand is asked again.


def test_a_worker_that_leaves_for_good_gives_up_its_turn(client, server, model, tmp_path):
    def agent(input):
        if input != "Question 0?":
            while not (tmp_path / "go").exists():
                time.sleep(0.02)
        elif not (tmp_path / "worker").exists():
            (tmp_path / "worker").write_text(str(os.getpid()))
        return model.invoke(input).content

    def remove_the_holder():
        wait_until(lambda: server.inflight)
        server.settings.latency_ms = 0
        (tmp_path / "go").touch()
        holder = int((tmp_path / "worker").read_text())
        addresses = [at for at, pid in client.run(os.getpid).items() if pid == holder]
        client.retire_workers(addresses, close_workers=True)

    client.wait_for_workers(2)
    server.script = lambda sent: refusal(429, "Slow down") if server.stats.requests == 1 else None
    wb.evaluate(questions(1), lambda input: model.invoke(input).content)  # Now one at a time.
    server.settings.latency_ms = 8000
    threading.Thread(target=remove_the_holder).start()
    run = wb.evaluate(questions(12), agent, executor=client)

    assert run.finished and run.outputs["error"].isna().all()


def test_a_case_that_kills_its_workers_counts_against_the_agent(tmp_path):
    def agent(input):
        time.sleep(0.1)
        return os._exit(1) if input == "Question 1?" else "Fine."

    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=4,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={
                "dashboard": False,
                "dashboard_address": "127.0.0.1:0",
                "allowed_failures": 0,
            },
            local_directory=tmp_path,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as fragile,
    ):
        run = wb.evaluate(questions(3), agent, lambda output: True, executor=fragile)
    assert list(run.scores["status"]) == ["ok", "agent_error", "ok"]
