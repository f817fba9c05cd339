import gc
import itertools
import signal
from copy import copy
from pathlib import Path

import pytest
from hypothesis import settings
from mock_openai import MockOpenAI, Settings, serving

import workbench as wb
from workbench import secrets
from workbench.store import runs

pytest_plugins = ["browser"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A job in the background starts with interrupts ignored, and some tests interrupt a run.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_collection_finish():
    gc.freeze()  # Or every full collection walks all the libraries that the tests import.


@pytest.fixture(autouse=True)
def no_remembered_keys(monkeypatch):
    """A key that one test made known is not sought in every later test's text."""
    hidden = ["_known_values", "_data_spellings", "_error_spellings", "_ends"]
    for name in *hidden, "_variables_seen", "_variable_count":
        monkeypatch.setattr(secrets, name, copy(getattr(secrets, name)))


@pytest.fixture(autouse=True)
def seeded_run_ids(monkeypatch):
    """A run's id seeds its labelling queue, so a test draws the same items every time."""
    numbers = itertools.count(1)
    monkeypatch.setattr(runs, "new_run_id", lambda _: f"20270101-000000-{next(numbers):06x}")


@pytest.fixture(autouse=True)
def no_embedding_model(request, monkeypatch):
    """Notes and reasons are grouped by their words, except in the tests of real models."""
    real = request.node.get_closest_marker("local_model")
    monkeypatch.setenv("WORKBENCH_EMBEDDING_MODEL", "" if real else "none")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Every test has a workspace of its own, and no model or key from the environment."""
    folder = tmp_path / "workspace"
    monkeypatch.setenv("WORKBENCH_DIR", str(folder))
    for name in ("WORKBENCH_MODEL", "WORKBENCH_BASE_URL", "WORKBENCH_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def server():
    """The mock model server: set `.settings` or `.script`; read `.stats` and `.received`."""
    mock = MockOpenAI(Settings())
    mock.received = []
    with serving(mock.application()) as address:
        mock.url = f"{address}/v1"
        yield mock


@pytest.fixture
def model(server):
    return wb.model("mock", base_url=server.url)
