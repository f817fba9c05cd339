"""The plots of a comparison, its panel, and the judge lab's Align button."""

import pytest
from browser import run_cell
from judged_runs import half, judged, label
from playwright.sync_api import expect
from test_align import scripted
from test_lab_browser import opening

import workbench as wb


def two_agents():
    def agent(wrong, latency, cost):
        def answer(input):
            text = f"{'bad' if wrong(int(input)) else 'good'} <b>{input}</b>"
            return wb.Output(text, latency_s=latency + int(input) / 100, cost=cost)

        return answer

    def good(output):
        return output.startswith("good")

    def seconds(latency_s):
        return latency_s

    cases = [{"id": f"c{n}", "input": str(n), "half": n % 2} for n in range(40)]
    agents = {
        "large": agent(lambda n: n < 2, 2, 0.004),
        "small": agent(lambda n: n > 25, 0.5, 0.001),
    }
    return wb.evaluate(cases, agents, [good, wb.checks.latency(2.38), seconds], name="two")


def test_the_plot_of_differences():
    figure = wb.plots.differences(wb.compare(two_agents(), lower_is_better="seconds"))
    assert [trace.x[0] for trace in figure.data] == pytest.approx([-30, 2.5, -1.5])
    assert [text.split()[-1] for text in figure.layout.yaxis.ticktext] == ["worse", "unclear"]
    assert "lower is better" in figure.layout.xaxis2.title.text
    assert figure.layout.yaxis2.ticktext[0].endswith("better")


def test_the_plot_of_quality_against_cost_and_latency():
    figure = wb.plots.tradeoff(two_agents(), "good")
    assert [trace.y[0] for trace in figure.data] == pytest.approx([0.95, 0.65] * 2)
    assert [trace.x[0] for trace in figure.data] == pytest.approx([4, 1, 2.195, 0.695])
    recorded = wb.evaluate([{"input": "Hi", "output": "Hi"}], None, [wb.checks.length(max=5)])
    with pytest.raises(wb.InputError, match="no cost or latency"):
        wb.plots.tradeoff(recorded)


def test_the_panel_filters_the_changed_cases():
    run = two_agents()
    comparison = wb.compare(run, evaluators="good")
    panel = wb.widgets.results(comparison, outcome="worse", field="half", value=1, text="3")
    assert panel.changed["case_id"].tolist() == ["c31", "c33", "c35", "c37", "c39"]
    assert wb.widgets.results(wb.compare(run["small"], run["small"])).changed.empty


def test_the_panel_names_what_changed_in_each_case():
    comparison = wb.compare(two_agents(), lower_is_better="seconds")
    first = wb.widgets.results(comparison, outcome="worse").find(outcome="worse")["rows"][0]
    assert (first["case_id"], first["changes"]) == (
        "c26",
        [("worse", ["good"]), ("better", ["seconds 2.26 → 0.76"])],
    )
    with pytest.raises(wb.InputError, match="name its field"):
        wb.widgets.results(comparison, value=1)


def test_flipped_cases_stand_side_by_side(notebook):
    two_agents()
    page = notebook('wb.widgets.results(wb.compare(wb.load_run("two"), evaluators="good"))')
    outputs = page.locator(".wb-reading .wb-output .wb-text")
    expect(outputs).to_have_text(["good <b>26</b>", "bad <b>26</b>"])
    expect(page.locator(".wb-reading")).to_contain_text("Worse: good")
    page.get_by_role("button", name="Better 2").click()
    expect(outputs).to_have_text(["bad <b>0</b>", "good <b>0</b>"])


def test_the_align_button(notebook, server, model):
    run, _ = judged(server, model)
    label(run, range(60))
    tune = set(half(run, "tune"))
    page = notebook(opening(server).replace("concurrency=2", "cache=False"))
    panel = page.locator(".wb-panel")

    server.script = scripted(
        "Skip multiples of 2.", passes=lambda n, k: n % k == 0 or n not in tune
    )
    panel.get_by_role("button", name="Align").click()
    expect(panel).to_contain_text("Keep the judge as it is")
    expect(panel.locator(".wb-version")).to_have_count(1)

    server.script = scripted("Pass multiples of 2.")
    panel.get_by_role("button", name="Align").click()
    expect(panel).to_contain_text("Use the new version")
    expect(panel.locator("ins")).to_contain_text("Pass multiples of 2.")
    expect(panel.locator("[data-half=sealed] .wb-headline b")).to_have_text("100%")
    assert run_cell(page, "print(panel.judge is panel.alignment.judge)") == "True\n"
