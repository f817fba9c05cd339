"""What a rater meets behind a link or in a packet, mostly on a phone."""

import json
import re
import socket
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing

import pytest
from browser import run_cell
from judged_runs import judged, label
from labelled_runs import POLITE, history, judge_that, recorded, sample
from playwright.sync_api import expect
from test_align import scripted
from test_label_panel import PANEL, expect_tally, hand_back, press, tap

import workbench as wb
from workbench.annotation.blind_wording import EXAMPLES_HEADING
from workbench.views.bundle import ASSETS


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def served(task, port=0):
            stack.callback((links := task.serve(port=port)).stop)
            return links

        yield served


@pytest.fixture
def link_to(serve, open_page):
    """Opens a rater's link to a run, and waits for the first item."""

    def opened(run, phone=True, rater="asha"):
        page = open_page(serve(wb.task(run, None, [rater]))[rater], phone=phone)
        page.wait_for_selector(".wb-item")
        return page

    return opened


def on_screen(page):
    return page.locator(".wb-item").get_attribute("data-item")


def expect_item(page, item):
    expect(page.locator(".wb-item")).to_have_attribute("data-item", item)


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def replied(output):
    return wb.evaluate([{"input": "Is **this** the dose?", "output": output}], None, [POLITE])


def test_markdown_is_formatted_and_the_exact_reply_is_a_tap_away(link_to):
    inert = "<img src=x.png> ![a](x.png) [more](x.html) &amp;"
    said = (
        f"## Doses\nTake **two** a day, as in `chart_2`.\n{inert}\n\n"
        "3. सुबह\n7. शाम\n   - after food\n\n"
        f"| Age | Dose | {'Long' * 20} |\n|---|---|---|\n| 5 | 1 | no |\n\n```text\n**kept**\n```"
    )
    page = link_to(replied(said))
    reply, exact = page.locator(".wb-formatted"), page.locator(".wb-output details .wb-text")
    expect(reply.locator("strong")).to_have_text("two")
    expect(reply.locator("td")).to_have_text(["5", "1", "no"])
    assert reply.locator("ol > li").evaluate_all("all => all.map((li) => li.value)") == [3, 7]
    expect(reply).to_contain_text(inert)
    expect(page.locator(".wb-item :is(img, a)")).to_have_count(0)
    expect(page.locator("[data-role=user]")).to_contain_text("Is **this** the dose?")
    assert fits_the_screen(page)
    page.get_by_text("Exactly as written").click()
    expect(exact).to_be_visible()
    assert exact.text_content() == said


@pytest.mark.parametrize(
    "said", ["No marks.\n\nNone.", "2*3*4 is **24**", "| a |\n|---|\n| 1 | a cell too many |"]
)
def test_a_reply_that_formatting_would_not_help_or_would_change_is_as_written(link_to, said):
    page = link_to(replied(said))
    expect(page.locator(".wb-formatted")).to_have_count(0)
    assert page.locator(".wb-output .wb-text").text_content() == said


def test_clips_come_one_by_one_small_and_once(serve, open_page):
    pytest.importorskip("av")
    import numpy as np

    def voice(text):
        return np.random.default_rng(int(text)).uniform(-0.3, 0.3, 8 * 44_100), 44_100

    run = wb.speech.compare_tts([*map(str, range(5))], voice, [POLITE], recogniser=None)
    page = open_page("about:blank", phone=True)
    network, urls, sizes = page.context.new_cdp_session(page), {}, Counter()
    network.on(
        "Network.requestWillBeSent", lambda e: urls.update({e["requestId"]: e["request"]["url"]})
    )
    network.on(
        "Network.loadingFinished", lambda e: sizes.update({e["requestId"]: e["encodedDataLength"]})
    )
    network.send("Network.enable")
    page.goto(link := serve(wb.task(run, None, ["asha"]))["asha"])
    for done in range(5):
        expect(page.locator(".wb-tally")).to_have_text(f"{done} of 5 done")
        page.wait_for_function("() => Math.round(document.querySelector('audio')?.duration) === 8")
        if done == 4:
            page.reload()
            page.wait_for_function("() => document.querySelector('audio')?.duration > 0")
        tap(page, "Pass", "Save and next")
    expect(page.locator(".wb-ending")).to_contain_text("All done")

    large = [(url, sizes[id]) for id, url in urls.items() if link in url and sizes[id] > 3000]
    (first, page_size), *clips = large
    assert first == link and page_size < 40_000
    assert len(clips) == len({url for url, _ in clips}) == 5
    assert all("file=" in url and size < 110_000 for url, size in clips)  # Each WAV is 706 kB.


