"""Cases, labelled outputs and baselines as files that git merges, and the gates that read them."""

import json
import shutil
import subprocess
import wave
from pathlib import Path

import pandas as pd
import pytest
from helpers import questions, verdict
from judged_runs import half, judged, label, obey, people

import workbench as wb
from workbench.cli import main

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
CASES = questions(30)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


@pytest.fixture
def fresh_workspace(tmp_path, monkeypatch):
    return lambda name="fresh": monkeypatch.setenv("WORKBENCH_DIR", str(tmp_path / name))


def git(*words):
    settings = ["user.name=A", "user.email=a@example.com", "commit.gpgsign=false"]
    subprocess.run(["git", *(w for each in settings for w in ("-c", each)), *words], check=True)


def commit():
    git("add", "-A")
    git("commit", "-qm", "Change")


def merge(ours, theirs):
    """Commit what is there, make each change on a branch of its own, and merge the two."""
    git("init", "-qb", "main")
    commit()
    git("checkout", "-qb", "other")
    theirs()
    commit()
    git("checkout", "-q", "main")
    ours()
    commit()
    git("merge", "-q", "--no-edit", "other")


def evaluate(*args, **options):
    return wb.evaluate(*args, progress=False, **options)


def golden(cases):
    return wb.save_cases(cases, "golden set.jsonl", sort=True)


def edited(id, expected):
    return [case | {"expected": expected} if case["id"] == id else case for case in CASES]


def test_sorted_cases_do_not_depend_on_their_order():
    assert golden(CASES).read_bytes() == golden(CASES[::-1]).read_bytes()
    assert Path(".gitattributes").read_text().count("merge=union") == 1
    with pytest.raises(wb.InputError, match="jsonl"):
        wb.save_cases(CASES, "golden.csv", sort=True)


@pytest.mark.slow
@needs_git
def test_cases_merge_when_both_add_at_the_end_and_edit_neighbours():
    path = golden(CASES)
    merge(
        lambda: golden([*edited("q3", "ours"), {"id": "z1", "input": "One"}]),
        lambda: golden([*edited("q4", "theirs"), {"id": "z2", "input": "दो"}]),
    )
    found = wb.diff_cases(f"main~2:{path}", path)
    assert (found.added, found.changed, found.removed) == (["z1", "z2"], ["q3", "q4"], [])


@pytest.mark.slow
@needs_git
def test_a_case_that_both_changed_is_refused():
    path = golden(CASES)
    merge(lambda: golden(edited("q3", "ours")), lambda: golden(edited("q3", "theirs")))
    with pytest.raises(wb.InputError, match='the id "q3" is also'):
        wb.load_cases(path)


def test_a_review_keeps_a_sorted_file_sorted():
    path = golden(CASES)
    review = wb.widgets.review_cases([{"id": "a", "input": "New"}], path).review
    review.accept("a")
    after = path.read_bytes()
    assert after == golden(wb.load_cases(path)).read_bytes()
    assert len(wb.load_cases(path)) == 31
    assert not [*Path().glob("*.original*")]


def test_a_diff_names_each_change_whatever_the_format(capsys):
    old = [{"id": "a", "input": "Hi", "n": 1}, {"id": "b", "input": "Go", "n": 2}]
    old += [{"id": "c", "input": "x" * 300 + "end", "n": 3}]
    wb.save_cases(old, "old.csv")
    assert not wb.diff_cases("old.csv", old[::-1])
    new = [old[0] | {"id": "z", "n": True}, old[2] | {"input": "x" * 300 + "<b>"}]
    wb.save_cases([*new, {"id": "d", "input": "New"}], "new.jsonl")
    found = wb.diff_cases("old.csv", "new.jsonl")
    assert found.to_frame()[["id", "change", "column"]].values.tolist() == [
        ["b", "removed", None],
        ["c", "changed", "input"],
        ["d", "added", None],
        ["z", "changed", "id"],
        ["z", "changed", "n"],
    ]
    assert "&lt;b&gt;" in found._repr_html_()
    assert main(["diff", "old.csv", "new.jsonl", "--exit-code"]) == 1
    assert 'xend" -> …' in capsys.readouterr().out


def save_labels(run):
    return wb.save_labels("labels.jsonl", run, layout="outputs")


