"""Decks as PDF pages and as pictures. Each is rendered once, and kept in the workspace."""

from __future__ import annotations

import io
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from workbench.errors import RunStopped, WorkbenchError
from workbench.loops import in_thread
from workbench.media import libreoffice
from workbench.media.decks import deck_bytes, open_deck, read_deck, require_reader
from workbench.media.images import MAX_SIDE_PX, jpeg
from workbench.models.offload import current_sender, offloadable
from workbench.records import Output, digest, file_hash
from workbench.store.workspace import Workspace

_pdfium = threading.RLock()
"""PDFium can't be used by two threads at once."""


def slide_pictures(path: str | Path) -> list[bytes]:
    """Return each slide of a deck as JPEG."""
    slides = read_deck(path)
    folder = _cache() / file_hash(path)
    if not folder.exists():
        with pages(path) as drawn:
            if not folder.exists():
                _save(_as_jpegs(drawn), folder)
    return [(folder / f"{slide.number}.jpg").read_bytes() for slide in slides]


async def render_ahead(deck: str) -> None:
    """In a run with an executor, have a worker draw what `slide_pictures` will then find ready."""
    if current_sender.get() and not (folder := _cache() / file_hash(deck)).exists():
        _save(await _RENDERER.draw(Output(files=[deck])), folder)


class _Renderer:
    is_heavy = True

    @offloadable
    async def draw(self, output: Output) -> list[bytes]:
        (deck,) = output.files or []
        return await in_thread(slide_pictures, deck)


_RENDERER = _Renderer()


@contextmanager
def pages(path: str | Path, change: Callable[[Any], None] | None = None) -> Iterator[Any]:
    """A deck as a PDFium document, after any `change` to its python-pptx Presentation."""
    count = len(read_deck(path))
    import pypdfium2

    def content() -> bytes:
        if change is None:
            return Path(path).read_bytes()
        deck = open_deck(path)
        change(deck)
        deck.save(changed := io.BytesIO())
        return changed.getvalue()

    variant = getattr(change, "__name__", "")
    pdf = _cache() / f"{file_hash(path)}{variant}.pdf"
    libreoffice.to_pdf(content, pdf)
    with _pdfium, closing(pypdfium2.PdfDocument(pdf)) as document:
        if len(document) != count:
            raise WorkbenchError(f"LibreOffice drew {len(document)} of the deck's {count} slides.")
        yield document


def require_renderer() -> None:
    require_reader()
    _check_impress(libreoffice.program())


@cache
def _check_impress(program: str) -> None:
    """Raise if LibreOffice was installed without Impress, and so would fail on every deck."""
    from pptx import Presentation

    def blank() -> bytes:
        (deck := Presentation()).slides.add_slide(deck.slide_layouts[6])
        return deck_bytes(deck)

    try:
        libreoffice.to_pdf(blank, _cache() / f"{digest(program)}.pdf")
    except WorkbenchError:
        raise RunStopped(f"{program} can't render a blank deck. {libreoffice.INSTALL}") from None


def _cache() -> Path:
    (workspace := Workspace.find()).make_folder()
    (folder := workspace.folder / "rendered").mkdir(exist_ok=True)
    return folder


def _as_jpegs(document: Any) -> Iterator[bytes]:
    for page in document:
        with closing(page.render(MAX_SIDE_PX / max(page.get_size()))) as bitmap:
            yield jpeg(bitmap.to_pil())
        page.close()


def _save(slides: Iterable[bytes], folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        (draft := Path(scratch, "slides")).mkdir()
        for number, slide in enumerate(slides, 1):
            (draft / f"{number}.jpg").write_bytes(slide)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.exists():  # Otherwise another process was first.
                raise
