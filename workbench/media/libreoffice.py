"""Decks into PDF. LibreOffice gets a copy with nothing to run or fetch, and a time limit."""

from __future__ import annotations

import io
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import zipfile
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path

from workbench.errors import RunStopped, WorkbenchError
from workbench.media.images import FORMATS, MAX_PIXELS

TIME_LIMIT_S = 120
MAX_AT_ONCE = 16

INSTALL = (
    "Rendering a deck needs LibreOffice Impress. On Debian, Ubuntu or Colab, run: apt-get update "
    "&& apt-get install -y --no-install-recommends libreoffice-impress fonts-crosextra-carlito. "
    "On macOS: brew install --cask libreoffice. On Windows: winget install "
    "TheDocumentFoundation.LibreOffice."
)

_INSTALL_FOLDERS = (
    "/Applications/LibreOffice.app/Contents/MacOS",
    r"C:\Program Files\LibreOffice\program",
)
_INHERITED_VARIABLES = ("PATH", "HOME", "LANG", "SYSTEMROOT", "FONTCONFIG_FILE", "FONTCONFIG_PATH")
_OFFICE_XML = ("{http://schemas.openxmlformats.org/", "{http://schemas.microsoft.com/office/")

Job = tuple[Callable[[], bytes], "Future[None]"]

_waiting: dict[Path, Job] = {}
_converting = threading.Lock()


def program() -> str:
    """Return the path of LibreOffice, or raise with the way to install it."""
    search = os.pathsep.join([os.environ.get("PATH", ""), *_INSTALL_FOLDERS])
    if found := shutil.which("soffice", path=search) or shutil.which("libreoffice", path=search):
        return found
    raise RunStopped(INSTALL)


def to_pdf(deck: Callable[[], bytes], pdf: Path) -> None:
    """Write the deck to `pdf`, unless that is there.

    Starting LibreOffice costs more than a deck does, so whichever thread gets its turn converts
    what the others are waiting for too.
    """
    if pdf.exists():
        return
    _, done = _waiting.setdefault(pdf, (deck, Future()))
    while not done.done():
        with _converting:
            if not done.done():
                _convert_waiting()
    done.result()


def _convert_waiting() -> None:
    jobs = dict(list(_waiting.items())[:MAX_AT_ONCE])
    if len(jobs) > 1:
        with suppress(Exception):  # Whichever deck is at fault fails again below, alone.
            _convert({pdf: deck for pdf, (deck, _) in jobs.items() if not pdf.exists()})
    for pdf, (deck, done) in jobs.items():
        try:
            if not pdf.exists():
                _convert({pdf: deck})
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)
        del _waiting[pdf]


def _convert(decks: dict[Path, Callable[[], bytes]]) -> None:
    if not decks:
        return
    with tempfile.TemporaryDirectory(dir=next(iter(decks)).parent, prefix=".") as folder:
        copies = {pdf: Path(folder, f"{number}.pptx") for number, pdf in enumerate(decks)}
        for pdf, copy in copies.items():
            _write_sanitised(decks[pdf](), copy)
        _run([copy.name for copy in copies.values()], folder)
        for pdf, copy in copies.items():
            with suppress(FileNotFoundError):
                copy.with_suffix(".pdf").replace(pdf)
    if not all(pdf.exists() for pdf in decks):
        raise WorkbenchError("LibreOffice could not render the deck.")


def _run(names: list[str], folder: str) -> None:
    profile = Path(_profile(os.getpid()).name)
    command = [
        *(program(), f"-env:UserInstallation={profile.as_uri()}", "--headless", "--norestore"),
        *("--infilter=Impress MS PowerPoint 2007 XML", "--convert-to", "pdf", *names),
    ]
    environment = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    office = subprocess.Popen(
        command,
        cwd=folder,
        env=environment | dict.fromkeys(("TMPDIR", "TEMP"), folder),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        office.wait(TIME_LIMIT_S)
    except subprocess.TimeoutExpired:
        raise WorkbenchError(f"The deck took over {TIME_LIMIT_S} s to render.") from None
    finally:
        if office.poll() is None:  # The program is a launcher, so its children must go too.
            if os.name == "posix":
                os.killpg(office.pid, signal.SIGKILL)
            else:
                subprocess.run(["taskkill", "/T", "/F", "/PID", str(office.pid)], check=False)
            office.wait()
            _profile.cache_clear()


@cache
def _profile(_process: int) -> tempfile.TemporaryDirectory[str]:
    """Make a profile for this process alone, so as not to disturb a LibreOffice that is open."""
    folder = tempfile.TemporaryDirectory(prefix="workbench-office-", ignore_cleanup_errors=True)
    (user := Path(folder.name, "user")).mkdir()
    settings = (files(__package__) / "libreoffice.xcu").read_bytes()
    (user / "registrymodifications.xcu").write_bytes(settings)
    return folder


def _write_sanitised(deck: bytes, path: Path) -> None:
    """Copy only Office's XML and plain pictures: no macro, document, video, SVG or link."""
    with zipfile.ZipFile(io.BytesIO(deck)) as given, zipfile.ZipFile(path, "w") as copy:
        for name in dict.fromkeys(given.namelist()):
            content = given.read(name)
            if xml := _xml_without_links(content):
                copy.writestr(name, xml)
            elif _is_picture(content):
                copy.writestr(name, content)


def _xml_without_links(content: bytes) -> bytes | None:
    """Return a part with its external links removed, or None if it is not Office's XML."""
    from lxml import etree

    try:
        root = etree.fromstring(content, etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError:
        return None
    if not root.tag.startswith(_OFFICE_XML):
        return None
    etree.strip_elements(root, "{http://www.w3.org/2000/svg}*", etree.Entity)
    for link in root.xpath("*[@TargetMode != 'Internal' or contains(@Target, ':')]"):
        root.remove(link)
    # LibreOffice would centre the text of python-pptx's usual box, however it is aligned.
    for grows in root.findall(".//{*}bodyPr[@wrap='none']/{*}spAutoFit"):
        grows.getparent().remove(grows)
    return etree.tostring(root, xml_declaration=True, encoding="UTF-8")


def _is_picture(content: bytes) -> bool:
    from PIL import Image

    try:
        width, height = Image.open(io.BytesIO(content), formats=(*FORMATS, "WMF")).size
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
    return width * height <= MAX_PIXELS
