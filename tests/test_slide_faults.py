"""Checks see every shape that is drawn; judges rate each slide; pairs may be decks or voices."""

import copy
import io
import json

import numpy as np
import pytest
from decks import bullets, needs_office, png
from helpers import verdict
from lxml import etree
from pptx import Presentation
from pptx.chart.data import CategoryChartData
from pptx.dml.color import RGBColor
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls
from pptx.util import Pt

import workbench as wb
from workbench.evaluators.attachments import TEST_WORDS

SENTENCE = "Clean the gutters before the rains come"


def text(shapes, words=SENTENCE, box=(60, 200, 500, 40), colour=None):
    shape = shapes.add_textbox(*map(Pt, box))
    shape.text_frame.word_wrap, shape.text_frame.text = True, words
    if colour:
        shape.text_frame.paragraphs[0].runs[0].font.color.rgb = RGBColor.from_string(colour)
    return shape


def chart(shapes, box=(40, 140, 600, 360), names=("May", "June"), size=18):
    data = CategoryChartData()
    data.categories = names
    data.add_series("litres", [3, 4])
    shapes.add_chart(51, *map(Pt, box), data).chart.font.size = Pt(size)


def picture(shapes, *box):
    shapes.add_picture(io.BytesIO(png()), *map(Pt, box))


def card(shapes):
    shapes.add_shape(1, *map(Pt, (40, 180, 600, 90)))


def squeezed(shapes):
    for paragraph in text(shapes, f"{SENTENCE}\nand then again after them").text_frame.paragraphs:
        paragraph.line_spacing = Pt(5)


def two_forms(shapes):
    space = "{http://schemas.openxmlformats.org/markup-compatibility/2006}"
    shape = text(shapes, "x = 1 🌧️", (60, 600, 300, 40))._element
    shape.addprevious(both := etree.Element(f"{space}AlternateContent"))
    etree.SubElement(both, f"{space}Choice", Requires="a14").append(shape)
    etree.SubElement(both, f"{space}Fallback").append(copy.deepcopy(shape))


SLIDES = {
    "": lambda s: (card(s), text(s, colour="FFFFFF"), chart(s, (40, 290, 600, 230))),
    "no_overlap: a shape covers; readable: cannot be seen": lambda s: (text(s), card(s)),
    "no_overlap: a table covers; readable: cannot be seen": lambda s: (
        text(s),
        s.add_table(2, 2, *map(Pt, (40, 180, 600, 90))),
    ),
    "no_overlap: lie on each other": squeezed,
    "no_overlap: across a chart": lambda s: (chart(s), text(s, box=(150, 230, 400, 30))),
    "no_overlap: covers most of an image": lambda s: [
        picture(s, n, 200, 200, 150) for n in (60, 80)
    ],
    "no_overflow: a chart or diagram runs off": lambda s: chart(s, (400, 140, 500, 300)),
    "no_overflow: an image runs off": lambda s: picture(s, 620, 200, 200, 150),
    "no_overflow: off the slide; no_emoji: 🌧": two_forms,
    "readable: contrast of 1.1": lambda s: text(s, colour="FFFF66"),
    "readable: lost in decoding": lambda s: text(s, "वर्षा".encode()[:-1].decode(errors="replace")),
    "font_size: 6 pt, under 9": lambda s: chart(s, size=6),
    "no_emoji: 🚀": lambda s: chart(s, names=("🚀", "b")),
}


@needs_office
@pytest.mark.slow
def test_each_fault_is_found_on_its_slide_and_on_no_other():
    deck = Presentation()
    for draw in SLIDES.values():
        shapes = deck.slides.add_slide(deck.slide_layouts[5]).shapes
        shapes.title.text = "Rainwater"
        draw(shapes)
    (path,) = wb.evaluate([{"input": "x"}], lambda input: deck).outputs["output_files"][0]
    assert len(wb.slides.read_deck(path)) == len(SLIDES)
    checks = [check for check in wb.slides.all_checks() if check.name != "with_images"]
    scores = wb.evaluate([{"input": "x"}], lambda input: deck, checks).scores.set_index("evaluator")
    expected = {check.name: {} for check in checks}
    for number, faults in enumerate(SLIDES, 1):
        for name, words in (each.split(": ") for each in faults.split("; ") if each):
            expected[name][f"slide {number}"] = words
    for name, wanted in expected.items():
        reason = scores.at[name, "reason"]
        found = dict(each.split(": ", 1) for each in reason.split("; ") if each)
        assert found.keys() == wanted.keys(), (name, reason)
        assert all(words in found[slide] for slide, words in wanted.items()), (name, reason)


def reason(deck, check):
    return wb.evaluate([{"input": "x"}], lambda input: deck, [check]).scores["reason"][0]


