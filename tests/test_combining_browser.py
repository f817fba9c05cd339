"""Steps, rounds and pairs, in the panels of a real JupyterLab."""

from helpers import questions, verdict
from playwright.sync_api import expect

import workbench as wb


def test_pairs_are_named_in_the_results_and_not_on_a_rater_s_card(notebook, model):
    agents = {"terse": lambda input: "No.", "wordy": lambda input: "No, <b>because</b>."}
    judge = wb.Judge("full", "It is complete.", model=model)
    pairs = wb.pairwise(wb.evaluate(questions(3), agents), judge, name="pairs")
    page = notebook(
        'wb.widgets.results(wb.load_run("pairs"))', 'wb.widgets.label(wb.load_run("pairs"), "asha")'
    )
    named = page.locator("article .wb-output", has_text="reply: wordy")
    expect(named).to_contain_text("No, <b>because</b>.")
    card = page.locator(".wb-labelling")
    expect(card.locator(".wb-output h3")).to_have_text(["First reply", "Second reply"])
    card.get_by_role("button", name="A tie").click()
    card.get_by_role("button", name="Save and next").click()
    expect(card.locator(".wb-status")).to_contain_text("Saved")
    assert wb.win_rates(pairs)[["rater", "ties"]].values.tolist() == [["mock", 3], ["asha", 1]]


def test_steps_and_earlier_rounds_show_in_the_results(notebook, server, model):
    def agent(input, feedback):
        passages = [{"id": "mars", "text": "Mars has two moons."}]
        return wb.Output("Two." if feedback else "Nine.", steps={"context": passages})

    server.script = lambda body: verdict("fail" if "Nine." in str(body) else "pass", "Count again.")
    wb.evaluate(questions(1), wb.refine(agent, wb.judges.faithfulness(model)), name="refined")
    page = notebook('wb.widgets.results(wb.load_run("refined"))')
    expect(page.get_by_text("[mars] Mars has two moons.")).to_be_visible()
    page.get_by_text("Round 1 failed faithfulness").click()
    expect(page.get_by_text("- faithfulness: Count again.")).to_be_visible()
