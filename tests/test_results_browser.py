"""The results panel in JupyterLab, and the saved page, in Chromium."""

import re

import pytest
from browser import run_cell
from playwright.sync_api import expect
from test_results import MARKUP, agent, sample_run

import workbench as wb

OPEN = 'panel = wb.widgets.results(wb.load_run("sample"))\npanel'
DARK_PAPER, LIGHT_PAPER = "rgb(23, 25, 29)", "rgb(255, 255, 255)"


def reads_rows_from_the_keyboard(page):
    row, lines = page.get_by_role("region", name="The open row"), page.locator(".wb-line")
    page.get_by_role("listbox", name="Rows").focus()
    page.keyboard.press("ArrowDown")
    expect(row).to_contain_text("मेरा नाम ज़ोया है।")
    page.keyboard.press("j")
    expect(row).to_contain_text("the line dropped")
    page.keyboard.press("j")
    expect(row.locator(".wb-output dd")).to_have_text("9876543210")
    expect(row.locator(".wb-expected dd")).to_have_text('"9876543210"')
    expect(row).to_contain_text("save_form.phone: expected")

    page.keyboard.press("End")
    expect(row.locator(".wb-output .wb-text")).to_have_text(MARKUP)
    assert page.locator(".wb img, .wb mjx-container").count() == 0
    assert page.evaluate("window.ran") is None

    page.keyboard.press("f")
    expect(lines).to_have_count(3)
    page.keyboard.press("/")
    page.keyboard.type("Khan")
    expect(lines).to_have_count(1)
    page.keyboard.type(" jkfp")
    expect(page.get_by_text("No row fits")).to_be_visible()
    page.get_by_role("searchbox", name="Search", exact=True).fill("")
    expect(lines).to_have_count(3)
    page.get_by_label("Field", exact=True).select_option("script")
    page.get_by_label("Value", exact=True).select_option("english")
    expect(lines).to_contain_text(["crash", "call"])
    page.get_by_label("Evaluator", exact=True).select_option("tool_calls")
    expect(lines).to_have_count(1)


def test_the_panel(notebook):
    sample_run()
    page = notebook(OPEN)
    expect(page.locator(".wb-panel")).to_have_css("background-color", LIGHT_PAPER)
    reads_rows_from_the_keyboard(page)
    assert run_cell(page, "print(*panel.outputs.case_id)") == "call\n"

    # In a notebook these keys would delete the cell, add one, and turn one into text.
    cells = page.locator(".jp-Cell").count()
    page.locator(".wb-line").click()
    page.keyboard.type("ddbamx")
    page.locator(".wb-output").click()
    page.keyboard.type("ddbamx")
    page.keyboard.press("f")
    expect(page.locator(".wb-line")).to_have_count(3)
    expect(page.locator(".jp-CodeCell")).to_have_count(cells)


def test_the_panel_follows_a_dark_theme_and_turns_pages(notebook):
    cases = [{"id": f"case-{n}", "input": str(n), "expected": "7"} for n in range(1, 131)]
    wb.evaluate(cases, lambda input: input, [wb.checks.equals()], name="sample")
    page = notebook(OPEN, dark=True)
    expect(page.locator(".wb-panel")).to_have_css("background-color", DARK_PAPER)
    page.locator(".wb-line").first.click()
    page.keyboard.type("j" * 60)
    expect(page.locator(".wb-reading h2")).to_have_text("case-61")
    page.keyboard.press("End")
    expect(page.locator(".wb-reading h2")).to_have_text("case-130")
    expect(page.locator(".wb-place")).to_have_text("130 of 130")


def test_the_saved_page_works_offline(open_page, tmp_path):
    path = wb.save_page(sample_run(), tmp_path / "run.html")
    page = open_page(path)
    expect(page.locator(".wb-chart .point")).to_have_count(3)
    expect(page.locator("body")).to_have_css("background-color", LIGHT_PAPER)
    reads_rows_from_the_keyboard(page)
    assert page.requested == [path.as_uri()]


def test_the_saved_page_goes_by_peoples_verdicts(open_page, tmp_path):
    run = wb.evaluate(
        [{"input": "q", "output": "five", "expected": "V"}], None, [wb.checks.equals()]
    )
    wb.labelling(run, "asha", ["equals"]).label(True)
    page = open_page(wb.save_page(run, tmp_path / "run.html"))
    expect(page.locator(".wb-verdict .wb-badge")).to_have_text(["✓ Pass"])
    expect(page.locator(".wb-verdict")).to_contain_text("People passed this. The evaluator failed")
    expect(page.get_by_role("button", name="Passed 1")).to_be_visible()


def test_the_saved_page_orders_rows_as_the_panel_does(open_page, tmp_path):
    run = sample_run({"first": agent, MARKUP: lambda input: "Asha"})
    page = open_page(wb.save_page(run, tmp_path / "run.html"))
    expect(page.locator(".wb-chart .legend")).to_contain_text(MARKUP[:19])
    page.get_by_label("Agent", exact=True).select_option("first")
    page.get_by_label("Evaluator").select_option("length")
    for order in ("lowest", "highest"):
        page.get_by_label("Order").select_option(order)
        rows = wb.widgets.results(run, agent="first", evaluator="length", order=order).outputs
        expect(page.locator(".wb-line .wb-small")).to_have_text(list(rows["case_id"] + " · first"))


