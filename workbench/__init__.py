"""A Jupyter-first workbench for evaluating LLM and voice agents."""

from importlib import import_module
from typing import Any

# Each name is imported on first use, which keeps `import workbench` instant.
_NAMES = {
    "records": ["Case", "Estimate", "Label", "Output", "Score"],
    "errors": ["InputError", "RunStopped", "WorkbenchError"],
    "models.choose": ["model"],
    "tables.cases": ["Cases", "load_cases", "save_cases"],
    "tables.examples": ["example"],
    "agents.chat": ["chat_agent"],
    "agents.tool_loop": ["tool_agent"],
    "agents.http": ["http_agent"],
    "evaluators.judge": ["Judge"],
    "combining.jury.voting": ["Jury"],
    "combining.rubric.scoring": ["Rubric"],
    "combining.pairwise.pairs": ["pairwise"],
    "combining.pairwise.rates": ["win_rates"],
    "combining.refine.agent": ["refine"],
    "evaluators.question": ["Question"],
    "analysis.labels": ["labels"],
    "annotation.opening": ["labelling"],
    "annotation.tasks": ["list_tasks", "load_task", "task"],
    "analysis.gates.report": ["GateFailed"],
    "reports.report": ["report"],
    "run": ["Run", "aevaluate", "evaluate", "list_runs", "load_run"],
    "retention": ["delete_runs"],
    "views.page": ["save_page"],
    "generation.from_seeds": ["generate"],
    "generation.from_documents": ["generate_from_documents"],
    "generation.variations": ["vary"],
    "generation.generated": ["load_generated"],
    "generation.duplicates": ["near_duplicates"],
    "simulation.simulate": ["simulate"],
    "simulation.voice": ["voice_line"],
    "simulation.recorded": ["load_conversations"],
    "simulation.turns": ["turn_cases", "turns"],
    "simulation.mishearing": ["mishearing"],
    "store.transfer": ["export_workspace", "merge_workspace"],
    "analysis.agreement": ["agreement"],
    "analysis.alt_test": ["alt_test"],
    "analysis.compare": ["compare"],
    "stats.corrected": ["corrected_rate"],
    "annotation.label_files.saving": ["save_labels"],
    "annotation.label_files.adding": ["add_labels"],
    "alignment.lab.lab": ["Lab"],
    "alignment.align.aligner": ["align"],
    "alignment.audit.audit": ["audit"],
    "alignment.lab.load_judge": ["load_judge"],
    "traces.loading": ["delete_traces", "load_traces"],
    "monitoring.sampling": ["sample"],
    "monitoring.drift": ["drift"],
    "monitoring.themes": ["failure_themes"],
    "traces.tracing": ["trace"],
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
