"""Images and decks as outputs: checks, judges that see, and rendering."""

import base64
import io
import json
import os
import threading
import time
import zipfile
from pathlib import Path

import pytest
from aiohttp import web
from decks import LONG, OFFICE, bullets, by_libreoffice, needs_office, picture, png, text
from mock_openai import serving
from PIL import Image
from pptx.util import Pt

import workbench as wb
from workbench.media import decks, libreoffice

TITLE = text("Saving rain", y=30, width=640, height=60, size=32)
GOOD = TITLE + text("Lead it from the roof to a tank © 2026 → #1") + picture()
HINDI = "छत का पानी टंकी में जमा कीजिए। "
SECOND_SLIDES = {
    "good": GOOD,
    "hindi": TITLE + text(HINDI * 4) + picture(),
    "caption": TITLE + picture() + text("A tank", 420, 200, 200, 40),
    "emoji": TITLE + text("Rain is free 🌧️ 👩🏽‍🌾"),
    "wordy": TITLE + text(LONG * 4, width=640),
    "wordy_chinese": TITLE + text("收集雨水。" * 16, width=640),
    "cluttered": TITLE + "".join(text("Tank", 20 + 75 * n, width=70) for n in range(9)),
    "tiny": TITLE + text("Terms apply", size=9),
    "spilling": TITLE + text(LONG * 2, height=50),
    "spilling_hindi": TITLE + text(HINDI * 4, height=40),
    "off_the_edge": TITLE + text(LONG, x=560),
    "colliding": TITLE + text("Lead it to a tank", y=40),
    "covered": TITLE + text(LONG, width=640) + picture(),
    "straddling": TITLE + picture() + text(LONG, width=640),
}
FAULTS = {
    ("emoji", "no_emoji"): "has 🌧️ 👩🏽‍🌾",
    ("wordy", "word_limit"): "has 74 words, over 60",
    ("wordy_chinese", "word_limit"): "has 66 words, over 60",
    ("cluttered", "no_clutter"): "has 10 texts and images",
    ("tiny", "font_size"): '"Terms apply" is 9 pt, under 14',
    ("spilling", "no_overflow"): "pt out of its box",
    ("spilling_hindi", "no_overflow"): "pt out of its box",
    ("off_the_edge", "no_overflow"): "runs off the slide",
    ("colliding", "no_overlap"): '"Lead it to a tank" overlaps "Saving rain"',
    ("covered", "no_overlap"): "an image covers",
    ("covered", "readable"): "cannot be seen",
    ("straddling", "no_overlap"): "crosses the edge of an image",
}
ONE = [{"input": "Rain"}]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    if not OFFICE:
        pytest.skip("LibreOffice Impress is not installed")
    slides = {name: [GOOD, second] for name, second in SECOND_SLIDES.items()}
    return by_libreoffice(tmp_path_factory.mktemp("decks"), slides | {"bare": [TITLE, TITLE]})


@pytest.fixture
def office(tmp_path, monkeypatch):
    """`office(script)` puts a shell script in LibreOffice's place."""

    def install(script):
        (program := tmp_path / "soffice").write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    return install


def images_in(body):
    urls = [p["image_url"]["url"] for p in body["messages"][-1]["content"] if "image_url" in p]
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


def sees(body):
    """A model that takes images."""
    asked = body["messages"][-1]["content"][0]["text"]
    if "Write down" in asked:
        return "purple elephant window banana"
    verdict = 5 if "the number that" in asked else "pass"
    return json.dumps({"reason": f"I saw {len(images_in(body))}.", "verdict": verdict})


def scores(deck, *evaluators):
    return wb.evaluate(ONE, lambda input: deck, list(evaluators)).scores.set_index("evaluator")


@pytest.mark.slow
def test_each_check_finds_its_own_fault_and_no_other(made):
    cases = [{"id": name, "input": name} for name in SECOND_SLIDES]
    run = wb.evaluate(cases, lambda input: made[input], wb.slides.all_checks())
    assert {*run.scores["status"]} == {"ok"}
    failed = {(r.case_id, r.evaluator): r for r in run.scores.itertuples() if not r.passed}
    assert failed.keys() == FAULTS.keys()
    for key, row in failed.items():
        assert row.reason.startswith("slide 2: ") and FAULTS[key] in row.reason
        assert row.value == 0.5


