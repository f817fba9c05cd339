import json

import pytest
from aiohttp import web
from jsonschema import Draft202012Validator
from mock_openai import serving

import workbench as wb
from workbench.cli import main

HISTORY = [{"role": "user", "content": "I am Meera"}]
CELL = json.dumps(HISTORY).replace('"', '""')
TONE = {
    "name": "tone",
    "system_prompt": "Rate it.",
    "type": "rating",
    "scale_min": 1,
    "scale_max": 3,
}
ASKS = {"name": "asks", "system_prompt": "It asks for {{field}}.", "judge_model": "vendor/big"}


def a_test(id, **evaluation):
    return {"id": id, "history": HISTORY, "evaluation": evaluation}


ASKS_AGE = a_test(
    "age", type="response", criteria=[{"name": "asks", "arguments": {"field": "age"}}]
)


@pytest.fixture
def file(tmp_path):
    def write(content, name="config.json"):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def scored(suite):
    """The verdict of each evaluator that applied to each case."""
    scores = wb.evaluate(suite.cases, suite.agent, suite.evaluators).scores
    assert set(scores.status) <= {"ok", "n/a"}, scores.reason.tolist()
    return {(s.case_id, s.evaluator): s.passed for s in scores.query("status == 'ok'").itertuples()}


def test_a_csv_of_reply_tests_loads_with_its_switches_and_variables(file, model):
    text = (
        "name,conversation_history,Correctness,Correctness/criteria,Tone\n"
        f'both,"{CELL}",,Asks her age,Y\n'
        f'no tone,"{CELL}",true,Greets her,no\n'
        f'only tone,"{CELL}",0,,1\n'
    )
    cases = wb.load_cases(file(text, "tests.csv"))
    assert [case.evaluators for case in cases] == [None, ["Correctness"], ["Tone"]]
    assert cases["both"].messages == HISTORY
    assert cases["both"].fields == {"Correctness/criteria": "Asks her age"}

    judges = [wb.judges.correctness(model), wb.Judge("tone", "It is kind.", model=model)]
    summary = wb.evaluate(cases, lambda input: "Your age?", judges).summary()
    assert summary[["n", "not_applicable"]].to_numpy().tolist() == [[2, 1], [2, 1]]


def test_a_csv_takes_its_evaluators_from_a_config(file, model):
    config = file({"system_prompt": "Be a nurse.", "evaluators": [ASKS, TONE]})
    tests = file("name,input,Asks,Asks/field\na,Hi,yes,age\nb,Bye,no,\n", "tests.csv")
    suite = wb.load_calibrate(config, tests, model, model)
    assert scored(suite).keys() == {("a", "asks"), ("a", "tone"), ("b", "tone")}


def test_a_general_csv_may_have_a_column_of_notes(file):
    (case,) = wb.load_cases(
        file("name,input,Correctness/criteria,Notes\na,Hi,Greets,new\n", "a.csv")
    )
    assert (case.id, case.criteria, case.fields["Notes"]) == ("a", "Greets", "new")


def test_an_ordinary_table_with_a_name_is_not_taken_for_calibrates(file):
    (case,) = wb.load_cases(file("name,input,pregnant,mg/day,town\nMeera,Hi,no,5,Pune\n", "a.csv"))
    assert case.fields == {"name": "Meera", "pregnant": "no", "mg/day": 5, "town": "Pune"}


def test_their_matchers_become_ours(file):
    arguments = {
        "a": {"match_type": "any"},
        "b": {"note": {"match_type": "llm_judge", "criteria": "Is kind", "judge_model": "x"}},
        "c": {"match_type": "exact", "value": {"$any": 1}},
    }
    calls = [
        {"tool": "save", "arguments": arguments},
        {"tool": "log", "arguments": {}, "accept_any_arguments": True},
        {"tool": "end", "arguments": None},
    ]
    cell = json.dumps(calls).replace('"', '""')
    text = f'name,conversation_history,tool_calls\nsaves,"{CELL}","{cell}"\n'
    args = {
        "a": {"$optional": {"$any": True}},
        "b": {"note": {"$judge": "Is kind"}},
        "c": {"$$any": 1},
    }
    assert wb.load_cases(file(text, "tests.csv"))[0].expected_tool_calls == [
        {"name": "save", "args": args},
        {"name": "log"},
        {"name": "end"},
    ]


