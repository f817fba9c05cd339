"""The cost of juries, rubrics, pairs, refinement and retrieval checks, beside a plain judge's.

Run: python benchmarks/combining.py [CASES]
"""

import os
import sys
import tempfile
import time

from mock_server import mock_server

import workbench as wb

PASSAGES = [{"id": f"d{n}", "text": "A sentence of a passage. " * 8} for n in range(10)]


def agent(reply):
    async def answer(input):
        return wb.Output(f"{reply} {input}", steps={"context": PASSAGES})

    return answer


async def never(output):
    return False


def trials(model, count):
    case = {"relevant": ["d2", "d7", "d40"], "key_points": ["One", "Two", "Three"]}
    cases = wb.load_cases([{"input": f"Question {n}?"} | case for n in range(count)])
    run = wb.evaluate(cases, {"old": agent("No."), "new": agent("Yes.")}, progress=False)
    judge, judges, checks = wb.Judge("fine", "It is fine.", model=model), wb.judges, wb.checks
    evaluators = {
        "a plain judge": judge,
        "faithfulness, 10 passages": judges.faithfulness(model),
        "key_points, 3 points": judges.key_points(model),
        "Jury of 3": wb.Jury(judge, models=[model] * 3),
        "Rubric of 3 judges": wb.Rubric("r", [judge, judges.bias(model), judges.toxicity(model)]),
        "4 retrieval checks": [checks.precision(5), checks.recall(5), checks.mrr(), checks.ndcg(5)],
    }
    options = {"progress": False, "cache": False}
    for label, each in evaluators.items():
        yield label, lambda each=each: run["new"].rescore(each, **options)
    yield "pairwise", lambda: wb.pairwise(run, judge, **options)
    yield "refine, 3 rounds", lambda: wb.evaluate(cases, wb.refine(model, never), **options)


def main(count):
    with mock_server() as server, tempfile.TemporaryDirectory() as folder:
        os.environ["WORKBENCH_DIR"] = folder
        model = wb.model("mock", base_url=server.url)
        for _, trial in trials(model, 2):  # Imports are left out.
            trial()
        print(f"{count:,} cases{'calls':>24}{'CPU s':>8}{'wall s':>8}{'CPU ms a call':>15}")
        for label, trial in trials(model, count):
            before, cpu, wall = server.stats()["served"], time.process_time(), time.perf_counter()
            run = trial()
            cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
            assert run.finished and not run.stored.has_errors()
            calls = server.stats()["served"] - before
            each = f"{1000 * cpu / calls:.2f}" if calls else "-"
            print(f"{label:28}{calls:7,}{cpu:8.2f}{wall:8.2f}{each:>15}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
