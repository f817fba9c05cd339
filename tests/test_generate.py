import json
import random
import re
from itertools import combinations, product

import pytest
from aiohttp import web
from langchain_core.documents import Document

import workbench as wb

TOOLS = wb.example().tools
REPLY = {
    "id": "reply",
    "task": "reply",
    "history": [["assistant", "What is your name?"], ["user", "My name is Sunita."]],
    "criteria": "Asks for her age.",
}
EXTRACT = {
    "id": "extract",
    "task": "extract",
    "history": [["assistant", "How old are you?"], ["user", "I am 24."]],
    "expected_tool_calls": [{"name": "save_form", "args": {"age": 24, "name": {"$any": True}}}],
}
SCRIPTS = {"script": ["english", "devanagari"]}


class Author:
    """Plays the model. `change(case, number of the try)` spoils a draft; `verdict` judges one."""

    def __init__(self):
        self.random = random.Random(0)
        self.change = lambda case, number: case
        self.verdict = lambda asked: None
        self.prompts, self.judged = [], []

    def __call__(self, request):
        messages = request["messages"]
        if messages[0]["role"] == "system":
            self.judged.append(messages[1]["content"])
            return self.verdict(messages[1]["content"])
        self.prompts.append("\n".join(message["content"] for message in messages))
        return json.dumps(self.change(self.write(messages[0]["content"]), len(messages) // 2))

    def write(self, asked):
        letters = "कखगचजतदपबमरलवस" if "- script: devanagari" in asked else "bdgklmprstaeiu"
        count = int((re.search(r"- history_turns: (\d)", asked) or [0, 1])[1])
        said = [" ".join(self.word(letters) for _ in range(4)) + " 31" for _ in range(count)]
        case = {"turns": [{"assistant": "Yes?", "user": text} for text in said]}
        if '"criteria"' in asked:
            return case | {"criteria": "Asks for her village."}
        return case | {"expected_tool_calls": [{"name": "save_form", "args": {"age": 31}}]}

    def word(self, letters):
        return "".join(self.random.choices(letters, k=6)).title()  # As a name is.


@pytest.fixture
def author(server):
    server.script = Author()
    return server.script


def saying(text):
    return {"turns": [{"assistant": "Yes?", "user": text}]}


def fail(reason):
    return json.dumps({"reason": reason, "verdict": "fail"})


def values(made, *names):
    return [tuple(case.fields[name] for name in names) for case in made.cases]


def test_the_full_grid_is_covered_with_both_kinds_of_case(author, model, tmp_path):
    dimensions = SCRIPTS | {"history_turns": [1, 3], "mood": {"calm": "", "cross": "she is angry"}}
    made = wb.generate([REPLY, EXTRACT], dimensions, n=16, model=model, tools=TOOLS)

    grid = list(product(*dimensions.values()))
    assert sorted(values(made, *dimensions)) == sorted(grid * 2)
    for case in made.cases:
        assert len(case.messages) == 2 * case.fields["history_turns"]
        assert case.fields["written_by"] == "mock"
        assert "task" not in case.fields
        assert (case.criteria is None) == (case.fields["seed"] == "extract")
    assert len(set(values(made, "seed", *dimensions))) == 16
    assert made.shortfall.empty and made.rejected.empty
    assert made.coverage["accepted"].tolist() == [2] * 8
    assert any("mood: cross (she is angry)" in prompt for prompt in author.prompts)
    assert not any("$any" in prompt for prompt in author.prompts)
    assert wb.load_cases(wb.save_cases(made.cases, tmp_path / "cases.csv")) == made.cases
    assert wb.load_generated(made.run.id).cases == made.cases


@pytest.mark.parametrize(("sizes", "n"), [([3, 3, 3], 9), ([4, 3, 3, 2, 2], 15), ([5] * 10, 60)])
def test_every_pair_is_covered_when_the_grid_is_larger_than_n(author, model, sizes, n):
    dimensions = {f"d{at}": list(range(size)) for at, size in enumerate(sizes)}
    made = wb.generate([REPLY], dimensions, n=n, model=model, judge=False)
    assert len(set(values(made, *dimensions))) == n
    for a, b in combinations(dimensions, 2):
        assert set(values(made, a, b)) == set(product(dimensions[a], dimensions[b]))


def test_too_few_for_every_pair_is_said_with_the_number_needed(author, model, capsys):
    wb.generate([REPLY], {name: [1, 2, 3] for name in "ab"}, n=4, model=model)
    assert "n=4 can't cover every pair of values; n=9 would." in capsys.readouterr().err


def test_impossible_combinations_are_left_out(author, model):
    exclude = [{"a": 1, "b": [1, 2]}, lambda a, b: a == b == 3]
    made = wb.generate([REPLY], {"a": [1, 2, 3], "b": [1, 2, 3]}, model=model, exclude=exclude)
    assert values(made, "a", "b") == [(1, 3), (2, 1), (2, 2), (2, 3), (3, 1), (3, 2)]


def test_a_dimension_that_names_the_kinds_chooses_the_seed(author, model):
    dimensions = {"task": ["extract", "reply"], "mood": ["calm", "cross", "shy"]}
    made = wb.generate([REPLY, EXTRACT], dimensions, model=model, tools=TOOLS)
    assert set(values(made, "task", "seed")) == {("reply", "reply"), ("extract", "extract")}


def test_fields_are_copied_from_the_seed_only_when_named(author, model):
    made = wb.generate(
        [EXTRACT | {"tools": TOOLS}], SCRIPTS, model=model, tools="tools", keep="task"
    )
    assert values(made, "task", "tools") == [("extract", TOOLS)] * 2


def test_a_drifted_draft_goes_back_with_the_reason_and_no_judge_is_paid(author, model):
    author.change = lambda case, number: case if number else case | saying("Mera naam Sita hai")
    made = wb.generate([REPLY], {"script": ["devanagari"]}, model=model)
    assert len(made.cases) == 1
    assert made.rejected[["try", "verifier", "input"]].values.tolist() == [
        [1, "script", "Mera naam Sita hai"]
    ]
    assert "That was rejected: expected devanagari script" in author.prompts[1]
    assert len(author.judged) == 2
    assert not any("Mera naam" in asked for asked in author.judged)


@pytest.mark.parametrize(
    ("spoilt", "verifier", "reason"),
    [
        ({"args": {"age": "31"}}, "fits_tools", "save_form.age: '31' is not of type 'integer'"),
        ({"args": {"height": 31}}, "fits_tools", "'height' was unexpected"),
        ({"name": "save_from"}, "fits_tools", 'Did you mean "save_form"'),
        ({"args": {"age": 45}}, "expected_in_conversation", "age = 45 is expected"),
    ],
)
def test_expected_calls_must_fit_the_tools_and_the_talk(author, model, spoilt, verifier, reason):
    calls = [{"name": "save_form", "args": {}} | spoilt]
    author.change = lambda case, number: case | {"expected_tool_calls": calls}
    made = wb.generate([EXTRACT], {"script": "english"}, model=model, tools=TOOLS, tries=1)
    assert not made.cases
    assert made.rejected.verifier[0] == verifier
    assert reason in made.rejected.reason[0]


def test_a_shortfall_is_reported_by_cell_and_never_padded(author, model):
    author.verdict = lambda asked: fail("<b>Not cross.</b>") if "mood: cross" in asked else None
    made = wb.generate([REPLY], {"mood": ["calm", "cross"]}, n=4, model=model, tries=2)
    assert values(made, "mood") == [("calm",)] * 2
    assert made.shortfall.values.tolist() == [["cross", 2, 0, 2, 4, "<b>Not cross.</b>"]]
    assert "mood=cross: 2 of 2 missing" in repr(made)
    assert "<b>Not" not in made._repr_html_()
    assert made.run.summary(by="mood").rate.tolist() == [1, 0]


def test_the_judge_checks_the_expectation_knowing_the_context(author, model):
    author.verdict = lambda asked: fail("Age is next.") if "Asks for her village" in asked else None
    made = wb.generate([REPLY], SCRIPTS, model=model, context="Ask name, age, village.", tries=1)
    assert made.rejected.verifier.tolist() == ["expectation_is_right"] * 2
    assert all("Ask name, age, village." in text for text in [*author.prompts, author.judged[-1]])


def test_copies_of_a_seed_or_of_each_other_are_rejected(author, model):
    seed = {"turns": [{"assistant": "What is your name?", "user": "Um, my name is Sunita!"}]}
    author.change = lambda case, n: case | (saying("I live in Rampur.") if n else seed)
    made = wb.generate([REPLY], {"mood": ["calm"]}, n=5, model=model, tries=2)
    assert [case.input for case in made.cases] == ["I live in Rampur."]
    assert made.rejected.verifier.tolist() == ["duplicate"] * 9
    assert "repeats the case reply" in made.rejected.reason[0]


@pytest.mark.parametrize(
    ("turns", "verifier"),
    [
        (["Hello.", "My name is Sunita."], "duplicate"),
        (["Rampur.", "Rampur."], "format"),
        (["Hello.", "\x1b[31mRampur."], "format"),
    ],
)
def test_a_history_is_not_padded_with_copies_or_junk(author, model, turns, verifier):
    padded = [{"assistant": "Yes?", "user": text} for text in turns]
    author.change = lambda case, number: case | {"turns": padded}
    made = wb.generate([REPLY], {"history_turns": 2}, model=model, tries=1)
    assert made.rejected.verifier.tolist() == [verifier]


def test_any_evaluator_is_a_verifier(author, model):
    seen = []

    def brief(input, script, transcript):
        seen.append(len(transcript))
        return wb.Score(script == "english", reason="Too long.")

    natural = wb.Judge("natural", "It suits {{script}}.", model=model)
    verify = [natural, brief, wb.checks.length(max=50)]
    made = wb.generate([REPLY], SCRIPTS, model=model, verify=verify, judge=False, tries=1)
    assert values(made, "script") == [("english",)]
    assert made.rejected[["verifier", "reason"]].values.tolist() == [["brief", "Too long."]]
    assert seen == [2, 2]
    assert ["It suits english." in asked for asked in author.judged] == [True]


def test_a_broken_judge_accepts_nothing_and_a_resume_verifies_the_same_drafts(author, model):
    author.verdict = lambda asked: "No idea."
    made = wb.generate([REPLY], SCRIPTS, model=model, name="set")
    assert not made.cases and made.rejected.empty
    assert 'The verifier "fits_dimensions" broke' in made.shortfall.reason[0]

    author.verdict = lambda asked: None
    assert len(wb.generate([REPLY], SCRIPTS, model=model, name="set", resume=True).cases) == 2
    assert len(author.prompts) == 2


def test_a_budget_holds_over_the_whole_generation_and_nothing_is_paid_twice(author, model, server):
    author.change = lambda case, number: case if number else case | saying("")
    settings = {"n": 10, "model": model, "name": "set", "resume": True}
    made = wb.generate([REPLY], SCRIPTS, max_calls=19, **settings)
    assert server.stats.requests == 19
    assert 3 <= len(made.cases) < 10 and "Unfinished" in repr(made)
    with pytest.raises(wb.InputError, match="can't be resumed"):
        wb.generate([REPLY], SCRIPTS, context="Changed.", **settings)

    done = wb.generate([REPLY], SCRIPTS, **settings)
    assert len(done.cases) == 10 and all(case in list(done.cases) for case in made.cases)
    assert server.stats.requests == 10 * 4


def test_a_resumed_generation_still_knows_what_it_accepted(author, model):
    author.change = lambda case, number: case | saying("I live in Rampur.")
    settings = {"n": 2, "model": model, "name": "set", "resume": True, "tries": 1}
    assert len(wb.generate([REPLY], {}, max_calls=2, **settings).cases) == 1
    assert wb.generate([REPLY], {}, **settings).rejected.verifier.tolist() == ["duplicate"]


def test_max_cost_stops_it(author, server):
    priced = wb.model("mock", base_url=server.url, price=(100, 100))
    made = wb.generate([REPLY], SCRIPTS, n=50, model=priced, max_cost=0.5)
    assert 0 < len(made.cases) < 50
    assert made.run.cost < 0.5 + made.run.cost / len(made.cases) * 1.1


def test_unreadable_drafts_and_a_wrong_key(server, model):
    server.script = lambda request: '{"turns": "none"}'
    assert wb.generate([REPLY], SCRIPTS, model=model).rejected.verifier.tolist() == ["format"] * 2
    server.script = lambda request: web.json_response({"error": {"message": "No."}}, status=401)
    with pytest.raises(wb.RunStopped):
        wb.generate([REPLY], SCRIPTS, model=model)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"seeds": [EXTRACT]}, "Pass tools="),
        ({"seeds": [{"topic": "none"}]}, "no message from the user"),
        ({"dimensions": ["script"]}, "dimensions is"),
        ({"dimensions": {"script": []}}, "Expected 1 to 500"),
        ({"dimensions": {"criteria": ["a"]}}, "can't be called"),
        ({"dimensions": {"history_turns": [0, 2]}}, "runs from 1 to 50"),
        ({"dimensions": {name: range(100) for name in "abcd"}}, "Give n"),
        ({"dimensions": {name: range(400) for name in "ab"}, "n": 9}, "160,000 pairs"),
        ({"exclude": {"scirpt": "english"}}, 'Did you mean "script"'),
        ({"exclude": {"script": "englsh"}}, 'Did you mean "english"'),
        ({"exclude": lambda script: True}, "every combination"),
        ({"n": 0}, "n is 0"),
        ({"tries": 0}, "tries is 0"),
        ({"keep": "tsak"}, 'Did you mean "task"'),
        ({"verify": [lambda mood: True]}, '"mood", which no case has'),
    ],
)
def test_mistakes_are_refused_before_any_call(server, model, given, message):
    with pytest.raises(wb.InputError, match=message):
        wb.generate(**{"seeds": [REPLY], "dimensions": SCRIPTS, "model": model} | given)
    assert server.stats.requests == 0


