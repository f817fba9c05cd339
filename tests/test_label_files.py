"""`wb.add_labels` and `wb.save_labels`."""

import pandas as pd
import pytest
from judged_runs import judged, label, people

import workbench as wb
from workbench.analysis.items import items_at
from workbench.analysis.labels import for_estimates, labels_on
from workbench.store.labels import append_labels, read_labels
from workbench.text.verdicts import verdict_in_cell

CLEAR = wb.Question("clear", "How clear is it?", scale={1: "muddled", 2: "passable", 3: "plain"})


@pytest.fixture
def run(server, model):
    return judged(server, model, n=6, checked=True)[0]


@pytest.fixture
def file(tmp_path):
    def written(text):
        (path := tmp_path / "labels.csv").write_text(text, encoding="utf-8")
        return path

    return written


def said(run):
    names = dict(zip(run.outputs["item"], run.outputs["case_id"], strict=True))
    return {(names[r.item], r.evaluator, r.rater): r.label for r in people(run).itertuples()}


@pytest.mark.parametrize(
    "text",
    [
        "case_id,evaluator,rater,label,reason\nc0,even,asha,pass,ठीक है\n"
        "c1,even,asha,fail,\nc2,even,asha,,",
        "Our labels\n\nCase ID;Rater;Label;Reason\nc0;asha;Yes;ठीक है\n\nc1;Asha;NO;",
        "id,input,asha,asha reason\nc0,सवाल 0,1,ठीक है\nc1,,0,\nc2,,,",
        "id,rater,label,Comment\nc0,asha,y,ठीक है\nc1,asha,n,",
        "id,at,asha,asha_reason,Notes\nc0,17/03/2024,y,ठीक है,hm\nc1,18 Mar 2024,n,,",
        "id,rater,Even,even_reason\nc0,asha,y,ठीक है\nc1,asha,n,",
        "Name,agent_response,Even/value,Even/reasoning,rater\n"
        "c0,reply-0-end <b>x</b>,true,ठीक है,asha\nc1,,fail,,asha",
    ],
)
def test_each_layout_gives_the_same_labels_and_only_once(run, file, text):
    assert wb.add_labels(file(text), run, rater="asha") == 2
    assert said(run) == {("c0", "even", "asha"): True, ("c1", "even", "asha"): False}
    assert [*people(run)["reason"]] == ["ठीक है", ""]
    assert set(people(run)["picked"]) == {"chosen"}
    again = repr(wb.add_labels(file(text), "first"))
    assert again.startswith("Added 0 labels. Already there: 2. Raters: asha. Evaluators: even.")


def test_an_item_needs_no_run(run):
    frame = run.outputs[["item"]].assign(evaluator="even", rater="asha", label=True)
    assert wb.add_labels(frame) == 6


def test_a_new_question_can_come_with_its_labels(run):
    frame = pd.DataFrame({"id": ["c0", "c1"], "asha": [3, None], "ravi": [1, 2], "site": "hm"})
    with pytest.raises(wb.InputError, match=r'raters=\["asha", "ravi", "site"\]'):
        wb.add_labels(frame, run=run, evaluator=CLEAR)
    added = wb.add_labels(frame, run=run, evaluator=CLEAR, raters=["asha", "ravi"])
    assert repr(added).endswith("Raters: asha, ravi. Evaluators: clear. Ignored columns: site.")
    assert [*said(run).values()] == [3, 1, 2]


def test_every_bad_row_is_named_and_nothing_is_added(run, file):
    text = "item,id,label\n,c0,pass\nabc,,pass\n,c9,pass\n,c1,7\n,c0,fail"
    with pytest.raises(wb.InputError) as refusal:
        wb.add_labels(file(text), run=run, rater="asha")
    faults = str(refusal.value).splitlines()[1:]
    assert faults[0].startswith('labels.csv row 3: there is no item "abc"')
    assert faults[1] == 'labels.csv row 4: the run has no output for a case "c9".'
    assert faults[2] == "labels.csv row 5: '7' is not a label for \"even\". Expected pass or fail."
    assert "row 6: asha gave the same output another label in row 2" in faults[3]
    assert people(run).empty


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("id,polite\nc0,pass", 'columns={"polite": "label"}'),
        ("id,asha,checked\nc0,pass,true", 'raters=."asha", "checked"'),
        ("id,label,label 2\nc0,pass,fail", '"label" and "label 2"'),
        ("id,input,asha\nc0,सवाल 1,pass", 'its "input" is not that of the case'),
        ("id,evaluator,asha\nc0,evan,pass", 'Did you mean "even"'),
        ("id,output,asha\nc0,Something else,pass", "Pass the run that was labelled"),
        ("id,at,asha\nc0,01/02/2024,pass", "Write it as 2027-01-31"),
        ("id,at,asha\nc0,2999-01-01,pass", "still to come"),
        ("name,status,even/value\nc0,passed,true", "judges' verdicts"),
        ("id,at,asha\nc0,2026/02/03 10:00 NZDT,pass", "not plainly one date"),
        ("id,at,asha\nc0,5,pass", "not plainly one date"),
        ("id,input\nc0,Hi", "holds no labels"),
        ("id,rater,label\nc0,asha,", "holds no labels"),
        ("", "holds no labels"),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(run, file, text, complaint):
    with pytest.raises(wb.InputError, match=complaint):
        wb.add_labels(file(text), run=run, rater="asha")


