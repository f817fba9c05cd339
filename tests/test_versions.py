"""A version changes when behaviour can, and only then."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import lazy_loader
import pytest
from edits import CELLS, ROUTES, STATE, VALUES, cell, run_cell
from helpers import questions
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.agents.fingerprint import fingerprint
from workbench.engine import Evaluation, NewRun

EVERY_CELL = {
    **{f"value: {name}": cell(value=name) for name in VALUES},
    **{f"route: {name}": cell("list", route=name) for name in ROUTES},
    **{f"state: {name}": cell(state=name) for name in STATE},
    **CELLS,
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEST_LIMIT", "")


def version(evaluator, output="Hello"):
    run = wb.evaluate([{"input": "Hi", "output": output}], None, {"f": evaluator})
    row = run.scores.iloc[0]
    assert row.status == "ok", row.reason
    return row.version


def holds_the_law(source):
    f = run_cell(source)
    first = version(f)
    assert version(f, "Bye") == version(f) == version(run_cell(f"# A note.\n\n{source}")) == first
    assert version(run_cell(source, edit=3)) != first


@pytest.mark.slow
@pytest.mark.parametrize("name", EVERY_CELL)
def test_an_edit_is_a_new_version_and_a_run_is_not(name):
    holds_the_law(EVERY_CELL[name])


@pytest.mark.slow
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(*(st.sampled_from(sorted(table)) for table in (VALUES, ROUTES, STATE)))
def test_for_any_value_by_any_route_beside_any_state(value, route, state):
    holds_the_law(cell(value, route, state))


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(*(st.sampled_from(sorted(table)) for table in (VALUES, ROUTES, STATE)))
def test_a_resume_notices_an_edit_to_the_agent_and_nothing_else(value, route, state):
    source = cell(value, route, state) + "\ng_ = f\ndef f(input): return str(g_(input))"

    def resume(agent, **budget):
        name = f"{value} {route} {state}"
        return wb.evaluate(questions(3), agent, name=name, resume=True, concurrency=1, **budget)

    begun = resume(agent := run_cell(source), max_calls=1)
    assert not begun.finished
    with pytest.raises(wb.InputError, match="the agent's settings changed"):
        resume(run_cell(source, edit=3))
    assert resume(agent).id == begun.id


def test_a_resume_notices_an_edit_to_a_tool(model):
    def resume(price, **budget):
        def look_up(item: str):
            """Gives an item's price."""
            return price

        agent = wb.tool_agent(model, tools=[look_up])
        return wb.evaluate(questions(3), agent, name="n", resume=True, concurrency=1, **budget)

    assert not resume(5, max_calls=1).finished
    with pytest.raises(wb.InputError, match="the agent"):
        resume(6)
    assert resume(5).finished


