import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import pytest
from aiohttp import web
from helpers import questions
from mock_openai import serving
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from playwright.sync_api import expect
from traffic import good, traffic

import workbench as wb
from workbench.cli import main
from workbench.reports.monitoring import Monitoring
from workbench.reports.regression import Regression

ROOT = Path(__file__).parents[1]
KEY = "k3y-0123456789abcdefghij"
MARKUP = '<img src="x.png" onerror="window.ran=1"><b>bold</b> [link](x.html) ![pic](x.png)'
EVALUATE = """import workbench as wb
cases = [{"id": "a", "input": "Hi", "output": "yes"}, {"id": "b", "input": "Hi!", "output": "no"}]
run = wb.evaluate(cases, None, {"agrees": lambda output: output == "yes"}, name="inside")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_notebook(*cells, parameters="", path="book.ipynb"):
    made = [new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    made.insert(0, new_code_cell(parameters, metadata={"tags": ["parameters"]}))
    kernel = {"name": "someone-elses-env", "display_name": "Theirs"}
    nbformat.write(new_notebook(cells=made, metadata={"kernelspec": kernel}), path)
    return path


def summary(name="book"):
    return json.loads(Path(f"reports/{name}.json").read_text(encoding="utf-8"))


def everything_written():
    return "".join(path.read_text(encoding="utf-8") for path in Path("reports").iterdir())


@pytest.mark.notebook
def test_it_runs_in_this_python_and_workspace_with_typed_parameters(tmp_path, monkeypatch):
    other = tmp_path / "jupyter" / "kernels" / "python3"
    other.mkdir(parents=True)
    (other / "kernel.json").write_text('{"argv": ["false"], "display_name": "Another Python"}')
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    monkeypatch.delenv("WORKBENCH_DIR")
    write_notebook(
        "import os, sys; os.mkdir('elsewhere'); os.chdir('elsewhere')",
        f"assert sys.executable == {sys.executable!r}",
        "assert (deep, code, size, names, limit) == (False, '007', 3, ['a', 'b'], 0.5)",
        EVALUATE,
        "run.check(limit); unclosed = open('notes.txt', 'w'); unclosed.write('Kept')",
        parameters="deep = True  # 1 = on\ncode = ''\nsize: int = 1\nnames = []\nlimit = None",
    )
    given = "-p deep false -p code 007 -p size 3 -p names a,b -p limit 0.5"
    assert main(["report", "book.ipynb", *given.split()]) == 0
    found = summary()
    assert (found["status"], found["parameters"]["deep"]) == ("ok", False)
    assert [gate["passed"] for gate in found["gates"]] == [True]
    assert found["runs"][0]["id"] == wb.load_run("inside").id
    assert found["runs"][0]["summary"][0]["rate"] == 0.5
    assert Path("elsewhere/notes.txt").read_text() == "Kept"
    nbformat.validate(nbformat.read("reports/book.ipynb", 4))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("book.ipynb -p sise 3", 'Did you mean "size"'),
        ("book.ipynb -p size many", "Expected a number"),
        ("book.ipynb -p deep maybe", "Expected true or false"),
        ("book.ipynb -p api_key abc", "looks like a key"),
        (f"book.ipynb -p note {KEY}", "looks like a key"),
        ("book.ipynb -p note sk-0123456789abcdefghij", "looks like a key"),
        ("book.ipynb -p note http://me:0123456789@localhost", "looks like a key"),
        ("book.ipynb --out .", "would overwrite"),
        ("book.ipynb --out page.html", "Name a folder"),
        ("regresion", 'Did you mean "regression"'),
        ("regression --copy book.ipynb", "exists already"),
        ("cases.csv", "not a Jupyter notebook"),
    ],
)
def test_it_refuses_before_running(monkeypatch, capsys, arguments, message):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    Path("cases.csv").write_text("input\nHi\n")
    write_notebook("1", parameters="size = 1\ndeep = True\napi_key = ''\nnote = ''")
    assert main(["report", *arguments.split()]) == 2
    said = capsys.readouterr().err
    assert message in said
    assert "0123456789" not in said
    assert not Path("reports").exists()


@pytest.mark.notebook
def test_a_failed_gate_stops_the_notebook_and_still_gives_a_report():
    write_notebook(EVALUATE, "run.check(0.9)", "open('deployed', 'w')")
    assert main(["report", "book.ipynb", "--junit", "j.xml", "--markdown", "s.md"]) == 1
    assert (summary()["status"], summary()["cells_not_run"]) == ("gate_failed", 1)
    assert not Path("deployed").exists()
    assert ElementTree.parse("j.xml").getroot().get("failures") == "1"
    assert "agrees passes at least 90%" in Path("s.md").read_text(encoding="utf-8")


@pytest.mark.notebook
@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("1 / 0", "Code cell 2 failed. ZeroDivisionError"),
        ("import os; os._exit(1)", "kernel died"),
        ("import time; time.sleep(60)", "more than 5 s"),
    ],
)
def test_a_broken_notebook_still_gives_a_report(code, cause):
    stale = new_code_cell("2", outputs=[new_output("stream", text="last week's figure")])
    write_notebook(code, stale, parameters="")
    limit = ["--timeout", "5"] * ("sleep" in code)
    assert main(["report", "book.ipynb", "--junit", "j.xml", *limit]) == 2
    assert cause in summary()["error"]
    assert "last week" not in everything_written()
    assert Path("reports/book.html").exists()
    assert ElementTree.parse("j.xml").getroot().get("errors") == "1"


def tagged(source, tag):
    return new_code_cell(source, metadata={"tags": [tag]})


@pytest.mark.notebook
@pytest.mark.parametrize(
    ("cells", "status"),
    [
        (["sys.exit(0)", "run.check(1)"], "error"),
        (["if run:\n    raise SystemExit\nrun.check(1)"], "error"),
        (["def main():\n    sys.exit()\n    run.check(1)", "main()"], "error"),
        (["raise wb.GateFailed('Stop here.')", "run.check(1)"], "error"),
        (["%%capture\nsys.exit(0)\nrun.check(1)", "1"], "error"),
        ([tagged("1 / 0\nrun.check(1)", "raises-exception"), "1"], "error"),
        ([tagged("run.check(1)", "skip-execution")], "error"),
        (["%%capture\nrun.check(1)", "1"], "gate_failed"),
        ([tagged("1 / 0", "raises-exception"), "run.check(0.5)\nsys.exit(0)"], "ok"),
    ],
)
def test_a_notebook_that_misses_its_gate_is_never_ok(cells, status):
    write_notebook(EVALUATE + "import sys", *cells)
    assert wb.report("book.ipynb").status == status


@pytest.mark.notebook
def test_no_key_is_written_or_printed(monkeypatch, capfd, server):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    Path("key.txt").write_text("only-the-kernel-knows-this")
    write_notebook(
        "import os; key, other = os.environ['SOME_API_KEY'], open('key.txt').read()",
        "print(key[:9], end='', flush=True); print(key[9:], other); os.system(f'echo {key}')",
        f"import workbench as wb; wb.model('m', base_url={server.url!r}, api_key=other)",
        f"pasted = {KEY!r}; {{pasted: other}}",
        "raise ValueError(key + other)",
    )
    assert main(["report", "book.ipynb", "--junit", "reports/j.xml"]) == 2
    written = everything_written() + "".join(capfd.readouterr())
    assert "[hidden] [hidden]" in written
    assert KEY[9:] not in written
    assert "only-the-kernel" not in written


def test_the_page_hides_code_and_keeps_a_models_words_as_text(open_page):
    write_notebook(
        new_markdown_cell("# Weekly *figures*\n\nBy the <i>team</i>."),
        f"said = {MARKUP!r}  # a remark in the code",
        "import pandas as pd, workbench as wb; from IPython.display import HTML, Markdown",
        "Markdown(f'## Said\\n{said}')",
        "pd.DataFrame({'said': [said]}).style",
        "print(said)",
        "HTML('<script>window.ran=1</script><img src=x.png><p style=background:url(x.png)>Raw')",
        "run = wb.evaluate([{'input': said, 'output': said}], None, {'no': lambda output: False})",
        "wb.widgets.results(run)",
        new_code_cell("print('working')", metadata={"tags": ["remove-cell"]}),
        "run.check(1)",
    )
    report = wb.report("book.ipynb")
    assert report.status == "gate_failed"
    page = open_page(report.page.resolve())
    expect(page.locator("h1")).to_have_text("Weekly figures")
    expect(page.get_by_role("heading", name="Said")).to_be_visible()
    page.get_by_text("See the cases").click()
    words = page.locator("main").inner_text()
    assert words.count(MARKUP) == 5
    assert "1 failed row" in words
    assert "a remark" not in words
    assert "working" not in words
    assert page.locator("main :is(img[src], a, script)").count() == 0
    assert page.evaluate("window.ran") is None
    assert page.requested == [page.url]


def nightly(wrong):
    def agent(input):
        said = MARKUP if int(input.split()[1][:-1]) < wrong else "yes"
        return wb.Output(said, latency_s=0.25, cost=0.001)

    agrees = {"agrees": lambda output: output == "yes"}
    return wb.evaluate(questions(40), agent, agrees, name="nightly")


def test_the_regression_template(open_page):
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    for wrong in 4, 0, 12:
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", str(wrong)], check=True)
        nightly(wrong)
    assert main(["report", "regression", "-p", "min_rate", "0.5"]) == 1

    page = open_page(Path("reports/regression.html").resolve())
    expect(page.locator(".wb-verdict header")).to_contain_text("1 of 5 gates failed")
    expect(page.locator(".wb-plot .point")).to_have_count(3)
    for commit in wb.list_runs()["commit"]:
        expect(page.locator(".wb-plot")).to_contain_text(commit)
    words = page.locator("main").inner_text()
    assert all(each in words for each in ("-30 points", "q0 · agrees", MARKUP, "250 ms", "$0.04"))
    assert page.requested == [page.url]
    assert "Required: agrees is not clearly worse" in words

    phone = open_page(Path("reports/regression.html").resolve(), phone=True)
    cell = phone.get_by_role("cell", name="-30 points").bounding_box()
    assert cell["x"] + cell["width"] < phone.viewport_size["width"]


def sections(**limits):
    return Regression("nightly", "", "", 20, [], **limits)


def test_the_regression_report_keeps_failing_on_a_second_try():
    first = nightly(0)
    for _ in range(2):
        bad = nightly(12)
        assert sections().baseline.id == first.id
        with pytest.raises(wb.GateFailed):
            sections().check()
    assert sections(accept=bad.id).check()


def test_the_headline_counts_numbers_that_got_worse():
    for said in "Short.", "A long answer.":
        cases = [case | {"output": said} for case in questions(10)]
        evaluators = {"letters": lambda output: len(output), "answers": lambda output: True}
        wb.evaluate(cases, None, evaluators, name="nightly")
    report = sections(max_mean=20)
    assert "0 better, 10 worse" in report.against_baseline()
    words = re.sub("(<[^>]+>)+", "|", report.headline())
    assert "|Cases that got worse|10|" in words
    assert "|letters: mean (lower is better)|14|worse| |baseline: 6|" in words
    assert "q0 · letters" in report.flips()


@pytest.mark.notebook
def test_a_report_knows_the_gates_that_the_run_was_given():
    Path("cases.csv").write_text("input,output,expected\nA,yes,yes\nB,no,yes\n")
    assert main(["run", "cases.csv", "--name", "nightly", "--min-rate", "0.9"]) == 1
    report = wb.report("regression")
    assert report.status == "gate_failed"
    assert "equals passes at least 90%" in repr(report)
    shown = report._repr_html_()
    assert "equals passed too few cases: 50" in shown and str(report.page) in shown
    assert sections(min_rate=0.5).check()


def test_the_monitoring_gate_fails_for_as_long_as_a_fall_lasts():
    def monitored(name, until):
        def chance(log, _):
            return 0.9 - 0.4 * log["day"].between(4, until)

        wb.evaluate(wb.sample(traffic(16, 100, chance), 1), None, [good], name=name)
        return Monitoring(name, "day", [])

    lasting = monitored("lasting", 99)
    with pytest.raises(wb.GateFailed, match="set accept to 2026-03-06"):
        lasting.check(7)
    assert lasting.check(7, "2026-03-06")
    assert monitored("mended", 6).check(7)


@pytest.mark.notebook
def test_the_regression_template_on_a_number_that_is_a_cost():
    for said in "A long answer.", "Short.":
        cases = [case | {"output": said} for case in questions(20)]
        wb.evaluate(cases, None, {"letters": lambda output: len(output)}, name="nightly")
    assert main(["report", "regression", "-p", "lower_is_better", "letters"]) == 0
    shown = Path("reports/regression.ipynb").read_text(encoding="utf-8")
    assert all(each in shown for each in ("20 better, 0 worse", "letters: 14", "letters: 6"))
    assert "nan%" not in shown


@pytest.mark.notebook
def test_neither_process_imports_what_only_the_other_needs():
    write_notebook(
        "import sys, plotly.graph_objects as go; go.Figure()",
        "assert 'nbformat' not in sys.modules",
    )
    code = "import sys, workbench; print(workbench.report('book.ipynb').status, *sys.modules)"
    status, *modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert status == "ok"
    assert "pandas" not in modules
    assert "vnd.plotly" in everything_written()


@pytest.mark.notebook
def test_a_copied_template_runs_under_plain_papermill_with_no_baseline():
    nightly(wrong=0)
    assert main(["report", "regression", "--copy", "mine.ipynb"]) == 0
    command = [
        sys.executable,
        "-m",
        "papermill",
        "mine.ipynb",
        "out.ipynb",
        "-p",
        "never",
        "agrees",
    ]
    subprocess.run(command, check=True, capture_output=True)
    assert "no earlier run" in Path("out.ipynb").read_text(encoding="utf-8")


def test_the_monitoring_template(open_page, monkeypatch):
    posted = []

    async def receive(request):
        posted.append(await request.json())
        return web.Response(text="ok")

    def helpful(output):
        return wb.Score("good" in output, reason=MARKUP)

    log = traffic(days=12, good=lambda log, random: 0.9 - 0.3 * (log["day"] >= 9))
    wb.evaluate(wb.sample(log, judges=1), None, [helpful], name="production")
    slack = web.Application()
    slack.router.add_post("/{path:.*}", receive)
    with serving(slack) as address:
        monkeypatch.setenv("TEAM_CHANNEL", f"{address}/services/{KEY}")
        assert main(["report", "monitoring", "-p", "slack_variable", "TEAM_CHANNEL"]) == 1
    assert posted[0]["text"].startswith("production: helpful: the pass rate fell")
    assert KEY not in everything_written()

    page = open_page(Path("reports/monitoring.html").resolve())
    expect(page.locator(".wb-verdict")).to_contain_text("helpful: the pass rate fell")
    expect(page.locator(".wb-plot .point")).to_have_count(12)
    expect(page.locator("main")).to_contain_text("A bad answer.")
    assert page.locator("main :is(img, a)").count() == 0
    assert page.requested == [page.url]


def test_the_example_workflow_passes_actionlint():
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not installed")
    done = subprocess.run(["actionlint", ROOT / "docs" / "evals.yml"], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