def test_a_request_that_stalls_is_aborted_before_it_is_made_again(serve, open_page):
    page, held = open_page("about:blank", phone=True), []
    page.clock.install()
    page.route(re.compile("sync$"), lambda route: held.append(route), times=1)
    with page.expect_request(re.compile("sync$")):
        page.goto(serve(wb.task(recorded(2), None, ["asha"]))["asha"])
    page.clock.run_for(20_000)
    assert sum(url.endswith("sync") for url in page.requested) == 1
    with page.expect_event("requestfailed", lambda request: request.url.endswith("sync")):
        page.clock.run_for(15_000)
    expect(page.locator(".wb-item")).to_be_visible()


def test_long_cards_come_a_few_at_a_time_and_once(serve, open_page):
    cases = [{"input": str(n), "output": "word " * 4000} for n in range(6)]
    page, replies = open_page("about:blank"), []
    page.on("response", lambda reply: reply.request.method == "POST" and replies.append(reply))
    page.goto(serve(wb.task(wb.evaluate(cases, None, [POLITE]), None, ["asha"]))["asha"])
    for done in range(6):
        page.wait_for_selector(".wb-item")
        press(page, "p", "Enter")
        expect_tally(page, f"{done + 1} of 6 done", "✓ Saved")
    sent = [len(reply.json()["cards"]) for reply in replies]
    assert max(sent) == 2 and sum(sent) == 6


def test_running_the_cells_again_keeps_the_task_the_links_and_the_labels(
    serve, open_page, monkeypatch
):
    def cells(raters):
        task = wb.task(recorded(4), None, raters, name="pilot")
        return task, serve(task, port=None)

    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr("workbench.annotation.server.DEFAULT_PORT", taken.getsockname()[1])
        _, links = cells(["asha"])
        page = open_page(first := links["asha"], phone=True)
        tap(page, "Pass", "Save and next")
        expect_tally(page, "1 of 4 done", "✓ Saved")
        links.stop()
        task, links = cells(["ravi", "asha"])
    assert links["asha"] == first and len(wb.list_tasks()) == 1
    page.goto(first + "/")
    expect_tally(page, "1 of 4 done", "✓ Saved")
    expect(open_page(links["ravi"]).locator(".wb-tally")).to_have_text("0 of 4 done")
    task.revoke("asha")
    page.reload()
    expect(page.locator("h1")).to_have_text("This link does not work any more.")


def test_the_command_keeps_its_links_though_the_default_port_is_taken(open_page):
    wb.task(recorded(2), None, ["asha"])
    page, links = open_page("about:blank", phone=True), []
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = (
            "from workbench import cli; from workbench.annotation import server;"
            f"server.DEFAULT_PORT = {taken.getsockname()[1]}; cli.main(['serve'])"
        )
        for done in 1, 2:
            with subprocess.Popen(
                [sys.executable, "-c", command], stdout=subprocess.PIPE
            ) as served:
                try:
                    links.append(served.stdout.readline().split()[1].decode())
                    assert links[-1] == links[0]
                    page.goto(links[0])
                    tap(page, "Pass", "Save and next")
                    expect_tally(page, f"{done} of 2 done", "✓ Saved")
                finally:
                    served.terminate()


def test_serving_one_task_serves_no_other(serve, open_page):
    run = recorded(2)
    pilot, other = (serve(wb.task(run, None, ["asha"], name=name)) for name in ("pilot", "other"))
    page = open_page(link := other["asha"])
    expect(page.locator(".wb-item")).to_be_visible()
    other.stop()
    page.goto(pilot.server.url + link.removeprefix(other.server.url))
    expect(page.locator("h1")).to_have_text("This link does not work any more.")


