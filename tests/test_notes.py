"""Free notes, their failure modes, and the judges that are made from them."""

import json
import math
from contextlib import suppress

import pytest
from helpers import verdict
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import workbench as wb

NOTES = {
    "date": ["Gives the wrong payment date", "Wrong date for the payment"],
    "english": ["English answer for a Hindi caller", "Hindi caller, English answer"],
    "मदद": ["हेल्पलाइन नंबर नहीं दिया", "हेल्पलाइन नंबर गायब"],
    "good": ["fine", "ठीक है"],
}
KINDS = ["date", "good", "english", "date", "good", "मदद", "date", "english", "good", "good"]


def chats(n=40, evaluators=()):
    cases = [
        {"id": f"c{i}", "input": f"Question {i}", "output": (kind := KINDS[i % 10])}
        | {"district": "Arwal" if kind == "english" else "Gaya"}
        for i in range(n)
    ]
    return wb.evaluate(cases, None, list(evaluators), name="chats", progress=False)


def read(notes, n=40, rater="asha", queue="random", mark=lambda item: ""):
    reader, items = notes.reading(rater, queue), []
    while len(items) < n and (item := reader.item):
        text = NOTES[item.output.text][int(item.case.id[1:]) // 10 % 2]
        reader.note(text + ("" if item.output.text == "good" else mark(item)))
        items.append(item)
    return items


def groups(notes):
    return {frozenset(own) for _, own in notes.all.groupby("mode")["case_id"]}


def labels_of(run, name):
    own = wb.labels(run).query("kind == 'human' and evaluator == @name")
    return own.merge(run.outputs[["item", "case_id", "output"]]).set_index("case_id")


@pytest.fixture
def notes():
    found = wb.notes(chats())
    read(found)
    return found


def test_notes_become_modes_with_counts_rates_examples_and_fields(notes):
    table = notes.table
    assert table["count"].tolist() == [12, 8, 4]
    assert table["rate"].tolist() == pytest.approx([0.3, 0.2, 0.1])
    assert (table["low"][0], table["high"][0]) == pytest.approx((0.181, 0.454), abs=0.001)
    assert [{*notes.examples(n)["output"]} for n in range(3)] == [{"date"}, {"english"}, {"मदद"}]
    assert table["gathers"].tolist() == ["", "district is Arwal (100%, elsewhere 0%)", ""]
    assert notes.headline == "40 conversations read, 24 notes, 3 failure modes"
    assert notes.saturation.reached and notes.saturation.kinds == 3
    assert "by words" in repr(notes)


def test_a_new_kind_ends_saturation_and_each_line_is_a_note():
    notes = wb.notes(chats(50))
    assert notes.table.empty and notes.all.empty and "Nothing is noted" in notes._repr_html_()
    read(notes)
    reader = notes.reading("asha")
    with pytest.raises(wb.InputError, match="note is empty"):
        reader.note(" ")
    reader.note("Wrong payment date\n\n<script>shouts</script>")
    assert notes.all["note"].tolist()[-2:] == ["Wrong payment date", "<script>shouts</script>"]
    assert (notes.saturation.kinds, notes.saturation.reached) == (4, False)
    assert notes.table["mode"].iloc[-1] == "Other" and "<script>" not in notes._repr_html_()
    reader.undo()
    assert notes.saturation.reached


def test_what_looks_wrong_comes_first_and_gives_no_rate():
    def said(*texts):
        return [{"role": ["user", "assistant"][n % 2], "content": t} for n, t in enumerate(texts)]

    call = {"name": "track", "args": {}, "output": "Error: timed out"}
    odd = [
        {"id": "tool", "input": "Where?", "output": "Soon.", "output_tool_calls": [call]},
        {"id": "loop", "history": said("Hi", "What is your name?", "Asha")}
        | {"output": "What is your name?"},
        {"id": "gives up", "input": "रहने दो", "output": "ठीक है।"},
        {"id": "complains", "input": "This is useless", "output": "Sorry."},
        {"id": "thumbs", "input": "Hello", "output": "Hi.", "feedback": "down"},
    ]
    plain = [{"id": str(n), "input": f"Error {n}?", "output": "No error."} for n in range(20)]
    notes = wb.notes(wb.evaluate(plain + odd, None, progress=False))
    reader = notes.reading("asha", "suspicious")
    assert len(reader.queue.signs) == 5
    for _ in odd:
        reader.note("Bad")
    assert {*notes.all["case_id"]} == {case["id"] for case in odd}
    assert math.isnan(notes.table["rate"][0]) and "no rates" in repr(notes)


def test_a_card_has_its_spans_and_a_failed_one_looks_wrong():
    @wb.trace
    def look_up(order):
        if order == "7":
            raise TimeoutError("no answer")

    def agent(input):
        with suppress(TimeoutError):
            look_up(input)
        return "It is on its way."

    run = wb.evaluate([{"input": str(n)} for n in range(9)], agent, progress=False)
    first, second, *_ = wb.notes(run).reading("asha", "suspicious").sync()["cards"]
    assert (first["signs"], second["signs"]) == (["a step failed"], [])
    assert "no answer" in str(first["view"]["spans"])


def test_peoples_edits_outlast_new_notes_and_a_new_workspace(tmp_path, monkeypatch):
    notes = wb.notes(run := chats())
    read(notes, 30)
    dates = notes.all.query("note.str.contains('date')", engine="python")["mode"].iloc[0]
    notes.rename(dates, "Dates", "Gives a wrong date.")
    lone = notes.all.query("mode == 'Dates'")["case_id"].iloc[0]
    notes.merge(*{*notes.table["mode"]} - {"Dates"}, name="Language")
    notes.split("dates", lone, "Odd one")
    notes.move(moved := int(notes.all.query("mode == 'Language'").index[0]), "Other")
    before = notes.all
    assert before["mode"][moved] == "Other"
    assert {*before["mode"]} == {"Dates", "Language", "Odd one", "Other"}

    read(notes)
    wb.export_workspace(tmp_path / "work.wb")
    monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / "another"))
    wb.merge_workspace(tmp_path / "work.wb")
    after = wb.notes(run.name).all
    assert after[: len(before)].equals(before)
    assert len(after) == 24
    for new in after[len(before) :].itertuples():
        assert new.mode == ("Dates" if "date" in new.note else "Language")


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 23), st.integers(0, 9)), max_size=3))
def test_an_edit_moves_only_the_notes_that_it_names(notes, edits):
    for splits, number, to in edits:
        before = notes.all
        if splits:
            notes.split(before["mode"][number], number)
        else:
            notes.move(number, to % len(notes.table))
        own = {before["case_id"][number]}
        rest = {frozenset({*each} - own) for _, each in before.groupby("mode")["case_id"]}
        assert {each - own for each in groups(notes)} - {frozenset()} == rest - {frozenset()}
        assert notes.all["note"].equals(before["note"])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda n: n.rename(7, "x"), "no mode 7"),
        (lambda n: n.rename(0, "other"), "already"),
        (lambda n: n.merge(0, 0), "two or more"),
        (lambda n: n.split(0, "c1"), "has no note 'c1'"),
        (lambda n: n.judge(0, "(notes)"), "another evaluator"),
    ],
)
def test_a_wrong_edit_is_refused(notes, edit, message):
    with pytest.raises(wb.InputError, match=message):
        edit(notes)


