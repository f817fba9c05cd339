"""Labelling from code, which is what the panel, the link and the packet do."""

import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from labelled_runs import (
    CLEAR,
    JUDGES_REASON,
    POLITE,
    history,
    judge_that,
    label_some,
    recorded,
    sample,
    tuning,
)

import workbench as wb
from workbench.analysis.items import items_named
from workbench.store.labels import append_labels


def correct(run, item, answer, rater="asha", **how):
    """A label from outside any queue, as the judge lab gives."""
    (found,) = items_named(run.stored, [item])
    append_labels(run.stored.workspace, [found.label(POLITE, rater, answer, **how)])


def order(run, **options):
    return wb.labelling(run, "onlooker", **options).sync(ahead=None)["next"]


def test_a_label_is_stored_with_how_it_came_about():
    run = recorded(5, [POLITE, CLEAR])
    session = wb.labelling(run, " asha ")
    item = session.item
    session.label({"polite": "pass", "clear": 2}, reason={"clear": "थोड़ा लंबा"})

    rows = wb.labels(run).set_index("evaluator")
    assert rows["label"].to_dict() == {"polite": True, "clear": 2}
    assert rows["reason"].to_dict() == {"polite": "", "clear": "थोड़ा लंबा"}
    how = rows[["item", "rater", "picked", "source_run", "weight", "blind"]].drop_duplicates()
    assert how.to_numpy().tolist() == [[item.id, "asha", "random", run.id, 1.0, True]]
    assert session.progress() == {"done": 1, "skipped": 0, "total": 5}


def test_a_blank_cell_is_no_reason():
    run = recorded(1)
    wb.labelling(wb.task(run, None, "asha"), "asha").label(True, float("nan"))
    assert [label.reason for label in history(run)] == [""]


def test_every_rater_and_every_rescoring_has_the_same_shuffled_order():
    run = recorded(40)
    first = label_some(wb.labelling(run, "asha"), 10)
    assert label_some(wb.labelling(run.rescore([POLITE]), "ravi"), 10) == first
    assert first != list(run.outputs["item"][:10])
    assert order(recorded(41))[:10] != first
    assert len(sample(run)) == 20


def test_reopening_goes_on_where_the_rater_stopped_and_keeps_skips_for_last():
    run = recorded(4)
    items = order(run)
    session = wb.labelling(run, "asha")
    session.skip()
    session.label(True)

    session = wb.labelling(wb.load_run("first"), "asha")
    assert label_some(session, 9) == items[2:]
    assert session.progress() == {"done": 3, "skipped": 1, "total": 4}
    session.again()
    assert label_some(session, 9) == items[:1]
    with pytest.raises(wb.InputError, match="no item left"):
        session.label(True)


def test_an_item_is_asked_once_and_only_the_questions_that_apply_to_it():
    follows = wb.Question("follows", "It does this: {{criteria}}")
    cases = [{"input": "a", "criteria": "greets"}, {"input": "b"}, {"input": "crash"}]
    run = wb.evaluate(cases, lambda input: 1 / (input != "crash") and "hi", [follows], repeats=3)
    session = wb.labelling(run, "asha")
    (card,) = session.sync()["cards"]
    assert card["questions"][0]["prompt"] == ["It does this: ", "greets", ""]
    assert len(label_some(session, 9)) == 1
    assert session.progress() == {"done": 1, "skipped": 0, "total": 1}


def test_a_check_can_be_labelled_and_shows_what_it_was_given():
    def in_script(output, script):
        return True

    run = recorded(1, [in_script], script="Devanagari")
    (question,) = wb.labelling(run, "asha", "in_script").sync()["cards"][0]["questions"]
    assert "".join(question["prompt"]).endswith('"in_script".\nscript: Devanagari')


def test_a_new_question_or_a_new_scale_is_asked_but_an_edited_prompt_is_not():
    run = recorded(3)
    first, *_ = label_some(wb.labelling(run, "asha"), 3)
    assert wb.labelling(run, "asha", wb.Question("polite", "It is courteous.")).item is None
    assert wb.labelling(run, "asha", wb.Question("polite", "How?", scale=CLEAR.scale)).item
    card = wb.labelling(run, "asha", [POLITE, CLEAR]).sync()["cards"][0]
    assert (card["id"], [each["name"] for each in card["questions"]]) == (first, ["clear"])


def test_a_blind_rater_is_sent_no_verdict_no_label_and_no_field(server, model):
    run = recorded(3, [judge_that(bool, server, model)], gold="a-telling-field")
    wb.labelling(run, "ravi").label(False, "ravi-said-so")
    for queue in ("random", "doubtful"):
        sent = json.dumps(wb.labelling(run, "asha", queue=queue).sync())
        assert not any(word in sent for word in (JUDGES_REASON, "ravi", "a-telling-field"))

    seeing = wb.labelling(run, "asha", blind=False)
    sent = json.dumps(seeing.sync())
    assert JUDGES_REASON in sent and "ravi-said-so" in sent
    seeing.label(True)
    assert [rater for _, _, rater in sample(run)] == ["ravi"]


@pytest.mark.parametrize("way", [True, False])
def test_doubtful_items_come_first_whichever_way_the_verdicts_went(server, model, way):
    run = recorded(30, [judge_that(lambda n: (n < 15) == way, server, model)])
    run.rescore([judge_that(lambda n: (12 <= n < 18 or n < 9) == way, server, model, "Kind.")])
    by_number = dict(zip(run.outputs["case_id"].astype(int), run.outputs["item"], strict=True))
    correct(run, by_number[25], way, "ravi")
    doubtful = {by_number[n] for n in (9, 10, 11, 15, 16, 17, 25)}

    shuffled = order(run)
    assert order(run, queue="doubtful") == sorted(shuffled, key=lambda item: item not in doubtful)
    label_some(wb.labelling(run, "asha", queue="doubtful"), 3)
    assert {label.picked for label in history(run)} == {"chosen"}


