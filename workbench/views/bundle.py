"""Joins the modules in `assets/` into one script, and makes pages that need no network.

A view is `assets/NAME.js`, which exports `mount(root, data, call, listen)`; a page gives it only
`root` and `data`. `NAME.css` comes along if there is one. Each module keeps its own scope, and may
use `import { a, b as c } from "./other.js";` and `export` before a function, const or class.
"""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

ASSETS = Path(__file__).parent / "assets"

_IMPORT = re.compile(r'^import \{([^}]*)\} from "\./([\w-]+)\.js";?', re.M)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|const|class) (\w+))", re.M)


def script(*names: str) -> str:
    """Return the modules and their imports as one script. Exports are in `modules["NAME"]`."""
    parts = ["const modules = {};"]
    for name, source in _sources(names).items():
        exported = ", ".join(found[2] for found in _EXPORT.finditer(source))
        body = _IMPORT.sub(
            lambda found: f'const {{{found[1].replace(" as ", ": ")}}} = modules["{found[2]}"];',
            _EXPORT.sub(r"\1", source),
        )
        parts.append(f'modules["{name}"] = (() => {{\n{body}\nreturn {{ {exported} }};\n}})();')
    return "\n".join(parts)


def styles(*names: str) -> str:
    """Return `base.css`, then the style sheet of each module that `script` would join."""
    sheets = [ASSETS / f"{name}.css" for name in ("base", *_sources(names))]
    return "\n".join(sheet.read_text(encoding="utf-8") for sheet in sheets if sheet.exists())


def _sources(names: Sequence[str]) -> dict[str, str]:
    """Return each module's text, after those that it imports."""
    sources: dict[str, str] = {}
    for name in names:
        source = (ASSETS / f"{name}.js").read_text(encoding="utf-8")
        sources |= _sources([found[2] for found in _IMPORT.finditer(source)]) | {name: source}
    return sources


def browser_json(data: Any) -> str:
    """Return JSON that a browser can parse and that can't close a script tag. NaN becomes null."""
    dump = partial(json.dumps, ensure_ascii=False, separators=(",", ":"), default=_json_default)
    try:
        text = dump(data, allow_nan=False)
    except ValueError:
        text = dump(json.loads(dump(data), parse_constant=lambda name: None))
    # Half of a surrogate pair, as in a reply cut off mid-emoji, is written as its JSON escape.
    return text.replace("<", "\\u003c").encode(errors="backslashreplace").decode()


def _json_default(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def page(
    title: str, view: str, data: Any, *, libraries: Sequence[str] = (), connect: str = "'none'"
) -> str:
    """Return one self-contained HTML page that shows `data` in a view.

    Only the view and `libraries`, which are scripts' texts, can run. The page can reach no
    address, unless `connect` is `"'self'"`, for one that talks to the server that sent it.
    """
    return "".join(page_in_pieces(title, view, data, (), libraries, connect))


def page_in_pieces(
    title: str,
    view: str,
    data: Any,
    blocks: Iterable[tuple[str, str]],
    libraries: Sequence[str] = (),
    connect: str = "'none'",
) -> Iterator[str]:
    """Yield a `page` that is too large to hold at once. A block is an id and its base64 text."""
    start = 'document.body, JSON.parse(document.getElementById("data").textContent)'
    own = f'(() => {{\n"use strict";\n{script(view)}\nmodules["{view}"].mount({start});\n}})();'
    scripts = [_inline(text) for text in (*libraries, own)]
    policy = (
        f"default-src 'none'; script-src {' '.join(map(_csp_hash, scripts))}; "
        "style-src 'unsafe-inline'; img-src data: blob:; media-src data: blob:; "
        f"connect-src {connect}; base-uri 'none'; form-action 'none'"
    )
    yield f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>{escape(title)}</title>
<style>{styles(view)}</style>
</head>
<body class="wb wb-page" tabindex="-1">
<noscript>This page needs JavaScript. Open it in a web browser.</noscript>
<script type="application/json" id="data">{browser_json(data)}</script>
"""
    for name, content in blocks:
        yield from (f'<script type="text/plain" id="{name}">', content, "</script>\n")
    yield "".join(f"<script>{text}</script>" for text in scripts) + "\n</body>\n</html>\n"


def _inline(script_text: str) -> str:
    """Escape what would end a script element early."""
    return re.sub(r"<(?=/script|!--)", r"\\x3c", script_text, flags=re.I)


def _csp_hash(script_text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script_text.encode()).digest()).decode()}'"
