import json
import time

import pytest
from aiohttp import web
from helpers import refusal
from langchain.agents import create_agent
from mock_openai import serving
from talking import by_model, call, fault_in, in_order, says, sent_to

import workbench as wb

PERSONAS = [
    {"name": "meera", "language": "Hindi", "manner": "curt", "facts": {"order": "A-17"}},
    {"name": "tom", "about": "A retired driver", "age": 71},
]
SCENARIOS = [
    {"name": "late", "goal": "Learn where the parcel is", "criteria": "Gives the status"},
    {"name": "refund", "goal": "Get the money back", "facts": ["It came broken"]},
]
ONE = PERSONAS[:1], SCENARIOS[:1]


def counter(messages):
    return f"Reply {sum(message['role'] == 'assistant' for message in messages) + 1}"


def find_order(number: int):
    """Look an order up."""
    return "shipped"


@pytest.fixture
def named(server):
    return lambda name, **settings: wb.model(name, base_url=server.url, **settings)


@pytest.fixture
def simulate(server, named):
    """One conversation, with these scripts for the mock models."""

    def simulated(agent=counter, evaluators=(), cast=ONE, scripts=(), **options):
        server.script = by_model(**{"user": says("Hi", "Where is it?", "Thanks")} | dict(scripts))
        options.setdefault("user_model", named("user"))
        return wb.simulate(agent, *cast, evaluators, **options)

    return simulated


def test_every_persona_meets_every_scenario(simulate, server):
    run = simulate(evaluators=[wb.checks.ended()], cast=(PERSONAS, SCENARIOS), repeats=2)
    outputs = run.outputs
    assert list(outputs.case_id[::2]) == [
        "meera / late",
        "meera / refund",
        "tom / late",
        "tom / refund",
    ]
    assert {*outputs.ended} == {"goal_met"}
    assert {*outputs.turns} == {2}
    assert {*outputs.output} == {"Reply 1\nReply 2"}
    assert list(run.summary(by="persona").n) == [4, 4]
    told = {body["messages"][0]["content"] for body in sent_to(server, "user")}
    assert any(all(w in t for w in ("Hindi", "curt", "order: A-17\nIt came broken")) for t in told)
    assert any("A retired driver\nage: 71" in text for text in told)
    assert not any("Gives the status" in text or "{{" in text for text in told)


def test_how_a_conversation_ends(simulate, named):
    def ended(*given, **options):
        (row,) = simulate(*given, **options).outputs.itertuples()
        return row.ended, row.turns

    assert ended(scripts={"user": says("Hi", "Useless", then="gave_up")}) == ("gave_up", 1)
    assert ended(scripts={"user": says("More", then="continue")}, max_turns=3) == ("max_turns", 3)
    assert ended(max_turns=2) == ("goal_met", 2)
    assert ended(scripts={"user": says("All done")}) == ("goal_met", 1)
    assert ended(lambda messages: " ") == ("no_reply", 1)
    bot = wb.chat_agent(named("bot"))
    assert ended(bot, scripts={"bot": in_order("Yes?", call("end_call"))}) == ("hung_up", 2)
    assert ended(bot, scripts={"bot": in_order(call("log"))}) == ("no_reply", 1)


def test_either_side_may_speak_first(simulate):
    turns = wb.turns(simulate(first="agent"))
    assert list(turns.input.fillna("")) == ["", "Hi", "Where is it?", "Thanks"]
    opening = [{"goal": "Complain", "opening": "My parcel is late."}]
    assert wb.turns(simulate(cast=(["Anyone"], opening))).input[0] == "My parcel is late."


