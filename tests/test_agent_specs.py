"""What a run keeps of its agent: loading it again, and diffing two."""

import pytest
from langchain_core.prompts import ChatPromptTemplate

import workbench as wb

CASES = [{"input": "Hello"}, {"input": "नमस्ते"}]
SHORT = {"short": lambda output: len(output) < 500}
KEY = "q8Zr4Lw0Xv7Tn2Bk9Hs5"


def find_order(number: int) -> str:
    """Give the status of an order."""
    return "shipped"


def run_of(agent, **options):
    return wb.evaluate(CASES, agent, SHORT, **options)


def stored_bytes(workspace):
    return b"".join(file.read_bytes() for file in workspace.glob("workspace.sqlite*"))


@pytest.mark.parametrize("prompt", ["", "Be brief.", " हिंदी में {{x}} <b>\n\n"])
@pytest.mark.parametrize("tools", [(), [find_order]])
def test_a_chat_agent_comes_back_as_the_same_version(server, prompt, tools):
    model = wb.model("mock", base_url=server.url, temperature=0.3, stop=["x"], price=(1, 2))
    first = run_of(wb.chat_agent(model, prompt, tools), name="first")
    sent = sorted(map(str, server.received))
    server.received.clear()
    again = run_of(wb.load_agent("first"))
    assert sorted(map(str, server.received)) == sent
    assert not wb.diff_agents(first, again)
    assert again.cost == pytest.approx(first.cost) and first.cost > 0


def test_it_survives_a_rescore_a_deletion_and_an_export(model, tmp_path, monkeypatch):
    run = run_of({name: wb.chat_agent(model, name) for name in "ab"})
    with pytest.raises(wb.InputError, match="several agents"):
        wb.load_agent(run)
    run["b"].rescore(SHORT, name="again")
    wb.delete_runs(run)
    wb.export_workspace(tmp_path / "all.wb")
    monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / "other"))
    wb.merge_workspace(tmp_path / "all.wb")
    assert wb.load_agent("again").system == "b"


def test_a_key_is_not_kept_and_goes_only_where_the_environment_says(server, workspace, monkeypatch):
    run = run_of(wb.chat_agent(wb.model("mock", base_url=server.url, api_key=KEY), "Be brief."))
    assert KEY.encode() not in stored_bytes(workspace)
    monkeypatch.setenv("WORKBENCH_API_KEY", KEY)
    assert wb.load_agent(run).backend.address.headers == {}
    monkeypatch.setenv("WORKBENCH_BASE_URL", server.url)
    assert KEY in wb.load_agent(run).backend.address.headers["Authorization"]


def test_another_version_is_refused(server, model):
    routed = wb.model("mock", base_url=server.url, headers={"X-Route": "eu"})
    run = run_of(wb.tool_agent(routed, "Track.", [find_order], max_steps=3))
    with pytest.raises(wb.InputError, match="tools="):
        wb.load_agent(run)
    for wrong in None, model:
        with pytest.raises(wb.InputError, match="not be the same version"):
            wb.load_agent(run, tools=[find_order], model=wrong)
    assert wb.load_agent(run, tools=[find_order], model=routed).max_steps == 3


def test_a_diff_names_each_part_and_shows_in_a_comparison(server, model):
    warm = wb.model("other", base_url=server.url, temperature=1)
    old = run_of(wb.chat_agent(model, "Be brief."))
    new = run_of(wb.chat_agent(warm, "Be <i>kind</i>.", [find_order]))
    changes = {each.part: each[1:] for each in wb.diff_agents(old, new).changes}
    assert changes.keys() == {"model", "prompt", "temperature", "tool find_order"}
    assert changes["model"] == ("mock", "other") and changes["temperature"] == ("", "1")
    comparison = wb.compare(old, new)
    assert "prompt: Be [-brief.-] [+<i>kind</i>.+]" in repr(comparison)
    assert "&lt;i&gt;kind" in comparison._repr_html_()


def test_a_chain_keeps_what_can_be_seen(model):
    def chain(system):
        return ChatPromptTemplate([("system", system), ("user", "{input}")]) | model

    old, new = run_of(chain("Be brief.")), run_of(chain("Be kind."))
    spec = old.agent_specs["chain"]
    assert (spec.model, spec.prompt) == ("mock", "Be brief.\n\n{input}")
    assert [each.part for each in wb.diff_agents(old, new).changes] == ["prompt"]
    with pytest.raises(wb.InputError, match=r"source code.*not kept"):
        wb.load_agent(old)


def test_a_function_keeps_its_prompt_and_settings_but_no_lone_word(workspace):
    def made(system, top, table, login=KEY):
        def bot(input):
            sent = dict(model="small-1", temperature=0.2, text=system, top=top, login=login)  # noqa: C408
            return table.get(input, str(len(sent)))

        return bot

    old = run_of(made("You are a helper.", 3, {}))
    spec = old.agent_specs["bot"]
    assert (spec.model, spec.prompt) == ("small-1", "You are a helper.")
    assert spec.settings.items() >= {"temperature": 0.2, "top": 3}.items()
    assert KEY.encode() not in stored_bytes(workspace)
    changed = wb.diff_agents(old, run_of(made("You are a helper.", 5, {})))
    assert changed.changes == [("top", "3", "5")]
    hidden = wb.diff_agents(old, run_of(made("You are a helper.", 3, {"a": "b"})))
    assert hidden and not hidden.changes and "did not record" in hidden.notes[0]
    plain = wb.diff_agents(run_of(lambda input: input), run_of(lambda input: input.upper()))
    assert not plain.changes
    assert plain.notes[0] == "Functions that were added, changed or removed: lambda."


def test_a_function_with_no_model_shows_the_text_that_differs_and_no_prompt():
    def english(input):
        return "Which village do you live in?"

    def both(input):
        return english(input) if input.isascii() else "आप किस गाँव में रहती हैं?"

    found = repr(wb.diff_agents(run_of(english), run_of(both)))
    assert found.splitlines()[0] == "text in the code: [+आप किस गाँव में रहती हैं?+]"


@pytest.mark.slow
def test_a_frameworks_agent_is_described():
    pydantic_ai = pytest.importorskip("pydantic_ai")
    agent = pydantic_ai.Agent("test", instructions="Track.", tools=[find_order], name="bot")
    spec = run_of(agent).agent_specs["bot"]
    assert (spec.model, spec.prompt) == ("test", "Track.")
    assert [tool["function"]["name"] for tool in spec.tools] == ["find_order"]


def test_recorded_outputs_have_no_agent():
    run = wb.evaluate([{"input": "Hi", "output": "Hello"}], None, SHORT)
    assert run.agent_specs == {}
    with pytest.raises(wb.InputError, match="keeps nothing"):
        wb.load_agent(run)
