"""`wb.widgets.agreement`."""

from __future__ import annotations

from typing import Any

from workbench.views.agreement import AgreementView
from workbench.views.items import item_view
from workbench_widgets.panel import Panel, action


class AgreementPanel(Panel):
    view = "agreement"

    def __init__(self, source: Any, evaluator: str | None, level: str | None) -> None:
        self._source, self._level = source, level
        self._shown = AgreementView(source, evaluator, level)
        super().__init__(self._figures())

    @action
    def show(self, evaluator: str | None) -> dict[str, Any]:
        """Read the labels again, for this evaluator."""
        self._shown = AgreementView(self._source, evaluator, self._level)
        return self._figures()

    @action
    def over_time(self) -> list[dict[str, Any]]:
        return self._shown.over_time.to_dict("records")

    @action
    def contested(self) -> list[dict[str, Any]]:
        listed = []
        for name, labels in self._shown.contested.groupby("item", sort=False):
            item = self._shown.items.get(name)
            listed.append(
                {
                    "name": item.case.id if item else name,
                    "preview": item and item.output.text[:200],
                    "view": item and item_view(item.case, item.output),
                    "labels": labels[["name", "word", "reason", "human"]].to_dict("records"),
                }
            )
        return listed

    def static_html(self) -> str:
        return self._shown.result._repr_html_()

    def _figures(self) -> dict[str, Any]:
        shown = self._shown
        return {
            "evaluators": shown.evaluators,
            "evaluator": shown.evaluator,
            "notes": shown.result.notes,
            "people": shown.people,
            "versions": shown.versions.to_dict("records"),
            "pairs": shown.pairs.to_dict("records"),
        }


def agreement(run: Any, evaluator: str | None = None, level: str | None = None) -> AgreementPanel:
    """Agreement by judge version, over time, rater against rater, and where raters disagree.

    It takes what `wb.agreement` takes. No sealed item is shown.
    """
    return AgreementPanel(run, evaluator, level)
