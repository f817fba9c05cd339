"""The kinds of file that an output may hold, and all that other packages need to know of them.

To add a kind, subclass `FileKind` and list it in `KINDS`. To let evaluators ask for some part of
it by name, add a `FileVariable` to `FILE_VARIABLES`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from workbench.errors import InputError, WorkbenchError
from workbench.media import audio, decks, images, libreoffice, rendering
from workbench.store.files import keep_bytes
from workbench.store.workspace import Workspace

RENDER_BATCH = libreoffice.MAX_AT_ONCE
"""How many files to pass to `render_together` at a time."""


class FileKind:
    """How files of one kind are recognised, made, checked, and shown to judges and people."""

    name: ClassVar[str]
    """The `type` of a view's part that shows such a file."""
    suffixes: ClassVar[Sequence[str]]
    """The first is given to a file made by `encode`."""
    title: ClassVar[str]
    """What a judge's request calls the file."""
    placeholder: ClassVar[str]
    """What a judge reads in the reply, where the file would be."""
    is_visual: ClassVar[bool] = True
    """A visual file has `pictures`. Any other has `wav` and `mime_type`."""

    def encode(self, returned: Any) -> bytes | None:
        """Return a file's content, if an agent returned an object that is saved as this kind."""
        return None

    def check(self, path: str) -> None:
        """Raise `InputError` if the file can't be opened."""

    def pictures(self, path: str | Path) -> list[bytes]:
        """Return each of the file's pages as JPEG."""
        raise NotImplementedError

    def judged_pages(self, path: str, needs: Collection[str]) -> dict[int, str]:
        """Return the index in `pictures`, and any caption, of each page that a judge is sent."""
        return {0: ""}

    async def prepare(self, path: str) -> None:
        """Do the slow part of `pictures` ahead, on a worker if the run has an executor."""

    def wav(self, path: str, title: str) -> bytes:
        """Return the file's sound as WAV. Errors call it `title`."""
        raise NotImplementedError

    def mime_type(self, path: str | Path) -> str:
        """Return the type under which a browser plays the file."""
        raise NotImplementedError


class _Audio(FileKind):
    name = "audio"
    suffixes = tuple(audio.AUDIO_TYPES)
    title = "the spoken reply"
    placeholder = "(spoken: listen to the recording)"
    is_visual = False

    def wav(self, path: str, title: str) -> bytes:
        return audio.read_audio(path, title, None).wav()

    def mime_type(self, path: str | Path) -> str:
        return audio.AUDIO_TYPES[Path(path).suffix.lower()]


class _Image(FileKind):
    name = "image"
    suffixes = images.SUFFIXES
    title = "the reply's image"
    placeholder = "(an image: look at it below)"

    def encode(self, returned: Any) -> bytes | None:
        return images.as_png(returned)

    def check(self, path: str) -> None:
        images.read_image(path)

    def pictures(self, path: str | Path) -> list[bytes]:
        return [images.jpeg(images.read_image(path))]


class _Deck(FileKind):
    name = "slides"
    suffixes = (decks.SUFFIX,)
    title = "the deck"
    placeholder = "(a deck: look at its slides below)"

    def encode(self, returned: Any) -> bytes | None:
        return decks.deck_bytes(returned) if hasattr(returned, "slide_layouts") else None

    def check(self, path: str) -> None:
        decks.read_deck(path)

    def pictures(self, path: str | Path) -> list[bytes]:
        return rendering.slide_pictures(path)

    def judged_pages(self, path: str, needs: Collection[str]) -> dict[int, str]:
        slides: Iterable[decks.Slide] = decks.read_deck(path)
        if (asked := _variables(needs)) and all(each.if_empty for each in asked):
            slides = [slide for slide in slides if slide.images]
        return {slide.number - 1: f"Slide {slide.number}:" for slide in slides}

    async def prepare(self, path: str) -> None:
        await rendering.render_ahead(path)


AUDIO, IMAGE, DECK = _Audio(), _Image(), _Deck()
KINDS = (AUDIO, DECK, IMAGE)
_BY_SUFFIX = {suffix: kind for kind in KINDS for suffix in kind.suffixes}