def test_the_saved_page_finds_rows_in_every_batch(open_page, tmp_path):
    cases = [{"id": f"c{n}", "input": f"अक्\u200dषर{n}.", "expected": "1"} for n in range(1200)]
    run = wb.evaluate(cases, lambda input: str(int("700" in input)), [wb.checks.equals()])
    page = open_page(wb.save_page(run, tmp_path / "run.html"))
    title = page.locator(".wb-reading h2")
    page.locator(".wb-line").first.click()
    page.keyboard.press("End")
    expect(title).to_have_text("c1199")
    page.get_by_role("button", name="Passed 1").click()
    expect(title).to_have_text("c700")
    page.get_by_role("searchbox").fill("अक्\u200cषर1001.")
    page.get_by_role("button", name="Failed 1", exact=True).click()
    expect(title).to_have_text("c1001")


@pytest.mark.parametrize("evaluators", [[], [wb.checks.equals()]])
def test_the_saved_page_fits_a_dark_phone(open_page, tmp_path, evaluators):
    cases = [{"input": "शब्द" * 200, "expected": "x" * 500, "note": "y" * 500}]
    run = wb.evaluate(cases, lambda input: input + "\ud83d", evaluators)
    page = open_page(wb.save_page(run, tmp_path / "run.html"), dark=True, phone=True)
    expect(page.locator(".wb-output")).to_be_visible()
    expect(page.locator("body")).to_have_css("background-color", DARK_PAPER)
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_a_search_reads_fields_and_a_blank_value_can_be_chosen(notebook, open_page, tmp_path):
    districts = ["Gaya", "GAYA ", "", None, "Patna"]
    cases = [
        {"id": n, "input": "Hi", "output": "Hi", "district": d} for n, d in enumerate(districts)
    ]
    run = wb.evaluate(cases, None, name="districts")
    assert [*wb.widgets.results(run, field="district", value="").outputs["case_id"]] == ["2", "3"]
    saved = open_page(wb.save_page(run, tmp_path / "page.html"))
    for page in saved, notebook('wb.widgets.results("districts")'):
        lines, search = page.locator(".wb-line"), page.locator(".wb-search")
        search.fill("patna")
        expect(lines).to_have_text([re.compile("4$")])
        search.fill("")
        page.get_by_label("Field", exact=True).select_option("district")
        for value, ids in ("(blank)", "23"), ("Gaya", "01"):
            page.get_by_label("Value", exact=True).select_option(value)
            expect(lines).to_have_text([re.compile(f"{id}$") for id in ids])


def compared_over_repeats():
    """Case a is no longer safe on one repeat, and is polite on another. All grow longer."""
    replies = iter(["unsafe reply here", "a reply, please", "a safe reply"])

    def after(input):
        return next(replies) if input == "a" else "a longer reply"

    evaluators = {
        "words": lambda output: len(output.split()),
        "safe": lambda output: "unsafe" not in output,
        "polite": lambda output: "please" in output,
    }
    cases = [{"id": id, "input": id, "first": id == "a"} for id in "abcd"]
    agents = {"before": lambda input: "a reply", "after": after}
    return wb.compare(wb.evaluate(cases, agents, evaluators, repeats=3, name="repeated"))


def test_a_saved_comparison_says_all_that_the_printed_one_does(open_page, tmp_path):
    cases = [{"id": str(n), "input": str(n)} for n in range(40)]
    agents = {"before": lambda input: "no", "after": lambda input: "yes"}

    def mends(first):
        return lambda input, output: output == "yes" and first <= int(input) < first + 6

    compared = wb.compare(wb.evaluate(cases, agents, {f"rule{n}": mends(6 * n) for n in range(4)}))
    assert "among several evaluators it may be luck" in repr(compared)
    page = open_page(wb.save_page(compared, tmp_path / "page.html"))
    for line in repr(compared).splitlines()[1:]:
        expect(page.get_by_text(line)).to_be_visible()


def test_a_comparisons_badges_fit_the_pair_that_is_shown(notebook, open_page, tmp_path):
    saved = open_page(wb.save_page(compared_over_repeats(), tmp_path / "page.html"))
    panel = notebook('wb.widgets.results(wb.compare(wb.load_run("repeated")))')
    for page in saved, panel:
        chips = ["All changed 4", "Worse 1", "Better 1", "A number moved 4"]
        expect(page.locator(".wb-chips button")).to_have_text(chips)
        row = page.get_by_role("region", name="The open row")
        expect(row).to_contain_text("▼ Worse: safe 100% → 67% of repeats")
        expect(row.locator(".wb-output").last).to_contain_text("unsafe reply here")
        expect(row).not_to_contain_text("▲ Better")
        expect(row).to_contain_text("In other repeats, better: polite 0% → 33% of repeats")
        page.get_by_label("Evaluator", exact=True).select_option("polite")
        expect(page.locator(".wb-line")).to_have_count(1)
    expect(row).to_contain_text("▲ Better: polite")
    expect(row.locator(".wb-output").last).to_contain_text("a reply, please")

    expect(saved.locator(".wb-chart")).to_contain_text("before → after")
    saved.get_by_label("Evaluator", exact=True).select_option("")
    expect(saved.locator(".wb-line")).to_have_count(4)
    saved.locator(".wb-search").fill("longer")
    expect(saved.locator(".wb-line")).to_have_count(3)
    assert saved.requested == [saved.url]
