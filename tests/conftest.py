import signal
from pathlib import Path

import pytest
from hypothesis import settings
from mock_openai import MockOpenAI, Settings, serving

import workbench as wb

pytest_plugins = ["browser"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A job in the background starts with interrupts ignored, and some tests interrupt a run.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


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