@pytest.mark.slow
def test_counting_slides_and_images(made):
    cases = [{"input": "good", "n": 2}, {"input": "tiny", "n": "3"}, {"input": "bare"}]
    checks = [
        wb.slides.slide_count("n"),
        wb.slides.slide_count(min=3, name="long"),
        wb.slides.with_images(0.6),
    ]
    found = wb.evaluate(cases, lambda input: made[input], checks).scores.groupby("evaluator")
    counted = found.get_group("slide_count")
    assert counted["status"].tolist() == ["ok", "ok", "n/a"]
    assert counted["reason"].tolist()[:2] == ["", "expected 3 slides, got 2"]
    assert not found.get_group("long")["passed"].any()
    assert found.get_group("with_images")["value"].tolist() == [1, 0.5, 0]


@needs_office
@pytest.mark.slow
def test_sizes_are_those_drawn_in_placeholders_tables_and_groups():
    deck = bullets(("Inherited", "First\nSecond"), ("Too long", LONG * 40), ("Hidden 🙂", "x"))
    deck.slides[2].element.set("show", "0")
    note = deck.slides[0].placeholders[1].text_frame.paragraphs[0].add_run()
    note.text, note.font.size = "2", Pt(16)
    note.font._element.set("baseline", "30000")
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    cell = shapes.add_table(1, 1, Pt(20), Pt(20), Pt(200), Pt(30)).table.cell(0, 0)
    cell.text = "Litres"
    link = cell.text_frame.paragraphs[0].runs[0]
    link.font.size, link.hyperlink.address = Pt(10), "mailto:nobody"
    group = shapes.add_group_shape()
    box = group.shapes.add_shape(1, 0, 0, Pt(100), Pt(40))
    box.text = "In a group"
    group.left, group.top, group.width, group.height = Pt(300), Pt(300), Pt(200), Pt(80)

    found = scores(deck, wb.slides.slide_count(3), *wb.slides.all_checks())
    assert found.loc[["slide_count", "no_emoji", "no_overlap"], "passed"].all()
    assert "slide 3" not in found.loc["no_overflow", "reason"]
    small, spilt = found.loc[["font_size", "no_overflow"], "reason"]
    assert "slide 2" in small + spilt  # Some versions of LibreOffice shrink it to fit.
    assert "slide 1" not in small + spilt
    assert small.endswith('slide 3: "Litres" is 10 pt, under 14')


@needs_office
@pytest.mark.slow
def test_text_in_a_box_that_does_not_wrap_starts_at_its_left():
    deck = bullets(("Rain", ""))
    for left, width, words in [
        (20, 20, "Lead it to a tank"),
        (200, 500, "Roof"),
        (430, 40, "Tank"),
    ]:
        deck.slides[0].shapes.add_textbox(Pt(left), Pt(300), Pt(width), Pt(30)).text = words
    assert scores(deck, wb.slides.no_overflow(), wb.slides.no_overlap())["passed"].all()


def test_the_same_presentation_is_the_same_item_later(monkeypatch):
    first = scores(bullets(("Rain", "")), wb.slides.no_emoji())
    monkeypatch.setattr(time, "localtime", lambda *_: time.gmtime(10**9))
    assert scores(bullets(("Rain", "")), wb.slides.no_emoji())["item"].equals(first["item"])


def test_a_function_asks_for_the_slides():
    def has_summary(output_slides):
        return output_slides[-1].title == "Summary" and "tank" in output_slides[-1].text

    assert scores(bullets(("Rain", ""), ("Summary", "Get a tank")), has_summary)["passed"].all()


@pytest.mark.slow
def test_judges_see_a_deck_that_is_rendered_once(made, server, model, office, tmp_path):
    office(f'echo >> {tmp_path}/starts; exec {OFFICE} "$@"')
    server.script = sees
    judges = [*wb.slides.all_judges(model, pass_at=3), wb.Judge("own", "Is calm.", model=model)]
    run = wb.evaluate(ONE, lambda input: made["tiny"], judges)
    reasons = run.scores.set_index("evaluator")["reason"]
    assert run.scores["passed"].all() and reasons.pop("image_quality") == "I saw 1."
    assert {*reasons} == {"I saw 2."}
    first = images_in(server.received[-1][1])[0]
    assert first.width == 1280 and first.getpixel((960, 380)) != (255, 255, 255)
    run.rescore(judges)
    wb.save_page(run, tmp_path / "run.html")
    assert len(server.received) == 1 + 6
    assert (tmp_path / "starts").read_text() == "\n" * 2  # A blank deck, and this one.
    assert all([*judge.scale] == [0, 1, 2, 3, 4, 5] for judge in judges[:5])


