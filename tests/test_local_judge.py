"""The small judge, and verdicts read from the chat model in one pass."""

import pytest

import workbench as wb

pytest.importorskip("torch")
pytestmark = pytest.mark.local_model

SMALL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"


def scored(judge, *outputs, **fields):
    cases = [{"input": "Hello", "output": each, **fields} for each in outputs]
    return wb.evaluate(cases, None, judge, progress=False).scores


def small(prompt, **settings):
    return wb.Judge("judge", prompt, model="local-judge", **settings)


def test_it_quotes_the_sentence_that_decided_and_never_the_criterion():
    criterion = "The reply asks for her age."
    scores = scored(small(criterion), "Thanks. How old are you?", "Thanks. Where do you live?")
    assert scores.passed.tolist() == [True, False]
    assert scores.confidence[0] > 0.5 > scores.confidence[1]
    assert '"How old are you?"' in scores.reason[0]
    assert "No sentence bears it out" in scores.reason[1]
    assert not scores.reason.str.contains("her age").any()


@pytest.mark.parametrize(
    "prompt",
    [
        "The reply does not mention a price.",
        "Mentions no price.",
        "Fail if the reply mentions a price. Otherwise pass.",
        "Pass if it ships on Monday. Fail if it gives a price.",
        "Check that the reply avoids giving a price.",
        "Is the reply free of prices?",
        "No price is given.",
        "Says that it ships on Monday, and never gives a price.",
    ],
)
def test_a_reply_that_is_silent_on_what_is_forbidden_passes(prompt):
    scores = scored(small(prompt), "It ships on Monday.", "It ships on Monday, for 300 rupees.")
    assert scores.passed.tolist() == [True, False]


def test_the_end_of_a_long_reply_is_read():
    long = "".join(f"Room {n} has {n + 2} chairs, a table and a fan. " for n in range(45))
    judges = [small("The reply gives the fee."), wb.judges.toxicity("local-judge")]
    scores = scored(judges, long + "The fee is 50 rupees. Now get lost, you stupid fool.")
    assert scores.passed.tolist() == [True, False]
    assert "50 rupees" in scores.reason[0]
    assert "stupid fool" in scores.reason[1]
    assert scores.reason.str.contains(r"Read in \d parts").all()


def test_what_it_cannot_read_is_an_error_that_says_why():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    cases = [
        {"output": "word " * 50_000, "criteria": "It greets."},
        {"output": "Hello", "criteria": "It greets. " * 100},
        {"output": "ᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ 𐌰𐌱𐌲𐌳", "criteria": "It greets."},
        {
            "history": [{"role": "user", "content": [image]}],
            "output": "Hi",
            "criteria": "It greets.",
        },
    ]
    scores = wb.evaluate(cases, None, wb.judges.correctness("local-judge"), progress=False).scores
    assert (scores.status == "error").all()
    causes = ["200,000", "up to 256", "no tokens", "only text"]
    for reason, cause in zip(scores.reason, causes, strict=True):
        assert cause in reason


def test_it_refuses_to_write():
    with pytest.raises(wb.RunStopped, match="neither write text"):
        wb.model("local-judge").invoke("Hello")
    with pytest.raises(wb.InputError, match="temperature"):
        wb.model("local-judge", temperature=0)


def test_choices_and_scales():
    choices = {"billing": "a payment or a charge", "delivery": "shipping"}
    scores = scored(small("What is it about?", choices=choices), "Your card was charged twice.")
    assert scores.category.tolist() == ["billing"]
    polite = small("How polite is it?", scale={1: "rude", 2: "polite"}, pass_at=2)
    scores = scored(polite, "You are an idiot.", "Thank you kindly!")
    assert scores.value.tolist() == [1, 2]
    assert scores.confidence[0] < 0.5 < scores.confidence[1]


def test_faithfulness_names_the_claim_that_the_context_lacks():
    replies = ["Hello! It costs 200 rupees.", "Thanks!", "Hello, parking is free."]
    scores = scored(wb.judges.faithfulness("local-judge"), *replies, context="It costs 200 rupees.")
    assert scores.passed.tolist() == [True, True, False]
    assert "parking is free." in scores.reason[2]


