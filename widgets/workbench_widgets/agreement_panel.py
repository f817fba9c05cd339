"""The panel that shows how far judges and raters agree."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from workbench.run import Run
from workbench.run_analysis import run_or_frame
from workbench.store.changes import marks
from workbench.views.agreement import AgreementView
from workbench.views.items import item_view
from workbench_widgets.panel import Panel, action, same_run

if TYPE_CHECKING:
    from workbench._typing import RunLike, TableLike


class AgreementPanel(Panel):
    view = "agreement"

    def __init__(
        self, source: RunLike | TableLike, evaluator: str | None, level: str | None
    ) -> None:
        self._run = run_or_frame(source)
        # A file is read again each time, but a name goes on meaning the same run.
        self._source, self._level = self._run if isinstance(self._run, Run) else source, level
        self._agreement = AgreementView(self._run, evaluator, level)
        if isinstance(self._run, Run):
            super().__init__(self._figures(), same_run(self._run))
        else:
            super().__init__(self._figures())

    def revision(self) -> object:
        held = marks(self._run.stored.workspace) if isinstance(self._run, Run) else None
        return self._agreement.evaluator, held

    @action
    def present(self) -> dict[str, Any]:
        return self.show(self._agreement.evaluator)

    @action
    def show(self, evaluator: str | None) -> dict[str, Any]:
        """Read the labels again, for this evaluator."""
        self._agreement = AgreementView(self._source, evaluator, self._level)
        return self._figures()

    @action
    def over_time(self) -> list[dict[str, Any]]:
        return self._agreement.over_time.to_dict("records")

    @action
    def contested(self) -> dict[str, Any]:
        listed = []
        for name, labels in self._agreement.contested.groupby("item", sort=False):
            item = self._agreement.items.get(name)
            listed.append(
                {
                    "name": item.case.id if item else name,
                    "preview": item and item.output.text[:200],
                    "view": item and item_view(item.case, item.output),
                    "labels": labels[["name", "word", "reason", "human"]].to_dict("records"),
                }
            )
        return {"items": listed} | self._agreement.contested_counts

    def static_html(self) -> str:
        return self._agreement.result._repr_html_()

    def _figures(self) -> dict[str, Any]:
        found = self._agreement
        return {
            "evaluators": found.evaluators,
            "evaluator": found.evaluator,
            "warnings": found.result.warnings,
            "notes": found.result.notes,
            "people": found.people,
            "versions": found.versions.to_dict("records"),
            "pairs": found.pairs.to_dict("records"),
        }


def agreement(
    run: RunLike | TableLike, evaluator: str | None = None, level: str | None = None
) -> AgreementPanel:
    """Show agreement by judge version, over time and rater against rater, and the disputed items.

    No sealed item is shown.

    Args:
        run: A labelled run, its name or id, or a table of labels, as for `wb.agreement`.
        evaluator: The evaluator to show first. By default, the first that has labels.
        level: The labels' level of measurement, as for `wb.agreement`.

    Returns:
        The panel. End a cell with it to display it.
    """
    return AgreementPanel(run, evaluator, level)
