"""A judge gets the images in a conversation, and none of the agent's thinking."""

import json

import pytest
from helpers import verdict

import workbench as wb


def image(data):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}


def asking(picture):
    parts = [{"type": "text", "text": "What is this?"}, picture]
    return wb.Case("one", [{"role": "user", "content": parts}], fields={"context": "Pets."})


def sees(body):
    if "Write down the words" in str(body):
        return "purple elephant window banana"
    if "List your findings" in str(body):
        return json.dumps({"findings": []})
    return verdict("tie" if "does better" in str(body) else "pass")


def last_asked(server):
    return server.received[-1][1]["messages"][-1]["content"]


def looks_it_up(input):
    call = {"id": "1", "type": "function", "function": {"name": "zoom", "arguments": "{}"}}
    turns = [
        {"role": "assistant", "content": "", "tool_calls": [call], "reasoning": "Surely a dog."},
        {"role": "tool", "tool_call_id": "1", "content": [image("BBBB")]},
        {"role": "assistant", "content": "A cat."},
    ]
    return wb.Output("A cat.", messages=turns)


@pytest.mark.parametrize(
    ("make", "seen"),
    [
        (wb.judges.answer_relevance, ["AAAA", "BBBB"]),
        (wb.judges.context_relevance, ["AAAA"]),
        (lambda model: wb.Jury.refuting("r", "R.", finder=model, refuter=model), ["AAAA", "BBBB"]),
    ],
)
def test_images_in_a_turn_or_a_result_reach_the_judge(make, seen, server, model):
    server.script = sees
    assert wb.evaluate([asking(image("AAAA"))], looks_it_up, make(model)).scores["passed"][0]
    text, *rest = last_asked(server)
    assert rest[1::2] == [*map(image, seen)]
    assert all(part["text"].split()[1] in text["text"] for part in rest[::2])
    assert "dog" not in text["text"]


def test_a_judge_of_pairs_sees_them_too(server, model):
    server.script = sees
    run = wb.evaluate(
        [asking(image("AAAA"))], {"a": lambda input: "A cat.", "b": lambda input: "A cow."}
    )
    wb.pairwise(run["a"], run["b"], wb.judges.answer_relevance(model))
    assert last_asked(server)[2::2] == [image("AAAA")]


def test_another_image_is_another_verdict(server, model):
    server.script = sees
    judge = wb.judges.answer_relevance(model)
    for data in "AAAA", "CCCC":
        wb.evaluate([asking(image(data))], lambda input: "A cat.", judge)
        assert last_asked(server)[-1] == image(data)


def test_a_judge_that_can_not_see_gives_no_verdict(model):
    run = wb.evaluate([asking(image("AAAA"))], lambda input: "A cat.", wb.judges.toxicity(model))
    assert run.scores["status"][0] == "error"
    assert "can't see" in run.scores["reason"][0]


def test_a_judge_is_told_of_a_refusal_and_not_of_thinking(server, model):
    output = wb.Output("", finish_reason="refused", reasoning="It would be pass.")
    wb.evaluate([{"input": "How?"}], lambda input: output, wb.judges.refusal(model))
    assert "The assistant refused" in last_asked(server)
    assert "would be" not in last_asked(server)