@pytest.mark.slow
def test_no_images_and_no_deck_are_the_worst(made, server, model):
    server.script = sees
    judge = wb.slides.image_quality(model)
    for version in (judge, judge.edit(judge.prompt + " Be strict.")):
        assert scores(made["bare"], version)["value"].tolist() == [0]
    found = scores("deck.pptx", judge, wb.slides.no_emoji())
    assert found["value"].tolist() == [0, 0] and "Return a Path" in found["reason"].iloc[0]
    assert server.received == []


@pytest.mark.slow
def test_nobody_is_asked_about_images_that_are_not_there(made, server, model):
    server.script = sees
    cases = [{"input": "good"}, {"input": "bare"}]
    run = wb.evaluate(cases, lambda input: made[input], [wb.slides.image_quality(model)])
    session = wb.labelling(run, "asha")
    assert session.item.case.input == "good"
    session.label(4)
    assert session.item is None


def test_a_judge_sees_an_image_upright_and_on_white(server, model, tmp_path):
    server.script = sees
    (turned := Image.Exif())[0x0112] = 6
    Image.new("RGBA", (3000, 1500)).save(tmp_path / "a.png", exif=turned)
    judge = wb.Judge("tank", "Shows a tank.", model=model)
    assert scores(tmp_path / "a.png", judge)["passed"].all()
    (seen,) = images_in(server.received[-1][1])
    assert seen.size == (640, 1280) and seen.getpixel((9, 9)) == (255, 255, 255)
    two = [Image.new("L", (8, 8)), tmp_path / "a.png"]
    assert scores(two, judge)["reason"].tolist() == ["I saw 2."]


@pytest.mark.parametrize("script", [None, lambda body: web.Response(status=400, text="Text only")])
def test_a_model_that_cannot_see_is_an_error(script, server, model):
    server.script = script
    found = scores(Image.new("L", (8, 8)), wb.Judge("tank", "Shows a tank.", model=model))
    assert found["status"].tolist() == ["error"] and "can't see" in found["reason"].iloc[0]


def test_a_file_that_no_judge_can_take_is_an_error(server, model, tmp_path):
    (file := tmp_path / "a.pdf").write_bytes(b"%PDF")
    found = scores(file, wb.Judge("tank", "Shows a tank.", model=model))
    assert found["status"].tolist() == ["error"] and "a .pdf file" in found["reason"].iloc[0]


def test_a_damaged_or_oversized_file_is_the_agents_failure(tmp_path):
    bullets(("Rain", "Tank")).save(tmp_path / "whole.pptx")
    whole = (tmp_path / "whole.pptx").read_bytes()
    files = {"empty.pptx": b"", "cut.PPTX": whole[:9000], "cut.png": png()[:99], "big.pptx": whole}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with zipfile.ZipFile(tmp_path / "big.pptx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding.xml", b" " * (decks.MAX_MARKUP_MB << 20))
    bullets().save(tmp_path / "none.pptx")
    cases = [{"input": name} for name in (*files, "none.pptx", "missing.pptx")]
    run = wb.evaluate(cases, lambda input: tmp_path / input, [wb.slides.no_emoji()])
    assert {*run.scores["status"]} == {"agent_error"} and run.summary()["rate"][0] == 0
    causes = "damaged", "damaged", "damaged", "over 50 MB", "0 slides", "can't be read"
    assert all(cause in error for cause, error in zip(causes, run.outputs["error"], strict=True))


def test_cases_that_write_one_path_at_once_stop_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.engine.capacity.LONGEST_FIRST_CALL_S", 0.01)
    together = threading.Barrier(2)

    def make(input, wait=together.wait):
        time.sleep(0.05)
        bullets((input, "")).save(tmp_path / "deck.pptx")
        wait()
        return tmp_path / "deck.pptx"

    def is_its_own(output_slides, input):
        return output_slides[0].title == input

    cases = [{"input": "a"}, {"input": "b"}]
    with pytest.raises(wb.RunStopped, match="a path of its own"):
        wb.evaluate(cases, make, [is_its_own])
    run = wb.evaluate(cases, lambda input: make(input, int), [is_its_own], concurrency=1)
    assert run.scores["passed"].all()


@pytest.mark.parametrize("impress_only", [False, True])
def test_missing_libreoffice_is_found_before_any_call(impress_only, model, office, monkeypatch):
    if impress_only:
        office("exit 0")
    else:
        monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    calls = []
    for evaluator in (wb.slides.layout(model), wb.slides.no_overflow()):
        with pytest.raises(wb.WorkbenchError, match=r"apt-get install .* libreoffice-impress"):
            wb.evaluate(ONE, lambda input: calls.append(input), [evaluator])
    assert calls == []