NO_MEDIA = "The output holds no audio, image or deck for the judge."
JUDGED_KINDS = "audio, images and .pptx decks"


def kind_of(path: str | Path) -> FileKind | None:
    """Return a file's kind, by its suffix, or None if it is of no kind that can be shown."""
    return _BY_SUFFIX.get(Path(path).suffix.lower())


def keep_as_file(returned: Any) -> str | None:
    """Store an object of some kind, such as a Pillow image, as a file, and return its path."""
    for kind in KINDS:
        if (content := kind.encode(returned)) is not None:
            return str(keep_bytes(Workspace.find(), content, kind.suffixes[0]))
    return None


def find_damage(files: Iterable[str]) -> str | None:
    """Return why one of these files can't be opened, or None if all can."""
    for file in files:
        with suppress(WorkbenchError):  # A missing extra is for whatever needs the file to report.
            try:
                if kind := kind_of(file):
                    kind.check(file)
            except InputError as problem:
                return str(problem)
    return None


def render_together(files: Iterable[str | Path]) -> None:
    """Render files that are about to be shown, in one go. A failure is reported when shown."""
    with ThreadPoolExecutor(RENDER_BATCH) as pool:
        for deck in filter(decks.is_deck, files):
            pool.submit(DECK.pictures, deck)


@dataclass(frozen=True)
class FileVariable:
    """A name by which an evaluator asks for something within an output's files."""

    in_words: str
    """What stands for the name in a prompt, since the thing itself is attached."""
    read: Callable[[Sequence[str] | None], list[Any]]
    """Returns its value, given an output's files."""
    kind: FileKind
    if_no_file: str
    """The reason for a judge's worst verdict on an output with no file of that kind."""
    require_tools: Callable[[], None]
    """Raises if something that a judge needs to show such files is not installed."""
    if_empty: str | None = None
    """The same reason, where there is such a file but the value may still be empty."""
    by_page: bool = False
    """Whether a judge is asked about each page apart."""


FILE_VARIABLES = {
    "output_slides": FileVariable(
        "the slides", decks.slides_in, DECK, decks.NO_DECK, rendering.require_renderer
    ),
    "illustrated_slides": FileVariable(
        "the slides that have images",
        lambda files: [slide for slide in decks.slides_in(files) if slide.images],
        DECK,
        decks.NO_DECK,
        rendering.require_renderer,
        if_empty="The deck has no images.",
    ),
}
FILE_VARIABLES |= {
    name: replace(FILE_VARIABLES[whole], in_words="this slide", by_page=True)
    for name, whole in [
        ("each_slide", "output_slides"),
        ("each_illustrated_slide", "illustrated_slides"),
    ]
}
MAY_BE_EMPTY = {name for name, variable in FILE_VARIABLES.items() if variable.if_empty}


def is_by_page(name: str) -> bool:
    return name in FILE_VARIABLES and FILE_VARIABLES[name].by_page


def require_tools(needs: Iterable[str]) -> None:
    """Raise, before a run starts, if a judge with these needs could not be shown the files."""
    for variable in _variables(needs):
        variable.require_tools()


def missing_file(files: Sequence[str] | None, needs: Iterable[str]) -> str | None:
    """Return a reason if `needs` asks about a kind of file that the output lacks."""
    for variable in _variables(needs):
        if variable.kind not in map(kind_of, files or ()):
            return variable.if_no_file
    return None


def missing_content(files: Sequence[str] | None, needs: Iterable[str]) -> str | None:
    """Return a reason if the output has the file, but nothing in it of what `needs` asks about."""
    for variable in _variables(needs):
        has_file = variable.kind in map(kind_of, files or ())
        if variable.if_empty and has_file and not variable.read(files):
            return variable.if_empty
    return None


def _variables(needs: Iterable[str]) -> list[FileVariable]:
    return [FILE_VARIABLES[name] for name in needs if name in FILE_VARIABLES]