def in_a_process(python, script, seed):
    paths = os.pathsep.join(map(str, [Path(__file__).parent, Path(wb.__file__).parents[1]]))
    environment = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": paths}
    done = subprocess.run([python, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.slow
def test_another_process_gives_the_same_versions():
    script = """if True:
        import json, edits, workbench as wb
        sources = [*map(edits.cell, edits.VALUES), *edits.CELLS.values()]
        named = {str(n): edits.run_cell(source) for n, source in enumerate(sources)}
        run = wb.evaluate([{"input": "Hi", "output": "a"}], None, named, progress=False)
        print(json.dumps(dict(zip(sources, run.scores["version"]))))
    """
    assert in_a_process(sys.executable, script, "1") == in_a_process(sys.executable, script, "2")


@pytest.mark.slow
def test_another_python_gives_the_same_version():
    others = {f"python3.{minor}" for minor in range(11, 15) if minor != sys.version_info.minor}
    found = filter(None, map(shutil.which, sorted(others)))
    working = (p for p in found if not subprocess.run([p, "-V"], capture_output=True).returncode)
    if not (python := next(working, None)):
        pytest.skip("no other version of Python is on the PATH")
    Path("lazy_loader").symlink_to(Path(lazy_loader.__file__).parent)  # All that it needs.
    Path("mine.py").write_text(
        "import dataclasses, enum, pathlib, re\n"
        "class Tone(enum.Enum):\n    WARM = 1\n"
        "@dataclasses.dataclass\nclass Limit:\n    '''How\n    long.'''\n    words: int = 5\n"
        "LOG, P, BAD, DIR = [], re.compile('a', re.I), {'x', 'y'}, pathlib.Path('a')\n"
        "def f(output, limit=Limit()):\n    LOG.append(f'{output!r:>9}')\n"
        "    return [w for w in BAD if P.search(w)] or (limit.words, Tone.WARM, DIR)\n"
    )
    script = """if True:
        import json, mine
        from workbench.agents.fingerprint import fingerprint
        mine.f("Hi")
        print(json.dumps(fingerprint(mine.f)))
    """
    assert in_a_process(python, script, "1") == in_a_process(sys.executable, script, "1")


def from_file(source, name):
    Path(name).write_text(source)
    return run_cell(source, filename=str(Path(name).resolve()))


def test_layout_and_type_hints_are_no_edit():
    one = from_file("def f(output): return len(output) < 9", "one.py")
    two = "\ndef f(output: str) -> bool:\n    # Short.\n    return (len(output)\n        < 9)"
    assert version(one) == version(from_file(two, "two.py"))


def test_the_code_that_runs_counts_and_not_a_file_edited_since():
    stale = from_file("def f(output): return len(output) < 70", "one.py")
    Path("one.py").write_text(edited := "def f(output): return len(output) < 10")
    assert version(stale) != version(from_file(edited, "two.py"))


@pytest.mark.parametrize(
    "source",
    [
        "import my_limits\ndef f(output): return my_limits.ok(output)",
        "def f(output):\n from my_limits import ok\n return ok(output)",
    ],
)
def test_it_sees_into_the_users_own_modules(source, tmp_path, monkeypatch):
    Path("my_limits.py").write_text("N, UNUSED = 9, 1\ndef ok(text): return len(text) < N")
    monkeypatch.syspath_prepend(tmp_path)
    first = version(f := run_cell(source))
    module = sys.modules["my_limits"]
    module.UNUSED = 2
    assert version(f) == first
    module.N = 3
    assert version(f) != first
    del sys.modules["my_limits"]


@pytest.mark.parametrize(
    "source",
    [
        "API_KEY = 'abcEDIT'\ndef f(output): return len(API_KEY)",
        "key = 'AIzaSyEDIT0123456789abcdef'\ndef f(output): return len(key)",
        "H = {'Authorization': 'Bearer abcEDIT'}\ndef f(output): return len(H)",
        "def f(output): return len('sk-EDIT0123456789abcdefgh')",
        "def f(output): return len(dict(api_key='abcEDIT'))",
        "def g(api_key, output): return 1\nf = functools.partial(g, 'abcEDIT')",
        "m = model(api_key='abcEDIT')\ndef f(output): return bool(m)",
        "import openai\nc = openai.OpenAI(api_key='abcEDIT')\ndef f(output): return bool(c)",
    ],
)
def test_a_rotated_key_is_no_edit(source):
    assert version(run_cell(source)) == version(run_cell(source, edit=3))


def test_what_cannot_be_seen_is_not_taken_to_be_the_same_unless_it_has_a_version():
    source = "import zlib\nz = zlib.compressobj(EDIT)\ndef f(output): return bool(z)"
    f = run_cell(source)
    assert version(f) == version(f) != version(run_cell(source))
    source += "\nf.version = '1'"
    assert version(run_cell(source)) == version(run_cell(source))


def test_a_rubric_follows_an_edit_to_its_function():
    banned = ["foo"]
    rubric = wb.Rubric("quality", {"clean": lambda output: output not in banned})
    first = version(rubric)
    banned.append("bar")
    assert version(rubric) != first


def test_a_function_tuned_on_labels_has_no_say_in_its_corrected_rate():
    known_bad = []

    def ok(output):
        return output not in known_bad

    run = wb.evaluate([{"input": f"u{n}", "output": f"{n}"} for n in range(100)], None, [ok])
    session = wb.labelling(run, "asha", "ok")
    for _ in range(40):
        text = session.item.output.text
        session.label(good := int(text) % 5 > 1)
        known_bad += [text] * (not good)
    tuned = run.rescore([ok])
    assert run.summary()["labels"][0] == 40
    people = wb.labels(run).query("kind == 'human'")["label"]
    assert tuned.summary()["corrected"][0] == pytest.approx(people.mean())
    with pytest.raises(wb.InputError, match="different versions of ok"):
        wb.compare(run, tuned)


def test_agents_that_reach_their_own_evaluation_have_a_version_that_follows_edits():
    held, said = [], {"word": "yes"}

    def saying(number):
        return lambda input: f"{said['word']} {number} {len(held)}"

    agents = {str(number): saying(number) for number in range(4)}
    held += [Evaluation(NewRun(questions(2), agents), {"progress": False})]
    held[0].run()
    first = fingerprint(agents["0"])
    assert fingerprint(agents["0"]) == first
    said["word"] = "no"
    assert fingerprint(agents["0"]) != first


def test_an_edit_at_the_end_of_a_deep_graph_is_a_new_version():
    def reaching(end):
        chain = end
        for _ in range(3000):
            chain = {"next": chain}
        return lambda output: bool(chain)

    f = reaching(end := {"limit": 1})
    first = version(f)
    assert version(reaching({"limit": 1})) == first
    end["limit"] = 2
    assert version(f) != first
