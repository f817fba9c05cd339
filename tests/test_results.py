"""What the results panel and the saved page show, without a browser."""

import base64
import json
import re
import zlib

import pytest

import workbench as wb
from workbench.views import bundle
from workbench.views.items import item_view

MARKUP = '</script><img src=x onerror="window.ran=1"><b>bold</b> $x^2$ <!--'
SAVE = {"name": "save_form", "args": {"phone": "9876543210"}}
CASES = [
    {"id": "right", "input": "My name is Asha.", "expected": "Asha", "script": "english", "age": 7},
    {"id": "wrong", "input": "मेरा नाम ज़ोया है।", "expected": "ज़ोया", "script": "devanagari"},
    {"id": "crash", "input": "Say nothing.", "expected": "Nothing", "script": "english"},
    {"id": "call", "input": "98765 43210", "expected_tool_calls": [SAVE], "script": "english"},
    {"id": "markup", "input": MARKUP, "expected": MARKUP, "script": MARKUP},
]


def agent(input):
    if input == "Say nothing.":
        raise RuntimeError("the line dropped")
    if input == "98765 43210":
        return wb.Output(tool_calls=[{"name": "save_form", "args": {"phone": 9876543210}}])
    return {"My name is Asha.": "Asha", MARKUP: MARKUP}.get(input, "Zoya Khan")


def length(output):
    if output == MARKUP:
        raise ValueError(MARKUP)
    return len(output)


def sample_run(agents=agent, **options):
    checks = [wb.checks.equals(), wb.checks.tool_calls(), length]
    return wb.evaluate(CASES, agents, checks, name="sample", **options)


def rows_in(page):
    """The rows that a saved page holds, as JSON text."""
    blocks = re.findall(r'id="(?:rows|texts)-\d+">([^<]*)', page.read_text(encoding="utf-8"))
    return "".join(zlib.decompress(base64.b64decode(block)).decode() for block in blocks)


def ids(run, **filters):
    return list(wb.widgets.results(run, **filters).outputs["case_id"])


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, ["right", "wrong", "crash", "call", "markup"]),
        ({"outcome": "failed"}, ["wrong", "crash", "call"]),
        ({"outcome": "passed"}, ["right", "markup"]),
        ({"outcome": "agent_error"}, ["crash"]),
        ({"outcome": "error"}, ["markup"]),
        ({"evaluator": "tool_calls", "outcome": "failed"}, ["call"]),
        ({"evaluator": "equals", "outcome": "n/a"}, ["call"]),
        (
            {"evaluator": "length", "order": "highest"},
            ["wrong", "right", "call", "crash", "markup"],
        ),
        ({"field": "script", "value": "english", "outcome": "failed"}, ["crash", "call"]),
        ({"field": "age", "value": 7}, ["right"]),
        ({"text": "khan ZOYA"}, ["wrong"]),
        ({"text": "\u095b\u094b\u092f\u093e"}, ["wrong"]),  # ज़ typed as one code point
        ({"text": "dropped"}, ["crash"]),
        ({"text": "(number)"}, ["call"]),
        ({"text": "assistant"}, []),
    ],
)
def test_filters(filters, expected):
    assert ids(sample_run(), **filters) == expected


def test_a_search_reads_data_and_escaped_results_whatever_the_joiners():
    result = {"role": "tool", "tool_call_id": "a", "content": json.dumps({"item": "चावल 🍚"})}
    outputs = {
        "data": wb.Output(data={"city": "மதுரை"}),
        "result": wb.Output(messages=[result, {"role": "assistant", "content": "Done"}]),
        "joined": "अक्\u200dषर",
    }
    run = wb.evaluate([{"id": id, "input": id} for id in outputs], lambda input: outputs[input])
    found = [ids(run, text=word) for word in ("மதுரை", "चावल", "अक्षर")]
    assert found == [["data"], ["result"], ["joined"]]
    (turn, _) = item_view(wb.Case("x"), outputs["result"])["output"]
    assert turn["parts"][0]["text"] == '{"item": "चावल 🍚"}'


def test_a_value_may_be_taken_from_a_frame():
    cases = [{"id": str(n), "input": "Hi", "age": n, "odd": n % 2 == 1} for n in (10, 9, 100)]
    run = wb.evaluate([*cases, {"input": "Hi", "odd": False}], lambda input: input)
    for field in ("age", "odd"):
        assert ids(run, field=field, value=run.outputs[field][1]) == ["9"]
    assert wb.widgets.results(run).values("age") == ["9", "10", "100", "(blank)"]


def test_the_counts_agree_with_the_summary():
    run = sample_run(repeats=2)
    panel = wb.widgets.results(run)
    for row in run.summary().dropna(subset="rate").itertuples():
        counts = panel.find(evaluator=row.evaluator)["counts"]
        assert (counts["passed"], counts["failed"]) == (row.passed, row.n - row.passed)
        assert (counts["n/a"], counts["error"]) == (row.not_applicable, row.errors)