@pytest.mark.slow
@needs_git
def test_two_people_s_labels_merge_and_load_in_a_fresh_checkout(server, model, fresh_workspace):
    run, judge = judged(server, model)
    label(run, range(30))
    save_labels(run)

    def add(rater):
        fresh_workspace(rater)
        loaded = wb.load_labels("labels.jsonl")
        label(loaded, range(10), rater, evaluator=judge)
        save_labels(loaded)

    merge(lambda: add("bilal"), lambda: add("chitra"))
    fresh_workspace()
    loaded = wb.load_labels("labels.jsonl")
    assert people(loaded)["rater"].value_counts().to_dict() == {
        "asha": 30,
        "bilal": 10,
        "chitra": 10,
    }
    assert len(loaded.cases) == 30
    assert half(loaded, "sealed") == half(run, "sealed")
    assert wb.Lab(judge, loaded).size("sealed") == len(half(run, "sealed"))


def test_saving_labels_drops_none_that_the_file_holds(server, model, fresh_workspace):
    for rater in "asha", "bilal":
        fresh_workspace(rater)
        run, _ = judged(server, model, n=4)
        label(run, range(4), rater)
        text = save_labels(run).read_text()
    assert save_labels(run).read_text() == text
    assert (text.count('"asha"'), text.count('"bilal"')) == (4, 4)


def test_categories_tool_calls_and_clips_travel_with_their_labels(fresh_workspace):
    with wave.open("clip.wav", "wb") as clip:
        clip.setparams((1, 2, 8000, 0, "NONE", ""))
        clip.writeframes(bytes(1600))
    said = wb.Output("", [{"name": "find", "args": {"q": "x"}, "output": "3"}], files=["clip.wav"])
    asked = wb.Question("kind", "Which?", choices=["pass", "none"])
    agents = {"one": lambda audio: said, "two": lambda audio: "Two"}
    run = evaluate([{"id": "a", "audio": "clip.wav"}], agents, [asked])
    rows = [
        {"item": i, "label": x} for i, x in zip(run.outputs["item"], asked.choices, strict=True)
    ]
    wb.add_labels(rows, run, rater="asha")
    save_labels(run)
    before = people(run).set_index("item")["label"].to_dict()
    shutil.rmtree(run.path)
    fresh_workspace()
    loaded = wb.load_labels("labels.jsonl")
    assert people(loaded).set_index("item")["label"].to_dict() == before
    assert "1 cluster" in repr(loaded)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("reply-0-end", "another", "line 1: its case or output was edited"),
        ('"label": "pass"', '"label": "good"', "line 1: 'good' is not a label"),
        ('"rater"', '"who"', "line 1"),
    ],
)
def test_a_damaged_label_is_refused(server, model, old, new, said):
    run, _ = judged(server, model, n=2)
    label(run, range(2))
    path = save_labels(run)
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(wb.InputError, match=said):
        wb.load_labels(path)


@pytest.fixture
def labelled(server, model, fresh_workspace):
    """A good judge, its labels in a file, and the numbers of the sealed ones."""
    run, judge = judged(server, model)
    label(run, range(60))
    save_labels(run)
    sealed = half(run, "sealed")
    fresh_workspace()
    return judge.edit("Pass multiples of 2."), sealed


def test_a_judge_is_gated_on_the_sealed_half_of_committed_labels(labelled, server):
    judge, sealed = labelled
    server.received.clear()
    report = wb.check_judge(judge, "labels.jsonl", min_kappa=1, min_tnr=1, progress=False)
    assert f"on {len(sealed)} sealed items" in repr(report)
    assert len(server.received) == len(sealed)
    with pytest.raises(wb.GateFailed, match="FAIL  even may be no better than chance"):
        wb.check_judge(judge.edit("Pass multiples of 1."), "labels.jsonl", progress=False)


@pytest.mark.parametrize("said", ["n/a", "nonsense"])
def test_a_judge_gains_nothing_by_giving_no_verdict(labelled, server, said):
    judge, sealed = labelled
    server.script = lambda r: verdict(said) if f"reply-{sealed[0]}-" in str(r) else obey(r)
    with pytest.raises(wb.GateFailed, match="Required: even matches people on at least 100%"):
        wb.check_judge(judge.edit(allow_na=True), "labels.jsonl", min_agreement=1, progress=False)


def test_labels_under_another_scale_gate_nothing(labelled):
    judge, sealed = labelled
    with pytest.raises(wb.GateFailed, match=f"{len(sealed)} set aside"):
        wb.check_judge(judge.edit(choices=["pass", "fail"]), "labels.jsonl", progress=False)