@pytest.mark.parametrize(
    ("expected", "made", "passed"),
    [
        ("a b", "b a", True),
        ("a1 a2", "a2 a1", True),
        ("a b", "a", False),
        ("a", "a z", False),
        ("", "", True),
        ("", "a", False),
    ],
)
def test_the_verdicts_that_the_docs_compare(file, expected, made, passed):
    def calls(words):
        return [{"tool": word[0], "arguments": {"x": word[1:]}} for word in words.split()]

    test = a_test("t", type="tool_call", tool_calls=calls(expected))
    dataset = [{"test_case": test, "output": {"response": None, "tool_calls": calls(made)}}]
    suite = wb.load_calibrate(file({"evaluators": []}), file(dataset, "saved.json"))
    assert scored(suite) == {("t", "tool_calls"): passed}


def test_a_prompt_and_its_tools_become_an_agent(file, server, model):
    query = [{"id": "age", "type": "integer", "required": True}]
    webhook = {"headers": [{"name": "Key", "value": "s3cret"}], "queryParameters": query}
    tool = {"type": "webhook", "name": "save", "description": "Save it.", "webhook": webhook}
    config = {"system_prompt": "Be a nurse.", "tools": [tool], "evaluators": [ASKS, TONE]}
    suite = wb.load_calibrate(file(config | {"test_cases": [ASKS_AGE]}), None, model, model)

    assert scored(suite) == {("age", "asks"): True}
    asked, judged = (body for _, body in server.received)
    assert asked["messages"] == [{"role": "system", "content": "Be a nurse."}, *HISTORY]
    save, end_call = (tool["function"] for tool in asked["tools"])
    assert save["parameters"]["properties"]["query"]["required"] == ["age"]
    assert end_call["name"] == "end_call"
    assert "s3cret" not in json.dumps(asked)
    assert "It asks for age." in judged["messages"][-1]["content"]
    assert judged["model"] == "mock"


def test_a_url_gets_its_headers_and_each_tests_inputs(file):
    received = {}

    async def answer(request):
        body = await request.json()
        received[body.pop("site")] = request.headers["X-Team"], body
        return web.json_response({"response": None, "tool_calls": []})

    app = web.Application()
    app.router.add_post("/", answer)
    plain = a_test("plain", type="tool_call", tool_calls=[])
    with serving(app) as url:
        config = {
            "agent_url": url,
            "agent_headers": {"X-Team": "north"},
            "agent_default_inputs": {"site": "main"},
            "test_cases": [plain, plain | {"id": "own", "inputs": {"site": "camp"}}],
        }
        assert list(scored(wb.load_calibrate(file(config), model="small")).values()) == [True] * 2
    sent = "north", {"messages": HISTORY, "model": "small"}
    assert received == {"main": sent, "camp": sent}


@pytest.mark.parametrize(("rating", "passed"), [(2, False), (3, True)])
def test_a_rating_passes_only_at_the_top(file, server, model, rating, passed):
    server.script = lambda body: json.dumps({"reason": "So.", "verdict": rating})
    dataset = file([{"id": 1, "input": "Hi", "output": "Hello"}], "saved.json")
    suite = wb.load_calibrate(file({"evaluators": [TONE]}), dataset, judge_model=model)
    assert scored(suite) == {("1", "tone"): passed}


def test_a_general_dataset_gives_each_judge_its_arguments(file):
    rows = [{"id": 1, "input": "Hi", "output": "Age?", "arguments": {"asks": {"field": "age"}}}]
    assert wb.load_cases(file(rows))[0].fields == {"asks/field": "age"}


def test_a_judge_model_in_the_file_is_not_a_default(file, server, model):
    config = {"system_prompt": "Be a nurse.", "evaluators": [ASKS], "test_cases": [ASKS_AGE]}
    with pytest.raises(wb.WorkbenchError, match="WORKBENCH_MODEL"):
        scored(wb.load_calibrate(file(config), model=model))
    assert server.received == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"evaluators": [ASKS | {"name": "ask"}]}, 'does not define the evaluator "asks"'),
        ({"evaluators": [ASKS, ASKS]}, 'two evaluators are named "asks"'),
        ({"evaluators": [ASKS | {"type": "rating"}]}, "scale_min"),
        ({"evaluators": [ASKS | {"system_prompt": "{{topic}}"}]}, '"age" gives no "topic"'),
        ({"evaluators": "asks"}, '"evaluators" must be a list'),
        ({"tools": [{"name": "save", "parameters": ["age"]}]}, 'the tool "save"'),
        ({"tools": [{"name": None}]}, 'the tool ""'),
        (
            {
                "test_cases": [
                    a_test(
                        "t",
                        type="tool_call",
                        tool_calls=[{"tool": "a", "accept_any_arguments": "false"}],
                    )
                ]
            },
            "not true or false",
        ),
        ({"personas": [{}], "settings": {"agent_speaks_first": "false"}}, "with no quotes"),
        ({"system_prompt": None}, 'no "agent_url" or "system_prompt"'),
        ({"test_cases": [a_test("t", type="response", criteria=[])]}, 'item 1: "criteria" must'),
        ({"test_cases": [a_test("t", type="reply", criteria="Kind")]}, 'type is "reply"'),
    ],
)
def test_a_mistake_in_a_config_is_named(file, model, changes, message):
    config = {"system_prompt": "Be a nurse.", "evaluators": [ASKS], "test_cases": [ASKS_AGE]}
    with pytest.raises(wb.InputError, match=message):
        wb.load_calibrate(file(config | changes), None, model, model)


