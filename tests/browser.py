"""A real JupyterLab, started once for all tests, and Chromium to drive it.

    def test_a_panel(notebook):
        page = notebook('wb.widgets.results(wb.load_run("first"))')
        expect(page.locator(".wb-panel")).to_contain_text("first")

The kernel has `wb` imported and uses the test's workspace. A test that takes `notebook` or
`open_page` gets the `browser` marker, and fails if one of our scripts throws.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

PATIENCE_S = 120
PHONE = {"viewport": {"width": 380, "height": 760}, "has_touch": True, "is_mobile": True}


def pytest_itemcollected(item):
    if "chromium" in getattr(item, "fixturenames", ()):
        item.add_marker("browser")


@pytest.fixture(scope="module")
def chromium():
    """It closes with the module, because Playwright keeps an event loop running in this thread."""
    from playwright.sync_api import expect, sync_playwright

    path = shutil.which("chromium") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_page(chromium):
    """`open_page(path_or_url, dark=False, phone=False)`. `page.requested` lists what it fetched."""
    contexts, errors = [], []

    def opened(address, *, dark=False, phone=False):
        screen = PHONE if phone else {"viewport": {"width": 1280, "height": 1100}}
        contexts.append(chromium.new_context(color_scheme="dark" if dark else "light", **screen))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_S * 1000)
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("pageerror", lambda error: errors.append(error.stack or error.message))
        page.goto(address.as_uri() if isinstance(address, Path) else address)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert [error for error in errors if "blob:" in error or "/static/" not in error] == []


class Lab:
    """A JupyterLab on loopback, with settings of its own."""

    def __init__(self, folder):
        self.folder, self.token = folder, secrets.token_hex(16)
        self.configure("apputils", "notification", fetchNews="false", checkForUpdates=False)
        self.configure("apputils", "themes", **{"adaptive-theme": True})
        self.configure("notebook", "tracker", windowingMode="none")
        places = ["JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"]
        places += ["JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR"]
        options = [
            *("--no-browser", "--allow-root", "--expose-app-in-browser", "--ip=127.0.0.1"),
            *("--port=0", f"--IdentityProvider.token={self.token}"),
            *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        ]
        with (folder / "lab.log").open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "jupyterlab", *options],
                cwd=folder,
                env=os.environ | {name: str(folder / name) for name in places},
                stdout=log,
                stderr=log,
            )

    def configure(self, extension, plugin, **settings):
        folder = self.folder / "JUPYTERLAB_SETTINGS_DIR" / "@jupyterlab" / f"{extension}-extension"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{plugin}.jupyterlab-settings").write_text(json.dumps(settings))

    def __enter__(self):
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline and self.process.poll() is None:
            try:
                (info,) = self.folder.glob("JUPYTER_RUNTIME_DIR/jpserver-*.json")
                self.url = f"http://127.0.0.1:{json.loads(info.read_text())['port']}"
                self.api("status")
                return self
            except (ValueError, OSError):
                time.sleep(0.1)
        self.__exit__()
        pytest.fail(f"JupyterLab did not start:\n{(self.folder / 'lab.log').read_text()}")

    def __exit__(self, *error):
        self.process.terminate()
        self.process.wait()

    def new_notebook(self, workspace):
        """The address of a notebook whose one cell imports `wb` and chooses the workspace."""
        name = secrets.token_hex(4)
        setup = f"import os, workbench as wb; os.environ['WORKBENCH_DIR'] = {str(workspace)!r}"
        import nbformat  # Slow to import.

        book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(setup)])
        book.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(book, self.folder / f"{name}.ipynb")
        return f"{self.url}/lab/workspaces/{name}/tree/{name}.ipynb?token={self.token}"

    def prepare(self, page):
        page.wait_for_function(_KERNEL_IS_READY)
        page.evaluate("jupyterapp.shell.collapseLeft()")
        page.evaluate("jupyterapp.commands.execute('notebook:run-cell')")

    def api(self, path, method="GET"):
        headers = {"Authorization": f"token {self.token}"}
        with urlopen(Request(f"{self.url}/api/{path}", headers=headers, method=method)) as reply:
            return json.loads(reply.read() or "null")


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    pytest.importorskip("jupyterlab")
    with Lab(tmp_path_factory.mktemp("lab")) as server:
        yield server


@pytest.fixture
def notebook(open_page, lab, workspace):
    """`notebook(*cells, dark=False)` runs the cells in a new notebook, and returns its page."""

    def opened(*cells, dark=False):
        page = open_page(lab.new_notebook(workspace), dark=dark)
        lab.prepare(page)
        for code in cells:
            run_cell(page, code)
        return page

    yield opened
    for session in lab.api("sessions"):
        lab.api(f"sessions/{session['id']}", "DELETE")


def run_cell(page, code):
    """Run code in a new last cell, and return what it printed."""
    outputs = page.evaluate(_RUN_CELL, code)
    for output in outputs:
        assert output["output_type"] != "error", "\n".join(output["traceback"])
    return "".join("".join(output.get("text", "")) for output in outputs)


_KERNEL_IS_READY = """() => {
  const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
  return kernel?.connectionStatus === "connected" && kernel.status === "idle"
    && !document.getElementById("jupyterlab-splash");
}"""

_RUN_CELL = """async (source) => {
  const book = jupyterapp.shell.currentWidget.content;
  book.model.sharedModel.addCell({ cell_type: "code", source, metadata: { trusted: true } });
  book.activeCellIndex = book.widgets.length - 1;
  await jupyterapp.commands.execute("notebook:run-cell");
  return book.widgets.at(-1).model.outputs.toJSON();
}"""
