"""A recorded trace is cut to the limits in docs/limits.md, within the same caps as a refusal."""

import json

from children import said_by
from test_limits import pytestmark, under_caps  # noqa: F401

import workbench as wb


def lengths_in_a_long_trace():
    long = "a" * 20_000_000
    look_up = wb.trace(lambda query: long, tool=True)

    @wb.trace
    def answer(messages, note):
        for n in range(100_000):
            look_up(long if n == 0 else "")
        return long

    answer([{"role": role, "content": long} for role in ("assistant", "user")], long)
    (case,) = wb.load_cases(wb.load_traces())
    steps = json.loads(case.fields["steps"])
    texts = [*(turn["content"] for turn in case.messages), case.output.text]
    texts += [case.output.tool_calls[0]["args"]["query"], case.output.tool_calls[0]["output"]]
    texts += [steps[0]["input"], steps[0]["output"]]
    assert case.output.tool_calls[-1]["name"] == "[cut: 99,800 more calls]"
    return [
        len(steps),
        *(len(each.partition("[cut: ")[0]) for each in (*texts, case.fields["note"])),
    ]


def test_a_long_trace_is_cut_short(tmp_path):
    (said,) = said_by(under_caps, tmp_path, lengths_in_a_long_trace)
    assert said == str([200, *[200_000] * 5, 2000, 2000, 500])