GUIDE = """---
title: Guide
---
# Programme

## Fees

Registration is free for every mother in the district.

```
# not a heading, but a comment
```

## Visits

A health worker visits twice a month until the birth.
"""


def questioner(request):
    asked = request["messages"][0]["content"]
    if "You write questions" not in asked:
        return None
    sentence = re.search(r"\n([^\n]+?\.)\s", asked.partition("<data>")[2])[1]
    return json.dumps({"quote": sentence, "question": f"{sentence[::-1]}?", "answer": "It is."})


@pytest.mark.parametrize("saved_as", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
def test_questions_come_with_their_passage_and_answer(server, model, tmp_path, saved_as):
    server.script = questioner
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "Guide.MD").write_text(GUIDE, **saved_as)
    page = Document("The helpline is open from nine until five.", metadata={"source": "faq.pdf"})
    made = wb.generate_from_documents([tmp_path / "docs", page], n=3, model=model)

    fees, visits, helpline = made.cases
    assert fees.fields["section"] == "Programme > Fees"
    assert fees.fields["passage"].endswith("a comment\n```")
    assert visits.fields["passage"] == "A health worker visits twice a month until the birth."
    assert (helpline.fields["source"], helpline.expected) == ("faq.pdf", "It is.")
    assert made.coverage.accepted.tolist() == [2, 1]


