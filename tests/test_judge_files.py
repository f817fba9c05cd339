"""A judge as a file, and as a runnable with no workspace."""

import asyncio
import copy
import pickle
import subprocess
import sys
import warnings

import pytest
import yaml
from helpers import verdict
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from judged_runs import half, judged, label, obey
from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableLambda, RunnablePassthrough

import workbench as wb
from workbench.cli import main
from workbench.evaluators.fit import Fit
from workbench.evaluators.weighing import fit_key

KEY = "sk-" + "a1B2c3D4" * 5
REPLY = {"input": "Hi", "output": "reply-4-end"}


@pytest.fixture(autouse=True)
def in_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "This is not the version")
        yield


@pytest.fixture
def even(server, model):
    server.script = obey
    return wb.Judge("even", "Pass multiples of 2.", model=model)


@pytest.mark.parametrize("suffix", [".yaml", ".json", ".judge"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"scale": {-1: "no", 0: "", 1: "1.0"}, "pass_at": 0.5, "allow_na": True},
        {"choices": {"no": "It: refuses", "007": "", "बिल": "दो\nपंक्तियाँ"}, "passing": ["007"]},
    ],
)
def test_a_judge_comes_back_with_its_version(model, settings, suffix, workspace):
    judge = wb.Judge("tone", "It is kind: {{mood}}.\n\n- # नहीं 🙂", model=model, **settings)
    loaded = wb.load_judge(str(judge.save(f"tone{suffix}")), model=model)
    assert loaded.describe() == judge.describe()
    assert not workspace.exists()


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(" \t\r\n\x85\u2028\u200d\ufeff:#-'\"|a1.क🙂", min_size=1).filter(str.strip))
def test_any_prompt_survives(model, prompt):
    judge = wb.Judge(prompt, prompt, model=model, choices={"a": prompt, "b": ""})
    assert wb.load_judge(judge.save("any.yaml"), model=model).describe() == judge.describe()


@pytest.mark.parametrize("name", wb.judges.__all__)
def test_a_built_in_judge_comes_back_as_itself(model, name):
    extra = {"context": "passages"} if name in ("faithfulness", "context_relevance") else {}
    judge = getattr(wb.judges, name)(model, name="mine", **extra)
    loaded = wb.load_judge(judge.save("mine.yaml"), model=model)
    assert (type(loaded), loaded.describe()) == (type(judge), judge.describe())
    assert loaded.examples == judge.examples


@pytest.mark.parametrize("name", ["local", "local-judge"])
def test_a_local_judge_needs_no_model_and_keeps_its_fit(name):
    judge = wb.judges.toxicity(wb.model(name, quantize=False))
    judge = judge.with_fit(Fit(1e-7, (0.25, 0.0), ((0.5,) * 999,), fit_key(judge)))
    loaded = wb.load_judge(judge.save("j.yaml"))
    assert (loaded.fit, loaded.version) == (judge.fit, judge.version)


@pytest.mark.parametrize("last", ["three", "three\twith a tab"])
def test_an_edit_changes_only_its_own_line_and_the_version(model, last):
    old, new = (
        wb.Judge("j", f"one\n{word}\n{last}", model=model).save(f"{word}.yaml").read_text()
        for word in ("two", "deux")
    )
    changed = {*new.splitlines()} - {*old.splitlines()}
    assert sorted(line.strip(" -")[:4] for line in changed) == ["deux", "vers"]


def test_the_file_holds_the_sealed_agreement_of_a_tuned_judge(server, model, monkeypatch, tmp_path):
    run, first = judged(server, model)
    assert yaml.safe_load(first.save("j.yaml").read_text())["agreement"] == "not measured"
    label(run, range(60), wrong=range(6))
    tuned = wb.Lab(first, run, progress=False).run("Pass multiples of 2.")
    sealed = half(run, "sealed")
    measured = yaml.safe_load(tuned.save("j.yaml").read_text())["agreement"]
    assert (measured["items"], measured["rows"]) == (len(sealed), "sealed")
    assert measured["agreement"] == round(sum(n >= 6 for n in sealed) / len(sealed), 3)

    monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / "fresh"))
    loaded = wb.load_judge("j.yaml", model=model)
    assert loaded.agreement == measured
    assert loaded.save("again.yaml").read_text() == (tmp_path / "j.yaml").read_text()
    assert loaded.edit("Other.").agreement is None


def test_an_edited_file_or_another_model_loses_the_agreement(even, server, model):
    path = even.save("j.yaml")
    path.write_text(path.read_text().replace("not measured", "{kappa: 1}"))
    with pytest.warns(UserWarning, match="it ran on mock"):
        assert wb.load_judge(path, model=wb.model("big", base_url=server.url)).agreement is None
    path.write_text(path.read_text().replace("of 2", "of 3"))
    with pytest.warns(UserWarning, match="was edited"):
        assert wb.load_judge(path, model=model).agreement is None


