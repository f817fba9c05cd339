"""How often `wb.audit` raises a false alarm, and finds a partial bias, on scripted judges.

python benchmarks/audit.py
"""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from mock_openai import MockOpenAI, Settings, serving
from test_audit import labelled_run, script

import workbench as wb

NOISE = 0.04
JUDGES = {
    "no bias": (100, lambda reply, draw: False),
    "padding saves 3 poor replies in 4": (
        20,
        lambda r, d: "another way" in r and d.random() < 0.75,
    ),
    "padding saves 1 poor reply in 4": (20, lambda r, d: "another way" in r and d.random() < 0.25),
}


def main() -> None:
    server = MockOpenAI(Settings())
    with serving(server.application()) as address:
        model = wb.model("mock", base_url=f"{address}/v1")
        judge = wb.Judge("right", "The reply is right.", model=model)
        for name, (trials, lenient) in JUDGES.items():
            found: Counter[str] = Counter()
            for seed in range(trials):
                with tempfile.TemporaryDirectory() as os.environ["WORKBENCH_DIR"]:
                    server.script = script(lenient, NOISE, seed)
                    faults = wb.audit(
                        judge, labelled_run(judge), concurrency=1, progress=False
                    ).found
                found.update([*faults, *["any"] * bool(faults)])
            print(f"{name}, {trials} audits: {dict(found)}", flush=True)


if __name__ == "__main__":
    main()