@pytest.mark.parametrize("content", [[{"input": "Hi"}], {"input": "Hi", "evaluators": []}])
def test_a_table_of_cases_is_not_taken_for_a_config(file, capsys, content):
    main(["run", str(file(content))])
    assert "nothing to score with" in capsys.readouterr().err


# Calibrate's own examples: a config, its dataset if any, and the number of verdicts they call for.
EXAMPLES = [
    ("llm/config-conversation.json", None, 4),
    ("llm/config-general.json", None, 4),
    ("llm/config-internal-agent.json", None, 5),
    ("llm/tool_call_scenarios/config.json", None, 3),
    ("llm/config-conversation.json", "llm/sample_dataset_conversation.json", 4),
    ("llm/config-internal-agent.json", "llm/sample_dataset.json", 5),
    ("llm/tool_call_scenarios/config.json", "llm/tool_call_scenarios/eval_only_dataset.json", 13),
    ("general/config.json", "general/sample_dataset.json", 8),
]
BY_URL = "llm/config-external-agent.json"


@pytest.fixture
def examples(shared_data):
    return shared_data / "calibrate"


@pytest.mark.parametrize(("config", "dataset", "verdicts"), EXAMPLES)
def test_their_examples_run(examples, server, model, config, dataset, verdicts):
    suite = wb.load_calibrate(examples / config, dataset and examples / dataset, model, model)
    assert (suite.agent is None) == bool(dataset)
    assert len(scored(suite)) == verdicts
    assert len(wb.load_cases(examples / (dataset or config))) == len(suite.cases)
    for _, body in server.received:
        for tool in body.get("tools", []):
            Draft202012Validator.check_schema(tool["function"]["parameters"])


def test_their_example_with_a_url_loads(examples, model):
    suite = wb.load_calibrate(examples / BY_URL, judge_model=model)
    assert repr(suite) == "<Suite: 4 cases, scored by correctness, tool_calls>"
    assert suite.agent.name == "your-agent.com/chat"


def test_every_llm_and_general_example_is_covered(examples):
    files = {p.relative_to(examples).as_posix() for p in examples.glob("[lg]*/**/*.json")}
    assert files == {BY_URL} | {name for row in EXAMPLES for name in row[:2] if name}


def test_their_tool_call_scenarios_get_the_verdicts_that_they_state(examples, server, model):
    def judge(body):
        verdict = "fail" if "login code" in body["messages"][-1]["content"] else "pass"
        return json.dumps({"reason": "So.", "verdict": verdict})

    server.script = judge
    folder = examples / "llm" / "tool_call_scenarios"
    dataset = folder / "eval_only_dataset.json"
    stated = {
        (row["test_case"]["id"], "tool_calls"): "fail" not in row["_scenario"]
        for row in json.loads(dataset.read_text("utf-8"))
    }
    assert scored(wb.load_calibrate(folder / "config.json", dataset, judge_model=model)) == stated


def test_a_simulation_loads_and_runs(examples, server, model):
    config = examples / "agent/simulation/sample_text_internal_agent.json"
    suite = wb.load_calibrate(config, None, model, model)
    run = wb.evaluate(suite.cases, suite.agent, suite.evaluators)
    assert run.cases[3].id == "impatient customer / vague inquiry"
    assert list(zip(run.outputs.ended, run.outputs.turns, strict=True)) == [("max_turns", 5)] * 4
    assert list(run.summary().n) == [4, 4]
    to_agent = [body for _, body in server.received if "tools" in body]
    assert len(to_agent) == 20
    assert "ORD-" not in json.dumps(to_agent)

    saved = wb.load_calibrate(config, config.with_name("sample_text_dataset.json"), None, model)
    outputs = wb.evaluate(saved.cases, saved.agent, saved.evaluators).outputs
    assert list(outputs.case_id) == ["simulation_1", "simulation_2"]
    assert outputs.tool_calls[1][0]["output"] == '{"status": "processing"}'