def test_any_kind_of_agent_takes_part_and_none_sees_the_persona(simulate, server, named):
    posted, given = [], []

    async def handle(request):
        posted.append(await request.json())
        return web.json_response({"response": "Shipped."})

    def nosy(messages, conversation_id, persona=None, goal=None, facts=None, language=None):
        given.append([messages, conversation_id, persona, goal, facts, language])
        return "Shipped."

    def bot(request):
        return (
            "Shipped."
            if request["messages"][-1]["role"] == "tool"
            else call("find_order", number=1)
        )

    app = web.Application()
    app.router.add_post("/", handle)
    with serving(app) as url:
        agents = {
            "function": nosy,
            "url": wb.http_agent(url),
            "chat": wb.chat_agent(named("bot"), "Help.", [find_order]),
            "loop": wb.tool_agent(named("bot"), "Help.", [find_order]),
            "graph": create_agent(named("bot"), [find_order]),
        }
        outputs = simulate(agents, scripts={"bot": bot}).outputs
    assert list(outputs.output) == ["Shipped.\nShipped."] * 5
    assert list(outputs.tool_calls.map(len)) == [0, 0, 2, 2, 2]
    everything = json.dumps([posted, given, sent_to(server, "bot")])
    for secret in ("meera", "late", "Hindi", "curt", "A-17", "parcel", "Gives the", "notes"):
        assert secret not in everything.replace("latest", "")
    assert "find_order" not in json.dumps(sent_to(server, "user"))


def test_an_agent_that_could_not_play_fair_is_refused(simulate, server):
    with pytest.raises(wb.InputError, match='asks for "goal", but an agent never sees'):
        simulate(lambda messages, goal: goal)
    with pytest.raises(wb.InputError, match="would forget every earlier turn"):
        simulate(lambda goal: goal)
    assert server.received == []


def test_an_agent_may_keep_its_own_history_and_be_given_fields(simulate):
    seen = {}

    def agent(input, conversation_id, customer):
        seen.setdefault(conversation_id, []).append((customer, input))
        return "Yes."

    simulate(agent, cast=(PERSONAS, [{"goal": "Ask", "agent_fields": {"customer": "c7"}}]))
    assert list(seen.values()) == [[("c7", "Hi"), ("c7", "Where is it?")]] * 2


def test_a_mocked_sequence_runs_on_through_the_turns(simulate, named):
    scenario = {"goal": "Ask", "mocks": {"find_order": {"$sequence": [{"$error": "busy"}, "lost"]}}}
    steps = [call("find_order", number=1), "So."] * 2
    agent = wb.tool_agent(named("bot"), "", [find_order])
    run = simulate(agent, cast=(PERSONAS[:1], [scenario]), scripts={"bot": in_order(*steps)})
    assert [each["output"] for each in run.outputs.tool_calls[0]] == ["Error: busy", "lost"]


def test_the_users_failure_is_an_error_and_the_agents_is_its_own(simulate):
    check = [wb.checks.ended()]
    for broken in (lambda request: "No JSON here", lambda request: refusal(400, "Too long")):
        run = simulate(counter, check, scripts={"user": broken}, name="talks", resume=True)
        assert list(run.scores.status) == ["error"]
        assert run.outputs.error[0].startswith("The simulated user failed")
    resumed = simulate(counter, check, name="talks", resume=True)
    assert (resumed.id, list(resumed.scores.passed)) == (run.id, [True])

    run = simulate(lambda messages: str(1 / (3 - len(messages))), check)
    assert list(run.scores.status) == ["agent_error"]
    assert run.outputs.error[0].startswith('In turn 2, after "Where is it?": ZeroDivisionError')


@pytest.mark.slow
def test_the_users_tokens_cost_and_time_are_not_the_agents(simulate, server, named):
    server.settings.latency_ms = 800
    agents = {"free": counter, "paid": wb.chat_agent(named("bot", price=(1e6, 0)))}
    user = named("user", price=(0, 1e6))
    run = simulate(agents, scripts={"bot": in_order("Yes.")}, user_model=user)
    outputs = run.outputs.set_index("agent")
    assert outputs.loc["free", ["input_tokens", "cost"]].isna().all()
    assert outputs.latency_s["free"] < 0.8 <= outputs.latency_s["paid"]
    assert outputs.cost["paid"] == pytest.approx(outputs.input_tokens["paid"])
    assert run.cost == pytest.approx(outputs.cost["paid"] + outputs.user_cost.sum())