def test_a_judge_alone_against_the_checks_is_doubtful(server, model):
    def short(output):
        return output not in ("उत्तर 3", "उत्तर 4")

    run = recorded(20, [judge_that(lambda n: n not in (4, 7), server, model), short])
    assert set(order(run, queue="doubtful")[:2]) == set(run.outputs["item"][[3, 7]])


def test_a_chosen_blind_label_joins_the_sample_when_the_random_queue_reaches_it():
    run = recorded(10)
    items = order(run)
    correct(run, items[2], False, blind=True)
    correct(run, items[2], True)
    correct(run, items[3], False)
    correct(run, items[8], False, blind=True)

    session = wb.labelling(run, "asha")
    assert label_some(session, 1) == items[:1]
    assert len(sample(run)) == 1
    assert label_some(session, 2) == [items[1], items[3]]
    assert sample(run) == {(item, "polite", "asha"): item != items[2] for item in items[:4]}
    assert tuning(run)[items[2], "polite", "asha"] is True


def test_labels_from_another_run_join_this_runs_sample():
    earlier, run = recorded(7), recorded(6)
    label_some(wb.labelling(earlier, "asha"), 7)
    assert sample(run) == {}
    assert wb.labelling(run, "asha").item is None
    assert sample(run) == tuning(run) and len(sample(run)) == 6 and len(sample(earlier)) == 7
    wb.labelling(run, "asha").progress()
    assert len(history(run)) == 12


def test_a_part_of_a_run_gives_no_random_sample(server, model):
    cases = [{"input": str(n)} for n in range(40)]
    both = wb.evaluate(cases, {"a": lambda input: "a", "b": lambda input: "b"}, [POLITE])
    stopped = wb.evaluate(cases, wb.chat_agent(model, "Help."), [POLITE], max_calls=5)
    for part in (both["a"], both["a"].rescore([POLITE]), stopped):
        assert len(label_some(wb.labelling(part, "asha"), 2)) == 2
        assert sample(part) == {}


@pytest.mark.slow
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from([True, False, None]), st.booleans())),
    st.sampled_from([{}, {"queue": "doubtful"}, {"blind": False}]),
    st.uuids(),
)
def test_undo_appends_and_puts_everything_back(earlier, options, name):
    run = wb.evaluate([{"input": f"{name} {n}", "output": "hi"} for n in range(6)], None, [POLITE])
    items = order(run)
    for place, answer, blind in earlier:
        correct(run, items[place], answer, blind=blind)
    session = wb.labelling(run, "asha", **options)
    states = []
    while session.item:
        states.append((session.item.id, tuning(run), sample(run)))
        session.skip() if len(states) == 2 else session.label(len(states) % 2 == 0)
    kept = history(run)
    for state in reversed(states):
        session.undo()
        assert (session.item.id, tuning(run), sample(run)) == state
    assert set(kept) <= set(history(run))


def test_undo_restores_a_label_that_was_replaced():
    run = recorded(1)
    one, other = wb.labelling(run, "asha"), wb.labelling(run, "asha")
    item = one.item.id
    one.label(True)
    second = {"id": "2", "kind": "label", "item": item, "answers": {"polite": {"label": False}}}
    other.sync([second])
    assert [*sample(run).values()] == [False]
    other.sync([{"id": "3", "kind": "undo", "of": "2"}])
    assert [*sample(run).values()] == [*tuning(run).values()] == [True]


def test_a_label_dated_in_the_future_does_not_outlive_a_new_one():
    run = recorded(1)
    correct(run, order(run)[0], False, at="2090-01-01T00:00:00.000000+00:00")
    wb.labelling(run, "asha").label(True)
    assert [*tuning(run).values()] == [True]


def test_a_label_that_could_not_be_stored_is_asked_again(workspace):
    run = recorded(2)
    session = wb.labelling(run, "asha")
    item = session.item.id
    with closing(sqlite3.connect(run.stored.workspace.path)) as db:
        db.execute("CREATE TRIGGER full BEFORE INSERT ON labels BEGIN SELECT RAISE(FAIL, 'x'); END")
    with pytest.raises(wb.WorkbenchError, match="can't be used"):
        session.label(True)
    assert session.item.id == item


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda run: wb.labelling(run, " "), "not a rater's name"),
        (lambda run: wb.labelling(run, "a", queue="doubtfull"), 'Did you mean "doubtful"'),
        (lambda run: wb.labelling(run, "a", "polit"), 'Did you mean "polite"'),
        (lambda run: wb.labelling(run, "a").label(True), "several questions"),
        (lambda run: wb.labelling(run, "a").label({"polite": 1, "clear": 4}), "Expected 1, 2, 3"),
        (lambda run: wb.labelling(run, "a").label({"polite": None}), "Expected pass or fail"),
        (lambda run: wb.labelling(run, "a").label({"polite": 1}, "x" * 2001), "up to 2,000"),
        (lambda run: wb.labelling(run, "a").label({"polite": 1}, {"polit": "x"}), "but no answer"),
        (lambda run: wb.labelling(wb.task(run, None, "a"), "a", blind=False), "A task is blind"),
        (lambda run: wb.labelling(run, "a").undo(), "nothing to undo"),
        (lambda run: wb.labelling(run.outputs, "a"), "Expected a run"),
    ],
)
def test_a_mistake_is_named_and_stores_nothing(mistake, message):
    run = recorded(2, [POLITE, CLEAR])
    with pytest.raises(wb.InputError, match=message):
        mistake(run)
    assert history(run) == []
