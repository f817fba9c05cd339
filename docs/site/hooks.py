"""Lay the site out as the repository is, so that one link works there and on a git host."""

import re
from pathlib import Path

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
SOURCES = ("README.md", "CHANGELOG.md", "notebooks/*.*", "docs/*.*", "docs/*/*.md", "docs/*/*.css")


def on_files(files, config):
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = [path.relative_to(ROOT) for pattern in SOURCES for path in sorted(ROOT.glob(pattern))]
    ours = [File(str(path), ROOT, config.site_dir, config.use_directory_urls) for path in paths]
    return Files([*theme, *ours])


def on_page_markdown(markdown, **_):
    """A git host needs a bar in a table's code to be escaped. Here the backslash would show."""
    return re.sub(r"(?m)^\|.*", lambda row: row[0].replace("\\|", "|"), markdown)


def on_page_content(html, page, **_):
    """Rank a task above its details in a search, and head each name as users type it."""
    if Path(page.file.src_uri).parent.name == "docs":
        page.meta["search"] = {"boost": 2}
    html = re.sub(r"(doc-object-name[^>]*>)workbench_widgets\.", r"\1wb.widgets.", html)
    return re.sub(r"(doc-object-name[^>]*>)workbench\.", r"\1wb.", html)