def test_the_budget_counts_the_users_calls(simulate, server):
    run = simulate(scripts={"user": says("More", then="continue")}, max_calls=6)
    assert (run.finished, server.stats.requests) == (False, 3)


@pytest.mark.slow
def test_the_timeout_is_for_each_turn(simulate):
    def taking(seconds):
        return lambda messages: time.sleep(seconds) or "Yes."

    more = {"user": says("More", then="continue")}
    run = simulate({"a": taking(0.6), "b": taking(8)}, scripts=more, max_turns=4, timeout=2)
    assert run.outputs.ended[0] == "max_turns"
    assert "timed out" in run.outputs.error[1]


def test_a_judge_reads_it_all_and_names_the_turn(simulate, server, named):
    judge = wb.Judge("met", "The user got this: {{goal}}", model=named("judge"))
    agent = wb.tool_agent(named("bot"), "", [find_order])
    bot = in_order("Number?", call("find_order", number=1), "It is lost.")
    run = simulate(agent, [judge], scripts={"bot": bot, "judge": fault_in(2)})
    system, asked = (m["content"] for m in sent_to(server, "judge")[0]["messages"])
    assert "whole conversation" in system
    assert '<turn number="2">\n<user>Where is it?</user>' in asked
    assert "<tool>shipped</tool>" in asked
    assert "Learn where the parcel is" in asked
    assert (run.scores.turn[0], run.scores.reason[0]) == (2, "Turn 2: It made that up.")

    (case,) = wb.turn_cases(run)
    assert [m["content"] for m in case.messages] == ["Hi", "Number?", "Where is it?"]
    assert case.criteria.endswith("It made that up.")
    assert case.fields["goal"] == "Learn where the parcel is"
    assert wb.evaluate([case], agent).outputs.output[0] == "It is lost."
    assert wb.turn_cases(run, "meera / late", 1)[0].input == "Hi"
    with pytest.raises(wb.InputError, match="took turns 1 to 2"):
        wb.turn_cases(run, "meera / late", 3)

    server.script = fault_in(9, "Turn 9: Bad.")
    assert run.rescore([judge], cache=False).scores.reason[0] == "Bad."


def test_a_check_of_the_text_sees_every_turn(simulate):
    assert not simulate(evaluators=[wb.checks.excludes("Reply 1")]).scores.passed[0]


def test_words_beside_a_call_are_a_reply(simulate):
    def agent(messages):
        return wb.Output("Noted.", [{"name": "log", "args": {}}])

    assert simulate(agent, [wb.checks.stops(), wb.checks.no_loop(1)]).scores.passed.all()


def test_an_evaluator_gets_the_steps_of_every_turn(simulate):
    def agent(messages):
        return wb.Output("Yes.", steps={"context": [messages[-1]["content"]]})

    run = simulate(agent, [lambda output, context: context == ["Hi", "Where is it?"]])
    assert run.scores.passed[0]


def test_personas_and_scenarios_as_users_write_them(simulate, tmp_path):
    (tmp_path / "people.csv").write_text(
        "Our callers\n\nName;Language;Interrupts\n007;Hindi;High\n"
    )
    run = simulate(cast=(tmp_path / "people.csv", {"late": "Find the parcel."}))
    assert run.cases[0].id == "007 / late"
    assert run.cases[0].fields["interrupts"] == 0.8
    assert (
        simulate(cast=("A tired nurse", "Find the parcel")).cases[0].id == "persona 1 / scenario 1"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cast": (PERSONAS, [{"name": "late"}])}, 'has no "goal"'),
        ({"cast": ([], SCENARIOS)}, "no persona"),
        ({"cast": (PERSONAS[:1] * 2, SCENARIOS)}, '"meera" is also'),
        ({"cast": ([{"interrupts": "often"}], SCENARIOS)}, "a chance from 0 to 1"),
        ({"cast": (PERSONAS, [{"goal": "Ask", "language": "Tamil"}])}, 'both have "language"'),
        ({"max_turns": 0}, "whole number"),
        ({"first": "bot"}, '"user" or "agent"'),
        ({"voice": True}, "wb.voice_line"),
    ],
)
def test_bad_input_is_refused(simulate, options, message):
    with pytest.raises(wb.InputError, match=message):
        simulate(**options)


