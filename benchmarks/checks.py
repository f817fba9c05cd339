"""CPU time of one call of each check. Run: python benchmarks/checks.py"""

import asyncio
import time

import workbench as wb
from workbench.evaluators.base import Attempt

ARGS = {"name": "सीमा देवी", "age": 24, "village": "Rampur", "phone": "9876543210"}
MATCHERS = ARGS | {"age": {"$range": [20, 30]}, "phone": {"$regex": r"\d{10}"}}
SCHEMA = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["name"]}
REPLY = "धन्यवाद, मैंने लिख लिया है। अब बताइए, आप किस गाँव में रहती हैं?"


def calls(expected, made):
    expected, made = ([{"name": "save", "args": args} for args in s] for s in (expected, made))
    case = wb.Case("one", expected_tool_calls=expected)
    return wb.checks.tool_calls(), Attempt(case, wb.Output(tool_calls=made))


def trials():
    yield "tool_calls, one call, passing", *calls([MATCHERS], [ARGS])
    yield "tool_calls, one call, failing", *calls([MATCHERS], [ARGS | {"age": "24"}])
    for count in (4, 100):
        many = [ARGS | {"age": age} for age in range(count)]
        yield f"tool_calls, {count} calls, reversed", *calls(many, many[::-1])
    data = Attempt(wb.Case("one", expected=MATCHERS), wb.Output(data=ARGS, latency_s=1))
    for check in (wb.checks.structured(), wb.checks.json_schema(SCHEMA), wb.checks.latency(2)):
        yield check.name, check, data
    for text in (REPLY, REPLY * 1000):
        for check in (
            wb.checks.equals("गाँव"),
            wb.checks.contains("गाँव"),
            wb.checks.regex(r"\?$"),
            wb.checks.length(max=80),
        ):
            label = f"{check.name}, {len(text):,} code points"
            yield label, check, Attempt(wb.Case("one"), wb.Output(text))


async def main():
    for label, check, attempt in trials():
        await check.score(attempt)
        count, started = 0, time.process_time()
        while (spent := time.process_time() - started) < 0.2:
            for _ in range(10):
                await check.score(attempt)
            count += 10
        print(f"{label:40}{spent / count * 1e6:10,.1f} µs")


if __name__ == "__main__":
    asyncio.run(main())
