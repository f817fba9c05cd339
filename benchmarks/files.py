"""Time saving and loading cases in every format: python benchmarks/files.py [CASES]"""

import sys
import tempfile
import time
from pathlib import Path

import workbench as wb


def row(i: int) -> dict:
    """Half are single messages with a reference. Half are conversations with a tool call."""
    fields = {"script": ("latin", "devanagari")[i % 2], "age": 18 + i % 30, "phone": f"09{i:08}"}
    if i % 2:
        return {"input": f"मेरा नंबर {i} है, जी", "expected": f"Noted {i}", **fields}
    history = [
        {"role": "assistant", "content": "How old are you?"},
        {"role": "user", "content": f"I am {fields['age']}, and my number is {i}."},
    ]
    calls = [{"name": "save_form", "args": {"age": fields["age"]}}]
    return {"history": history, "expected_tool_calls": calls, **fields}


def timed(label: str, function, *arguments):
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{label:<16}{wall:8.3f} s wall {cpu:8.3f} s CPU")
    return result


def main(count: int) -> None:
    print(f"{count:,} cases")
    cases = timed("load dicts", wb.load_cases, [row(i) for i in range(count)])
    timed("load Case list", wb.load_cases, list(cases))
    with tempfile.TemporaryDirectory() as folder:
        for ending in ("csv", "jsonl", "json", "xlsx"):
            path = timed(f"save {ending}", wb.save_cases, cases, Path(folder) / f"cases.{ending}")
            assert timed(f"load {ending}", wb.load_cases, path) == cases


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
