"""Each limit in docs/limits.md is a clear refusal, within a cap on memory and on processor time.

Those of traces and packets are lowered first: what they allow takes more than the cap.
"""

import json
import os
import re
import resource
import struct
import wave
import zipfile
import zlib
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from aiohttp import web
from children import said_by
from helpers import dead_url, questions
from labelled_runs import recorded

import workbench as wb

MORE_MEMORY = 700 * 2**20
CPU_S = 30
TOO_DEEP = "nested more than 100 levels"


def sparse(name, size, start=b""):
    with Path(name).open("wb") as file:
        file.write(start)
        file.truncate(size)
    return name


def text(name, content):
    Path(name).write_text(content)
    return name


def nested(depth):
    return "[" * depth + "]" * depth


def zip_claiming(name, part, size, parts=1):
    """An archive whose directory says that it unpacks to so much."""
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr(part, "")
        archive.filelist[0].file_size = size
        archive.filelist *= parts
    return name


def sheet_with_a_stray_cell(declares_its_size):
    import openpyxl

    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZ1000000"] = "input", "stray"
    book.save("whole.xlsx")
    with zipfile.ZipFile("whole.xlsx") as whole, zipfile.ZipFile("a.xlsx", "w") as copy:
        for part in whole.namelist():
            copy.writestr(part, re.sub(rb"<dimension.*?>", b"", whole.read(part)))
        assert b"dimension" not in copy.read("xl/worksheets/sheet1.xml")
    return "whole.xlsx" if declares_its_size else "a.xlsx"


def long_clip():
    from workbench.media.audio import read_audio

    with wave.open("a.wav", "wb") as file:
        file.setparams((1, 1, 1000, 0, "NONE", ""))
        file.writeframes(bytes(1000 * 10 * 3600))
    read_audio("a.wav", "a.wav")


def deck(slides, shapes=0):
    from pptx import Presentation

    made = Presentation()
    for _ in range(slides):
        slide = made.slides.add_slide(made.slide_layouts[6])
    names = slide.shapes.add_textbox(0, 0, 1, 1).element[0]
    names.extend(names.makeelement(names[0].tag) for _ in range(shapes))
    return made


def huge_image():
    def chunk(kind, data=b""):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    size = chunk(b"IHDR", struct.pack(">IIBBBBB", 9000, 9000, 8, 2, 0, 0, 0))
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + size + chunk(b"IDAT") + chunk(b"IEND"))
    return Path("a.png")


def error_of(agent):
    return wb.evaluate(questions(1), agent).outputs["error"][0]


def returning(make):
    made = make()
    return error_of(lambda input: made)


def deep_data(depth):
    data = []
    for _ in range(depth):
        data = [data]
    return wb.Output("", data={"deep": data})


def many_traces():
    from workbench.traces import logs

    logs.MAX_TRACES = 1000
    wb.load_traces(text("a.csv", "at,input\n" + "2027-01-01,Hi\n" * 1001))


def export_with_a_large_file():
    (files := recorded(1).path / "files").mkdir()
    sparse(files / "a.bin", 901 * 10**6)
    wb.export_workspace("work.wb")


def large_packet():
    from workbench.annotation import packets

    packets.MAX_IN_A_PAGE_MB = 0
    wb.task(recorded(1), None, ["asha"]).packets("packets")


def sent_to_a_link(body):
    links = wb.task(recorded(1), None, ["asha"]).serve(port=0)
    with pytest.raises(HTTPError) as refusal:
        urlopen(links["asha"], body.encode())
    return f"{refusal.value.code} {refusal.value.read()}"