def test_emoji_are_found_in_bullets_and_on_the_master():
    deck = bullets(("One", "Filter it"))
    deck.slide_master.element.xpath(".//p:bodyStyle/a:lvl1pPr/a:buChar")[0].set("char", "✅")
    deck.slide_master.shapes._spTree.append(text(deck.slides[0].shapes, "Acme 🔥")._element)
    assert reason(deck, wb.slides.no_emoji()) == "slide 1: has 🔥 ✅"
    settings = deck.slides[0].placeholders[1].text_frame.paragraphs[0]._p.get_or_add_pPr()
    settings.append(parse_xml(f"<a:buNone {nsdecls('a')}/>"))
    assert reason(deck, wb.slides.no_emoji()) == "slide 1: has 🔥"


def test_a_blank_slide_fails_and_a_title_slide_does_not():
    deck = bullets(("One", "Filter it"), ("Two", ""), ("", " "))
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = "Thank you"
    assert reason(deck, wb.slides.no_blank()) == (
        "slide 2: has a title, and nothing in the place for its content; slide 3: is blank"
    )


def seeing(answer):
    """A model that passes the test picture, and then answers from a request's parts."""

    def reply(request):
        parts = request["messages"][-1]["content"]
        return " ".join(TEST_WORDS) if len(request["messages"]) == 1 else answer(parts)

    return reply


def media(parts):
    return [json.dumps(part) for part in parts if part["type"] != "text"]


@needs_office
@pytest.mark.slow
def test_a_judge_rates_each_slide_beside_its_scales_examples(server, model, tmp_path):
    (tmp_path / "best.png").write_bytes(png())

    def rate(parts):
        assert len(media(parts)) == 2 and "example of the rating 5" in parts[1]["text"]
        return verdict("1" if {"type": "text", "text": "Slide 2:"} in parts else "4")

    server.script = seeing(rate)
    images = {5: tmp_path / "best.png"}
    judge = wb.slides.layout(model, pass_at=3, each_slide=True, scale_images=images)
    deck = bullets(("One", "a"), ("Two", "b"), ("Three", "c"))
    run = wb.evaluate([{"input": "x"}], lambda input: deck, [judge])
    assert run.scores.loc[0, ["passed", "value"]].tolist() == [False, 3]
    assert wb.slides.by_slide(run)[["slide", "value"]].values.tolist() == [[1, 4], [2, 1], [3, 4]]

    (tmp_path / "best.png").unlink()
    judge.save(tmp_path / "layout.yaml")
    again = [wb.load_judge(each, model=model) for each in ("layout", tmp_path / "layout.yaml")]
    assert {each.version for each in again} == {judge.version}
    assert judge.version != wb.slides.layout(model, pass_at=3, each_slide=True).version


def test_an_example_must_be_an_image_of_a_rating():
    with pytest.raises(wb.InputError, match="ratings of its scale"):
        wb.Question("q", "Good?", scale={1: "no", 2: "yes"}, scale_images={3: "a.png"})
    with pytest.raises(wb.InputError, match="no image file"):
        wb.Question("q", "Good?", scale={1: "no", 2: "yes"}, scale_images={1: "a.png"})


def test_two_voices_are_compared_in_both_orders(server, model):
    def voice(seconds):
        return lambda text: (np.full(8000 * seconds, 0.1), 8000)

    def prefer_longer(parts):
        first, second = map(len, media(parts))
        return verdict("first" if first > second else "second")

    server.script = seeing(prefer_longer)
    voices = {"curt": voice(1), "calm": voice(2)}
    run = wb.speech.compare_tts(["Hi", "Bye", "Yes"], voices, recogniser=None)
    pairs = wb.pairwise(run, wb.speech.naturalness(model))
    assert wb.win_rates(pairs).loc[0, ["wins", "ties", "losses"]].tolist() == [3, 0, 0]


@needs_office
@pytest.mark.slow
def test_two_decks_are_compared_by_a_judge_and_by_people(server, model):
    def prefer_more_slides(parts):
        second = next(
            n for n, part in enumerate(parts) if "The second" in part.get("text", "")[:10]
        )
        return verdict("first" if len(media(parts[:second])) == 2 else "second")

    server.script = seeing(prefer_more_slides)
    makers = {
        "long": lambda input: bullets(("A", "a"), ("B", "b")),
        "short": lambda input: bullets(("A", "a")),
    }
    pairs = wb.pairwise(wb.evaluate([{"input": "x"}], makers), wb.slides.layout(model))
    session = wb.labelling(pairs, "asha")
    slides = [len(wb.slides.read_deck(file)) for file in session.item.output.files]
    session.label(3 if slides == [2, 1] else 1)
    assert wb.win_rates(pairs)[["kind", "win_rate"]].values.tolist() == [["llm", 0], ["human", 1]]
