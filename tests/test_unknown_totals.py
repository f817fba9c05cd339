"""A total of tokens or cost with an unknown part is unknown, in a run, a trace and an export."""

from contextlib import suppress

import pandas as pd
import pytest
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage

import workbench as wb
from workbench.models.backend import Reply
from workbench.models.meter import Meter
from workbench.models.sdk_usage import StreamUsage
from workbench.traces.calls import MAX_STEPS

USAGE = {"input_tokens": 100, "output_tokens": 0, "total_tokens": 100}
COST = 100 * 0.15 / 1e6
SECOND_CALLS = {
    "priced": (200, 2 * COST),
    "unpriced": (200, None),
    "silent": (None, None),
    "failed": (100, COST),
}
"""What follows a priced call, and the input tokens and the cost of both."""


def call(kind):
    name = {"model_name": "my-own" if kind == "unpriced" else "gpt-4o-mini"}
    said = AIMessage(
        "ok", usage_metadata=None if kind == "silent" else USAGE, response_metadata=name
    )
    with suppress(IndexError):
        FakeMessagesListChatModel(responses=[] if kind == "failed" else [said]).invoke("Hi")


def exported(kind):
    root = {"id": "r", "trace_id": "r", "name": "app", "run_type": "chain"}
    root |= {"start_time": "2027-01-01T10:00:00", "end_time": "2027-01-01T10:00:01"}
    root |= {"inputs": {"input": "Hi"}, "outputs": {"output": "ok"}}
    root |= {"prompt_tokens": 100, "total_cost": COST}
    first = root | {"id": "a", "parent_run_id": "r", "run_type": "llm"}
    second = first | {"id": "b", "error": "Down" if kind == "failed" else None}
    second["prompt_tokens"] = 100 if kind.endswith("priced") else 0
    second["total_cost"] = COST if kind == "priced" else 0
    return wb.load_traces([root, first, second])


@pytest.mark.parametrize("kind", SECOND_CALLS)
@pytest.mark.parametrize("road", ["run", "trace", "export"])
def test_a_total_is_known_only_if_every_part_is(road, kind):
    def agent(input):
        call("priced"), call(kind)
        return "ok"

    if road == "trace":
        wb.trace(agent)("Hi")
        rows = wb.load_traces()
    else:
        rows = exported(kind) if road == "export" else wb.evaluate([{"input": "Hi"}], agent).outputs
    found = [
        None if pd.isna(n := rows.iloc[0].get(name)) else n for name in ("input_tokens", "cost")
    ]
    assert found == pytest.approx(SECOND_CALLS[kind])


def test_a_trace_with_too_many_calls_to_keep_has_no_total():
    wb.trace(lambda input: [call("priced") for _ in range(MAX_STEPS + 1)] and "ok")("Hi")
    assert wb.load_traces().reindex(columns=["input_tokens", "cost"]).isna().all(axis=None)


def test_streams_that_overlap_other_calls_settle_only_their_own_part():
    usage = b'data: {"usage": {"prompt_tokens": 100, "completion_tokens": 0, "cost": 1}}\n'
    meter = Meter()
    first, second, third = (StreamUsage(meter, "gpt-4o-mini", "server") for _ in range(3))
    first.feed(usage), second.feed(usage)
    assert {*meter.totals().values()} == {None}
    third.feed(usage)
    assert meter.totals() == {"input_tokens": 300, "output_tokens": 0, "cost": 3}
    last = StreamUsage(meter, "gpt-4o-mini", "server")
    meter.add("silent", Reply())
    last.feed(usage)
    assert {*meter.totals().values()} == {None}


def test_the_leaderboard_sums_no_tokens_of_which_a_rows_are_unknown():
    agents = {
        "all": lambda input: call("priced") or "ok",
        "some": lambda input: call(input) or "ok",
    }
    board = wb.evaluate([{"input": "priced"}, {"input": "silent"}], agents).leaderboard()
    assert board.set_index("agent")["input_tokens"].dropna().to_dict() == {"all": 200}
