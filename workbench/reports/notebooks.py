"""Finding a notebook or a template, and the parameters that it declares."""

from __future__ import annotations

import ast
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError, choices
from workbench.secrets import holds_a_secret, is_secret_name, redact_all, remember_environment
from workbench.text.json_values import json_copy

if TYPE_CHECKING:
    import nbformat

TEMPLATES = {path.stem: path for path in (Path(__file__).parent / "templates").glob("*.ipynb")}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def find(notebook: str | os.PathLike[str]) -> Path:
    if (path := Path(notebook).expanduser()).is_file():
        return path
    if str(notebook) in TEMPLATES:
        return TEMPLATES[str(notebook)]
    hint = choices(str(notebook), TEMPLATES)
    raise InputError(f'"{notebook}" is neither a notebook file nor a template. {hint}')


def read(path: Path) -> nbformat.NotebookNode:
    """Read a notebook without its old outputs, which could pass for new ones."""
    import nbformat

    try:
        book = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
        book.cells = [cell for cell in book.cells if "injected-parameters" not in tags(cell)]
    except (ValueError, AttributeError, TypeError, nbformat.ValidationError):
        raise InputError(f"{path} is not a Jupyter notebook. Expected an .ipynb file.") from None
    book.metadata.pop("widgets", None)
    book.metadata.papermill = {}
    for cell in book.cells:
        cell.metadata.update(tags=tags(cell), papermill={})
        if cell.cell_type == "code":
            cell.update(outputs=[], execution_count=None)
    return book


def tags(cell: nbformat.NotebookNode) -> list[str]:
    return cell.metadata.get("tags", [])


def parameter_defaults(book: nbformat.NotebookNode) -> dict[str, Any]:
    """Return each parameter's default, or None if that takes running code to know.

    papermill's own reader passes over a line with a second "=", as in a comment or a URL.
    """
    from IPython.core.inputtransformer2 import TransformerManager

    source = next((cell.source for cell in book.cells if "parameters" in tags(cell)), "")
    try:
        statements = ast.parse(TransformerManager().transform_cell(source)).body
    except SyntaxError as error:
        raise InputError(f"Line {error.lineno} of the parameters cell: {error.msg}.") from None
    defaults = {}
    for line in statements:
        if isinstance(line, ast.Assign | ast.AnnAssign) and line.value:
            for target in line.targets if isinstance(line, ast.Assign) else [line.target]:
                if isinstance(target, ast.Name):
                    defaults[target.id] = _literal(line.value, None)
    return defaults


def parameters_for(book: nbformat.NotebookNode, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values to inject. Text is read as the kind of value that the default is."""
    remember_environment()
    defaults = parameter_defaults(book) if given else {}
    values = {}
    for name, value in given.items():
        is_text = isinstance(value, str) and value
        if (is_text and is_secret_name(name)) or holds_a_secret(f"{name} {value}"):
            raise InputError(
                f'The parameter "{redact_all(name)}" looks like a key, which would be written '
                "into the notebook. Put it in an environment variable. If it is not one, rename it."
            )
        if name not in defaults:
            hint = choices(name, defaults) if defaults else 'Tag a cell "parameters" to declare it.'
            raise InputError(f'The notebook has no parameter "{name}". {hint}')
        typed = (
            _parse_like_default(name, value, defaults[name]) if isinstance(value, str) else value
        )
        values[name] = json_copy(typed)
    return values


def _parse_like_default(name: str, text: str, default: Any) -> Any:
    if isinstance(default, str):
        return text
    word = text.strip().lower()
    if isinstance(default, bool):
        if word not in _BOOLEANS:
            raise InputError(f'The parameter "{name}" is "{text}". Expected true or false.')
        return _BOOLEANS[word]
    try:
        value = json.loads(word if word in ("true", "false") else text)
    except (ValueError, RecursionError):
        value = None if word == "none" else _literal(text, text)
    if isinstance(default, int | float) and not isinstance(value, int | float | None):
        raise InputError(f'The parameter "{name}" is "{text}". Expected a number.')
    if isinstance(default, list | tuple) and not isinstance(value, list | tuple | None):
        return [part.strip() for part in text.split(",") if part.strip()]
    return value


def _literal(source: str | ast.expr, otherwise: Any) -> Any:
    try:
        return ast.literal_eval(source)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return otherwise