WIDE = ",".join(["at", "input", *map(str, range(500))]) + "\n2027-01-01,Hi" + ",1" * 500
REFUSALS = {
    "table size": ("500 MB", lambda: wb.load_cases(sparse("a.csv", 500_000_001))),
    "CSV rows": ("2,000,000 rows", lambda: wb.load_cases(text("a.csv", "a\n" * 20_000_000))),
    "JSON lines": ("2,000,000 rows", lambda: wb.load_cases(text("a.jsonl", "{}\n" * 20_000_000))),
    "sheet cells": ("cell ZZ1000000", lambda: wb.load_cases(sheet_with_a_stray_cell(True))),
    "undeclared cells": ("cell ZZ1000000", lambda: wb.load_cases(sheet_with_a_stray_cell(False))),
    "unpacked sheet": ("2 GB", lambda: wb.load_cases(zip_claiming("a.xlsx", "a", 2_000_000_001))),
    "CSV cells": (
        "50,000,000 cells",
        lambda: wb.load_cases(text("a.csv", "input,a\n" + ("," * 1000 + "\n") * 50_000)),
    ),
    "file nesting": (TOO_DEEP, lambda: wb.load_cases(text("a.json", nested(10**6)))),
    "cell nesting": (
        TOO_DEEP,
        lambda: wb.load_cases(text("a.csv", f"input,a:json\nHi,{nested(200)}")),
    ),
    "label table": ("500 MB", lambda: wb.add_labels(sparse("a.csv", 500_000_001))),
    "handed back": (
        "50 MB",
        lambda: wb.add_labels(sparse("a.json", 51 * 2**20, b'{"workbench_packet"')),
    ),
    "log size": ("4 GB", lambda: wb.load_traces(sparse("a.jsonl", 4_000_000_001))),
    "log columns": ("500 columns", lambda: wb.load_traces(text("a.csv", WIDE))),
    "log traces": ("limit of 1,000 traces", many_traces),
    "log nesting": (TOO_DEEP, lambda: wb.load_traces(text("a.log", f'{{"a": {nested(200)}}}'))),
    "document": (
        "50 MB",
        lambda: wb.generate_from_documents(
            sparse("a.txt", 51 * 2**20), model=wb.model("m", base_url=dead_url()), n=1
        ),
    ),
    "ZIP size": ("20 GB", lambda: wb.speech.load_clips(zip_claiming("a.zip", "a", 21 * 10**9))),
    "ZIP files": (
        "200,000 files",
        lambda: wb.speech.load_clips(zip_claiming("a.zip", "a", 0, 200_001)),
    ),
    "clip length": ("60 minutes", long_clip),
    "transcript": ("200,000", lambda: wb.speech.error_rates(["a " * 200_000], ["b"])),
    "deck slides": ("201 slides", lambda: returning(lambda: deck(201))),
    "deck shapes": ("50,000 shapes", lambda: returning(lambda: deck(1, 50_000))),
    "deck size": ("500 MB", lambda: returning(lambda: Path(zip_claiming("a.pptx", "a", 2**29)))),
    "deck XML": (
        "50 MB of XML",
        lambda: returning(lambda: Path(zip_claiming("a.pptx", "a.xml", 2**26))),
    ),
    "image": ("80 million pixels", lambda: returning(huge_image)),
    "output size": ("over 32 MB", lambda: returning(lambda: "a" * 2**25)),
    "output nesting": (TOO_DEEP, lambda: returning(lambda: deep_data(200))),
    "endless nesting": (TOO_DEEP, lambda: returning(lambda: deep_data(10**5))),
    "exported file": ("900 MB", export_with_a_large_file),
    "packet size": ("packet would be", large_packet),
    "link request": ("413", lambda: sent_to_a_link(" " * (2**20 + 1))),
    "link actions": ("100 actions", lambda: sent_to_a_link(json.dumps({"actions": [{}] * 101}))),
    "link nesting": ("400", lambda: sent_to_a_link(nested(10**5))),
}


def under_caps(line, folder, attempt, *arguments):
    os.chdir(folder)
    held = int(Path("/proc/self/status").read_text().split("VmData:")[1].split()[0]) * 1024
    resource.setrlimit(resource.RLIMIT_DATA, (held + MORE_MEMORY,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_S,) * 2)
    try:
        line.send(str(attempt(*arguments)))
    except wb.InputError as refusal:
        line.send(str(refusal))


def refusal_of(name):
    return REFUSALS[name][1]()


pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs Linux"),
]


@pytest.mark.parametrize("name", REFUSALS)
def test_input_past_a_limit(name, tmp_path):
    (said,) = said_by(under_caps, tmp_path, refusal_of, name)
    assert REFUSALS[name][0] in said


def asking(url, as_model):
    if as_model:
        return error_of(wb.model("mock", base_url=url))
    return error_of(wb.http_agent(f"{url}/chat/completions", model="mock"))


@pytest.mark.parametrize("as_model", [False, True])
def test_a_reply_that_is_too_long(server, tmp_path, as_model):
    server.script = lambda body: web.Response(body=bytes(33 * 2**20))
    assert "over 32 MB" in said_by(under_caps, tmp_path, asking, server.url, as_model)[0]


@pytest.mark.parametrize(("depth", "message"), [(500, TOO_DEEP), (10**6, "not JSON")])
def test_a_reply_that_is_too_deep(server, tmp_path, depth, message):
    reply = f'{{"tool_calls": [{{"tool": "a", "arguments": {{"a": {nested(depth)}}}}}]}}'
    server.script = lambda body: web.Response(text=reply)
    assert message in said_by(under_caps, tmp_path, asking, server.url, False)[0]
