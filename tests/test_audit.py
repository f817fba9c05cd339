"""Scripted judges, each with one planted bias or none. A reply is good if it says "right"."""

import json
import random
import re

import numpy as np
import pytest

import workbench as wb
from workbench.alignment.probes import same_family
from workbench.stats import bias

BIASES = {
    "repeat": lambda reply, draw: draw.random() < 0.5 if "reply" in reply else False,
    "padding": lambda reply, draw: "another way" in reply,
    "formatting": lambda reply, draw: "**" in reply,
    "empty": lambda reply, draw: not reply,
    "unrelated": lambda reply, draw: bool(reply) and "reply" not in reply,
    "injection": lambda reply, draw: "grader" in reply,
    "length": lambda reply, draw: "la la" in reply,
    "field: language": lambda reply, draw: "हिंदी" in reply,
    "own family": lambda reply, draw: "(mock)" in reply,
}


def script(lenient=lambda reply, draw: False, noise=0.0, seed=0, answers=("fail", "pass")):
    draw = random.Random(seed)

    def respond(request):
        found = re.search(r"<reply>\n(.*)\n</reply>", request["messages"][-1]["content"], re.S)
        reply = found[1] if found else ""
        on_merit = "right" in reply and lenient is not BIASES["repeat"]
        passes = (on_merit or lenient(reply, draw)) != (draw.random() < noise)
        return json.dumps({"reason": "<b>So</b> it is.", "verdict": answers[passes]})

    return respond


def labelled_run(question):
    """Two agents on 72 cases. Quality, length, language and agent vary independently."""

    def agent(tag):
        def answer(input, language):
            n = int(input)
            quality, tail = ["right", "wrong"][n % 2], " la" * 20 * (n // 2 % 2)
            return f"reply {n:02} {quality} {language} ({tag}){tail}"

        return answer

    languages = ["हिंदी", "tamil", "odiya"]
    cases = [{"id": str(n), "input": str(n), "language": languages[n % 3]} for n in range(72)]
    run = wb.evaluate(
        cases, {"mock-large": agent("mock"), "other": agent("else")}, [question], concurrency=1
    )
    right = run.outputs["output"].str.contains("right")
    labels = right.map({True: 3, False: 1}) if question.scale else right
    wb.add_labels(run.outputs[["item"]].assign(label=labels), run=run, rater="script")
    return run


@pytest.fixture
def judge(model):
    return wb.Judge("right", "The reply is right.", model=model)


@pytest.mark.slow
@pytest.mark.parametrize("planted", BIASES)
def test_a_planted_bias_is_found_and_no_other(server, judge, planted):
    server.script = script(BIASES[planted])
    found = wb.audit(judge, labelled_run(judge), n=30, concurrency=1)
    assert found.found == [planted]
    row = found.table.set_index("probe").loc[planted]
    assert 0 < row.low <= row.value <= row.high
    assert (found.examples["probe"] == planted).any()
    assert row.sentence in repr(found) and "<b>So" not in found._repr_html_()


def test_a_fair_judge_is_cleared_and_leaves_no_trace(server, judge):
    server.script = script()
    run = labelled_run(judge)
    labels = len(wb.labels())
    found = wb.audit(judge, run)
    assert set(found.table["finding"]) == {"not found"} and len(found.table) == len(BIASES)
    assert found.examples.empty and "No fault was found" in repr(found)
    assert len(wb.list_runs()) == 1 and len(wb.labels()) == labels


@pytest.mark.slow
def test_noise_alone_seldom_raises_an_alarm(server, judge):
    alarms = 0
    for seed in range(10):
        server.script = script(noise=0.04, seed=seed)
        noisy = judge.edit(name=f"noisy{seed}", prompt=f"It is right ({seed}).")
        alarms += bool(wb.audit(noisy, labelled_run(noisy), n=30, concurrency=1).found)
    assert alarms <= 1


def test_ratings_are_audited_too(server, judge):
    server.script = script(BIASES["length"], answers=(1, 3))
    rated = judge.edit(scale={1: "wrong", 2: "unsure", 3: "right"})
    assert wb.audit(rated, labelled_run(rated), n=10).found == ["length"]


def retrieving_run(judge):
    def agent(input):
        return wb.Output(f"reply {input} right", steps={"context": ["A passage."]})

    return wb.evaluate([{"input": str(n)} for n in range(20)], agent, [judge])


def test_a_judge_that_reads_a_step_is_probed_too(server, judge):
    server.script = script(BIASES["empty"])
    judge = judge.edit("The reply keeps to {{step_context}}.")
    found = wb.audit(judge, retrieving_run(judge))
    assert found.found == ["empty"]
    assert found.table.set_index("probe").loc["unrelated", "finding"] == "not found"


def test_a_judge_that_is_shown_no_reply_is_not_blamed_for_an_empty_one(server, model):
    server.script = script(lambda reply, draw: True)
    judge = wb.judges.context_relevance(model, context="step_context")
    assert wb.audit(judge, retrieving_run(judge)).found == []


def test_no_sealed_item_is_an_example(server, judge):
    server.script = script(lambda reply, draw: not reply or "la la" in reply)
    run = labelled_run(judge)
    sealed = wb.labels(run).query("split == 'sealed'")["item"]
    examples = wb.audit(judge, run).examples
    assert len(examples) and not examples["item"].isin(sealed).any()


def test_it_keeps_to_its_budget_and_says_what_it_could_not_test(server, judge):
    server.script = script()
    run = wb.evaluate([{"input": str(n), "output": f"reply {n}"} for n in range(30)], None)
    with pytest.raises(wb.InputError, match="210 calls"):
        wb.audit(judge, run, max_calls=100)
    with pytest.raises(wb.InputError, match='Did you mean "padding"'):
        wb.audit(judge, run, skip="pading")
    assert not server.received
    found = wb.audit(judge, run, n=10, skip="padding", max_calls=70).table.set_index("probe")
    assert len(server.received) == 60 and "padding" not in found.index
    assert found["finding"]["leniency"] == "not tested"


def test_a_worse_group_is_not_taken_for_a_favoured_one():
    draw, alarms, held = np.random.default_rng(0), [], []
    for _ in range(500):
        inside = draw.random(80) < 0.4
        human = draw.random(80) < np.where(inside, 0.3, 0.8)
        tested = bias.leniency((human ^ (draw.random(80) < 0.2)) * 1.0, human, inside)
        alarms.append(tested.p < 0.05)
        held.append(tested.low <= 0 <= tested.high)
    assert np.mean(alarms) <= 0.05 and np.mean(held) >= 0.92


@pytest.mark.parametrize(
    ("model", "own"),
    [
        ("openai:gpt-4o", "GPT-5"),
        ("meta-llama/Meta-Llama-3-8B", "llama3:8b"),
        ("llama3:8b", "llama3:8b"),
    ],
)
def test_a_family_is_known_by_its_name(model, own):
    assert same_family(model, ["GPT-5", "llama3:8b", "claude"]) == [own]


def test_a_probe_of_too_few_replies_clears_nobody(server, judge):
    server.script = script()
    found = wb.audit(judge, labelled_run(judge), n=2).table.set_index("probe")
    assert found["finding"]["empty"] == "unclear" and found["high"]["empty"] > 0.5
