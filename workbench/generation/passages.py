"""Reading documents, and cutting them into passages."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from workbench.errors import InputError

if TYPE_CHECKING:
    from langchain_core.documents import Document

    from workbench._typing import PathLike


DocumentsLike: TypeAlias = "PathLike | Document | Iterable[PathLike | Document]"

SUFFIXES = (".txt", ".md", ".markdown")
MAX_FILE_BYTES = 50 * 2**20
MIN_PASSAGE_LENGTH = 30
_FRONT_MATTER = re.compile(r"\A---\n(?:\w+:.*\n)(?:.*\n){0,100}?---\n")
_HEADING = re.compile(r"(#{1,6}) +(\S.*)")
_SENTENCE_END = re.compile(r"(?<=[.!?।。])\s+|\n")


class Passage(NamedTuple):
    source: str
    section: str
    """The headings above it."""
    text: str


def read_passages(documents: DocumentsLike, size: int) -> list[Passage]:
    """Cut files, folders and documents into passages of up to `size` characters."""
    is_one = isinstance(documents, str | os.PathLike) or hasattr(documents, "page_content")
    listed = documents if isinstance(documents, Iterable) and not is_one else [documents]
    passages: dict[str, Passage] = {}
    for number, document in enumerate(listed, 1):
        for source, text in _texts(document, number):
            for section, body in _sections(text):
                for part in _packed(body, size):
                    if len(part) >= MIN_PASSAGE_LENGTH:
                        passages.setdefault(part, Passage(source, section, part))
    if not passages:
        raise InputError(
            f"The documents hold no passage of {MIN_PASSAGE_LENGTH} characters or more. A folder "
            f"is searched for {', '.join(SUFFIXES)} files."
        )
    return list(passages.values())


def _texts(document: Any, number: int) -> Iterator[tuple[str, str]]:
    """Yield the source and text of a document, or of each file in a folder."""
    if hasattr(document, "page_content"):
        source = document.metadata.get("source") or getattr(document, "id", None)
        yield str(source or f"document {number}"), document.page_content
        return
    is_path = isinstance(document, str | os.PathLike) and document != ""
    if not is_path or not os.path.exists(path := Path(document).expanduser()):  # noqa: PTH110
        raise InputError(
            f"There is no file or folder {str(document)!r:.100}. Expected paths, or LangChain "
            "documents such as Document(page_content=text)."
        )
    if not path.is_dir():
        yield Path(document).as_posix(), _read(path)
    for file in sorted(path.rglob("*")):
        inside = file.relative_to(path)
        is_hidden = any(part.startswith(".") for part in inside.parts)
        if file.suffix.lower() in SUFFIXES and file.is_file() and not is_hidden:
            yield (Path(document) / inside).as_posix(), _read(file)


def _read(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(
            f"{path.name} is not a text or Markdown file ({', '.join(SUFFIXES)}). Read it with a "
            "LangChain document loader, and pass the documents."
        )
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path.name} is over {MAX_FILE_BYTES >> 20} MB. Pass a part of it.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it again as UTF-8.") from None


def _sections(text: str) -> Iterator[tuple[str, str]]:
    """Yield each Markdown section, as its chain of headings and its body."""
    headings: dict[int, str] = {}
    lines: list[str] = []
    in_code = False
    for line in _FRONT_MATTER.sub("", text).splitlines():
        in_code ^= line.startswith("```")
        if not in_code and (heading := _HEADING.fullmatch(line)):
            yield " > ".join(headings.values()), "\n".join(lines)
            level, lines = len(heading[1]), []
            headings = {n: above for n, above in headings.items() if n < level}
            headings[level] = heading[2].strip()
        else:
            lines.append(line)
    yield " > ".join(headings.values()), "\n".join(lines)


def _packed(text: str, size: int) -> Iterator[str]:
    """Yield passages of whole paragraphs while they fit, else whole sentences, else whole words."""
    passage = ""
    for paragraph in re.split(r"\n\s*\n", text.strip()):
        pieces = [paragraph]
        if len(paragraph) > size:
            pieces = [p for s in _SENTENCE_END.split(paragraph) for p in textwrap.wrap(s, size)]
        for number, piece in enumerate(pieces):
            joined = passage + (" " if number else "\n\n") + piece if passage else piece
            if len(joined) > size:
                yield passage
                joined = piece
            passage = joined
    yield passage
