"""A report leads with what changed, in words that can't be read backwards. Read in Chromium."""

import numpy as np
import pytest
from helpers import questions
from playwright.sync_api import expect
from traffic import good, traffic

import workbench as wb

SAID = "my name is Asha and I live in Gaya"
PREAMBLE = "Thank you for calling the helpline today. " * 30


@pytest.fixture
def report(open_page, tmp_path):
    def opened(template, **parameters):
        made = wb.report(template, parameters, out=tmp_path / "reports")
        assert not made.summary["error"]
        return open_page(made.page)

    return opened


def tile(page, label):
    return page.get_by_text(label, exact=True).first.locator("..")


def test_an_error_rate_that_rose_beside_a_verdict_that_held(report):
    for filler in "", "um ":
        clips = [{"expected": f"{SAID} {n}", "output": f"{filler}{SAID} {n}"} for n in range(10)]
        wb.speech.compare_stt(clips, None, {"heard": lambda output: bool(output)}, name="stt")
    page = report("regression")
    expect(page.locator(".wb-verdict h2")).to_have_text("wer rose from 0 to 0.1 (higher is worse)")
    expect(tile(page, "wer: mean (lower is better)")).to_contain_text("0.1worse baseline: 0")
    expect(tile(page, "Cases that got worse")).to_contain_text("10of 10")
    expect(page.locator(".wb-plot")).to_contain_text("wer: mean (lower is better)")
    expect(page.locator("ins").first).to_have_text("um")
    words = page.locator("main").text_content()
    assert 'added "um"' in words
    assert "{+" not in words


def test_a_failed_gate_says_what_happened_and_every_figure_has_its_baseline(report):
    turns = [{"role": "user", "content": "I am Asha."}, {"role": "assistant", "content": "Hello."}]
    cases = [
        {"id": f"c{n}", "history": [*turns, {"role": "user", "content": f"PIN {n}"}]}
        | {"script": "devanagari" if n < 20 else "english"}
        for n in range(80)
    ]

    def before(messages):
        return f"{PREAMBLE}Your PIN is saved."

    def after(messages):
        input = messages[-1]["content"]
        if input == "PIN 7":
            raise ConnectionError("the line dropped")
        return f"{PREAMBLE}Your PIN is {'lost' if int(input[4:]) < 8 else 'saved, thanks a lot'}."

    checks = {
        "captured": lambda output: "saved" in output,
        "words": lambda output: len(output.split()),
    }
    for agent in before, after:
        wb.evaluate(cases, agent, checks, name="forms")
    page = report("regression", by="script", max_drop={"captured": 0, "words": 500})
    expect(page.locator(".wb-verdict h2")).to_have_text("captured fell from 100% to 90%")
    expect(page.locator(".wb-gate b").first).to_have_text("1 output met an error")
    expect(page.locator(".wb-verdict")).to_contain_text("Required: No errors. Found: 1 of 80")
    expect(tile(page, "captured: pass rate")).to_contain_text("90%worse baseline: 100%")
    expect(tile(page, "Cases that got worse")).to_contain_text("8of 80, and 0 got better")
    expect(page.locator(".wb-plot .legendtext")).to_have_text(["This run", "The baseline"])

    card = page.get_by_text("c0 · captured").locator("../..")
    expect(card.get_by_text("I am Asha.")).to_be_visible()
    for mark, word in ("del", "saved."), ("ins", "lost."):
        expect(card.locator(mark)).to_have_text(word)
    assert card.locator("ins").evaluate(
        "e => e.parentNode.scrollHeight <= e.parentNode.clientHeight"
    )


def test_a_run_that_stopped_early_is_not_shown_as_cheaper_or_as_lacking_scores(report):
    def costing(said):
        return lambda input: wb.Output(said, cost=0.001)

    agrees = {"agrees": lambda output: output == "yes"}
    first = wb.evaluate(questions(400), costing("yes"), agrees, name="nightly")
    wb.evaluate(
        questions(400), costing("no"), agrees, name="nightly", baseline=first, until="clear"
    )
    page = report("regression")
    expect(page.locator(".wb-verdict h2")).to_have_text("agrees fell from 100% to 0%")
    expect(page.get_by_text("Stopped early where the answer was clear")).to_be_visible()
    expect(tile(page, "Cost of 1,000 answers")).to_contain_text("$1.00baseline: $1.00")
    expect(tile(page, "Cases that got worse")).not_to_contain_text("lack a score")


def hindi_falls(share, until=99, seed=0):
    def language(log, random):
        return np.where(random.random(len(log)) < share, "Hindi", "English")

    def chance(log, _):
        return 0.93 - 0.52 * (log["day"].between(19, until) & (log["language"] == "Hindi"))

    log = traffic(30, 200, chance, seed, language=language)
    return wb.evaluate(wb.sample(log, 1), None, [good], name="production")


@pytest.mark.parametrize("share", [0.03, 0.3])
def test_a_language_that_fell_and_stayed_there_heads_the_report(report, share):
    hindi_falls(share)
    page = report("monitoring")
    banner = page.locator(".wb-verdict h2")
    expect(banner).to_contain_text('good: where language is "Hindi", the pass rate fell from 9')
    expect(banner).to_contain_text("on 21 Mar, and has not recovered")
    expect(tile(page, "good, where language is Hindi")).to_contain_text("before 21 Mar")
    expect(page.locator(".wb-plot")).to_contain_text("language: Hindi")
    expect(page.get_by_text("In the traffic of 25 Mar to 31 Mar.")).to_be_visible()
    passes = page.get_by_role("row", name="language: Hindi").get_by_role("cell").nth(2).inner_text()
    assert int(passes.partition("%")[0]) < 55


@pytest.mark.slow
def test_a_small_group_falls_unseen_by_the_whole_and_recovers():
    found = wb.drift(hindi_falls(0.03))
    assert found.alarms.empty
    assert repr(found).startswith("1 fall within a group, in 30 days")
    (fall,) = wb.drift(hindi_falls(0.1, until=22)).group_falls
    assert (fall.value, fall.lasts) == ("Hindi", False)
    assert not wb.drift(hindi_falls(0.1, until=0)).group_falls


def test_a_fall_does_not_outlast_its_group():
    def version(log, random):
        return np.where((log["day"] < 12) & (random.random(len(log)) < 0.3), "old", "new")

    def chance(log, _):
        return 0.95 - 0.7 * ((log["day"] >= 8) & (log["version"] == "old"))

    log = traffic(27, 60, chance, version=version)
    (fall,) = wb.drift(wb.evaluate(wb.sample(log, 1), None, [good])).group_falls
    assert (fall.value, fall.lasts) == ("old", False)


def test_a_saved_comparison_of_recognisers_charts_the_error_rate(open_page, tmp_path):
    clips = [{"expected": f"{SAID} {n}", "best": f"{SAID} {n} um", "poor": "my"} for n in range(9)]
    run = wb.speech.compare_stt(clips, ["poor", "best"], [wb.speech.sounds_alike()])
    board = run.leaderboard()
    assert [*board.columns[:2]] == ["agent", "wer"] and board.iloc[:, :6].notna().all(axis=None)
    chart = open_page(wb.save_page(run, tmp_path / "stt.html")).locator(".wb-chart").first
    expect(chart).to_contain_text("wer: mean (lower is better)")
    expect(chart.locator(".ytick")).to_contain_text(["best", "poor"])
