"""A case that keeps bringing the agent down counts against it, and no other case does."""

import json
import os
import socket
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from children import child
from helpers import short

import workbench as wb

pytestmark = pytest.mark.filterwarnings("ignore:.*were retried")


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        pass


class Fragile:
    """An agent's server that dies on some inputs, with every request that it has in hand."""

    def __init__(self, restart_s=None, stays=None):
        """`stays` is what keeps the port meanwhile: nothing, a "gateway", or a "socket"."""
        self.restart_s, self.stays, self.port = restart_s, stays, 0
        self.acted, self.deaths, self.lock = Counter(), 0, threading.Lock()
        self.server = self.restarting = None
        self.start()
        self.agent = wb.http_agent(f"http://127.0.0.1:{self.port}/chat", kind="general")

    def start(self):
        fragile, self.is_up = self, True

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.reply(405) if fragile.is_up else self.fail()

            def do_POST(self):
                asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
                with fragile.lock:
                    was_up, deaths = fragile.is_up, fragile.deaths
                    fragile.acted[asked] += was_up
                    if was_up and "poison" in asked:
                        fragile.die()
                time.sleep(0.01)
                self.reply(200) if was_up and fragile.deaths == deaths else self.fail()

            def fail(self):
                if fragile.stays == "gateway":
                    return self.reply(502)
                return self.connection.shutdown(socket.SHUT_RDWR)

            def reply(self, status):
                self.send_response(status)
                self.send_header("Content-Length", "17")
                self.end_headers()
                self.wfile.write(b'{"response":"ok"}')

            def log_message(self, *_):
                pass

        if self.server is None:
            self.server = Server(("127.0.0.1", self.port), Handler)
            self.port = self.server.server_port
            threading.Thread(target=self.server.serve_forever, args=[0.005], daemon=True).start()

    def die(self):
        self.is_up, self.deaths = False, self.deaths + 1

        def restart():
            if not self.stays:
                self.stop()
            if self.restart_s:
                time.sleep(self.restart_s)
                self.start()

        self.restarting = threading.Thread(target=restart)
        self.restarting.start()

    def stop(self):
        if self.server:
            self.server.shutdown()
            self.server.server_close()
            self.server = None

    def close(self):
        if self.restarting:
            self.restarting.join()
        self.stop()


def cases(n, poisoned):
    return [{"input": f"poison {i}" if i in poisoned else f"fine {i}"} for i in range(n)]


def blamed(run):
    assert run.finished and "error" not in set(run.scores["status"])
    return set(run.scores.index[run.scores["status"] == "agent_error"])


@pytest.mark.slow
@pytest.mark.parametrize("stays", [None, "gateway", "socket"])
@pytest.mark.parametrize("poisoned", [{5, 17, 39}, {0, 1, 38, 39}])
def test_with_a_server_that_restarts(stays, poisoned, monkeypatch):
    monkeypatch.setattr("workbench.agents.crashes.PROBE_EVERY_S", 0.01)
    with closing(Fragile(0.1, stays)) as fragile:
        assert blamed(wb.evaluate(cases(40, poisoned), fragile.agent, [short])) == poisoned


@pytest.mark.slow
def test_across_resumes(monkeypatch):
    monkeypatch.setattr("workbench.models.calls.RESTART_TAKES_S", 0.3)
    run, poisoned = None, {7, 20}
    with closing(Fragile()) as fragile:
        for _ in range(6):
            with suppress(wb.RunStopped):
                run = wb.evaluate(cases(40, poisoned), fragile.agent, short, name="n", resume=True)
                break
            summary = wb.load_run("n").summary().iloc[0]
            assert summary.low <= 38 / 40 and summary.agent_errors <= 2
            fragile.close()
            fragile.start()
    assert blamed(run) == poisoned


def test_every_repeat_of_a_request_is_shown():
    with closing(Fragile(0.1)) as fragile, pytest.warns(UserWarning, match="may have run twice"):
        outputs = wb.evaluate(cases(20, {10}), fragile.agent, [short]).outputs
    fine = outputs.drop(index=10)
    assert (fine["retries"].fillna(0) + 1 >= fine["input"].map(fragile.acted)).all()
    assert fine["retries"].max() >= 1
    assert "brought the agent down" in outputs["error"][10]
    assert f"tried {fragile.acted['poison 10']} times" in outputs["error"][10]


def ends_the_process(input):
    time.sleep(0.01)
    return os._exit(1) if "poison" in input else "ok"


def resume_in_a_process(line):
    wb.evaluate(cases(20, {6}), ends_the_process, [short], name="n", resume=True)


@pytest.mark.slow
def test_a_function_that_ends_the_process():
    for exit_code in (1, 1, 0):
        with child(resume_in_a_process) as running:
            running.hear_all()
            assert running.process.exitcode == exit_code
    assert blamed(wb.load_run("n")) == {6}


def test_a_case_that_a_resume_runs_again_is_shown(model, workspace):
    def agent(input):
        return model.invoke(input).content + model.invoke(input).content

    options = {"name": "n", "resume": True, "concurrency": 1}
    wb.evaluate(cases(3, ()), agent, max_calls=3, **options)
    retries = wb.evaluate(cases(3, ()), agent, **options).outputs["retries"]
    assert sorted(retries.fillna(0)) == [0, 0, 1]
    assert not [*workspace.rglob("*.starts")]
