"""Juries, rubrics, pairs, refinement and retrieval checks, for everything.py to time."""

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
