"""An agent, a tool loop and a judge, through llama.cpp's and Hugging Face's own servers."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from real_servers import CONTEXT, downloaded, running, with_tools, write_gguf

import workbench as wb
from workbench.cli import main

pytestmark = [pytest.mark.local_model, pytest.mark.timeout(900)]

KEY = "a-key-for-this-test"
FRANCE = {"input": "What is the capital of France? Answer in one short sentence."}


def require(program, *packages):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    found = shutil.which(program, path=path)
    if missing := [program] * (not found) + [name for name in packages if not find_spec(name)]:
        give_up = pytest.fail if os.environ.get("REQUIRE_REAL_SERVERS") else pytest.skip
        give_up(f"not installed: {', '.join(missing)}")
    return found


@pytest.fixture(scope="module")
def llama_cpp(tmp_path_factory):
    program, folder = require("llama-server", "gguf", "torch"), tmp_path_factory.mktemp("llama")
    write_gguf(with_tools(downloaded(), folder / "model"), folder / "smol.gguf")
    options = ["-m", folder / "smol.gguf", "-c", CONTEXT, "-t", 1, "-np", 1, "--api-key", KEY]
    with running([program, *options, "--jinja"], folder / "log") as url:
        yield SimpleNamespace(url=url, name="smol")


@pytest.fixture(scope="module")
def transformers(tmp_path_factory):
    program = require("transformers", "accelerate", "fastapi", "openai", "torch", "uvicorn")
    folder = tmp_path_factory.mktemp("transformers")
    model = with_tools(downloaded(), folder / "model")
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with running([program, "serve", "--dtype", "float32"], folder / "log", environment) as url:
        yield SimpleNamespace(url=url, name=str(model))


@pytest.fixture(params=["llama_cpp", "transformers"])
def real(request):
    return request.getfixturevalue(request.param)


def model_at(server, max_tokens, key=KEY):
    settings = {"api_key": key, "max_tokens": max_tokens, "temperature": 0, "timeout": 600}
    return wb.model(server.name, base_url=server.url, **settings)


def test_an_agent(real):
    run = wb.evaluate([FRANCE], wb.chat_agent(model_at(real, 80)), [wb.checks.contains("Paris")])
    row = run.outputs.iloc[0]
    assert pd.isna(row.error), row.error
    assert run.scores["passed"][0] and row.input_tokens > 10 and row.output_tokens > 1


def test_a_reply_that_is_cut_off_is_not_graded(real):
    run = wb.evaluate([{"input": "Tell me a long story."}], wb.chat_agent(model_at(real, 3)))
    assert "max_tokens" in run.outputs["error"][0]


def test_a_tool_loop(real):
    asked = []

    def find_order(number: int):
        """Status of an order."""
        asked.append(number)
        return "shipped"

    def exchange(number):  # A model this small calls a tool only after it has seen it done.
        function = {"name": "find_order", "arguments": f'{{"number": {number}}}'}
        call = {"id": f"c{number}", "type": "function", "function": function}
        return [
            {"role": "user", "content": f"Where is order {number}?"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": "shipped"},
            {"role": "assistant", "content": "It is shipped."},
        ]

    case = {"history": [*exchange(3), *exchange(7), exchange(12)[0]]}
    agent = wb.tool_agent(model_at(real, 60), tools=[find_order], max_steps=2)
    row = wb.evaluate([case], agent).outputs.iloc[0]
    assert pd.isna(row.error) and asked == [12], row.error
    assert "shipped" in row.output


def judged(server):
    judge = wb.Judge("thanks", "The reply thanks the user.", model=model_at(server, 150))
    return wb.evaluate(
        [{"input": "Here it is.", "output": "Thank you!"}], None, [judge]
    ).scores.iloc[0]


def test_a_judge_whose_server_enforces_its_schema_gives_a_verdict(llama_cpp):
    row = judged(llama_cpp)
    assert row.status == "ok" and row.reason, row.reason


def test_a_judge_whose_server_ignores_its_schema_gets_no_verdict_from_prose(transformers):
    row = judged(transformers)  # This model echoes the question, with its "pass" and its "fail".
    assert row.status == "error" and "no JSON object" in row.reason


def test_a_wrong_key_stops_the_run(llama_cpp):
    with pytest.raises(wb.RunStopped, match="Invalid API Key"):
        wb.evaluate([{"input": "Hi"}], wb.chat_agent(model_at(llama_cpp, 3, "wrong")))


def test_a_prompt_past_the_context_fails_that_case_alone(llama_cpp):
    cases = [{"input": "word " * 2 * CONTEXT}, FRANCE]
    outputs = wb.evaluate(cases, wb.chat_agent(model_at(llama_cpp, 80))).outputs
    assert "context size" in outputs["error"][0] and pd.isna(outputs["error"][1])


def verified(server, capsys, monkeypatch, *more):
    monkeypatch.setenv("WORKBENCH_API_KEY", KEY)
    main(["verify", server.name, "--base-url", server.url, "--max-tokens", "80", *more])
    out = capsys.readouterr().out
    return {line.split()[0]: " ".join(line.split()[1:]) for line in out.splitlines()}


def test_verify_tells_the_servers_apart(llama_cpp, transformers, capsys, monkeypatch):
    found = verified(llama_cpp, capsys, monkeypatch)
    assert found["schema"].startswith("ok") and f"{CONTEXT} tokens" in found["context"]
    found = verified(transformers, capsys, monkeypatch, "--context", "200")
    assert not found["schema"].startswith("ok") and found["context"].startswith("ok")
