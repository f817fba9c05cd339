"""What every panel is: a view from `workbench/views/assets`, and the methods that it may call."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import anywidget
import traitlets
from IPython.core.getipython import get_ipython

from workbench import markup
from workbench.errors import WorkbenchError
from workbench.records import digest
from workbench.secrets import redact_error
from workbench.views import bundle, media

if TYPE_CHECKING:
    from workbench.run import Run

Method = TypeVar("Method", bound=Callable[..., Any])


def action(method: Method) -> Method:
    """Let the view call this method: `await call("name", { argument: value })`."""
    vars(method)["is_action"] = True
    return method


def same_run(run: Run) -> str:
    """Return the advice for a panel on a run, which evaluating again would replace with another."""
    return (
        f'To go on with this run, load it with wb.load_run("{run.id}") instead of evaluating '
        "again, then run this cell. All that was saved is kept."
    )


class Panel(anywidget.AnyWidget):
    """Runs `mount(root, data, call, listen)` from the module named by `view`.

    What an action returns resolves the call; what it raises rejects it, with the message.

    A view compares `revision()` with what it shows: on every call, after every cell, and when it
    is drawn, pointed at or focused. If anything but its own calls has moved that, its
    `listen("changed", ...)` runs. A view with no such listener is mounted again, on `present()`.

    Args:
        data: What the view is first drawn from.
        advice: What to do once the kernel is gone.
        warning: What to say above the panel.
    """

    view: ClassVar[str]
    quiet: ClassVar[tuple[str, ...]] = ("ping", "media")
    """The actions for which no "waiting" notice is shown."""
    _data = traitlets.Unicode().tag(sync=True)

    def __init__(
        self, data: Any = None, advice: str = "Run its cells again.", warning: str = ""
    ) -> None:
        # A notebook has one style sheet for all its outputs, so each view's rules get a scope.
        scope = f"wb-of-{self.view}"
        start = f'export default modules.kernel.widget(modules["{self.view}"].mount, "{scope}");'
        self._esm = f"{bundle.script('kernel', self.view)}\n{start}"
        self._css = re.sub(r"\.wb(?![\w-])", f".{scope}", bundle.styles("kernel", self.view))
        # ipykernel 7 may run an action on another thread while a cell uses the same panel.
        self.lock = threading.RLock()
        made = {"data": data, "advice": advice, "warning": warning, "quiet": self.quiet}
        super().__init__(_data=bundle.browser_json(made | {"revision": self._revision()}))
        self.on_msg(self._handle_call)

    def revision(self) -> object:
        """Return a cheap value whose `repr` changes whenever the view should."""
        return None

    @action
    def present(self) -> dict[str, Any]:
        """Return the parts of `data` that may have changed since the panel was made."""
        return {}

    @action
    def ping(self) -> None:
        """Do nothing. The reply carries the revision, as every reply does."""

    def tell(self, event: str, value: Any = None) -> None:
        """Send an event, such as progress, to the view's `listen(event, ...)`.

        Call it from a cell or an action: Colab drops what a thread of our own sends.
        """
        self.send({"event": event, "json": bundle.browser_json(value)})

    @action
    def media(self, file: str) -> str:
        return media.content(file)

    def static_html(self) -> str:
        """Return the HTML that a notebook shows where there is no kernel.

        Build it with `workbench.markup`, or else escape all text in it.
        """
        return markup.tag("p", "Run this notebook to use this panel.")

    def _handle_call(self, _widget: Any, request: dict[str, Any], _buffers: Any) -> None:
        _watch(self)
        reply = {"id": request.get("id")}
        try:
            name = request["method"]
            if not hasattr(getattr(type(self), name, None), "is_action"):
                raise WorkbenchError(f'The panel has no action "{name}".')
            with self.lock:
                reply["before"] = reply["after"] = self._revision()
                reply["json"] = bundle.browser_json(getattr(self, name)(**request["args"]))
                if name != "ping":  # Or a cell on another thread could change it unnoticed.
                    reply["after"] = self._revision()
        except WorkbenchError as error:
            reply["error"] = redact_error(str(error))
        except KeyboardInterrupt:
            reply["error"] = "Interrupted."
        except Exception as error:
            reply["error"] = redact_error(f"{type(error).__name__}: {error}")
        self.send(reply)

    def _revision(self) -> str:
        return digest(repr(self.revision()))

    def _repr_mimebundle_(self, **options: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        static = markup.without_math(markup.Html(self.static_html()))
        return data | {"text/html": static, "text/plain": repr(self)}, metadata

    # ipywidgets 7 displays through this hook, which would leave out the static view.
    _ipython_display_ = None

    def __repr__(self) -> str:
        return f"<{self.view} panel: display it in a notebook>"


_watched: set[Panel] = set()
"""The panels from which a view has called since the last cell ended."""


def _watch(panel: Panel) -> None:
    _watched.add(panel)
    shell = get_ipython()
    if shell and _after_cell not in shell.events.callbacks["post_run_cell"]:
        shell.events.register("post_run_cell", _after_cell)


def _after_cell(_result: object = None) -> None:
    """Have the views check their revisions. One that is still open calls, and is watched again."""
    told = [*_watched]
    _watched.difference_update(told)
    for panel in told:
        panel.tell("cell")
