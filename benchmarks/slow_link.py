"""A link to 25 clips of 8 s, at 400 kbit/s and 300 ms. Run: python benchmarks/slow_link.py"""

import os
import shutil
import tempfile
import time

import numpy as np
from playwright.sync_api import sync_playwright

import workbench as wb

RATE = 44_100
SPEED = {"downloadThroughput": 50_000, "uploadThroughput": 50_000, "latency": 300, "offline": False}
CAN_PLAY = "() => document.querySelector('audio')?.readyState === 4"


def noise(text):
    """Nothing compresses less."""
    return np.random.default_rng(int(text)).uniform(-0.3, 0.3, 8 * RATE), RATE


def measure(page, link):
    network, received = page.context.new_cdp_session(page), []
    network.on("Network.loadingFinished", lambda event: received.append(event["encodedDataLength"]))
    network.send("Network.enable")
    network.send("Network.emulateNetworkConditions", SPEED)

    def until_it_plays(what, step):
        start, before = time.perf_counter(), sum(received)
        step()
        page.wait_for_function(CAN_PLAY)
        seconds, size = time.perf_counter() - start, (sum(received) - before) / 1000
        print(f"{what:40} {seconds:5.1f} s {size:5.0f} kB")

    until_it_plays("the first clip", lambda: page.goto(link))
    page.wait_for_timeout(8000)
    until_it_plays("the next, after listening for 8 s", lambda: page.keyboard.press("s"))
    page.wait_for_timeout(60_000)  # Until the clips ahead have come.
    until_it_plays("after a reload", page.reload)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        os.environ["WORKBENCH_DIR"] = scratch
        clear = wb.Question("clear", "The voice is clear.")
        texts = [str(n) for n in range(25)]
        run = wb.speech.compare_tts(texts, noise, [clear], recogniser=None, progress=False)
        links = wb.task(run, None, ["asha"]).serve(port=0)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        measure(browser.new_page(), links["asha"])
        links.stop()