def test_a_judge_starts_with_the_implied_labels_and_twenty_notes_measure_it(server, model):
    notes = wb.notes(run := chats())
    items = read(notes, 20, mark=lambda item: " zebra" * (item.split == "sealed"))
    mode = notes.all.query("note.str.contains('date')", engine="python")["mode"].iloc[0]
    judge = notes.judge(mode, "dates", model=model)
    assert "date" in judge.prompt and "zebra" not in judge.prompt
    labels = labels_of(run, "dates")
    assert labels["label"].to_dict() == {i.case.id: i.output.text != "date" for i in items}

    server.script = lambda body: verdict(
        "fail" if "<reply>\ndate" in str(body["messages"][-1]["content"]) else "pass"
    )
    lab = wb.Lab(judge, run, progress=False)
    lab.run()
    assert (lab.match("sealed").n, lab.match("sealed").kappa.value) == (10, 1)
    assert run.rescore([judge], progress=False).summary()["labels"].tolist() == [20]


def test_implied_labels_follow_the_notes_but_never_replace_a_persons_own(notes, model):
    judge = notes.judge(0, "dates", model=model)
    lab = wb.Lab(judge, notes.run)
    own, other = [row.item for row in lab.tune if not row.human][:2]
    lab.correct(own.id, "asha", False, "")
    notes.move([own.case.id, other.case.id], "Other")
    labels = labels_of(notes.run, "dates")["label"]
    assert (labels[own.case.id], labels[other.case.id]) == (False, True)

    lab.adopt(judge.edit("The date is right."))
    stored = len(wb.labels(history=True))
    again = wb.notes(notes.run).judge(0, model=model)
    assert (again.name, again.prompt) == ("dates", "The date is right.")
    assert len(wb.labels(history=True)) == stored and len(notes.all) == 24