def test_long_text_is_cut_and_the_questions_are_spread_over_it(server, model):
    server.script = questioner
    text = " ".join(f"Fact number {n} is written here." for n in range(1000))
    made = wb.generate_from_documents(Document(text), n=4, model=model, passage_size=200)
    assert all(100 < len(case.fields["passage"]) <= 200 for case in made.cases)
    assert [int(case.fields["quote"].split()[2]) // 250 for case in made.cases] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("spoilt", "verifier"),
    [
        ({"quote": "It costs ten rupees."}, "quote_in_passage"),
        ({"question": "What does the passage say of fees?"}, "format"),
        ({}, "duplicate"),
    ],
)
def test_unsupported_or_repeated_questions_are_rejected(server, model, spoilt, verifier):
    answers = iter(["No.", "It is free."])
    good = {"quote": "registration is FREE", "question": "Is there a fee?"}
    server.script = lambda request: json.dumps(good | {"answer": next(answers)} | spoilt)
    page = Document("Registration is free for every mother in the district.")
    made = wb.generate_from_documents(page, n=2, model=model, judge=False, tries=1)
    assert set(made.rejected.verifier) == {verifier}


def test_documents_that_cannot_be_read_are_named(model, tmp_path):
    for name, content, message in [
        ("a.pdf", b"%PDF", "LangChain document loader"),
        ("b.txt", "नमस्ते".encode("utf-16"), "b.txt is not UTF-8"),
        ("c.md", b"# Only a title", "no passage"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(wb.InputError, match=message):
            wb.generate_from_documents(tmp_path / name, n=1, model=model)
    with pytest.raises(wb.InputError, match="no file or folder"):
        wb.generate_from_documents("Some text. " * 100, n=1, model=model)


def test_typos_and_speech_noise_need_no_model_and_keep_every_expected_value():
    cases = wb.example().where(task="extract")
    made = wb.vary(cases, ["typos", "speech_noise"], each=2)
    assert len(made.cases) > 0.8 * 4 * len(cases)
    assert made.cases == wb.vary(cases, ["typos", "speech_noise"], each=2).cases
    for case in made.cases:
        original = cases[case.fields["seed"]]
        assert case.messages != original.messages
        assert case.messages[0] == original.messages[0]
        assert case.expected_tool_calls == original.expected_tool_calls
        assert (case.fields["topic"], case.fields["written_by"]) == (
            original.fields["topic"],
            "code",
        )
        assert re.findall(r"\d+", case.input) == re.findall(r"\d+", original.input)
        for call in case.expected_tool_calls:
            for value in call["args"].values():
                if isinstance(value, str) and value in original.input:
                    assert value in case.input


@pytest.mark.parametrize(
    ("how", "messages", "verifier"),
    [
        ("paraphrase", ["I'm twenty-four years old."], None),
        ("paraphrase", ["I am 25."], "keeps_values"),
        ("paraphrase", ["i am 24"], "duplicate"),
        ("paraphrase", ["My sister is 24."], "same_meaning"),
        ("devanagari", ["आपकी उम्र?", "मैं २४ की हूँ।"], None),
        ("devanagari", ["Umar?", "Main 24 ki hoon."], "script"),
    ],
)
def test_a_model_s_variations_are_verified(server, model, how, messages, verifier):
    def script(request):
        if request["messages"][0]["role"] == "user":
            return json.dumps({"messages": messages})
        return fail("Who?") if "sister" in request["messages"][1]["content"] else None

    server.script = script
    original = EXTRACT | {"script": "english", "output": "Noted."}
    made = wb.vary([original], how, model=model, tries=1)
    assert made.rejected.verifier.tolist() == [verifier] * bool(verifier)
    assert len(made.cases) == (verifier is None)
    for case in made.cases:
        assert (case.input, case.output) == (messages[-1], None)
        assert case.fields["script"] == ("english" if how == "paraphrase" else how)


def test_an_unknown_variation_is_refused():
    with pytest.raises(wb.InputError, match="is not a variation"):
        wb.vary([REPLY], "shouting")


def test_a_dimension_is_known_however_its_name_is_spelt(author, model, capsys):
    dimensions = {"Script": ["Devanagari", "devnagari"], "History Turns": [2]}
    made = wb.generate([REPLY], dimensions, model=model, tries=1)
    assert made.rejected["verifier"].tolist() == ["script", "turns"]
    assert '"devnagari" is no script' in capsys.readouterr().err
    for dimensions, words in [({"Expected": ["yes"]}, "called"), ({"turns": ["0"]}, "1 to 50")]:
        with pytest.raises(wb.InputError, match=words):
            wb.generate([REPLY], dimensions, model=model)


def test_each_passage_meets_each_value_of_a_dimension(model):
    texts = [Document(f"Rule {n} says that registration is free for all.") for n in range(4)]
    made = wb.generate_from_documents(texts, SCRIPTS, n=8, model=model, tries=1)
    assert len({(slot.fields["seed"], slot.fields["script"]) for slot in made.slots}) == 8
    with pytest.raises(wb.InputError, match="no file or folder"):
        wb.generate_from_documents("", n=1, model=model)
