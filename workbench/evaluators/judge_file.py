"""A judge as one text file. It names the model, but holds neither its address nor its key."""

from __future__ import annotations

import json
import math
import re
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

import workbench as wb
from workbench.errors import InputError, RunStopped
from workbench.evaluators.runnable import RunnableEvaluator
from workbench.models.backend import Backend, Reply, Request
from workbench.records import to_json
from workbench.secrets import redact_json, remember_environment
from workbench.store.labels import read_labels
from workbench.store.runs import runs_holding
from workbench.store.workspace import Workspace

if TYPE_CHECKING:
    from workbench._typing import PathLike, RunLike

FORMAT = 1
MODEL_SETTINGS = """temperature top_p top_k min_p seed max_tokens max_completion_tokens stop
    reasoning_effort frequency_penalty presence_penalty reasons quantize""".split()  # noqa: SIM905
"""All that a file may set on a model. None of them can say where a request goes."""
_NEEDS_ESCAPES = re.compile("[\x85\u2028\u2029]")
_NEEDS_QUOTES = re.compile(r"\n|\A[-+.\d]+(e[-+]?\d+)?\Z", re.I)


class MeasuredAgreement(TypedDict):
    """A version against people. Each interval is a 95% one, as its two ends."""

    items: int
    rows: str
    """"sealed" for a version that came after labelling began, and otherwise "all"."""
    agreement: float
    agreement_interval: list[float]
    kappa: float
    kappa_interval: list[float]
    tpr: NotRequired[float]
    tnr: NotRequired[float]


class UnchosenModel(Backend):
    """Stands for a file's model until the user says where it is. It gives the version alone."""

    identity = None

    def __init__(self, name: str, version: str, settings: dict[str, Any], file: str) -> None:
        self.name = self.server = name
        self._version, self.settings = version, settings
        self.advice = (
            f"The judge in {file} ran on {name}, and a file never chooses where your data goes. "
            "Pass model= to wb.load_judge (--judge-model on the command line), or set "
            "WORKBENCH_MODEL to that model."
        )

    @property
    def version(self) -> str:
        return self._version

    async def send(self, request: Request) -> Reply:
        raise RunStopped(self.advice)


class SavableJudge(RunnableEvaluator):
    agreement: MeasuredAgreement | None = None
    """What its file says of this version, if it was loaded from one."""

    @abstractmethod
    def _definition(self) -> dict[str, Any]:
        """What its file must hold, besides its name and model, to make it again."""

    def save(self, path: PathLike, run: RunLike | None = None) -> Path:
        """Write the judge, with its measured agreement, to a file that `wb.load_judge` reads.

        Args:
            path: The file to write. It is YAML, unless its name ends in .json.
            run: The labelled run that measures it. By default, the one with the most labels.

        Returns:
            The file's path.
        """
        from workbench.tables.writer import replacing

        if not type(self).__module__.startswith("workbench."):
            raise InputError(f"A file can't hold the code of your class {type(self).__name__}.")
        remember_environment()
        backend = self.backends()[0]
        model = {"name": backend.name, "version": backend.version}
        saved = {
            "workbench_judge": FORMAT,
            "name": self.name,
            "version": self.version,
            "agreement": self._measured(run) or self.agreement or "not measured",
            "model": model | _model_settings(backend),
            **self._definition(),
        }
        if redact_json(text := to_json(saved | {"fit": None})) != text:
            raise InputError(f'"{self.name}" holds a credential. Take it out of its prompt.')
        path = Path(path).expanduser()
        write = _as_json if path.suffix.lower() == ".json" else _as_yaml
        with replacing(path) as draft:
            draft.write_text(write(saved), "utf-8", "backslashreplace", newline="\n")
        return path

    def _measured(self, run: RunLike | None) -> MeasuredAgreement | None:
        best: MeasuredAgreement | None = None
        for labelled, source in [(math.inf, run)] if run else _labelled_runs(self.name):
            if best and best["items"] >= labelled:
                break
            # Through the package, since agreement is built on evaluators.
            for row in wb.agreement(source).judges.to_dict("records"):
                is_ours = (row["evaluator"], row["version"]) == (self.name, self.version)
                if is_ours and not row["note"] and not (best and best["items"] >= row["n"]):
                    best = _figures(row)
        return best


def _labelled_runs(name: str) -> list[tuple[float, RunLike]]:
    """The runs with labels for this judge, each after its count of labelled items, most first."""
    workspace = Workspace.find()
    if not workspace.path.exists():
        return []
    items = {label.item for label in read_labels(workspace) if label.evaluator == name}
    held: dict[frozenset[str | None], str] = {}
    for run in runs_holding(workspace, items):
        if run.plan.purpose is None:
            rows = run.output_rows(run.rows_holding(items))
            held.setdefault(frozenset(row.item for row in rows), run.id)
    return [(len(own), held[own]) for own in sorted(held, key=len, reverse=True)]


def _figures(row: dict[Any, Any]) -> MeasuredAgreement:
    def rounded(*names: str) -> list[float]:
        return [round(float(row[name]), 3) for name in names]

    agreement, kappa, tpr, tnr = rounded("agreement", "kappa", "tpr", "tnr")
    figures = MeasuredAgreement(
        items=int(row["n"]),
        rows=row.get("rows", "all"),
        agreement=agreement,
        agreement_interval=rounded("agreement_low", "agreement_high"),
        kappa=kappa,
        kappa_interval=rounded("low", "high"),
    )
    if not math.isnan(tpr + tnr):
        figures["tpr"], figures["tnr"] = tpr, tnr
    return figures


def _model_settings(backend: Backend) -> dict[str, Any]:
    given = getattr(backend, "settings", {})
    return {name: given[name] for name in MODEL_SETTINGS if name in given}


def _as_json(saved: dict[str, Any]) -> str:
    return json.dumps(_in_lines(saved), indent=2, ensure_ascii=False) + "\n"


def _in_lines(saved: dict[str, Any]) -> dict[str, Any]:
    """With the prompt as a list of its lines, so that an edit changes only its own."""
    return saved | {"prompt": saved["prompt"].split("\n")} if "prompt" in saved else saved


def _as_yaml(saved: dict[str, Any]) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        def represent_str(self, data: str) -> Any:
            style = "|" if data is prompt else None
            if _NEEDS_ESCAPES.search(data) or (not style and _NEEDS_QUOTES.search(data)):
                style = '"'
            return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def dumped(values: Any) -> str:
        return yaml.dump(values, None, Dumper, sort_keys=False, allow_unicode=True, width=math.inf)

    Dumper.add_representer(str, Dumper.represent_str)
    prompt = saved.get("prompt")
    if not dumped(prompt).startswith("|"):  # YAML has no block for a tab, or a space at an end.
        saved, prompt = _in_lines(saved), None
    return dumped(saved)