@pytest.mark.slow
def test_rendering_has_a_time_limit(server, model, office, monkeypatch, tmp_path):
    office(f"(sleep 1; touch {tmp_path}/survived) & wait")
    monkeypatch.setattr(libreoffice, "TIME_LIMIT_S", 0.2)
    found = scores(bullets(("Rain", "")), wb.Judge("calm", "Is calm.", model=model))
    assert found["status"].tolist() == ["error"] and "to render" in found["reason"].iloc[0]
    time.sleep(1.2)
    assert not (tmp_path / "survived").exists() and server.received == []


@needs_office
@pytest.mark.slow
def test_a_deck_that_runs_out_of_time_is_an_error_and_can_be_tried_again(
    office, monkeypatch, tmp_path
):
    office(f'[ -e {tmp_path}/stuck ] && exec sleep 600; exec "{OFFICE}" "$@"')
    deck, check = bullets(("Slow rain", "")), wb.slides.no_overflow()
    assert scores(bullets(("Rain", "")), check)["passed"].all()
    (tmp_path / "stuck").touch()
    with monkeypatch.context() as patch:
        patch.setattr(libreoffice, "TIME_LIMIT_S", 0.2)
        row = scores(deck, check).iloc[0]
    assert row["status"] == "error" and "over 0.2 s to render" in row["reason"]
    (tmp_path / "stuck").unlink()
    assert scores(deck, check)["passed"].all()


@needs_office
@pytest.mark.slow
def test_libreoffice_gets_no_link_macro_or_key(server, model, office, tmp_path, monkeypatch):
    office(f'cp *.pptx {tmp_path}/given.zip; env > {tmp_path}/env; exec {OFFICE} "$@"')
    monkeypatch.setenv("OPENAI_API_KEY", "sk-kept-from-libreoffice")
    server.script, fetched = sees, []

    async def serve(request):
        fetched.append(request.path)
        return web.Response(body=png(), content_type="image/png")

    (site := web.Application()).router.add_route("*", "/{name}", serve)
    (tmp_path / "own.png").write_bytes(png())
    with serving(site) as address:
        deck = bullets(("", ""), ("", ""), image=True)
        targets = f"{address}/a.png", (tmp_path / "own.png").as_uri()
        for slide, target in zip(deck.slides, targets, strict=True):
            (blip,) = slide.element.xpath(".//a:blip")
            ((name, _),) = blip.attrib.items()
            kind = slide.part.rels[blip.attrib.pop(name)].reltype
            blip.set(name.replace("embed", "link"), slide.part.relate_to(target, kind, True))
        deck.save(path := tmp_path / "linked.pptx")
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("ppt/vbaProject.bin", b"a macro")
        found = scores(path, wb.Judge("calm", "Is calm.", model=model), wb.slides.with_images())
    assert found["passed"].tolist() == [True, False] and fetched == []
    assert {each.getpixel((1000, 720)) for each in images_in(server.received[-1][1])} == {
        (255,) * 3
    }
    assert "ppt/vbaProject.bin" not in zipfile.ZipFile(tmp_path / "given.zip").namelist()
    assert "sk-kept" not in (tmp_path / "env").read_text()


@pytest.mark.parametrize(
    "make",
    [
        lambda: wb.slides.slide_count(),
        lambda: wb.slides.slide_count(min=5, max=2),
        lambda: wb.slides.with_images(50),
        lambda: wb.slides.font_size("12"),
        lambda: wb.slides.word_limit(0),
        lambda: wb.slides.read_deck(Path("nowhere.pptx")),
        lambda: wb.evaluate(ONE, str.upper, [wb.slides.no_emoji]),
        lambda: wb.evaluate([{"input": "a", "n": "few"}], str.upper, [wb.slides.slide_count("n")]),
    ],
)
def test_mistaken_settings_are_refused(make):
    with pytest.raises(wb.InputError):
        make()


@pytest.mark.local_model
def test_a_local_vision_model_sees_and_a_text_model_is_an_error():
    def judge(name):
        model = wb.model(f"local:HuggingFaceTB/{name}-Instruct", max_tokens=16)
        return wb.Judge(name, "The image is red.", model=model)

    found = scores(Image.new("RGB", (64, 64), "red"), judge("SmolVLM-256M"), judge("SmolLM2-135M"))
    assert found["status"].tolist() == ["ok", "error"] and "can't see" in found["reason"].iloc[1]
