"""Judges, questions and functions that answer with a category, or with several named scores."""

import enum
import re
from typing import Literal

import pytest
from helpers import questions, verdict
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

import workbench as wb

# Names that read as a verdict, or as no label, in a table.
TOPICS = {"yes": "It agrees", "none": "It says nothing", "बिल": "About a bill"}
NAMES = [*TOPICS]
CASES = [{"id": f"c{n}", "input": f"Ask {n}", "output": f"reply-{n}-end"} for n in range(60)]


def judge_says(n):
    return NAMES[0] if n % 10 == 0 else NAMES[n % 3]


def sort(request):
    number = int(re.search(r"reply-(\d+)-end", request["messages"][-1]["content"])[1])
    return verdict(f" {judge_says(number).upper()} ")


@pytest.fixture
def topic(server, model):
    server.script = sort
    return wb.Judge("topic", "What is it about?", model=model, choices=TOPICS)


def evaluate(*args, **options):
    return wb.evaluate(*args, progress=False, **options)


def label_all(run, **options):
    rows = [{"id": f"c{n}", "label": NAMES[n % 3]} for n in range(60)]
    return wb.add_labels(rows, run, rater="asha", **options)


def test_a_judge_s_choices_are_counted(topic, server):
    run = evaluate(CASES, None, [topic])
    assert run.scores["category"].tolist() == [judge_says(n) for n in range(60)]
    assert run.scores["passed"].isna().all()
    assert '"बिल": About a bill' in str(server.received[0])
    counts = run.categories().set_index("category")
    assert counts["count"].to_dict() == {"yes": 24, "none": 18, "बिल": 18}
    assert counts.loc["yes", "low"] < counts.loc["yes", "share"] == 0.4 < counts.loc["yes", "high"]
    assert "yes 24, none 18, बिल 18  (60 scored)" in repr(run)
    assert len(run.categories(by="case_id")) == 180


def test_an_answer_that_is_no_choice_is_an_error_and_widens_every_share(topic, server):
    whole = evaluate(CASES, None, [topic]).categories()
    server.script = lambda r: verdict("pass") if "reply-7-" in str(r) else sort(r)
    run = evaluate(CASES, None, [topic], cache=False)
    assert run.scores.query("status == 'error'")["case_id"].tolist() == ["c7"]
    assert (run.categories()["low"] <= whole["low"] + 1e-9).all()
    assert (run.categories()["high"] >= whole["high"] - 1e-9).all()


def test_labels_give_a_confusion_matrix_and_kappa(topic, tmp_path):
    run = evaluate(CASES, None, [topic])
    assert label_all(run) == 60
    expected = cohen_kappa_score([NAMES[n % 3] for n in range(60)], [*map(judge_says, range(60))])
    (row,) = wb.agreement(run).judges.itertuples()
    assert (row.n, row.kappa) == (60, pytest.approx(expected))
    lab = wb.Lab(topic, run, progress=False)
    both = lab.match("tune").confusion + lab.match("sealed").confusion
    assert both.loc["none"].to_dict() == {"yes": 2, "none": 18, "बिल": 0}
    assert wb.agreement(run).confusion().equals(both)
    for layout in "long", "wide", "calibrate":
        saved = wb.save_labels(tmp_path / f"{layout}.csv", run, layout=layout)
        assert repr(wb.add_labels(saved, run, rater="asha")).count("Already there: 60")


def test_a_reworded_choice_keeps_the_labels_and_a_new_one_does_not(topic):
    run = evaluate(CASES, None, [topic])
    label_all(run)
    reworded = topic.edit(choices=TOPICS | {"none": "It is silent"})
    assert reworded.version != topic.version
    assert wb.Lab(reworded, run).set_aside == 0
    assert wb.Lab(topic.edit(choices=[*NAMES, "other"]), run).set_aside == 60


def test_people_answer_a_question_with_a_choice():
    asked = wb.Question("topic", "What is it about?", choices=NAMES)
    run = evaluate(CASES[:3], None, [asked])
    session = wb.labelling(run, "asha")
    with pytest.raises(wb.InputError, match="Expected yes, none, बिल"):
        session.label("fail")
    session.label("NONE")
    assert wb.labels(run)["label"].tolist() == ["none"]


def test_passing_choices_give_a_rate_that_labels_correct(topic):
    run = evaluate(CASES, None, [topic.edit(passing="yes")])
    assert run.summary()["rate"].tolist() == [0.4]
    label_all(run, picked="random")
    assert run.summary()["corrected"].iloc[0] == pytest.approx(1 / 3, abs=0.02)
    assert not run.gates(min_rate=0.38)


def test_categories_alone_are_neither_gated_nor_compared(topic):
    old, new = (evaluate(CASES, None, {"topic": topic, "ok": lambda output: True}) for _ in "ab")
    assert new.gates(min_rate=1, baseline=old)
    assert "topic" not in new.leaderboard()
    with pytest.raises(wb.InputError, match="gives categories alone"):
        new.gates(min_rate={"topic": 0.5})
    with pytest.raises(wb.InputError, match="none is better"):
        wb.compare(old, new, evaluators="topic")
    with pytest.raises(wb.InputError, match="passing"):
        wb.Rubric("both", [topic, topic.edit(name="again")])