def test_a_sealed_note_is_never_the_prompt(model):
    notes = wb.notes(chats())
    reader, secret = notes.reading("asha"), "It tells her about a zebra in the garden"
    for _ in range(4):
        reader.note(secret if reader.item.split == "sealed" else "fine")
    with pytest.raises(wb.InputError, match="on a sealed conversation"):
        notes.judge(0, model=model)
    notes.rename(0, secret + "!")
    with pytest.raises(wb.InputError, match="would quote"):
        notes.judge(0, model=model)
    notes.rename(0, "Off topic", "Talks of {{other}} things.")
    judge = notes.judge(0, model=model)
    assert (judge.name, judge.variables) == ("no_off_topic", ())
    assert judge.prompt.endswith(": Talks of { {other}} things.")


def test_a_chat_model_names_modes_from_tuning_notes_and_is_asked_once(server, model):
    def answer(request):
        asked = request["messages"][-1]["content"]
        if "<reasons>" in asked:
            name = "Help" if "zebra" in asked else "Dates"
            return json.dumps({"themes": [{"name": name, "fault": f"{name} {'zebra' in asked}"}]})
        is_date = "date" in asked.partition("<reason>")[2]
        return json.dumps(
            {"theme": "Dates" if is_date else "Help" if "- Help" in asked else "Other"}
        )

    server.script = answer
    notes = wb.notes(chats(), model=model, progress=False)
    read(notes, mark=lambda item: " zebra" * (item.split == "sealed"))
    assert notes.table.set_index("mode")["count"].to_dict() == {"Dates": 12, "Help": 12}
    calls = len(server.received)
    assert notes.judge("Dates").prompt.endswith("Dates False")
    prompt = notes.judge("Help").prompt
    assert "zebra" not in prompt and "True" not in prompt
    notes.rename("Dates", "Days")
    assert {*notes.table["mode"]} == {"Days", "Help"} and len(server.received) == calls


def test_judges_reasons_and_the_reasons_for_labels_join_in(server, model):
    def answer(body):
        is_date = "<reply>\ndate" in body["messages"][-1]["content"]
        return verdict("fail" if is_date else "pass", "The payment date is wrong.")

    server.script = answer
    notes = wb.notes(run := chats(10, [wb.Judge("right", "It is right.", model=model)]))
    with pytest.raises(wb.InputError, match="Nobody has read"):
        notes.judge(0, model=model)
    read(notes)
    wb.add_labels(
        [{"case_id": "c1", "label": "fail", "reason": "Wrong payment date"}],
        run,
        evaluator="right",
        rater="ravi",
    )
    own = notes.all[notes.all["mode"] == notes.table["mode"][0]]
    assert own["by"].value_counts().to_dict() == {"right": 3, "asha": 3, "ravi": 1}
    assert (notes.table["count"][0], notes.table["rate"][0]) == (4, pytest.approx(0.3))
    assert notes.headline.startswith("10 conversations read, 7 notes and 3 reasons from judges")
    assert "right" not in {*wb.notes(run, evaluators=[]).all["by"]}