@pytest.mark.parametrize(
    "times",
    [
        ("2026/02/03 10:00 UTC", "2026/02/14 10:00Z"),
        ("03/02/2026 15:30 +05:30", "14/02/2026 3:30 PM GMT+5:30"),
        ("2/3/26 10:00 GMT", "2/14/26 10:00 GMT"),
        ("1770112800", "14 Feb 2026 10:00:00 UTC"),
    ],
)
def test_times_are_read_as_a_logs_are(run, times):
    rows = [{"id": f"c{n}", "label": "pass", "at": at} for n, at in enumerate(times)]
    wb.add_labels(rows, run, rater="asha")
    stored = [*people(run, history=True)["at"].astype(str).str.replace(" ", "T").str[:16]]
    assert stored == ["2026-02-03T10:00", "2026-02-14T10:00"]


def test_no_rater_is_guessed(run, file):
    with pytest.raises(wb.InputError, match="who gave the label"):
        wb.add_labels(file("id,label\nc0,pass"), run)
    label(run, [1])
    for text in "id,polite\nc0,pass", "id,asha,checked\nc0,pass,true":
        with pytest.raises(wb.InputError, match="raters="):
            wb.add_labels(file(text), run)


def test_a_correction_that_estimates_ignore_says_so(run):
    label(run, [0, 1], picked="random")
    assert "still use the earlier, random label for 1 " in repr(label(run, [0, 1], wrong=[0]))
    assert "still use" not in repr(label(run, [0, 1], wrong=[0], picked="random"))
    assert [each.label for each in for_estimates(run.reader, labels_on(run.reader)[0])] == [
        False,
        False,
    ]


def test_a_sheet_shows_what_the_panel_shows(tmp_path):
    turns = [("user", "Hi"), ("assistant", "Your village?"), ("user", "Pune")]
    case = {"history": [{"role": role, "content": text} for role, text in turns]}
    case |= {"criteria": "Saves it.", "expected": "Saved.", "site": "north", "secret": "hidden"}
    reply = wb.Output("Done.", [{"name": "save", "args": {"village": "Pune"}}])
    asked = wb.Question("meets", "{{criteria}} Site: {{site}}", scale=CLEAR.scale)
    run = wb.evaluate([case], lambda messages: reply, [asked])
    sheet = pd.read_csv(wb.save_labels(tmp_path / "sheet.csv", run, layout="wide"))
    assert sheet.iloc[0, 3:8].to_dict() == {
        "conversation": "user: Hi\nassistant: Your village?\nuser: Pune",
        "reply": 'assistant: Done.\nsave(village="Pune")',
        "reference": "Expected: Saved.",
        "question": "Saves it. Site: north",
        "answers": "1: muddled\n2: passable\n3: plain",
    }
    assert "hidden" not in sheet.to_csv()
    assert wb.add_labels(sheet.assign(rater="asha", label=3), run) == 1


def test_a_case_with_several_outputs_needs_its_agent():
    agents = {"a": lambda input: "one", "b": lambda input: "two"}
    run = wb.evaluate([{"id": "c0", "input": "Hi"}], agents, [CLEAR])
    with pytest.raises(wb.InputError, match="2 different outputs"):
        wb.add_labels([{"id": "c0", "asha": 1}], run=run, rater="asha")
    wb.add_labels([{"id": "c0", "asha": 1}], run=run["a"], rater="asha")
    wb.add_labels([{"id": "c0", "agent": "b", "asha": 2}], run=run)
    assert [[*people(run[name])["label"]] for name in agents] == [[1], [2]]
    with pytest.raises(wb.InputError, match="Pass run="):
        wb.add_labels([{"id": "c0", "evaluator": "clear", "asha": 1}])


def test_an_old_file_never_overrides_a_correction(run, tmp_path):
    label(run, [0])
    files = [wb.save_labels(tmp_path / f"{x}.csv", run, layout=x) for x in ("long", "wide")]
    assert label(run, [0], wrong=[0]) == 1
    assert "have since changed them: 1" in repr(label(run, [0]))
    assert [wb.add_labels(each, run=run) for each in files] == [0, 0]
    assert wb.add_labels([{"id": "c0", "asha": "pass", "at": "2020-01-01 10:00"}], run=run) == 1
    assert [*said(run).values()] == [False]


