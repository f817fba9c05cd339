"""The panel for editing an agent's prompt against the best version so far."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Unpack

from workbench.secrets import redact_error
from workbench.tuning import lab_view
from workbench.tuning.agent_lab import AgentLab, LabOptions
from workbench.views.filters import Filter
from workbench_widgets.panel import Panel, action

if TYPE_CHECKING:
    from workbench._typing import AgentLike, CasesLike, EvaluatorsLike
    from workbench.agents.chat import ChatAgent


class AgentLabPanel(Panel):
    """A view of `lab`. The browser polls a trial, since Colab drops what other threads send."""

    view = "agent_lab"

    def __init__(self, lab: AgentLab) -> None:
        self.lab = lab
        self._shown: tuple[object, lab_view.LabRows] | None = None
        super().__init__({}, "Run its cells again. Every version is kept, and comes back.")

    @property
    def agent(self) -> AgentLike:
        """The best version."""
        return self.lab.agent()

    def revision(self) -> object:
        lab = self.lab
        if lab.trial and lab.trial.running:
            return id(lab.trial)
        return lab.prompt, lab.current and lab.current.number, id(lab.history), lab.history.state

    @action
    def overview(self, against: int | None = None) -> dict[str, Any]:
        return lab_view.overview(self.lab, against)

    @action
    def find(self, shown: list[Any], start: int = 0, **wanted: Any) -> dict[str, Any]:
        return self._rows(*shown).page(Filter(**wanted), start)

    @action
    def fields(self, shown: list[Any]) -> list[str]:
        return self._rows(*shown).finder.field_names

    @action
    def values(self, shown: list[Any], field: str) -> list[str]:
        return self._rows(*shown).finder.values(field)

    @action
    def start(self, prompt: str) -> None:
        self.lab.start(prompt)

    @action
    def progress(self) -> dict[str, Any] | None:
        if not (trial := self.lab.trial):
            return None
        running = trial.running
        error = trial.error and redact_error(str(trial.error))
        state = {"running": running, "done": trial.done, "total": trial.total, "error": error}
        return state | {"stage": trial.stage, "budget": trial.out_of_budget and str(trial.budget)}

    @action
    def stop(self) -> None:
        if self.lab.trial:
            self.lab.trial.stop()

    @action
    def use(self, number: int) -> None:
        self.lab.use(number)

    def _rows(self, number: int, against: int | None) -> lab_view.LabRows:
        runs = [self.lab.results(each) for each in (number, against) if each]
        if not self._shown or self._shown[0] != runs:
            self._shown = runs, lab_view.LabRows(self.lab, number, against)
        return self._shown[1]

    def static_html(self) -> str:
        return self.lab._repr_html_()


def agent_lab(
    cases: CasesLike,
    agent: ChatAgent | Callable[[str], AgentLike],
    evaluators: EvaluatorsLike,
    **options: Unpack[LabOptions],
) -> AgentLabPanel:
    """Edit an agent's prompt, run it until the answer is clear, and read what it mended and broke.

    Args:
        cases, evaluators: As for `wb.evaluate`. Half of the cases are sealed, and never shown.
        agent: A `chat_agent` or a `tool_agent`. Or a function that makes an agent from a prompt.
        **options: Those of `wb.AgentLab`, such as `name`, `prompt` and `max_cost`.

    Returns:
        The panel. Its `.agent` is the best version, and its `.lab` does from code all that the
        panel does.
    """
    return AgentLabPanel(AgentLab(cases, agent, evaluators, **options))