def test_a_revoked_tab_stops_and_saves_what_it_had_not_sent(link_to, tmp_path):
    page = link_to(run := recorded(5))
    wb.load_task().revoke("asha")
    page.context.set_offline(True)
    tap(page, "Fail", "Save and next")
    page.context.set_offline(False)
    expect(page.locator(".wb-ending")).to_contain_text("1 answer was not sent.")
    expect(page.locator(".wb-item, .wb-notice")).to_have_count(0)
    press(page, "u", "p", "Enter")
    assert wb.add_labels(hand_back(page, tmp_path, "Save the file")) == 1
    page.reload()
    assert "Raters: asha" in repr(wb.add_labels(hand_back(page, tmp_path, "Save the file")))
    assert [label.label for label in history(run)] == [False]


def test_a_blind_rater_is_sent_nobodys_label_whatever_the_prompt_holds(
    serve, open_page, notebook, server, model, tmp_path
):
    judge = judge_that(lambda n: True, server, model)
    wb.labelling(run := recorded(1, [judge]), "ravi").label(False, "SECRET")
    examples = EXAMPLES_HEADING + '- Asked: "प्रश्न 0" Reply: "उत्तर 0" People said fail: "SECRET"'
    run = run.rescore([judge.edit("Ravi's SECRET is that it fails." + examples)], name="first")
    with pytest.warns(UserWarning, match="blind raters read"):
        task = wb.task(run, None, ["asha"])
    panel = notebook(PANEL)
    for page in open_page(serve(task)["asha"]), open_page(task.packets(tmp_path)["asha"]), panel:
        expect(page.locator(".wb-rubric")).to_have_text("The reply is polite.")
        assert "SECRET" not in page.content()
    expect(panel.locator(".wb-frame")).to_contain_text('ask wb.Question("polite", "...")')


def test_a_link_shows_none_of_the_examples_that_align_chose(link_to, server, model):
    run, judge = judged(server, model)
    label(run, range(60))
    # The judge is right only once it has examples.
    reply = scripted("Be fair.")
    server.script = lambda asked: reply(
        json.loads(json.dumps(asked).replace("multiples of 1", "multiples of 2"))
        if "How people judged" in str(asked)
        else asked
    )
    aligned = wb.align(judge, run, progress=False).judge
    assert "People said" in aligned.prompt
    page = link_to(run.rescore([aligned], progress=False), rater="ravi")
    expect(page.locator(".wb-rubric")).to_have_text(judge.prompt)
    assert not re.search(r"label-\d+-end", page.content())


def test_an_older_answer_in_a_packet_never_overrules_a_link(link_to, open_page, tmp_path):
    link = link_to(run := recorded(1))
    packet = open_page(wb.load_task().packets(tmp_path)["asha"], phone=True)
    expect(packet.get_by_role("button", name="Hand back")).to_be_disabled()
    tap(packet, "Pass", "Save and next")
    tap(link, "Fail", "Save and next")
    expect_tally(link, "1 of 1 done", "✓ Saved")
    added = wb.add_labels(hand_back(packet, tmp_path))
    assert added == 0 and "pass in the file, but fail stands" in repr(added)
    assert [*sample(run).values()] == [False] and len(history(run)) == 2


def test_packets_files_are_added_together_and_a_withdrawal_is_no_label(open_page, tmp_path):
    packets = wb.task(run := recorded(3), None, ["asha", "ravi"]).packets(tmp_path)
    (back := tmp_path / "back").mkdir()
    asha, ravi = (open_page(path, phone=True) for path in packets.values())
    tap(asha, "Pass", "Save and next", "Fail", "Save and next", "Undo")
    tap(ravi, "Fail", "Save and next")
    files = [hand_back(page, back) for page in (asha, ravi)]
    added = wb.add_labels(back)
    assert added == 2 and "Taken back: 1." in repr(added)
    assert wb.add_labels(files) == 0
    assert {rater: label for (*_, rater), label in sample(run).items()} == {
        "asha": True,
        "ravi": False,
    }