def test_a_file_has_no_key_and_chooses_no_host(server, monkeypatch):
    model = wb.model("mock", base_url=server.url, api_key=KEY, temperature=0)
    judge = wb.Judge("j", "Fine.", model=model)
    text = judge.save("j.yaml").read_text()
    assert KEY not in text and "127.0.0.1" not in text
    with pytest.raises(wb.InputError, match="holds a credential"):
        judge.edit(f"Use {KEY}").save("j.yaml")

    unchosen = wb.load_judge("j.yaml")
    assert unchosen.version == judge.version
    for use in lambda: unchosen.invoke(REPLY), lambda: wb.evaluate([REPLY], None, unchosen):
        with pytest.raises(wb.InputError, match="Pass model="):
            use()
    assert not server.received

    monkeypatch.setenv("WORKBENCH_BASE_URL", server.url)
    for name in "", "mock":
        monkeypatch.setenv("WORKBENCH_MODEL", name)
        loaded = wb.load_judge("j.yaml")
        assert (loaded.version, loaded.invoke(REPLY).passed) == (judge.version, True)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("model:\n", "model:\n  base_url: URL\n", "may not set"),
        ("prompt:", "promt:", 'unknown key "promt"'),
        ("prompt:", "pass_at: high\nprompt:", '"pass_at" can\'t be'),
        ("prompt:", "<<<<<<< HEAD\nprompt:", "merge conflict"),
        ("workbench_judge: 1", "workbench_judge: 2", "newer"),
        ("workbench_judge: 1\n", "", "not a judge's file"),
    ],
)
def test_a_damaged_file_is_refused(even, server, old, new, said):
    path = even.save("j.yaml")
    path.write_text(path.read_text().replace(old, new.replace("URL", server.url)))
    with pytest.raises(wb.InputError, match=said):
        wb.load_judge(path)


def test_a_file_as_windows_checks_it_out(even, model):
    path = even.edit("One.\nTwo.").save("j.yaml")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert wb.load_judge(path, model=model).prompt == "One.\nTwo."


@pytest.mark.parametrize("flag", ["-e", "--judge"])
def test_the_command_takes_a_judge_s_file(even, server, flag):
    even.save("judges/even.yaml")
    wb.save_cases([REPLY], "cases.jsonl")
    command = ["run", "cases.jsonl", flag, "judges/even.yaml", "--min-rate", "1"]
    assert main(command) == 2
    assert main([*command, "-m", "mock", "--base-url", server.url, "--name", "n"]) == 0
    assert wb.load_run("n").scores["version"].tolist() == [even.version]


def test_invoke_asks_what_a_run_would_and_stores_nothing(even, server, workspace):
    score = even.invoke(REPLY)
    assert (type(score), score.passed, score.reason) == (wb.Score, True, "verdict-4-end")
    assert asyncio.run(even.ainvoke(REPLY | {"output": AIMessage("reply-4-end")})) == score
    replies = [REPLY | {"output": f"reply-{n}-end"} for n in range(5)]
    assert [each.passed for each in even.batch(replies)] == [True, False, True, False, True]
    assert not workspace.exists()
    wb.evaluate([REPLY], None, even, progress=False)
    assert str(server.received[0]) == str(server.received[-1])


def test_invoke_reads_a_retriever_s_documents(model, server):
    wb.judges.faithfulness(model).invoke(REPLY | {"context": [Document("The sky is blue.")]})
    assert "<context>\\nThe sky is blue.\\n</context>" in str(server.received[0])


def test_a_judge_is_a_step_of_a_chain(even):
    answer = RunnablePassthrough.assign(output=lambda x: AIMessage(f"reply-{x['input']}-end"))
    assert isinstance(even, Runnable)
    assert (answer | even | (lambda score: score.passed)).invoke({"input": "3"}) is False
    assert ({"output": RunnableLambda(str)} | even).invoke("reply-2-end").passed
    assert answer.assign(score=even.with_retry()).invoke({"input": "2"})["score"].passed
    assert [score.passed for score in (answer | even).stream({"input": "2"})] == [True]
    assert asyncio.run((answer | even).abatch([{"input": "2"}]))[0].passed
    assert "even" in [node.name for node in (answer | even).get_graph().nodes.values()]
    assert copy.copy(even).version == even.version
    assert pickle.loads(pickle.dumps(wb.Judge("j", "Fine."))).prompt == "Fine."


def test_invoke_never_passes_what_it_could_not_judge(even, server):
    cut = AIMessage("reply-2-end", response_metadata={"finish_reason": "length"})
    assert even.invoke(REPLY | {"output": cut}).status == "agent_error"
    assert even.invoke(REPLY | {"output": f"reply-2-end {KEY}"}).status == "error"
    assert not server.received
    server.script = lambda request: verdict("maybe")
    assert (even.invoke(REPLY).status, even.invoke(REPLY).passed) == ("error", None)
    for wrong in "Hello", {"input": "Hi"}:
        with pytest.raises(wb.InputError, match='as "output"'):
            even.invoke(wrong)
    with pytest.raises(wb.InputError, match='asks for "policy"'):
        even.edit("It follows {{policy}}.").invoke(REPLY | {"polcy": "x"})


@pytest.mark.slow
def test_langchain_is_not_imported_until_it_is_used():
    code = """
import sys, workbench as wb
judge = wb.Judge("j", "Fine.")
assert not hasattr(judge, "parts") and not {"langchain_core", "pandas"} & {*sys.modules}
from langchain_core.runnables import Runnable
assert isinstance(judge, Runnable)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