@pytest.mark.parametrize(
    "settings",
    [
        {"choices": ["one"]},
        {"choices": "ab"},
        {"choices": {"good": 1, "bad": 0}},
        {"choices": ["Bill", "bill "]},
        {"choices": ["bill", "n/a"]},
        {"choices": NAMES, "scale": {1: "", 2: ""}},
        {"choices": NAMES, "passing": ["ye"]},
        {"choices": NAMES, "passing": NAMES},
        {"passing": ["yes"]},
    ],
)
def test_unusable_choices_are_refused(settings):
    with pytest.raises(wb.InputError, match='"topic"'):
        wb.Question("topic", "Which?", **settings)


class Size(enum.StrEnum):
    SHORT = "short"
    LONG = "long"


def size_of(output):
    return "short" if len(output) < 12 else "long"


def declared(output) -> Literal["short", "long"]:
    return size_of(output)


@pytest.mark.parametrize(
    "function",
    [
        declared,
        lambda output: Size(size_of(output)),
        lambda output: wb.Score(category=size_of(output)),
        lambda output: {"category": size_of(output), "reason": "Counted."},
    ],
)
def test_a_function_returns_a_category(function):
    run = evaluate(CASES[:12], None, [function])
    assert run.summary()["category_counts"].tolist() == ["short 10, long 2"]


def test_people_label_a_function_s_declared_categories():
    run = evaluate(CASES[:20], None, [declared])
    rows = [{"id": case["id"], "label": size_of(case["output"])} for case in CASES[:20]]
    wb.add_labels(rows, run, evaluator="declared", rater="asha")
    assert wb.agreement(run).judges["kappa"].tolist() == [1]


def test_a_category_among_verdicts_is_an_error():
    run = evaluate(CASES[:2], None, [lambda output: "1" in output or {"category": "odd"}])
    assert run.scores["status"].tolist() == ["error", "ok"]


def test_a_function_returns_several_named_scores():
    calls = []

    def style(output):
        calls.append(output)
        scores = {"correct": "1" in output, "length": len(output), "size": Size(size_of(output))}
        return scores | {f"has_{n}": wb.Score(str(n) in output, reason="Seen.") for n in [2]}

    run = evaluate(CASES[:12], None, [style, declared])
    assert len(calls) == 12
    names = ["style.correct", "declared", "style.length", "style.size", "style.has_2"]
    assert run.evaluators == wb.load_run(run.id).evaluators == names
    summary = run.summary().set_index("evaluator")
    assert summary["passed"].dropna().to_dict() == {"style.correct": 3, "style.has_2": 1}
    assert summary.loc["style.length", "mean"] == pytest.approx(11 + 2 / 12)
    assert run.gates(min_rate={"style.correct": 0.25})
    assert not run.gates(min_rate=0.25)


OUTCOMES = {"a": {"a": True}, "ab": {"a": False, "b": 2}, "b": {"b": 1}, "none": None, "one": True}


@settings(max_examples=8)
@given(st.lists(st.sampled_from([*OUTCOMES, "crash", "raise"]), min_size=1, max_size=5))
def test_every_row_has_every_named_score_whatever_came_first(kinds):
    def agent(input):
        return input if input != "crash" else 1 / 0

    cases = [{"id": str(n), "input": kind} for n, kind in enumerate([*kinds, "ab"])]
    run = evaluate(cases, agent, {"f": lambda output: OUTCOMES[output]}, concurrency=1)
    found = run.scores.pivot(index="case_id", columns="evaluator", values="status")
    fixed = {"crash": "agent_error", "raise": "error", "one": "error", "none": "n/a"}
    for n, kind in enumerate(kinds):
        for name in "ab":
            expected = fixed.get(kind, "ok" if name in kind else "n/a")
            assert found.loc[str(n), f"f.{name}"] == expected


def test_a_run_with_named_scores_resumes(tmp_path):
    broken = tmp_path / "broken"
    broken.touch()

    def style(output):
        assert not (broken.exists() and "2" in output)
        return {"short": True, "length": len(output)}

    style.version = "1"
    first = evaluate(questions(4), lambda input: input, [style], name="n")
    assert first.summary()["errors"].tolist() == [1, 1]
    broken.unlink()
    again = evaluate(questions(4), lambda input: input, [style], name="n", resume=True)
    assert (again.id, again.scores["status"].tolist()) == (first.id, ["ok"] * 8)


def test_several_scores_are_no_part_of_a_rubric():
    parts = {"two": lambda output: {"a": False, "b": False}, "one": lambda output: True}
    run = evaluate(CASES[:1], None, [wb.Rubric("all", parts, pass_at=1)])
    assert "a part must give one verdict" in run.scores.query("status == 'error'")["reason"].iloc[0]


def test_align_keeps_a_judge_s_choices(topic, server):
    def script(request):
        if "guidelines" in str(request.get("response_format")):
            return '{"guidelines": ["Count in threes."]}'
        number = int(
            re.findall(r"<reply>\s*reply-(\d+)-end", request["messages"][-1]["content"])[0]
        )
        return verdict(NAMES[number % 3 if "in threes" in str(request) else number % 2])

    server.script = script
    run = evaluate(CASES, None, [topic])
    label_all(run)
    aligned = wb.align(topic, run, progress=False).judge
    assert "in threes" in aligned.prompt
    loaded = wb.load_judge(aligned.save(run.path / "topic.yaml"), model=topic.backend)
    assert (loaded.choices, loaded.agreement["kappa"]) == (TOPICS, 1)
