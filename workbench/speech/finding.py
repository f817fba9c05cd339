"""Finding a file as Windows and macOS would, whatever the letter case or Unicode form."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from unicodedata import normalize

from workbench.media.audio import is_audio


class Finder:
    """Lists each folder once, so make a new one for each table."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def find(self, folder: Path, name: str) -> Path | None:
        """The one path that `name` can mean. A clip's name may lack its extension."""
        if (exact := folder / name).is_file():
            return exact
        for part in Path(name).parts:
            found = self._listing(folder).get(_key(part), [])
            if (folder / part).is_dir():
                found = [folder / part]
            if len(found) != 1:
                return None
            folder = found[0]
        return folder

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            self._listings[folder] = listing = defaultdict[str, list[Path]](list)
            for path in folder.glob("*"):
                for name in (path.name, path.stem) if is_audio(path) else (path.name,):
                    listing[_key(name)].append(path)
        return self._listings[folder]


def _key(name: str) -> str:
    return normalize("NFC", name).casefold()
