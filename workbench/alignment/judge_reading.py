"""Reads a judge's file. The file may come from anyone, so it never chooses a host."""

from __future__ import annotations

import os
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError, choices
from workbench.evaluators import judges
from workbench.evaluators.fit import Fit
from workbench.evaluators.judge import Judge
from workbench.evaluators.judge_file import FORMAT, MODEL_SETTINGS, SavableJudge, UnchosenModel
from workbench.models.backend import Backend
from workbench.models.choose import as_backend, named_backend
from workbench.records import dump_json
from workbench.tables.cells import parse_json
from workbench.tables.reader import read_text

if TYPE_CHECKING:
    from workbench._typing import ModelLike

FILE_SUFFIXES = (".yaml", ".yml", ".json")
MAX_BYTES = 2**22
_KEYS: dict[str, Any] = {
    "workbench_judge": int,
    "name": str,
    "version": str,
    "agreement": dict | str,
    "model": dict,
    "built_in": str,
    "presets": dict,
    "scale": dict,
    "scale_images": dict,
    "pass_at": int | float,
    "choices": dict | list,
    "passing": list | str,
    "allow_na": bool,
    "prompt": str | list,
    "fit": dict,
}
LOCAL = re.compile(r"local(-judge)?(:.+)?")


def read_judge(path: Path, model: ModelLike, base_url: str | None = None) -> SavableJudge:
    """Return the judge in a file. `base_url` is the user's, and goes with a model's name."""
    saved = _read(path)
    backend = _backend(saved["model"], model, base_url, path.name)
    try:
        judge = _judge(saved, backend)
        if "fit" in saved and isinstance(judge, Judge):
            judge = judge.with_fit(Fit.read(saved["fit"]))
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    if judge.version == saved.get("version"):
        judge.agreement = saved["agreement"] if isinstance(saved.get("agreement"), dict) else None
    elif "version" in saved:
        why = "the file was edited, or another release wrote it"
        if backend.version != saved["model"].get("version"):
            why = f"it ran on {saved['model']['name']}, and the model, address or settings differ"
        warnings.warn(
            f'This is not the version of "{judge.name}" that was saved in {path.name}: {why}. Any '
            "agreement in the file is not this version's. wb.check_judge measures it again.",
            stacklevel=3,
        )
    return judge


def _read(path: Path) -> dict[str, Any]:
    from workbench.tables.yaml_rows import read_yaml

    if not path.is_file():
        raise InputError(f"There is no file {path}. judge.save(path) writes one.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is over {MAX_BYTES >> 20} MB, so it is not a judge's file.")
    text = read_text(path)
    if re.search(r"^<{7} ", text, re.M):
        raise InputError(f"{path.name} has a merge conflict. Resolve it first.")
    if path.suffix.lower() == ".json":
        try:
            documents = [parse_json(text)]
        except InputError as error:
            raise InputError(f"{path.name} {error}.") from None
    else:
        documents = [value for _, value in read_yaml(text, path.name)]
    saved = documents[0] if len(documents) == 1 else None
    if not (isinstance(saved, dict) and "workbench_judge" in saved):
        raise InputError(f"{path.name} is not a judge's file. judge.save(path) writes one.")
    if saved["workbench_judge"] != FORMAT:
        raise InputError(f"A newer eval-workbench wrote {path.name}. Upgrade to read it.")
    saved = parse_json(dump_json(saved))  # With plain numbers.
    for key, value in saved.items():
        if key not in _KEYS:
            raise InputError(f'{path.name} has the unknown key "{key}". {choices(key, _KEYS)}')
        if not isinstance(value, _KEYS[key]):
            raise InputError(f'{path.name}: "{key}" can\'t be {value!r:.60}.')
    if "name" not in saved or not isinstance(saved.get("model", {}).get("name"), str):
        raise InputError(f'{path.name} needs a "name", and a "model" that has a "name".')
    for key in saved["model"].keys() - {"name", "version", *MODEL_SETTINGS}:
        raise InputError(
            f'{path.name} gives its model "{key}", which a file may not set. Remove it, and pass '
            "model=wb.model(...)."
        )
    return saved


def _backend(saved: dict[str, Any], model: ModelLike, base_url: str | None, file: str) -> Backend:
    """The model that the user names. If that is the file's by name, it gets the file's settings."""
    if not isinstance(model, str | None):
        return as_backend(model)
    name, settings = saved["name"], {key: saved[key] for key in MODEL_SETTINGS if key in saved}
    if not (model or base_url) and LOCAL.fullmatch(name):
        return named_backend(name, **settings)
    if model or os.environ.get("WORKBENCH_MODEL"):
        named = named_backend(model, base_url)
        if named.name == name:
            return named_backend(model, base_url, **settings)
        if model:
            return named
    elif base_url := base_url or os.environ.get("WORKBENCH_BASE_URL"):
        return named_backend(name, base_url, **settings)
    return UnchosenModel(name, str(saved.get("version")), settings, file)


def _judge(saved: dict[str, Any], model: Any) -> SavableJudge:
    kind, name = saved.get("built_in"), saved["name"]
    if kind not in (None, *judges.__all__):
        raise InputError(
            f'There is no built-in judge "{kind}". {choices(str(kind), judges.__all__)}'
        )
    answers = {k: v for k, v in saved.items() if k in ("pass_at", "choices", "passing", "allow_na")}
    for key in {"scale", "scale_images"} & {*saved}:
        levels = saved[key].items()
        answers[key] = {int(n) if re.fullmatch(r"-?\d+", n) else n: given for n, given in levels}
    prompt = saved.get("prompt", "")
    if isinstance(prompt, list):
        prompt = "\n".join(map(str, prompt))
    if kind is None:
        return Judge(name, prompt, model=model, **answers)
    built_in = getattr(judges, kind)(model, name=name)
    if isinstance(built_in, Judge):
        presets = saved.get("presets", {})
        return built_in.of(kind, name, model, **presets).edit(prompt, **answers)  # type: ignore[attr-defined]
    if answers or prompt or "fit" in saved:
        raise InputError(f"{kind} has a prompt and answers of its own. Remove them from the file.")
    return built_in