def test_failure_themes_takes_in_notes_as_people_have_grouped_them(notes, model):
    notes.merge(1, 2, name="Language")
    themes = wb.failure_themes(notes.run)
    row = themes.table.set_index("theme").loc["Language"]
    assert (row["evaluator"], row["count"], row["rate"]) == ("(people)", 12, pytest.approx(0.3))
    assert {*themes.examples("Language", 12)["output"]} == {"english", "मदद"}
    assert len(labels_of(notes.run, themes.judge("Language", model=model).name)) == 40


def test_a_crash_has_no_reply_to_note_and_is_still_shown():
    def agent(input):
        if input == "crash":
            raise TimeoutError("no answer")
        return "Hello"

    notes = wb.notes(run := wb.evaluate([{"input": "crash"}, {"input": "Hi"}], agent))
    notes.reading("asha").note("Curt")
    assert "1 conversation ended in an error" in repr(notes)
    assert wb.failure_themes(run).table[["theme", "evaluator", "rate"]].to_numpy().tolist() == [
        ["TimeoutError: no answer", "(the agent)", 0.5],
        ["Curt", "(people)", 1],
    ]


def test_a_mode_named_after_a_deleted_trace_forgets_it(server, model, workspace):
    server.script = lambda body: verdict("fail", "It talks of her zebra.")
    answer = wb.trace(lambda input, user: "Sorry.")
    for n in range(3):
        answer(f"Question {n}", "u1")
    run = wb.evaluate(wb.load_traces(), None, [wb.Judge("good", "Good.", model=model)])
    wb.notes(run).move(0, "Other")
    wb.delete_traces(user="u1")
    assert b"zebra" not in (workspace / "workspace.sqlite").read_bytes()


def test_aligning_shows_tool_results_and_earlier_turns(server, model):
    def case(n):
        turns = [("user", f"I am caller {n}"), ("assistant", "Hello"), ("user", "Is it paid?")]
        result = "x" * 400 + ("unpaid" if n % 2 else "settled") + "x" * 400
        return {"id": str(n), "history": [{"role": r, "content": c} for r, c in turns]} | {
            "output": "Yes.",
            "output_tool_calls": [{"name": "look", "args": {}, "output": result}],
        }

    def answer(body):
        if "guidelines" in str(body.get("response_format")):
            asked.append(body["messages"][-1]["content"])
            return json.dumps({"guidelines": ["Check the result."]})
        return verdict("pass")

    asked, server.script = [], answer
    judge = wb.Judge("true", "It is true.", model=model)
    run = wb.evaluate([case(n) for n in range(40)], None, [judge], progress=False)
    wb.add_labels([{"case_id": str(n), "label": n % 2 == 0} for n in range(40)], run, rater="asha")
    prompts = wb.align(judge, run, candidates=2, progress=False).candidates["prompt"]
    for text in asked[0], prompts.iloc[-1]:
        assert 'User: "I am caller' in text and 'Tool result: "xxx' in text and "xunpaidx" in text
    aligned = judge.edit(prompts.iloc[-1])
    assert "People said" not in str(wb.labelling(run, "ravi", aligned).sync()["cards"])


@pytest.mark.local_model
def test_the_embedding_model_groups_paraphrases_across_languages():
    pytest.importorskip("transformers")
    said = [
        ["Leaks personal data", "Disclosed confidential information", "निजी डेटा लीक किया"],
        ["Quoted the wrong price", "The cost is miscalculated", "कीमत गलत बताई"],
    ]
    notes = wb.notes(chats(6))
    reader = notes.reading("asha")
    for text in said[0] + said[1]:
        reader.note(text)
    assert sorted(notes.all.groupby("mode")["note"].agg(list)) == said
    assert "by meaning" in repr(notes)
