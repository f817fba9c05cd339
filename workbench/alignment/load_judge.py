"""`wb.load_judge`: any version of a judge that the workspace has run."""

from __future__ import annotations

from typing import TYPE_CHECKING

from workbench.errors import InputError, choices
from workbench.evaluators.judge import Judge
from workbench.store.versions import NumberedSpec, judge_versions
from workbench.store.workspace import Workspace

if TYPE_CHECKING:
    from workbench._typing import ModelLike


def load_judge(name: str, version: int | str | None = None, *, model: ModelLike = None) -> Judge:
    """Bring back a judge that has run in this workspace.

    Args:
        name: The judge's name.
        version: A version's number or hash. By default, the newest.
        model: What it runs on. The workspace keeps a model's name but neither its address nor its
            key, so pass this unless it is a local one or the one that `wb.model()` gives.

    Returns:
        The judge.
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
        scale=dict(described["scale"]) if described["scale"] else None,
        pass_at=described["pass_at"],
        allow_na=described["allow_na"],
        choices=described.get("choices"),
        passing=described.get("passing"),
    )
    if model is None and not _is_version(judge, described["version"]):
        raise InputError(
            f'Version {described["number"]} of "{name}" ran on {described["model"]}, whose address '
            "and settings are not kept. Pass it, or another: model=wb.model(...)."
        )
    return judge


def find_version(own: list[NumberedSpec], version: int | str | None) -> NumberedSpec:
    """Return the version with this number (2 or "v2") or start of a hash, or else the newest."""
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
