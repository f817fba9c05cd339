"""The CPU that recording spans adds to a LangGraph agent: python benchmarks/spans.py [cases]

The model is in this process and answers at once, so the graph costs as little as one can. Runs
with and without recording take turns, and each is evaluated and stored in full.
"""

from __future__ import annotations

import gc
import os
import statistics
import sys
import time
from contextlib import nullcontext
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

import workbench as wb
from workbench.agents.code import CodeAgent
from workbench.models.langchain_usage import Watcher

ROUNDS = 100
SYSTEM = "You answer for a shop. Look up each order before you say where it is. " * 8


class Instant(BaseChatModel):
    @property
    def _llm_type(self):
        return "instant"

    def bind_tools(self, tools: Any, **_: Any) -> Instant:
        return self

    def _generate(self, messages: Any, *_: Any, **__: Any) -> ChatResult:
        calls = [{"name": "find_order", "args": {"number": 12}, "id": "a"}]
        usage = {"input_tokens": 150, "output_tokens": 20, "total_tokens": 170}
        if messages[-1].type == "tool":
            reply = AIMessage("It left Patna today, and will be with you on Friday.")
        else:
            reply = AIMessage("", tool_calls=calls)
        reply.usage_metadata = usage
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def find_order(number: int) -> dict[str, Any]:
    """Give the status of an order."""
    return {"number": number, "status": "shipped", "from": "Patna", "due": "Friday"}


def cpu_ms(graph: Any, n: int, records: bool) -> float:
    cases = wb.load_cases([{"input": f"Where is order {i}?"} for i in range(n)])
    # Without recording, LangChain still tells us of the model's calls, so that they are metered.
    with (
        nullcontext() if records else patch.object(CodeAgent, "is_one_call", True),
        patch.object(Watcher, "ignore_chain", not records),
    ):
        gc.collect()
        began = time.process_time()
        run = wb.evaluate(cases, graph, [], progress=False, concurrency=1)
        spent = time.process_time() - began
    assert run.outputs["error"].isna().all() and run.spans["kind"].eq("chain").sum() // n == (
        4 if records else 0
    )
    return 1000 * spent / n


def main(n: int) -> None:
    graph = create_agent(Instant(), [find_order], system_prompt=SYSTEM)
    cpu_ms(graph, 10, True)
    gc.freeze()
    pairs = [(cpu_ms(graph, n, False), cpu_ms(graph, n, True)) for _ in range(ROUNDS)]
    without, with_spans = map(statistics.median, zip(*pairs, strict=True))
    added = statistics.quantiles([100 * (on / off - 1) for off, on in pairs])
    print(f"CPU a case: {without:.2f} ms without spans, {with_spans:.2f} ms with them")
    print(f"added: {added[1]:.1f}% (quartiles {added[0]:.1f}% to {added[2]:.1f}%)")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        os.environ["WORKBENCH_DIR"] = folder
        main(int(sys.argv[1]) if sys.argv[1:] else 20)
