"""200 cases and two judges against a server that misbehaves, with default settings."""

import multiprocessing
import os
import tempfile
import time

from mock_server import mock_server

import workbench as wb


def trial(url, **options):
    model = wb.model("mock", base_url=url)
    cases = [{"input": f"Question {number}?"} for number in range(200)]
    judges = [wb.Judge(name, f"The reply is {name}.", model=model) for name in ("kind", "brief")]
    return wb.evaluate(cases, wb.chat_agent(model, "Help."), judges, progress=False, **options)


def timed(title, server, **options):
    began = time.perf_counter()
    verdicts = (trial(server.url, **options).scores["status"] == "ok").sum()
    seconds, stats = time.perf_counter() - began, server.stats()
    print(
        f"{title}: {verdicts} verdicts in {seconds:.1f} s; {stats['served']} calls served, "
        f"at most {stats['peak_inflight']} at once; rejected: {stats['rejected']}"
    )


def main():
    with mock_server(fail_429=0.1, fail_500=0.05, malformed=0.05) as server:
        timed("10% 429, 5% 500, 5% malformed", server)
    with mock_server(max_inflight=16, latency_ms=200) as server:
        timed("16 allowed in flight, 200 ms a call (7.5 s at best)", server)
    with mock_server(latency_ms=200) as server:
        spawn = multiprocessing.get_context("spawn")
        process = spawn.Process(target=trial, args=[server.url], kwargs={"name": "killed"})
        process.start()
        while server.stats()["served"] < 300:
            time.sleep(0.01)
        process.kill()
        process.join()
        timed("Killed halfway and resumed (600 calls at best)", server, name="killed", resume=True)
    began = time.perf_counter()
    try:
        trial(server.url)
    except wb.RunStopped:
        print(f"A dead server: stopped after {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WORKBENCH_DIR"] = folder
        main()