def test_one_agent_of_several():
    run = sample_run({"first": agent, "second": lambda input: "ज़ोया"})
    assert ids(run, agent="second", outcome="passed") == ["wrong"]
    assert ids(run["second"], outcome="passed", text="नाम") == ["wrong"]
    (row,) = wb.widgets.results(run["second"]).find(outcome="passed")["rows"]
    assert row["sides"][0]["agent"] == "second"


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"evaluator": "equal"}, 'Did you mean "equals"'),
        ({"outcome": "fail"}, 'Did you mean "failed"'),
        ({"field": "scrip", "value": "english"}, 'Did you mean "script"'),
        ({"value": "english"}, "name its field"),
        ({"order": "lowest"}, "name its evaluator"),
    ],
)
def test_a_mistaken_filter_is_explained(filters, message):
    with pytest.raises(wb.InputError, match=message):
        wb.widgets.results(sample_run(), **filters)


@pytest.mark.parametrize(
    "use",
    [
        wb.widgets.results,
        wb.plots.scores,
        wb.plots.leaderboard,
        lambda x: wb.save_page(x, "a.html"),
    ],
)
def test_a_frame_is_not_a_run(use):
    with pytest.raises(wb.InputError, match=r"Expected a run.*DataFrame"):
        use(sample_run().outputs)


def test_without_a_kernel_the_panel_shows_the_summary_and_failures():
    data, _ = wb.widgets.results(sample_run())._repr_mimebundle_()
    assert "application/vnd.jupyter.widget-view+json" in data
    assert "3 failed rows" in data["text/html"]
    assert "the line dropped" in data["text/html"]
    assert "<img" not in data["text/html"]


@pytest.mark.parametrize(
    ("method", "args", "error"),
    [
        ("find", {"evaluator": "equal"}, 'The run has no evaluator "equal"'),
        ("values", {}, "TypeError"),
        ("close", {}, 'no action "close"'),
    ],
)
def test_an_error_goes_back_to_the_view_as_text(method, args, error):
    panel, sent = wb.widgets.results(sample_run()), []
    panel.send = sent.append
    panel._handle_custom_msg({"id": "1", "method": method, "args": args}, [])
    assert error in sent[0]["error"]


def test_small_and_large_means_keep_their_digits():
    def cost(output):
        return len(output) / 1e5

    def milliseconds(output):
        return len(output) * 1000

    cases = [{"input": "a" * (4 + n % 3)} for n in range(30)]
    agents = {"short": lambda input: input, "long": lambda input: input * 3}
    run = wb.evaluate(cases, agents, [cost, milliseconds])
    assert "mean 0.000050 [0.0000" in repr(run)
    shown = wb.compare(run)._repr_html_()
    assert all(f">{figure}" in shown for figure in ("0.00005<", "15,000<", "+10,000 ["))


def test_an_error_can_not_steer_the_terminal():
    def crash(input):
        raise RuntimeError("\x1b[2Jgone\n\u202eagain")

    assert "First: RuntimeError: [2Jgone again\n" in repr(wb.evaluate(CASES, crash))


def test_an_item_holds_no_field():
    case = wb.example("form_filling_replies")[0]
    assert "known_correct" in case.fields
    view = item_view(case, case.output)
    assert "known_correct" not in json.dumps(view)
    assert view["output"][0]["parts"] == [{"type": "text", "text": case.output.text}]


def test_an_item_keeps_the_types_of_arguments_apart():
    call = {"name": "save", "args": {"a": "7", "b": 7, "c": 7.0, "d": 2**60}}
    (turn,) = item_view(wb.Case("x"), wb.Output(tool_calls=[call]))["output"]
    assert [value for _, value in turn["parts"][0]["args"]] == ['"7"', "7", "7.0", str(2**60)]


@pytest.mark.parametrize(
    ("output", "types"),
    [
        (wb.Output('{"age": 7}', data={"age": 7}), ["data"]),
        (wb.Output("Saved.", data={"age": 7}), ["text", "data"]),
        (wb.Output(data=[7], messages=[{"role": "assistant", "content": "Hi"}]), ["text", "data"]),
    ],
)
def test_structured_data_is_shown_once(output, types):
    (turn,) = item_view(wb.Case("x"), output)["output"]
    assert [part["type"] for part in turn["parts"]] == types


def test_data_for_a_browser_is_strict_json():
    text = bundle.browser_json([float("nan"), "NaN </script> \ud83d नाम"])
    assert "<" not in text
    assert json.loads(text.encode()) == [None, "NaN </script> \ud83d नाम"]


# A report shows a notebook's own HTML, once it is cleaned: see test_reports.py.
@pytest.mark.parametrize("view", sorted({p.stem for p in bundle.ASSETS.glob("*.js")} - {"report"}))
def test_no_view_writes_markup(view):
    source = bundle.script(view)
    for way in ("innerHTML", "outerHTML", "insertAdjacentHTML", "\nimport ", "\nexport "):
        assert way not in source


def test_a_page_needs_a_name_for_a_page(tmp_path):
    with pytest.raises(wb.InputError, match=r"ends in \.html"):
        wb.save_page(sample_run(), tmp_path / "cases.csv")
    page = wb.save_page(sample_run(), tmp_path / "new" / "run.html")
    assert "Zoya Khan" in rows_in(page)
    assert str(tmp_path) not in page.read_text(encoding="utf-8") + rows_in(page)