def test_the_command_gates_a_judge(labelled, server):
    judge, _ = labelled
    command = f"check-judge j.yaml labels.jsonl --base-url {server.url} --junit out.xml".split()
    for prompt, code in ("Pass multiples of 2.", 0), ("Pass multiples of 4.", 1):
        judge.edit(prompt).save("j.yaml")
        assert main([*command, "--min-kappa", "0.9"]) == code
        assert ("<failure" in Path("out.xml").read_text()) == bool(code)


def bot(wrong=()):
    return {"bot": lambda input: "No" if input in [f"Question {n}?" for n in wrong] else "Yes"}


def style(output):
    return {"agrees": output == "Yes", "length": len(output)}


def test_a_committed_baseline_gates_as_the_run_itself_would(fresh_workspace):
    old = evaluate(CASES, bot([0]), [style], repeats=2)
    path = old.save_baseline("baseline.jsonl")
    table = wb.compare(old, evaluate(CASES, bot(range(12)), [style])).table
    text = path.read_text()
    assert (
        evaluate(CASES[::-1], bot([0]), [style], repeats=2).save_baseline(path).read_text() == text
    )

    fresh_workspace()
    assert evaluate(CASES, bot([0]), [style]).check(baseline=path, max_drop=0)
    worse = evaluate(CASES, bot(range(12)), [style])
    with pytest.raises(wb.GateFailed, match=r"FAIL  style\.agrees fell from"):
        worse.check(baseline="baseline.jsonl")
    pd.testing.assert_frame_equal(wb.compare(path, worse).table, table)
    assert len(wb.list_runs()) == 2
    assert "no file" in repr(worse.gates(baseline="basline.jsonl"))
    assert not evaluate(CASES[:12], bot(), [style]).gates(baseline=path)


def test_a_baseline_is_scored_again_when_its_evaluator_changes(fresh_workspace):
    path = evaluate(CASES, bot(), [style]).save_baseline("baseline.jsonl")
    fresh_workspace()
    newer = {"style": lambda output: {"agrees": "Y" in output, "length": 1}}
    run = evaluate(CASES, bot(), newer)
    assert "different versions" in repr(run.gates(baseline=path))
    wb.load_run(path).rescore(newer, progress=False).save_baseline(path)
    assert run.gates(baseline=path)


def test_a_baseline_holds_crashes_but_no_gaps():
    run = evaluate(CASES[:3], lambda input: 1 / ("1" not in input) and "Yes", [style])
    loaded = wb.load_run(run.save_baseline("baseline.jsonl"))
    assert loaded.summary().equals(run.summary())
    with pytest.raises(wb.InputError, match="Resume it first"):
        evaluate(CASES[:3], bot(), [lambda output: 1 / 0]).save_baseline("baseline.jsonl")


@pytest.mark.slow
@needs_git
def test_baselines_merge():
    def save(extra):
        cases = [*CASES, *({"id": id, "input": id} for id in extra)]
        return evaluate(cases, bot(), [style]).save_baseline("baseline.jsonl")

    path = save([])
    merge(lambda: save(["z1"]), lambda: save(["z2"]))
    assert len(wb.load_run(path).cases) == 32
    last = json.loads(path.read_text().split("\n")[-3])
    path.write_text(path.read_text() + json.dumps(last))
    with pytest.raises(wb.InputError, match='"z2" is there twice'):
        wb.load_run(path)


def test_the_command_gates_an_agent_in_another_checkout(tmp_path, monkeypatch, fresh_workspace):
    wb.save_cases(CASES, "cases.jsonl", sort=True)
    Path("gitbot.py").write_text(
        "def good(input): return 'Yes'\ndef bad(input): return 'No'\n"
        "def agrees(output): return output == 'Yes'\n"
    )

    def run(agent, *more):
        file = Path("gitbot.py").resolve()
        return main(["run", "cases.jsonl", "-a", f"{file}:{agent}", "-e", f"{file}:agrees", *more])

    assert run("good", "--save-baseline", "b.jsonl") == 0
    saved = Path("b.jsonl").read_text()
    monkeypatch.chdir(shutil.copytree(Path(), tmp_path / "clone"))
    fresh_workspace()
    assert run("good", "--baseline", "b.jsonl") == 0
    assert run("bad", "--baseline", "b.jsonl", "--save-baseline", "b.jsonl") == 1
    assert Path("b.jsonl").read_text() == saved
