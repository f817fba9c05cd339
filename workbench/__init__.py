"""A Jupyter-first workbench for evaluating LLM and voice agents."""

from importlib import import_module
from typing import Any

# Each name is imported on first use, which keeps `import workbench` instant.
_NAMES = {
    "records": ["Case", "Estimate", "Label", "Output", "Score"],
    "errors": ["InputError", "RunStopped", "WorkbenchError"],
    "models.choose": ["model"],
    "files.cases": ["Cases", "load_cases", "save_cases"],
    "files.examples": ["example"],
    "agents.chat": ["chat_agent"],
    "agents.tool_loop": ["tool_agent"],
    "agents.http": ["http_agent"],
    "evaluators.judge": ["Judge"],
    "evaluators.jury.voting": ["Jury"],
    "evaluators.rubric.scoring": ["Rubric"],
    "workflows.pairwise.pairs": ["pairwise"],
    "workflows.pairwise.rates": ["win_rates"],
    "workflows.refine.agent": ["refine"],
    "evaluators.question": ["Question"],
    "runs.labels": ["labels"],
    "review.labelling.opening": ["labelling"],
    "review.labelling.tasks": ["list_tasks", "load_task", "task"],
    "runs.evaluate": ["aevaluate", "evaluate"],
    "runs.gates.report": ["GateFailed"],
    "reports.report": ["report"],
    "runs.run": ["Run", "list_runs", "load_run"],
    "monitoring.retention": ["delete_runs"],
    "views.page": ["save_page"],
    "workflows.generation.from_seeds": ["generate"],
    "workflows.generation.from_documents": ["generate_from_documents"],
    "workflows.generation.variations": ["vary"],
    "workflows.generation.generated": ["load_generated"],
    "workflows.generation.duplicates": ["near_duplicates"],
    "workflows.simulation.simulate": ["simulate"],
    "workflows.simulation.voice": ["voice_line"],
    "workflows.simulation.recorded": ["load_conversations"],
    "workflows.simulation.turns": ["turn_cases", "turns"],
    "workflows.simulation.mishearing": ["mishearing"],
    "store.transfer": ["export_workspace", "merge_workspace"],
    "runs.agreement": ["agreement"],
    "runs.alt_test": ["alt_test"],
    "runs.compare": ["compare"],
    "stats.corrected": ["corrected_rate"],
    "review.label_files.saving": ["save_labels"],
    "review.label_files.adding": ["add_labels"],
    "review.lab.lab": ["Lab"],
    "review.align.aligner": ["align"],
    "review.audit.audit": ["audit"],
    "review.lab.load_judge": ["load_judge"],
    "monitoring.traces": ["delete_traces", "load_traces"],
    "monitoring.sampling": ["sample"],
    "monitoring.drift": ["drift"],
    "monitoring.themes": ["failure_themes"],
    "monitoring.tracing": ["trace"],
    "importers.bfcl": ["load_bfcl"],
    "importers.calibrate.suite": ["load_calibrate"],
}
_MODULES = {
    "checks": "workbench.evaluators.checks",
    "judges": "workbench.evaluators.judges",
    "plots": "workbench.views.plots",
    "slides": "workbench.slides",
    "speech": "workbench.speech",
    "widgets": "workbench.widgets",
}
_HOMES = {name: f"workbench.{home}" for home, names in _NAMES.items() for name in names}

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        value = import_module(_MODULES[name])
    elif name in _HOMES:
        value = getattr(import_module(_HOMES[name]), name)
    else:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return __all__
