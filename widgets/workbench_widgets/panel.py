"""What every panel is: a view from `workbench/views/assets`, and the methods that it may call."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import anywidget
import traitlets

from workbench import markup
from workbench.errors import WorkbenchError
from workbench.secrets import redact_error
from workbench.views import bundle, media

Method = TypeVar("Method", bound=Callable[..., Any])


def action(method: Method) -> Method:
    """Let the view call this method: `await call("name", { argument: value })`."""
    vars(method)["is_action"] = True
    return method


class Panel(anywidget.AnyWidget):
    """Runs `mount(root, data, call, listen)` from the module named by `view`.

    `data` is fixed when the panel is made, so a view whose state changes asks for it with `call`.
    What an action returns resolves the call; what it raises rejects it, with the message.
    """

    view: ClassVar[str]
    _data = traitlets.Unicode().tag(sync=True)

    def __init__(self, data: Any = None) -> None:
        # A notebook has one style sheet for all its outputs, so each view's rules get a scope.
        scope = f"wb-of-{self.view}"
        start = f'export default modules.kernel.widget(modules["{self.view}"].mount, "{scope}");'
        self._esm = f"{bundle.script('kernel', self.view)}\n{start}"
        self._css = re.sub(r"\.wb(?![\w-])", f".{scope}", bundle.styles(self.view))
        # ipykernel 7 may run an action on another thread while a cell uses the same panel.
        self.lock = threading.RLock()
        super().__init__(_data=bundle.browser_json(data))
        self.on_msg(self._handle_call)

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
        try:
            name = request["method"]
            if not hasattr(getattr(type(self), name, None), "is_action"):
                raise WorkbenchError(f'The panel has no action "{name}".')
            with self.lock:
                reply = {"json": bundle.browser_json(getattr(self, name)(**request["args"]))}
        except WorkbenchError as error:
            reply = {"error": redact_error(str(error))}
        except KeyboardInterrupt:
            reply = {"error": "Interrupted."}
        except Exception as error:
            reply = {"error": redact_error(f"{type(error).__name__}: {error}")}
        self.send({"id": request.get("id"), **reply})

    def _repr_mimebundle_(self, **options: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        static = markup.without_math(markup.Html(self.static_html()))
        return data | {"text/html": static, "text/plain": repr(self)}, metadata

    # ipywidgets 7 displays through this hook, which would leave out the static view.
    _ipython_display_ = None

    def __repr__(self) -> str:
        return f"<{self.view} panel: display it in a notebook>"
