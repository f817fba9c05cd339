"""Decks for tests: written as OpenDocument and saved as .pptx by LibreOffice, or by python-pptx."""

import base64
import io
import random
import subprocess

import pytest

pytest.importorskip("pptx")
pytest.importorskip("pypdfium2")
from PIL import Image
from pptx import Presentation

from workbench import RunStopped
from workbench.media.libreoffice import program

try:
    OFFICE = program()
except RunStopped:
    OFFICE = None
needs_office = pytest.mark.skipif(not OFFICE, reason="LibreOffice Impress is not installed")

LONG = "Rain that falls on a roof can be led into a tank and kept for the dry months. "

DOCUMENT = """<?xml version="1.0" encoding="UTF-8"?>
<office:document {spaces} office:version="1.3"
  office:mimetype="application/vnd.oasis.opendocument.presentation">
<office:automatic-styles>
  <style:page-layout style:name="wide">
    <style:page-layout-properties fo:page-width="720pt" fo:page-height="405pt"/>
  </style:page-layout>
  <style:style style:name="box" style:family="graphic"><style:graphic-properties draw:fill="none"
    draw:stroke="none" draw:auto-grow-height="false" fo:wrap-option="wrap"/></style:style>
  {sizes}
</office:automatic-styles>
<office:master-styles>
  <style:master-page style:name="Default" style:page-layout-name="wide"/>
</office:master-styles>
<office:body><office:presentation>{pages}</office:presentation></office:body></office:document>"""
SPACES = {name: name for name in ("office", "style", "text", "presentation")}
SPACES |= {"draw": "drawing", "svg": "svg-compatible", "fo": "xsl-fo-compatible"}


def png(seed=0, size=(64, 48)):
    noise = random.Random(seed).randbytes(4 * 3 * 3)
    Image.frombytes("RGB", (4, 3), noise).resize(size).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def frame(inside, x, y, width, height):
    place = f'svg:x="{x}pt" svg:y="{y}pt" svg:width="{width}pt" svg:height="{height}pt"'
    return f'<draw:frame draw:style-name="box" {place}>{inside}</draw:frame>'


def text(words, x=40, y=110, width=320, height=250, size=20):
    span = f'<text:span text:style-name="pt{size}">{words}</text:span>'
    return frame(f"<draw:text-box><text:p>{span}</text:p></draw:text-box>", x, y, width, height)


def picture(x=400, y=110, width=280, height=210):
    data = f"<office:binary-data>{base64.b64encode(png()).decode()}</office:binary-data>"
    return frame(f"<draw:image>{data}</draw:image>", x, y, width, height)


def by_libreoffice(folder, decks):
    """`decks` gives each name its slides, and each slide is its frames."""
    spaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for prefix, name in SPACES.items()
    )
    sizes = "".join(
        f'<style:style style:name="pt{size}" style:family="text"><style:text-properties '
        f'fo:font-size="{size}pt" style:font-size-complex="{size}pt"/></style:style>'
        for size in (9, 20, 32)
    )
    for name, slides in decks.items():
        pages = "".join(
            f'<draw:page draw:master-page-name="Default">{s}</draw:page>' for s in slides
        )
        document = DOCUMENT.format(spaces=spaces, sizes=sizes, pages=pages)
        (folder / f"{name}.fodp").write_text(document, encoding="utf-8")
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    sources = [f"{name}.fodp" for name in decks]
    subprocess.run([OFFICE, profile, "--convert-to", "pptx", *sources], cwd=folder, check=True)
    return {name: folder / f"{name}.pptx" for name in decks}


def bullets(*slides, image=False):
    """A Presentation on python-pptx's own template, with a slide for each title and body."""
    deck = Presentation()
    for number, (title, body) in enumerate(slides):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, body
        if image:
            slide.shapes.add_picture(io.BytesIO(png(number)), 5_500_000, 4_200_000, 3_000_000)
    return deck