def test_a_voice_simulation_needs_a_line(examples, model):
    config = examples / "agent/simulation/sample_voice.json"
    with pytest.raises(wb.InputError, match="is a voice simulation"):
        wb.load_calibrate(config, None, model, model)
    suite = wb.load_calibrate(config, None, model, model, voice=False)
    assert [case.fields["interrupts"] for case in suite.cases] == [0, 0, 0.8, 0.8]
    live = config.with_name("sample_voice_agent_connection.json")
    with pytest.raises(wb.InputError, match="takes audio"):
        wb.load_calibrate(live, None, None, model, voice=False)
    line = wb.voice_line(lambda text: b"", lambda audio: "")
    suite = wb.load_calibrate(live, None, None, model, voice=line)  # Nothing is called.
    assert (suite.agent.name, suite.agent.setup.first) == ("localhost:8765", "agent")


def test_a_transcript_that_was_cut_off_says_so():
    turns = [{"role": "assistant", "content": "Hi"}, {"role": "end_reason", "content": "max_turns"}]
    (case,) = wb.load_conversations([{"conversation_history": turns}])
    assert (case.output.ended, len(case.output.messages)) == ("max_turns", 1)


def test_a_speech_config_judges_transcripts_against_their_source(examples, model, server):
    files = examples / "stt/config.json", examples / "stt/sample_dataset_sarvam.json"
    suite = wb.load_calibrate(*files, None, model, skip_llm_judges=True)
    run = wb.evaluate(suite.cases, suite.agent, suite.evaluators)
    assert {"wer", "cer", "semantic_match", "transcription_quality"} < {*run.evaluators}
    assert set(run.scores.status) == {"ok"}
    prompts = [json.dumps(body, ensure_ascii=False) for _, body in server.received]
    assert sum("बैंक कल बंद रहेगा" in each and "बैंक कल खुला रहेगा" in each for each in prompts) == 2


def test_a_speech_config_takes_recognisers_for_clips(examples, model, tmp_path):
    pytest.importorskip("av")
    from mock_speech import clip_folder

    for text in clip_folder(tmp_path / "audios", {"1": "", "2": ""}).glob("*.txt"):
        text.unlink()
    (folder := tmp_path / "stt").mkdir()
    (tmp_path / "audios").rename(folder / "audios")
    (folder / "stt.csv").write_text("id,text\n1,Hi\n2,Good day\n")
    with pytest.raises(wb.InputError, match="Give the recognisers"):
        wb.load_calibrate(examples / "stt/config.json", folder, None, model)
    for dataset in (folder, folder / "stt.csv"):
        suite = wb.load_calibrate(examples / "stt/config.json", dataset, lambda audio: "Hi", model)
        run = wb.evaluate(suite.cases, suite.agent, suite.evaluators)
        assert run.leaderboard().wer[0] == pytest.approx(2 / 3)


@pytest.mark.parametrize("config", ["config.json", "config-rating.json"])
def test_a_speech_config_takes_voices_and_its_judges_listen(config, examples, model, server):
    pytest.importorskip("av")
    from mock_speech import tone
    from test_speech import hears

    server.script = hears
    files = examples / "tts" / config, examples / "tts/sample.csv"
    with pytest.raises(wb.InputError, match="Give the voices"):
        wb.load_calibrate(*files, None, model)
    suite = wb.load_calibrate(*files, lambda text: (tone(), 16000), model)
    assert set(wb.evaluate(suite.cases, suite.agent, suite.evaluators).scores.status) == {"ok"}
    asked = [sent for _, body in server.received if "hello world" in (sent := json.dumps(body))]
    assert len(asked) == len(suite.evaluators)
    assert all("input_audio" in each for each in asked)


def test_a_voices_own_clips_are_graded_as_they_are(examples, model, tmp_path):
    pytest.importorskip("av")
    from mock_speech import encoded, tone

    (tmp_path / "a.wav").write_bytes(encoded(tone()))
    (table := tmp_path / "data.csv").write_text("name,text,audio_file\nfirst,Hello,a.wav\n")
    suite = wb.load_calibrate(examples / "tts/config.json", table, None, model)
    (case,) = suite.cases
    assert (suite.agent, case.input, len(case.output.files)) == (None, "Hello", 1)


def test_a_config_of_evaluators_needs_a_dataset(examples, model):
    configs = [*examples.glob("?t?/config*.json")]
    assert len(configs) == 3
    for config in configs:
        with pytest.raises(wb.InputError, match="as dataset="):
            wb.load_calibrate(config, None, model, model)
        with pytest.raises(wb.InputError, match="one object for each row"):
            wb.load_cases(config)