def test_only_labels_said_to_be_random_enter_estimates(run):
    label(run, [0, 1])
    assert for_estimates(run.reader, labels_on(run.reader)[0]) == []
    assert [label(run, [0, 1], picked="random") for _ in range(2)] == [2, 0]
    assert [each.weight for each in for_estimates(run.reader, labels_on(run.reader)[0])] == [1, 1]


@pytest.mark.parametrize("name", ["labels.csv", "labels.xlsx"])
def test_an_export_comes_back_whole_in_another_workspace(run, tmp_path, monkeypatch, name):
    wb.export_workspace(tmp_path / "bare.wb")
    first, second = items_at(run.stored, [0, 1])
    asked, rated = wb.Question("even", "{{checked}}"), wb.Question("even", "?", scale=CLEAR.scale)
    given = [
        first.label(asked, "आशा", True, '=1+1, "so"\nहाँ', picked="random", blind=True, weight=1.5),
        first.label(asked, "आशा", None),
        second.label(rated, "007", 1, "set aside"),
    ]
    append_labels(run.stored.workspace, given)
    wb.save_labels(tmp_path / name, run)
    assert wb.add_labels(tmp_path / name) == 0

    monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / "other"))
    wb.merge_workspace(tmp_path / "bare.wb")
    assert wb.add_labels(tmp_path / name) == 3
    assert read_labels(wb.load_run("first").stored.workspace) == given


def test_a_label_changed_in_an_export_is_no_longer_blind(run, tmp_path):
    label(run, [0], picked="random")
    frame = pd.read_csv(wb.save_labels(tmp_path / "labels.csv", run)).assign(label="fail")
    assert [wb.add_labels(frame) for _ in range(2)] == [1, 0]
    assert people(run)[["label", "blind"]].to_numpy().tolist() == [[False, False]]


def test_verdicts_are_never_imported_as_peoples(run, tmp_path):
    label(run, [0])
    assert wb.add_labels(wb.labels(run)) == 0
    for table in run.export(tmp_path / "results.csv"), run.scores, run.outputs:
        with pytest.raises(wb.InputError, match=r"holds no labels|does not say which columns"):
            wb.add_labels(table, run=run)
    assert len(people(run, history=True)) == 1


@pytest.mark.parametrize("layout", ["wide", "calibrate"])
def test_a_sheet_is_filled_in_and_comes_back(run, tmp_path, layout):
    label(run, [0])
    path = wb.save_labels(tmp_path / "sheet.csv", run, layout=layout, rater="asha")
    assert "verdict-" not in path.read_text(encoding="utf-8")
    sheet, column = pd.read_csv(path), {"wide": "asha", "calibrate": "even/value"}[layout]
    sheet = sheet.sort_values({"wide": "case_id", "calibrate": "name"}[layout], ignore_index=True)
    assert [*sheet[column].fillna("")] == ["pass", "", "", "", "", ""]
    sheet.loc[3, column] = "fail"
    assert wb.add_labels(sheet, run=run, rater="asha") == 1
    assert said(run) == {("c0", "even", "asha"): True, ("c3", "even", "asha"): False}


def test_a_sheet_may_be_filled_in_hindi_or_with_ticks(run, file):
    sheet = "id,आशा,रवि\nc0,हाँ,✔️\nc1,नहीं।,\u095eेल\nc2,पास,Sahi\nc3,ग़लत,❌"
    wb.add_labels(file(sheet), run, evaluator="even", raters=["आशा", "रवि"])
    assert said(run) == {
        (f"c{n}", "even", rater): n % 2 == 0 for n in range(4) for rater in ("आशा", "रवि")
    }
    with pytest.raises(wb.InputError, match="is not a label"):
        wb.add_labels([{"id": "c4", "label": "सही नहीं"}], run, evaluator="even", rater="आशा")

    assert CLEAR.read("३") == 3

    words = {"आशा": ["हाँ", "नहीं"], "रवि": ["हां", "fail"]}
    rows = [
        {"item": n, "rater": rater, "kind": "human", "label": own[n % 2]}
        for n in range(12)
        for rater, own in words.items()
    ]
    assert wb.agreement(rows).humans["alpha"].item() == 1


@pytest.mark.parametrize(
    ("yes", "no"),
    [
        ("சரி", "தவறு"),
        ("হ্যাঁ", "না"),
        ("ਹਾਂ", "ਨਹੀਂ"),
        ("ಹೌದು", "ಇಲ್ಲ"),
        ("होय", "चूक"),
        ("P", "F"),
        ("जी हाँ", "जी नहीं"),
    ],
)
def test_a_verdict_may_be_in_another_indian_language(yes, no):
    assert (verdict_in_cell(yes), verdict_in_cell(no)) == (True, False)
