"""What decks cost to check and to draw, and whether a vision model tells good slides from bad.

Run: python benchmarks/slides.py [--model local:HuggingFaceTB/SmolVLM-256M-Instruct]
"""

import argparse
import io
import os
import tempfile
import time
from pathlib import Path

from PIL import Image
from pptx import Presentation
from pptx.chart.data import CategoryChartData
from pptx.dml.color import RGBColor
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Inches

import workbench as wb
from workbench.media.rendering import require_renderer

POINTS = "Tanks have more than doubled\nEach holds a month's water"
WALL = "the tank it is are water water and also tank which thing of rain becuase is " * 5


def deck(slides, mark="", fault=None):
    """With a `fault`, it is spoiled in the one way that the judge of that name looks for."""
    made = Presentation()
    for _ in range(slides):
        shapes = made.slides.add_slide(made.slide_layouts[1]).shapes
        title, body = shapes
        title.text = "Cricket scores" if fault == "title_fit" else f"More homes save rain{mark}"
        body.text = WALL if fault == "text_quality" else POINTS
        place = [*map(Inches, (0.5, 0.4, 6, 3) if fault == "layout" else (2, 3.6, 6, 3.5))]
        if fault == "image_quality":
            Image.effect_noise((12, 8), 90).save(noise := io.BytesIO(), "PNG")
            shapes.add_picture(noise, *place)
        else:
            data = CategoryChartData()
            data.categories = ["2024", "2025", "2026"]
            data.add_series("Homes with a tank", [40, 65, 90])
            shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, *place, data)
        if fault == "colour":
            for paragraph in (*title.text_frame.paragraphs, *body.text_frame.paragraphs):
                paragraph.runs[0].font.color.rgb = RGBColor(255, 255, 190)
    return made


def timed(label, work, *given):
    cpu, wall = sum(os.times()[:4]), time.perf_counter()
    result = work(*given)
    cpu, wall = sum(os.times()[:4]) - cpu, time.perf_counter() - wall
    print(f"{label:58}{cpu:7.2f} s CPU{wall:7.2f} s wall", flush=True)
    return result


def evaluate(decks, evaluators):
    cases = [{"id": name, "input": name} for name in decks]
    run = wb.evaluate(cases, lambda input: decks[input], evaluators, progress=False)
    assert {*run.scores["status"]} == {"ok"}, run.scores["reason"].tolist()
    return run


def speed(folder):
    timed("First start of LibreOffice", require_renderer)
    checks = wb.slides.all_checks()
    unrendered = [check for check in checks if not check.rendered]
    wb.save_page(evaluate({"warm": deck(1)}, unrendered), folder / "run.html")
    for count, slides in ((1, 10), (16, 10), (1, 100)):
        decks = {str(n): folder / f"{count}-{slides}-{n}.pptx" for n in range(count)}
        for path in decks.values():
            deck(slides, f" {path.stem}").save(path)
        size = f"{count} × {slides} slides"
        timed(f"{size}: checks that don't render", evaluate, decks, unrendered)
        run = timed(f"{size}: all checks", evaluate, decks, checks)
        timed(f"{size}: all checks again", evaluate, decks, checks)
        timed(f"{size}: drawing them, for a page", wb.save_page, run, folder / "run.html")


def judging(name):
    for judge in wb.slides.all_judges(wb.model(name, max_tokens=80 if "local" in name else 4000)):
        decks = {"good": deck(1), "spoiled": deck(1, fault=judge.name)}
        for row in timed(judge.name, evaluate, decks, [judge]).scores.itertuples():
            print(f"  {row.case_id:8}{row.value:2.0f}  {row.reason[:110]!r}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WORKBENCH_DIR"] = scratch
        judging(model) if model else speed(Path(scratch))