def test_the_plot_shows_persona_by_scenario(simulate):
    def polite(output, persona):
        return persona == "tom"

    agents = {"good": counter, "broken": lambda messages: 1 / 0}
    run = simulate(agents, [polite, wb.checks.ended()], (PERSONAS, SCENARIOS), repeats=2)
    (grid,) = wb.plots.simulation(run).data
    assert [row[0] for row in grid.text] == [
        "<b>0 of 2</b><br>goal met",
        "<b>2 of 2</b><br>goal met",
        *["<b>0 of 2</b><br>agent error"] * 2,
    ]
    assert [list(row) for row in wb.plots.simulation(run["good"], "ended").data[0].z] == [
        [1, 1]
    ] * 2


def test_one_click_makes_a_case_of_a_turn(simulate, named, notebook, tmp_path):
    from playwright.sync_api import expect

    judge = wb.Judge("honest", "It is honest.", model=named("judge"))
    run = simulate(counter, [judge], scripts={"judge": fault_in(2)}, name="talks")
    path = tmp_path / "kept.jsonl"
    page = notebook(f"wb.widgets.results(wb.load_run('talks'), cases_path={str(path)!r})")
    turn = page.locator('[data-turn="2"]')
    expect(turn).to_contain_text("honest")
    turn.get_by_role("button").dblclick()
    expect(turn).to_contain_text("(1 case)")
    assert wb.load_cases(path) == wb.turn_cases(run)


def test_an_agent_that_falls_silent_has_not_stopped_well(simulate):
    assert [*simulate(lambda messages: " ", [wb.checks.stops()]).scores.passed] == [False]
    assert [*simulate(counter, [wb.checks.stops()]).scores.passed] == [True]


@pytest.mark.parametrize("goal", ["Pay Rs 10.50", "Shop at amazon.in", "Refund"])
def test_words_are_not_taken_for_a_file(simulate, goal):
    assert simulate(cast=("A farmer", goal)).cases[0].fields["goal"] == goal
    with pytest.raises(wb.InputError, match="There is no file"):
        simulate(cast=("A farmer", "my scenarios.CSV"))


def test_a_cast_that_could_be_misread_is_refused(model, tmp_path):
    (path := tmp_path / "people.csv").write_text("A farmer\nA nurse\n")
    for personas, scenarios, words in [
        (["A farmer"], [{"goal": "Ask.", "persona": "Tom"}], 'scenario can\'t have "persona"'),
        ([{"name": "Tom", "scenario": "late"}], ["Ask."], 'persona can\'t have "scenario"'),
        ([{"name": "Tom", "agent_fields": {"id": 7}}], ["Ask."], 'have "agent_fields"'),
        ({"name": ["Tom", "Meera"]}, ["Ask."], "a dict for each persona"),
        (path, ["Ask."], "people.csv has no header"),
    ]:
        with pytest.raises(wb.InputError, match=words):
            wb.simulate(counter, personas, scenarios, user_model=model)


def test_a_refined_agent_that_would_forget_earlier_turns_is_refused(model):
    agent = wb.refine(lambda input: "Yes.", wb.checks.length(max=20))
    with pytest.raises(wb.InputError, match="would forget"):
        wb.simulate(agent, ["A farmer"], ["Ask."], user_model=model)


def test_a_recorded_reply_beside_the_turns_is_not_dropped():
    rows = [{"history": [["user", "Hi"], ["assistant", "Yes?"]], "output": "Done."}]
    with pytest.raises(wb.InputError, match='"output" beside its turns'):
        wb.load_conversations(rows)
    assert wb.load_conversations(rows, {"output": "output_text"})[0].output.text == "Yes?"