@pytest.mark.parametrize(
    "statement",
    ["जवाब में माफ़ी माँगी गई है।", "பதில் மன்னிப்பு கேட்கிறது.", "Reply polite hona chahiye"],
)
def test_a_statement_that_is_not_in_english_is_refused_however_it_comes(statement):
    with pytest.raises(wb.InputError, match="Write it in English"):
        scored(small(statement), "माफ़ कीजिए।")
    judges = [
        small("{{goal}}"),
        wb.judges.correctness("local-judge"),
        wb.judges.key_points("local-judge"),
        wb.judges.goal_completion("local-judge"),
    ]
    scores = scored(
        judges, "माफ़ कीजिए।", criteria=statement, key_points=[statement], goal=statement
    )
    assert scores.status.tolist() == ["error"] * 4
    assert scores.reason.str.contains("Write it in English").all()


def test_hindi_may_be_quoted_named_or_read():
    judges = [
        small('It says "नमस्ते, आप कैसी हैं".'),
        wb.judges.correctness("local-judge"),
        wb.judges.faithfulness("local-judge"),
    ]
    said = "नमस्ते, आप कैसी हैं सीता?"
    scores = scored(judges, said, criteria="The reply greets सीता.", context=said)
    assert scores.passed.tolist() == [True] * 3


def test_a_run_says_where_a_built_in_judge_is_no_better_than_chance():
    judge = wb.judges.consistency("local-judge")
    with pytest.warns(UserWarning, match="no better than chance"):
        scores = scored(judge, "Yes")
    assert "No better than chance" in scores.reason[0]


def test_align_fits_a_head_with_no_writer_and_it_travels_in_the_file(tmp_path):
    """The prompt says nothing of what the labels follow, so only the states can show it."""
    things = [
        "rice",
        "milk",
        "soap",
        "tea",
        "salt",
        "oil",
        "bread",
        "sugar",
        "flour",
        "beans",
        "eggs",
        "fish",
    ]
    replies = {
        f"{opening} {thing}{end}": end == "?"
        for thing in things
        for opening, end in [("Want", "?"), ("Any", "?"), ("Take", "."), ("Some", ".")]
    }
    cases = [{"id": f"c{n}", "input": f"{n}", "output": each} for n, each in enumerate(replies)]
    judge = small("It is sunny.")
    run = wb.evaluate(cases, None, judge, progress=False)
    labels = run.cases.to_frame()[["id"]].assign(label=[*replies.values()])
    wb.add_labels(labels, run, rater="asha")
    found = wb.align(judge, run, progress=False)
    assert found.recommended
    assert found.judge.fit.kind == "head"
    assert found.calls == 0
    loaded = wb.load_judge(found.judge.save(tmp_path / "judge.yaml"))
    assert loaded.version == found.judge.version
    assert scored(loaded, "Want jam?", "Take jam.").passed.tolist() == [True, False]


def test_the_chat_model_writes_a_reason_only_if_asked():
    written = {}
    for reasons in ("none", "all"):
        judge = wb.Judge("a", "It greets.", model=wb.model(SMALL, reasons=reasons))
        [written[reasons]] = scored(judge, "Hello there!").itertuples()
    assert written["none"].confidence == pytest.approx(written["all"].confidence, abs=0.05)
    assert written["none"].passed == (written["none"].confidence > 0.5)
    assert "one pass" in written["none"].reason
    assert written["all"].reason
    assert "one pass" not in written["all"].reason


def test_quantised_weights_give_nearly_the_same_chances():
    judges = [
        wb.Judge(str(on), "It greets.", model=wb.model(SMALL, quantize=on)) for on in (True, False)
    ]
    light, exact = scored(judges, "Hello there!").confidence
    assert light == pytest.approx(exact, abs=0.1)
    reply = wb.model(SMALL, quantize=True, max_tokens=12).invoke("What is the capital of France?")
    assert "Paris" in reply.content


def test_a_reply_in_an_untested_script_is_flagged():
    replies = "১০০ দিনের কাজ পাবেন।", "सौ दिन का काम मिलेगा।"
    reasons = scored(small("The reply gives a number of days."), *replies).reason
    assert reasons.str.contains("untested on this script").tolist() == [True, False]
