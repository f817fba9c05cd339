"""A link and a packet in the system's Firefox, which Playwright can't drive, by WebDriver BiDi."""

import json
import re
import shutil
import subprocess
from itertools import count

import pytest
from labelled_runs import POLITE, history

import workbench as wb

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = [pytest.mark.browser, pytest.mark.skipif(not FIREFOX, reason="needs Firefox")]


class Tab:
    def __init__(self, socket):
        self.socket, self.ids = socket, count()
        self.send("session.new", capabilities={})
        self.id = self.send("browsingContext.create", type="tab")["context"]
        self.do("browsingContext.setViewport", viewport={"width": 320, "height": 720})

    def send(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.ids), "method": method, "params": params}))
        reply = json.loads(self.socket.recv(timeout=120))
        assert reply["type"] == "success", reply
        return reply["result"]

    def do(self, method, **params):
        return self.send(method, context=self.id, **params)

    def open(self, url):
        self.do("browsingContext.navigate", url=url, wait="complete")

    def until(self, expression):
        """Wait until an expression is true, and return its value."""
        script = f"""new Promise((done) => {{
          const look = (found = {expression}) => found ? done(found) : setTimeout(look, 50);
          look();
        }})"""
        target = {"context": self.id}
        reply = self.send("script.evaluate", expression=script, target=target, awaitPromise=True)
        return reply["result"]

    def shows(self, words):
        self.until(f"document.body.innerText.includes({words!r})")

    def click(self, words):
        button = f"""[...document.querySelectorAll('button:enabled:not(.wb-settling *)')]
          .find((each) => each.textContent.includes({words!r}))"""
        found = self.until(f"({button}?.scrollIntoView({{ block: 'center' }}), {button})")
        origin = {"type": "element", "element": {"sharedId": found["sharedId"]}}
        steps = [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}]
        steps += [{"type": each, "button": 0} for each in ("pointerDown", "pointerUp")]
        self.do("input.performActions", actions=[{"type": "pointer", "id": "m", "actions": steps}])


@pytest.fixture
def tab(tmp_path):
    client = pytest.importorskip("websockets.sync.client")
    (profile := tmp_path / "profile").mkdir()
    settings = {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path / "back")}
    settings |= {"network.dns.disabled": True, "network.proxy.type": 0}  # It stays on loopback.
    (tmp_path / "back").mkdir()
    (profile / "user.js").write_text(
        "".join(f"user_pref({name!r}, {json.dumps(value)});\n" for name, value in settings.items())
    )
    command = [FIREFOX, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as firefox:
        try:
            url = next(
                found[0] for line in firefox.stderr if (found := re.search(r"ws://\S+", line))
            )
            with client.connect(f"{url}/session", max_size=None, open_timeout=120) as socket:
                yield Tab(socket)
        finally:
            firefox.terminate()


def test_a_link_and_a_packet_play_label_and_outlast_a_reload(tab, tmp_path):
    pytest.importorskip("av")
    import numpy as np

    def voice(text):
        return np.sin(np.arange(88_200) / int(text)) / 3, 44_100

    run = wb.speech.compare_tts(["8", "9"], voice, [POLITE], recogniser=None)
    task = wb.task(run, None, ["asha", "ravi"])
    links = task.serve(port=0)
    try:
        for url in links["asha"], task.packets(tmp_path)["ravi"].as_uri():
            tab.open(url)
            tab.until("Math.round(document.querySelector('audio')?.duration) === 2")
            for words in "Pass", "Save and next", "हिन्दी":
                tab.click(words)
            tab.open(url)
            for words in "वापस", "फ़ेल", "सेव करें":
                tab.click(words)
            tab.shows("2 में से 1 पूरे")
            tab.shows("✓ सेव हो गया" if url.startswith("http") else "✓ इस डिवाइस में सेव")
            tab.until("document.documentElement.scrollWidth <= 320")
    finally:
        links.stop()
    assert [label.label for label in history(run)] == [True, None, False]
    tab.click("जमा करें")
    while not any(path.stat().st_size for path in (tmp_path / "back").glob("*.json")):
        tab.shows("Downloads")
    assert wb.add_labels(tmp_path / "back") == 1