def test_a_double_tap_is_one_action(open_page, tmp_path):
    page = open_page(wb.task(recorded(9), None, ["asha"]).packets(tmp_path)["asha"], phone=True)
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    tap(page, "Pass")
    for name in "Save and next", "Skip", "Undo", "Skip":
        box = page.get_by_role("button", name=name).bounding_box()
        for pause in 150, 1000:
            page.touchscreen.tap(box["x"] + 9, box["y"] + 9)
            page.clock.run_for(pause)
        expect(page.locator(".wb-missing")).to_have_count(0)
    actions = json.loads(hand_back(page, tmp_path).read_text())["actions"]
    assert [action["kind"] for action in actions] == ["label", "skip", "undo", "skip"]


@pytest.mark.parametrize(
    ("ratings", "typed", "stored"),
    [
        (range(11), "10p", [10, True]),
        (range(1, 11), "10p", [10, True]),
        (range(1, 11), "1f", [1, False]),
        (range(1, 11), "0p", [10, True]),
        (range(0, 101, 25), "100p", [100, True]),
        (range(-2, 3), "-2p", [-2, True]),
    ],
)
def test_a_number_is_stored_as_it_was_typed(ratings, typed, stored, link_to):
    rated = wb.Question("rated", "How good?", scale=dict.fromkeys(ratings, ""))
    page = link_to(run := recorded(1, [rated, POLITE]), phone=False)
    press(page, *typed, "Enter")
    expect_tally(page, "1 of 1 done", "✓ Saved")
    assert [label.label for label in history(run)] == stored


def test_an_image_enlarges_and_a_long_name_wraps_at_320_px(link_to, tmp_path):
    from PIL import Image

    Image.new("RGB", (640, 480)).save(example := tmp_path / "example.png")
    scale = {1: "bad", 2: "good"}
    long = wb.Question("is_long_" * 12, "Good?", scale=scale, scale_images={2: example})
    page = link_to(wb.evaluate([{"input": "a"}], lambda input: Image.new("RGB", (1280, 960)), long))
    page.set_viewport_size({"width": 320, "height": 640})
    for picture in map(page.get_by_alt_text, ["The image", "An example of 2"]):
        assert picture.bounding_box()["width"] < 320
        picture.tap()
        assert picture.bounding_box()["width"] > 640 and fits_the_screen(page)


def test_a_long_conversation_opens_on_the_users_request(link_to):
    turns = [{"role": "user", "content": "Cancel my order"}]
    for n in range(10):
        call = {"id": str(n), "type": "function", "function": {"name": "find", "arguments": "{}"}}
        turns += [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": str(n), "content": '{"raw": "json"}'},
        ]
    page = link_to(wb.evaluate([{"history": turns, "output": "It is cancelled"}], None, [POLITE]))
    expect(page.get_by_text("Cancel my order")).to_be_in_viewport()
    expect(page.get_by_text("It is cancelled")).to_be_in_viewport()
    expect(page.get_by_text('"raw"').last).to_be_hidden()
    page.get_by_text("Show 20 tool steps").tap()
    expect(page.get_by_text('"raw"').last).to_be_visible()


def test_a_busy_database_is_called_busy(link_to, workspace):
    page = link_to(recorded(2))
    with closing(sqlite3.connect(workspace / "workspace.sqlite")) as db:
        db.execute("BEGIN IMMEDIATE")
        tap(page, "Pass", "Save and next")
        expect(page.locator(".wb-messages")).to_contain_text("holds this work is busy")
    expect_tally(page, "1 of 2 done", "✓ Saved")
    expect(page.locator(".wb-notice")).to_have_count(0)


def test_a_deck_that_is_not_drawn_yet_says_so_and_holds_up_nothing(serve, open_page):
    from decks import bullets

    deck = bullets(("Tanks", "Keep a lid on"))
    run = wb.evaluate([{"input": "Rain"}], lambda input: deck, [POLITE])
    page = open_page("about:blank", phone=True)
    page.route(re.compile("file="), lambda route: route.abort())
    page.goto(serve(wb.task(run, None, ["asha"]))["asha"])
    expect(page.locator(".wb-gallery")).to_have_text("Drawing the slides…")
    tap(page, "Skip")
    expect(page.locator(".wb-ending")).to_contain_text("You skipped 1 item.")


