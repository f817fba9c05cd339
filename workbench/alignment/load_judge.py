"""`wb.load_judge`: a judge from its file, or any version that the workspace has run."""

from __future__ import annotations

import os
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

from workbench.alignment.judge_reading import FILE_SUFFIXES, LOCAL, read_judge
from workbench.errors import InputError, choices
from workbench.evaluators.fit import Fit
from workbench.evaluators.judge import Judge
from workbench.store.versions import NumberedSpec, judge_versions
from workbench.store.workspace import Workspace

if TYPE_CHECKING:
    from workbench._typing import ModelLike, PathLike


def load_judge(
    name: PathLike, version: int | str | None = None, *, model: ModelLike = None
) -> Judge:
    """Load a judge from a file, or bring back one that has run in this workspace.

    Args:
        name: The path of a file that `judge.save` wrote, or the judge's name.
        version: A version's number or hash in the workspace. By default, the newest.
        model: What it runs on. A model's name is kept, but neither its address nor its key, so
            pass this unless it is a local one or the one that `wb.model()` gives.

    Returns:
        The judge.
    """
    path = Path(name).expanduser()
    # Unlike Path.is_file, this takes a name that is too long for a file.
    is_file = os.path.isfile(path) and bool(path.suffix or os.sep in str(name))  # noqa: PTH113
    if is_file or not isinstance(name, str) or path.suffix.lower() in FILE_SUFFIXES:
        if version is not None:
            raise InputError("A file holds one version. Leave out version=, or check out another.")
        return cast("Judge", read_judge(path, model))
    workspace = Workspace.find()
    known = judge_versions(workspace) if workspace.path.exists() else []
    if not (own := [each for each in known if each["name"] == name]):
        if version is None and os.path.isfile(path):  # noqa: PTH113
            return cast("Judge", read_judge(path, model))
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
    if model is None and LOCAL.fullmatch(described["model"]):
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
        scale_images=dict(described.get("scale_images", ())),
    )
    with suppress(InputError) if model is None else nullcontext():  # No model may be named.
        judge = judge.with_fit(Fit.read(described["fit"])) if "fit" in described else judge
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
