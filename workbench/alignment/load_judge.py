"""`wb.load_judge`: any version of a judge that the workspace has run."""

from __future__ import annotations

from typing import Any

from workbench.errors import InputError, choices
from workbench.evaluators.judge import Judge
from workbench.store.versions import judge_versions
from workbench.store.workspace import Workspace


def load_judge(name: str, version: int | str | None = None, *, model: Any = None) -> Judge:
    """The newest version of a judge, or the one with this number or hash.

    The workspace keeps the model's name but neither its address nor its key, so pass `model`
    unless it is a local one or the one that `wb.model()` gives.
    """
    workspace = Workspace.find()
    known = judge_versions(workspace) if workspace.path.exists() else []
    if not (own := [each for each in known if each["name"] == name]):
        names = {each["name"] for each in known}
        raise InputError(
            f'No judge called "{name}" has been run in {workspace.folder}. '
            f"{choices(str(name), names)} WORKBENCH_DIR chooses another workspace."
        )
    described = find_version(own, version)
    if "parts" in described or "sides" in described:
        raise InputError(
            f'"{name}" is not a single judge of one reply, so its prompt alone would not bring it '
            "back. Make it again with the code that first did."
        )
    chosen = model
    if model is None and described["model"].startswith("local:"):
        chosen = described["model"]
    judge = Judge(
        name,
        described["prompt"],
        model=chosen,
        scale=described["scale"] and dict(described["scale"]),
        pass_at=described["pass_at"],
        allow_na=described["allow_na"],
    )
    if model is None and not _is_version(judge, described["version"]):
        raise InputError(
            f'Version {described["number"]} of "{name}" ran on {described["model"]}, whose address '
            "and settings are not kept. Pass it, or another: model=wb.model(...)."
        )
    return judge


def find_version(own: list[dict[str, Any]], version: int | str | None) -> dict[str, Any]:
    """One of a judge's versions: by its number (2 or "v2") or its hash's start, else the newest."""
    if version is None:
        return own[-1]
    wanted = str(version).lower().removeprefix("v")
    for each in own:
        if wanted == str(each["number"]) or (
            len(wanted) > 5 and each["version"].startswith(wanted)
        ):
            return each
    numbers = ", ".join(str(each["number"]) for each in own)
    raise InputError(f'"{own[0]["name"]}" has no version {version!r}. Choose from: {numbers}.')


def _is_version(judge: Judge, version: str) -> bool:
    try:
        return judge.version == version
    except InputError:  # The environment names no model.
        return False