def test_a_reload_keeps_the_typed_reason_and_undo(link_to):
    page = link_to(run := recorded(3))
    reason = page.get_by_label("Reason for polite")
    reason.fill("first")
    tap(page, "Pass", "Save and next", "Fail")
    reason.fill("second")
    expect_tally(page, "1 of 3 done", "✓ Saved")
    page.reload()
    expect(reason).to_have_value("second")
    expect(page.get_by_role("button", name="Fail")).to_have_attribute("aria-pressed", "true")
    tap(page, "Undo")
    expect(reason).to_have_value("first")
    expect(page.locator(".wb-status")).to_be_hidden()
    assert sample(run) == {}


def test_a_second_tab_moves_on_and_never_replaces_in_silence(link_to):
    one = link_to(run := recorded(3))
    (two := one.context.new_page()).goto(one.url)
    expect_item(two, on_screen(one))
    tap(one, "Pass", "Save and next")
    expect_item(two, on_screen(one))
    expect(two.locator(".wb-messages")).to_contain_text("dealt with in another tab")

    tap(two, "Fail")
    tap(one, "Pass", "Save and next")
    expect(two.locator(".wb-tally")).to_have_text("2 of 3 done")
    tap(two, "Save and next")
    expect(two.locator(".wb-messages")).to_contain_text("replaces the old one")
    assert [label.label for label in history(run)] == [True, True, False]


def test_a_second_panel_moves_on(notebook):
    recorded(3)
    page = notebook(PANEL, PANEL)
    items = page.locator(".wb-item")
    expect(items).to_have_count(2)
    page.locator(".wb-labelling").first.focus()
    press(page, "p", "Enter")
    expect(page.locator(".wb-status").first).to_have_text("✓ Saved")
    page.locator(".wb-labelling").last.focus()
    expect(items.last).to_have_attribute("data-item", items.first.get_attribute("data-item"))
    run_cell(page, "wb.labelling('first', 'asha').label(True)")
    expect(page.locator(".wb-tally")).to_have_text(["2 of 3 done"] * 2)


def test_skipped_items_come_back_offline(link_to):
    page = link_to(recorded(2))
    skipped = on_screen(page)
    tap(page, "Skip", "Pass", "Save and next")
    expect_tally(page, "1 of 2 done", "✓ Saved")
    page.context.set_offline(True)
    tap(page, "Show the skipped items")
    expect_item(page, skipped)
    tap(page, "Pass", "Save and next")
    expect(page.locator(".wb-messages")).to_contain_text("There is no connection.")


def test_a_page_is_in_hindi_by_a_button_or_by_the_phones_language(link_to, open_page, tmp_path):
    page = link_to(run := recorded(2))
    tap(page, "Fail", "हिन्दी")
    page.set_viewport_size({"width": 320, "height": 640})
    assert fits_the_screen(page)
    tap(page, "सेव करें")
    expect_tally(page, "2 में से 1 पूरे", "✓ सेव हो गया")
    assert [*sample(run).values()] == [False]
    page.reload()
    expect(page.locator(".wb-item")).to_contain_text("इस जवाब को जाँचें")
    english = re.findall("[A-Za-z]+", page.locator("body").inner_text())
    assert {*english} == {"polite", "asha", "English", "The", "reply", "is"}

    packet = open_page(wb.load_task().packets(tmp_path)["asha"])
    packet.add_init_script("Object.defineProperty(navigator, 'languages', { value: ['hi-IN'] })")
    packet.reload()
    expect(packet.locator(".wb-hand-back")).to_have_text("जमा करें")


def test_every_language_has_every_string_with_the_same_blanks():
    def blanks(path):
        lines = re.findall(r'^  (\w+): "(.*)",$', path.read_text(encoding="utf-8"), re.M)
        return {key: sorted(re.findall(r"\{\w+\}", words)) for key, words in lines}

    english, *others = map(blanks, sorted(ASSETS.glob("strings_*.js")))
    assert others and all(each == english for each in others)
    scripts = "".join(path.read_text(encoding="utf-8") for path in ASSETS.glob("*.js"))
    assert {*re.findall(r'\bt\("(\w+)"', scripts)} <= {*english}
