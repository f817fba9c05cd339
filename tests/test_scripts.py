"""Fixed conversations, in which each turn is a case."""

import json

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from shop import fine, one_node, says, shop

import workbench as wb

SCRIPT = {
    "id": "a",
    "topic": "refunds",
    "expected": "3",
    "turns": ["Hi", {"input": "yes", "expected": "2", "stage": "ask"}, {"Input": "yes"}],
}
FILES = {
    "s.jsonl": json.dumps(SCRIPT),
    "s.yaml": """
- id: a
  topic: refunds
  turns:
    - Hi
    - {input: "yes", expected: "2", stage: ask}
    - {input: "yes", expected: "3"}
""",
    "long.csv": """id,script_id,turn,input,expected,stage,topic
"a, turn 1",a,1,Hi,,,refunds
"a, turn 2",a,2,yes,2,ask,refunds
"a, turn 3",a,3,yes,3,,refunds
""",
    "nested.csv": 'id,input,topic,expected,turns\na,,refunds,3,"{}"\n'.format(
        json.dumps(SCRIPT["turns"]).replace('"', '""')
    ),
}


def counts(messages):
    return str(sum(each["role"] == "user" for each in messages))


@pytest.mark.parametrize("name", FILES)
def test_a_script_loads_from_any_file_and_is_saved_again(name, tmp_path):
    (tmp_path / name).write_text(FILES[name])
    cases = wb.load_cases(tmp_path / name)
    assert cases == wb.load_cases([SCRIPT])
    assert [case.expected for case in cases] == [None, "2", "3"]
    assert wb.load_cases(wb.save_cases(cases, tmp_path / "again.csv")) == cases


@pytest.mark.parametrize("concurrency", [1, 8])
def test_each_turn_is_said_once_and_rates_come_by_turn_and_stage(concurrency):
    heard = {}

    def agent(input, conversation_id):
        heard.setdefault(conversation_id, []).append(input)
        return str(min(len(heard[conversation_id]), 2))

    cases = [SCRIPT, SCRIPT | {"id": "b"}]
    run = wb.evaluate(cases, agent, wb.checks.equals(), repeats=2, concurrency=concurrency)
    assert [*heard.values()] == [["Hi", "yes", "yes"]] * 4
    assert [*run.summary(by="turn")["rate"].fillna(-1)] == [-1, 1, 0]
    assert run.summary(by="stage").query("stage == 'ask'")["passed"].item() == 4


def test_the_turns_of_a_script_are_one_cluster():
    def low(turns):
        cases = [{"id": str(n), "turns": [f"{n} {t}" for t in range(turns)]} for n in range(5)]
        return wb.evaluate(cases, counts, fine).summary()["low"][0]

    assert low(6) == pytest.approx(low(1))


def test_evaluators_see_the_real_conversation_also_when_rescoring(server, model):
    def whole(transcript):
        return wb.Score(True, reason=" ".join(each["content"] for each in transcript))

    run = wb.evaluate([SCRIPT], counts, whole)
    for each in run, run.rescore(whole):
        assert [*each.scores["reason"]] == ["Hi 1", "Hi 1 yes 2", "Hi 1 yes 2 yes 3"]
    run.rescore(wb.Judge("polite", "It is polite.", model=model))
    assert sum("<assistant>2</assistant>" in str(body) for _, body in server.received) == 1


def test_a_crash_or_a_pause_fails_every_turn_after_it():
    def crashes(messages):
        return str(1 / (len(messages) - 3))

    def pauses(state):
        return says(interrupt("Sure?") if len(state["messages"]) == 3 else "ok")

    assert [*wb.evaluate([SCRIPT], crashes, fine).scores["status"]] == ["ok", *["agent_error"] * 2]
    run = wb.evaluate([SCRIPT], one_node(pauses, checkpointer=InMemorySaver()), fine)
    assert [*run.scores["status"]] == ["ok", "paused", "paused"]
    assert [*run.spans.query("name == 'node'")["case_id"]] == ["a, turn 1", "a, turn 2"]


def test_a_mock_holds_from_its_turn_on_and_a_thread_holds_each_message_once():
    graph, refunds = shop(checkpointer=InMemorySaver())
    mocks = {"refund": {"$sequence": ["first", "second"]}}
    turns = [{"input": "Refund 1", "mocks": mocks}, "Refund 2", "And?"]
    outputs = wb.evaluate([{"turns": turns}], graph).outputs
    assert json.loads(outputs["output"][2]) == [
        *("Refund 1", "One moment.", "first", "Result: first"),
        *("Refund 2", "One moment.", "second", "Result: second", "And?"),
    ]
    assert [*map(len, outputs["tool_calls"])] == [1, 1, 0] and refunds == []


def test_a_resumed_script_starts_from_its_first_turn():
    options = {"name": "talk", "resume": True, "concurrency": 1}
    stopped = wb.evaluate([SCRIPT], counts, fine, max_calls=2, **options)
    assert [*stopped.outputs["output"]] == ["1", "2"] and not stopped.finished
    assert [*wb.evaluate([SCRIPT], counts, fine, **options).outputs["output"]] == ["1", "2", "3"]


def test_what_cant_be_held_is_refused():
    with pytest.raises(wb.InputError, match="would forget"):
        wb.evaluate([SCRIPT], lambda input: input)
    with pytest.raises(wb.InputError, match='"a" has the turns 2, 3'):
        wb.evaluate(wb.load_cases([SCRIPT])[1:], counts)
    with pytest.raises(wb.InputError, match='turn 2 has no "input"'):
        wb.load_cases([{"turns": ["Hi", {"role": "assistant", "content": "Hello"}]}])
    assert wb.load_cases([{"input": "Hi", "turns": 3}])[0].fields == {"turns": 3}


@pytest.mark.parametrize("spell", [str.upper, lambda name: name.replace("_", " ").title()])
def test_the_fields_that_we_read_match_however_their_headers_are_spelt(spell):
    fields = {"on_pause": "approve", "mocks": {"a": 1}, "forbidden_tools": "wipe", "deps": 1}
    fields |= {"expected_state": {"a": 1}, "configurable": {"a": 1}, "conversation_id": "c"}
    whole = fields | {"script_id": "s", "turn": 1}
    spelt = {spell(name): value for name, value in fields.items()} | {"Input": "Hi"}
    (row,) = wb.load_cases([spelt | {spell("script_id"): "s", spell("turn"): 1}])
    (turn,) = wb.load_cases([{"id": "s", "Turns": [spelt]}])
    assert row.fields == turn.fields == whole


def test_a_finish_reason_and_a_session_match_with_spaces():
    (case,) = wb.load_cases([{"Input": "Hi", "Output": "Hel", "Finish Reason": "length"}])
    assert case.output.finish_reason == "cut_off"
    log = [{"At": f"2026-01-0{n}", "Input": "Hi", "Output": "Yes", "Session ID": "s"} for n in "12"]
    for traces in (log, wb.load_traces(log)):
        assert [case.id for case in wb.load_conversations(traces)] == ["s"]
